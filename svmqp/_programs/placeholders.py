"""The variables that stand for a function in a user's expressions. CVXPY sees neither X nor G."""

from __future__ import annotations

from typing import Any

import cvxpy as cp

from svmqp._programs.identity import key_of
from svmqp._stored import Stored
from svmqp.errors import InputError


class Placeholder(cp.Variable, Stored):
    function: Any = None

    @classmethod
    def of(cls, function: Any, shape: tuple[int, ...], name: str) -> Any:
        variable = cls(shape, name=name)
        variable.function = function
        key_of(variable)  # before any copy is made
        return variable

    def save_value(self, *_: Any, **__: Any) -> None:
        """CVXPY alone would take the scores and the norm for unrelated variables, and answer wrongly."""
        raise InputError(
            f"{self.name()} belongs to a Function, which CVXPY alone cannot solve for. Use "
            "svmqp.solve(svmqp.minimize(objective, name=constraint)), or svmqp.primal(formulation).cvxpy."
        )


class NormOf(Placeholder, kind="placeholders.NormOf"):
    """‖w‖. Users see only its absolute value, which CVXPY's rules let them push down and never up."""


class WeightsOf(Placeholder, kind="placeholders.WeightsOf"):
    """w"""


class InterceptOf(Placeholder, kind="placeholders.InterceptOf"):
    """w₀"""


class ScoresOf(Placeholder, kind="placeholders.ScoresOf"):
    """f at `rows`."""

    rows: Any = None
