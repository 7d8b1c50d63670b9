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

from svmqp._compiled.cholesky import LARGEST_RIDGE, RIDGE_GROWTH, Cholesky, least_ridge
from svmqp._compiled.jit import ZERO, inner, loop
from svmqp._compiled.lanes import aligned, argmax, at
from svmqp._compiled.rows import FlatMatrix, constant
from svmqp._compiled.tiles import Operands, Tiles, evaluate, no_table
from svmqp._form.rows import RowAnswers, RowForm
from svmqp._gram.matrix import DEFAULT_CACHE_MB
from svmqp._linalg.arrays import EPS, Array
from svmqp._methods.conditions import (
    AIM,
    Box,
    box_of,
    kkt_violations,
    limits,
    offsets,
    piece,
    relative_gap,
    row_gaps,
)
from svmqp._methods.kernel.active_set import BROKEN, FreeSet, rounds, update_gradient
from svmqp._methods.kernel.block import newton_is_due
from svmqp._methods.kernel.smo import smo
from svmqp._methods.plain_smo import TIE

_MOST_WORK = 4e8  # entries visited, in a fraction of a second. The rounds in Python go on from there
_NEWCOMERS = 16  # on each side in a round, and a tenth of the block
_REDUCTION = 8  # of the worst violation, while rows outside the block keep upsetting it
_FIRST_REDUCTION = 300  # of a start's, before any row is let in
_MOST_IDLE_ROUNDS = 2  # exact solves that bring no new row, after which only round-off is left
_NO_MATRIX = constant(np.empty((0, 0)))


class Scratch(NamedTuple):
    """The arrays of one thread. A row of the problem is a column of `table` and of `indices`."""

    table: Array
    indices: Array
    columns: Array
    came_from: Array  # for each row that has just joined the block
    tile: Array
    free: FreeSet
    # Views of `indices`, `columns` and `table`. The first three are read-only, as the loops expect.
    points: Array
    matrix: Array
    box: Box  # the first four rows of the table, and `target` to `spare` are the other eight
    places: Array  # among all the terms
    target: Array
    beta: Array
    synced: Array  # the β that `synced_gradient` belongs to
    synced_gradient: Array
    gradient: Array
    violations: Array
    diagonal: Array
    spare: Array


class SmallEngine:
    """For problems whose kernel is one stored matrix, or is compiled. Threads may share it."""

    def __init__(self, source: Array | Tiles, most_rows: int, cache_mb: float | None) -> None:
        self.source = source
        self._tiles = source if isinstance(source, Tiles) else Tiles(_NO_MATRIX, _NO_MATRIX, 1.0)
        self._stored = _NO_MATRIX if isinstance(source, Tiles) else constant(source)
        self._stride = most_rows + -most_rows % 8
        # A thread's columns and factor get half of the cache, and take memory only where they are written.
        entries = min(cache_mb or DEFAULT_CACHE_MB, DEFAULT_CACHE_MB) * 2**20 / 8 / 3
        self._capacity = min(self._stride, int(entries / self._stride))
        self._spare: list[Scratch] = []  # fresh pages would cost as much as the kernel's values

    def solve(self, form: RowForm, points: Array, ends: Array, start: Array, tol: float) -> RowAnswers:
        """With two sums, `start` must be feasible. Otherwise it may be any β.

        Problem k has the terms from ends[k] to ends[k + 1], and each term reads its entry of `points`.
        """
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._scratch(form)
        given = np.array([*box_of(form)[:4], form.target, start])  # the first rows of `Scratch.table`
        points, kernel = (
            constant(points, np.int64),
            (self._stored, self._tiles.operands, no_table(np.float64)),
        )
        intercepts = [
            _solve(given, points[first:last], first, *kernel, tol, scratch)
            for first, last in pairwise(ends.tolist())
        ]
        self._spare.append(scratch)
        return RowAnswers(given[-1], np.array(intercepts))

    def _scratch(self, form: RowForm) -> Scratch:
        stride = self._stride
        table, indices = aligned(12, stride), np.empty((2, stride), np.int64)
        columns = aligned(self._capacity, stride)
        return Scratch(
            table,
            indices,
            columns,
            np.empty(stride, np.int64),
            self._tiles.scratch(),
            FreeSet.of(Cholesky(self._capacity), stride),
            constant(indices[0], np.int64),
            constant(columns),
            Box._make((*constant(table[:4]), int(form.intercept))),
            indices[1],
            *table[4:],
        )


@loop
def _solve(
    given: Array,
    points: Array,
    first: int,
    stored: Array,
    operands: Operands,
    no_table: FlatMatrix,
    tol: float,
    scratch: Scratch,
) -> tuple[float, float]:
    """For the terms from `first` on. Returns the offsets."""
    box, count, places = scratch.box, len(points), scratch.places
    beta, scale = scratch.beta[:count], 0.0
    for i in range(count):
        for row in range(len(given)):
            scratch.table[row, i] = given[row, first + i]
        scratch.indices[0, i], places[i] = points[i], first + i
        scratch.synced[i], scratch.synced_gradient[i] = 0.0, scratch.target[i]
        scale = max(scale, abs(scratch.target[i]))
    _make_feasible(box, beta)
    size = wanted = ZERO
    for i in range(count):
        if beta[i]:
            _swap(scratch, i, wanted)
            wanted += 1
    width = 0 if len(stored) else len(operands.X.values) // len(operands.norms)
    spent, idle, goal, worst, resolution = 0.0, 0, math.inf, math.inf, 4 * EPS * scale
    while wanted <= len(scratch.columns):
        if wanted > size and not len(stored):
            new, out = scratch.points[size:wanted], scratch.columns[size:]
            evaluate(operands, scratch.points, ZERO, count, new, no_table, scratch.tile, out)
        _extend(stored, scratch, size, wanted, count)
        spent, size = spent + (wanted - size) * count * (1 + width / 8), wanted
        if goal < math.inf:
            spent += _solve_block(scratch, size, goal, _MOST_WORK - spent)
        _round_to_bounds(box, beta[:size])
        w0, worst, gap = _review(scratch, count)
        spent += size * count / 4
        if gap <= AIM * tol or worst <= resolution or not (spent < _MOST_WORK and worst < math.inf):
            break
        if goal == math.inf and size > 0:  # most rows that a start upsets are fine once its block is solved
            goal = worst / _FIRST_REDUCTION
            continue
        wanted = _admit(scratch, size, count, w0)
        # A small gap leaves small violations. With an eighth to spare, a few newcomers rarely undo it.
        exact = max(worst * AIM * tol / gap / 8, resolution)
        is_last = size > 0 and wanted - size < _NEWCOMERS + size // 32
        goal = exact if is_last else max(exact, worst / _REDUCTION)
        idle = idle + 1 if wanted == size else 0
        if idle > _MOST_IDLE_ROUNDS:
            break
    stretch = _stretch(scratch, size, worst, tol) if box.intercept < 2 else 1.0
    for i in range(count):
        given[-1, places[i]] = stretch * beta[i]
    w0, w1 = offsets(box, beta, scratch.synced_gradient)
    return stretch * w0, stretch * w1


@inner
def _stretch(scratch: Scratch, size: int, worst: float, tol: float) -> float:
    """A factor that clears every margin, where all are met and a huge C would multiply their round-off."""
    box = scratch.box
    total = largest = limit = 0.0
    for i in range(size):
        beta, own = abs(scratch.beta[i]), box.upper[i] - box.lower[i]
        if not beta < own / 2:
            return 1.0
        total, largest, limit = total + beta, max(largest, scratch.diagonal[i]), max(limit, own)
    excess = worst + 4 * EPS * (total * largest + 2)
    return 1 + excess if excess < AIM * tol and limit * size * excess > AIM * tol * total else 1.0


@inner
def _make_feasible(box: Box, beta: Array) -> None:
    """Clip, and take the imbalance from free rows first, so that the others stay on their bounds."""
    excess = size = 0.0
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], box.lower[i]), box.upper[i])
        excess += beta[i]
        size += abs(beta[i])
    for takes_bounded in range(2 if box.intercept == 1 and abs(excess) > EPS * size else 0):
        for i in range(len(beta)):
            if beta[i] * excess > 0 and (takes_bounded or box.lower[i] < beta[i] < box.upper[i]):
                taken = beta[i] if abs(beta[i]) < abs(excess) else excess
                beta[i] -= taken
                excess -= taken


@inner
def _round_to_bounds(box: Box, beta: Array) -> None:
    """A row that only round-off keeps free would pin the intercept to one end of its interval."""
    noise = 0.0
    for value in beta:
        noise = max(noise, TIE * abs(value))
    for i in range(len(beta)):
        floor, ceiling, _ = piece(beta[i], 1.0, *limits(box, i))
        nearest = floor if beta[i] - floor < ceiling - beta[i] else ceiling
        if abs(beta[i] - nearest) <= noise:
            beta[i] = nearest


@inner
def _exchange(rows: Array, i: int, j: int) -> None:
    for row in rows:
        row[i], row[j] = row[j], row[i]


@inner
def _swap(scratch: Scratch, i: int, j: int) -> None:
    """Move row i to place j, where it joins the block."""
    _exchange(scratch.table, i, j)
    _exchange(scratch.indices, i, j)
    scratch.came_from[j] = i


@inner
def _extend(stored: Array, scratch: Scratch, size: int, wanted: int, count: int) -> None:
    """Repeat the latest swaps in the old columns, copy any stored new ones, and read off the diagonal."""
    points = scratch.points
    for k in range(wanted):
        column = scratch.columns[k]
        if k < size:
            for j in range(size, wanted):
                source = np.uint64(scratch.came_from[j])
                column[source], column[j] = column[j], column[source]
        elif len(stored):
            row = stored[points[k]]
            for i in range(count):
                column[i] = at(row, points[i])
        scratch.diagonal[k] = column[k] + scratch.box.kappa[k]


@inner
def _review(scratch: Scratch, count: int) -> tuple[float, float, float]:
    """Bring every row's gradient and violation up to date. Returns w₀, the worst violation and the gap."""
    box, beta, gradient, dual = scratch.box, scratch.beta[:count], scratch.gradient, 0.0
    update_gradient(scratch.matrix, box.kappa, beta, scratch.synced, scratch.synced_gradient)
    for i in range(count):
        gradient[i] = scratch.synced_gradient[i]
        dual += beta[i] * (scratch.target[i] + gradient[i]) / 2 - box.epsilon[i] * abs(beta[i])
    w0, worst = kkt_violations(box, beta, gradient, scratch.violations)
    for i in range(count):
        scratch.spare[i] = gradient[i] + box.kappa[i] * beta[i] - w0
    return w0, worst, relative_gap(row_gaps(box, beta, scratch.spare), abs(dual))


@inner
def _admit(scratch: Scratch, size: int, count: int, w0: float) -> int:
    """Swap in the worst violators on each side, and as many near misses. Returns the block's new size."""
    box, beta, merits, wanted = scratch.box, scratch.beta, scratch.spare, size
    for side in (False, True):
        violators = 0
        for i in range(wanted, count):
            # A row on a bound has one way to go, and any other goes where its gradient points.
            rises = beta[i] < box.upper[i] and (beta[i] <= box.lower[i] or scratch.gradient[i] > w0)
            merits[i] = scratch.violations[i] if rises == side else -math.inf
            violators += merits[i] > 0
        for _ in range(min(_NEWCOMERS + size // 10, 2 * violators, count - wanted)):
            row = wanted + argmax(merits[wanted:count])
            if merits[row] == -math.inf:
                break
            _swap(scratch, row, wanted)
            wanted += 1
    return wanted


@inner
def _solve_block(scratch: Scratch, size: int, goal: float, allowance: float) -> float:
    """As `block.solve_block` does. Returns the work spent."""
    matrix, box, beta, gradient = scratch.matrix, scratch.box, scratch.beta[:size], scratch.gradient
    steps, taken, worst, is_due = 16 + size // 4, 0, math.inf, False
    while taken * size < allowance and not is_due:
        free, changed = smo(matrix, scratch.diagonal, box, beta, gradient, goal, steps, scratch.free.vectors)
        taken += steps
        previous, worst = worst, kkt_violations(box, beta, gradient, scratch.spare)[1]
        if not worst > goal:
            break
        is_due = newton_is_due(size, free, changed, steps, taken, previous, worst, goal)
        steps = max(steps, taken // 3)
    spent, ridge = float(taken * size), least_ridge(size)
    while is_due and ridge < LARGEST_RIDGE:
        shift = (scratch.diagonal[:size].mean() or 1.0) if box.intercept else 0.0
        status, _, work = rounds(
            matrix, box, beta, gradient, goal, scratch.free, ZERO, shift, ridge, allowance - spent
        )
        spent += work
        ridge *= RIDGE_GROWTH
        is_due = status == BROKEN
    return spent
