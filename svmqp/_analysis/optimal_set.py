"""All optimal answers of a hinge problem: one w, an interval of w₀, and a polytope of α."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, dense
from svmqp._programs.setup import form_of
from svmqp._solving.options import checked_options
from svmqp._solving.solution import Solution, solution_of
from svmqp._solving.solve import attempts_at
from svmqp.errors import SolveError

ROUND_OFF = 1e-9  # a polished solution is this close to the optimum, relative to its size
_AT_A_KINK = 1e-6  # and a sharpened budget's is this close
_DEPENDENT = 1e-13  # a singular value below this share of the largest is round-off
_MOST_FEATURES = 500  # beyond this the Gram matrix is the smaller description of the rows
_SHARP_GAP = 1e-14


def sharpened(solution: Solution) -> Solution:
    """A budget's search for C stops once it is certified. At a kink, w is then off by the root of the gap."""
    if not (solution.problem.budget and solution.certificate.ok and solution.certificate.gap > _SHARP_GAP):
        return solution
    form = form_of(solution.problem)
    verdict, route = attempts_at(form, checked_options(_SHARP_GAP, True, None, None, False)).run()
    return (
        solution_of(form, verdict, route)
        if verdict.certificate._worst < solution.certificate._worst
        else solution
    )


class OptimalSet:
    def __init__(self, solution: Solution) -> None:
        self.solution, self.problem = solution, solution.problem
        self.is_hard = math.isinf(self.problem.C) and not self.problem.budget
        self.accuracy = _AT_A_KINK if self.problem.budget else ROUND_OFF
        self.limits = self.problem._costs  # ∞ under a budget, whose C is a part of the answer

    @cached_property
    def gram(self) -> Array:
        return Gram(self.problem.kernel, self.problem.X).matrix

    @cached_property
    def features(self) -> Array:
        return dense(self.problem.kernel._checked_features(self.problem.X))

    def nearest_w0(self, w0: float) -> float:
        return float(np.clip(w0, *self.solution.w0_interval))

    def nearest_alpha(self, alpha: Array) -> Array:
        """The optimal α whose largest difference from this one is least, by a linear program."""
        from scipy.optimize import linprog

        start, moves = self.solution.alpha, self._moves
        if not moves.shape[1] or not (distance := np.abs(alpha - start).max()):
            return start
        # The unknowns are the size of each move and the largest difference, in units of `distance`.
        rows = np.flatnonzero(moves[:-1].any(axis=1) | bool(self.problem.budget))
        change, C_change, miss = moves[rows], moves[-1], (alpha - start)[rows]
        room = (self.solution.C if self.problem.budget else self.limits[rows]) - start[rows]
        limited, ones = np.isfinite(room), np.ones((len(rows), 1))
        matrix = np.block(
            [
                [change, -ones],
                [-change, -ones],
                [-change, 0 * ones],
                [(change - C_change)[limited], 0 * ones[limited]],
            ]
        )
        right = np.concatenate([miss, -miss, start[rows], np.maximum(room[limited], 0)]) / distance
        costs = np.append(np.zeros(moves.shape[1]), 1.0)
        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        found = linprog(costs, matrix, right, bounds=(None, None), options=options)
        if found.status != 0:
            raise SolveError(
                f"The search among the optimal α failed: {found.message} Mark w and w0, or use certify."
            )
        return start + distance * moves[:-1] @ found.x[:-1]

    @cached_property
    def _moves(self) -> Array:
        """A column for each way in which (α, C) can change, and leave w, Σαy and complementarity alone."""
        from scipy.linalg import null_space

        solution, problem, count = self.solution, self.problem, len(self.problem.y)
        excess = problem.y * solution._scores - 1
        on_margin = np.abs(excess) <= self.accuracy * max(1.0, np.abs(solution._scores).max())
        on_margin[solution.free] = True
        spread = np.eye(count + 1)[:, np.flatnonzero(on_margin & (problem._weights > 0))]
        if problem.budget and solution.C:  # the rows with slack follow C
            spread = np.column_stack([spread, np.append((excess < 0) & ~on_margin, 1.0)])
        if not spread.shape[1]:
            return spread
        width = problem.kernel._feature_count(problem.X.shape[1]) if problem.X.ndim == 2 else None
        effects = self.features.T if width and width <= _MOST_FEATURES else self.gram
        effects = np.vstack([effects, np.full(count, float(problem.intercept))]) * problem.y
        sizes = np.abs(effects).max(axis=1, keepdims=True)
        return spread @ null_space(effects / np.where(sizes, sizes, 1.0) @ spread[:-1], rcond=_DEPENDENT)
