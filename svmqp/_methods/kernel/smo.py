"""Sequential minimal optimisation on a stored block, with LIBSVM's second-order choice of rows."""

from __future__ import annotations

import math

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, copy, ranked
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Box, group_of, is_free, limits, piece, shrunk, subgradients

_FLAT = 1e-14  # the least curvature of a step, relative to the diagonal
_TINY = 1e-200  # keeps a row whose diagonal is 0 from dividing by it


@loop
def smo(
    matrix: Array,
    diagonal: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    steps: int,
    work: Array,
) -> tuple[int, int]:
    """Take up to `steps` steps, or fewer once no violation is above `goal`. `diagonal` includes κ.

    Returns the number of free rows, and of rows that became free or stopped being so.
    """
    ups, downs, before = work[0], work[1], work[2]
    copy(beta, before)
    for group in range(max(box.intercept, 1)):
        for k in range(len(beta)):
            is_open = group_of(box, k) == group
            ups[k], downs[k] = subgradients(beta[k], *limits(box, k)) if is_open else (math.inf, -math.inf)
        if box.intercept:
            _move_pairs(matrix, diagonal, box, beta, gradient, ups, downs, goal, steps // box.intercept)
        else:
            _move_singles(matrix, diagonal, box, beta, gradient, ups, downs, goal, steps)
    free = changed = 0
    for k in range(len(beta)):
        now = is_free(beta[k], *limits(box, k))
        free += now
        changed += (beta[k] != before[k]) & ~(now & is_free(before[k], *limits(box, k)))
    return free, changed


@inner
def _shift(box: Box, beta: Array, gradient: Array, ups: Array, downs: Array, k: int, value: float) -> float:
    """Set βₖ, and return its change."""
    change, beta[k] = value - beta[k], value
    gradient[k] -= box.kappa[k] * change
    ups[k], downs[k] = subgradients(value, *limits(box, k))
    return change


@inner
def _move_pairs(
    matrix: Array,
    diagonal: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    ups: Array,
    downs: Array,
    goal: float,
    steps: int,
) -> None:
    i = j = 0
    rise = fall = top = 0.0
    for step in range(-1, steps + 1):
        # A rank loses the last bits, so rank the small differences from the previous maximum.
        best = LOWEST_RANK
        for k in range(len(beta)):
            slope = gradient[k] = gradient[k] - (rise * matrix[i, k] + fall * matrix[j, k])
            best = max(best, ranked(slope - ups[k] - top, k))
        i = best & INDEX_BITS
        top, own = gradient[i] - ups[i], diagonal[i]
        if step == steps or ups[i] == math.inf:
            return
        if step < 0:
            continue
        best, flat = LOWEST_RANK, _FLAT * own + _TINY
        for k in range(len(beta)):
            gain = top - (gradient[k] - downs[k])
            curvature = max(own + diagonal[k] - 2 * matrix[i, k], flat)
            best = max(best, ranked(gain * gain / curvature if gain > 2 * goal else 0.0, k))
        if best <= INDEX_BITS:
            return
        j = best & INDEX_BITS
        ceiling = piece(beta[i], 1.0, *limits(box, i))[1]
        floor = piece(beta[j], -1.0, *limits(box, j))[0]
        above, below = ceiling - beta[i], beta[j] - floor
        curvature = max(own + diagonal[j] - 2 * matrix[i, j], flat)
        length = min((top - (gradient[j] - downs[j])) / curvature, above, below)
        rise = _shift(box, beta, gradient, ups, downs, i, ceiling if length >= above else beta[i] + length)
        fall = _shift(box, beta, gradient, ups, downs, j, floor if length >= below else beta[j] - length)


@inner
def _move_singles(
    matrix: Array,
    diagonal: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    ups: Array,
    downs: Array,
    goal: float,
    steps: int,
) -> None:
    i, change = 0, 0.0
    for step in range(steps + 1):
        best = LOWEST_RANK
        for k in range(len(beta)):
            slope = gradient[k] = gradient[k] - change * matrix[i, k]
            gain = max(slope - ups[k], downs[k] - slope)
            best = max(best, ranked(gain * gain / max(diagonal[k], _TINY) if gain > goal else 0.0, k))
        if step == steps or best <= INDEX_BITS:
            return
        i = best & INDEX_BITS
        lower, upper, epsilon = limits(box, i)
        curvature = max(diagonal[i], _TINY)
        value = shrunk(beta[i] + gradient[i] / curvature, lower, upper, epsilon / curvature)
        change = _shift(box, beta, gradient, ups, downs, i, value)
