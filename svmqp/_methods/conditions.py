"""The KKT conditions of one row, and the duality gap that the rows add up to."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import at, larger
from svmqp._compiled.rows import constant
from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import Array

# The engines aim below the tolerance, to leave room for the certificate's allowance for round-off.
AIM = 0.25
PROGRESS = 0.9  # a gap must fall below this share of its best, or the round counts as idle
_LARGEST_SHORTFALL = 0.25  # of a hard margin, up to which `row_gaps` can price it


class Box(NamedTuple):
    """The bounds on β, and the other parts of a `RowForm` that compiled code reads."""

    lower: Array
    upper: Array
    kappa: Array
    epsilon: Array
    intercept: int  # how many sums of β are held, as in `RowForm`


def box_of(form: RowForm) -> Box:
    parts = form.lower, form.upper, form.kappa, np.full(len(form), form.epsilon)
    return Box._make((*map(constant, parts), int(form.intercept)))


@inner
def limits(box: Box, i: int) -> tuple[float, float, float]:
    return at(box.lower, i), at(box.upper, i), at(box.epsilon, i)


@inner
def piece(
    beta: float, direction: float, lower: float, upper: float, epsilon: float
) -> tuple[float, float, float]:
    """The ends of the smooth piece that β moves along in this direction, and the slope of ε|β| on it."""
    if epsilon == 0:
        return lower, upper, 0.0
    if beta > 0 or (beta == 0 and direction > 0):
        return 0.0, upper, epsilon
    return lower, 0.0, -epsilon


@inner
def subgradients(beta: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """The largest and the least subgradient of ε|β| on the box: its slopes for a move up and a move down.

    A bound makes one infinite. β is optimal when gradient − up ≤ w₀ ≤ gradient − down in every row.
    """
    up = math.inf if beta >= upper else epsilon if beta >= 0 else -epsilon
    down = -math.inf if beta <= lower else -epsilon if beta <= 0 else epsilon
    return up, down


@inner
def shrunk(value: float, lower: float, upper: float, threshold: float) -> float:
    """The β in the box that minimises (β − value)²/2 + threshold·|β|."""
    return min(max(value - min(max(value, -threshold), threshold), lower), upper)


@inner
def is_free(beta: float, lower: float, upper: float, epsilon: float) -> bool:
    return (lower < beta) & (beta < upper) & ((beta != 0) | (epsilon == 0))


@inner
def group_of(box: Box, i: int) -> int:
    """Which of the sums has this β in it."""
    return (box.intercept == 2) & (at(box.lower, i) < 0)


@inner
def offsets(box: Box, beta: Array, gradient: Array) -> tuple[float, float]:
    """The multipliers of the first sum and of the last: the middle of what their rows' conditions allow."""
    first = last = 0.0
    for group in range(box.intercept):
        highest = negated = -math.inf
        for i in range(len(beta)):
            up, down = subgradients(beta[i], *limits(box, i))
            apart = 0.0 if group_of(box, i) == group else math.inf
            highest = larger(highest, gradient[i] - up - apart)
            negated = larger(negated, down - gradient[i] - apart)
        if highest > -math.inf:
            last = (highest - negated) / 2 if negated > -math.inf else highest
        elif negated > -math.inf:
            last = -negated
        if group == 0:
            first = last
    return first, last


@loop
def kkt_violations(box: Box, beta: Array, gradient: Array, violations: Array) -> tuple[float, float]:
    """Estimate w₀, and fill in each row's violation of its condition: negative where it holds strictly.

    `gradient` is y − Gβ − κβ. Returns w₀ and the largest violation.
    """
    w0, w1 = offsets(box, beta, gradient)
    return w0, violations_at(box, beta, gradient, w0, w1, violations)


@loop
def violations_at(box: Box, beta: Array, gradient: Array, w0: float, w1: float, violations: Array) -> float:
    """Only differences within a group matter, so the second's gradient is shifted from w₁ to the same w₀."""
    worst = 0.0
    for i in range(len(beta) if w1 != w0 else 0):
        gradient[i] -= (w1 - w0) * group_of(box, i)
    for i in range(len(beta)):
        up, down = subgradients(beta[i], *limits(box, i))
        violations[i] = max(gradient[i] - up - w0, w0 - gradient[i] + down)
        worst = larger(worst, violations[i])
    return worst


@loop
def row_gaps(box: Box, beta: Array, residuals: Array) -> float:
    """Σ Cᵢ·loss − (βr − ε|β| − κβ²/2) at r = y − f. Every term is at least 0, so nothing cancels.

    A hard margin is met by scaling w, which costs less than 2‖w‖² = 2Σ|β| times the largest shortfall.
    """
    total = size = shortfall = 0.0
    for i in range(len(beta)):
        residual, kappa, b = residuals[i], box.kappa[i], beta[i]
        lower, upper, epsilon = limits(box, i)
        excess = max(abs(residual) - epsilon, 0.0)
        best = min(upper if residual > 0 else -lower, excess / kappa if kappa > 0 else math.inf)
        missed, best = (excess, 0.0) if best == math.inf else (0.0, best)
        shortfall = larger(shortfall, missed)
        total += best * (excess - kappa * best / 2) - (b * (residual - kappa * b / 2) - epsilon * abs(b))
        size += abs(b)
    return total + 2 * shortfall * size if shortfall < _LARGEST_SHORTFALL else math.inf


def relative(gap: float, dual: float) -> float:
    """The gap as a share of the primal objective, which is dual + gap."""
    if gap <= 0:
        return 0.0
    return gap / (dual + gap) if dual > 0 and gap < math.inf else 1.0


relative_gap = inner(relative)  # the same, for compiled code
