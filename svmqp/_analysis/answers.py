"""Anyone's answer, read into numbers."""

from __future__ import annotations

import unicodedata
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp._inputs import as_vector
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

    def number(value: Any) -> Any:
        try:
            if value is None or value is ... or isinstance(value, dict | set):  # a blank, or no list
                raise ValueError
            if isinstance(value, float) and not np.isfinite(value):
                raise ValueError
            if not isinstance(value, str):
                return float(value) if isinstance(value, Fraction) else value
            # A whole number before ½ or a power such as 2² would read as more digits.
            if len(value.strip(" +-−")) == 1:
                value = unicodedata.normalize("NFKC", value).replace("⁄", "/")
            top, *bottom = map(float, value.replace("−", "-").split("/", 1))
            return top / bottom[0] if bottom else top
        except (ValueError, ZeroDivisionError, OverflowError):
            raise InputError(
                f"{name} holds {value!r}, which is not one number. Write each like 0.25 or 1/4, in a list."
            ) from None

    entries: Any = np.ma.array(one_row(values), dtype=object, ndmin=1)
    if np.ma.is_masked(entries):
        return as_vector(values, name, length, unit)  # which refuses it
    return as_vector(np.frompyfunc(number, 1, 1)(entries.data).tolist(), name, length, unit)
