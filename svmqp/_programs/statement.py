"""A CVXPY problem with its way back, and the part that the primal and representer forms share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.affine import Part
from svmqp._optimality.standard_form import Candidate
from svmqp._programs.loss_terms import loss_term
from svmqp._programs.setup import Setup
from svmqp._programs.side_constraints import Stated, View, flat, parts_of, state_constraints
from svmqp._programs.units import Units, times
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False)
class Statement:
    """Once `cvxpy` is solved, `read()` gives the answer in the problem's own units."""

    cvxpy: Any
    variables: dict[str, Any]
    read: Callable[[], Candidate]
    units: Units
    over: str
    stated: list[Stated] = field(default_factory=list)

    @property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.stated, lambda constraint: len(_multipliers(constraint)))


@dataclass(frozen=True, eq=False)
class Unknowns:
    """How a form writes the model. `scores` are in the twin's units; `w` and `w0` in the problem's."""

    variables: dict[str, Any]
    scores: Any
    penalty: Any
    w: Any
    w0: Any
    read: Callable[[Candidate], Candidate]
    over: str


def intercept_variable(setup: Setup) -> dict[str, Any]:
    return {"w0": cp.Variable(name="w0")} if setup.problem.intercept else {}


def minimise_over(setup: Setup, unknowns: Unknowns, units: Units) -> Statement:
    """Minimise penalty + loss under the margin constraints and the user's own."""
    problem, rows = setup.problem, setup.instance.rows
    scores = unknowns.scores if unknowns.scores.size == rows else unknowns.scores[:rows]
    loss = loss_term(problem, scores, units)
    stated = state_constraints(problem, _view(setup, unknowns, loss.slack, units)) if setup.trace else []
    side = [constraint for item in stated for constraint in item.lowered]
    objective = unknowns.penalty if loss.cost is None else unknowns.penalty + loss.cost
    program = cp.Problem(cp.Minimize(objective), loss.constraints + side)

    def read() -> Candidate:
        candidate = Candidate(units.beta * loss.beta(), w0=float(unknowns.w0.value))
        if side:
            candidate = replace(candidate, nu=units.objective * np.concatenate(list(map(_multipliers, side))))
        if setup.uses("slack"):
            candidate = replace(candidate, slack=units.score * loss.slack.value)
        return unknowns.read(candidate)

    variables = unknowns.variables | ({} if loss.slack is None else {"slack": loss.slack})
    return Statement(program, variables, read, units, unknowns.over, stated)


def _multipliers(constraint: Any) -> Array:
    return np.zeros(constraint.size) if constraint.dual_value is None else flat(constraint.dual_value)


def _view(setup: Setup, unknowns: Unknowns, slack: Any, units: Units) -> View:
    assert setup.trace is not None
    scores = units.in_scores(unknowns.scores)
    ends = np.cumsum([setup.instance.rows, *(points.shape[0] for points in setup.trace.points)])
    runs = pairwise(ends)

    def get(name: str) -> Any:
        if name == "slack":
            return times(units.score, slack)
        return {"w": unknowns.w, "w0": unknowns.w0, "scores": scores[: ends[0]]}[name]

    def at_points(Z: Any) -> Any:
        start, stop = next(runs, (0, 0))
        if stop - start != setup.problem.kernel._rows(Z, "Z").shape[0]:
            raise InputError(
                "v.f(Z) got other points than before. Return the same constraints on every call."
            )
        return scores[start:stop]

    return View(get, at_points)
