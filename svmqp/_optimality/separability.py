"""The witness that no model meets every margin."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, Wide, column_maxima, dense, frozen, or_one, take_columns
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._linalg.repeats import representatives
from svmqp._stored import Stored
from svmqp._watch import Watch

_BATCH = 400
_ROUNDS = 60
_LARGEST_SUBSET = 2400


@dataclass(frozen=True, eq=False)
class Witness(Stored, kind="Witness"):
    """Weights u ≥ 0, one a row, with Σ uᵢyᵢφ(xᵢ) = 0: a point in the convex hulls of both classes.

    They sum to 1 in each class, or without an intercept to 1 overall. `residual` is the length of that sum
    as computed, round-off included. No margin exceeds half of it, or all of it without an intercept.
    """

    weights: Array
    rows: Array
    residual: float


def find_witness(form: Form, watch: Watch) -> Witness | None:
    """A checked witness, or None where the data is separable or none turned up among 2,400 chosen rows."""
    problem = form.source
    y = problem.y
    if problem.kernel._separates_all:
        groups = representatives(problem.X)
        mixed = np.intersect1d(groups[y < 0], groups[y > 0])
        if not len(mixed):
            return None
        rows = [np.argmax((groups == mixed[0]) & (y == sign)) for sign in (-1, 1)]
        return _checked(form, np.array(rows), np.full(2, 1.0 if problem.intercept else 0.5))
    # Work on a subset, and add the rows that its separator gets wrong.
    sides = [np.flatnonzero(y == sign) for sign in (-1, 1)]
    subset = np.union1d(*(side[:: math.ceil(len(side) / _BATCH)] for side in sides))
    for _ in range(_ROUNDS):
        if len(subset) > _LARGEST_SUBSET or watch.expired:
            break
        weights, vector = _nearest_hull_points(form, subset)
        if weights is not None and (witness := _checked(form, subset, weights)):
            return witness
        margins = y * form.space.scores(vector, precise=False)[0][: len(y)]
        if problem.intercept:
            margins -= y * (margins[subset][y[subset] > 0].min() - margins[subset][y[subset] < 0].min()) / 2
        margins[subset] = np.inf
        wrong = np.argsort(margins, kind="stable")[: min(_BATCH, (margins <= 0).sum())]
        if not len(wrong):
            return None
        if weights is not None and len(subset) >= 2 * _BATCH:
            subset = subset[weights > 0]
        subset = np.union1d(subset, wrong)
    return None


def _nearest_hull_points(form: Form, subset: Array) -> tuple[Array | None, Array]:
    """Hull weights of least residual on the subset (None if its rows are independent), and a separator."""
    space, y, intercept = form.space, form.source.y[subset], form.source.intercept
    if space.explicit and len(columns := np.flatnonzero(column_maxima(space.features[subset]))) <= 4 * _BATCH:
        weights, w = _hull_weights(dense(take_columns(space.features[subset], columns)), y, intercept, axis=0)
        return weights, np.bincount(columns, w, space.dimension)
    factor = pivoted_cholesky(space.gram.block(subset, subset))
    if len(factor.pivots) == len(subset):
        weights = None
        w = np.linalg.solve(factor.L, y)
    else:
        weights, w = _hull_weights(factor.L, y, intercept, axis=None)
    coefficients = np.bincount(subset, factor.coefficients(w), space.gram.size)
    return weights, space.combination(coefficients, precise=False)[0]


def _hull_weights(points: Array, y: Array, intercept: bool, axis: int | None) -> tuple[Array | None, Array]:
    """The same in these coordinates, which are scaled to size 1 along `axis`."""
    from scipy.optimize import nnls

    if intercept:
        points = points - np.median(points, axis=0)
    sizes = or_one(np.abs(points).max(axis, initial=0.0))
    signed = y * (points / sizes).T
    sums = np.array([y < 0, y > 0], float) if intercept else np.ones((1, len(y)))
    right = np.append(np.zeros(len(signed)), np.ones(len(sums)))
    try:
        weights = nnls(np.vstack([signed, sums]), right, maxiter=30 * len(y))[0]
    except RuntimeError:
        return None, np.zeros(len(signed))
    w = signed @ weights / sizes
    weights[weights < 4 * EPS] = 0.0
    totals = sums @ weights @ sums
    return weights / totals if totals.all() else None, w


def _checked(form: Form, rows: Array, weights: Array) -> Witness | None:
    """Accept hull weights only if their residual, recomputed from the data, is round-off."""
    space, y = form.space, form.source.y
    weights = np.bincount(rows, weights, len(y))
    rows = np.flatnonzero(weights)
    signed = (y * weights).astype(Wide)
    allowed = 64 * EPS * np.sqrt(len(rows))
    if space.explicit:
        total = space.combination(signed, precise=True)[0]
        is_zero = (np.abs(total) <= allowed * space.feature_sizes).all()
        residual: Any = np.linalg.norm(total)
    else:
        square = abs(signed[rows] @ space.gram.block(rows, rows) @ signed[rows])
        size = (weights[rows] @ space.lengths[rows]) ** 2
        is_zero = square <= allowed * size
        residual = 0.0 if form.source.kernel._separates_all else np.sqrt(square + EPS * size)
    return Witness(frozen(weights), frozen(rows), float(residual)) if is_zero else None
