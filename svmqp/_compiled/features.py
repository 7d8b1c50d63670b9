"""The products with a dense or sparse matrix of features X that the linear engine needs."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import WIDTH, aligned, at, load, multiply_add, spread, store
from svmqp._compiled.rows import FlatMatrix, as_flat
from svmqp._compiled.threads import run_all, spans
from svmqp._linalg.arrays import Array, Matrix, squared_norms, stored_width

_BATCH = 64  # rows that are added to a dense normal matrix at once
_PARTIAL_ENTRIES = 1 << 23  # in the partial sums of all tasks together
_MOST_TASKS = 64  # fixed, so that the order of a sum does not depend on the number of threads
_WORK_PER_ENTRY = 16  # the least work in a task for each entry of its partial sum
_SAMPLE_ROWS = 256  # enough to estimate the length of a row
_DENSE_SPEEDUP = 4  # vector instructions win once one entry in this many is stored


class Features:
    """A matrix, or some of its rows. Selecting rows copies none of their entries."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.rows = as_flat(matrix)
        self.count, self.width = matrix.shape
        self.row_length = stored_width(matrix)
        self._index = np.arange(self.count)
        self.typical_square = squared_norms(matrix[:_SAMPLE_ROWS]).mean()  # of the length of a row

    def select(self, rows: Array) -> Features:
        part = copy.copy(self)
        part._index, part.count = self._index[rows], len(rows)
        return part

    def take(self, rows: Array) -> Matrix:
        return self._matrix[self._index[rows]]

    def squared_norms(self) -> Array:
        return squared_norms(self._matrix)[self._index]

    def times(self, w: Array, w0: float = 0.0, rows: Array | None = None) -> Array:
        """X[rows] @ w + w0"""
        chosen = self._index if rows is None else self._index[rows]
        out = np.empty(len(chosen))
        tasks = spans(len(out), 4 * self.row_length + 32)
        run_all(lambda span: _times(self.rows, chosen[slice(*span)], w, w0, out[slice(*span)]), tasks)
        return out

    def combine(self, coefficients: Array, rows: Array | None = None) -> Array:
        """coefficients @ X[rows]"""
        rows = self._index if rows is None else self._index[rows]

        def add(span: slice, out: Array) -> None:
            _combine(self.rows, rows[span], coefficients[span], out)

        return _summed(add, len(rows), 4 * self.row_length + 32, self.width)

    def normal_matrix(self, rows: Array, weights: Array) -> Array:
        """The lower triangle of Σ weight · zzᵀ over z = (row, 1), with padding."""
        rows, side = self._index[rows], -(-(self.width + 2) // WIDTH) * WIDTH
        is_dense = _DENSE_SPEEDUP * self.row_length > self.width

        def add(span: slice, out: Array) -> None:
            if is_dense:
                batch = aligned(2 * _BATCH * side, np.zeros).reshape(2, _BATCH, -1)
                _add_dense(self.rows, rows[span], weights[span], *batch, out.reshape(side, -1))
            else:
                _add_sparse(self.rows, rows[span], weights[span], out.reshape(side, -1))

        work_each = side**2 / 16 if is_dense else 2 * self.row_length**2
        return _summed(add, len(rows), work_each, side**2).reshape(side, -1)


def _summed(add: Callable[[slice, Array], None], count: int, work_each: float, size: int) -> Array:
    """Each task adds its span to a result of its own, which must stay small beside its work."""
    most = min(
        _MOST_TASKS, count * work_each // (_WORK_PER_ENTRY * size + 1), max(2, _PARTIAL_ENTRIES // (size + 1))
    )
    tasks = [
        (slice(*span), aligned(size, np.zeros))
        for span in spans(count or 1, work_each, _BATCH, int(most) or 1)
    ]
    run_all(lambda task: add(*task), tasks)
    return reduce(operator.iadd, [out for _, out in tasks])


@inner
def row_times(X: FlatMatrix, start: int, length: int, w: Array) -> float:
    total = 0.0
    if X.is_dense:
        for k in range(length):
            total += at(X.values, start + k) * w[k]
    else:
        for p in range(start, start + length):
            total += at(X.values, p) * w[at(X.columns, p)]
    return total


@inner
def add_row(X: FlatMatrix, start: int, length: int, coefficient: float, w: Array) -> None:
    if X.is_dense:
        for k in range(length):
            w[k] += coefficient * at(X.values, start + k)
    else:
        for p in range(start, start + length):
            w[at(X.columns, p)] += coefficient * at(X.values, p)


@loop
def _times(X: FlatMatrix, rows: Array, w: Array, w0: float, out: Array) -> None:
    for k in range(len(rows)):
        start = at(X.starts, rows[k])
        out[k] = row_times(X, start, at(X.starts, rows[k] + 1) - start, w) + w0


@loop
def _combine(X: FlatMatrix, rows: Array, coefficients: Array, out: Array) -> None:
    for k in range(len(rows)):
        if coefficients[k] != 0:
            start = at(X.starts, rows[k])
            add_row(X, start, at(X.starts, rows[k] + 1) - start, coefficients[k], out)


@loop
def _add_sparse(X: FlatMatrix, rows: Array, weights: Array, out: Array) -> None:
    last = out[X.width]
    for k in range(len(rows)):
        start, stop = X.starts[rows[k]], X.starts[rows[k] + 1]
        for p in range(start, stop):
            value, target = weights[k] * at(X.values, p), out[at(X.columns, p)]
            last[at(X.columns, p)] += value
            for q in range(start, p + 1):
                target[at(X.columns, q)] += value * at(X.values, q)
        last[X.width] += weights[k]


@loop
def _add_dense(X: FlatMatrix, rows: Array, weights: Array, plain: Array, weighted: Array, out: Array) -> None:
    side = out.shape[1]
    for first in range(0, len(rows), _BATCH):
        count = min(_BATCH, len(rows) - first)
        for k in range(count):
            for j in range(0, side, WIDTH):
                store(plain, k * side + j, spread(0.0))
            start = X.starts[rows[first + k]]
            add_row(X, start, X.starts[rows[first + k] + 1] - start, 1.0, plain[k])
            plain[k, X.width] = 1.0
            for j in range(0, side, WIDTH):
                store(weighted, k * side + j, load(plain, k * side + j) * spread(weights[first + k]))
        for i in range(0, X.width + 1, 2):
            for j in range(0, i + 2, WIDTH):
                a = b = spread(0.0)
                for k in range(count):
                    x = load(plain, k * side + j)
                    a = multiply_add(x, spread(at(weighted, k * side + i)), a)
                    b = multiply_add(x, spread(at(weighted, k * side + i + 1)), b)
                place = i * side + j
                store(out, place, load(out, place) + a)
                store(out, place + side, load(out, place + side) + b)
