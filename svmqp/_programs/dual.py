"""The dual of any form as a CVXPY program: maximise Σ dual terms − R*(ΦᵀSᵀβ + Aᵀβ) with Bᵀβ = c."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form
from svmqp._form.implied import implied_blocks, rows_of, signs_of
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, scaled_rows
from svmqp._programs.cones import by_term, conjugate_of
from svmqp._programs.expressions import flat, joined, some
from svmqp._programs.primal import Statement, as_reported

_MANY_TERMS = 1.5  # times the points, from which on G itself is smaller than the terms' Gram matrix


def dual(form: Form, *, factored: bool = False, named: bool = True) -> Statement:
    """One variable for each block, or one for all. Cone solvers need the Gram matrix `factored`.

    A term that only bounds one free variable gets none: its equality turns into the box of the others.
    """
    implied = implied_blocks(form)
    blocks = [block for block in form.blocks if block not in implied]
    kept = rows_of(blocks)
    gone = rows_of(implied)
    signs = signs_of(form)[kept]
    shapes = {block.name: block.shape for block in blocks} if named else {"beta": (len(kept),)}
    variables = {name: cp.Variable(shape, name=name) for name, shape in shapes.items()}
    x = joined(variables.values())
    terms = form.terms.take(kept).in_units(signs)
    gain, constraints = _gain(terms, x)
    constraints += _box(terms, x)

    balance = scaled_rows(form.on_free[kept], signs).T
    own = sp.csr_array(form.on_free[gone])
    bounds = form.terms.take(gone)
    shared = np.setdiff1d(np.arange(len(form.costs)), own.indices)
    if len(gone):
        rest = form.costs[own.indices] / own.data - scaled_rows(balance[own.indices], 1 / own.data) @ x
        constraints += (box := _box(bounds, rest))
        if bounds.target.any():
            gain += bounds.target @ rest
    if len(shared):
        constraints.append(equalities := balance[shared] @ x == form.costs[shared])
    conjugate, ball, read_w = _conjugate(form, kept, signs, x, factored)

    def read() -> Candidate:
        beta = form.zero.beta
        u = np.zeros_like(form.costs)
        beta[kept] = signs * flat(x.value)
        if len(gone):
            beta[gone] = flat(rest.value)
            readings = bounds.target.copy()
            for constraint, (sign, rows) in box.items():  # its multipliers are the terms' residuals
                readings[rows] -= sign * flat(constraint.dual_value) / form.weight
            u[own.indices] = readings / own.data
        if len(shared):
            u[shared] = flat(equalities.dual_value) / form.weight
        return Candidate(beta, read_w(), u)

    program = cp.Problem(cp.Maximize(as_reported(form, gain - conjugate)), constraints + ball)
    return Statement(program, variables, read)


def _box(terms: Terms, x: Any) -> dict[Any, tuple[int, Array]]:
    """The constraint of each side that has finite ends, with its sign and rows."""
    box = {}
    if len(rows := np.flatnonzero(np.isfinite(terms.lower))):
        box[some(x, rows) >= terms.lower[rows]] = -1, rows
    if len(rows := np.flatnonzero(np.isfinite(terms.upper))):
        box[some(x, rows) <= terms.upper[rows]] = 1, rows
    return box


def _gain(terms: Terms, x: Any) -> tuple[Any, list[Any]]:
    """The sum of the dual terms, and the dual cones."""
    gain = terms.target @ x
    cones: list[Any] = []
    if np.any(terms.epsilon):
        gain -= cp.norm1(cp.multiply(terms.epsilon, x))
    if terms.kappa.any():
        gain -= cp.sum_squares(cp.multiply(np.sqrt(terms.kappa), x)) / 2
    for atom, rows, inner, outer in terms.atoms:
        units = inner / np.abs(inner).max(axis=1, keepdims=True) if atom.is_cone else inner * outer
        values, constraints = conjugate_of(atom, by_term(x[rows.ravel()], 1 / units))
        if values is not None:
            gain -= outer[:, 0] @ values
        cones += constraints
    return gain, cones


def _conjugate(
    form: Form, kept: Array, signs: Array, x: Any, factored: bool
) -> tuple[Any, list[Any], Callable[[], Array | None]]:
    """R* with its domain, and how to read w."""
    if form.is_in_span and not factored:
        return _half_squared_norm(form, kept, signs, x), [], lambda: None
    coordinates = form.space.coordinates
    matrix = scaled_rows(form.term_matrix(coordinates)[kept], signs).T
    regulariser, norms = form.penalties_over(coordinates)
    ridge, l1 = (np.broadcast_to(part, matrix.shape[0]) for part in regulariser)
    if ridge.all() and not (l1.any() or norms):
        root = scaled_rows(matrix, ridge**-0.5)
        return cp.sum_squares(root @ x) / 2, [], lambda: (matrix @ flat(x.value)) / ridge
    # The pull stays in the ball of radius l1 or in a norm's, or with a ridge part it may leave at a cost.
    pull = matrix @ x
    cost = 0.0
    balls = []
    if ridge.any():
        outside = cp.Variable(len(ridge), name="outside")
        pull = pull - cp.multiply(np.sqrt(ridge), outside)
        cost = cp.sum_squares(outside) / 2
    for row, scales in norms:
        inside = cp.Variable(len(ridge), name="inside")
        pull = pull - cp.multiply(scales, inside)
        balls.append(cp.norm(inside) <= x[int(np.searchsorted(kept, row))])
    if not l1.any():
        return cost, [*balls, level := pull == 0], lambda: flat(level.dual_value) / form.weight
    above = pull <= l1
    below = -pull <= l1
    return cost, [*balls, above, below], lambda: flat(above.dual_value - below.dual_value) / form.weight


def _half_squared_norm(form: Form, kept: Array, signs: Array, x: Any) -> Any:
    """½xᵀQx, where Q is the Gram matrix of the terms."""
    gram = form.space.gram
    S = scaled_rows(form.score_matrix[kept], signs)
    if len(kept) > _MANY_TERMS * gram.size:
        return cp.quad_form(S.T @ x, cp.psd_wrap(gram.psd_matrix)) / 2
    Q = S @ (S @ gram.psd_matrix).T
    return cp.quad_form(x, cp.psd_wrap((Q + Q.T) / 2)) / 2
