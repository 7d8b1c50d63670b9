"""Equal rows have equal kernel values, so a product needs each of them only once."""

from __future__ import annotations

from collections.abc import Callable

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


def merged_product(
    source: Array | None,
    product: Callable[[Array, Array, Array], Array],
    rows: Array,
    columns: Array,
    coefficients: Array,
) -> Array:
    """`product(rows, columns, coefficients)` = G[rows, columns] @ coefficients, on the representatives."""
    if source is None:
        return product(rows, columns, coefficients)
    merged = np.bincount(source[columns], coefficients, len(source))
    is_wanted, values = np.zeros(len(source), bool), np.zeros(len(source))
    is_wanted[source[rows]] = True
    if len(used := np.flatnonzero(merged != 0)):
        values[is_wanted] = product(np.flatnonzero(is_wanted), used, merged[used])
    return values[source[rows]]
