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
    exponential,
    registers,
    store,
    vectors,
)
from svmqp._compiled.rows import FlatMatrix, as_flat, constant
from svmqp._compiled.threads import TASK_WORK, run_all, spans
from svmqp._linalg.arrays import Array, Matrix, squared_norms

_TILE = 48  # centres whose values fit in the processor's cache beside the panel
_EXP_COST = 24  # multiply-adds
_ENOUGH_TASKS = 12  # for the threads to finish at about the same time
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
        self.operands = Operands(rows, flat, norms, gamma, manhattan, degree, coef0)
        self._dtype, self._lanes = dtype, WIDTH * 8 // norms.itemsize
        self._row_length = len(flat.values) / max(len(norms), 1)

    def product(self, rows: Array, centres: Array, coefficients: Matrix) -> Array:
        """K[rows, centres] @ coefficients, for a vector or a dense or sparse matrix of coefficients."""
        table = coefficients.tocsr() if sp.issparse(coefficients) else np.atleast_2d(coefficients.T).T
        out = np.empty((len(rows), table.shape[1]), self._dtype)
        self._run(rows, centres, as_flat(table, self._dtype), out)
        return out.reshape(len(rows), *coefficients.shape[1:])

    def columns(self, rows: Array, centres: Array, out: Array) -> None:
        """Write K[rows, centre j] into the start of row j of the contiguous array `out`."""
        self._run(rows, centres, no_table(self._dtype), out)

    def square(self, rows: Array, out: Array) -> None:
        """`columns(rows, rows, out)`, where X is the centres too."""
        self._run(rows, rows, no_table(self._dtype), out, self._row_length >= _MIRRORED_WIDTH)

    def scratch(self, table_width: int = 0) -> Array:
        """The vectors that one thread needs: the tile, the totals of the products, and the panel."""
        return aligned(_TILE + table_width + self.operands.X.width + 1, self._lanes, dtype=self._dtype)

    def _run(
        self, rows: Array, centres: Array, table: FlatMatrix, out: Array, is_mirrored: bool = False
    ) -> None:
        rows, centres = constant(rows, np.int64), constant(centres, np.int64)

        def run(span: slice) -> None:
            wanted = centres[: span.stop] if is_mirrored else centres
            evaluate(
                self.operands, rows, span.start, span.stop, wanted, table, self.scratch(table.width), out
            )
            if is_mirrored:
                _mirror(span.start, span.stop, out)

        # Vector instructions do several multiply-adds at once, and each task has to clear a panel.
        work_each = (len(centres) * (self._row_length + _EXP_COST) + len(table.values)) * out.itemsize / 64
        # Rows do not affect each other, so tasks may be longer where there are enough to share out.
        work_each /= min(max(len(rows) * work_each / (_ENOUGH_TASKS * TASK_WORK), 1), _LONGEST_TASK)
        if is_mirrored:  # short, as each computes the whole of its own square
            work_each = max(work_each, TASK_WORK / 128)
        run_all(run, spans(len(rows), work_each, self._lanes * (1 + self.operands.X.width // 4096))[::-1])


@cache
def no_table(dtype: Any) -> FlatMatrix:
    return as_flat(np.empty((0, 0)), dtype)


@inner
def _transpose(X: FlatMatrix, rows: Array, factor: float, panel: Array) -> None:
    """Write `factor` times these rows down the lanes of the panel, and their squared norms last."""
    for lane, row in enumerate(rows):
        start, total = X.starts[row], 0.0
        for p in range(start, X.starts[row + 1]):
            value = factor * at(X.values, p)
            panel[p - start if X.is_dense else at(X.columns, p), lane] = value
            total += value * value
        panel[X.width, lane] = total


@inner
def _dense_sums(operands: Operands, centres: Array, panel: Array, tile: Any) -> None:
    Z = operands.Z
    for j in range(0, len(centres), TOGETHER):
        sums = registers(panel)
        for k in range(Z.width):
            x = vectors(panel)[k]
            for t in range(TOGETHER):
                z = at(Z.values, at(centres, min(j + t, len(centres) - 1)) * Z.width + k)
                if operands.degree:
                    sums[t] += x * z
                elif operands.manhattan:
                    sums[t] += absolute(x - z)
                else:
                    sums[t] += (x - z) * (x - z)
        for t in range(TOGETHER):
            tile[j + t] = sums[t]


@inner
def _sparse_sums(operands: Operands, centres: Array, panel: Array, tile: Any) -> None:
    Z, columns = operands.Z, vectors(panel)
    for j in range(len(centres)):
        centre, total = at(centres, j), registers(panel)[0]
        for p in range(at(Z.starts, centre), at(Z.starts, centre + 1)):
            total += columns[at(Z.columns, p)] * at(Z.values, p)
        if not operands.degree:  # round-off can make this distance negative
            total = absolute(columns[Z.width] + at(operands.norms, centre) - total * 2.0)
        tile[j] = total


@inner
def _power(base: Any, degree: int) -> Any:
    result, degree = base, degree - 1
    while degree:
        if degree & 1:
            result *= base
        base, degree = base * base, degree >> 1
    return result


@loop
def _mirror(start: int, stop: int, out: Array) -> None:
    """Fill these rows up to column `start`, from the columns above them."""
    for corner in range(0, start, 16):
        for i in range(start, stop):
            row = out[i, corner : min(corner + 16, start)]
            for j in range(len(row)):
                row[j] = at(out, (corner + j) * out.shape[1] + i)


@inner
def _accumulate(work: Array, table: FlatMatrix, first: int, count: int) -> None:
    """Add the tile times its coefficients to the totals. Summing each tile apart keeps round-off small."""
    tile, totals = vectors(work), vectors(work[_TILE:])
    if table.is_dense:
        for column in range(table.width):
            sums, start = registers(work), first * table.width + column
            for j in range(0, count, 2):  # two shorter chains lose fewer digits, and run side by side
                sums[0] += tile[j] * at(table.values, start + j * table.width)
                if j + 1 < count:
                    sums[1] += tile[j + 1] * at(table.values, start + (j + 1) * table.width)
            totals[column] += sums[0] + sums[1]
        return
    for j in range(count):
        entries = tile[j]
        for p in range(table.starts[first + j], table.starts[first + j + 1]):
            totals[at(table.columns, p)] += entries * at(table.values, p)


@loop
def evaluate(
    operands: Operands,
    rows: Array,
    start: int,
    stop: int,
    centres: Array,
    table: FlatMatrix,
    work: Array,
    out: Any,
) -> None:
    """For rows `start` to `stop`: their products with the table, or without one their entries."""
    X, Z, _, gamma, _, degree, coef0 = operands
    tile, lanes = vectors(work), work.shape[1]
    totals, panel = work[_TILE : _TILE + table.width], work[_TILE + table.width :]
    panel[:] = 0
    for first in range(start, stop, lanes):
        own = rows[first : min(first + lanes, stop)]
        if X.is_dense and Z.is_dense:  # no norms are needed, and a whole vector is written at a time
            for k in range(X.width):
                for lane in range(len(own)):
                    panel[k, lane] = at(X.values, own[lane] * X.width + k)
        else:
            _transpose(X, own, 1.0, panel)
        totals[:] = 0
        for centre in range(0, len(centres), _TILE):
            some = centres[centre : centre + _TILE]
            if Z.is_dense:
                _dense_sums(operands, some, panel, tile)
            else:
                _sparse_sums(operands, some, panel, tile)
            if degree:
                for j in range(len(some)):
                    tile[j] = _power(tile[j] * gamma + coef0, degree)
            else:
                for j in range(len(some)):
                    tile[j] = exponential(tile[j] * -gamma)
            if table.width:
                _accumulate(work, table, centre, len(some))
                continue
            for j in range(len(some)):
                if len(own) == lanes:
                    store(out[centre + j], first, tile[j])
                else:
                    for lane in range(len(own)):
                        out[centre + j, first + lane] = work[j, lane]
        for lane in range(len(own)):
            for column in range(table.width):
                out[first + lane, column] = totals[column, lane]
        if not X.is_dense:
            _transpose(X, own, 0.0, panel)
