"""Which rows are equal."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix


def representatives(points: Matrix) -> Array:
    """For each row, one that is equal to it in every entry: the same for all copies, or else itself."""
    size, width = points.shape
    source = np.arange(size)
    if sp.issparse(points):
        # A weight for each column or for each stored entry, whichever are fewer.
        weights = (
            _weights(np.arange(width))[points.indices] if width < points.nnz else _weights(points.indices)
        )
        keys = np.bincount(np.repeat(source, np.diff(points.indptr)), points.data * weights, size)
    else:
        keys = np.einsum("ij,j->i", points, _weights(np.arange(width)))
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    if len(copies := np.flatnonzero(firsts[groups] != source)):
        firsts = firsts[groups[copies]]
        is_equal = (points[copies] != points[firsts]).sum(axis=1) == 0  # equal keys are only a hint
        source[copies] = np.where(is_equal, firsts, copies)
    return source


def _weights(columns: Array) -> Array:
    """No whole multiples of these cancel, and they are small enough for no key to overflow."""
    return np.sin(columns + 1.0) / 65536
