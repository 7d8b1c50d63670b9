"""The linear algebra of the active-set polish: the dual's curvature on the rows that may move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._form.rows import RowForm
from svmqp._form.space import Space
from svmqp._linalg.arrays import EPS, Array, Wide, dense, take_columns
from svmqp._linalg.factor import pivoted_cholesky

_QR_WORK = 2e8


@dataclass(frozen=True, eq=False)
class Direction:
    """A change of β on `rows`, and the change of w that goes with it where that is known more exactly."""

    rows: Array
    beta: Array
    w: Array | None
    curvature: float


class WorkingSet:
    """A rank-revealing factor of G + diag(κ) on some rows, with Σβ = 0 eliminated through one of them.

    With explicit features the factor comes from a QR decomposition, which keeps twice the digits.
    """

    def __init__(self, space: Space, form: RowForm, rows: Array) -> None:
        rows = rows[np.argsort(space.lengths[rows], kind="stable")]
        self._space, self._kappa = space, form.kappa
        self._reference, self._others = np.split(rows, [int(form.intercept)])
        self._rotation: tuple[Array, Array] | None = None
        if not len(self._others):
            self._L, pivots = np.zeros((0, 0)), np.zeros(0, int)
        elif space.explicit and len(rows) ** 2 * min(space.dimension, _QR_WORK) <= _QR_WORK:
            self._L, pivots = self._factor_features(rows)
        else:
            self._L, pivots = self._factor_gram(rows)
        self._pivots = pivots
        self._triangle = self._L[pivots]
        self.independent = np.concatenate([self._reference, self._others[pivots]])
        self.dependent = np.delete(self._others, pivots)

    def newton(self, gradient: Array) -> Direction:
        """The step that makes the gradient level on the independent rows."""
        reduced = (gradient[self._others[self._pivots]] - gradient[self._reference].sum()).astype(float)
        half = self._solve(reduced)
        rows, step = self._completed(self._others[self._pivots], self._solve(half, trans="T"))
        w = None
        if self._rotation is not None:
            Q, columns = self._rotation
            w = np.zeros(self._space.dimension)
            w[columns] = Q @ half
        return Direction(rows, step, w, float(half @ half))

    def flat(self) -> Direction:
        """A direction with no curvature to round-off, which moves the first dependent row by 1."""
        row = self.dependent[:1]
        step = -self._solve(self._L[np.flatnonzero(self._others == row[0])[0]], trans="T")
        rows, step = self._completed(np.append(self._others[self._pivots], row), np.append(step, 1.0))
        if self._rotation is not None:
            return Direction(rows, step, np.zeros(self._space.dimension), 0.0)
        wide = step.astype(Wide)
        curvature = float(wide @ self._space.gram.block(rows, rows) @ wide + self._kappa[rows] @ step**2)
        return Direction(rows, step, None, max(curvature, 0.0))

    def _completed(self, rows: Array, step: Array) -> tuple[Array, Array]:
        return np.append(rows, self._reference), np.append(step, [-step.sum()] * len(self._reference))

    def _solve(self, right: Array, trans: str = "N") -> Array:
        if not len(right):
            return right
        return scipy.linalg.solve_triangular(self._triangle, right, trans, lower=True, check_finite=False)

    def _factor_gram(self, rows: Array) -> tuple[Array, Array]:
        matrix = self._space.gram.block(rows, rows) + np.diag(self._kappa[rows])
        sizes = np.diagonal(matrix)
        if len(self._reference):
            sizes = sizes[1:] + sizes[0]
            matrix = (matrix[1:, 1:] - matrix[1:, :1]) - (matrix[:1, 1:] - matrix[0, 0])
        factor = pivoted_cholesky(matrix, sizes)
        return factor.L, factor.pivots

    def _factor_features(self, rows: Array) -> tuple[Array, Array]:
        root, columns = self._space.features[rows], np.arange(self._space.dimension)
        if sp.issparse(root):
            columns = np.unique(root.indices)
            root = dense(take_columns(root, columns))
        if self._kappa[rows].any():
            root = np.hstack([root, np.diag(np.sqrt(self._kappa[rows]))])
        sizes = np.abs(root).max(axis=0, initial=0.0)
        if len(self._reference):
            root = root[1:] - root[0]
        if not root.any():
            return np.zeros((len(root), 0)), np.zeros(0, int)
        # Householder QR is accurate for each feature, however small, when the large ones come first.
        order = np.argsort(-sizes, kind="stable")
        Q, R, pivots = scipy.linalg.qr(root.T[order], mode="economic", pivoting=True, check_finite=False)
        noise = 16 * EPS * np.sqrt(len(rows)) * np.linalg.norm(Q * sizes[order, None], axis=0)
        rank = int(np.argmin(np.append(np.abs(np.diagonal(R)) > noise, False)))
        L = np.empty((len(root), rank))
        L[pivots] = R[:rank].T
        self._rotation = Q[np.argsort(order)[: len(columns)], :rank], columns
        return L, pivots[:rank]
