"""The Newton system of ½‖w‖² + Σ lossᵢ(xᵢᵀw + w₀), where the loss of row i has curvature cᵢ ≥ 0.

Its matrix is diag(ridge, 0) + Σ cᵢzᵢzᵢᵀ with z = (x, 1). It is factored over the columns or over the curved
rows, whichever are few, and left to conjugate gradients if neither are or if it is well conditioned. On raw
features those would not converge.
"""

from __future__ import annotations

import numpy as np

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._linalg.arrays import Array, dense
from svmqp._linalg.conjugate import conjugate_gradients, dot
from svmqp._methods.linear.normal_matrix import NormalMatrix
from svmqp._watch import Watch

FACTORED = 4000  # the side of the largest matrix that is factored
FEW_COLUMNS = 400  # the normal matrix is then cheap, however few rows are curved
_COLUMNS_PER_ROW = 4  # that is curved. With more, a system over those rows is the cheaper
_MILD = 10.0  # a row's curvature times its square, below which a few iterations beat a factor
_ACCURACY = 0.01  # of an iterative step; more is wasted while rows still cross corners
_WEAK_SCALING = 0.01  # with few rows most eigenvalues are exactly 1, and full scaling would spread them


class NewtonSystem:
    """`ridge`, and each right side and step, have a last entry for w₀."""

    def __init__(self, features: Features, intercept: int, watch: Watch, ridge: Array) -> None:
        self._features, self._intercept, self._watch, self._ridge = features, intercept, watch, ridge
        self._normal = NormalMatrix(features)

    def solve(self, curvatures: Array, downhill: Array) -> Array:
        """Afterwards `is_exact` says whether the system was factored."""
        width, rows = self._features.width, np.flatnonzero(curvatures)
        is_mild = curvatures.max() * self._features.typical_square < _MILD
        is_uniform = (self._ridge[:-1] == 1).all()
        is_easy = is_uniform and (is_mild or width > _COLUMNS_PER_ROW * len(rows))
        if width > (FEW_COLUMNS if is_easy else FACTORED):
            self.is_exact = is_uniform and not is_mild and 0 < len(rows) <= FACTORED
            return self._over_rows(self._features.select(rows), curvatures[rows], downhill)
        self.is_exact, size, step = True, width + self._intercept, downhill.copy()
        step[:size] = self._solved(self._normal.at(curvatures), self._ridge, step[:size])
        return step

    def _solved(self, matrix: Array, diagonal: Array, right: Array) -> Array:
        factor = Cholesky(len(right))
        is_factored = factor.factor(matrix, np.arange(len(right)), 0.0, diagonal, self._watch)
        return factor.solve(right) if is_factored else right

    def _over_rows(self, curved: Features, weights: Array, downhill: Array) -> Array:
        """Centring the rows on their weighted mean takes w₀ out of the system."""
        share, ridge = self._intercept / (weights.sum() or 1.0), self._ridge[:-1]
        mean, part = curved.combine(share * weights), curved.whole[curved.rows]
        right = downhill[:-1] - downhill[-1] * mean

        def scores(vector: Array) -> Array:
            return curved.times(vector, -dot(mean, vector))

        def times(vector: Array) -> Array:
            return ridge * vector + curved.combine(weights * scores(vector))

        if self.is_exact:  # by the Woodbury identity
            along = curved.times(mean, -dot(mean, mean) / 2)
            pulls = self._solved(dense(part @ part.T) - along - along[:, None], 1 / weights, scores(right))
            step = right - curved.combine(pulls) + pulls.sum() * mean
        else:
            diagonal = ridge + weights @ part**2 * (1.0 if curved.count > curved.width else _WEAK_SCALING)
            step, _ = conjugate_gradients(times, right, lambda left: left / diagonal, _ACCURACY, self._watch)
        return np.append(step, share * downhill[-1] - dot(mean, step))
