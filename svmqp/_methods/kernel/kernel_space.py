"""The Newton system of a smooth loss when w = Σ cᵢφ(xᵢ) is held by its coefficients c."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, row_blocks, squared_norms
from svmqp._linalg.conjugate import conjugate_gradients, dot
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._methods.kernel.columns import Columns
from svmqp._methods.newton_system import FACTORED
from svmqp._process import cached_property
from svmqp._watch import Watch

_LANDMARKS = 768  # the sketch's rank at most; each Newton step costs its square for every row
_SKETCH_ENTRIES = 1 << 25  # 256 MB
_LEAST_CURVATURE = 1e-100  # keeps its inverse finite
_BEST_ACCURACY = 1e-14  # round-off stops conjugate gradients about here
_LEAST_PIVOT = 1e-10  # relative to the diagonal; dividing by a smaller one would mostly magnify round-off


class KernelSpace:
    """A `NewtonSpace`. Conjugate gradients solve its systems, helped by an exact or a Nyström factor."""

    def __init__(self, gram: Gram, columns: Columns, intercept: bool, watch: Watch) -> None:
        self.size, self._columns, self._intercept, self._watch = gram.size, columns, intercept, watch
        self._all = np.arange(self.size)
        self._gram = gram
        self._matrix = columns.block(self._all) if self.size <= columns.block_limit else None

    def expand(self, beta: Array) -> Array:
        return beta

    def scores(self, vector: Array) -> Array:
        return self._columns.times(self._all, vector)

    def inner(self, a: Array, b: Array, scores_of_b: Array | None = None) -> float:
        return dot(a, self.scores(b) if scores_of_b is None else scores_of_b)

    def solve(self, curvatures: Array, rhs: Array, rhs0: float, accuracy: float) -> tuple[Array, float]:
        """By the Woodbury identity, on rows centred on their weighted mean, which takes w₀ out."""
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        mean = curvatures / curvatures.sum() * self._intercept

        def centred_scores(vector: Array) -> Array:
            scores = self.scores(vector)
            return scores - dot(mean, scores)

        def times(vector: Array) -> Array:
            return centred_scores(vector - vector.sum() * mean) + vector / curvatures

        rhs = rhs - rhs0 * mean
        # The step is a difference of two vectors that are larger than it by up to the trace of the system.
        accuracy = max(accuracy / (1 + dot(curvatures, self._gram.diagonal)), _BEST_ACCURACY)
        precondition = self._preconditioner(curvatures)
        excess = conjugate_gradients(times, centred_scores(rhs), precondition, accuracy, self._watch)
        step = rhs - excess + excess.sum() * mean
        return step, rhs0 / curvatures.sum() - dot(mean, self.scores(step)) if self._intercept else 0.0

    def _preconditioner(self, curvatures: Array) -> Callable[[Array], Array]:
        if self._matrix is not None and self.size <= FACTORED:
            factor = Cholesky(self.size)
            if factor.factor(self._matrix, self._all, 0.0, 1 / curvatures, self._watch):
                return factor.solve
        return self._sketched_inverse(curvatures)

    @cached_property
    def _low_rank(self) -> tuple[Features, Array]:
        sketch = _sketch(self._gram)
        return Features(sketch), np.maximum(self._gram.diagonal - squared_norms(sketch), 0.0)

    def _sketched_inverse(self, curvatures: Array) -> Callable[[Array], Array]:
        """The inverse of ZZᵀ + diag(remainder + 1/curvatures), for the sketch Z."""
        sketch, remainder = self._low_rank
        weights = 1 / (remainder + 1 / curvatures)
        normal, factor = sketch.normal_matrix(), Cholesky(sketch.width)
        sketch.add_normal_matrix(self._all, weights, normal)
        if not factor.factor(normal, np.arange(sketch.width), 0.0, np.ones(sketch.width), self._watch):
            return lambda residual: weights * residual
        return lambda residual: (
            weights * (residual - sketch.times(factor.solve(sketch.combine(weights * residual))))
        )


def _sketch(gram: Gram) -> Array:
    """Z with ZZᵀ ≈ G, from evenly spaced columns."""
    count = max(1, min(gram.size, _LANDMARKS, _SKETCH_ENTRIES // gram.size))
    landmarks = np.arange(count) * gram.size // count
    factor = pivoted_cholesky(gram.block(landmarks, landmarks))
    triangle, landmarks = factor.L[factor.pivots], landmarks[factor.pivots]
    is_sound = np.diagonal(triangle) ** 2 > _LEAST_PIVOT * gram.diagonal[landmarks]
    rank = int(is_sound.sum())
    sketch = np.zeros((gram.size, max(1, rank)))
    for rows in row_blocks(*sketch.shape) if rank else ():
        block = gram.block(rows, landmarks[:rank])
        sketch[rows] = scipy.linalg.solve_triangular(triangle[:rank, :rank], block.T, lower=True).T
    return sketch
