"""A proximal step on the dual, solved by Newton's method in w and w₀ (an augmented Lagrangian).

The step subtracts (β − centre)²/2σ from each row's dual term. The best β at a residual r = y − f is then

    β(r) = clip(shrink(r + centre/σ, ε) / (κ + 1/σ)),

which rounds off the loss's corners. Only the rows on a rounded corner enter the Newton system, and all others
are exactly on a bound or zero. As σ grows the corners narrow to the free rows, and the steps converge fast.
"""

from __future__ import annotations

import math

from svmqp._compiled.features import add_row
from svmqp._compiled.jit import inner
from svmqp._compiled.lanes import at
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import is_free, limits, shrunk
from svmqp._methods.linear.iterate import Iterate

_ROUNDOFF = 1e-22  # a predicted descent below this share of ‖w‖² is round-off
_FLAT = 0.02  # the line search ends at this share of its first slope
_MOST_TRIALS = 60  # enough for bisection to run out of digits
# Under an L1 penalty the weights' proximal term fades from this sharpness on, or they would only creep.
_FIRM_SHARPNESS, _LEAST_WEIGHT = 2.0, 1e-6


@inner
def begin_step(it: Iterate) -> None:
    """Centre the proximal terms on the current β and w."""
    state, weight = it.state[0], 1.0
    for i in range(state.active):
        softness = it.softness[i] / state.sharpness
        it.centre[i], it.gains[i] = it.beta[i], 1 / (it.box.kappa[i] + softness)
        it.shifted[i], it.moving[i] = it.residuals[i] + it.beta[i] * softness, i
    for inverse in it.inverse_radii:
        if inverse:
            weight = min(max(_FIRM_SHARPNESS / state.sharpness, _LEAST_WEIGHT), 1.0)
    for j in range(it.X.width):
        it.ridge[j] = weight if it.is_loose[j] else 1.0
        it.pull[j] = it.is_loose[j] * weight * it.w[j] - it.costs[j]
    _respond(it, it.moving[: state.active])


@inner
def newton_step(it: Iterate, is_exact: bool) -> bool:
    """Go along `step`, whose products with the rows are `scores`. False once the proximal step is solved."""
    state, step, count = it.state[0], it.step, 0
    curved = reach = descent = square = size = moved = 0.0
    for i in range(state.active):
        curved += it.curvatures[i]
        reach = max(reach, abs(it.shifted[i]) + it.box.epsilon[i])
    if it.image[-1] and not curved:
        # Nothing curves along w₀, so aim past the corners and let the line search find the first.
        step[-1] = math.copysign(reach, it.image[-1])
    for j in range(len(step)):
        descent += it.downhill[j] * step[j]
        square += it.ridge[j] * step[j] ** 2
        size += it.ridge[j] * it.w[j] ** 2
    if not descent > 0:
        return False
    # β(r) is monotone, so a shorter step changes no β that the full step leaves as it is.
    for i in range(state.active):
        it.scores[i] += step[-1]
        it.spare[i] = _best_beta(it, i, it.shifted[i] - it.scores[i]) - it.beta[i]
    for i in range(state.active):
        it.moving[count] = i
        count += it.spare[i] != 0
    length = _line_search(it, it.moving[:count], descent, square)
    for j in range(len(step)):
        it.w[j] += length * step[j]
    for i in range(state.active):
        it.shifted[i] -= length * it.scores[i]
    crossed = _respond(it, it.moving[:count])
    for i in range(state.active):
        moved += (it.beta[i] - it.centre[i]) ** 2 * it.softness[i]
    # An inexact proximal step converges too, if its error is below the distance that β has moved.
    is_near = length > 0.5 and descent <= moved / state.sharpness
    return not (
        is_near or length == 0 or (length == 1 and is_exact and not crossed) or descent <= _ROUNDOFF * size
    )


@inner
def _best_beta(it: Iterate, i: int, shifted: float) -> float:
    lower, upper, epsilon = limits(it.box, i)
    return shrunk(shifted * at(it.gains, i), lower, upper, epsilon * at(it.gains, i))


@inner
def _line_search(it: Iterate, rows: Array, descent: float, square: float) -> float:
    """A length in (0, 1] where the slope, which is piecewise linear and starts at −descent, is nearly 0."""
    short, long, length = 0.0, 1.0, 1.0
    for _ in range(_MOST_TRIALS):
        slope, curvature = length * square - descent, square
        for i in rows:
            score = at(it.scores, i)
            value = _best_beta(it, i, at(it.shifted, i) - length * score)
            slope -= (value - at(it.beta, i)) * score
            curvature += at(it.gains, i) * score * score if is_free(value, *limits(it.box, i)) else 0.0
        if abs(slope) <= _FLAT * descent or (slope < 0 and length == 1):
            return length
        short, long = (length, long) if slope < 0 else (short, length)
        length -= slope / curvature
        if not short < length < long:
            length = (short + long) / 2 if short > 0 else long / 8
    return short


@inner
def _respond(it: Iterate, rows: Array) -> int:
    """Set β in these rows, and the gradient. Returns how many changed piece."""
    X, crossed, total = it.X, 0, 0.0
    it.downhill[:] = 0.0  # the changes are summed apart, or each would be rounded to the size of w
    for i in rows:
        value = _best_beta(it, i, it.shifted[i])
        free, change = is_free(value, *limits(it.box, i)), value - it.beta[i]
        if change:
            add_row(X, X.starts[it.rows[i]], X.starts[it.rows[i] + 1], change, it.downhill)
            crossed += not (free and it.curvatures[i] > 0)
            total += change
        it.beta[i], it.curvatures[i] = value, it.gains[i] if free else 0.0
    it.downhill[-1] = total * it.box.intercept
    for j in range(len(it.w)):
        it.image[j] += it.downhill[j]
        it.downhill[j] = it.image[j] + it.pull[j] - it.ridge[j] * it.w[j]
    return crossed
