"""The container and the types in which a user's rows came, so that a kernel function gets them back."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._inputs.rows import column_names
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._stored import Stored


@dataclass(frozen=True, eq=False)
class Container(Stored, kind="Container"):
    kind: type
    dtype: Any = None  # of a table, one for each column
    columns: Any = None  # of a table, the list of its names
    has_arrays: bool = False  # whether a list's rows are arrays

    @classmethod
    def of(cls, X: Any, rows: Matrix) -> Container:
        """`rows` is X as `as_objects` holds it."""
        if hasattr(X, "iloc") and X.ndim == 2:
            return cls(type(X), list(X.dtypes), list(X.columns))
        if names := column_names(X):
            return cls(type(X), [np.asarray(X[name]).dtype for name in names], list(names))
        if sp.issparse(X) or hasattr(X, "iloc"):
            return cls(type(X), X.dtype)
        if isinstance(X, list | tuple):
            dtype = np.asarray(X).dtype if rows.ndim == 2 else None
            return cls(list if isinstance(X, list) else tuple, dtype, has_arrays=isinstance(X[0], np.ndarray))
        return cls(np.ndarray, getattr(X, "dtype", None))

    def widened(self) -> Container | None:
        """With floats in place of booleans and short integers, or None if it has neither."""
        types = self.dtype if self.columns else [self.dtype]
        if not any(map(_is_narrow, types)):
            return None
        wide = [np.dtype(float) if _is_narrow(dtype) else dtype for dtype in types]
        return replace(self, dtype=wide if self.columns else wide[0])

    def holding(self, rows: Matrix) -> Any:
        """A fresh copy of checked rows. A pandas index starts again from 0."""
        if issubclass(self.kind, sp.spmatrix | sp.sparray):
            matrix = sp.csr_array(rows, copy=True)
            matrix.data = _cast(matrix.data, self.dtype)
            return self.kind(matrix)
        rows = dense(rows)
        if self.columns:
            return self._table(rows if rows.ndim == 2 else np.array(rows.tolist(), object))
        if self.kind in (list, tuple):
            rows = _cast(rows, self.dtype)
            return self.kind(rows if self.has_arrays else rows.tolist())
        if self.kind is not np.ndarray:
            return _cast(self.kind(rows.copy()), self.dtype)
        is_nested = rows.ndim == 1 and self.dtype != np.dtype(object)
        return _cast(np.array(rows.tolist()) if is_nested else rows.copy(), self.dtype)

    def _table(self, cells: Array) -> Any:
        if not hasattr(self.kind, "iloc"):
            values = (
                _cast(np.array(column.tolist()), dtype)
                for column, dtype in zip(cells.T, self.dtype, strict=True)
            )
            return getattr(self.kind, "from_pydict", self.kind)(dict(zip(self.columns, values, strict=True)))
        table = self.kind(cells.copy())
        table = self.kind({k: _cast(table[k], dtype) for k, dtype in enumerate(self.dtype)})
        return table.set_axis(self.columns, axis=1)


def _is_narrow(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biu" and dtype.itemsize < 8


def _cast(values: Any, dtype: Any) -> Any:
    """Unless that changes them: later rows may have fractions, longer text or other categories."""
    if dtype is None or values.dtype == dtype:
        return values
    if hasattr(dtype, "categories") and not (values.isin(dtype.categories) | values.isna()).all():
        return values
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        cast = values.astype(dtype)
        if ((cast == values) | (values != values)).all():
            return cast
    return values
