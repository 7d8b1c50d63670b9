"""Newton steps on the free rows of a stored block: exact, and indifferent to conditioning.

Each round frees the worst violators, then heads for the optimum of the free rows, fixing each row that meets
a bound on the way. One Cholesky factor follows the free set throughout.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmqp._compiled.cholesky import (
    RIDGE_GROWTH,
    Cholesky,
    backward,
    eliminate,
    fill,
    forward,
    panel_for,
    remove,
    rotate,
)
from svmqp._compiled.jit import ZERO, inner, loop
from svmqp._compiled.lanes import argmax, copy
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Box, group_of, is_free, kkt_violations, limits, piece, violations_at
from svmqp._methods.kernel.equalities import BlockEqualities
from svmqp._watch import Watch

_SLICE = 1e8  # matrix entries touched between looks at the clock
SOLVED, PAUSED, BROKEN = range(3)
# Idle rounds before the violations count as round-off: where no row was freed, and where rows keep cycling.
_PATIENCE, _CYCLING_PATIENCE = 4, 64
_MOST_UPDATES = 30  # of the free variables. A few are enough, unless round-off keeps the goal out of reach
_STEPS_PER_ROW, _SPARE_STEPS = 64, 1024  # a backstop: a row seldom changes set more than a few times
# The free rows' gradients should be equal, so their spread is the noise. A violation must be this many times
# larger to free its row, and to count as progress.
_ABOVE_NOISE, _FAR_ABOVE_NOISE = 2, 64


class FreeSet(NamedTuple):
    """The factor of the free rows, and the room that `rounds` works in."""

    L: Array
    panel: Array
    # These follow the order of the factor.
    order: Array
    vectors: Array  # the normal of each sum of β, and then the right side, each as L⁻¹ times itself
    step: Array
    cosines: Array
    sines: Array
    # These have an entry for each row of the block. The first three describe a free row's smooth piece.
    floors: Array
    ceilings: Array
    slopes: Array
    synced: Array
    violations: Array

    @classmethod
    def of(cls, factor: Cholesky, size: int) -> FreeSet:
        order, vectors = np.empty(size, np.int64), np.empty((3, size))
        return cls(factor.entries, panel_for(size), order, vectors, *np.empty((8, size)))


def finish(
    matrix: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    factor: Cholesky,
    watch: Watch,
    equalities: BlockEqualities | None,
) -> None:
    """Improve β and its gradient in place, until no violation is above `goal` or above round-off."""
    size = len(beta)
    free = FreeSet.of(factor, size)
    # A constant added to the matrix changes nothing while Σβ = 0, and keeps the constraint well conditioned.
    shift = (np.median(matrix.diagonal()) or 1.0) if box.intercept else 0.0
    steps, status, updates = _STEPS_PER_ROW * size + _SPARE_STEPS, BROKEN, 0
    while status != SOLVED and steps > 0 and not watch.expired:
        if status == BROKEN:
            room = np.minimum(beta - box.lower, box.upper - beta)
            room = np.where(box.epsilon > 0, np.minimum(room, np.abs(beta)), room)
            count = np.count_nonzero(room > 0)
            free.order[:] = np.argsort(-room, kind="stable")  # the last are likeliest and cheapest to remove
            if not factor.factor(matrix, free.order[:count], shift, box.kappa, watch):
                return
        status, count, spent = rounds(
            matrix, box, beta, gradient, goal, free, count, shift, factor.ridge, _SLICE
        )
        steps -= spent / ((count + 16) * size)
        if status == BROKEN:
            factor.ridge *= RIDGE_GROWTH
        elif status == SOLVED and equalities and updates < _MOST_UPDATES:
            updates += 1
            if equalities.newton_step(beta, gradient, free.order[:count], factor, goal):
                status = PAUSED


@loop
def rounds(
    matrix: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    free: FreeSet,
    count: int,
    shift: float,
    ridge: float,
    allowance: float,
) -> tuple[int, int, float]:
    """Go on from a factor of `count` rows, if any. Returns why it stopped, that count, and its work."""
    order, violations, factored = free.order, free.violations, count
    for i in range(len(beta)):
        free.synced[i] = beta[i]
        if not factored and is_free(beta[i], *limits(box, i)):
            order[count] = i
            count += 1
    w0, spent, idle, least = kkt_violations(box, beta, gradient, violations)[0], 0.0, 0, math.inf
    while True:
        fill(free.L, matrix, order, factored, count, shift, box.kappa, ridge)
        if not eliminate(free.L, factored, count, ZERO, count, ridge, free.panel):
            return BROKEN, count, spent
        if spent > allowance:
            return PAUSED, count, spent
        spent, before = spent + (count - factored) * count**2 / 64, count
        count, arrived = _descend(box, beta, gradient, w0, free, count)
        moved = update_gradient(matrix, box.kappa, beta, free.synced, gradient)
        spent += (1 + before - count) * before**2 + (moved + 16) * len(beta)
        if not arrived:
            return PAUSED, count, spent
        w0, worst = kkt_violations(box, beta, gradient, violations)
        if worst <= goal:
            return SOLVED, count, spent
        # Each sum's multiplier is now what any of its free rows says.
        w1, noise, factored = w0, 0.0, count
        for i in order[: count if box.intercept else 0]:
            if group_of(box, i):
                w1 = gradient[i] - free.slopes[i]
            else:
                w0 = gradient[i] - free.slopes[i]
        violations_at(box, beta, gradient, w0, w1, violations)
        for i in order[:count]:
            noise, violations[i] = max(noise, abs(gradient[i] - free.slopes[i] - w0)), 0.0
        # Freeing several rows at once saves passes over the matrix, but many of them would only leave again.
        for _ in range(1 + count // 8):
            row = argmax(violations[: len(beta)])
            if not violations[row] > max(goal, _ABOVE_NOISE * noise):
                break
            order[count], violations[row] = row, 0.0
            count += 1
        is_progress = worst < least / 2 or (count > factored and moved and worst > _FAR_ABOVE_NOISE * noise)
        idle, least = 0 if is_progress else idle + 1, min(least, worst)
        if idle > _PATIENCE and (count == factored or idle > _CYCLING_PATIENCE):
            return SOLVED, factored, spent


@inner
def _project(vector: Array, normal: Array, count: int) -> None:
    along = square = 0.0
    for k in range(count):
        along += normal[k] * vector[k]
        square += normal[k] ** 2
    for k in range(count if square else 0):
        vector[k] -= along / square * normal[k]


@inner
def _descend(
    box: Box, beta: Array, gradient: Array, w0: float, free: FreeSet, count: int
) -> tuple[int, bool]:
    """Head for the optimum of the free rows. Returns how many stay free, and whether it got there."""
    L, _, order, vectors, step, cosines, sines, floors, ceilings, slopes, _, _ = free
    rhs, held = vectors[box.intercept], box.intercept + 1
    for k, i in enumerate(order[:count]):
        floors[i], ceilings[i], slopes[i] = piece(beta[i], gradient[i] - w0, *limits(box, i))
        rhs[k] = gradient[i] - slopes[i] - w0
        for group in range(box.intercept):
            vectors[group, k] = group_of(box, i) == group
    for row in range(held):
        forward(L, count, vectors[row])
    for _ in range(16 + int(_SLICE) // (count**2 + 1)):
        for group in range(box.intercept):  # Gram–Schmidt
            for row in range(group + 1, held):
                _project(vectors[row], vectors[group], count)
        copy(rhs[:count], step)
        backward(L, count, step)
        for group in range(box.intercept):  # takes out round-off
            for k in range(count):
                sines[k] = group_of(box, order[k]) == group
            _project(step, sines, count)
        length, gone, reached = 1.0, count, 0.0
        for k, i in enumerate(order[:count]):
            bound = ceilings[i] if step[k] > 0 else floors[i]
            if abs(bound - beta[i]) < length * abs(step[k]):
                length, gone, reached = (bound - beta[i]) / step[k], k, bound
        for k, i in enumerate(order[:count]):
            beta[i] = min(max(beta[i] + length * step[k], floors[i]), ceilings[i])
            rhs[k] *= 1 - length
        if gone == count:
            return count, True
        beta[order[gone]] = reached
        remove(L, count, gone, cosines, sines)
        for row in range(held):
            rotate(vectors[row], gone, count, cosines, sines, vectors[row])
        count -= 1
        for k in range(gone, count):
            order[k] = order[k + 1]
    return count, False


@inner
def update_gradient(matrix: Array, kappa: Array, beta: Array, synced: Array, gradient: Array) -> int:
    moved = 0
    for i in range(len(beta)):
        change = beta[i] - synced[i]
        if change:
            for k in range(len(beta)):
                gradient[k] -= change * matrix[i, k]
            gradient[i] -= change * kappa[i]
            synced[i] = beta[i]
            moved += 1
    return moved
