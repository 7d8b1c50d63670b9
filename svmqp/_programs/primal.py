"""Any form as a CVXPY program in its model: the primal, and the representer program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._form.form import Block, Candidate, Form, Norm, Regulariser
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, scaled_rows
from svmqp._programs.cones import by_term, function_of
from svmqp._programs.expressions import flat, vector


@dataclass(frozen=True, eq=False)
class Statement:
    """Once `cvxpy` is solved, `read()` gives the answer. `titled` has the constraints that may clash."""

    cvxpy: Any
    variables: dict[str, Any]
    read: Callable[[], Candidate]
    titled: dict[str, list[Any]] = field(default_factory=dict)


def primal(form: Form, coordinates: Matrix) -> Statement:
    """The scores are coordinates @ w + w₀, over X, the explicit features, or L in G = LLᵀ."""
    w, (regulariser, norms) = cp.Variable(coordinates.shape[1], name="w"), form.penalties_over(coordinates)
    return _minimised(form, w, form.term_matrix(coordinates), _penalty(regulariser, w), _lengths(norms, w))


def representer(form: Form) -> Statement:
    """The scores are Gβ + w₀, and ‖w‖² = βᵀGβ."""
    gram, ridge = form.space.gram, form.regulariser.ridge
    G, beta, lengths = gram.psd_matrix, cp.Variable(gram.size, name="beta"), {}
    penalty = cp.quad_form(cp.multiply(ridge, beta) if np.ndim(ridge) else beta, cp.psd_wrap(G)) / 2
    if form.norms:
        lengths = _lengths(form.penalties_over(L := gram.factor.columns)[1], L.T @ beta)
    return _minimised(form, beta, form.term_matrix(G), penalty if np.any(ridge) else None, lengths)


def _lengths(norms: tuple[Norm, ...], w: Any) -> dict[int, Any]:
    return {row: cp.norm(cp.multiply(scales, w)) for row, scales in norms}


def _minimised(form: Form, w: Any, matrix: Matrix, penalty: Any, lengths: dict[int, Any]) -> Statement:
    free = {each.name: cp.Variable(each.shape, name=each.name) for each in form.free}
    parts = [vector(variable) for variable in free.values()]
    u = cp.hstack(parts) if len(parts) > 1 else parts[0] if parts else np.zeros(0)
    variables = {w.name(): w} | free
    costs = [penalty, form.costs @ u if form.costs.any() else None]
    constraints, titled, readers = [], {}, []  # type: ignore[var-annotated]
    for block in form.blocks:
        stated = _Terms(
            form.terms.take(block.rows),
            _reading(form, block, matrix, w, u, lengths.get(block.rows.start)),
            _slack_name(block),
        )
        if stated.slack is not None and stated.slack.name() not in variables:
            variables[stated.slack.name()] = stated.slack
        costs += stated.costs
        constraints += stated.constraints
        readers.append(stated.beta)
        if block.title:
            titled.setdefault(block.title, []).extend(stated.constraints)
    used = [cost for cost in costs if cost is not None] or [0 * cp.sum(w)]
    program = cp.Problem(cp.Minimize(as_reported(form, sum(used[1:], used[0]))), constraints)

    def read() -> Candidate:
        beta = np.concatenate([np.zeros(0), *(reader(form.weight) for reader in readers)])
        values = [
            np.zeros(each.size) if each.value is None else flat(each.value) for each in (w, *free.values())
        ]
        return Candidate(beta, values[0], u=np.concatenate([np.zeros(0), *values[1:]]))

    return Statement(program, variables, read, titled)


def as_reported(form: Form, objective: Any) -> Any:
    objective = objective if form.weight == 1 else form.weight * objective
    return objective + form.constant if form.constant else objective


def _slack_name(block: Block) -> str:
    return {"alpha": "slack", "beta": "slack", "alpha_star": "slack_star"}.get(
        block.name, f"{block.name}_slack"
    )


def _reading(
    form: Form, block: Block, matrix: Matrix, w: Any, u: Any, length: Any
) -> Callable[[Array, Any], Any]:
    """For some rows of the block, sign·(S·Φw + A·w + B·u) less any `length`, without parts that are 0."""

    def reading(rows: Array, sign: Any) -> Any:
        signs, rows = np.broadcast_to(sign, len(rows)), rows + block.rows.start
        pairs = [(scaled_rows(part[rows], signs), x) for part, x in ((matrix, w), (form.on_free, u))]
        parts = [part @ x for part, x in pairs if abs(part).sum()] or [pairs[0][0] @ w]
        return sum(parts[1:], parts[0] if length is None else parts[0] - length)

    return reading


def _penalty(regulariser: Regulariser, w: Any) -> Any:
    if regulariser.is_ridge:
        return cp.sum_squares(w) / 2
    # The factors go inside the atoms, so that the variables that CVXPY adds for them are scaled too.
    ridge, l1 = regulariser
    parts = [cp.norm1(cp.multiply(l1, w))] if np.any(l1) else []
    if np.any(ridge):
        parts.append(cp.sum_squares(cp.multiply(np.sqrt(ridge), w)) / 2)
    return sum(parts[1:], parts[0]) if parts else None


class _Terms:
    """One block's costs and constraints. Each constraint's multipliers add to β, with a sign."""

    def __init__(self, terms: Terms, reading: Callable[[Array, Any], Any], slack_name: str) -> None:
        self.costs: list[Any] = []
        self.constraints: list[Any] = []
        self.slack: Any = None
        self._slope, self._parts = terms.slope, []  # type: ignore[var-annotated]
        if len(rows := np.flatnonzero(terms.slope)):
            self.costs.append(
                terms.slope[rows] @ terms.target[rows] - cp.sum(reading(rows, terms.slope[rows]))
            )
            terms = replace(terms, lower=terms.lower - terms.slope, upper=terms.upper - terms.slope)
        is_equality = terms.is_constraint & (terms.side == 0) & (terms.epsilon == 0)
        if len(rows := np.flatnonzero(is_equality)):
            self._add(rows, 1.0, terms.target[rows] - reading(rows, 1.0) == 0)
        for atom, own, inner, outer in terms.atoms:
            # The residuals get a variable of their own, whose multiplier is β.
            residuals, rows = cp.Variable(own.size, name="residuals"), own.ravel()
            self._add(rows, 1.0, terms.target[rows] - reading(rows, 1.0) - residuals == 0)
            inner = inner / np.abs(inner).max(axis=1, keepdims=True) if atom.is_cone else inner
            values, constraints = function_of(
                atom, by_term(residuals, np.arange(own.size).reshape(own.shape), inner)
            )
            self.costs.append(None if values is None else outer[:, 0] @ values)
            self.constraints += constraints
        self._add_margins(terms, (terms.limit > 0) & ~is_equality & terms.is_box, reading, slack_name)

    def _add_margins(self, terms: Terms, is_margin: Array, reading: Any, slack_name: str) -> None:
        is_soft, epsilon = is_margin & ~terms.is_constraint, np.broadcast_to(terms.epsilon, len(terms))
        if is_soft.any():
            self.slack = cp.Variable(len(terms), name=slack_name)
            self.costs += _slack_costs(terms, is_soft, self.slack)
        first = np.where(terms.side < 0, -1.0, 1.0)
        for is_here, sides in (is_margin, first), (is_margin & (terms.side == 0), -first):
            for is_loose in (True, False):
                if len(rows := np.flatnonzero(is_here & (is_soft == is_loose))):
                    level = sides[rows] * terms.target[rows] - epsilon[rows]
                    level = level - _some(self.slack, rows) if is_loose else level
                    self._add(rows, sides[rows], reading(rows, sides[rows]) >= level)
        if is_soft.any() and (terms.side.any() or epsilon.any() or not is_soft.all()):
            self.constraints.append(self.slack >= 0)

    def _add(self, rows: Array, sign: Any, constraint: Any) -> None:
        self.constraints.append(constraint)
        self._parts.append((rows, sign, constraint))

    def beta(self, weight: float) -> Array:
        """The multipliers of a program whose objective is `weight` times the form's."""
        beta = self._slope.copy()
        for rows, sign, constraint in self._parts:
            if constraint.dual_value is not None:
                beta[rows] += sign * flat(constraint.dual_value) / weight
        return beta


def _slack_costs(terms: Terms, is_soft: Array, slack: Any) -> list[Any]:
    """The largest bξ − κb²/2 over 0 ≤ b ≤ limit: linear, quadratic, or Huber's function."""
    limit, kappa, costs = terms.limit, terms.kappa, []
    if (is_linear := is_soft & (kappa == 0)).any():
        costs.append(np.where(is_linear, limit, 0.0) @ slack)
    if len(rows := np.flatnonzero(is_soft & np.isinf(limit))):
        costs.append(cp.sum_squares(cp.multiply((2 * kappa[rows]) ** -0.5, _some(slack, rows))))
    if len(rows := np.flatnonzero(is_soft & np.isfinite(limit) & (kappa > 0))):
        # Stated by its two parts, since `cp.huber` takes only one corner for all rows.
        beyond = cp.Variable(len(rows), name=f"{slack.name()}_beyond", nonneg=True)
        within = cp.multiply((2 * kappa[rows]) ** -0.5, _some(slack, rows) - beyond)
        costs.append(cp.sum_squares(within) + limit[rows] @ beyond)
    return costs


def _some(variable: Any, rows: Array) -> Any:
    return variable if len(rows) == variable.size else variable[rows]
