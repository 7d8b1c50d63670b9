"""A kernel between rows and centres, a tile at a time, without leaving the processor's cache.

A few rows are transposed into a panel, so that one vector instruction serves all of them, and several centres
share each pass over it, as in a matrix product. For a distance, dense centres are subtracted from the rows,
which loses no digits. Sparse centres use ‖x‖² + ‖z‖² − 2xᵀz.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import (
    TOGETHER,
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
from svmqp._compiled.rows import FlatMatrix, as_flat, constant
from svmqp._compiled.threads import TASK_WORK, run_all, spans, thread_count
from svmqp._linalg.arrays import Array, Matrix, squared_norms

_TILE = 48  # centres whose values fit in the processor's cache beside the panel
_EXP_COST = 24  # multiply-adds
_TASKS_PER_THREAD = 3  # enough for the threads to finish at about the same time
_LONGEST_TASK = 8  # times `TASK_WORK`, so that Ctrl-C still acts at once
_MIRRORED_WIDTH = 32  # from here on, copying an entry across the diagonal is quicker than computing it


class Operands(NamedTuple):
    """All that `evaluate` reads. `norms` are those of sparse centres."""

    X: FlatMatrix
    Z: FlatMatrix
    norms: Array
    gamma: float
    manhattan: bool
    degree: int  # 0 for exp(−gamma · distance), and otherwise (gamma · xᵀz + coef0)^degree
    coef0: float


class Tiles:
    """The kernel between chosen rows of X and chosen centres, without a copy of either."""

    def __init__(
        self,
        X: Matrix,
        centres: Matrix,
        gamma: float,
        manhattan: bool = False,
        degree: int = 0,
        coef0: float = 0.0,
        dtype: Any = np.float64,
    ) -> None:
        rows = as_flat(X, dtype)
        flat = rows if centres is X else as_flat(centres, dtype)
        norms = np.empty(len(centres), dtype) if flat.is_dense else squared_norms(centres).astype(dtype)
        self.operands, self._dtype = Operands(rows, flat, norms, gamma, manhattan, degree, coef0), dtype

    def product(self, rows: Array, centres: Array, coefficients: Matrix) -> Array:
        """K[rows, centres] @ coefficients, for a vector or a dense or sparse matrix of coefficients."""
        is_sparse = sp.issparse(coefficients)
        table = sp.csr_array(coefficients) if is_sparse else coefficients.reshape(len(coefficients), -1)
        out = np.empty((len(rows), table.shape[1]), self._dtype)
        self._run(rows, centres, as_flat(table, self._dtype), out)
        return out.reshape(len(rows), *coefficients.shape[1:])

    def columns(self, rows: Array, centres: Array, out: Array) -> None:
        """Write K[rows, centre j] into the start of row j of the contiguous array `out`."""
        self._run(rows, centres, no_table(self._dtype), out)

    def square(self, rows: Array, out: Array) -> None:
        """`columns(rows, rows, out)`, where X is the centres too."""
        Z = self.operands.Z
        is_dear = len(Z.values) >= _MIRRORED_WIDTH * len(self.operands.norms)
        self._run(rows, rows, no_table(self._dtype), out, is_mirrored=is_dear)

    def scratch(self, table_width: int = 0) -> tuple[Array, Array]:
        """The panel and the work array that one thread needs."""
        lanes = WIDTH * 8 // np.dtype(self._dtype).itemsize
        sizes = self.operands.X.width + 1, _TILE + table_width
        panel, work = (aligned(size * lanes, np.empty, self._dtype) for size in sizes)
        return panel, work

    def _run(
        self, rows: Array, centres: Array, table: FlatMatrix, out: Array, is_mirrored: bool = False
    ) -> None:
        (X, Z, norms, *_), lanes = self.operands, WIDTH * 8 // out.itemsize
        rows, centres = constant(rows, np.int64), constant(centres, np.int64)

        def run(span: tuple[int, int]) -> None:
            wanted = centres[: span[1]] if is_mirrored else centres
            evaluate(self.operands, rows, *span, wanted, table, *self.scratch(table.width), out)
            if is_mirrored:
                _mirror(*span, out)

        # Vector instructions do several multiply-adds at once, and each task has to clear a panel.
        stored = len(Z.values) / max(len(norms), 1)
        work_each = (len(centres) * (stored + _EXP_COST) + len(table.values)) * out.itemsize / 64
        # Rows do not affect each other, so tasks may be longer where there are enough to share out.
        if (tasks := len(rows) * work_each / TASK_WORK) > _TASKS_PER_THREAD:
            work_each /= min(max(tasks / (_TASKS_PER_THREAD * thread_count()), 1), _LONGEST_TASK)
        if is_mirrored:  # short, as each computes the whole of its own square
            work_each = max(work_each, TASK_WORK / 128)
        run_all(run, spans(len(rows), work_each, lanes * (1 + X.width // 4096))[::-1])


@cache
def no_table(dtype: Any) -> FlatMatrix:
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
def _transpose_dense(X: FlatMatrix, rows: Array, panel: Array) -> None:
    """The same without the norms. Four rows go together, so that each store is to a line already fetched."""
    lanes, width, last = lanes_of(panel), X.width, len(rows) - 1
    for lane in range(0, len(rows), 4):
        p, q = at(rows, lane) * width, at(rows, min(lane + 1, last)) * width
        r, s = at(rows, min(lane + 2, last)) * width, at(rows, min(lane + 3, last)) * width
        for k in range(width):
            place = np.uint64(k * lanes + lane)
            a, b, c, d = at(X.values, p + k), at(X.values, q + k), at(X.values, r + k), at(X.values, s + k)
            panel[place], panel[place + np.uint64(1)] = a, b
            panel[place + np.uint64(2)], panel[place + np.uint64(3)] = c, d


@inner
def _add(total: Any, x: Any, entry: float, manhattan: bool, is_product: bool) -> Any:
    if is_product:
        return multiply_add(x, spread(entry), total)
    difference = x - spread(entry)
    return total + absolute(difference) if manhattan else multiply_add(difference, difference, total)


@inner
def _dense_sums(
    panel: Array, Z: FlatMatrix, centres: Array, manhattan: bool, is_product: bool, tile: Array
) -> None:
    width, lanes, last = Z.width, lanes_of(panel), len(centres) - 1
    for j in range(0, len(centres), TOGETHER):
        p, q = at(centres, j) * width, at(centres, min(j + 1, last)) * width
        r, s = at(centres, min(j + 2, last)) * width, at(centres, min(j + 3, last)) * width
        a = b = c = d = spread(panel.dtype.type(0))
        for k in range(width):
            x = load(panel, k * lanes)
            a = _add(a, x, at(Z.values, p + k), manhattan, is_product)
            b = _add(b, x, at(Z.values, q + k), manhattan, is_product)
            if TOGETHER == 4:
                c = _add(c, x, at(Z.values, r + k), manhattan, is_product)
                d = _add(d, x, at(Z.values, s + k), manhattan, is_product)
        store(tile, j * lanes, a)
        store(tile, (j + 1) * lanes, b)
        if TOGETHER == 4:
            store(tile, (j + 2) * lanes, c)
            store(tile, (j + 3) * lanes, d)


@inner
def _sparse_sums(
    panel: Array, Z: FlatMatrix, centres: Array, norms: Array, is_product: bool, tile: Array
) -> None:
    number, lanes = panel.dtype.type, lanes_of(panel)
    row_norms = load(panel, Z.width * lanes)
    for j in range(len(centres)):
        centre, total = at(centres, j), spread(number(0))
        for p in range(at(Z.starts, centre), at(Z.starts, centre + 1)):
            column = load(panel, np.int64(at(Z.columns, p)) * lanes)
            total = multiply_add(column, spread(at(Z.values, p)), total)
        if not is_product:
            total = multiply_add(total, spread(number(-2)), row_norms + spread(at(norms, centre)))
        store(tile, j * lanes, total)


@inner
def _power(base: Any, degree: int) -> Any:
    result, degree = base, degree - 1
    while degree:
        if degree & 1:
            result = result * base
        base, degree = base * base, degree >> 1
    return result


@loop
def _mirror(start: int, stop: int, out: Array) -> None:
    """Fill these rows up to column `start`, from the columns above them."""
    stride = out.shape[1]
    for corner in range(0, start, 16):
        for i in range(start, stop):
            row = out[i, corner : min(corner + 16, start)]
            for j in range(len(row)):
                row[j] = at(out, (corner + j) * stride + i)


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
def evaluate(
    operands: Operands,
    rows: Array,
    start: int,
    stop: int,
    centres: Array,
    table: FlatMatrix,
    panel: Array,
    work: Array,
    out: Any,
) -> None:
    """For rows `start` to `stop`: their products with the table, or without one their entries."""
    X, Z, norms, gamma, manhattan, degree, coef0 = operands
    number, lanes = panel.dtype.type, lanes_of(panel)
    for column in range(X.width + 1):
        store(panel, column * lanes, spread(number(0)))
    for first in range(start, stop, lanes):
        filled = min(lanes, stop - first)
        if X.is_dense and Z.is_dense:
            _transpose_dense(X, rows[first : first + filled], panel)
        else:
            _transpose(X, rows[first : first + filled], 1.0, panel)
        for column in range(table.width):
            store(work, (_TILE + column) * lanes, spread(number(0)))
        for centre in range(0, len(centres), _TILE):
            count = min(_TILE, len(centres) - centre)
            if Z.is_dense:
                _dense_sums(panel, Z, centres[centre : centre + count], manhattan, degree > 0, work)
            else:
                _sparse_sums(panel, Z, centres[centre : centre + count], norms, degree > 0, work)
            for j in range(count if degree else 0):
                base = multiply_add(load(work, j * lanes), spread(number(gamma)), spread(number(coef0)))
                store(work, j * lanes, _power(base, degree))
            for j in range(0 if degree else count):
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
