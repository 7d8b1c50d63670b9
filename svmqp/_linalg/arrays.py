"""Small operations that treat dense and sparse matrices alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, starmap
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a float64 ndarray or csr_array; for a custom kernel, also a 1-D array of objects

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
Wide = np.longdouble  # 80 bits on x86; where it is only float64, WIDE_EPS widens every round-off allowance
WIDE_EPS = float(np.finfo(Wide).eps)

BLOCK_ENTRIES = 1 << 20
_SHORT_ROW = 64


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def number_or_array(values: Array) -> Any:
    return values if values.ndim else float(values)


def frozen(matrix: Matrix) -> Matrix:
    """The same matrix, made read-only."""
    for part in (matrix.data, matrix.indices, matrix.indptr) if sp.issparse(matrix) else (matrix,):
        part.flags.writeable = False
    return matrix


def row_blocks(rows: int, width: int, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
    """Slices that cover `rows` rows with about `entries` entries in each."""
    step = max(1, entries // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def runs(sizes: Iterable[int]) -> list[slice]:
    """Slices of these sizes, end to end."""
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


def stored_width(matrix: Matrix) -> int:
    """The mean number of stored entries in a row."""
    return matrix.nnz // max(1, matrix.shape[0]) + 1 if sp.issparse(matrix) else matrix.shape[1]


def squared_norms(matrix: Matrix) -> Array:
    if sp.issparse(matrix):
        norms, filled = np.zeros(matrix.shape[0]), np.flatnonzero(np.diff(matrix.indptr))
        norms[filled] = np.add.reduceat(np.square(matrix.data), matrix.indptr[filled])
        return norms
    return np.einsum("ij,ij->i", matrix, matrix)


def column_maxima(matrix: Matrix) -> Array:
    """The largest absolute value in each column."""
    if sp.issparse(matrix):
        largest = np.zeros(matrix.shape[1])
        # Without the view, an array that has been pickled takes a path 30 times slower.
        np.maximum.at(largest, matrix.indices, np.abs(matrix.data).view(np.float64))
        return largest
    if matrix.shape[1] <= _SHORT_ROW < len(matrix):  # numpy is slow along short rows
        return np.abs(matrix.T, order="C").max(axis=1)
    return np.maximum(matrix.max(axis=0, initial=0.0), -matrix.min(axis=0, initial=0.0))


def stack_rows(*matrices: Matrix) -> Matrix:
    if any(map(sp.issparse, matrices)):
        return sp.vstack(list(map(sp.csr_array, matrices)), format="csr")
    return np.concatenate(matrices)


def stack_compactly(*matrices: Matrix) -> Matrix:
    """The rows of all: dense if most of their entries are stored already, and otherwise sparse."""
    if 2 * sum(each.size for each in matrices) > sum(math.prod(each.shape) for each in matrices):
        matrices = tuple(map(dense, matrices))
    return stack_rows(*matrices)


def take_columns(matrix: Matrix, columns: Array) -> Matrix:
    """`matrix[:, columns]` for sorted columns, at a cost that does not grow with a sparse matrix's width."""
    if not sp.issparse(matrix) or matrix.shape[1] <= matrix.nnz:
        return matrix[:, columns]
    place = np.searchsorted(columns, matrix.indices)
    kept = np.append(columns, -1)[place] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    return sp.csr_array((matrix.data[kept], place[kept], starts), shape=(matrix.shape[0], len(columns)))


def without_empty_columns(A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
    """Drop the columns in which two very wide sparse matrices are both empty."""
    if not (sp.issparse(A) and sp.issparse(B)) or A.shape[1] <= A.nnz + B.nnz:
        return A, B
    used = np.union1d(A.indices, B.indices)
    return take_columns(A, used), take_columns(B, used)


def filled_in_turn(total: Any, sizes: Array) -> Array:
    """How much of `total` each size takes, from the first on."""
    return np.clip(total - (sizes.cumsum(axis=-1) - sizes), 0, sizes)


def soft_threshold(values: Array, threshold: float | Array) -> Array:
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0.0)


def inverse(values: Any) -> Array:
    """1 / values, with 0 in place of 1 / 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def or_one(sizes: Array) -> Array:
    """The sizes, with 1 in place of 0."""
    return np.where(sizes > 0, sizes, 1.0)


def largest_finite(sizes: Array, axis: int | None = None) -> Any:
    return sizes.max(axis, where=np.isfinite(sizes), initial=0.0)


def lengths(matrix: Matrix) -> Array:
    return np.sqrt(squared_norms(matrix))


def scaled_rows(matrix: Matrix, factors: Array) -> Matrix:
    if not sp.issparse(matrix):
        return matrix * factors[:, None]
    return _scaled_entries(matrix, lambda rows: np.repeat(factors, np.diff(rows.indptr)))


def scaled_columns(matrix: Matrix, factors: Array) -> Matrix:
    if not sp.issparse(matrix):
        return matrix * factors
    return _scaled_entries(matrix, lambda rows: factors[rows.indices])


def _scaled_entries(matrix: Matrix, factors_of: Callable[[Matrix], Array]) -> Matrix:
    matrix = sp.csr_array(matrix, dtype=float, copy=True)
    matrix.data *= factors_of(matrix)
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix
