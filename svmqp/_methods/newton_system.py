"""The Newton system of ½‖w‖² + Σ lossᵢ(xᵢᵀw + w₀), where the loss of row i has curvature cᵢ ≥ 0.

Its matrix is diag(1, …, 1, 0) + Σ cᵢzᵢzᵢᵀ with z = (x, 1). It is factored over the columns or over the curved
rows, whichever are few, and left to conjugate gradients if neither are.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._linalg.arrays import Array, dense
from svmqp._linalg.conjugate import conjugate_gradients, dot
from svmqp._watch import Watch

FACTORED = 4000  # the side of the largest matrix that is factored
_FEW_COLUMNS = 400  # the normal matrix is then cheap, however few rows are curved


class NewtonSystem:
    def __init__(self, features: Features, intercept: bool, watch: Watch) -> None:
        self._features, self._intercept, self._watch = features, intercept, watch
        self._factor = Cholesky(min(FACTORED, features.width) + 1)
        self._normal: Array | None = None
        self._curvatures = np.zeros(features.count)
        self._updates = 0
        self.is_exact = True  # whether the last system was factored

    def solve(self, curvatures: Array, pull: Array, pull0: float, accuracy: float) -> tuple[Array, float]:
        """The steps in w and w₀, where `pull` and `pull0` are minus the gradient."""
        width = self._features.width
        rows = np.flatnonzero(curvatures != 0)
        self.is_exact = len(rows) > 0
        if not len(rows):
            return pull, pull0 if self._intercept else 0.0
        if width <= _FEW_COLUMNS or width <= min(FACTORED, 4 * len(rows)):
            return self._over_columns(curvatures, rows, pull, pull0)
        # Centring the rows on their weighted mean takes w₀ out of the system.
        weights = curvatures[rows]
        total = float(weights.sum())
        mean = self._features.combine(weights / total, rows) if self._intercept else np.zeros(width)
        solve = self._over_rows if len(rows) <= self._factor.capacity else self._iteratively
        step = solve(rows, weights, mean, pull - pull0 * mean, accuracy)
        return step, pull0 / total - dot(mean, step) if self._intercept else 0.0

    def _over_columns(self, curvatures: Array, rows: Array, pull: Array, pull0: float) -> tuple[Array, float]:
        features = self._features
        changed = np.flatnonzero(curvatures != self._curvatures)
        # Rows that leave are subtracted, so the matrix is built afresh before round-off adds up.
        if self._normal is None or 2 * len(changed) > len(rows) or self._updates > 32:
            self._normal, self._updates = features.normal_matrix(), 0
            features.add_normal_matrix(rows, curvatures[rows], self._normal)
        else:
            features.add_normal_matrix(changed, curvatures[changed] - self._curvatures[changed], self._normal)
            self._updates += 1
        self._curvatures = curvatures.copy()
        size = features.width + self._intercept
        penalty = np.append(np.ones(features.width), 0.0)
        self._factor.ridge = 0.0
        if not self._factor.factor(self._normal, np.arange(size), 0.0, penalty, self._watch):
            self._normal = None
            return pull, pull0 if self._intercept else 0.0
        step = self._factor.solve(np.append(pull, pull0)[:size])
        return step[: features.width], float(step[-1]) if self._intercept else 0.0

    def _over_rows(self, rows: Array, weights: Array, mean: Array, pull: Array, accuracy: float) -> Array:
        """By the Woodbury identity."""
        features = self._features
        part = features.take(rows)
        along = features.times(mean, rows=rows) - dot(mean, mean) / 2
        products = dense(part @ part.T) - along - along[:, None]
        self._factor.ridge = 0.0
        if not self._factor.factor(products, np.arange(len(rows)), 0.0, 1 / weights, self._watch):
            return pull
        coefficients = self._factor.solve(features.times(pull, -dot(mean, pull), rows))
        return pull - features.combine(coefficients, rows) + coefficients.sum() * mean

    def _iteratively(self, rows: Array, weights: Array, mean: Array, pull: Array, accuracy: float) -> Array:
        features, self.is_exact = self._features, False

        def times(vector: Array) -> Array:
            return vector + features.combine(weights * features.times(vector, -dot(mean, vector), rows), rows)

        part = features.take(rows)
        squares = (
            weights @ part.power(2) if sp.issparse(part) else np.einsum("i,ij,ij->j", weights, part, part)
        )
        # With fewer rows than columns most eigenvalues are exactly 1, which scaling would spread out.
        diagonal = 1 + squares if len(rows) > features.width else 1 + 0.01 * squares
        return conjugate_gradients(times, pull, lambda residual: residual / diagonal, accuracy, self._watch)
