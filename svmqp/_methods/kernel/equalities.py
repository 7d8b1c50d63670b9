"""The dual's equalities Bᵀβ = c, kept by an augmented Lagrangian whose multipliers are the free variables.

A block's matrix gets BBᵀ added, and between runs of its solver u moves by what is left of Bᵀβ − c.
"""

from __future__ import annotations

import numpy as np

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.jit import loop
from svmqp._linalg.arrays import Array, column_maxima, or_one
from svmqp._linalg.repeats import representatives
from svmqp._methods.kernel.working_set import worst_rows

_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-12  # of Newton's step in u, beside a curvature of at most 1
_RADIUS_GROWTH = 3.0
_SPARE_ROOM = 2.0  # times the excess, so that a block has a choice of rows to take it up
_COUNTERWEIGHTS, _MOST_KINDS = 64, 64  # a kind of row is a pattern of signs in B


class Equalities:
    """`B` is scaled so that its penalty is about as large as the kernel's own diagonal. So u = v · units."""

    def __init__(self, on_free: Array, costs: Array, typical_diagonal: float, kept: Array) -> None:
        self.kept = kept  # the rows that are in every block
        self.units = np.sqrt(typical_diagonal) / or_one(column_maxima(on_free))
        self.B, self._costs = np.asfortranarray(on_free * self.units), costs * self.units
        self.v = np.zeros(len(costs))
        kinds = representatives(np.sign(on_free) + 0.0) if len(costs) else np.zeros(0, int)
        common, counts = np.unique(kinds, return_counts=True)
        self._kinds = [np.flatnonzero(kinds == kind) for kind in common[np.argsort(-counts)[:_MOST_KINDS]]]

    def shifts(self) -> Array:
        """Bu"""
        return np.einsum("ij,j->i", self.B, self.v)

    def excess(self, beta: Array) -> Array:
        return np.einsum("ij,i->j", self.B, beta) - self._costs

    def counterweights(self, is_free: Array, rising: Array, violations: Array) -> Array:
        """For each way to move Bᵀβ, the rows that are most ready to. Without them a block's u runs away."""
        chosen, count = [np.zeros(0, int)], max(_COUNTERWEIGHTS // (2 * len(self._kinds) or 1), 2)
        for kind in self._kinds:
            for side in (True, False):
                rows = kind[(rising[kind] == side) & ~is_free[kind]]
                chosen.append(worst_rows(rows, violations, count))
        return np.concatenate(chosen)

    def restorers(self, excess: Array, moves: Array, violations: Array, most: int) -> Array:
        """The readiest rows that can take up the excess between them, each by its move to its other bound.

        Under a small C that takes many. A block with fewer cannot meet the equalities, and its u runs away.
        """
        pulls = -np.einsum("ij,j->i", self.B, excess)
        rows = np.flatnonzero(np.sign(pulls) * np.sign(moves) > 0)
        rows = worst_rows(rows, violations, most)
        rows = rows[np.argsort(-violations[rows], kind="stable")]
        taken = np.cumsum(pulls[rows] * moves[rows])
        return rows[: np.searchsorted(taken, _SPARE_ROOM * np.square(excess).sum()) + 1]


class BlockEqualities:
    """The same, while only the β of some rows moves. `gradient` is that of the augmented Lagrangian."""

    def __init__(self, whole: Equalities, rows: Array, all_beta: Array) -> None:
        self._whole, self._B = whole, np.ascontiguousarray(whole.B[rows].T)
        self._start, self._first_excess = all_beta[rows], whole.excess(all_beta)
        self._size = np.abs(self._B).max(initial=0.0)

    def open(self, matrix: Array, beta: Array, gradient: Array) -> None:
        """Add the penalty to the block's matrix, and put Bu and the penalty into its gradient."""
        _add_products(matrix, self._B.astype(matrix.dtype))
        gradient -= self._along(self._whole.v + self._excess(beta))
        self._damping, self._last = _FIRST_DAMPING, np.inf
        self._radius, self._heading = np.abs(gradient).mean(), np.zeros(len(self._B))

    def step(self, beta: Array, gradient: Array) -> float:
        """The plain update of the multipliers. Returns how far it moved the gradient."""
        excess = self._excess(beta)
        self._move(excess, gradient)
        return self._size * np.abs(excess).max(initial=0.0)

    def newton_step(self, beta: Array, gradient: Array, free: Array, factor: Cholesky, goal: float) -> bool:
        """The update that would be exact if the free rows stayed free. False if none is needed, or helps."""
        excess = self._excess(beta)
        distance = self._size * np.abs(excess).max(initial=0.0)
        if distance <= goal:
            return False
        self._damping = (
            max(self._damping / 100, _LEAST_DAMPING)
            if distance < self._last / 2
            else min(self._damping * 10, 1.0)
        )
        self._last = distance
        # The factor is that of the system with Σβ held, which the grounded row makes no constraint at all.
        columns = np.vstack([self._B[:, free], np.ones(len(free))])
        inner = np.einsum("ik,jk->ij", columns, [factor.solve(column) for column in columns])
        curvature = inner[:-1, :-1] - np.outer(inner[-1, :-1], inner[-1, :-1]) / inner[-1, -1]
        system = (1 - self._damping) * curvature + self._damping * np.eye(len(excess))
        step = np.linalg.lstsq(system, excess)[0] if np.isfinite(system).all() else excess
        self._move(self._trusted(step, distance), gradient)
        return True

    def _trusted(self, step: Array, least: float) -> Array:
        """With few free rows the step is far too long, as it does not see the rows that it would free."""
        turns_back = step @ self._heading < 0
        self._radius = max(self._radius / _RADIUS_GROWTH if turns_back else self._radius, least)
        share = min(1.0, self._radius / (np.abs(self._along(step)).max() or 1.0))
        if share < 1 and not turns_back:
            self._radius *= _RADIUS_GROWTH
        self._heading = step
        return share * step

    def close(self, beta: Array, gradient: Array) -> None:
        """Hand on the best estimate of u, and take Bu out of the gradient."""
        self._whole.v += self._excess(beta)
        gradient += self._along(self._whole.v)

    def _excess(self, beta: Array) -> Array:
        return self._first_excess + np.einsum("ji,i->j", self._B, beta - self._start)

    def _along(self, v: Array) -> Array:
        return np.einsum("ji,j->i", self._B, v)

    def _move(self, step: Array, gradient: Array) -> None:
        self._whole.v += step
        gradient -= self._along(step)


@loop
def _add_products(matrix: Array, columns: Array) -> None:
    for i in range(len(matrix)):
        for j in range(len(columns)):
            factor = columns[j, i]
            for k in range(len(matrix) if factor else 0):
                matrix[i, k] += factor * columns[j, k]
