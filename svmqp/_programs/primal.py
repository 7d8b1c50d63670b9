"""Any form as a CVXPY program in its model: the primal, and the representer program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmqp._form.form import Block, Candidate, Form, Norm, Regulariser
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, scaled_rows
from svmqp._programs.cones import by_term, function_of
from svmqp._programs.expressions import flat, joined, some

_SLACKS = {"alpha": "slack", "beta": "slack", "alpha_star": "slack_star"}  # by their block


class Statement(NamedTuple):
    """Once `cvxpy` is solved, `read()` gives the answer. `titled` has the constraints that may clash."""

    cvxpy: Any
    variables: dict[str, Any]
    read: Callable[[], Candidate]
    titled: Any = None


def primal(form: Form, coordinates: Matrix) -> Statement:
    """The scores are coordinates @ w + w₀, over X, the explicit features, or L in G = LLᵀ."""
    w = cp.Variable(coordinates.shape[1], name="w")
    (regulariser, norms) = form.penalties_over(coordinates)
    return _minimisation(form, w, coordinates, _lengths(norms, w), _penalty(regulariser, w))


def representer(form: Form) -> Statement:
    """The scores are Gβ + w₀, and ‖w‖² = βᵀGβ."""
    gram = form.space.gram
    ridge = form.regulariser.ridge
    G = gram.psd_matrix
    beta = cp.Variable(gram.size, name="beta")
    lengths = {}
    penalty = cp.quad_form(cp.multiply(ridge, beta) if np.ndim(ridge) else beta, cp.psd_wrap(G)) / 2
    if form.norms:
        lengths = _lengths(form.penalties_over(L := gram.factor.columns)[1], L.T @ beta)
    return _minimisation(form, beta, G, lengths, penalty if np.any(ridge) else 0)


def as_reported(form: Form, objective: Any) -> Any:
    return (objective if form.weight == 1 else form.weight * objective) + form.constant


def _lengths(norms: tuple[Norm, ...], w: Any) -> dict[int, Any]:
    return {row: cp.norm(cp.multiply(scales, w)) for row, scales in norms}


def _penalty(regulariser: Regulariser, w: Any) -> Any:
    # The factors go inside the atoms, so that the variables that CVXPY adds for them are scaled too.
    ridge, l1 = regulariser
    squares = cp.sum_squares(w if regulariser.is_ridge else cp.multiply(np.sqrt(ridge), w))
    return (cp.norm1(cp.multiply(l1, w)) if np.any(l1) else 0) + (squares / 2 if np.any(ridge) else 0)


def _minimisation(
    form: Form, w: Any, coordinates: Matrix, lengths: dict[int, Any], penalty: Any
) -> Statement:
    """The penalty, with each block's costs and constraints."""
    free = {each.name: cp.Variable(each.shape, name=each.name) for each in form.free}
    variables = {w.name(): w} | free
    u = joined(free.values())
    on_w = form.term_matrix(coordinates)
    costs = [form.costs @ u] if form.costs.any() else []
    constraints: list[Any] = []
    multipliers = []  # the constraints whose multipliers add to β, with their rows and signs

    def reading(rows: Array, signs: Array) -> Any:
        """signs·(S·Φw + A·w + B·u), less any norm that these rows bound, without parts that are 0."""
        of_w, of_u = (scaled_rows(part[rows], signs) for part in (on_w, form.on_free))
        total = sum([part @ x for part, x in ((of_w, w), (of_u, u)) if abs(part).sum()] or [of_w @ w])
        return total - lengths[rows[0]] if rows[0] in lengths else total

    def require(rows: Array, signs: Any, constraint: Any) -> None:
        constraints.append(constraint)
        multipliers.append((rows, signs, constraint))

    def equate(rows: Array, residuals: Any) -> None:
        require(rows, 1.0, form.terms.target[rows] - reading(rows, np.ones(len(rows))) == residuals)

    def add_block(block: Block) -> None:
        terms = form.terms.take(block.rows)
        start = block.rows.start
        slope = terms.slope
        if len(rows := np.flatnonzero(slope)):
            costs.append(slope @ terms.target - cp.sum(reading(start + rows, slope[rows])))
            terms = replace(terms, lower=terms.lower - slope, upper=terms.upper - slope)
        is_equality = terms.is_constraint & (terms.side == 0) & (terms.epsilon == 0)
        if is_equality.any():
            equate(start + np.flatnonzero(is_equality), 0)
        for atom, own, inner, outer in terms.atoms:
            # The residuals get a variable of their own, whose multiplier is β.
            equate(start + own.ravel(), residuals := cp.Variable(own.size, name="residuals"))
            if atom.is_cone:
                inner = inner / abs(inner).max(axis=1, keepdims=True)
            values, cones = function_of(atom, by_term(residuals, inner))
            if values is not None:
                costs.append(outer[:, 0] @ values)
            constraints.extend(cones)

        is_margin = (terms.limit > 0) & ~is_equality & terms.is_box
        is_soft = is_margin & ~terms.is_constraint
        slack = cp.Variable(len(terms), name=_SLACKS.get(block.name, f"{block.name}_slack"))
        first = np.where(terms.side < 0, -1.0, 1.0)
        for is_here, sides in (is_margin, first), (is_margin & (terms.side == 0), -first):
            for is_loose in (True, False):
                if len(rows := np.flatnonzero(is_here & (is_soft == is_loose))):
                    level = (sides * terms.target - terms.epsilon)[rows] - (
                        some(slack, rows) if is_loose else 0
                    )
                    require(start + rows, sides[rows], reading(start + rows, sides[rows]) >= level)
        if is_soft.any():
            variables.setdefault(slack.name(), slack)
            costs.extend(_slack_costs(terms, is_soft, slack))
            if terms.side.any() or np.any(terms.epsilon) or not is_soft.all():
                constraints.append(slack >= 0)

    def read() -> Candidate:
        beta = form.terms.slope.copy()
        for rows, signs, constraint in multipliers:
            if constraint.dual_value is not None:
                beta[rows] += signs * flat(constraint.dual_value) / form.weight
        # A variable that nothing reads has no value.
        x = flat([np.zeros(each.size) if each.value is None else each.value for each in (w, *free.values())])
        return Candidate(beta, x[: w.size], x[w.size :])

    titled: dict[str, list[Any]] = defaultdict(list)
    for block in form.blocks:
        count = len(constraints)
        add_block(block)
        if block.title:
            titled[block.title] += constraints[count:]
    objective = cp.Minimize(as_reported(form, penalty + sum(costs)))
    return Statement(cp.Problem(objective, constraints), variables, read, titled)


def _slack_costs(terms: Terms, is_soft: Array, slack: Any) -> Iterator[Any]:
    """The largest bξ − κb²/2 over 0 ≤ b ≤ limit: linear, quadratic, or Huber's function."""
    limit = terms.limit
    kappa = terms.kappa
    if (is_linear := is_soft & (kappa == 0)).any():
        yield np.where(is_linear, limit, 0.0) @ slack
    if len(rows := np.flatnonzero(is_soft & np.isinf(limit))):
        yield cp.sum_squares(cp.multiply((2 * kappa[rows]) ** -0.5, some(slack, rows)))
    if len(rows := np.flatnonzero(is_soft & np.isfinite(limit) & (kappa > 0))):
        # Stated by its two parts, since `cp.huber` takes only one corner for all rows.
        beyond = cp.Variable(len(rows), name=f"{slack.name()}_beyond", nonneg=True)
        within = cp.multiply((2 * kappa[rows]) ** -0.5, some(slack, rows) - beyond)
        yield cp.sum_squares(within) + limit[rows] @ beyond
