"""The kernel engine's rounds for a problem of up to a few thousand rows, in one compiled call.

Rounds that Python drives cost more than such a problem's arithmetic, and hold the GIL. Here the block only
grows, and rows are swapped so that it is always the first `size` of them. Its matrix is then a corner of the
columns that have been computed.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmqp._compiled.cholesky import LARGEST_RIDGE, RIDGE_GROWTH, eliminate, fill, least_ridge
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, WIDTH, aligned, at, ranked
from svmqp._compiled.rows import FlatMatrix, constant
from svmqp._compiled.tiles import Operands, Tiles, evaluate, no_table
from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import EPS, Array
from svmqp._methods.conditions import (
    AIM,
    SECOND,
    Box,
    is_free,
    kkt_violations,
    limits,
    offset_of,
    piece,
    row_gaps,
)
from svmqp._methods.kernel.active_set import (
    BROKEN,
    SOLVED,
    STUCK,
    WORK_ROWS,
    describe,
    rounds,
    update_gradient,
)
from svmqp._methods.kernel.block import newton_is_due
from svmqp._methods.kernel.columns import DEFAULT_CACHE_MB
from svmqp._methods.kernel.smo import smo

_MOST_WORK = 4e8  # entries visited, in a fraction of a second. The rounds in Python go on from there
_NEWCOMERS = 16  # on each side in a round, and a tenth of the block
_REDUCTION = 8  # of the worst violation, while rows outside the block keep upsetting it
_FIRST_REDUCTION = 300  # of a start's, before any row is let in
_MOST_IDLE_ROUNDS = 2  # exact solves that bring no new row, after which only round-off is left
_TIE = 256 * EPS  # of the largest β: what the steps can leave between another and its bound
_NO_MATRIX = constant(np.empty((0, 0)))

# The rows of `Scratch.table`, which are swapped together.
_TARGET, _LOWER, _UPPER, _KAPPA, _EPSILON, _BETA, _SYNCED, _SYNCED_GRADIENT, _GRADIENT, _VIOLATION = range(10)
_DIAGONAL, _SPARE, _TABLE_ROWS = range(10, 13)
_POINT, _PLACE, _ORDER, _CAME_FROM = range(4)


class Scratch(NamedTuple):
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


class SmallEngine:
    """For problems whose kernel is one stored matrix, or is compiled. Threads may share it."""

    def __init__(self, source: Array | Tiles, most_rows: int, cache_mb: float | None) -> None:
        self._tiles = source if isinstance(source, Tiles) else Tiles(_NO_MATRIX, _NO_MATRIX, 1.0)
        self._stored = _NO_MATRIX if isinstance(source, Tiles) else constant(source)
        self._stride = -(-most_rows // 8) * 8
        # A thread's columns and factor get half of the cache, and take memory only where they are written.
        entries = min(cache_mb or DEFAULT_CACHE_MB, DEFAULT_CACHE_MB) * 2**20 / 8 / 3
        self._capacity = min(self._stride, int(entries / self._stride))
        self._spare: list[Scratch] = []  # fresh pages would cost as much as the kernel's values

    def solve(
        self, form: RowForm, points: Array, ends: Array, start: Array, tol: float
    ) -> tuple[Array, Array]:
        """β for all terms, and for each problem the offsets of its two groups, which for one sum are both w₀.

        With two sums, `start` must be feasible. Otherwise it may be any β.

        Problem k has the terms from ends[k] to ends[k + 1], and each term reads its entry of `points`.
        """
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._scratch(form)
        given = np.array(
            [form.target, form.lower, form.upper, form.kappa, np.full(len(form), form.epsilon), start]
        )
        points, kernel = (
            constant(points, np.int64),
            (self._stored, self._tiles.operands, no_table(np.float64)),
        )
        intercepts, size, before = [], 0, points[:0]
        for first, last in pairwise(ends.tolist()):
            own = points[first:last]  # the folds of one problem have the same points, and keep its columns
            kept = size if len(own) == len(before) and (own == before).all() else 0
            *offsets, size = _solve(given, own, first, kept, *kernel, tol, scratch)
            intercepts.append(offsets)
            before = own
        self._spare.append(scratch)
        return given[_BETA], np.array(intercepts)

    def _scratch(self, form: RowForm) -> Scratch:
        stride, capacity = self._stride, self._capacity
        table, indices = aligned(_TABLE_ROWS * stride).reshape(-1, stride), np.empty((4, stride), np.int64)
        columns, fixed = aligned(capacity * stride).reshape(capacity, stride), constant(table)
        box = Box._make((*fixed[_LOWER:_BETA], int(form.intercept)))
        factor, work = np.empty(capacity * (capacity + 1) // 2), np.empty((WORK_ROWS, stride))
        (panel, tile), points = self._tiles.scratch(), constant(indices[_POINT], np.int64)
        views = box, points, constant(columns)
        return Scratch(table, indices, columns, factor, work, aligned(stride * WIDTH), panel, tile, *views)


def is_compiled() -> bool:
    """In this process, or on disk."""
    return bool(_solve.signatures) or _solve.is_stored()


@loop
def _solve(
    given: Array,
    points: Array,
    first: int,
    size: int,
    stored: Array,
    operands: Operands,
    no_table: FlatMatrix,
    tol: float,
    scratch: Scratch,
) -> tuple[float, float, int]:
    """For the terms from `first` on, with `size` columns held. Returns the offsets, and how many are held."""
    table, box, count, places = scratch.table, scratch.box, len(points), scratch.indices[_PLACE]
    y, beta = table[_TARGET], table[_BETA][:count]
    scale, zero = 0.0, np.int64(0)  # a literal 0 would have each part compiled twice
    for i in range(count):
        places[i] = places[i] if size else i
        for row in range(_BETA + 1):
            table[row, i] = given[row, first + places[i]]
        scratch.indices[_POINT, i] = points[places[i]]
        table[_SYNCED, i], table[_SYNCED_GRADIENT, i] = 0.0, y[i]
        scale = max(scale, abs(y[i]))
    _make_feasible(box, beta)
    wanted = size
    for i in range(size, count):
        if beta[i] != 0:
            _swap(scratch, i, wanted)
            wanted += 1
    _swap_columns(scratch, size, wanted)
    width = 0 if len(stored) else len(operands.X.values) // max(len(operands.norms), 1)
    spent, idle, goal, w0, worst = 0.0, 0, math.inf, 0.0, math.inf
    while wanted <= len(scratch.columns):
        if wanted > size and not len(stored):
            new, out = scratch.points[size:wanted], scratch.columns[size:]
            evaluate(operands, scratch.points, zero, count, new, no_table, scratch.panel, scratch.tile, out)
        _gather(stored, scratch, size, wanted, count)
        spent, size = spent + (wanted - size) * count * (1 + width / 8), wanted
        if goal < math.inf:
            work, is_due = _run_smo(scratch, size, goal, _MOST_WORK - spent)
            spent += work + (_finish(scratch, size, goal, _MOST_WORK - spent) if is_due else 0.0)
        _round_to_bounds(box, beta[:size])
        w0, worst, gap = _review(scratch, count)
        spent += size * count / 4
        if gap <= AIM * tol or worst <= 4 * EPS * scale or not (spent < _MOST_WORK and worst < math.inf):
            break
        if goal == math.inf and size > 0:  # most rows that a start upsets are fine once its block is solved
            goal = worst / _FIRST_REDUCTION
            continue
        wanted = _admit(scratch, size, count, w0)
        # A small gap leaves small violations. With an eighth to spare, a few newcomers rarely undo it.
        exact = max(worst * AIM * tol / gap / 8, 4 * EPS * scale)
        is_last = size > 0 and wanted - size < _NEWCOMERS + size // 32
        goal = exact if is_last else max(exact, worst / _REDUCTION)
        idle = idle + 1 if wanted == size else 0
        if idle > _MOST_IDLE_ROUNDS:
            break
    stretch = _stretch(scratch, size, worst, tol)
    for i in range(count):
        given[_BETA, first + places[i]] = stretch * beta[i]
    w1 = offset_of(box, beta, table[_SYNCED_GRADIENT], SECOND, w0)
    return stretch * w0, stretch * w1, size if wanted <= len(scratch.columns) else 0


@inner
def _stretch(scratch: Scratch, size: int, worst: float, tol: float) -> float:
    """A factor that clears every margin, where all are met and a huge C would multiply their round-off."""
    table, box = scratch.table, scratch.box
    total = largest = limit = 0.0
    for i in range(size):
        beta, own = abs(table[_BETA, i]), box.upper[i] - box.lower[i]
        is_margin = abs(table[_TARGET, i]) == 1 and box.lower[i] * box.upper[i] == box.kappa[i] == 0
        if not (is_margin and beta <= own / 2 and box.intercept < 2):
            return 1.0
        total, largest, limit = total + beta, max(largest, table[_DIAGONAL, i]), max(limit, own)
    excess = worst + 4 * EPS * (total * largest + 2)
    return 1 + excess if excess < AIM * tol and limit * size * excess > AIM * tol * total else 1.0


@inner
def _make_feasible(box: Box, beta: Array) -> None:
    """Clip, and take the imbalance from free rows first, so that the others stay on their bounds."""
    excess = size = 0.0
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], box.lower[i]), box.upper[i])
        excess, size = excess + beta[i], size + abs(beta[i])
    for takes_bounded in range(2 if box.intercept == 1 and abs(excess) > EPS * size else 0):
        for i in range(len(beta)):
            if beta[i] * excess > 0 and (takes_bounded or box.lower[i] < beta[i] < box.upper[i]):
                taken = beta[i] if abs(beta[i]) < abs(excess) else excess
                beta[i], excess = beta[i] - taken, excess - taken


@inner
def _round_to_bounds(box: Box, beta: Array) -> None:
    """A row that only round-off keeps free would pin the intercept to one end of its interval."""
    noise = 0.0
    for value in beta:
        noise = max(noise, _TIE * abs(value))
    for i in range(len(beta)):
        floor, ceiling, _ = piece(beta[i], 1.0, *limits(box, i))
        nearest = floor if beta[i] - floor < ceiling - beta[i] else ceiling
        if abs(beta[i] - nearest) <= noise:
            beta[i] = nearest


@inner
def _swap(scratch: Scratch, i: int, j: int) -> None:
    table, indices = scratch.table, scratch.indices
    for k in range(_VIOLATION + 1):
        table[k, i], table[k, j] = table[k, j], table[k, i]
    for k in range(_PLACE + 1):
        indices[k, i], indices[k, j] = indices[k, j], indices[k, i]
    indices[_CAME_FROM, j] = i


@inner
def _gather(stored: Array, scratch: Scratch, first: int, last: int, count: int) -> None:
    """The new columns, if the matrix is stored, and the block's diagonal."""
    points, columns = scratch.points, scratch.columns
    for j in range(first, last):
        column, start = columns[j], points[j] * len(stored)
        for i in range(count if len(stored) else 0):
            column[i] = at(stored, start + at(points, i))
    for j in range(last):
        scratch.table[_DIAGONAL, j] = columns[j, j] + scratch.box.kappa[j]


@inner
def _review(scratch: Scratch, count: int) -> tuple[float, float, float]:
    """Bring every row's gradient and violation up to date. Returns w₀, the worst violation and the gap."""
    table, box = scratch.table, scratch.box
    y, beta, gradient, residuals = table[_TARGET], table[_BETA][:count], table[_GRADIENT], table[_SPARE]
    synced, dual = table[_SYNCED_GRADIENT], 0.0
    update_gradient(scratch.matrix, box.kappa, beta, table[_SYNCED], synced)
    for i in range(count):
        gradient[i] = synced[i]
        dual += beta[i] * (y[i] + gradient[i]) / 2 - box.epsilon[i] * abs(beta[i])
    w0, worst = kkt_violations(box, beta, gradient, table[_VIOLATION])
    for i in range(count):
        residuals[i] = gradient[i] + box.kappa[i] * beta[i] - w0
    difference = max(row_gaps(box, beta, residuals), 0.0)
    return w0, worst, difference / (abs(dual) + difference) if dual and difference < math.inf else 1.0


@inner
def _admit(scratch: Scratch, size: int, count: int, w0: float) -> int:
    """Swap in the worst violators on each side, and as many near misses. Returns the block's new size."""
    table, wanted = scratch.table, size
    violations, merits = table[_VIOLATION], table[_SPARE]
    for sign in range(-1, 2, 2):
        violators = 0
        for i in range(wanted, count):
            # A row on a bound has one way to go, and any other goes where its gradient points.
            is_at_top = table[_BETA, i] >= scratch.box.upper[i]
            rises = not is_at_top and (table[_BETA, i] <= scratch.box.lower[i] or table[_GRADIENT, i] > w0)
            merits[i] = violations[i] if rises == (sign > 0) else -math.inf
            violators += merits[i] > 0
        for _ in range(min(_NEWCOMERS + size // 10, 2 * violators, count - wanted)):
            best, rest = LOWEST_RANK, merits[wanted:count]
            for i in range(len(rest)):
                best = max(best, ranked(rest[i], i))
            row = wanted + (best & INDEX_BITS)
            if merits[row] == -math.inf:
                break
            _swap(scratch, row, wanted)
            merits[row], wanted = merits[wanted], wanted + 1
    _swap_columns(scratch, size, wanted)
    return wanted


@inner
def _swap_columns(scratch: Scratch, size: int, wanted: int) -> None:
    """Repeat the latest swaps in each column, while it is in the processor's cache."""
    sources = scratch.indices[_CAME_FROM]
    for k in range(size):
        column = scratch.columns[k]
        for j in range(np.uint64(size), np.uint64(wanted)):
            source = np.uint64(sources[j])
            column[source], column[j] = column[j], column[source]


@inner
def _run_smo(scratch: Scratch, size: int, goal: float, allowance: float) -> tuple[float, bool]:
    """As `block.solve_block` does. Returns the work spent, and whether Newton's method is due."""
    table, box = scratch.table, scratch.box
    beta, gradient = table[_BETA][:size], table[_GRADIENT]
    steps, taken, worst = 16 + size // 4, 0, math.inf
    while taken * size < allowance:
        free, changed = smo(scratch.matrix, table[_DIAGONAL], box, beta, gradient, goal, steps, scratch.work)
        taken += steps
        previous, worst = worst, kkt_violations(box, beta, gradient, table[_SPARE])[1]
        if not worst > goal:
            break
        if newton_is_due(size, free, changed, steps, taken, previous, worst, goal, 0.0):
            return 1.0 * taken * size, True
        steps = max(steps, taken // 3)
    return 1.0 * taken * size, False


@inner
def _finish(scratch: Scratch, size: int, goal: float, allowance: float) -> float:
    """As `active_set.finish` does. Returns the work spent."""
    box, matrix, L, order, work = (
        scratch.box,
        scratch.matrix,
        scratch.factor,
        scratch.indices[_ORDER],
        scratch.work,
    )
    beta, gradient, zero = scratch.table[_BETA][:size], scratch.table[_GRADIENT], np.int64(0)
    shift = (scratch.table[_DIAGONAL][:size].mean() or 1.0) if box.intercept else 0.0
    status, ridge, spent, count = BROKEN, least_ridge(size), 0.0, zero
    while status not in (SOLVED, STUCK) and spent < allowance and ridge < LARGEST_RIDGE:
        if status == BROKEN:
            count = zero
            for i in range(size):
                order[count] = i
                count += is_free(beta[i], *limits(box, i))
            fill(L, matrix, order, zero, count, shift, box.kappa, ridge)
            spent += count**3 / 64
            if not eliminate(L, zero, count, zero, count, ridge, scratch.factor_panel):
                ridge *= RIDGE_GROWTH
                continue
            describe(box, beta, gradient, 0.0, order, zero, count, work)
        status, count, steps = rounds(
            matrix, box, beta, gradient, goal, L, size, ridge, shift, order, count, work
        )
        spent += (steps + 1) * (count * count + 16 * size)
        ridge *= RIDGE_GROWTH if status == BROKEN else 1
    return spent
