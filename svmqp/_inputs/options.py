"""Checks of single options."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from svmqp.errors import InputError


def as_number(value: Any, name: str, *, above: float = -inf, at_least: float = -inf, cure: str = "") -> float:
    """A finite float within the given limit."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else inf
    if above < number < inf and number >= at_least:
        return number
    limit = (
        f" greater than {above:g}"
        if above > -inf
        else f" of at least {at_least:g}"
        if at_least > -inf
        else ""
    )
    raise InputError(f"{name} must be a finite number{limit}, but it is {value!r}. {cure}".rstrip())


def as_count(value: object, name: str, *, at_least: int = 1) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or int(value) < at_least:  # type: ignore[call-overload]
        raise InputError(f"{name} must be a whole number of at least {at_least}, but it is {value!r}.")
    return int(value)  # type: ignore[call-overload]


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def is_listing(values: Any) -> bool:
    return np.iterable(values) and not isinstance(values, str | bytes)


def as_list(values: Any) -> list[Any]:
    """For an option that takes one value or several."""
    return list(values) if is_listing(values) else [values]


def check_choice(value: object, name: str, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} must be one of {choices}, but it is {value!r}.")


def check_type(value: object, kind: Any, wanted: str, cure: str = "") -> None:
    if not isinstance(value, kind):
        raise InputError(f"{wanted}, but got {type(value).__name__}. {cure}".rstrip())


def check_limit(count: float, most: int, subject: str, things: str, cure: str) -> None:
    if count > most:
        raise InputError(f"{subject} at most {most:,} {things}, and there are {count:,}. {cure}")
