"""Any form as a CVXPY program in its model: the primal, and the representer program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._form.form import Block, Candidate, Form, Norm, Regulariser
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, scaled_rows
from svmqp._programs.cones import by_term, function_of
from svmqp._programs.expressions import flat, joined, some

_SLACKS = {"alpha": "slack", "beta": "slack", "alpha_star": "slack_star"}  # by their block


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
    return _Minimisation(form, w, coordinates, _lengths(norms, w)).statement(_penalty(regulariser, w))


def representer(form: Form) -> Statement:
    """The scores are Gβ + w₀, and ‖w‖² = βᵀGβ."""
    gram, ridge = form.space.gram, form.regulariser.ridge
    G, beta, lengths = gram.psd_matrix, cp.Variable(gram.size, name="beta"), {}
    penalty = cp.quad_form(cp.multiply(ridge, beta) if np.ndim(ridge) else beta, cp.psd_wrap(G)) / 2
    if form.norms:
        lengths = _lengths(form.penalties_over(L := gram.factor.columns)[1], L.T @ beta)
    return _Minimisation(form, beta, G, lengths).statement(penalty if np.any(ridge) else 0)


def as_reported(form: Form, objective: Any) -> Any:
    return (objective if form.weight == 1 else form.weight * objective) + form.constant


def _lengths(norms: tuple[Norm, ...], w: Any) -> dict[int, Any]:
    return {row: cp.norm(cp.multiply(scales, w)) for row, scales in norms}


def _penalty(regulariser: Regulariser, w: Any) -> Any:
    # The factors go inside the atoms, so that the variables that CVXPY adds for them are scaled too.
    ridge, l1 = regulariser
    squares = cp.sum_squares(w if regulariser.is_ridge else cp.multiply(np.sqrt(ridge), w))
    return (cp.norm1(cp.multiply(l1, w)) if np.any(l1) else 0) + (squares / 2 if np.any(ridge) else 0)


class _Minimisation:
    """Each block's costs and constraints. Each constraint's multipliers add to β, with a sign."""

    def __init__(self, form: Form, w: Any, coordinates: Matrix, lengths: dict[int, Any]) -> None:
        free = {each.name: cp.Variable(each.shape, name=each.name) for each in form.free}
        self._form, self._w, self._u, self._lengths = form, w, joined(free.values()), lengths
        self._on_w, self._variables = form.term_matrix(coordinates), {w.name(): w} | free
        self._cost: Any = form.costs @ self._u if form.costs.any() else 0
        self._constraints: list[Any] = []
        self._multipliers: list[tuple[Array, Any, Any]] = []

    def statement(self, penalty: Any) -> Statement:
        titled: dict[str, list[Any]] = defaultdict(list)
        for block in self._form.blocks:
            count = len(self._constraints)
            self._add_block(block)
            if block.title:
                titled[block.title] += self._constraints[count:]
        objective = cp.Minimize(as_reported(self._form, penalty + self._cost))
        return Statement(cp.Problem(objective, self._constraints), self._variables, self._read, titled)

    def _read(self) -> Candidate:
        form, beta = self._form, self._form.terms.slope.copy()
        for rows, sign, constraint in self._multipliers:
            if constraint.dual_value is not None:
                beta[rows] += sign * flat(constraint.dual_value) / form.weight
        # A variable that nothing reads has no value.
        w, *u = (
            np.zeros(each.size) if each.value is None else flat(each.value)
            for each in (self._w, *(self._variables[free.name] for free in form.free))
        )
        return Candidate(beta, w, np.concatenate([np.zeros(0), *u]))

    def _reading(self, rows: Array, signs: Array) -> Any:
        """signs·(S·Φw + A·w + B·u), less any norm that these rows bound, without parts that are 0."""
        on_w, on_u = (scaled_rows(part[rows], signs) for part in (self._on_w, self._form.on_free))
        parts = [part @ x for part, x in ((on_w, self._w), (on_u, self._u)) if abs(part).sum()]
        reading = sum(parts or [on_w @ self._w])
        return reading - self._lengths[rows[0]] if rows[0] in self._lengths else reading

    def _add_block(self, block: Block) -> None:
        terms, start = self._form.terms.take(block.rows), block.rows.start
        slope, target = terms.slope, terms.target
        if len(rows := np.flatnonzero(slope)):
            self._cost += slope @ target - cp.sum(self._reading(start + rows, slope[rows]))
            terms = replace(terms, lower=terms.lower - slope, upper=terms.upper - slope)
        is_equality = terms.is_constraint & (terms.side == 0) & (terms.epsilon == 0)
        if is_equality.any():
            self._equate(start + np.flatnonzero(is_equality), 0)
        for atom, own, inner, outer in terms.atoms:
            # The residuals get a variable of their own, whose multiplier is β.
            self._equate(start + own.ravel(), residuals := cp.Variable(own.size, name="residuals"))
            inner = inner / np.abs(inner).max(axis=1, keepdims=True) if atom.is_cone else inner
            values, constraints = function_of(atom, by_term(residuals, inner))
            if values is not None:
                self._cost += outer[:, 0] @ values
            self._constraints += constraints

        is_margin = (terms.limit > 0) & ~is_equality & terms.is_box
        is_soft, epsilon = is_margin & ~terms.is_constraint, np.broadcast_to(terms.epsilon, len(terms))
        slack = cp.Variable(len(terms), name=_SLACKS.get(block.name, f"{block.name}_slack"))
        first = np.where(terms.side < 0, -1.0, 1.0)
        for is_here, sides in (is_margin, first), (is_margin & (terms.side == 0), -first):
            for is_loose in (True, False):
                if len(rows := np.flatnonzero(is_here & (is_soft == is_loose))):
                    level = (sides * target - epsilon)[rows] - (some(slack, rows) if is_loose else 0)
                    self._add(start + rows, sides[rows], self._reading(start + rows, sides[rows]) >= level)
        if is_soft.any():
            self._variables.setdefault(slack.name(), slack)
            self._cost += sum(_slack_costs(terms, is_soft, slack))
            if terms.side.any() or epsilon.any() or not is_soft.all():
                self._constraints.append(slack >= 0)

    def _equate(self, rows: Array, residuals: Any) -> None:
        self._add(
            rows,
            1.0,
            self._form.terms.target[rows] - self._reading(rows, np.ones(len(rows))) == residuals,
        )

    def _add(self, rows: Array, sign: Any, constraint: Any) -> None:
        self._constraints.append(constraint)
        self._multipliers.append((rows, sign, constraint))


def _slack_costs(terms: Terms, is_soft: Array, slack: Any) -> list[Any]:
    """The largest bξ − κb²/2 over 0 ≤ b ≤ limit: linear, quadratic, or Huber's function."""
    limit, kappa, costs = terms.limit, terms.kappa, []
    if (is_linear := is_soft & (kappa == 0)).any():
        costs.append(np.where(is_linear, limit, 0.0) @ slack)
    if len(rows := np.flatnonzero(is_soft & np.isinf(limit))):
        costs.append(cp.sum_squares(cp.multiply((2 * kappa[rows]) ** -0.5, some(slack, rows))))
    if len(rows := np.flatnonzero(is_soft & np.isfinite(limit) & (kappa > 0))):
        # Stated by its two parts, since `cp.huber` takes only one corner for all rows.
        beyond = cp.Variable(len(rows), name=f"{slack.name()}_beyond", nonneg=True)
        within = cp.multiply((2 * kappa[rows]) ** -0.5, some(slack, rows) - beyond)
        costs.append(cp.sum_squares(within) + limit[rows] @ beyond)
    return costs
