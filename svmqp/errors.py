"""Every error and warning that svmqp raises."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from svmqp._stored import Stored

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


# The library advises `ignore=['id']` where the command must advise `--ignore 'id'`. So a raise site names its
# cure, and while the command runs, `_words` holds its words for each name, from `_cli/wording.py`.

_CureName: TypeAlias = Literal[
    "another solver", "attribute", "cache_mb", "cv", "decimal",
    "encoding", "explicit features", "fewer folds", "format", "header", "ignore", "label", "larger tol",
    "less memory", "many classes", "n_jobs", "no header", "one_based", "prepare", "probabilities", "scoring",
    "separator", "sheet", "soft margin", "standardise", "tol", "wider grid", "zero_based",
]  # fmt: skip
_words: dict[_CureName, str] = {}


def _cure(name: _CureName, text: str | None = None, value: str = "") -> str:
    """`text` is the library's wording, by default the name. `value` is what the option should be set to."""
    return _words[name].format(value).rstrip() if _words else text or name


def _advice(*cures: str) -> str:
    """The sentence "A, or b, or c.", without the cures that are empty."""
    text = ", or ".join(filter(None, cures))
    return text and f"{text[0].upper()}{text[1:]}."


class _Message(Stored, str, kind="_Message"):
    """The text of an error in a pickle of release 0.2.0."""
