"""The soft margin at every C at once."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmqp._analysis.homotopy import follow
from svmqp._display.answers import ROLES
from svmqp._display.table import ShownAsTable, Table, counted
from svmqp._form.form import Candidate, Form
from svmqp._inputs import as_number, check_limit
from svmqp._linalg.arrays import Array, frozen
from svmqp._methods.polish import polished
from svmqp._optimality.verdict import conclude
from svmqp._problem import Problem
from svmqp._process import cached_property
from svmqp._programs.setup import check_problem, prepare
from svmqp._solving import outcome
from svmqp._solving.options import checked_options
from svmqp._solving.route import Route
from svmqp._solving.solution import Solution, solution_of
from svmqp._solving.solve import solve
from svmqp._stored import Stored, register
from svmqp.errors import AccuracyWarning, InputError

MAX_ROWS = 3000
_ON_BOUND = 1e-12  # relative to the largest α
_SAME_C = 1e-9
_SHOWN = 8


class Event(NamedTuple):
    """As C rises through this value, the row changes between "non-support", "free" and "bounded"."""

    C: float
    row: int
    before: str
    after: str


register(Event, "Event")


@dataclass(frozen=True, eq=False, repr=False)
class Path(Stored, ShownAsTable, kind="Path"):
    """α is linear in C between the `breakpoints`. `events` says which rows change role at each."""

    breakpoints: Array
    events: tuple[Event, ...]
    _problem: Problem
    _knots: Array  # the ends, the breakpoints, and pivots that change no role
    _alphas: Array
    _caches = ("_form",)

    @cached_property
    def _form(self) -> Form:
        return prepare(self._problem)

    def at(self, C: float) -> Solution:
        """The solution at this C, by interpolation, with its own certificate."""
        options = checked_options()
        low, *_, high = self._knots
        C = as_number(C, "C", above=0)
        if not low * (1 - _ON_BOUND) <= C <= high * (1 + _ON_BOUND):
            raise InputError(
                f"C = {C:g} is off the path, which runs from {low:g} to {high:g}. Widen C_min or C_max."
            )
        form = _at(self._form, C)
        candidate = self._candidate(C)
        reason = "interpolated between two breakpoints"
        with np.errstate(all="ignore"):
            verdict = conclude(form, candidate, options.tol)
            if not verdict.certificate.ok:
                verdict = polished(form, candidate, options.tol, options.watch)
                reason += ", then polished"
        solution = solution_of(form, verdict, Route("dual", "path", reason, (), options.watch.seconds))
        if caveat := outcome.caveat(form, verdict, solution, options):
            outcome.warn(caveat)
        return solution

    def _candidate(self, C: float) -> Candidate:
        right = np.searchsorted(self._knots[:-1], C).clip(1)
        ends = [right - 1, right]
        first, second = self._alphas[ends]
        alpha = first + (second - first) * np.interp(C, self._knots[ends], [0, 1])
        limits = C * self._problem._weights
        return Candidate(self._problem.y * np.choose(_roles(alpha, limits), [0.0, alpha, limits]))

    @property
    def _table(self) -> Table:
        rows = [
            (f"{event.C:.6g}", str(event.row), event.before, event.after) for event in self.events[:_SHOWN]
        ]
        breakpoints = counted(len(self.breakpoints), "breakpoint")
        note = f"{breakpoints} from C = {self._knots[0]:g} to {self._knots[-1]:g}."
        if len(self.events) > _SHOWN:
            note += f" These are the first {_SHOWN} of {len(self.events):,} events."
        return Table(("C", "row", "before", "after"), rows, [note], text_columns=4)


def regularization_path(problem: Problem, *, C_min: float = 1e-3, C_max: float = 1e3) -> Path:
    """The exact path of a soft-margin problem from `C_min` to `C_max`. The problem's own C is not used."""
    _check(problem)
    C_min = as_number(C_min, "C_min", above=0)
    C_max = as_number(C_max, "C_max", above=C_min, cure="It must exceed C_min.")
    form = prepare(problem)
    knots, alphas = follow(solve(problem._replace(C=C_min)), form.space.gram.psd_matrix, C_max)
    events = _events(knots, alphas, problem._weights)
    path = Path(frozen(np.unique([event.C for event in events])), events, problem, knots, alphas)
    vars(path)["_form"] = form
    # Errors can only accumulate along the path, so its far end is the place to look for them.
    with np.errstate(all="ignore"):
        gap = conclude(_at(form, C_max), path._candidate(C_max), 1e-9).certificate.gap
    if gap > 1e-5:
        message = (
            f"Round-off has grown to a gap of {gap:.1e} at C_max, so the last breakpoints are inexact; at(C) "
            "still certifies each answer. Centre and standardise the features, or lower C_max."
        )
        outcome.warn(AccuracyWarning(message))
    return path


def _at(form: Form, C: float) -> Form:
    return prepare(form.source._replace(C=C), space=form.space)


def _check(problem: Problem) -> None:
    check_problem(problem)
    if not (problem._is_textbook and problem._kind == "soft"):
        raise InputError(
            "The path is that of soft_margin(X, y) with no side constraints. Pass such a problem, or call "
            "solve at each C."
        )
    check_limit(
        len(problem.y),
        MAX_ROWS,
        "The path keeps α at every breakpoint, so it takes",
        "rows",
        "Use a sample of the rows, or svmqp.select to choose C.",
    )


def _roles(alpha: Array, limits: Array) -> Array:
    """Positions in ROLES. A working row can rest on a bound, where it is off by round-off."""
    noise = _ON_BOUND * np.minimum(alpha.max(), limits)
    return np.where(alpha <= noise, 0, np.where(alpha >= limits - noise, 2, 1))


def _events(knots: Array, alphas: Array, weights: Array) -> tuple[Event, ...]:
    """The changes of role between the middles of neighbouring pieces. Ties leave pieces of no length."""
    pieces = np.flatnonzero(np.diff(knots) > _SAME_C * knots[1:])
    roles = (_roles(alphas[k] + alphas[k + 1], (knots[k] + knots[k + 1]) * weights) for k in pieces)
    return tuple(
        Event(C, i, ROLES[before[i]], ROLES[after[i]])
        for C, (before, after) in zip(knots[pieces[1:]].tolist(), pairwise(roles), strict=True)
        for i in np.flatnonzero(before != after).tolist()
    )
