"""The Newton system of ½‖w‖² + Σ lossᵢ(xᵢᵀw + w₀), where the loss of row i has curvature cᵢ ≥ 0.

Its matrix is diag(ridge, 0) + Σ cᵢzᵢzᵢᵀ with z = (x, 1). It is factored over the columns or over the curved
rows, whichever are few, and left to conjugate gradients if neither are or if it is well conditioned.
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
_COLUMNS_PER_ROW = 4  # up to here, updating the normal matrix beats building one over the rows each time
_MILD = 10.0  # a row's curvature times its square, below which a few iterations beat a factor
_ACCURACY = 0.01  # of an iterative step; more is wasted while rows still cross corners
_WEAK_SCALING = 0.01  # with few rows most eigenvalues are exactly 1, and full scaling would spread them


class NewtonSystem:
    def __init__(self, features: Features, intercept: int, watch: Watch, ridge: Array) -> None:
        self._features, self._intercept, self._watch = features, intercept, watch
        self._ridge, self._is_uniform = ridge, (ridge == 1).all()
        self._largest = min(FACTORED, features.width) + 1
        self._factor = Cholesky(self._largest)
        self._normal = NormalMatrix(features)
        self.is_exact = True  # whether the last system was factored

    def solve(self, curvatures: Array, rhs: Array, rhs0: float) -> tuple[Array, float]:
        """The steps in w and w₀, where `rhs` and `rhs0` are minus the gradient."""
        width = self._features.width
        rows = np.flatnonzero(curvatures > 0)
        self.is_exact = len(rows) > 0
        if not len(rows):
            return rhs / self._ridge, rhs0
        is_tall = width <= FEW_COLUMNS or width <= min(FACTORED, _COLUMNS_PER_ROW * len(rows))
        is_tall |= not self._is_uniform and width <= FACTORED
        is_mild = width > FEW_COLUMNS and curvatures.max() * self._features.typical_square < _MILD
        if is_tall and not (is_mild and self._is_uniform):
            return self._over_columns(curvatures, rhs, rhs0)
        # Centring the rows on their weighted mean takes w₀ out of the system.
        curved, weights = self._features.select(rows), curvatures[rows]
        total = weights.sum()
        mean = curved.combine(weights / total) if self._intercept else np.zeros(width)
        can_factor = len(rows) <= self._largest and self._is_uniform and not is_mild
        step = (self._over_rows if can_factor else self._iteratively)(
            curved, weights, mean, rhs - rhs0 * mean
        )
        return step, rhs0 / total - dot(mean, step) if self._intercept else 0.0

    def _over_columns(self, curvatures: Array, rhs: Array, rhs0: float) -> tuple[Array, float]:
        width = self._features.width
        step = np.append(rhs, rhs0)[: width + self._intercept]
        if self._is_factored(self._normal.at(curvatures), np.append(self._ridge, 0.0)[: len(step)]):
            step = self._factor.solve(step)
        return step[:width], step[width:].sum()

    def _is_factored(self, matrix: Array, diagonal: Array) -> bool:
        self._factor.ridge = 0.0
        return self._factor.factor(matrix, np.arange(len(diagonal)), 0.0, diagonal, self._watch)

    def _over_rows(self, curved: Features, weights: Array, mean: Array, rhs: Array) -> Array:
        """By the Woodbury identity."""
        part, along = curved.whole[curved.rows], curved.times(mean, -dot(mean, mean) / 2)
        if not self._is_factored(dense(part @ part.T) - along - along[:, None], 1 / weights):
            return rhs
        coefficients = self._factor.solve(curved.times(rhs, -dot(mean, rhs)))
        return rhs - curved.combine(coefficients) + coefficients.sum() * mean

    def _iteratively(self, curved: Features, weights: Array, mean: Array, rhs: Array) -> Array:
        def times(vector: Array) -> Array:
            return self._ridge * vector + curved.combine(weights * curved.times(vector, -dot(mean, vector)))

        squares, self.is_exact = weights @ curved.whole[curved.rows] ** 2, False
        diagonal = self._ridge + (squares if curved.count > curved.width else _WEAK_SCALING * squares)
        step, _ = conjugate_gradients(
            times, rhs, lambda residual: residual / diagonal, _ACCURACY, self._watch
        )
        return step
