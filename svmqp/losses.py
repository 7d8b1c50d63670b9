"""Losses: what a score f costs when the truth is y. For classification y is ±1."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from svmqp._inputs import as_number
from svmqp._linalg.arrays import Array
from svmqp._stored import Stored
from svmqp.errors import InputError

__all__ = [
    "Absolute",
    "Custom",
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Quantile",
    "Squared",
    "SquaredHinge",
]


class _Row(NamedTuple):
    """A row of the loss table: loss = max of bξ − curvature·b²/2 over 0 ≤ b ≤ slope.

    The slack ξ is max(0, 1 − yf) for classification and max(0, |y − f| − epsilon) for regression. There
    the slope is multiplied by `above` where y is above f, and by `below` where it is below.
    """

    slope: float
    curvature: float = 0.0
    epsilon: float = 0.0
    above: float = 1.0
    below: float = 1.0


class Loss(Stored):
    """The base of all losses. `loss(y, f)` gives one value a row."""

    task: str

    def __call__(self, y: Array, f: Array) -> Array:
        raise NotImplementedError

    @property
    def _row(self) -> _Row | None:
        """Programs, engines and the polish read this alone; the certificate checks it against `__call__`."""
        return None


@dataclass(frozen=True)
class Hinge(Loss, kind="losses.Hinge"):
    """max(0, 1 − yf)"""

    task = "classification"
    _row = _Row(slope=1.0)

    def __call__(self, y: Array, f: Array) -> Array:
        return np.maximum(0, 1 - np.multiply(y, f))


@dataclass(frozen=True)
class SquaredHinge(Loss, kind="losses.SquaredHinge"):
    """max(0, 1 − yf)²"""

    task = "classification"
    _row = _Row(slope=math.inf, curvature=0.5)

    def __call__(self, y: Array, f: Array) -> Array:
        return np.maximum(0, 1 - np.multiply(y, f)) ** 2


@dataclass(frozen=True)
class Logistic(Loss, kind="losses.Logistic"):
    """log(1 + exp(−yf)). Its models give probabilities."""

    task = "classification"

    def __call__(self, y: Array, f: Array) -> Array:
        return np.logaddexp(0, -np.multiply(y, f))


@dataclass(frozen=True)
class Squared(Loss, kind="losses.Squared"):
    """(y − f)²"""

    task = "regression"
    _row = _Row(slope=math.inf, curvature=0.5)

    def __call__(self, y: Array, f: Array) -> Array:
        return np.subtract(y, f) ** 2


@dataclass(frozen=True)
class Absolute(Loss, kind="losses.Absolute"):
    """|y − f|"""

    task = "regression"
    _row = _Row(slope=1.0)

    def __call__(self, y: Array, f: Array) -> Array:
        return np.abs(np.subtract(y, f))


@dataclass(frozen=True)
class EpsilonInsensitive(Loss, kind="losses.EpsilonInsensitive"):
    """max(0, |y − f| − ε)"""

    epsilon: float = 0.1
    task = "regression"

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", as_number(self.epsilon, "epsilon", at_least=0))

    def __call__(self, y: Array, f: Array) -> Array:
        return np.maximum(0, np.abs(np.subtract(y, f)) - self.epsilon)

    @property
    def _row(self) -> _Row:
        return _Row(slope=1.0, epsilon=self.epsilon)


@dataclass(frozen=True)
class Huber(Loss, kind="losses.Huber"):
    """For e = y − f: e²/2 up to |e| = δ, and δ(|e| − δ/2) beyond."""

    delta: float = 1.0
    task = "regression"

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", as_number(self.delta, "delta", above=0))

    def __call__(self, y: Array, f: Array) -> Array:
        error = np.abs(np.subtract(y, f))
        return np.where(error <= self.delta, error**2 / 2, self.delta * (error - self.delta / 2))

    @property
    def _row(self) -> _Row:
        return _Row(slope=self.delta, curvature=1.0)


@dataclass(frozen=True)
class Quantile(Loss, kind="losses.Quantile"):
    """For e = y − f: max(τe, (τ − 1)e). About the share τ of the targets lies below the fit."""

    tau: float = 0.5
    task = "regression"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", as_number(self.tau, "tau"))
        if not 0 < self.tau < 1:
            raise InputError(
                f"tau must be between 0 and 1, such as 0.5 for the median, but it is {self.tau:g}."
            )

    def __call__(self, y: Array, f: Array) -> Array:
        error = np.subtract(y, f)
        return np.maximum(self.tau * error, (self.tau - 1) * error)

    @property
    def _row(self) -> _Row:
        return _Row(slope=1.0, above=self.tau, below=1 - self.tau)


@dataclass(frozen=True)
class Custom(Loss, kind="losses.Custom"):
    """Any convex CVXPY expression `function(y, f)` of the scores f.

    It returns one value a row, or a scalar, which takes no weights. With `task="classification"`
    y arrives as ±1, and with `task="regression"` as it was given.
    """

    function: Callable[[Any, Any], Any]
    _: KW_ONLY
    task: str = ""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("losses.Custom takes a function, as in Custom(lambda y, f: cp.abs(y - f), ...).")
        if self.task not in ("classification", "regression"):
            raise InputError(
                f'losses.Custom needs task="classification" or task="regression", but it is {self.task!r}.'
            )

    def __call__(self, y: Array, f: Array) -> Array:
        expression = self.function(np.asarray(y, dtype=float), np.asarray(f, dtype=float))
        return np.asarray(getattr(expression, "value", expression), dtype=float)
