"""Every problem, lowered to the form. A new formulation adds one function to `LOWERINGS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp._form.atoms import Softplus
from svmqp._form.draft import ROWS, Draft
from svmqp._form.form import Budget, Cones, Form, Original, Regulariser, Slacks
from svmqp._form.scaling import FAR_OFF, centred
from svmqp._form.slacks import unfold_slacks
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._form.written import Written
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp.errors import _cure
from svmqp.penalties import OfNorm

_NOTHING = Written()
_SAMPLE = 1000  # rows that are enough to find the median of the targets


def loss_terms(problem: Problem) -> Terms:
    """Cᵢ·loss from the loss table. A row of zero weight has lower = upper = 0."""
    y, costs, row = problem.y, problem._costs, problem.loss._row
    if row is None:
        return Terms.of_atom(Softplus(), np.zeros(len(y)), costs).in_units(y)
    counted = costs > 0
    limit = np.multiply(costs, row.slope, out=np.zeros(len(y)), where=counted)
    kappa = np.divide(row.curvature, costs, out=np.zeros(len(y)), where=counted)
    if problem.classes is None:
        return Terms(y, -row.below * limit, row.above * limit, kappa, row.epsilon)
    return Terms(y, np.where(y < 0, -limit, 0.0), np.where(y > 0, limit, 0.0), kappa)


def _loss(problem: Problem, draft: Draft) -> Any:
    costs, loss = problem._costs, problem.loss

    def formula(targets: Array, scores: Array) -> Array:
        return costs * loss(targets if problem.classes is None else problem.y, scores)

    name = "beta" if problem.classes is None else "alpha"
    draft.add(name, loss_terms(problem), scores=ROWS, formula=formula)


def _hard_margin(problem: Problem, draft: Draft) -> Any:
    add = partial(draft.add, terms=loss_terms(problem), scores=ROWS)
    if problem.classes is None:
        add("beta", residual="tube", title="the hard tube", cure="use a finite C or a wider tube")
    else:
        cure = _cure("soft margin", "use soft_margin")
        add("alpha", residual="margin", size=1.0, title="the hard margin", cure=cure)


def _slack_budget(problem: Problem, draft: Draft) -> Any:
    """The margins here; `lower` adds their slacks, and the limit on the total."""
    draft.add("alpha", loss_terms(problem), scores=ROWS)


def _nu_margin(problem: Problem, draft: Draft) -> Any:
    assert problem.nu is not None
    y = problem.y
    draft.variable("rho", cost=-problem.nu)
    draft.add("alpha", replace(loss_terms(problem), target=0 * y), scores=ROWS, free={"rho": -y})
    draft.add("delta", Terms.at_least(0.0), free={"rho": 1.0})
    return _either_side("rho", problem)


def _nu_regression(problem: Problem, draft: Draft) -> Any:
    y, costs = problem.y, problem._costs
    draft.variable("epsilon", cost=problem.nu * costs.sum())
    draft.add("alpha", Terms.of(y, 0.0, costs), scores=ROWS, free={"epsilon": 1.0})
    draft.add("alpha_star", Terms.of(y, -costs, 0.0), scores=ROWS, free={"epsilon": -1.0})
    draft.add("delta", Terms.at_least(0.0), free={"epsilon": 1.0})
    return _either_side("epsilon", problem)


def _one_class(problem: Problem, draft: Draft) -> Any:
    """With w₀ = −ρ, the cost −ρ is a cost on the intercept."""
    draft.charge("w0", 1.0)
    draft.add("alpha", replace(loss_terms(problem), target=0 * problem.y), scores=ROWS)


def _either_side(name: str, problem: Problem) -> list[dict[str, float]]:
    """Directions that each move one of the two margins, and leave the other where it is."""
    return [{name: 1.0, "w0": sign} for sign in (1.0, -1.0)] if problem.intercept else [{name: 1.0}]


# Each adds its variables and terms, those of the data first, and may return directions for `Form`.
LOWERINGS: dict[str, Callable[[Problem, Draft], Any]] = {
    "soft": _loss,
    "hard": _hard_margin,
    "budget": _slack_budget,
    "nu_margin": _nu_margin,
    "nu_regression": _nu_regression,
    "one_class": _one_class,
}


def lower(problem: Problem, space: Space, written: Written = _NOTHING) -> Form:
    """`written` holds the user's own expressions, and then the space covers its points too."""
    draft, directions, slacks, budget = Draft(space.gram.size), None, Slacks(), None
    if problem.intercept:
        draft.variable("w0", shifts=np.ones((draft.points, 1)))
    if written.loss is None:
        directions = LOWERINGS[problem._kind](problem, draft)
    else:
        draft.pieces += written.loss
    samples = sum(len(piece.terms) for piece in draft.pieces if piece.scores is not None)
    if problem.budget is not None or "slack" in written.reads:
        slacks, samples = unfold_slacks(draft, written, is_priced=problem.budget is None)
        directions = []
    if problem.budget is not None:
        budget = _limit_slack(problem, draft)
        if not problem._constraints:
            budget = replace(budget, soft=lower(problem._replace(C=1.0, budget=None), space))
    for variable in written.variables:
        draft.variable(variable.name, variable.shape, cost=variable.cost)
    draft.pieces += written.constraints
    share, columns = problem.penalty._l1, {name: free.columns for name, free in draft.free.items()}
    form = draft.form(
        source=problem,
        space=space,
        regulariser=Regulariser(0.0 if isinstance(problem.penalty, OfNorm) else 1 - share, share),
        samples=samples,
        directions=[] if written.cones else directions,
        constant=written.constant,
        slacks=slacks,
        budget=budget,
        cones=written.cones(columns) if written.cones else Cones(),
        original=Original(written.parts, written.evaluate(columns) if written.evaluate else None),
    )
    if written.loss is not None and written.loss_at is None:
        return centred(form)
    centre = _centre(problem) if problem.classes is None and problem.intercept else 0.0
    if not centre or (written.loss_at and not written.loss_at(centre) < written.loss_at(0.0)):
        return form
    origin = np.zeros(len(form.costs))
    origin[form.columns("w0")] = origin[form.columns("scores")] = centre
    return form.moved_to(origin)


def _limit_slack(problem: Problem, draft: Draft) -> Budget:
    assert problem.budget is not None
    term = sum(len(piece.terms) for piece in draft.pieces)
    draft.add(
        "C",
        Terms.at_least(-problem.budget),
        free={"slack": -1.0},
        residual="budget",
        size=max(problem.budget, 1.0),
        title="the slack budget",
        cure="use a larger budget",
    )
    return Budget(term, problem.budget)


def _centre(problem: Problem) -> float:
    """The weighted median of the targets if it is far from 0, and otherwise 0."""
    rows = np.flatnonzero(problem._weights)
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    median = partial(np.quantile, q=0.5, weights=problem._weights[rows], method="inverted_cdf")
    centre = float(median(problem.y[rows]))
    return centre if abs(centre) > FAR_OFF * median(np.abs(problem.y[rows] - centre)) else 0.0
