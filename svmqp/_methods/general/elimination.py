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
    stack_rows,
)

PIVOT_FLOOR = 64 * EPS  # of a diagonal entry before anything was subtracted: a smaller pivot is round-off


class Complement(NamedTuple):
    """The system rowsᵀ·diag(weights)·rows · x = right, in the `left` unknowns, and the way to all of them."""

    rows: Matrix
    weights: Array
    right: Array
    left: Array
    recover: Callable[[Array], Array]


def schur_complement(rows: Matrix, weights: Array, right: Array, rho: float, many: int) -> Complement:
    """Of rowsᵀ·diag(weights)·rows, whose last unknowns have ρ on the diagonal and this right side.

    The matrix is never formed. Each row that reads a pivot loses its share of the rows before it, as in
    Gentleman's rotations without square roots. A row with over `many` entries would fill the others, so it
    goes into a dense border, and an unknown whose rows have that many together is left.
    """
    size, count = rows.shape[1], rows.shape[1] - len(right)
    is_left, levels = np.ones(size, bool), []
    if not len(right):
        return Complement(rows, weights, np.zeros(size), is_left, np.asarray)
    # A long row's multiplier is one more unknown, in [[K, C], [Cᵀ, H]]. The last column is the right side.
    is_long = np.diff(rows.indptr) > many
    C = np.column_stack([dense(rows[is_long]).T, np.append(np.zeros(count), right)])
    H, rows, weights = np.diag(np.append(-1 / weights[is_long], 0.0)), rows[~is_long], weights[~is_long]
    while (is_pivot := _pivots(rows, is_left & (np.arange(size) >= count), many)).any():
        # Negative weights come last among a pivot's rows, so that no partial sum is less than the whole.
        at, owners = np.flatnonzero(is_pivot[rows.indices]), _owners(rows)
        at = at[np.lexsort((weights[owners[at]] < 0, rows.indices[at]))]
        own, columns, entries = owners[at], rows.indices[at], rows.data[at]
        pulls, rows.data[at] = weights[own] * entries, 0.0
        squares = pulls * entries
        floors = rho - PIVOT_FLOOR * np.bincount(columns, np.minimum(squares, 0), size)
        pivots = floors + np.bincount(columns, squares, size)
        factors = sp.csr_array((pulls / pivots[columns], (columns, own)), rows.shape[::-1]) @ rows
        border = C * (is_pivot / pivots)[:, None]
        C, H = C - factors.T @ C, H - C.T @ border
        later, earlier = _pairs(columns)
        before = floors[columns] + np.bincount(later, squares[earlier], len(at))
        shares = (entries / before)[later] * pulls[earlier]
        rows = rows - sp.csr_array((shares, (own[later], own[earlier])), (len(weights),) * 2) @ rows
        weights[own] *= before / (before + squares)
        levels.append((factors, border))
        is_left &= ~is_pivot

    # −H⁻¹ = basis · diag(inverses) · basisᵀ. Formed as one matrix, its large part would drown the rest.
    scale = 1 / np.sqrt(np.abs(H.diagonal()[:-1]))
    values, basis = np.linalg.eigh(np.nan_to_num(H[:-1, :-1] * scale * scale[:, None]))
    basis, inverses = basis * scale[:, None], -1 / np.where(np.abs(values) > PIVOT_FLOOR, values, PIVOT_FLOOR)
    long_rows, right_border = (C[:, :-1] @ basis).T * is_left, H[:-1, -1] @ basis

    def recover(kept: Array) -> Array:
        x = np.zeros(size)
        x[is_left] = kept
        multipliers = basis @ (inverses * (long_rows @ x - right_border))
        for factors, own in reversed(levels):
            x += own[:, -1] - own[:, :-1] @ multipliers - factors @ x
        return x

    right = C[:, -1] + (inverses * right_border) @ long_rows
    return Complement(stack_rows(rows, long_rows), np.append(weights, inverses), right, is_left, recover)


def _owners(rows: Matrix) -> Array:
    """The row of each entry."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def _pivots(rows: Matrix, is_open: Array, many: int) -> Array:
    """Open unknowns of which no row reads two. Each has a higher rank than all that it shares a row with."""
    owners, columns, highest = _owners(rows), rows.indices, np.zeros(rows.shape[0])
    is_open = is_open & (np.bincount(columns, np.diff(rows.indptr)[owners], len(is_open)) <= many)
    ranks = is_open * (1 + np.arange(len(is_open)) * math.pi % 1)
    np.maximum.at(highest, owners, ranks[columns])
    return is_open & (np.bincount(columns, highest[owners] > ranks[columns], len(is_open)) == 0)


def _pairs(groups: Array) -> tuple[Array, Array]:
    """Each place in a sorted array, with each earlier place that has the same value."""
    firsts = np.searchsorted(groups, groups)
    counts = np.arange(len(groups)) - firsts
    later = np.repeat(np.arange(len(groups)), counts)
    return later, np.arange(len(later)) + (firsts + counts - counts.cumsum())[later]
