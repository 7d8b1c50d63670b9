"""Dual coordinate descent, as in LIBLINEAR: the linear engine's method for wide data.

An intercept makes Σβ = 0 a constraint, which an augmented Lagrangian with multiplier w₀ takes care of.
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
from svmqp._methods.conditions import AIM, piece, subgradients
from svmqp._methods.linear.iterate import Iterate, Point, residual_scale
from svmqp._watch import Watch

# Rows are visited at random, so all that is needed about one is kept in a single cache line.
_Y, _LOWER, _UPPER, _KAPPA, _INVERSE_CURVATURE, _BETA, _START, _LENGTH = range(8)
_AHEAD = 4  # rows to prefetch ahead, which hides the wait for memory
_PREFETCHED = 128  # entries of a row; the processor follows a longer one by itself
_SLICE = 1 << 25  # entries of X between looks at the clock
_SLOW = 150  # passes to reach a stage's goal
_MOST_STAGES = 40  # a backstop: most stages win a digit or two
_MISSED = 10  # a stage that ends this many times above its goal shows that a Newton method will be quicker
_LEAST_CURVATURE = 1e-100  # keeps an empty row from dividing by 0


def solve_by_coordinates(
    form: RowForm, features: Features, tol: float, watch: Watch, start: Array | None
) -> tuple[RowAnswer, bool]:
    """The answer, and whether it meets `tol`. It gives up where progress is slow."""
    beta = np.zeros(features.count) if start is None else np.array(start, dtype=float)
    norms, starts, scale = features.squared_norms(), features.rows.starts, residual_scale(form)
    penalty = (float(norms.mean()) or 1.0) / math.sqrt(features.count) * form.intercept
    curvatures = np.maximum(norms + form.kappa + penalty, _LEAST_CURVATURE)
    table = aligned(8 * features.count).reshape(-1, 8)
    np.stack(
        [form.target, form.lower, form.upper, form.kappa, 1 / curvatures, beta, starts[:-1], np.diff(starts)],
        1,
        table,
    )
    point, imbalance = Point(features.combine(beta), 0.0), float(beta.sum())
    order, random = np.flatnonzero(form.lower < form.upper), np.random.default_rng(0)
    threshold, goal, gap = math.inf, scale / 10, math.inf
    for _ in range(_MOST_STAGES):
        for _ in range(_SLOW):
            random.shuffle(order)
            kept, worst = 0, 0.0
            for first in range(0, len(order), step := 1 + _SLICE // features.row_length):
                kept, violation, imbalance = _sweep(
                    features.rows, table, form.epsilon, order, first, min(first + step, len(order)), kept,
                    point.w, point.w0, penalty, imbalance, threshold,
                )  # fmt: skip
                worst = max(worst, violation)
            point.w0 += penalty * imbalance
            order, threshold = order[:kept], worst
            if worst <= goal or watch.expired:
                break
        iterate = Iterate(form, features, point, table[:, _BETA].copy())
        gap = iterate.gap(scale)
        watch.report(gap, tol)
        if gap <= AIM * tol or watch.expired or worst > _MISSED * goal:
            break
        violations = iterate.violations()
        threshold = float(violations.max())
        order = np.flatnonzero(violations >= -2 * threshold)
        goal = (
            max(min(threshold, goal) / 100, min(threshold, worst) * AIM * tol / gap / 2)
            if gap < 1
            else goal / 10
        )
    return iterate.answer(), gap <= AIM * tol


@loop
def _sweep(
    X: FlatMatrix,
    table: Array,
    epsilon: float,
    order: Array,
    first: int,
    last: int,
    kept: int,
    w: Array,
    w0: float,
    penalty: float,
    imbalance: float,
    threshold: float,
) -> tuple[int, float, float]:
    """Optimise each β in turn, and keep at the front of `order` the rows within `threshold` of violating.

    Returns how many are there, the largest violation met, and Σβ.
    """
    worst = 0.0
    for k in range(first, last):
        prefetch(table, 8 * order[min(k + 2 * _AHEAD, last - 1)])
        coming = table[order[min(k + _AHEAD, last - 1)]]
        start = int(coming[_START])
        for p in range(start, start + min(int(coming[_LENGTH]), _PREFETCHED) + 8, 8):
            prefetch(X.values, p)
            prefetch(X.columns, p)
        row = table[order[k]]
        start, length, beta = int(row[_START]), int(row[_LENGTH]), row[_BETA]
        slope = row[_Y] - row_times(X, start, length, w) - w0 - penalty * imbalance - row[_KAPPA] * beta
        up, down = subgradients(beta, row[_LOWER], row[_UPPER], epsilon)
        violation = max(slope - up, down - slope)
        if violation >= -threshold:
            order[kept] = order[k]
            kept += 1
        if violation > 0:
            worst = max(worst, violation)
            floor, ceiling, subgradient = piece(
                beta, 1.0 if slope > up else -1.0, row[_LOWER], row[_UPPER], epsilon
            )
            row[_BETA] = min(max(beta + (slope - subgradient) * row[_INVERSE_CURVATURE], floor), ceiling)
            add_row(X, start, length, row[_BETA] - beta, w)
            imbalance += row[_BETA] - beta
    return kept, worst, imbalance
