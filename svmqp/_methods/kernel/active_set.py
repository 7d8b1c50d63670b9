"""Newton steps on the free rows of a stored block: exact, and indifferent to conditioning.

Each round frees the worst violators, then heads for the optimum of the free rows, fixing each row that meets
a bound on the way. One Cholesky factor follows the free set throughout.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.cholesky import Cholesky, append, backward, fill, forward, remove, rotate
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, at, ranked
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Terms, piece, survey, violations_at
from svmqp._watch import Watch

_SLICE = 1e8  # matrix entries touched between looks at the clock
_SOLVED, _PAUSED, _STUCK, _BROKEN = range(4)
_PATIENCE = 4

# The rows of the work array. The first five follow the order of the factor.
_FLOOR, _CEILING, _TOLL, _PULL, _ONES, _STEP, _COSINES, _SINES, _SYNCED, _VIOLATIONS, _WORK_ROWS = range(11)


def finish(
    matrix: Array,
    diagonal: Array,
    terms: Terms,
    beta: Array,
    slopes: Array,
    goal: float,
    factor: Cholesky,
    watch: Watch,
) -> bool:
    """Improve β and its slopes in place. True if no violation is above `goal`, or above round-off."""
    size = len(beta)
    order, work = np.empty(size, np.int64), np.empty((_WORK_ROWS, size))
    # A constant added to the matrix changes nothing while Σβ = 0, and keeps the constraint well conditioned.
    shift = (
        (float(np.partition(diagonal - terms.kappa, size // 2)[size // 2]) or 1.0) if terms.intercept else 0.0
    )
    allowance, status = 64 * size + 1024, _BROKEN
    while status in (_BROKEN, _PAUSED) and allowance > 0 and not watch.expired:
        if status == _BROKEN:
            room = work[_STEP]
            _distances_to_bounds(terms, beta, room)
            count = int(np.count_nonzero(room))
            order[:] = np.argsort(-room, kind="stable")  # those likely to leave come last, where it is cheap
            if count > factor.capacity or not factor.factor(matrix, order[:count], shift, terms.kappa, watch):
                return False
            _describe(terms, beta, slopes, 0.0, order, 0, count, work)
        status, count, steps = _rounds(
            matrix,
            terms,
            beta,
            slopes,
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
        if status == _BROKEN:
            factor.ridge *= 32
    return status == _SOLVED


@loop
def _distances_to_bounds(terms: Terms, beta: Array, out: Array) -> None:
    for i in range(len(beta)):
        floor, ceiling, _ = piece(beta[i], 1.0, terms.lower[i], terms.upper[i], terms.epsilon)
        out[i] = max(min(beta[i] - floor, ceiling - beta[i]), 0.0)


@loop
def _describe(
    terms: Terms, beta: Array, slopes: Array, level: float, order: Array, first: int, last: int, work: Array
) -> None:
    for k in range(first, last):
        i = order[k]
        floor, ceiling, toll = piece(
            beta[i], slopes[i] - level, terms.lower[i], terms.upper[i], terms.epsilon
        )
        work[_FLOOR, k], work[_CEILING, k], work[_TOLL, k] = floor, ceiling, toll


@loop
def _rounds(
    matrix: Array,
    terms: Terms,
    beta: Array,
    slopes: Array,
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
    spent, steps, idle, least, level = 0.0, 0, 0, math.inf, 0.0
    for i in range(len(beta)):
        synced[i] = beta[i]
    if terms.intercept and count:
        level = slopes[order[0]] - work[_TOLL, 0]
    while spent < _SLICE:
        before = count
        count, arrived = _descend(terms.intercept, beta, slopes, level, L, order, count, work)
        moved = _update_slopes(matrix, terms.kappa, beta, synced, slopes)
        steps += 1 + before - count
        spent += (1 + before - count) * before * before + (moved + 16) * len(beta)
        if not arrived:
            return _PAUSED, count, steps
        middle, worst = survey(terms, beta, slopes, violations)
        if worst <= goal:
            return _SOLVED, count, steps
        level, noise = middle, 0.0
        if terms.intercept and count:
            level = slopes[order[0]] - work[_TOLL, 0]
            violations_at(terms, beta, slopes, level, violations)
        for k in range(count):
            noise = max(noise, abs(slopes[order[k]] - work[_TOLL, k] - level))
            violations[order[k]] = 0.0
        # Freeing several rows at once saves passes over the matrix, but many of them would only leave again.
        first = count
        for _ in range(1 + count // 8):
            best = LOWEST_RANK
            for i in range(len(beta)):
                best = max(best, ranked(violations[i], i))
            row = best & INDEX_BITS
            if violations[row] <= max(goal, 2 * noise):
                break
            if count == capacity:
                return _STUCK, count, steps
            order[count], violations[row] = row, 0.0
            fill(L, matrix, order, count, count + 1, shift, terms.kappa, ridge)
            if not append(L, count, ridge):
                return _BROKEN, count, steps
            count += 1
        _describe(terms, beta, slopes, level, order, first, count, work)
        spent += (count - first) * count * count / 2
        idle = 0 if worst < least / 2 or (count > first and moved and worst > 64 * noise) else idle + 1
        least = min(least, worst)
        if idle > _PATIENCE and (count == first or idle > 16 * _PATIENCE):
            return _SOLVED, count, steps
    return _PAUSED, count, steps


@inner
def _descend(
    intercept: bool, beta: Array, slopes: Array, level: float, L: Array, order: Array, count: int, work: Array
) -> tuple[int, bool]:
    """Head for the optimum of the free rows. Returns how many stay free, and whether it got there."""
    floors, ceilings, pull, ones, step = work[_FLOOR], work[_CEILING], work[_PULL], work[_ONES], work[_STEP]
    for k in range(count):
        pull[k], ones[k] = slopes[order[k]] - work[_TOLL, k] - level, 1.0
    forward(L, count, pull)
    forward(L, count if intercept else 0, ones)
    for _ in range(16 + int(_SLICE) // (count * count + 1)):
        along = square = total = 0.0
        for k in range(count if intercept else 0):
            along += ones[k] * pull[k]
            square += ones[k] * ones[k]
        for k in range(count):
            step[k] = pull[k] = pull[k] - (along / square * ones[k] if intercept else 0.0)
        backward(L, count, step)
        for k in range(count if intercept else 0):
            total += step[k]
        length, gone = 1.0, count
        for k in range(count):
            step[k] -= total / count
            room = (ceilings[k] if step[k] > 0 else floors[k]) - beta[order[k]]
            if abs(room) < length * abs(step[k]):
                length, gone = room / step[k], k
        for k in range(count):
            beta[order[k]] = min(max(beta[order[k]] + length * step[k], floors[k]), ceilings[k])
            pull[k] *= 1 - length
        if gone == count:
            return count, True
        beta[order[gone]] = ceilings[gone] if step[gone] > 0 else floors[gone]
        remove(L, count, gone, work[_COSINES], work[_SINES])
        rotate(pull, gone, count, work[_COSINES], work[_SINES], pull)
        rotate(ones, gone, count, work[_COSINES], work[_SINES], ones)
        count -= 1
        for k in range(gone, count):
            order[k], floors[k], ceilings[k] = order[k + 1], floors[k + 1], ceilings[k + 1]
            work[_TOLL, k] = work[_TOLL, k + 1]
    return count, False


@inner
def _update_slopes(matrix: Array, kappa: Array, beta: Array, synced: Array, slopes: Array) -> int:
    moved = 0
    for i in range(len(beta)):
        change = beta[i] - synced[i]
        if change != 0:
            for k in range(len(beta)):
                slopes[k] -= change * at(matrix, i * matrix.shape[1] + k)
            slopes[i] -= change * kappa[i]
            synced[i] = beta[i]
            moved += 1
    return moved
