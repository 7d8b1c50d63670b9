"""The products with a dense or sparse matrix of features X that the linear engine needs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import TOGETHER, WIDTH, aligned, at, registers, vectors
from svmqp._compiled.rows import FlatMatrix, as_flat
from svmqp._compiled.threads import run_all, spans
from svmqp._linalg.arrays import Array, Matrix, squared_norms, stored_width
from svmqp._process import cached_property

_BATCH = 64  # rows that are added to a dense normal matrix at once
_PARTIAL_ENTRIES = 1 << 23  # in the partial sums of all tasks together
_MOST_TASKS = 64  # fixed, so that the order of a sum does not depend on the number of threads
_WORK_PER_ENTRY = 16  # the least work in a task for each entry of its partial sum
_SAMPLE_ROWS = 256  # enough to estimate the length of a row
_DENSE_SPEEDUP = 4  # vector instructions win once one entry in this many is stored


class Features:
    """A matrix, or some of its rows. X is `whole[rows]`, so selecting copies none of their entries."""

    def __init__(self, matrix: Matrix) -> None:
        self.whole, self.flat = matrix, as_flat(matrix)
        self.count, self.width = matrix.shape
        self.row_length = stored_width(matrix)
        self.rows = np.arange(self.count)
        self._is_full = _DENSE_SPEEDUP * self.row_length > self.width
        self._side = (self.width // WIDTH + 1) * WIDTH
        # For each row, in multiply-adds.
        self.row_work = 4 * self.row_length + 32
        self.normal_work = self._side**2 / 16 if self._is_full else 2 * self.row_length**2

    @cached_property
    def squares(self) -> Array:
        """Of the length of each row of the whole matrix."""
        return squared_norms(self.whole)

    @cached_property
    def typical_square(self) -> float:
        return squared_norms(self.whole[:_SAMPLE_ROWS]).mean()

    def select(self, rows: Array) -> Features:
        part = object.__new__(Features)  # copy.copy is slow beside a product over few rows
        vars(part).update(vars(self))
        part.rows, part.count = self.rows[rows], len(rows)
        return part

    def times(self, w: Array, w0: float = 0.0) -> Array:
        """X @ w + w0"""
        out = np.empty(self.count)
        tasks = spans(self.count, self.row_work)
        run_all(lambda span: times(self.flat, self.rows[span], w, w0, out[span]), tasks)
        return out

    def combine(self, coefficients: Array) -> Array:
        """coefficients @ X"""
        return self._summed(combine, coefficients, self.row_work, np.zeros(self.width))

    def normal_matrix(self, weights: Array, onto: Array) -> Array:
        """Add the lower triangle of Σ weight · zzᵀ over z = (row, 1)."""
        return self._summed(lambda *task: add_products(*task, self.batch()), weights, self.normal_work, onto)

    def no_normal_matrix(self) -> Array:
        """Zeros, with padding."""
        return aligned(self._side, self._side, make=np.zeros)

    def batch(self) -> Array:
        """The room that `add_products` needs."""
        return aligned(_BATCH if self._is_full else 0, self._side)

    def _summed(self, add: Callable[..., None], weights: Array, work_each: float, total: Array) -> Array:
        """Each task adds its rows to a result of its own, which must stay small beside its work."""
        size = total.size + 1
        affordable = self.count * work_each // (_WORK_PER_ENTRY * size)
        most = int(min(_MOST_TASKS, affordable, max(2, _PARTIAL_ENTRIES // size))) or 1
        tasks = [
            (
                self.flat,
                self.rows[span],
                weights[span],
                aligned(*total.shape, make=np.zeros) if span.start else total,
            )
            for span in spans(self.count or 1, work_each, _BATCH, most)
        ]
        run_all(lambda task: add(*task), tasks)
        return reduce(operator.iadd, [task[-1] for task in tasks])


@inner
def row_times(X: FlatMatrix, start: int, stop: int, w: Array) -> float:
    total = 0.0
    if X.is_dense:
        for k in range(X.width):
            total += at(X.values, start + k) * w[k]
    else:
        for p in range(start, stop):
            total += at(X.values, p) * w[at(X.columns, p)]
    return total


@inner
def add_row(X: FlatMatrix, start: int, stop: int, coefficient: float, w: Array) -> None:
    if X.is_dense:
        for k in range(X.width):
            w[k] += coefficient * at(X.values, start + k)
    else:
        for p in range(start, stop):
            w[at(X.columns, p)] += coefficient * at(X.values, p)


@loop
def times(X: FlatMatrix, rows: Array, w: Array, w0: float, out: Array) -> None:
    for k, row in enumerate(rows):
        out[k] = row_times(X, at(X.starts, row), at(X.starts, row + 1), w) + w0


@loop
def combine(X: FlatMatrix, rows: Array, coefficients: Array, out: Array) -> None:
    for k, row in enumerate(rows):
        if coefficients[k]:
            add_row(X, at(X.starts, row), at(X.starts, row + 1), coefficients[k], out)


@loop
def add_products(X: FlatMatrix, rows: Array, weights: Array, out: Array, batch: Array) -> None:
    if len(batch):
        _add_dense(X, rows, weights, out, batch)
    else:
        _add_sparse(X, rows, weights, out)


@inner
def _add_sparse(X: FlatMatrix, rows: Array, weights: Array, out: Array) -> None:
    last = out[X.width]
    for k, row in enumerate(rows):
        start = X.starts[row]
        for p in range(start, X.starts[row + 1]):
            column, value = at(X.columns, p), weights[k] * at(X.values, p)
            last[column] += value
            for q in range(start, p + 1):
                other = at(X.columns, q)
                out[max(column, other), min(column, other)] += value * at(X.values, q)
        last[X.width] += weights[k]


@inner
def _add_dense(X: FlatMatrix, rows: Array, weights: Array, out: Array, batch: Array) -> None:
    for first in range(0, len(rows), _BATCH):
        own = rows[first : first + _BATCH]
        for k, row in enumerate(own):
            batch[k] = 0.0
            add_row(X, X.starts[row], X.starts[row + 1], 1.0, batch[k])
            batch[k, X.width] = 1.0
        for i in range(0, X.width + 1, TOGETHER):
            for j in range(i // WIDTH + 1):
                sums = registers(batch)
                for k in range(len(own)):
                    weighted = vectors(batch[k])[j] * at(weights, first + k)
                    for t in range(TOGETHER):
                        sums[t] += weighted * at(batch[k], i + t)
                for t in range(TOGETHER):
                    vectors(out[i + t])[j] += sums[t]
