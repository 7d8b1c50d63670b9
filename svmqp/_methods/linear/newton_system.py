"""The Newton system of ½‖w‖² + Σ lossᵢ(xᵢᵀw + w₀), where the loss of row i has curvature cᵢ ≥ 0.

Its matrix is diag(ridge, 0) + Σ cᵢzᵢzᵢᵀ with z = (x, 1). It is factored where the columns are few, and left
to conjugate gradients where they are many or it is well conditioned.
"""

from __future__ import annotations

import numpy as np

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import conjugate_gradients, dot
from svmqp._methods.linear.normal_matrix import NormalMatrix
from svmqp._watch import Watch

FACTORED = 4000  # the side of the largest matrix that is factored
FEW_COLUMNS = 400  # the normal matrix is then cheap, however few rows are curved
_COLUMNS_PER_ROW = 4  # that is curved. With more, iterations over those rows are the cheaper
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
        is_easy = (is_mild or width > _COLUMNS_PER_ROW * len(rows)) and (self._ridge[:-1] == 1).all()
        self.is_exact = width <= (FEW_COLUMNS if is_easy else FACTORED)
        if not self.is_exact:
            return self._iteratively(self._features.select(rows), curvatures[rows], downhill)
        size, step = width + self._intercept, downhill.copy()
        factor = Cholesky(size)
        if factor.factor(self._normal.at(curvatures), np.arange(size), 0.0, self._ridge, self._watch):
            step[:size] = factor.solve(step[:size])
        return step

    def _iteratively(self, curved: Features, weights: Array, downhill: Array) -> Array:
        """Centring the rows on their weighted mean takes w₀ out of the system."""
        share, ridge = self._intercept / (weights.sum() or 1.0), self._ridge[:-1]
        mean = curved.combine(share * weights)

        def times(vector: Array) -> Array:
            return ridge * vector + curved.combine(weights * curved.times(vector, -dot(mean, vector)))

        squares = weights @ curved.whole[curved.rows] ** 2
        diagonal = ridge + (squares if curved.count > curved.width else _WEAK_SCALING * squares)
        right = downhill[:-1] - downhill[-1] * mean
        step, _ = conjugate_gradients(times, right, lambda part: part / diagonal, _ACCURACY, self._watch)
        return np.append(step, share * downhill[-1] - dot(mean, step))
