"""All optimal answers of a problem with one term a row: one w, an interval of w₀, and a polytope of β."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array, dense, or_one
from svmqp._process import cached_property
from svmqp._programs.setup import prepare
from svmqp._solving.solution import Solution
from svmqp.errors import SolveError

ROUND_OFF = 1e-9  # a polished solution is this close to the optimum, relative to its size
_BUDGET_ROUND_OFF = 1e-6  # the same under a budget, which may end at a kink
_RANK_TOL = 1e-13  # a singular value below this share of the largest is round-off
_UNIQUE_TOL = 1e-7  # of the largest β: an optimal set that is no wider is a point
_MOST_FEATURES = 500  # beyond this the Gram matrix is the smaller description of the rows
_MOST_ROWS = 2000  # that are free, up to which uniqueness is decided


class OptimalSet:
    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.problem = problem = solution.problem
        self.is_hard = math.isinf(problem.C) and not problem.budget
        self.accuracy = _BUDGET_ROUND_OFF if problem.budget else ROUND_OFF
        self.form = prepare(problem._replace(C=solution.C if problem.budget else problem.C, budget=None))
        self.gram = self.form.space.gram
        self._signs = np.ones_like(problem.y) if problem.classes is None else problem.y

    @cached_property
    def features(self) -> Array:
        return dense(self.problem.kernel._checked_features(self.problem.X))

    def nearest_w0(self, w0: Array) -> Array:
        return np.clip(w0, *self.solution.w0_interval)

    def limits(self, alpha: Array) -> Array:
        """Of this α. A budget's C is the largest α."""
        return np.full_like(alpha, alpha.max()) if self.problem.budget else self.problem._costs

    def nearest_alpha(self, alpha: Array) -> Array:
        """The optimal α whose largest difference from this one is least."""
        (rows, moves, matrix, room) = self._polytope
        nearest = self.solution.alpha
        if not moves.size or not (distance := np.abs(alpha - nearest).max()):
            return nearest
        # The unknowns are t and the largest difference, in units of `distance`.
        miss = (alpha - nearest)[rows]
        on_largest = np.repeat([-1, 0], [2 * len(rows), len(room)])
        matrix = np.column_stack([np.vstack([moves, -moves, matrix]), on_largest])
        found = _minimised(
            np.eye(matrix.shape[1])[-1], matrix, np.concatenate([miss, -miss, room]) / distance
        )
        if not found.success:
            raise SolveError(
                f"The search among the optimal α failed: {found.message} Mark w and w0, or use certify."
            )
        nearest[rows] += distance * moves @ found.x[:-1]
        return nearest

    def corner(self, sign: int = 1) -> Array:
        """An optimal α, or β, that is least in a random positive direction, or greatest. NaN if none is."""
        (rows, moves, matrix, room) = self._polytope
        corner = self._signs * self.solution.beta
        if moves.size:
            costs = np.random.default_rng(0).uniform(1, 2, len(rows))
            size = np.abs(corner).max() or 1.0
            found = _minimised(sign * costs @ moves, matrix, room / size)
            corner[rows] += size * moves @ found.x if found.success else np.nan
        return corner

    def is_point(self) -> bool | None:
        """Whether β is unique: whether the polytope's opposite corners are one. None if unknown."""
        form = self.form
        if not form.norms and ((form.terms.is_curved & ~form.terms.is_hard) | (form.terms.limit == 0)).all():
            return True
        if form.rows is None or len(self.solution.free) > _MOST_ROWS:
            return None
        return np.allclose(self.corner(), self.corner(-1), 0, _UNIQUE_TOL * np.abs(self.solution.beta).max())

    @cached_property
    def _polytope(self) -> tuple[Array, Array, Array, Array]:
        """The optimal α, or β, on `rows` are the solution's plus moves·t, for each t with matrix·t ≤ room.

        β can move only on the margin, within its box, and so that w and Σβ stay as they are.
        """
        from scipy.linalg import null_space

        solution = self.solution
        terms = self.form.terms
        residuals = terms.target + self.form.origin.sum() - solution._scores
        size = max(self.form.target_size, np.abs(residuals).max())
        on_margin = (np.abs(np.abs(residuals) - terms.epsilon) <= self.accuracy * size) & (terms.limit > 0)
        on_margin[solution.free] = True
        rows = np.flatnonzero(on_margin | (solution.beta != 0) if self.problem.budget else on_margin)
        beta = solution.beta[rows]
        lower = terms.lower[rows]
        upper = terms.upper[rows]
        if np.any(terms.epsilon):  # on each edge of a tube, β has one sign
            lower[residuals[rows] > 0] = upper[residuals[rows] < 0] = 0.0
        # A column for each row on the margin. The last row is the relative change of C.
        basis = np.eye(len(rows) + 1)[:, np.flatnonzero(on_margin[rows])]
        if self.problem.budget:  # the rows with slack follow C
            basis = np.column_stack([basis, np.append(np.where(on_margin[rows], 0.0, beta), 1.0)])
        if len(rows):
            basis = basis @ null_space(self._effects(rows) @ basis[:-1], rcond=_RANK_TOL)
        moves = basis[:-1]
        bounds = np.append(upper, -lower)
        is_finite = np.isfinite(bounds)
        matrix = np.vstack([moves, -moves])[is_finite] - np.outer(bounds[is_finite], basis[-1])
        room = (bounds - np.append(beta, -beta))[is_finite].clip(0)
        return rows, self._signs[rows, None] * moves, matrix, room

    def _effects(self, rows: Array) -> Array:
        """What these rows' β do to w and to Σβ, in equations of size 1."""
        is_narrow = self.problem.kernel._dimension(self.problem.X) <= _MOST_FEATURES
        effects = self.features[rows].T if is_narrow else self.gram.block(rows, rows)
        effects = np.vstack([effects, np.full(len(rows), self.problem.intercept)])
        return effects / or_one(abs(effects).max(axis=1, keepdims=True))


def _minimised(costs: Array, matrix: Array, right: Array) -> Any:
    from scipy.optimize import linprog

    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(costs, matrix, right, bounds=(None, None), options=options)
