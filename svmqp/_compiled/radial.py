"""exp(−gamma · distance) between rows and centres, a tile at a time, without leaving the processor's cache.

A few rows are transposed into a panel, so that one vector instruction serves all of them. Dense centres are
subtracted from the rows, which loses no digits. Sparse centres use ‖x‖² + ‖z‖² − 2xᵀz.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import (
    WIDTH,
    absolute,
    aligned,
    at,
    decay,
    lanes_of,
    load,
    multiply_add,
    spread,
    store,
)
from svmqp._compiled.rows import FlatMatrix, as_flat, constant, squared_norms
from svmqp._compiled.threads import TASK_WORK, run_all, spans, thread_count
from svmqp._linalg.arrays import Array, Matrix

_TILE = 48  # centres whose values fit in the processor's cache beside the panel
_EXP_COST = 24  # multiply-adds
_TASKS_PER_THREAD = 3  # enough for the threads to finish at about the same time
_LONGEST_TASK = 8  # times `TASK_WORK`, so that Ctrl-C still acts at once


class RadialBlocks:
    """The kernel between chosen rows of X and chosen centres, without a copy of either."""

    def __init__(
        self, X: Matrix, centres: Matrix, gamma: float, manhattan: bool, dtype: Any = np.float64
    ) -> None:
        self._rows = as_flat(X, dtype)
        self._centres = self._rows if centres is X else as_flat(centres, dtype)
        self._gamma, self._manhattan, self._dtype = gamma, manhattan, dtype
        self._norms = np.empty(centres.shape[0], dtype)
        if not self._centres.is_dense:
            squared_norms(self._centres, self._norms)

    def product(self, rows: Array, centres: Array, coefficients: Matrix) -> Array:
        """K[rows, centres] @ coefficients, for a vector or a dense or sparse matrix of coefficients."""
        is_sparse = sp.issparse(coefficients)
        table = sp.csr_array(coefficients) if is_sparse else coefficients.reshape(len(coefficients), -1)
        out = np.empty((len(rows), table.shape[1]), self._dtype)
        self._run(rows, centres, as_flat(table, self._dtype), out)
        return out.reshape(len(rows), *coefficients.shape[1:])

    def columns(self, rows: Array, centres: Array, out: Array) -> None:
        """Write K[rows, centre j] into the start of row j of the contiguous array `out`."""
        self._run(rows, centres, _no_table(self._dtype), out)

    def _run(self, rows: Array, centres: Array, table: FlatMatrix, out: Array) -> None:
        X, lanes = self._rows, WIDTH * 8 // out.itemsize
        rows, centres = constant(rows, np.int64), constant(centres, np.int64)

        def run(span: tuple[int, int]) -> None:
            panel = aligned((X.width + 1) * lanes, np.empty, self._dtype)
            work = aligned((_TILE + table.width) * lanes, np.empty, self._dtype)
            kernel = self._norms, self._gamma, self._manhattan
            _evaluate(X, rows, *span, self._centres, centres, *kernel, table, panel, work, out)

        # Vector instructions do several multiply-adds at once, and each task has to clear a panel.
        stored = len(self._centres.values) / max(len(self._norms), 1)
        work_each = (len(centres) * (stored + _EXP_COST) + len(table.values)) * out.itemsize / 64
        # Rows do not affect each other, so tasks may be longer where there are enough to share out.
        if (tasks := len(rows) * work_each / TASK_WORK) > _TASKS_PER_THREAD:
            work_each /= min(max(tasks / (_TASKS_PER_THREAD * thread_count()), 1), _LONGEST_TASK)
        run_all(run, spans(len(rows), work_each, lanes * (1 + X.width // 4096)))


@cache
def _no_table(dtype: Any) -> FlatMatrix:
    return as_flat(np.empty((0, 0)), dtype)


@inner
def _transpose(X: FlatMatrix, rows: Array, factor: float, panel: Array) -> None:
    """Write `factor` times these rows down the lanes of the panel, and their squared norms last."""
    lanes = lanes_of(panel)
    for lane in range(len(rows)):
        start, total = X.starts[rows[lane]], 0.0
        for p in range(start, X.starts[rows[lane] + 1]):
            column = p - start if X.is_dense else np.int64(at(X.columns, p))
            value = factor * at(X.values, p)
            panel[column * lanes + lane] = value
            total += value * value
        panel[X.width * lanes + lane] = total


@inner
def _dense_distances(panel: Array, Z: FlatMatrix, centres: Array, manhattan: bool, tile: Array) -> None:
    width, lanes = Z.width, lanes_of(panel)
    for j in range(len(centres)):
        start, odd = at(centres, j) * width, width & 1
        a = b = spread(panel.dtype.type(0))  # two sums, so that neither waits for the other
        if odd:
            u = load(panel, 0) - spread(at(Z.values, start))
            a = absolute(u) if manhattan else u * u
        for k in range(odd, width, 2):
            u = load(panel, k * lanes) - spread(at(Z.values, start + k))
            a = a + absolute(u) if manhattan else multiply_add(u, u, a)
            v = load(panel, (k + 1) * lanes) - spread(at(Z.values, start + k + 1))
            b = b + absolute(v) if manhattan else multiply_add(v, v, b)
        store(tile, j * lanes, a + b)


@inner
def _sparse_distances(panel: Array, Z: FlatMatrix, centres: Array, norms: Array, tile: Array) -> None:
    number, lanes = panel.dtype.type, lanes_of(panel)
    row_norms = load(panel, Z.width * lanes)
    for j in range(len(centres)):
        centre, product = at(centres, j), spread(number(0))
        for p in range(at(Z.starts, centre), at(Z.starts, centre + 1)):
            column = load(panel, np.int64(at(Z.columns, p)) * lanes)
            product = multiply_add(column, spread(at(Z.values, p)), product)
        store(
            tile, j * lanes, multiply_add(product, spread(number(-2)), row_norms + spread(at(norms, centre)))
        )


@inner
def _accumulate(work: Array, table: FlatMatrix, first: int, count: int) -> None:
    """Add the tile times its coefficients to the totals. Summing each tile apart keeps round-off small."""
    lanes = lanes_of(work)
    totals = _TILE * lanes
    if table.is_dense:
        for column in range(table.width):
            total = spread(work.dtype.type(0))
            for j in range(count):
                coefficient = spread(at(table.values, (first + j) * table.width + column))
                total = multiply_add(load(work, j * lanes), coefficient, total)
            store(work, totals + column * lanes, load(work, totals + column * lanes) + total)
        return
    for j in range(count):
        entries = load(work, j * lanes)
        for p in range(table.starts[first + j], table.starts[first + j + 1]):
            place = totals + np.int64(at(table.columns, p)) * lanes
            store(work, place, multiply_add(entries, spread(at(table.values, p)), load(work, place)))


@loop
def _evaluate(
    X: FlatMatrix,
    rows: Array,
    start: int,
    stop: int,
    Z: FlatMatrix,
    centres: Array,
    norms: Array,
    gamma: float,
    manhattan: bool,
    table: FlatMatrix,
    panel: Array,
    work: Array,
    out: Any,
) -> None:
    number, lanes = panel.dtype.type, lanes_of(panel)
    for column in range(X.width + 1):
        store(panel, column * lanes, spread(number(0)))
    for first in range(start, stop, lanes):
        filled = min(lanes, stop - first)
        _transpose(X, rows[first : first + filled], 1.0, panel)
        for column in range(table.width):
            store(work, (_TILE + column) * lanes, spread(number(0)))
        for centre in range(0, len(centres), _TILE):
            count = min(_TILE, len(centres) - centre)
            if Z.is_dense:
                _dense_distances(panel, Z, centres[centre : centre + count], manhattan, work)
            else:
                _sparse_distances(panel, Z, centres[centre : centre + count], norms, work)
            for j in range(count):
                store(work, j * lanes, decay(load(work, j * lanes), spread(number(gamma))))
            if table.width:
                _accumulate(work, table, centre, count)
            elif filled == lanes:
                for j in range(count):
                    store(out, (centre + j) * out.shape[1] + first, load(work, j * lanes))
            else:
                for j in range(count):
                    for lane in range(filled):
                        out[centre + j, first + lane] = work[j * lanes + lane]
        for lane in range(filled):
            for column in range(table.width):
                out[first + lane, column] = work[(_TILE + column) * lanes + lane]
        if not X.is_dense:
            _transpose(X, rows[first : first + filled], 0.0, panel)
