"""Where f lives: in explicit features with weights w, or in the span of the points with coefficients c."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import (
    EPS,
    WIDE_EPS,
    Array,
    Matrix,
    Wide,
    column_maxima,
    row_blocks,
    stored_width,
    take_columns,
)
from svmqp._process import cached_property
from svmqp.kernels import Kernel, Linear

_ALWAYS_PRECISE_ENTRIES = 1 << 15
# Up to these sizes the explicit features cost about as much as the Gram matrix would.
_FEATURE_LIMIT, _FEATURE_ENTRIES = 6000, 20_000_000
_FEW_FEATURES = 300  # up to here they are also faster
STIFF = 1e6  # C · max K(x, x) beyond which a kernel expansion in float64 cannot reach a gap of 1e-9


def features_are_affordable(kernel: Kernel, X: Matrix) -> bool:
    count = kernel._dimension(X)
    is_small = count <= _FEATURE_LIMIT and count * X.shape[0] <= _FEATURE_ENTRIES
    return is_small or (count < np.inf and not kernel._enlarges(X))


def features_pay_off(kernel: Kernel, X: Matrix, cost: float) -> bool:
    """Many features are slower than the kernel, and worth it only for the digits that they keep."""
    if not features_are_affordable(kernel, X):
        return False
    is_few = kernel._dimension(X) <= max(_FEW_FEATURES, X.shape[1])
    return is_few or cost * float(kernel._diagonal(X).max()) > STIFF


class Space:
    """A model's `vector` is w where `explicit`, and otherwise c in f = Σ cⱼ K(·, xⱼ).

    Products come with an estimate of their round-off. A precise one is accumulated in extended precision.
    """

    def __init__(self, gram: Gram, *, explicit: bool, keep_columns: bool = False) -> None:
        self.gram, self.explicit = gram, explicit
        points = gram.points
        self.columns: Array | None = None  # the features that w covers, if empty ones were dropped
        self.features: Matrix = gram.kernel._checked_features(points) if explicit else None
        self.features_are_exact = self.features is points
        self.groups = [slice(0, None)]  # each function's part of a model's vector
        self.point_groups = self.groups  # and of the points
        if sp.issparse(self.features) and not keep_columns:
            self._drop_empty_columns()

    def _drop_empty_columns(self) -> None:
        indices, width = self.features.indices, self.features.shape[1]
        used = np.unique(indices) if width > len(indices) else np.flatnonzero(np.bincount(indices))
        if len(used) < 0.9 * width:  # a few are not worth a copy
            self.columns = used if len(used) else np.zeros(1, int)
            self.features = take_columns(self.features, self.columns)

    @property
    def dimension(self) -> int:
        return self.features.shape[1] if self.explicit else self.gram.size

    @property
    def is_mapped(self) -> bool:
        """Whether w weighs other features than the columns of X."""
        return self.explicit and not self.features_are_exact

    @property
    def coordinates(self) -> Matrix:
        """Of the points: the features, or else the rows of L in G = LLᵀ."""
        return self.features if self.explicit else self.gram.factor.columns

    @property
    def is_small(self) -> bool:
        """Whether precise products cost next to nothing."""
        width = stored_width(self.features) if self.explicit else self.gram.size
        return self.gram.size * width <= _ALWAYS_PRECISE_ENTRIES

    @cached_property
    def lengths(self) -> Array:
        """‖φ(xᵢ)‖ for each point."""
        return np.sqrt(np.maximum(self.gram.diagonal, 0.0))

    @cached_property
    def feature_sizes(self) -> Array:
        return column_maxima(self.features)

    def scores(self, vector: Array, *, precise: bool) -> tuple[Array, Array]:
        """⟨w, φ(xᵢ)⟩ at every point, and the round-off in each."""
        if self.explicit:
            if precise:
                return self._wide_product(self.features, vector)
            return self.features @ vector, 2 * EPS * self.lengths * np.linalg.norm(vector)
        sizes = np.abs(vector) * self.lengths
        if not precise:
            return self.gram.times(vector), 2 * EPS * self.lengths * sizes.sum()
        used = np.flatnonzero(vector)
        values = np.zeros(self.gram.size, Wide)
        wide = vector[used].astype(Wide)
        for rows in row_blocks(self.gram.size, len(used)) if len(used) else ():
            values[rows] = self.gram.block(rows, used).astype(Wide) @ wide
        # Each entry of G is rounded on its own, by up to EPS / 2, so those errors add in squares.
        return values, self.lengths * (EPS / 2 * np.linalg.norm(sizes) + WIDE_EPS * sizes.sum())

    def combination(self, coefficients: Array, *, precise: bool) -> tuple[Array, Any]:
        """The vector of Σ cᵢφ(xᵢ), and the round-off in each entry."""
        if not self.explicit:
            return coefficients, 0.0
        if not precise:
            return self.features.T @ coefficients, EPS * self.feature_sizes * np.abs(coefficients).sum()
        used = np.flatnonzero(coefficients)
        return self._wide_product(self.features[used].T, coefficients[used])

    def vector_of(self, weights: Array, coordinates: Matrix | None) -> Array:
        """A model's vector from its weights on the features, X or a factor of G, or else on the points."""
        if coordinates is self.features:
            return weights
        if coordinates is self.gram.points:
            return weights[self.columns]
        if coordinates is not None:
            weights = self.gram.factor.coefficients(weights[: len(self.gram.factor.pivots)])
        return self.combination(weights, precise=True)[0].astype(float)

    def image(self, vector: Array, scores: Array) -> Array:
        """Its product with another model's vector is the inner product of the two."""
        return vector if self.explicit else scores

    def squared_norm(self, vector: Array, scores: Array, weights: Any = 1.0) -> Any:
        """Σ weightsⱼ·wⱼ², in the precision of the scores."""
        return np.maximum(weights * vector.astype(scores.dtype) @ self.image(vector, scores), 0)

    def _wide_product(self, matrix: Matrix, vector: Array) -> tuple[Array, Array]:
        """matrix @ vector in extended precision, and its round-off."""
        wide = vector.astype(Wide)
        size = np.abs(vector).astype(float)
        if sp.issparse(matrix):
            values, sizes = matrix.astype(Wide) @ wide, abs(matrix) @ size
        else:
            values, sizes = np.empty(len(matrix), Wide), np.empty(len(matrix))
            for rows in row_blocks(*matrix.shape):
                values[rows], sizes[rows] = matrix[rows].astype(Wide) @ wide, np.abs(matrix[rows]) @ size
        return values, (2 * WIDE_EPS + (0.0 if self.features_are_exact else EPS / 2)) * sizes


def linear_space(features: Matrix) -> Space:
    """With a weight for each of these columns."""
    return Space(Gram(Linear(), features), explicit=True, keep_columns=True)
