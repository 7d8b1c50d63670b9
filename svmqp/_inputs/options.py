"""Checks of single options."""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np

from svmqp.errors import InputError


def as_number(
    value: object, name: str, *, above: float | None = None, at_least: float | None = None, cure: str = ""
) -> float:
    """A finite float within the given limit."""
    wanted = "a finite number"
    if above is not None:
        wanted += f" greater than {above:g}"
    if at_least is not None:
        wanted += f" of at least {at_least:g}"
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    too_small = (above is not None and number <= above) or (at_least is not None and number < at_least)
    if too_small or not math.isfinite(number):
        raise InputError(name + f" must be {wanted}, but it is {value!r}. {cure}".rstrip())
    return number


def as_count(value: object, name: str, *, at_least: int = 1) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or int(value) < at_least:  # type: ignore[call-overload]
        raise InputError(f"{name} must be a whole number of at least {at_least}, but it is {value!r}.")
    return int(value)  # type: ignore[call-overload]


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)
