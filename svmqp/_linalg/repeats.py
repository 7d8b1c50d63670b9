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
        weighted = points.data * _weights(points.indices)
        keys = np.bincount(np.repeat(source, np.diff(points.indptr)), weighted, size)
    else:
        keys = np.einsum("ij,j->i", points, _weights(np.arange(width)))
    ordered = np.sort(keys)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    if is_new.all():
        return source
    order = np.argsort(keys)
    copies, firsts = order[~is_new], order[is_new][np.cumsum(is_new) - 1][~is_new]
    is_equal = (points[copies] != points[firsts]).sum(axis=1) == 0  # equal keys are only a hint
    source[copies[is_equal]] = firsts[is_equal]
    return source


def _weights(columns: Array) -> Array:
    scrambled = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    scrambled ^= scrambled >> np.uint64(29)
    return scrambled * scrambled / 2.0**80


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
