"""The loss side of a primal or representer program, in the units of the scores it is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.standard_form import has_standard_form
from svmqp._problem import Problem
from svmqp._programs.custom import total_loss
from svmqp._programs.units import Units, times


@dataclass(frozen=True, eq=False)
class LossTerm:
    cost: Any
    constraints: list[Any]
    slack: Any
    beta: Callable[[], Array]  # read from the multipliers once the program is solved


def loss_term(problem: Problem, f: Any, units: Units) -> LossTerm:
    if problem.loss._row is None:
        return _of_scores(problem, f, units)
    return _tube(problem, f, units) if problem.classes is None else _margins(problem, f, units)


def _margins(problem: Problem, f: Any, units: Units) -> LossTerm:
    y = problem.y
    if problem._kind == "hard":
        hard = cp.multiply(y, f) >= 1
        return LossTerm(None, [hard], None, lambda: y * hard.dual_value)
    slack = cp.Variable(len(y), name="slack")
    margins = cp.multiply(y, f) >= 1 - slack
    if problem.budget is not None:
        cost, limit = None, [cp.sum(slack) <= problem.budget]
    else:
        cost, limit = _slack_cost(problem, slack, units), []
    return LossTerm(cost, [margins, slack >= 0, *limit], slack, lambda: y * margins.dual_value)


def _tube(problem: Problem, f: Any, units: Units) -> LossTerm:
    assert problem.loss._row is not None
    y, epsilon = (problem.y - units.origin) / units.score, problem.loss._row.epsilon / units.score
    slack = cp.Variable(len(y), name="slack")
    above, below = y - f <= epsilon + slack, f - y <= epsilon + slack
    constraints = [above, below, slack >= 0] if epsilon else [above, below]
    cost = _slack_cost(problem, slack, units)
    return LossTerm(cost, constraints, slack, lambda: above.dual_value - below.dual_value)


def _slack_cost(problem: Problem, slack: Any, units: Units) -> Any:
    """Σ Cᵢ·h(ξᵢ), where h(ξ) is the largest bξ − curvature·b²/2 over 0 ≤ b ≤ slope."""
    assert problem.loss._row is not None
    slope, curvature = problem.loss._row.slope, problem.loss._row.curvature / units.score
    costs = problem._costs / units.beta
    if not curvature:
        return (slope * costs) @ slack
    if np.isinf(slope):
        return cp.sum_squares(cp.multiply(np.sqrt(costs / (2 * curvature)), slack))
    return (costs / (2 * curvature)) @ cp.huber(slack, slope * curvature)


def _of_scores(problem: Problem, f: Any, units: Units) -> LossTerm:
    """The scores get a variable of their own, whose multiplier is β."""
    scores = cp.Variable(len(problem.y), name="scores")
    link = scores == f
    if has_standard_form(problem):
        counted = np.flatnonzero(problem._costs)
        cost = (problem._costs[counted] / units.beta) @ cp.logistic(-cp.multiply(problem.y, scores)[counted])
    else:
        cost = times(1 / units.objective, total_loss(problem, units.in_scores(scores)))
    return LossTerm(cost, [link], None, lambda: link.dual_value)
