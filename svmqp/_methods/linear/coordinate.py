"""Dual coordinate descent, as in LIBLINEAR: the linear engine's method for wide data.

An intercept makes Σβ = 0 a constraint, which an augmented Lagrangian with multiplier w₀ takes care of. A
constant last column is an intercept with a ridge. It goes the same way, or it would shorten every step.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.features import Features, add_row, row_times
from svmqp._compiled.jit import loop
from svmqp._compiled.lanes import aligned, prefetch
from svmqp._compiled.rows import FlatMatrix
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import AIM, shrunk, subgradients
from svmqp._methods.linear.iterate import NO_ANCHOR, Iterate, restore
from svmqp._watch import Watch

# Rows are visited at random, so all that is needed about one is kept in a single cache line.
_Y, _LOWER, _UPPER, _KAPPA, _INVERSE_CURVATURE, _BETA, _START, _STOP = range(8)
_AHEAD = 4  # rows to prefetch ahead, which hides the wait for memory
_PREFETCHED = 128  # entries of a row; the processor follows a longer one by itself
_SLOW = 150  # passes to reach a stage's goal
_REDUCTION = 1000  # of the violation in a stage, after which the rows set aside are looked at again
_MOST_STAGES = 40  # a backstop: most stages win some digits
_MISSED = 10  # a stage that ends this many times above its goal shows that a Newton method will be quicker
_LEAST_CURVATURE = 1e-100  # keeps an empty row from dividing by 0


def solve_by_coordinates(
    form: RowForm, features: Features, tol: float, watch: Watch, start: Array | None
) -> tuple[RowAnswer, bool]:
    """The answer, and whether it meets `tol`. It gives up where progress is slow."""
    beta = np.zeros(features.count) if start is None else start
    it = Iterate.of(form, features, RowAnswer(beta, features.combine(beta), 0.0), 0.0, NO_ANCHOR)
    X, w, state, imbalance = features.flat, it.w, it.state[0], beta.sum()
    constant = 0.0 if form.intercept else _constant(X)
    norms, ridge = np.maximum(features.squares - constant**2, 0.0), constant and constant**-2
    w0 = penalty = 0.0
    if form.intercept or constant:
        penalty = 1 / (math.sqrt(features.count) / (norms.mean() or 1.0) + ridge)
    curvatures = np.maximum(norms + form.kappa + penalty, _LEAST_CURVATURE)
    ends = X.starts[:-1], X.starts[1:] - bool(constant)
    table = aligned(features.count, 8)
    np.stack([form.target, form.lower, form.upper, form.kappa, 1 / curvatures, beta, *ends], 1, table)
    order, random = np.flatnonzero(form.lower < form.upper), np.random.default_rng(0)
    threshold, goal = math.inf, state["scale"] / 10
    for _ in range(_MOST_STAGES):
        for _ in range(_SLOW):
            random.shuffle(order)
            w0 *= 1 - penalty * ridge
            worst, imbalance = _sweep(X, table, form.epsilon, order, w, w0, penalty, threshold, imbalance)
            w0 += penalty * imbalance
            order, threshold = order[order >= 0], worst
            if worst <= goal or watch.expired:
                break
        it.given[-1], w[-2 if constant else -1] = table[:, _BETA], w0 / (constant or 1.0)
        threshold, gap = restore(it), state["gap"]
        watch.report(gap, tol)
        if gap <= AIM * tol or watch.expired or worst > _MISSED * goal:
            break
        order = np.flatnonzero(it.spare >= -2 * threshold)
        enough = min(threshold, worst) * AIM * tol / gap / 2
        goal = max(min(threshold, goal) / _REDUCTION, enough) if gap < 1 else goal / 10
    return it.answer(), gap <= AIM * tol


def _constant(X: FlatMatrix) -> float:
    """The value that the last column has in every row, or else 0."""
    last = X.starts[1:] - 1
    if np.diff(X.starts).all() and (X.columns[last] == X.width - 1).all() and not np.ptp(X.values[last]):
        return X.values[-1]
    return 0.0


@loop
def _sweep(
    X: FlatMatrix,
    table: Array,
    epsilon: float,
    order: Array,
    w: Array,
    w0: float,
    penalty: float,
    threshold: float,
    imbalance: float,
) -> tuple[float, float]:
    """Optimise each β in turn, and put −1 in `order` for the rows that are over `threshold` from violating.

    Returns the largest violation, and Σβ.
    """
    last, worst = len(order) - 1, 0.0
    for k, i in enumerate(order):
        prefetch(table, 8 * order[min(k + 2 * _AHEAD, last)])
        coming = table[order[min(k + _AHEAD, last)]]
        start = int(coming[_START])
        for p in range(start, min(int(coming[_STOP]), start + _PREFETCHED) + 8, 8):
            prefetch(X.values, p)
            prefetch(X.columns, p)
        row = table[i]
        start, stop, beta = int(row[_START]), int(row[_STOP]), row[_BETA]
        slope = row[_Y] - row_times(X, start, stop, w) - w0 - penalty * imbalance - row[_KAPPA] * beta
        up, down = subgradients(beta, row[_LOWER], row[_UPPER], epsilon)
        violation = max(slope - up, down - slope)
        if violation < -threshold:
            order[k] = -1
        elif violation > 0:
            worst, gain = max(worst, violation), row[_INVERSE_CURVATURE]
            row[_BETA] = shrunk(beta + slope * gain, row[_LOWER], row[_UPPER], epsilon * gain)
            add_row(X, start, stop, row[_BETA] - beta, w)
            imbalance += row[_BETA] - beta
    return worst, imbalance
