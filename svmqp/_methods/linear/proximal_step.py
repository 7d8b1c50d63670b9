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
from svmqp._methods.conditions import Box, is_free, limits, shrunk
from svmqp._methods.linear.iterate import Iterate
from svmqp._methods.linear.newton_system import NewtonSystem
from svmqp._watch import Watch

MOST_NEWTON_STEPS = 200  # a backstop: a proximal step usually takes a few
_ROUNDOFF = 1e-22  # a predicted descent below this share of ‖w‖² is round-off
_FLAT = 0.02  # the line search ends at this share of its first slope
_MOST_TRIALS = 60  # enough for bisection to run out of digits


def proximal_step(iterate: Iterate, softness: Array, watch: Watch, proximal_weight: float = 1.0) -> int:
    """Advance `iterate` by one step with σ = 1 / softness. Returns the number of Newton steps."""
    box, features, w, beta = iterate.box, iterate.features, iterate.w, iterate.beta
    anchor, ridge, pull = iterate.anchor, np.ones(len(w)), np.zeros(len(w))
    ridge[anchor.columns] = proximal_weight
    pull[anchor.columns] = proximal_weight * w[anchor.columns] - anchor.costs
    system = NewtonSystem(features, box.intercept, watch, ridge)
    centre, gains, offsets = beta.copy(), 1 / (box.kappa + softness), beta * softness
    curvatures, changes, moving = np.zeros(len(beta)), np.empty(len(beta)), np.arange(len(beta))
    shifted = iterate.residuals
    shifted += offsets

    def move(rows: Array, scores: Array, length: float) -> int:
        crossed, total = _advance(box, rows, shifted, scores, length, gains, beta, curvatures, changes)
        iterate.image += features.select(rows).combine(changes)
        iterate.imbalance += total * box.intercept
        return crossed

    move(moving, shifted, 0.0)
    steps = 0
    while steps < MOST_NEWTON_STEPS and not watch.expired:
        steps += 1
        rhs = iterate.image + pull - ridge * w
        step, step0 = system.solve(curvatures, rhs, iterate.imbalance)
        if iterate.imbalance and not curvatures.any():
            # Nothing curves along w₀, so aim past the corners and let the line search find the first.
            step0 = math.copysign((np.abs(shifted) + box.epsilon).max(), iterate.imbalance)
        descent = dot(rhs, step) + iterate.imbalance * step0
        if not descent > 0:
            break
        scores = features.times(step, step0)
        rows = moving[: _moving_rows(box, beta, shifted, scores, gains, moving)]
        length = _line_search(box, beta, shifted, scores, gains, rows, descent, dot(step, ridge * step))
        w += length * step
        iterate.w0 += length * step0
        crossed = move(rows, scores, length)
        if length == 0 or (length == 1 and not crossed and system.is_exact):
            break
        if descent <= _ROUNDOFF * dot(w, ridge * w):
            break
        # An inexact proximal step converges too, if its error is below the distance that β has moved.
        if length > 0.5 and descent <= dot(np.square(beta - centre), softness):
            break
    shifted -= offsets
    return steps


@inner
def _best_beta(box: Box, i: int, shifted: float, gain: float) -> float:
    lower, upper, epsilon = limits(box, i)
    return shrunk(shifted * gain, lower, upper, epsilon * gain)


@loop
def _moving_rows(box: Box, beta: Array, shifted: Array, scores: Array, gains: Array, out: Array) -> int:
    """The rows whose β a full step changes. β(r) is monotone, so a shorter step changes no others."""
    for i in range(len(beta)):
        out[i] = _best_beta(box, i, shifted[i] - scores[i], gains[i]) != beta[i]
    count = 0
    for i in range(len(beta)):
        moves = out[i]
        out[count] = i
        count += moves
    return count


@loop
def _line_search(
    box: Box,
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
    for _ in range(_MOST_TRIALS):
        slope, curvature = length * square - descent, square
        for i in rows:
            score, gain = at(scores, i), at(gains, i)
            value = _best_beta(box, i, at(shifted, i) - length * score, gain)
            slope -= (value - at(beta, i)) * score
            free = is_free(value, *limits(box, i))
            curvature += gain * score * score if free else 0.0
        if abs(slope) <= _FLAT * descent or (slope < 0 and length == 1):
            return length
        short, long = (length, long) if slope < 0 else (short, length)
        length -= slope / curvature
        if not short < length < long:
            length = (short + long) / 2 if short > 0 else long / 8
    return short


@loop
def _advance(
    box: Box,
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
    for k, i in enumerate(rows):
        value = _best_beta(box, i, at(shifted, i), at(gains, i))
        free = is_free(value, *limits(box, i))
        changes[k] = value - beta[i]
        crossed += (changes[k] != 0) & ~(free & (curvatures[i] != 0))
        beta[i], curvatures[i] = value, gains[i] if free else 0.0
        total += changes[k]
    return crossed, total
