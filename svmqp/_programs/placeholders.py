"""The variables that stand for a function in a user's expressions. CVXPY sees neither X nor G."""

from __future__ import annotations

from typing import Any

import cvxpy as cp

from svmqp._programs.cvxpy_internals import skip_ids
from svmqp.errors import InputError


class Placeholder(cp.Variable):
    function: Any = None

    @classmethod
    def of(cls, function: Any, shape: tuple[int, ...], name: str) -> Any:
        variable = cls(shape, name=name)
        variable.function = function
        return variable

    def save_value(self, *_: Any, **__: Any) -> None:
        """CVXPY alone would take the scores and the norm for unrelated variables, and answer wrongly."""
        raise InputError(
            f"{self.name()} belongs to a Function, which CVXPY alone cannot solve for. Use "
            "svmqp.solve(svmqp.minimize(objective, name=constraint)), or svmqp.primal(formulation).cvxpy."
        )

    def __getstate__(self) -> tuple[dict[str, Any], int]:
        return self.__dict__, cp.Variable().id

    def __setstate__(self, state: tuple[dict[str, Any], int]) -> None:
        """Each process numbers CVXPY's variables from 1, so new ones must skip those in the pickle."""
        self.__dict__.update(state[0])
        skip_ids(state[1])


class NormOf(Placeholder):
    """‖w‖. Users see only its absolute value, which CVXPY's rules let them push down and never up."""


class WeightsOf(Placeholder):
    """w"""


class InterceptOf(Placeholder):
    """w₀"""


class ScoresOf(Placeholder):
    """f at `rows`."""

    rows: Any = None
