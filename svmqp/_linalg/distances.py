"""Inner products and distances between rows, dense or sparse, without losing digits."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import (
    Array,
    Matrix,
    dense,
    row_blocks,
    squared_norms,
    stored_width,
    without_empty_columns,
)

_DIRECT_WORK = 1 << 26
_NUMPY_WORK = 1 << 21  # less takes a few milliseconds, and importing scipy.spatial a hundred
_WIDEST_DENSE_ROW = 1 << 20
NARROW = 512
FAR = 16.0


def inner_products(A: Matrix, B: Matrix) -> Array:
    A, B = _fastest_layout(A, B)
    return np.ascontiguousarray(dense(A @ B.T))


def squared_distances(A: Matrix, B: Matrix, resolution: float) -> Array:
    """‖a − b‖², right to a few units of round-off in the larger of itself and `resolution`."""
    A, B = _fastest_layout(A, B)
    if not (sp.issparse(A) or sp.issparse(B)):
        # numpy is slow along short rows, and one row is asked for where each microsecond counts.
        if len(A) > 1 and len(A) * (B.size + 8 * len(B)) <= _NUMPY_WORK:
            differences = A[:, None] - B
            return np.einsum("ijk,ijk->ij", differences, differences)
        if len(A) * B.size <= _DIRECT_WORK:
            return _direct(A, B, "sqeuclidean")
        centre = np.median(B[:: max(1, len(B) // 64)], axis=0)
        shifted_a, shifted_b = A - centre, B - centre
    else:
        shifted_a, shifted_b = A, B
    norms_a, norms_b = squared_norms(shifted_a), squared_norms(shifted_b)
    distances = inner_products(shifted_a, shifted_b)
    distances *= -2
    distances += norms_a[:, None]
    distances += norms_b
    # Expanding the square cancels for close pairs far from the centre, so those are done again.
    far = np.flatnonzero(norms_a > FAR * resolution)
    rows, columns = np.nonzero(~(distances[far] > norms_a[far, None] / FAR))
    for part in row_blocks(len(rows), stored_width(A) + stored_width(B)):
        i, j = far[rows[part]], columns[part]
        distances[i, j] = squared_norms(A[i] - B[j])
    return np.maximum(distances, 0, out=distances)


def manhattan_distances(A: Matrix, B: Matrix) -> Array:
    A, B = _fastest_layout(A, B)
    if not (sp.issparse(A) or sp.issparse(B)):
        return _direct(A, B, "cityblock")
    from sklearn.metrics.pairwise import manhattan_distances as sparse_distances

    return sparse_distances(_with_small_indices(A), _with_small_indices(B))


def weighted_variance(X: Matrix, weights: Array) -> float:
    """The variance of all entries of X, each row counted by its weight."""
    total = weights.sum() * X.shape[1]
    if sp.issparse(X):
        entry_weights = np.repeat(weights, np.diff(X.indptr))
        mean = entry_weights @ X.data / total
        return float(entry_weights @ (X.data - mean) ** 2 + (total - entry_weights.sum()) * mean**2) / total
    centred = X - X[np.argmax(weights), 0]  # so that constant data has variance exactly 0
    centred -= weights @ centred.sum(axis=1) / total
    return float(weights @ squared_norms(centred) / total)


def _direct(A: Array, B: Array, metric: str) -> Array:
    from scipy.spatial.distance import cdist

    return cdist(A, B, metric)


def _fastest_layout(A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
    """Both dense where they are narrow enough for BLAS to win, and otherwise both sparse."""
    if not (sp.issparse(A) or sp.issparse(B)):
        return A, B
    if A.shape[1] > NARROW:
        if A.shape[0] == 1 and A.shape[1] <= _WIDEST_DENSE_ROW:  # its products then take one pass over B
            return dense(A), B
        A, B = without_empty_columns(sp.csr_array(A), sp.csr_array(B))
    return (dense(A), dense(B)) if A.shape[1] <= NARROW else (A, B)


def _with_small_indices(X: Matrix) -> Matrix:
    """scikit-learn needs them, and sorts them in place. This constructor picks the smallest type."""
    X = sp.csr_array(X)
    return sp.csr_matrix((X.data, X.indices, X.indptr), X.shape, copy=True)
