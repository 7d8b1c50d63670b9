"""The variables that stand for a function in a user's expressions. CVXPY sees neither X nor G."""

from __future__ import annotations

from typing import Any

import cvxpy as cp


class Placeholder(cp.Variable):
    function: Any = None

    @classmethod
    def of(cls, function: Any, shape: tuple[int, ...], name: str) -> Any:
        variable = cls(shape, name=name)
        variable.function = function
        return variable


class NormOf(Placeholder):
    """‖w‖. Users see only its absolute value, which CVXPY's rules let them push down and never up."""


class WeightsOf(Placeholder):
    """w"""


class InterceptOf(Placeholder):
    """w₀"""


class ScoresOf(Placeholder):
    """f at `rows`."""

    rows: Any = None
