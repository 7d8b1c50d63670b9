"""`Columns` for the Gram matrix S·G·Sᵀ of any terms, from the columns of G."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array, Matrix
from svmqp._methods.kernel.columns import Buffer, Columns
from svmqp._methods.kernel.single_precision import SingleColumns


class TermColumns:
    """Most terms read a few points: the rows of `S`. The last few read many, and their columns are stored."""

    def __init__(self, points: Columns, S: Matrix, border: Array, block_limit: int) -> None:
        self._points: Any = points  # or their `SingleColumns`
        self._S, self._border, self._count = S, border, S.shape[0]
        self.block_limit, self.buffer = block_limit, Buffer(block_limit)
        self._is_simple = (np.diff(S.indptr) == 1).all() and (S.data == 1).all()
        self.whole = None

    def in_single_precision(self) -> TermColumns | None:
        """The same in float32, which acts as a `SingleColumns`."""
        twin = copy.copy(self)
        twin._points = self._is_simple and SingleColumns.of(self._points)
        return twin if twin._points else None

    def error(self, coefficients: Array, columns: Array) -> float:
        return self._points.error(coefficients[columns < self._count], columns)

    def block(self, rows: Array) -> Array:
        """It is valid until the next call."""
        self.fill(rows, out := self.buffer.room(len(rows), np.float64))
        return out

    def fill(self, rows: Array, out: Array) -> None:
        """For sorted rows."""
        count = np.searchsorted(rows, self._count)
        if self._is_simple:
            self._points.fill(self._S.indices[rows[:count]].astype(np.int64), out[:count])
        else:
            out[:count, :count] = self._points.gram.between(self._S[rows[:count]])
        cross = self._border[np.ix_(rows, rows[count:] - self._count)]
        out[:, count : len(rows)], out[count:, : len(rows)] = cross, cross.T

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
            own, products = S[rows[reads]], np.zeros(len(weights))
            wanted = np.flatnonzero(np.bincount(own.indices))
            products[wanted] = self._points.times(used, weights[used], wanted)
            values[reads] += own @ products
        return values
