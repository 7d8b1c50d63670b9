"""Coordinate ascent on Crammer and Singer's dual, a row at a time (Keerthi et al., KDD 2008).

Row i spreads Cᵢ over the classes as αᵢ, and Wᵀ = Xᵀ(Cᵢ·[own class] − α). On wide data this alone reaches the
optimum, fifty times sooner than the general method. Elsewhere it gives that a start.
"""

from __future__ import annotations

import numpy as np

from svmqp._compiled.features import add_row, row_times
from svmqp._compiled.jit import loop
from svmqp._compiled.rows import FlatMatrix, as_flat
from svmqp._linalg.arrays import Array, Matrix, squared_norms
from svmqp._methods.conditions import AIM
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

_PATIENCE = 25  # passes in which to halve the gap


def ascend(X: Matrix, codes: Array, costs: Array, tol: float, watch: Watch) -> tuple[Array, Array]:
    """W, with a row for each class, and α, once the gap is below `tol` or progress is slow."""
    flat, alpha = as_flat(X), costs[:, None] * np.eye(codes.max() + 1)[codes]
    W, random, trend = np.zeros((alpha.shape[1], X.shape[1])), np.random.default_rng(0), Trend(_PATIENCE)
    norms, scratch = np.maximum(squared_norms(X), 1e-100), np.empty(len(W))
    while not (trend.has_stalled or watch.expired):
        order = random.permutation(len(codes))
        difference = _sweep(flat, norms, codes, costs, order, W, alpha, scratch)
        gap = difference / (np.vdot(W, W) / 2 or 1.0)  # the objective is at least that
        watch.report(gap, tol)
        if gap <= AIM * tol:
            break
        trend.spend(1)
        trend.note(gap=gap)
    return W, alpha


@loop
def _sweep(
    X: FlatMatrix,
    norms: Array,
    codes: Array,
    costs: Array,
    order: Array,
    W: Array,
    alpha: Array,
    missed: Array,
) -> float:
    """Optimise each αᵢ in turn. Returns the sum of the rows' gaps, each as it was met."""
    count, difference = len(W), 0.0
    for i in order:
        start, stop, worst, gap = X.starts[i], X.starts[i + 1], -np.inf, 0.0
        for k in range(count):
            missed[k] = row_times(X, start, stop, W[k]) + (k != codes[i])
            worst = max(worst, missed[k])
        for k in range(count):
            gap += alpha[i, k] * (worst - missed[k])
            missed[k] = alpha[i, k] + (missed[k] - worst) / norms[i]
        if gap == 0:
            continue
        # The projection on the simplex cuts at a level, which rises until no more classes drop out.
        difference, level = difference + gap, -np.inf
        for _ in range(count):
            total, kept = -costs[i], 0
            for k in range(count):
                if missed[k] > level:
                    total += missed[k]
                    kept += 1
            level = total / kept
        for k in range(count):
            share = max(missed[k] - level, 0.0)
            change, alpha[i, k] = alpha[i, k] - share, share
            if change:
                add_row(X, start, stop, change, W[k])
    return difference
