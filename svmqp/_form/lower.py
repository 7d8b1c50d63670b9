"""Every problem, lowered to the form. A new formulation adds one function to `LOWERINGS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.atoms import Softplus
from svmqp._form.draft import ROWS, Draft
from svmqp._form.form import Form, Regulariser
from svmqp._form.scaling import centred
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, inverse
from svmqp._problem import Problem
from svmqp.errors import _cure


def loss_terms(problem: Problem) -> Terms:
    """Cᵢ·loss from the loss table. A row of zero weight has lower = upper = 0."""
    y, costs, row = problem.y, problem._costs, problem.loss._row
    if row is None:
        return Terms.of_atom(Softplus(), np.zeros(len(y)), costs).in_units(y)
    limit = costs * np.where(costs, row.slope, 0.0)
    kappa = row.curvature * inverse(costs)
    if problem.classes is None:
        return Terms(y, -row.below * limit, row.above * limit, kappa, row.epsilon)
    return Terms(y, np.where(y < 0, -limit, 0.0), np.where(y > 0, limit, 0.0), kappa)


def _loss(problem: Problem, draft: Draft) -> Any:
    costs = problem._costs

    def formula(targets: Array, scores: Array) -> Array:
        return costs * problem.loss(targets if problem.classes is None else problem.y, scores)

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
    assert problem.budget is not None
    _loss(problem, draft)
    unfold_slacks(problem, draft)
    draft.add(
        "C",
        Terms.at_least(-problem.budget),
        free={"slack": -1.0},
        residual="budget",
        size=max(problem.budget, 1.0),
        title="the slack budget",
        cure="use a larger budget",
    )
    return np.zeros((0, len(draft.costs)))


def _nu_margin(problem: Problem, draft: Draft) -> Any:
    assert problem.nu is not None
    y = problem.y
    draft.variable("rho", cost=-problem.nu)
    draft.add("alpha", replace(loss_terms(problem), target=0 * y), scores=ROWS, free={"rho": -y})
    draft.add("delta", Terms.at_least(0.0), free={"rho": 1.0})
    return _either_side(problem)


def _nu_regression(problem: Problem, draft: Draft) -> Any:
    y, costs = problem.y, problem._costs
    draft.variable("epsilon", cost=problem.nu * costs.sum())
    draft.add("alpha", Terms.of(y, 0.0, costs), scores=ROWS, free={"epsilon": 1.0})
    draft.add("alpha_star", Terms.of(y, -costs, 0.0), scores=ROWS, free={"epsilon": -1.0})
    draft.add("delta", Terms.at_least(0.0), free={"epsilon": 1.0})
    return _either_side(problem)


def _one_class(problem: Problem, draft: Draft) -> Any:
    """With w₀ = −ρ, the cost −ρ is a cost on the intercept."""
    draft.costs[0] = 1.0
    draft.add("alpha", replace(loss_terms(problem), target=0 * problem.y), scores=ROWS)


def _either_side(problem: Problem) -> Array:
    """Directions that each move one of the two margins, and leave the other where it is."""
    return np.array([[1.0, 1.0], [-1.0, 1.0]] if problem.intercept else [[1.0]])


# Each adds its variables and terms, those of the data first, and may return directions for `Form`.
LOWERINGS: dict[str, Callable[[Problem, Draft], Any]] = {
    "soft": _loss,
    "hard": _hard_margin,
    "budget": _slack_budget,
    "nu_margin": _nu_margin,
    "nu_regression": _nu_regression,
    "one_class": _one_class,
}


def lower(problem: Problem, space: Space) -> Form:
    """A problem without expressions of the user's."""
    form = drafted(problem, space, LOWERINGS[problem._kind])
    if problem.budget is not None:
        return replace(form, soft_margin=lower(problem._replace(C=1.0, budget=None), space))
    return centred(form) if problem.classes is None else form


def plain_form(problem: Problem, space: Space) -> Form:
    """Its loss at its C, and nothing of its family."""
    return drafted(problem, space, _loss)


def drafted(problem: Problem, space: Space, add_terms: Callable[[Problem, Draft], Any]) -> Form:
    """The problem's penalty and intercept, with these terms."""
    draft = Draft(space.gram.size)
    share = problem.penalty._l1
    if problem.intercept:
        draft.variable("w0")
    return draft.form(
        directions=add_terms(problem, draft),
        source=problem,
        space=space,
        regulariser=Regulariser(1 - share, share),
        samples=sum(len(piece.terms) for piece in draft.pieces if piece.scores is not None),
    )


def unfold_slacks(problem: Problem, draft: Draft) -> None:
    """Restate the data's terms as margins that the variable ξ ≥ 0 loosens, and move their cost onto ξ."""
    data = [piece for piece in draft.pieces if piece.scores is ROWS]
    others = draft.pieces[len(data) :]
    draft.pieces = []
    terms = data[0].terms
    ones = np.ones(len(problem.y))
    level = 0.0 if problem.classes is None else 1.0
    sides = {"alpha": problem.y if level else ones, "alpha_star": -ones}
    for piece in data:
        for name in sides if piece.name == "beta" else [piece.name]:  # a tube has two margins
            side = sides[name]
            margins = Terms.at_least(side * piece.terms.target - terms.epsilon).in_units(side)
            free = {**piece.free, "slack": sp.diags_array(side, format="csr")}
            draft.add(name, margins, scores=ROWS, free=free, residual="margin")
    if terms.slope.any():  # a quantile loss is a multiple of |y − f|, plus a linear cost
        draft.add("linear", Terms.of(terms.target, terms.slope, terms.slope), scores=ROWS)
    price = np.maximum(terms.upper - terms.slope, terms.slope - terms.lower)
    each = {"slack": sp.eye_array(len(ones), format="csr")}
    draft.variable("slack", ones.shape, cost=np.where(np.isinf(price) | terms.is_curved, 0.0, price))
    draft.add("mu", Terms.at_least(0 * ones), free=each)

    def formula(_: Array, slack: Array) -> Array:
        """A slack costs what a score that much worse would."""
        return problem._costs * problem.loss(level * ones, level - np.abs(slack) - terms.epsilon)

    if terms.is_curved.any():
        draft.add("loss", Terms.of(0.0, -price, 0.0, terms.kappa), free=each, formula=formula)
    draft.pieces += others
