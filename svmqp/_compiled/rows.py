"""Dense and sparse matrices as one type, so that a compiled function is written and compiled once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svmqp._linalg.arrays import Array, Matrix


class FlatMatrix(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`, in the matching `columns` unless the matrix is dense."""

    values: Array
    columns: Array
    starts: Array
    width: int
    is_dense: bool


def as_flat(matrix: Matrix, dtype: Any = np.float64) -> FlatMatrix:
    """A view of an array or of a CSR matrix without repeated entries."""
    count, width = matrix.shape
    if isinstance(matrix, np.ndarray):
        starts = np.arange(count + 1) * width
        return FlatMatrix(
            constant(matrix.reshape(-1), dtype), _NO_COLUMNS, constant(starts, np.int64), width, True
        )
    columns = constant(matrix.indices, np.int32).view(np.uint32)
    return FlatMatrix(constant(matrix.data, dtype), columns, constant(matrix.indptr, np.int64), width, False)


def constant(array: Array, dtype: Any = np.float64) -> Array:
    """A contiguous read-only view. numba would compile again for each mix of writable and read-only."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


_NO_COLUMNS = constant(np.empty(0), np.uint32)
