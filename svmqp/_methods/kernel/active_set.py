"""Newton steps on the free rows of a stored block: exact, and indifferent to conditioning.

Each round frees the worst violators, then heads for the optimum of the free rows, fixing each row that meets
a bound on the way. One Cholesky factor follows the free set throughout.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.cholesky import RIDGE_GROWTH, Cholesky, append, backward, fill, forward, remove, rotate
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, at, ranked
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import (
    FIRST,
    SECOND,
    Box,
    group_of,
    kkt_violations,
    limits,
    piece,
    violations_at,
)
from svmqp._methods.kernel.equalities import BlockEqualities
from svmqp._watch import Watch

_SLICE = 1e8  # matrix entries touched between looks at the clock
SOLVED, PAUSED, STUCK, BROKEN = range(4)
# Idle rounds before the violations count as round-off: where no row was freed, and where rows keep cycling.
_PATIENCE, _CYCLING_PATIENCE = 4, 64
_MOST_UPDATES = 30  # of the free variables. A few are enough, unless round-off keeps the goal out of reach
_STEPS_PER_ROW, _SPARE_STEPS = 64, 1024  # a backstop: a row seldom changes set more than a few times
# The free rows' gradients should be equal, so their spread is the noise. A violation must be this many times
# larger to free its row, and to count as progress.
_ABOVE_NOISE, _FAR_ABOVE_NOISE = 2, 64

# The rows of the work array. The first six follow the order of the factor, and `_ONES` has one for each sum.
_FLOOR, _CEILING, _SUBGRADIENT, _RHS, _ONES = range(5)
_STEP, _COSINES, _SINES, _SYNCED, _VIOLATIONS, WORK_ROWS = range(6, 12)


def finish(
    matrix: Array,
    diagonal: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    factor: Cholesky,
    watch: Watch,
    equalities: BlockEqualities | None = None,
) -> bool:
    """Improve β and its gradient in place. True if no violation is above `goal`, or above round-off."""
    size = len(beta)
    order, work = np.empty(size, np.int64), np.empty((WORK_ROWS, size))
    # A constant added to the matrix changes nothing while Σβ = 0, and keeps the constraint well conditioned.
    shift = (float(np.partition(diagonal - box.kappa, size // 2)[size // 2]) or 1.0) if box.intercept else 0.0
    allowance, status, updates = _STEPS_PER_ROW * size + _SPARE_STEPS, BROKEN, 0
    while status in (BROKEN, PAUSED) and allowance > 0 and not watch.expired:
        if status == BROKEN:
            room = work[_STEP]
            _distances_to_bounds(box, beta, room)
            count = int(np.count_nonzero(room))
            order[:] = np.argsort(-room, kind="stable")  # those likely to leave come last, where it is cheap
            if count > factor.capacity or not factor.factor(matrix, order[:count], shift, box.kappa, watch):
                return False
            describe(box, beta, gradient, 0.0, order, 0, count, work)
        status, count, steps = rounds(
            matrix,
            box,
            beta,
            gradient,
            goal,
            factor.entries,
            factor.capacity,
            factor.ridge,
            shift,
            order,
            count,
            work,
        )
        allowance -= steps + 1
        if status == BROKEN:
            factor.ridge *= RIDGE_GROWTH
        if status == SOLVED and equalities is not None and (updates := updates + 1) <= _MOST_UPDATES:
            status = PAUSED if equalities.newton_step(beta, gradient, order[:count], factor, goal) else status
    return status == SOLVED


@loop
def _distances_to_bounds(box: Box, beta: Array, out: Array) -> None:
    for i in range(len(beta)):
        floor, ceiling, _ = piece(beta[i], 1.0, *limits(box, i))
        out[i] = max(min(beta[i] - floor, ceiling - beta[i]), 0.0)


@loop
def describe(
    box: Box, beta: Array, gradient: Array, w0: float, order: Array, first: int, last: int, work: Array
) -> None:
    for k in range(first, last):
        i = order[k]
        floor, ceiling, subgradient = piece(beta[i], gradient[i] - w0, *limits(box, i))
        work[_FLOOR, k], work[_CEILING, k], work[_SUBGRADIENT, k] = floor, ceiling, subgradient


@loop
def rounds(
    matrix: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    L: Array,
    capacity: int,
    ridge: float,
    shift: float,
    order: Array,
    count: int,
    work: Array,
) -> tuple[int, int, int]:
    """Returns why it stopped, the size of the free set, and the number of steps."""
    violations, synced = work[_VIOLATIONS], work[_SYNCED]
    spent, steps, idle, least = 0.0, 0, 0, math.inf
    for i in range(len(beta)):
        synced[i] = beta[i]
    w0 = _free_offset(box, gradient, order, count, work, FIRST, 0.0)
    while spent < _SLICE:
        before = count
        count, arrived = _descend(box, beta, gradient, w0, L, order, count, work)
        moved = update_gradient(matrix, box.kappa, beta, synced, gradient)
        steps += 1 + before - count
        spent += (1 + before - count) * before * before + (moved + 16) * len(beta)
        if not arrived:
            return PAUSED, count, steps
        middle, worst = kkt_violations(box, beta, gradient, violations)
        if worst <= goal:
            return SOLVED, count, steps
        w0, noise = _free_offset(box, gradient, order, count, work, FIRST, middle), 0.0
        w1 = _free_offset(box, gradient, order, count, work, SECOND, middle)
        violations_at(box, beta, gradient, w0, w1, violations)
        for k in range(count):
            noise = max(noise, abs(gradient[order[k]] - work[_SUBGRADIENT, k] - w0))
            violations[order[k]] = 0.0
        # Freeing several rows at once saves passes over the matrix, but many of them would only leave again.
        first = count
        for _ in range(1 + count // 8):
            best = LOWEST_RANK
            for i in range(len(beta)):
                best = max(best, ranked(violations[i], i))
            row = best & INDEX_BITS
            if violations[row] <= max(goal, _ABOVE_NOISE * noise):
                break
            if count == capacity:
                return STUCK, count, steps
            order[count], violations[row] = row, 0.0
            fill(L, matrix, order, count, count + 1, shift, box.kappa, ridge)
            if not append(L, count, ridge):
                return BROKEN, count, steps
            count += 1
        describe(box, beta, gradient, w0, order, first, count, work)
        spent += (count - first) * count * count / 2
        idle = (
            0
            if worst < least / 2 or (count > first and moved and worst > _FAR_ABOVE_NOISE * noise)
            else idle + 1
        )
        least = min(least, worst)
        if idle > _PATIENCE and (count == first or idle > _CYCLING_PATIENCE):
            return SOLVED, count, steps
    return PAUSED, count, steps


@inner
def _free_offset(
    box: Box, gradient: Array, order: Array, count: int, work: Array, group: int, default: float
) -> float:
    """The multiplier of a sum, as its first free row gives it."""
    for k in range(count if group < box.intercept else 0):
        if group_of(box, order[k]) == group:
            return gradient[order[k]] - work[_SUBGRADIENT, k]
    return default


@inner
def _project(vector: Array, normal: Array, count: int) -> None:
    along = square = 0.0
    for k in range(count):
        along, square = along + normal[k] * vector[k], square + normal[k] * normal[k]
    for k in range(count if square else 0):
        vector[k] -= along / square * normal[k]


@inner
def _descend(
    box: Box, beta: Array, gradient: Array, w0: float, L: Array, order: Array, count: int, work: Array
) -> tuple[int, bool]:
    """Head for the optimum of the free rows. Returns how many stay free, and whether it got there."""
    floors, ceilings, rhs, step = work[_FLOOR], work[_CEILING], work[_RHS], work[_STEP]
    vectors = range(_RHS, _ONES + box.intercept)  # each is held as L⁻¹ times itself
    for k in range(count):
        rhs[k], group = gradient[order[k]] - work[_SUBGRADIENT, k] - w0, group_of(box, order[k])
        work[_ONES, k], work[_ONES + 1, k] = 1 - group, group
    for row in vectors:
        forward(L, count, work[row])
    for _ in range(16 + int(_SLICE) // (count * count + 1)):
        for normal in range(_ONES, _ONES + box.intercept):  # Gram–Schmidt
            for row in vectors:
                if row == _RHS or row > normal:
                    _project(work[row], work[normal], count)
        for k in range(count):
            step[k] = rhs[k]
        backward(L, count, step)
        for group in range(box.intercept):  # takes out round-off
            for k in range(count):
                work[_SINES, k] = group_of(box, order[k]) == group
            _project(step, work[_SINES], count)
        length, gone = 1.0, count
        for k in range(count):
            room = (ceilings[k] if step[k] > 0 else floors[k]) - beta[order[k]]
            if abs(room) < length * abs(step[k]):
                length, gone = room / step[k], k
        for k in range(count):
            beta[order[k]] = min(max(beta[order[k]] + length * step[k], floors[k]), ceilings[k])
            rhs[k] *= 1 - length
        if gone == count:
            return count, True
        beta[order[gone]] = ceilings[gone] if step[gone] > 0 else floors[gone]
        remove(L, count, gone, work[_COSINES], work[_SINES])
        for row in vectors:
            rotate(work[row], gone, count, work[_COSINES], work[_SINES], work[row])
        count -= 1
        for k in range(gone, count):
            order[k], floors[k], ceilings[k] = order[k + 1], floors[k + 1], ceilings[k + 1]
            work[_SUBGRADIENT, k] = work[_SUBGRADIENT, k + 1]
    return count, False


@inner
def update_gradient(matrix: Array, kappa: Array, beta: Array, synced: Array, gradient: Array) -> int:
    moved = 0
    for i in range(len(beta)):
        change = beta[i] - synced[i]
        if change != 0:
            for k in range(len(beta)):
                gradient[k] -= change * at(matrix, i * matrix.shape[1] + k)
            gradient[i] -= change * kappa[i]
            synced[i] = beta[i]
            moved += 1
    return moved
