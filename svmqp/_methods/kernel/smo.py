"""Sequential minimal optimisation on a stored block, with LIBSVM's second-order choice of rows."""

from __future__ import annotations

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import INDEX_BITS, LOWEST_RANK, at, ranked
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Terms, is_free, piece, tolls

_FLAT = 1e-14  # the least curvature of a step, relative to the diagonal
_TINY = 1e-200


@loop
def smo(
    matrix: Array,
    diagonal: Array,
    terms: Terms,
    beta: Array,
    slopes: Array,
    goal: float,
    steps: int,
    work: Array,
) -> tuple[int, int]:
    """Take up to `steps` steps, or fewer once no violation is above `goal`. `diagonal` includes κ.

    Returns the number of free rows, and of rows that became free or stopped being so.
    """
    lower, upper, epsilon = terms.lower, terms.upper, terms.epsilon
    ups, downs, before = work[0], work[1], work[2]
    for k in range(len(beta)):
        ups[k], downs[k] = tolls(beta[k], lower[k], upper[k], epsilon)
        before[k] = beta[k]
    if terms.intercept:
        _move_pairs(matrix, diagonal, terms, beta, slopes, ups, downs, goal, steps)
    else:
        _move_singles(matrix, diagonal, terms, beta, slopes, ups, downs, goal, steps)
    free = changed = 0
    for k in range(len(beta)):
        now = is_free(beta[k], lower[k], upper[k], epsilon)
        free += now
        changed += (beta[k] != before[k]) & ~(now & is_free(before[k], lower[k], upper[k], epsilon))
    return free, changed


@inner
def _shift(terms: Terms, beta: Array, slopes: Array, ups: Array, downs: Array, k: int, value: float) -> float:
    """Set βₖ, and return its change."""
    change, beta[k] = value - beta[k], value
    slopes[k] -= terms.kappa[k] * change
    ups[k], downs[k] = tolls(value, terms.lower[k], terms.upper[k], terms.epsilon)
    return change


@inner
def _move_pairs(
    matrix: Array,
    diagonal: Array,
    terms: Terms,
    beta: Array,
    slopes: Array,
    ups: Array,
    downs: Array,
    goal: float,
    steps: int,
) -> None:
    stride, i, j, rise, fall, top = matrix.shape[1], 0, 0, 0.0, 0.0, 0.0
    for step in range(-1, steps + 1):
        # Ranks drop the last bits, so slopes are ranked from the last top one, which is close.
        best = LOWEST_RANK
        for k in range(len(beta)):
            slope = slopes[k] - (rise * at(matrix, i * stride + k) + fall * at(matrix, j * stride + k))
            slopes[k] = slope
            best = max(best, ranked(slope - ups[k] - top, k))
        i = best & INDEX_BITS
        top, own = slopes[i] - ups[i], diagonal[i]
        if step == steps or beta[i] >= terms.upper[i]:
            return
        if step < 0:
            continue
        best, flat = LOWEST_RANK, _FLAT * own + _TINY
        for k in range(len(beta)):
            gain = top - (slopes[k] - downs[k])
            curvature = max(own + diagonal[k] - 2 * at(matrix, i * stride + k), flat)
            best = max(best, ranked(gain * gain / curvature if gain > 2 * goal else 0.0, k))
        if best <= INDEX_BITS:
            return
        j = best & INDEX_BITS
        ceiling = piece(beta[i], 1.0, terms.lower[i], terms.upper[i], terms.epsilon)[1]
        floor = piece(beta[j], -1.0, terms.lower[j], terms.upper[j], terms.epsilon)[0]
        above, below = ceiling - beta[i], beta[j] - floor
        curvature = max(own + diagonal[j] - 2 * matrix[i, j], flat)
        length = min((top - (slopes[j] - downs[j])) / curvature, min(above, below))
        rise = _shift(terms, beta, slopes, ups, downs, i, ceiling if length >= above else beta[i] + length)
        fall = _shift(terms, beta, slopes, ups, downs, j, floor if length >= below else beta[j] - length)


@inner
def _move_singles(
    matrix: Array,
    diagonal: Array,
    terms: Terms,
    beta: Array,
    slopes: Array,
    ups: Array,
    downs: Array,
    goal: float,
    steps: int,
) -> None:
    stride, i, change = matrix.shape[1], 0, 0.0
    for step in range(steps + 1):
        best = LOWEST_RANK
        for k in range(len(beta)):
            slope = slopes[k] - change * at(matrix, i * stride + k)
            slopes[k] = slope
            gain = max(slope - ups[k], downs[k] - slope)
            best = max(best, ranked(gain * gain / max(diagonal[k], _TINY) if gain > goal else 0.0, k))
        if step == steps or best <= INDEX_BITS:
            return
        i = best & INDEX_BITS
        direction = 1.0 if slopes[i] > ups[i] else -1.0
        floor, ceiling, toll = piece(beta[i], direction, terms.lower[i], terms.upper[i], terms.epsilon)
        target = beta[i] + (slopes[i] - toll) / max(diagonal[i], _TINY)
        change = _shift(terms, beta, slopes, ups, downs, i, min(max(target, floor), ceiling))
