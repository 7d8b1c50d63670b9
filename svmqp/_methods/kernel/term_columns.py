"""`Columns` for the Gram matrix S·G·Sᵀ of any terms, from the columns of G."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix
from svmqp._methods.kernel.columns import Buffer, Columns
from svmqp._methods.kernel.single_precision import SingleColumns


class TermColumns:
    """Most terms read a few points: the rows of `S`. The last few read many, and their columns are stored."""

    def __init__(self, points: Columns, S: Matrix, border: Array, block_limit: int) -> None:
        self._points: Columns | SingleColumns = points
        self._exact, self._S, self._border, self._count = points, S, border, S.shape[0]
        self.block_limit, self._buffer = block_limit, Buffer(block_limit)
        self._dtype: Any = np.float64
        self._is_simple = bool((np.diff(S.indptr) == 1).all() and (S.data == 1).all())
        self.is_whole = False

    def in_single_precision(self, gram: Gram) -> Any:
        """The same in float32, as a `SingleColumns`, or None."""
        if not self._is_simple or (single := SingleColumns.of(gram, self._exact)) is None:
            return None
        twin = copy.copy(self)
        twin._points, twin._dtype = single, np.dtype(np.float32)
        return twin

    def error(self, coefficients: Array, columns: Array) -> float:
        assert isinstance(self._points, SingleColumns)
        return self._points.error(coefficients[columns < self._count], columns)

    def block(self, rows: Array) -> Array:
        """For sorted rows. It is valid until the next call."""
        out, count = self._buffer.room(len(rows), self._dtype), int(np.searchsorted(rows, self._count))
        if self._is_simple:
            self._points.fill(self._S.indices[rows[:count]].astype(np.int64), out[:count])
        else:
            out[:count, :count] = self._exact.gram.between(self._S[rows[:count]])
        cross = self._border[np.ix_(rows, rows[count:] - self._count)]
        out[:, count : len(rows)], out[count:, : len(rows)] = cross, cross.T
        return out

    def times(self, columns: Array, coefficients: Array, rows: Array | None = None) -> Array:
        rows = np.arange(len(self._border)) if rows is None else rows
        S, count = self._S, self._count
        is_own, reads = columns < count, rows < count
        stored = np.bincount(columns[~is_own] - count, coefficients[~is_own], self._border.shape[1])
        values = np.einsum("ij,j->i", self._border, stored)[rows]
        columns, coefficients = columns[is_own], coefficients[is_own]
        values[~reads] += np.einsum("ij,i->j", self._border[columns], coefficients)[rows[~reads] - count]
        weights = np.bincount(columns, coefficients, count) @ S
        if len(used := np.flatnonzero(weights)) and reads.any():
            is_wanted, products = np.zeros(S.shape[1], bool), np.zeros(S.shape[1])
            is_wanted[S.indices[rows[reads]] if self._is_simple else S[rows[reads]].indices] = True
            products[is_wanted] = self._points.times(used, weights[used], np.flatnonzero(is_wanted))
            values[reads] += (S @ products)[rows[reads]]
        return values
