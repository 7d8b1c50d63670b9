"""exp(−gamma · distance) between rows and centres, a tile at a time, without leaving the processor's cache.

`WIDTH` rows are transposed into a panel, so that one vector instruction serves all of them. Dense centres are
subtracted from the rows, which loses no digits. Sparse centres use ‖x‖² + ‖z‖² − 2xᵀz.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array, Matrix, stored_width
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import WIDTH, absolute, aligned, at, decay, load, multiply_add, spread, store
from svmqp._compiled.rows import Rows, as_rows, constant, squared_norms
from svmqp._compiled.threads import run_all, spans

_TILE = 48  # centres; a multiple of the three that are taken at once


def radial_product(X: Matrix, centres: Matrix, gamma: float, manhattan: bool, coefficients: Matrix) -> Array:
    """K(X, centres) @ coefficients, for a vector or a dense or sparse matrix of coefficients."""
    table = (
        sp.csr_array(coefficients)
        if sp.issparse(coefficients)
        else coefficients.reshape(len(coefficients), -1)
    )
    out = np.empty((X.shape[0], table.shape[1]))
    _run(X, centres, gamma, manhattan, as_rows(table), out)
    return out.reshape(X.shape[0], *coefficients.shape[1:])


def radial_columns(X: Matrix, centres: Matrix, gamma: float, manhattan: bool, out: Array) -> None:
    """Write K(X, centre j) into the start of row j of the contiguous array `out`."""
    _run(X, centres, gamma, manhattan, _NO_TABLE, out)


_NO_TABLE = as_rows(np.empty((0, 0)))


def _run(X: Matrix, centres: Matrix, gamma: float, manhattan: bool, table: Rows, out: Array) -> None:
    rows, others = as_rows(X), as_rows(centres)
    norms = np.empty(centres.shape[0])
    if not others.is_dense:
        squared_norms(others, norms)
    norms = constant(norms)

    def run(span: tuple[int, int]) -> None:
        panel = aligned((rows.width + 1) * WIDTH, np.zeros)
        work = aligned((_TILE + table.width) * WIDTH)
        _evaluate(rows, *span, others, norms, gamma, manhattan, table, panel, work, out)

    # Vector instructions do several multiply-adds at once, and each task has to clear a panel.
    work_each = (centres.shape[0] * (stored_width(centres) + 24) + len(table.values)) / 8
    run_all(run, spans(X.shape[0], work_each, WIDTH * (1 + rows.width // 4096)))


@inner
def _transpose(rows: Rows, first: int, count: int, factor: float, panel: Array) -> None:
    """Write `factor` times these rows down the lanes of the panel, and their squared norms last."""
    for lane in range(count):
        start, total = rows.starts[first + lane], 0.0
        for p in range(start, rows.starts[first + lane + 1]):
            column = p - start if rows.is_dense else np.int64(at(rows.columns, p))
            value = factor * at(rows.values, p)
            panel[column * WIDTH + lane] = value
            total += value * value
        panel[rows.width * WIDTH + lane] = total


@inner
def _dense_distances(
    panel: Array, centres: Rows, first: int, count: int, manhattan: bool, tile: Array
) -> None:
    values, width, last = centres.values, centres.width, first + count - 1
    for j in range(0, count, 3):
        p, q, r = (first + j) * width, min(first + j + 1, last) * width, min(first + j + 2, last) * width
        a = b = c = spread(0.0)
        for k in range(width):
            x = load(panel, k * WIDTH)
            u, v, w = (
                x - spread(at(values, p + k)),
                x - spread(at(values, q + k)),
                x - spread(at(values, r + k)),
            )
            if manhattan:
                a, b, c = a + absolute(u), b + absolute(v), c + absolute(w)
            else:
                a, b, c = multiply_add(u, u, a), multiply_add(v, v, b), multiply_add(w, w, c)
        store(tile, j * WIDTH, a)
        store(tile, (j + 1) * WIDTH, b)
        store(tile, (j + 2) * WIDTH, c)


@inner
def _sparse_distances(panel: Array, centres: Rows, norms: Array, first: int, count: int, tile: Array) -> None:
    row_norms = load(panel, centres.width * WIDTH)
    for j in range(first, first + count):
        product = spread(0.0)
        for p in range(centres.starts[j], centres.starts[j + 1]):
            column = load(panel, np.int64(at(centres.columns, p)) * WIDTH)
            product = multiply_add(column, spread(at(centres.values, p)), product)
        store(tile, (j - first) * WIDTH, multiply_add(product, spread(-2.0), row_norms + spread(norms[j])))


@inner
def _accumulate(work: Array, table: Rows, first: int, count: int) -> None:
    """Add the tile times its coefficients to the totals. Summing each tile apart keeps round-off small."""
    totals = _TILE * WIDTH
    if table.is_dense:
        for column in range(table.width):
            total = spread(0.0)
            for j in range(count):
                coefficient = spread(at(table.values, (first + j) * table.width + column))
                total = multiply_add(load(work, j * WIDTH), coefficient, total)
            store(work, totals + column * WIDTH, load(work, totals + column * WIDTH) + total)
        return
    for j in range(count):
        entries = load(work, j * WIDTH)
        for p in range(table.starts[first + j], table.starts[first + j + 1]):
            place = totals + np.int64(at(table.columns, p)) * WIDTH
            store(work, place, multiply_add(entries, spread(at(table.values, p)), load(work, place)))


@loop
def _evaluate(
    rows: Rows,
    start: int,
    stop: int,
    centres: Rows,
    norms: Array,
    gamma: float,
    manhattan: bool,
    table: Rows,
    panel: Array,
    work: Array,
    out: Any,
) -> None:
    for first in range(start, stop, WIDTH):
        lanes = min(WIDTH, stop - first)
        _transpose(rows, first, lanes, 1.0, panel)
        for column in range(table.width):
            store(work, (_TILE + column) * WIDTH, spread(0.0))
        for centre in range(0, len(norms), _TILE):
            count = min(_TILE, len(norms) - centre)
            if centres.is_dense:
                _dense_distances(panel, centres, centre, count, manhattan, work)
            else:
                _sparse_distances(panel, centres, norms, centre, count, work)
            for j in range(count):
                store(work, j * WIDTH, decay(load(work, j * WIDTH) * spread(-gamma)))
            if table.width:
                _accumulate(work, table, centre, count)
            elif lanes == WIDTH:
                for j in range(count):
                    store(out, (centre + j) * out.shape[1] + first, load(work, j * WIDTH))
            else:
                for j in range(count):
                    for lane in range(lanes):
                        out[centre + j, first + lane] = work[j * WIDTH + lane]
        for lane in range(lanes):
            for column in range(table.width):
                out[first + lane, column] = work[(_TILE + column) * WIDTH + lane]
        if not rows.is_dense:
            _transpose(rows, first, lanes, 0.0, panel)
