"""A proximal step on the dual, solved by Newton's method in w and w₀ (an augmented Lagrangian).

The step subtracts (β − centre)²/2σ from each row's dual term. The best β at a residual r = y − f is then

    β(r) = clip(shrink(r + centre/σ, ε) / (κ + 1/σ)),

which rounds off the loss's corners. Only the rows on a rounded corner enter the Newton system, and all others
are exactly on a bound or zero. As σ grows the corners narrow to the free rows, and the steps converge fast.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import at
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import Terms, is_free
from svmqp._methods.linear.iterate import Play
from svmqp._methods.newton_system import NewtonSystem
from svmqp._watch import Watch

MOST_NEWTON_STEPS = 200


def proximal_step(play: Play, softness: Array, watch: Watch) -> int:
    """Advance `play` by one step with σ = 1 / softness. Returns the number of Newton steps."""
    terms, features, point, beta = play.terms, play.features, play.point, play.beta
    system = NewtonSystem(features, terms.intercept, watch)
    centre, gains, offsets = beta.copy(), 1 / (terms.kappa + softness), beta * softness
    curvatures, changes, moving = np.zeros(len(beta)), np.empty(len(beta)), np.arange(len(beta))
    shifted = play.residuals
    shifted += offsets

    def move(rows: Array, scores: Array, length: float) -> int:
        crossed, total = _advance(terms, rows, shifted, scores, length, gains, beta, curvatures, changes)
        play.image += features.combine(changes[: len(rows)], rows)
        play.imbalance += total * terms.intercept
        return crossed

    move(moving, shifted, 0.0)
    steps = 0
    while steps < MOST_NEWTON_STEPS and not watch.expired:
        steps += 1
        pull = play.image - point.w
        step, step0 = system.solve(curvatures, pull, play.imbalance, 0.01)
        if play.imbalance and not curvatures.any():
            # Nothing curves along w₀, so aim past the corners and let the line search find the first.
            step0 = math.copysign(float(np.abs(shifted).max()) + terms.epsilon, play.imbalance)
        descent = dot(pull, step) + play.imbalance * step0
        if not descent > 0:
            break
        scores = features.times(step, step0)
        rows = moving[: _moving_rows(terms, beta, shifted, scores, gains, moving)]
        length = _line_search(terms, beta, shifted, scores, gains, rows, descent, dot(step, step))
        point.w += length * step
        point.w0 += length * step0
        crossed = move(rows, scores, length)
        if length == 0 or (length == 1 and not crossed and system.is_exact):
            break
        if descent <= 1e-22 * dot(point.w, point.w):  # all that is left is round-off
            break
        # The step need only be solved to within its own length.
        if length > 0.5 and descent <= _distance(beta, centre, softness):
            break
    shifted -= offsets
    return steps


@inner
def _best_beta(terms: Terms, i: int, shifted: float, gain: float) -> float:
    shrunk = shifted - min(max(shifted, -terms.epsilon), terms.epsilon)
    return min(max(shrunk * gain, at(terms.lower, i)), at(terms.upper, i))


@loop
def _distance(beta: Array, centre: Array, softness: Array) -> float:
    total = 0.0
    for i in range(len(beta)):
        total += (beta[i] - centre[i]) * (beta[i] - centre[i]) * softness[i]
    return total


@loop
def _moving_rows(terms: Terms, beta: Array, shifted: Array, scores: Array, gains: Array, out: Array) -> int:
    """The rows whose β a full step changes. β(r) is monotone, so a shorter step changes no others."""
    for i in range(len(beta)):
        out[i] = _best_beta(terms, i, shifted[i] - scores[i], gains[i]) != beta[i]
    count = 0
    for i in range(len(beta)):
        moves = out[i]
        out[count] = i
        count += moves
    return count


@loop
def _line_search(
    terms: Terms,
    beta: Array,
    shifted: Array,
    scores: Array,
    gains: Array,
    rows: Array,
    descent: float,
    square: float,
) -> float:
    """A length in (0, 1] where the slope, which is piecewise linear and starts at −descent, is nearly 0."""
    short, long, length = 0.0, 1.0, 1.0
    for _ in range(60):
        slope, curvature = length * square - descent, square
        for k in range(len(rows)):
            i = rows[k]
            score, gain = at(scores, i), at(gains, i)
            value = _best_beta(terms, i, at(shifted, i) - length * score, gain)
            slope -= (value - at(beta, i)) * score
            free = is_free(value, at(terms.lower, i), at(terms.upper, i), terms.epsilon)
            curvature += gain * score * score if free else 0.0
        if abs(slope) <= 0.02 * descent or (slope < 0 and length == 1):
            return length
        short, long = (length, long) if slope < 0 else (short, length)
        length -= slope / curvature
        if not short < length < long:
            length = (short + long) / 2 if short > 0 else long / 8
    return short


@loop
def _advance(
    terms: Terms,
    rows: Array,
    shifted: Array,
    scores: Array,
    length: float,
    gains: Array,
    beta: Array,
    curvatures: Array,
    changes: Array,
) -> tuple[int, float]:
    """Go along a step that changes β in `rows` only. Returns how many changed piece, and the change in Σβ."""
    for i in range(len(beta) if length else 0):
        shifted[i] -= length * scores[i]
    crossed, total = 0, 0.0
    for k in range(len(rows)):
        i = rows[k]
        value = _best_beta(terms, i, at(shifted, i), at(gains, i))
        free = is_free(value, at(terms.lower, i), at(terms.upper, i), terms.epsilon)
        changes[k] = value - beta[i]
        crossed += (changes[k] != 0) & ~(free & (curvatures[i] != 0))
        beta[i], curvatures[i] = value, gains[i] if free else 0.0
        total += changes[k]
    return crossed, total
