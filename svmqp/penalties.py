"""Penalties: what the weights w cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from svmqp._inputs import as_number
from svmqp._stored import Stored
from svmqp.errors import InputError

__all__ = ["ElasticNet", "Lasso", "OfNorm", "Penalty", "Ridge"]


class Penalty(Stored):
    """The base of all penalties. The built-in ones are r‖w‖₁ + (1 − r)‖w‖²/2 for some r."""

    @property
    def _l1(self) -> float:
        """The share r. At 0 the penalty depends on ‖w‖ alone, and the representer theorem holds."""
        return 0.0


@dataclass(frozen=True)
class Ridge(Penalty, kind="penalties.Ridge"):
    """½‖w‖²"""


@dataclass(frozen=True)
class Lasso(Penalty, kind="penalties.Lasso"):
    """‖w‖₁"""

    _l1 = 1.0


@dataclass(frozen=True)
class ElasticNet(Penalty, kind="penalties.ElasticNet"):
    """r‖w‖₁ + (1 − r)‖w‖²/2, with r = `l1_ratio`."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "l1_ratio", as_number(self.l1_ratio, "l1_ratio", at_least=0))
        if self.l1_ratio > 1:
            raise InputError(f"l1_ratio must be from 0 (ridge) to 1 (lasso), but it is {self.l1_ratio:g}.")

    @property
    def _l1(self) -> float:
        return self.l1_ratio


@dataclass(frozen=True)
class OfNorm(Penalty, kind="penalties.OfNorm"):
    """R(‖w‖) for any convex increasing CVXPY expression `function(t)`."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("penalties.OfNorm takes a function, as in OfNorm(lambda t: cp.power(t, 3)).")
