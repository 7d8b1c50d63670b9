"""Every error and warning that svmqp raises."""

from __future__ import annotations

from typing import Any

__all__ = [
    "AccuracyWarning",
    "InfeasibleError",
    "InputError",
    "NotSeparableError",
    "SolveError",
    "SvmqpError",
    "SvmqpWarning",
    "UnboundedError",
]


class SvmqpError(Exception):
    """The base of all our errors."""


class InputError(SvmqpError, ValueError):
    """The data or an option cannot be used as given."""


class SolveError(SvmqpError):
    """No attempt came near the optimum. `solution` is the best one, or None if there was none."""

    def __init__(self, message: str, *, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class InfeasibleError(SvmqpError):
    """No model meets the constraints.

    `least_budget` is the smallest slack budget that would work, where the budget is the cause.
    `constraints` names the side constraints that are involved.
    """

    def __init__(
        self, message: str, *, least_budget: float | None = None, constraints: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.least_budget = least_budget
        self.constraints = constraints


class NotSeparableError(InfeasibleError):
    """No hard margin exists. `witness` proves it, with `.weights` (one a row) and `.rows`."""

    def __init__(self, message: str, *, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class UnboundedError(SvmqpError):
    """The objective falls without limit."""


class SvmqpWarning(UserWarning):
    """The answer is right, but probably not what was wanted. The base of all our warnings."""


class AccuracyWarning(SvmqpWarning):
    """The answer is returned although its certificate misses the tolerance."""
