"""Marking a student's answer: it is correct if some optimal answer rounds to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._analysis.answers import as_numbers
from svmqp._analysis.exact import Exact
from svmqp._analysis.optimal_set import OptimalSet
from svmqp._analysis.slips import Submission
from svmqp._display import latex, monomials
from svmqp._display.table import ShownAsTable, Table, counted
from svmqp._inputs import as_count, check_limit
from svmqp._problem import Problem
from svmqp._programs.setup import check_problem
from svmqp._solving.solve import solve
from svmqp._stored import Stored
from svmqp.errors import InputError, SolveError
from svmqp.kernels import Polynomial

MAX_ROWS = 300
MAX_FEATURES = 10_000
MAX_DIGITS, MAX_BUDGET_DIGITS = 8, 5  # the optimum itself is known to one more
_MOST_NAMED = 20


@dataclass(frozen=True, repr=False)
class Marking(Stored, ShownAsTable, kind="Marking"):
    """`notes` say what is wrong, and are empty if the answer is `correct`. As a condition it is `correct`."""

    correct: bool
    notes: tuple[str, ...]
    _verdicts: tuple[tuple[str, bool], ...]
    _digits: int | None  # None for a program

    def __bool__(self) -> bool:
        return self.correct

    @property
    def _table(self) -> Table:
        verdict = "Correct" if self.correct else "Not correct"
        if self._digits is not None:
            verdict += f" to {counted(self._digits, 'decimal')}"
        rows = [(name, "✓ right" if is_right else "✗ wrong") for name, is_right in self._verdicts]
        counting = ["Rows count from 0."] if any("row " in note.lower() for note in self.notes) else []
        return Table(("Answer", verdict), rows, [*self.notes, *counting])


class UnreadableAnswer(InputError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this to the student, in place of a traceback."""
        return [str(self)]


def mark(
    problem: Problem,
    key: Exact | None = None,
    *,
    alpha: Any = None,
    w: Any = None,
    w0: Any = None,
    digits: int = 3,
) -> Marking:
    """Mark any of `alpha`, `w` and `w0`, or a `key` from `exact`, for a hard, soft or budget problem.

    They are correct if an optimal answer is within half a unit of decimal number `digits`. A number may be a
    Fraction, or text such as "-2/3". Under a polynomial kernel `w` may weigh `kernel.features` or, as in a
    key, the plain monomials.
    """
    _check(problem)
    most = MAX_BUDGET_DIGITS if problem.budget else MAX_DIGITS
    digits = as_count(digits, "digits", at_least=0)
    check_limit(digits, most, "Here mark takes", "digits", "For more, use exact.")
    is_named = any(part is not None for part in (alpha, w, w0))
    if key is not None:
        if is_named or not isinstance(key, Exact):
            raise InputError("Pass either a key from exact, or the answer by name, as in w=[1, 2], w0=-3.")
        alpha = key.alpha
        w = key.w or None
        w0 = key.w0
    elif not is_named:
        raise InputError("mark needs an answer. Pass any of alpha, w and w0.")
    try:
        if alpha is not None:
            alpha = as_numbers(alpha, "alpha", len(problem.y), "rows")
        if w is not None:
            width = problem.kernel._checked_features(problem.X[:1]).shape[1]
            check_limit(width, MAX_FEATURES, "mark takes a w of", "entries", "Use certify.")
            w = as_numbers(w, "w", width, _features(problem, width))
        if w0 is not None:
            if np.size(w0) != 1:
                raise InputError(f"w0 must be one number, but it has {np.size(w0)}.")
            w0 = as_numbers(w0, "w0", 1, "intercept")
    except InputError as error:
        raise UnreadableAnswer(*error.args) from None

    solution = solve(problem)
    if not solution.certificate.ok:
        raise SolveError(
            "There is no certified optimum to mark against. Scale the features, or lower C.",
            solution=solution,
        )
    with np.errstate(all="ignore"):  # a wild answer may overflow, and is simply wrong
        answer = Submission(OptimalSet(solution), alpha, w, w0, digits)
        verdicts = tuple((part.name, part.is_right) for part in answer.parts)
        return Marking(not answer.wrong, tuple(answer.notes()), verdicts, digits)


def _features(problem: Problem, width: int) -> str:
    """What w weighs. A student cannot guess the order of a polynomial's terms."""
    if not isinstance(problem.kernel, Polynomial) or width > _MOST_NAMED:
        return "features"
    columns = problem.X.shape[1]
    terms = [monomials.formula(each, columns) for each in monomials.monomials(problem.kernel, columns)]
    return f"features ({latex.plain(', '.join(terms))})"


def _check(problem: Problem) -> None:
    check_problem(problem)
    if not problem._is_textbook:
        raise InputError(
            "mark takes hard_margin, soft_margin and slack_budget, with no side constraints. For other "
            "problems use certify."
        )
    check_limit(len(problem.y), MAX_ROWS, "mark takes", "rows", "Use certify.")
