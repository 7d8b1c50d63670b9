"""Newton's method for the logistic loss when w = Σ cᵢφ(xᵢ) is held by its coefficients c.

A step solves (G + D⁻¹)δ + δ₀ = D⁻¹(β − c) with Σδ = 0, for the curvatures D. Conjugate gradients do that with
one product with G an iteration, helped by an exact or a Nyström factor. c itself is the dual point.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, row_blocks, squared_norms
from svmqp._linalg.conjugate import dot
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._methods.entropy import State, loss
from svmqp._methods.kernel.columns import Columns
from svmqp._process import cached_property
from svmqp._watch import Watch

_FACTORED = 1500  # rows up to which an exact factor costs less than the iterations that it saves
_LANDMARKS_PER_ROOT, _MOST_LANDMARKS = 4, 1024  # a sketch then costs a step about as much as a few products
_SKETCH_ENTRIES = 1 << 25  # 256 MB
_LEAST_CURVATURE = 1e-100  # keeps its inverse finite
_FARTHEST = 30.0  # a row's residual, in scores. A tangent's curvature means nothing further away than this
_LEAST_PIVOT = 1e-10  # relative to the diagonal; dividing by a smaller one would mostly magnify round-off
_MOST_ITERATIONS = 300  # of one step
_SLOW_ITERATIONS = 25  # a step that takes more asks for a larger sketch


class KernelSpace:
    """A `NewtonSpace`."""

    def __init__(self, form: RowForm, gram: Gram, columns: Columns, watch: Watch) -> None:
        self.size, self._form, self._gram, self._columns, self._watch = gram.size, form, gram, columns, watch
        self._all = np.arange(self.size)
        self._matrix = columns.block(self._all) if self.size <= columns.block_limit else None
        self._landmarks = min(_LANDMARKS_PER_ROOT * int(self.size**0.5), _MOST_LANDMARKS)
        self._is_factored = self.size <= _FACTORED

    def model_of(self, beta: Array) -> tuple[Array, Array]:
        return beta, self._columns.times(self._all, beta)

    def inner(self, a: Array, b: Array, products_of_b: Array) -> float:
        return dot(a, products_of_b)

    def judge(self, state: State) -> tuple[float, RowAnswer]:
        form, scores = self._form, state.products + state.w0
        beta = np.clip(state.w, form.lower, form.upper)
        clipped = float(np.abs(beta - state.w) @ np.sqrt(np.maximum(self._gram.diagonal, 0)))
        difference = loss(form, scores) - float(form.dual_terms(beta).sum()) + dot(beta, scores) + clipped**2
        # The last digits of that difference are round-off, so near 0 its quadratic model stands in.
        model = dot(state.beta - beta, (state.beta - beta) / self._curvatures(state)) / 2 + clipped**2
        difference = (
            model if abs(difference) < 1e-12 * float(np.abs(beta * scores).sum()) else abs(difference)
        )
        return difference, RowAnswer(beta, coefficients=np.where(beta == 0, 0.0, state.w), w0=state.w0)

    def step(self, state: State, accuracy: float) -> tuple[Array, float, Array]:
        curvatures = self._curvatures(state)
        inverse, residual = self._preconditioner(curvatures), (state.beta - state.w) / curvatures
        level = inverse(np.ones(self.size)) if self._form.intercept else np.zeros(self.size)
        level /= level.sum() or 1.0

        def precondition() -> tuple[Array, float]:
            """The part of the residual that δ₀ explains is moved there, which keeps Σδ = 0."""
            shift = dot(level, residual)
            residual[:] -= shift
            return inverse(residual), shift

        step, moves = np.zeros(self.size), np.zeros(self.size)
        direction, step0 = precondition()
        size = first = dot(residual, direction)
        for iteration in range(_MOST_ITERATIONS):
            # The objective magnifies what is left of the residual, so the step must also be seen to descend.
            gain = dot(state.beta - state.w, moves) + float(state.beta.sum()) * step0
            cost = dot(step, moves) + dot(curvatures, (moves + step0) ** 2)
            if (size <= first * accuracy**2 and abs(gain - cost) <= gain / 2) or self._watch.expired:
                break
            products = self._columns.times(self._all, direction)
            image = products + direction / curvatures
            if not (curvature := dot(direction, image)) > 0 or not size > 0:
                break
            step, moves = step + size / curvature * direction, moves + size / curvature * products
            residual -= size / curvature * image
            scaled, shift = precondition()
            previous, size, step0 = size, dot(residual, scaled), step0 + shift
            direction = scaled + size / previous * direction
            if iteration == _SLOW_ITERATIONS:
                self._grow()
        return step, step0, moves

    def _curvatures(self, state: State) -> Array:
        return np.maximum(
            np.maximum(state.curvatures, np.abs(state.beta - state.w) / _FARTHEST), _LEAST_CURVATURE
        )

    def _grow(self) -> None:
        self._is_factored |= self.size <= 4 * self._landmarks
        if self._landmarks < _MOST_LANDMARKS:
            self._landmarks = min(2 * self._landmarks, _MOST_LANDMARKS)
            self.__dict__.pop("_low_rank", None)

    def _preconditioner(self, curvatures: Array) -> Callable[[Array], Array]:
        if self._matrix is not None and self._is_factored:
            factor = Cholesky(self.size)
            if factor.factor(self._matrix, self._all, 0.0, 1 / curvatures, self._watch):
                return factor.solve
        return self._sketched_inverse(curvatures)

    @cached_property
    def _low_rank(self) -> tuple[Features, Array]:
        sketch = _sketch(self._gram, self._landmarks)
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


def _sketch(gram: Gram, count: int) -> Array:
    """Z with ZZᵀ ≈ G, from evenly spaced columns."""
    count = max(1, min(gram.size, count, _SKETCH_ENTRIES // gram.size))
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
