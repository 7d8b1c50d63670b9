"""Eliminating the local variables of a Newton system, such as slacks, in time with their non-zeros."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import (
    EPS,
    Array,
    Matrix,
    dense,
    row_maxima,
    scaled_columns,
    scaled_rows,
    stack_rows,
)

PIVOT_FLOOR = 64 * EPS  # of a diagonal entry before anything was subtracted: a smaller pivot is round-off


class Complement(NamedTuple):
    """The system rowsᵀ·diag(weights)·rows · x = right, and the way from x to the eliminated unknowns."""

    rows: Matrix
    weights: Array
    right: Array
    recover: Callable[[Array], Array]


def schur_complement(rows: Matrix, weights: Array, right: Array, rho: float, many: int) -> Complement:
    """Of rowsᵀ·diag(weights)·rows, whose last unknowns have ρ on the diagonal and this right side.

    A row or an unknown with over `many` entries would fill the matrix, so it goes into a dense border.
    """
    size, count = rows.shape[1], rows.shape[1] - len(right)
    if not len(right):
        return Complement(rows, weights, np.zeros(count), lambda _: right)
    # A long row's multiplier is one more unknown, in [[K, C], [Cᵀ, H]]. The last column is the right side.
    is_long, left, levels = np.diff(rows.indptr) > many, np.arange(size), []
    K = sp.csr_array(scaled_rows(rows, np.where(is_long, 0.0, weights)).T @ rows)
    C = np.column_stack([dense(rows[is_long]).T, np.append(np.zeros(count), right)])
    H, floors = np.diag(np.append(-1 / weights[is_long], 0.0)), PIVOT_FLOOR * np.abs(K.diagonal())
    K = K + sp.diags_array(np.where(left < count, 0.0, rho + floors))
    while (is_open := (left >= count) & (np.diff(K.indptr) <= many)).any():
        # No two pivots of one level may be coupled, so each needs a higher rank than its neighbours.
        ranks = is_open * (1 + left * math.pi % 1)
        is_pivot = is_open & (row_maxima(scaled_columns(K != 0, ranks)) == ranks)
        pivots, link = np.maximum(K.diagonal()[is_pivot], rho), K[is_pivot][:, ~is_pivot]
        factors, border = scaled_rows(link, 1 / pivots), C[is_pivot] / pivots[:, None]
        K = K[~is_pivot][:, ~is_pivot] - link.T @ factors
        C, H = C[~is_pivot] - link.T @ border, H - C[is_pivot].T @ border
        levels.append((left[is_pivot], left := left[~is_pivot], factors, border))
    if len(left) > count:
        H = np.block([[dense(K[count:, count:]), C[count:]], [C[count:].T, H]])
        K, C = K[:count, :count], np.hstack([dense(K[:count, count:]), C[:count]])

    # −H⁻¹ = basis · diag(inverses) · basisᵀ. Formed as one matrix, its large part would drown the rest.
    scale = 1 / np.sqrt(np.abs(H.diagonal()[:-1]))
    values, basis = np.linalg.eigh(np.nan_to_num(H[:-1, :-1] * scale * scale[:, None]))
    basis, inverses = basis * scale[:, None], -1 / np.where(np.abs(values) > PIVOT_FLOOR, values, PIVOT_FLOOR)
    long_rows, right_border = (C[:, :-1] @ basis).T, H[:-1, -1] @ basis

    def recover(kept: Array) -> Array:
        x, solved = np.zeros(size), np.append(kept, basis @ (inverses * (long_rows @ kept - right_border)))
        x[left], multipliers = np.split(solved, [len(left)])
        for pivots, others, factors, own in reversed(levels):
            x[pivots] = own[:, -1] - own[:, :-1] @ multipliers - factors @ x[others]
        return x[count:]

    vectors, values = _eigenvectors(K)
    is_real = np.abs(values) > 4 * (vectors * vectors) @ floors[:count]
    rows, weights = stack_rows(vectors[is_real], long_rows), np.append(values[is_real], inverses)
    return Complement(rows, weights, C[:, -1] + (inverses * right_border) @ long_rows, recover)


def _eigenvectors(matrix: Matrix) -> tuple[Matrix, Array]:
    """Of a symmetric matrix of small blocks, as sparse rows, with their eigenvalues."""
    from scipy.sparse.csgraph import connected_components

    blocks = connected_components(matrix, directed=False)[1]
    sizes = np.bincount(blocks)[blocks]
    order = np.lexsort((blocks, sizes))
    entries, columns, values = [np.zeros(0)], [np.zeros(0, int)], [np.zeros(0)]
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        rows, own = np.repeat(members, size), np.tile(members, size).ravel()
        found, vectors = np.linalg.eigh(np.nan_to_num(matrix[rows, own]).reshape(-1, size, size))
        entries.append(vectors.mT.ravel()), columns.append(own), values.append(found.ravel())  # type: ignore
    parts = np.concatenate(entries), np.concatenate(columns), np.append(0, np.cumsum(sizes[order]))
    return sp.csr_array(parts, shape=matrix.shape), np.concatenate(values)
