"""The simplest case of the form, which the active-set polish and the native engines are tuned for."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array
from svmqp._process import cached_property


@dataclass(frozen=True, eq=False)
class RowForm(Terms):
    """Ridge, and one term for each point's score, all with the same ε and all logistic or none.

    With an `intercept`, the dual has the equality Σβ = `total`.
    """

    intercept: bool = False
    total: float = 0.0

    @classmethod
    def of_terms(cls, terms: Terms, intercept: bool = False, total: float = 0.0) -> RowForm:
        return cls(*(getattr(terms, field.name) for field in fields(Terms)), intercept, total)  # type: ignore

    @cached_property
    def y(self) -> Array:
        """The targets, or for the logistic loss the labels."""
        return self.side if self.atoms else self.target

    @property
    def terms(self) -> Terms:
        return self

    @cached_property
    def on_free(self) -> Array:
        return np.ones((len(self), int(self.intercept)))

    @property
    def costs(self) -> Array:
        return np.full(int(self.intercept), self.total)


@dataclass(frozen=True, eq=False)
class RowAnswer:
    """What a method for a `RowForm` found. Only β is needed."""

    beta: Array
    w: Array | None = None
    coefficients: Array | None = None
    w0: float | None = None
