"""Every error and warning that svmqp raises."""

from __future__ import annotations

from collections.abc import Callable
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


# Cures as data. The library advises `ignore=['id']` where the command must advise `--ignore 'id'`, so a raise
# site names its cure, and `_cli/wording.py` has the command's words for each name.

_CureName: TypeAlias = Literal[
    "another solver", "attribute", "cache_mb", "cv", "decimal",
    "encoding", "explicit features", "fewer folds", "format", "header", "ignore", "label", "larger tol",
    "less memory", "many classes", "n_jobs", "no header", "one_based", "prepare", "probabilities", "scoring",
    "separator", "sheet", "soft margin", "standardise", "tol", "wider grid", "zero_based",
]  # fmt: skip


class _Message(Stored, str, kind="_Message"):
    """Text that remembers the cures in it. Join it to other text with `+`, since an f-string forgets them."""

    parts: tuple[str, ...]

    def __add__(self, other: str) -> _Message:
        return _made_of(_Message(f"{self}{other}"), self, other)

    def __radd__(self, other: str) -> _Message:
        return _made_of(_Message(f"{other}{self}"), other, self)


class _Cure(_Message, kind="_Cure"):
    name: _CureName
    value: str


class _Advice(_Message, kind="_Advice"):
    """A sentence of alternative cures."""


def _made_of(message: _Message, *parts: str) -> _Message:
    message.parts = parts
    return message


def _cure(name: _CureName, text: str | None = None, value: str = "") -> str:
    """`text` is the library's wording, by default the name. `value` is what the option should be set to."""
    cure = _Cure(name if text is None else text)
    cure.name, cure.value = name, value
    return cure


def _advice(*cures: str) -> _Message:
    """The sentence "A, or b, or c." """
    text = ", or ".join(filter(None, cures))
    return _made_of(_Advice(text and f"{text[0].upper()}{text[1:]}."), *cures)


def _message_of(error: BaseException) -> str:
    """`str(error)`, with its cures."""
    return error.args[0] if len(error.args) == 1 and isinstance(error.args[0], str) else str(error)


def _reworded(message: str, wording: Callable[[_CureName, str], str]) -> str:
    """The message with `wording(name, value)` for each cure. Advice drops a cure that is worded as ""."""
    if isinstance(message, _Cure):
        return wording(message.name, message.value)
    if not isinstance(message, _Message):
        return message
    parts = [_reworded(part, wording) for part in message.parts]
    return str(_advice(*parts)) if isinstance(message, _Advice) else "".join(parts)
