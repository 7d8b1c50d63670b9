"""Anyone's answer, read into numbers."""

from __future__ import annotations

import math
import unicodedata
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from operator import truediv
from typing import Any

import numpy as np

from svmqp._inputs import as_vector, refuse_masked
from svmqp._linalg.arrays import Array, dense
from svmqp._stored import Stored
from svmqp.errors import InputError


class Coefficients(Stored, tuple[Fraction, ...], kind="Coefficients"):
    """A key's w under a polynomial kernel. It weighs the plain monomials, and knows that it does."""

    names: tuple[str, ...]
    factors: Array  # of each monomial in the kernel's features

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}: {value}' for name, value in zip(self.names, self, strict=True))})"


def in_features(w: Any) -> Any:
    """As weights of the kernel's features."""
    return np.array(w, float) / w.factors if isinstance(w, Coefficients) else w


def one_row(values: Any) -> Any:
    """scikit-learn keeps its coefficients as a single row."""
    values = dense(values)
    return values[0] if getattr(values, "shape", ())[:1] == (1,) and values.ndim == 2 else values


def as_numbers(values: Any, name: str, length: int, unit: str) -> Array:
    """Each may be a Fraction, or text such as "−2/3"."""

    def number(value: Any) -> float:
        with suppress(TypeError, ValueError, ArithmeticError):
            if math.isfinite(found := _parsed(value) if isinstance(value, str) else float(value)):
                return found
        raise InputError(
            f"{name} holds {value!r}, which is not one number. Write each like 0.25 or 1/4, in a list."
        )

    refuse_masked(values, name)
    entries = np.array(one_row(values), object, ndmin=1)
    return as_vector(np.frompyfunc(number, 1, 1)(entries), name, length, unit)


def _parsed(text: str) -> float:
    # A whole number before ½ or a power such as 2² would read as more digits.
    if len(text.strip(" +-−")) == 1:
        text = unicodedata.normalize("NFKC", text).replace("⁄", "/")
    return reduce(truediv, map(float, text.replace("−", "-").split("/", 1)))
