"""Crammer and Singer's problem, by proximal steps on its dual, each solved in W by Newton's method.

Row i spreads Cᵢ over the classes as αᵢ, and W = Xᵀ(Cᵢ·[own class] − α). A step moves each αᵢ along its row's
shortfalls and projects it back onto that simplex, so the shared slack never appears.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._linalg.arrays import EPS, Array, Matrix, dense, scaled_rows, squared_norms
from svmqp._linalg.conjugate import conjugate_gradients
from svmqp._watch import Watch

_STEPS, _NEWTON_STEPS, _SEARCHES = 60, 60, 20
_GROWTH = 3.0  # of the step's length: more saves steps, and costs Newton's method more than it saves
_STIFFEST = 1e15  # length · Σ Cᵢ‖xᵢ‖², beyond which Newton's systems lose too many digits
_INEXACT = 0.1  # how near a step must come, as a share of how far it moves α
_LARGEST_FACTORED = 2500
_CG_ACCURACY = 1e-2


def shortfalls(scores: Array, codes: Array) -> Array:
    """By how much a row's own class fails to outscore each other by 1. Its own column is 0."""
    rows = np.arange(len(codes))
    missed = 1 + scores - scores[rows, codes][:, None]
    missed[rows, codes] = 0.0
    return missed


def iterates(X: Matrix, codes: Array, costs: Array, watch: Watch) -> Iterator[tuple[Array, Array, float]]:
    """W, α and an estimate of their relative gap, after each step. Every cost must be positive."""
    own = np.eye(codes.max() + 1)[codes]
    shares, W = own, np.zeros((X.shape[1], own.shape[1]))  # αᵢ/Cᵢ
    stiffness = float(costs @ squared_norms(X)) or 1.0
    length = min(1.0, 10 * len(costs) / stiffness)
    for _ in range(_STEPS):
        start = shares
        for _ in range(_NEWTON_STEPS):
            missed = shortfalls(X @ W, codes)
            shares = _on_simplex(start + length * missed)
            implied = X.T @ (costs[:, None] * (own - shares))
            gradient, moved = W - implied, costs @ ((shares - start) ** 2).sum(axis=1) / length
            if (gradient**2).sum() <= _INEXACT * moved or watch.expired:
                break
            direction = -_newton(X, shares > 0, length * costs, gradient, watch)
            change = X @ direction
            change -= (own * change).sum(axis=1, keepdims=True)
            slope = partial(_slope, W, direction, start + length * missed, length, change, costs)
            step = _root(slope, float((gradient * direction).sum())) * direction
            W = W + step
            if np.abs(step).max() <= 1e-14 * np.abs(W).max():
                break
        missed = shortfalls(X @ W, codes)
        shares = _on_simplex(start + length * missed)
        alpha = costs[:, None] * shares
        primal = (W**2).sum() / 2 + costs @ missed.max(axis=1)
        dual = (alpha * (1 - own)).sum() - ((X.T @ (costs[:, None] * own - alpha)) ** 2).sum() / 2
        yield W, alpha, float((primal - dual) / primal)
        length = max(length, min(_GROWTH * length, _STIFFEST / stiffness))


def _on_simplex(points: Array) -> Array:
    points = points - points.max(axis=1, keepdims=True)  # so that a lone class gets exactly 1
    falling = -np.sort(-points, axis=1)
    levels = (np.cumsum(falling, axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - levels.max(axis=1, keepdims=True), 0.0)


def _slope(
    W: Array, direction: Array, points: Array, length: float, change: Array, costs: Array, t: float
) -> float:
    shares = _on_simplex(points + t * length * change)
    return float(((W + t * direction) * direction).sum() + costs @ (shares * change).sum(axis=1))


def _root(slope: Callable[[float], float], at_zero: float) -> float:
    """A step of at most 1 at which the rising slope is nearly 0. Values would drown in round-off."""
    low, high, below, above = 0.0, 1.0, at_zero, slope(1.0)
    if not at_zero < 0 or above <= -1e-3 * at_zero:
        return float(at_zero < 0)
    for _ in range(_SEARCHES):
        t = low + (high - low) * min(max(below / (below - above), 0.1), 0.9)
        if (value := slope(t)) > 0:
            high, above = t, value
        elif value > 0.3 * at_zero:
            return t
        else:
            low, below = t, value
    return low


def _newton(X: Matrix, is_active: Array, weights: Array, gradient: Array, watch: Watch) -> Array:
    """Solve (I + Σ weightᵢ·xᵢxᵢᵀ ⊗ Pᵢ)·D = gradient, where Pᵢ centres a row's active classes."""
    sizes = is_active.sum(axis=1)
    rows = np.flatnonzero(sizes > 1)
    X, active, sizes = scaled_rows(X[rows], np.sqrt(weights[rows])), 1.0 * is_active[rows], sizes[rows, None]
    rank = int((sizes - 1).sum())
    if rank <= min(gradient.size, _LARGEST_FACTORED):
        return _by_rows(X, active, gradient) if rank else gradient
    if gradient.size <= _LARGEST_FACTORED:
        return _by_weights(X, active, gradient)

    def times(flat: Array) -> Array:
        scores = active * (X @ flat.reshape(gradient.shape))
        return flat + (X.T @ (scores - active * scores.sum(axis=1, keepdims=True) / sizes)).ravel()

    diagonal = 1 + ((X * X).T @ (active * (1 - 1 / sizes))).ravel()
    flat = conjugate_gradients(times, gradient.ravel(), lambda each: each / diagonal, _CG_ACCURACY, watch)[0]
    return flat.reshape(gradient.shape)


def _by_rows(X: Matrix, active: Array, gradient: Array) -> Array:
    """By Woodbury's identity, with Helmert's contrasts as the basis of each Pᵢ."""
    earlier = np.cumsum(active, axis=1) - active
    rows, classes = np.nonzero(active * earlier)
    count, basis = earlier[rows, classes], active[rows] * (np.arange(active.shape[1]) < classes[:, None])
    basis[np.arange(len(rows)), classes] = -count
    basis /= np.sqrt(count * (count + 1))[:, None]
    X = X[rows]
    factors = _solved(dense(X @ X.T) * (basis @ basis.T), ((X @ gradient) * basis).sum(axis=1))
    return gradient - X.T @ (factors[:, None] * basis)


def _by_weights(X: Matrix, active: Array, gradient: Array) -> Array:
    (width, count), shares = gradient.shape, 1 / active.sum(axis=1)
    matrix = np.zeros((count, width, count, width))
    for a, b in combinations_with_replacement(range(count), 2):
        rows = np.flatnonzero(active[:, a] * active[:, b])
        part = X[rows]
        matrix[a, :, b] = matrix[b, :, a] = dense(part.T @ scaled_rows(part, (a == b) - shares[rows]))
    return _solved(matrix.reshape(gradient.size, -1), gradient.T.ravel()).reshape(count, width).T


def _solved(matrix: Array, target: Array) -> Array:
    """With I added to the matrix, which is overwritten."""
    matrix[np.diag_indices(len(matrix))] += 1 + 64 * EPS * np.diagonal(matrix)  # or round-off outweighs I
    factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, target, check_finite=False)
