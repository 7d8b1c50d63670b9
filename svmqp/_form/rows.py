"""The simplest case of the form, which the native engines are tuned for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp._form.terms import FIELDS, Terms
from svmqp._linalg.arrays import Array
from svmqp._process import cached_property


@dataclass(frozen=True, eq=False)
class RowForm(Terms):
    """Ridge, and one term for each point's score, all with the same ε and all logistic or none.

    With an `intercept`, the dual has the equality Σβ = `total`. In a batch of ν problems `intercept` is 2:
    the terms with β ≥ 0 have a sum of their own, and so have those with β ≤ 0.
    """

    intercept: int = 0
    total: float = 0.0

    @classmethod
    def of_terms(cls, terms: Terms, intercept: int = 0, total: float = 0.0) -> RowForm:
        return cls(*(getattr(terms, name) for name in FIELDS), intercept, total)  # type: ignore

    @property
    def terms(self) -> Terms:
        return self

    @cached_property
    def on_free(self) -> Array:
        return np.ones((len(self), int(self.intercept)))

    @property
    def costs(self) -> Array:
        return np.full(int(self.intercept), self.total)


class RowAnswer(NamedTuple):
    """What a method found for a `RowForm` over explicit features."""

    beta: Array
    w: Array
    w0: float


class RowAnswers(NamedTuple):
    """The same for several problems, whose terms are laid end to end."""

    beta: Array
    offsets: Array  # for each problem, those of its two sums. With one sum, both are w₀
    ws: Sequence[Array] = ()  # where the engine found them
