"""Where f lives: in explicit features with weights w, or in the span of the points with coefficients c."""

from __future__ import annotations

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
from svmqp.kernels import Kernel

_ALWAYS_PRECISE_ENTRIES = 1 << 15
# Up to these sizes the explicit features cost about as much as the Gram matrix would.
_FEATURE_LIMIT, _FEATURE_ENTRIES = 6000, 20_000_000
_FEW_FEATURES = 300  # up to here they are also faster
STIFF = 1e6  # C · max K(x, x) beyond which a kernel expansion in float64 cannot reach a gap of 1e-9


def features_are_affordable(kernel: Kernel, X: Matrix) -> bool:
    count = _feature_count(kernel, X)
    is_small = count <= _FEATURE_LIMIT and count * X.shape[0] <= _FEATURE_ENTRIES
    return is_small or (count < np.inf and not kernel._enlarges(X))


def features_pay_off(kernel: Kernel, X: Matrix, cost: float) -> bool:
    """Many features are slower than the kernel, and worth it only for the digits that they keep."""
    if not features_are_affordable(kernel, X):
        return False
    is_few = _feature_count(kernel, X) <= max(_FEW_FEATURES, X.shape[1])
    return is_few or cost * float(kernel._diagonal(X).max()) > STIFF


def _feature_count(kernel: Kernel, X: Matrix) -> float:
    return (kernel._feature_count(X.shape[1]) if X.ndim == 2 else None) or np.inf


class Space:
    """A model's `vector` is w where `explicit`, and otherwise c in f = Σ cⱼ K(·, xⱼ).

    Products come with an estimate of their round-off. A precise one is accumulated in extended precision.
    """

    def __init__(self, gram: Gram, *, explicit: bool, keep_columns: bool = False) -> None:
        self.gram, self.explicit = gram, explicit
        points = gram.points
        self.columns: Array | None = None  # the features that w covers, if empty ones were dropped
        self.features: Matrix = gram.kernel._checked_features(points) if self.explicit else None
        self.features_are_exact = self.features is points
        self.groups: tuple[slice, ...] = (slice(None),)  # each function's part of a model's vector
        self.point_groups: tuple[slice, ...] = self.groups  # and of the points
        if sp.issparse(self.features) and not keep_columns:
            self._drop_empty_columns()

    def _drop_empty_columns(self) -> None:
        indices, width = self.features.indices, self.features.shape[1]
        used = np.unique(indices) if width > len(indices) else np.flatnonzero(np.bincount(indices))
        if len(used) < 0.9 * width:  # a few are not worth a copy
            self.restrict_to(used if len(used) else np.zeros(1, int))

    def restrict_to(self, columns: Array) -> None:
        self.columns, self.features = columns, take_columns(self.features, columns)

    @property
    def dimension(self) -> int:
        return self.features.shape[1] if self.explicit else self.gram.size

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
            if not precise:
                return self.features @ vector, 2 * EPS * self.lengths * np.linalg.norm(vector)
            values, sizes = _wide_product(self.features, vector)
            return values, self._feature_roundoff * sizes
        sizes = np.abs(vector) * self.lengths
        if not precise:
            return self.gram.times(vector), 2 * EPS * self.lengths * sizes.sum()
        used = np.flatnonzero(vector)
        values, wide = np.zeros(self.gram.size, Wide), vector[used].astype(Wide)
        for rows in row_blocks(self.gram.size, len(used)) if len(used) else ():
            values[rows] = self.gram.block(rows, used).astype(Wide) @ wide
        # Each entry of G is rounded on its own, by up to EPS / 2, so those errors add in squares.
        return values, self.lengths * (EPS / 2 * np.linalg.norm(sizes) + WIDE_EPS * sizes.sum())

    def combination(self, coefficients: Array, *, precise: bool) -> tuple[Array, Array]:
        """Σ cᵢφ(xᵢ) in the explicit features, and the round-off in each entry."""
        if not precise:
            return self.features.T @ coefficients, EPS * self.feature_sizes * np.abs(coefficients).sum()
        used = np.flatnonzero(coefficients)
        values, sizes = _wide_product(self.features[used].T, coefficients[used])
        return values, self._feature_roundoff * sizes

    def vector_of(self, weights: Array, coordinates: Matrix | None) -> Array:
        """A model's vector from its weights on the features, X or a factor of G, or else on the points."""
        if coordinates is not None and coordinates is self.features:
            return weights
        if coordinates is self.gram.points:
            return weights[self.columns]
        if coordinates is not None:
            weights = self.gram.factor.coefficients(weights[: len(self.gram.factor.pivots)])
        return self.combination(weights, precise=True)[0].astype(float) if self.explicit else weights

    def squared_norm(self, vector: Array, scores: Array) -> Array:
        """‖w‖², in the precision of the scores."""
        return np.maximum(vector.astype(scores.dtype) @ (vector if self.explicit else scores), 0)

    def length(self, scales: Array, vector: Array, scores: Array) -> Array:
        """‖scales ∘ w‖, where the scales are the same over each function's points."""
        return np.sqrt(self.squared_norm(scales * vector, scores if self.explicit else scales * scores))

    def squared_norms(self, vector: Array, scores: Array) -> list[Array]:
        """‖w‖² of each function."""
        return [self.squared_norm(vector[group], scores[group]) for group in self.groups]

    @property
    def _feature_roundoff(self) -> float:
        return 2 * WIDE_EPS + (0.0 if self.features_are_exact else EPS / 2)


def _wide_product(matrix: Matrix, vector: Array) -> tuple[Array, Array]:
    """matrix @ vector in extended precision, and |matrix| @ |vector|."""
    wide, size = vector.astype(Wide), np.abs(vector).astype(float)
    if sp.issparse(matrix):
        return matrix.astype(Wide) @ wide, abs(matrix) @ size
    values, sizes = np.empty(len(matrix), Wide), np.empty(len(matrix))
    for rows in row_blocks(*matrix.shape):
        values[rows], sizes[rows] = matrix[rows].astype(Wide) @ wide, np.abs(matrix[rows]) @ size
    return values, sizes
