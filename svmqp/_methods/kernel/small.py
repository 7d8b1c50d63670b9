"""The kernel engine's rounds for a problem of up to a few thousand rows, in one compiled call.

Rounds that Python drives cost more than such a problem's arithmetic, and hold the GIL. Here the block only
grows, and rows are swapped so that it is always the first `size` of them. Its matrix is then a corner of the
columns that have been computed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmqp._compiled.cholesky import LARGEST_RIDGE, RIDGE_GROWTH, eliminate, fill, least_ridge
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, WIDTH, aligned, at, ranked
from svmqp._compiled.rows import FlatMatrix, constant
from svmqp._compiled.tiles import Operands, Tiles, evaluate, no_table
from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import EPS, Array
from svmqp._methods.conditions import AIM, Box, is_free, kkt_violations, row_gaps
from svmqp._methods.kernel.active_set import BROKEN, SOLVED, STUCK, WORK_ROWS, describe, rounds
from svmqp._methods.kernel.block import newton_is_due
from svmqp._methods.kernel.columns import DEFAULT_CACHE_MB
from svmqp._methods.kernel.smo import smo

_MOST_WORK = 4e8  # entries visited, in a fraction of a second. The rounds in Python go on from there
_NEWCOMERS = 16  # on each side in a round, and a tenth of the block
_REDUCTION = 8  # of the worst violation, while rows outside the block keep upsetting it
_PATIENCE = 2  # exact solves that bring no new row, after which only round-off is left
_NO_MATRIX = constant(np.empty((0, 0)))

# The rows of `Room.table`, which are swapped together.
_TARGET, _LOWER, _UPPER, _KAPPA, _BETA, _GRADIENT, _VIOLATION, _DIAGONAL, _SPARE, _TABLE_ROWS = range(10)
_POINT, _PLACE, _ORDER = range(3)


class Room(NamedTuple):
    """The arrays of one thread. The read-only ones are views of the others, typed as the loops expect."""

    table: Array
    indices: Array
    columns: Array
    factor: Array
    work: Array
    factor_panel: Array
    panel: Array
    tile: Array
    box: Box
    points: Array
    matrix: Array


def solve_each(
    form: RowForm,
    points: Array,
    ends: Array,
    source: Array | Tiles,
    start: Array,
    tol: float,
    cache_mb: float | None,
) -> tuple[Array, Array]:
    """β for all terms, and each problem's w₀. Problem k has the terms from ends[k] to ends[k + 1].

    A term reads its entry of `points`, whose kernel is a stored matrix or is compiled. `start` may be any β.
    """
    tiles = source if isinstance(source, Tiles) else Tiles(_NO_MATRIX, _NO_MATRIX, 1.0)
    stored = _NO_MATRIX if isinstance(source, Tiles) else constant(source)
    stride = -(-int(np.diff(ends).max()) // 8) * 8
    table, indices = aligned(_TABLE_ROWS * stride).reshape(-1, stride), np.empty((3, stride), np.int64)
    # Each thread's columns and factor get half of the cache, and are only paid for where they are written.
    capacity = min(stride, int(min(cache_mb or DEFAULT_CACHE_MB, DEFAULT_CACHE_MB) * 2**20 / 24 / stride))
    columns, fixed = aligned(capacity * stride).reshape(capacity, stride), constant(table)
    box = Box(fixed[_LOWER], fixed[_UPPER], fixed[_KAPPA], float(form.epsilon), bool(form.intercept))
    factoring = (
        np.empty(capacity * (capacity + 1) // 2),
        np.empty((WORK_ROWS, stride)),
        aligned(stride * WIDTH),
    )
    views = box, constant(indices[_POINT], np.int64), constant(columns)
    panel, tile = tiles.scratch()
    room = Room(table, indices, columns, *factoring, panel, tile, *views)
    given = np.array([form.target, form.lower, form.upper, form.kappa, start])
    points, kernel = constant(points, np.int64), (stored, tiles.operands, no_table(np.float64))
    bounds = zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True)
    intercepts = [_solve(given, points, first, last, *kernel, tol, room) for first, last in bounds]
    return given[_BETA], np.array(intercepts)


def is_compiled() -> bool:
    """In this process, or on disk."""
    return bool(_solve.signatures) or _solve.is_stored()


@loop
def _solve(
    given: Array,
    points: Array,
    first: int,
    last: int,
    stored: Array,
    operands: Operands,
    no_table: FlatMatrix,
    tol: float,
    room: Room,
) -> float:
    table, box, count = room.table, room.box, last - first
    y, beta = table[_TARGET], table[_BETA][:count]
    scale, size, wanted = 0.0, 0, 0
    for i in range(count):
        for row in range(_BETA + 1):
            table[row, i] = given[row, first + i]
        room.indices[_POINT, i], room.indices[_PLACE, i] = points[first + i], first + i
        scale = max(scale, abs(y[i]))
    _make_feasible(box, beta)
    for i in range(count):
        if beta[i] != 0:
            _swap(room, 0, i, wanted)
            wanted += 1
    width = 0 if len(stored) else len(operands.X.values) // max(len(operands.norms), 1)
    spent, idle, goal, w0 = 0.0, 0, math.inf, 0.0
    while wanted <= len(room.columns):
        _fetch(stored, operands, no_table, room, size, wanted, count)
        spent, size = spent + (wanted - size) * count * (1 + width / 8), wanted
        if goal < math.inf:
            spent += _solve_block(room, size, goal, _MOST_WORK - spent)
        w0, worst, gap = _review(room, size, count)
        spent += size * count / 4
        if gap <= AIM * tol or worst <= 4 * EPS * scale or not (spent < _MOST_WORK and worst < math.inf):
            break
        wanted = _admit(room, size, count, w0)
        # A small gap leaves small violations. With an eighth to spare, a few newcomers rarely undo it.
        exact = max(worst * AIM * tol / gap / 8, 4 * EPS * scale)
        is_last = size > 0 and wanted - size < _NEWCOMERS + size // 32
        goal = exact if is_last else max(exact, worst / _REDUCTION)
        idle = idle + 1 if wanted == size else 0
        if idle > _PATIENCE:
            break
    for i in range(count):
        given[_BETA, room.indices[_PLACE, i]] = beta[i]
    return w0


@inner
def _make_feasible(box: Box, beta: Array) -> None:
    """Clip, and take the imbalance from free rows first, so that the others stay on their bounds."""
    excess = size = 0.0
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], box.lower[i]), box.upper[i])
        excess, size = excess + beta[i], size + abs(beta[i])
    for takes_bounded in range(2 if box.intercept and abs(excess) > EPS * size else 0):
        for i in range(len(beta)):
            if beta[i] * excess > 0 and (takes_bounded or box.lower[i] < beta[i] < box.upper[i]):
                taken = beta[i] if abs(beta[i]) < abs(excess) else excess
                beta[i], excess = beta[i] - taken, excess - taken


@inner
def _swap(room: Room, size: int, i: int, j: int) -> None:
    table, indices, columns = room.table, room.indices, room.columns
    for k in range(_VIOLATION + 1):
        table[k, i], table[k, j] = table[k, j], table[k, i]
    for k in range(_PLACE + 1):
        indices[k, i], indices[k, j] = indices[k, j], indices[k, i]
    for k in range(size):
        columns[k, i], columns[k, j] = columns[k, j], columns[k, i]


@inner
def _fetch(
    stored: Array, operands: Operands, no_table: FlatMatrix, room: Room, first: int, last: int, count: int
) -> None:
    points, columns = room.points, room.columns
    if last > first and not len(stored):
        new = points[first:last]
        evaluate(operands, points, np.int64(0), count, new, no_table, room.panel, room.tile, columns[first:])
    for j in range(first, last):
        column, start = columns[j], points[j] * len(stored)
        for i in range(count if len(stored) else 0):
            column[i] = at(stored, start + at(points, i))
        room.table[_DIAGONAL, j] = column[j] + room.box.kappa[j]


@inner
def _review(room: Room, size: int, count: int) -> tuple[float, float, float]:
    """Compute every row's gradient and violation afresh. Returns w₀, the worst violation and the gap."""
    table, box = room.table, room.box
    y, beta, gradient, residuals = table[_TARGET], table[_BETA][:count], table[_GRADIENT], table[_SPARE]
    for i in range(count):
        residuals[i] = y[i]
    for j in range(size):
        coefficient, start = beta[j], j * room.columns.shape[1]
        for i in range(count if coefficient != 0 else 0):
            residuals[i] -= coefficient * at(room.columns, start + i)
    dual = 0.0
    for i in range(count):
        gradient[i] = residuals[i] - box.kappa[i] * beta[i]
        dual += beta[i] * (y[i] + gradient[i]) / 2 - box.epsilon * abs(beta[i])
    w0, worst = kkt_violations(box, beta, gradient, table[_VIOLATION])
    for i in range(count):
        residuals[i] -= w0
    difference = max(row_gaps(box, beta, residuals), 0.0)
    return w0, worst, difference / (dual + difference) if dual > 0 and difference < math.inf else 1.0


@inner
def _admit(room: Room, size: int, count: int, w0: float) -> int:
    """Swap in the worst violators on each side, and as many near misses. Returns the block's new size."""
    table, wanted = room.table, size
    violations, merits = table[_VIOLATION], table[_SPARE]
    for sign in range(-1, 2, 2):
        violators = 0
        for i in range(wanted, count):
            # A row on a bound has one way to go, and any other goes where its gradient points.
            is_at_top = table[_BETA, i] >= room.box.upper[i]
            rises = not is_at_top and (table[_BETA, i] <= room.box.lower[i] or table[_GRADIENT, i] > w0)
            merits[i] = violations[i] if rises == (sign > 0) else -math.inf
            violators += merits[i] > 0
        for _ in range(min(_NEWCOMERS + size // 10, 2 * violators, count - wanted)):
            best, rest = LOWEST_RANK, merits[wanted:count]
            for i in range(len(rest)):
                best = max(best, ranked(rest[i], i))
            row = wanted + (best & INDEX_BITS)
            if merits[row] == -math.inf:
                break
            _swap(room, size, row, wanted)
            merits[row], wanted = merits[wanted], wanted + 1
    return wanted


@inner
def _solve_block(room: Room, size: int, goal: float, allowance: float) -> float:
    """As `block.solve_block` does. Returns the work spent."""
    table, box = room.table, room.box
    beta, gradient = table[_BETA][:size], table[_GRADIENT]
    steps, taken, worst = 16 + size // 4, 0, math.inf
    while taken * size < allowance:
        free, changed = smo(room.matrix, table[_DIAGONAL], box, beta, gradient, goal, steps, room.work)
        taken += steps
        previous, worst = worst, kkt_violations(box, beta, gradient, table[_SPARE])[1]
        if not worst > goal:
            break
        if newton_is_due(size, free, changed, steps, taken, previous, worst, goal, 0.0):
            return taken * size + _finish(room, size, goal, allowance)
        steps = max(steps, taken // 3)
    return 1.0 * taken * size


@inner
def _finish(room: Room, size: int, goal: float, allowance: float) -> float:
    """As `active_set.finish` does. Returns the work spent."""
    box, matrix, L, order, work = room.box, room.matrix, room.factor, room.indices[_ORDER], room.work
    beta, gradient, zero = room.table[_BETA][:size], room.table[_GRADIENT], np.int64(0)
    shift = 0.0
    for i in range(size if box.intercept else 0):
        shift += matrix[i, i] / size
    shift = 1.0 if box.intercept and not shift > 0 else shift
    status, ridge, spent, count = BROKEN, least_ridge(size), 0.0, zero
    while status not in (SOLVED, STUCK) and spent < allowance and ridge < LARGEST_RIDGE:
        if status == BROKEN:
            count = zero
            for i in range(size):
                order[count] = i
                count += is_free(beta[i], box.lower[i], box.upper[i], box.epsilon)
            fill(L, matrix, order, zero, count, shift, box.kappa, ridge)
            spent += count**3 / 64
            if not eliminate(L, zero, count, zero, count, ridge, room.factor_panel):
                ridge *= RIDGE_GROWTH
                continue
            describe(box, beta, gradient, 0.0, order, zero, count, work)
        status, count, steps = rounds(
            matrix, box, beta, gradient, goal, L, size, ridge, shift, order, count, work
        )
        spent += (steps + 1) * (count * count + 16 * size)
        ridge *= RIDGE_GROWTH if status == BROKEN else 1
    return spent
