"""The witness that no model meets every margin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, Matrix, Wide, column_maxima, dense, frozen, take_columns
from svmqp._linalg.factor import pivoted_cholesky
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
    problem, space = form.source, form.space
    y = problem.y
    groups = equal_rows(problem.X) if problem.kernel._separates_all else None
    if groups is not None:
        mixed = np.intersect1d(groups[y < 0], groups[y > 0])
        if not len(mixed):
            return None
        rows = [np.flatnonzero((groups == mixed[0]) & (y == sign))[0] for sign in (-1, 1)]
        return _checked(form, np.array(rows), np.full(2, 1.0 if problem.intercept else 0.5))
    # Work on a subset, and add the rows that its separator gets wrong.
    sides = [np.flatnonzero(y == sign) for sign in (-1, 1)]
    subset = np.sort(np.concatenate([side[:: -(-len(side) // _BATCH)] for side in sides]))
    for _ in range(_ROUNDS):
        if len(subset) > _LARGEST_SUBSET or watch.expired:
            break
        weights, vector = _nearest_hull_points(form, subset)
        if weights is not None and (witness := _checked(form, subset, weights)):
            return witness
        if len(subset) == len(y):
            return None
        margins = y * space.scores(vector, precise=False)[0][: len(y)]
        if problem.intercept:
            margins -= y * (margins[subset][y[subset] > 0].min() - margins[subset][y[subset] < 0].min()) / 2
        margins[subset] = np.inf
        wrong = np.argsort(margins, kind="stable")[: min(_BATCH, (margins <= 0).sum())]
        if not len(wrong):
            return None
        kept = subset if weights is None else subset[weights > 0]
        subset = np.union1d(subset if len(subset) < 2 * _BATCH else kept, wrong)
    return None


def _nearest_hull_points(form: Form, subset: Array) -> tuple[Array | None, Array]:
    """Hull weights of least residual on the subset (None if its rows are independent), and a separator."""
    from scipy.optimize import nnls

    space, y, intercept = form.space, form.source.y[subset], form.source.intercept
    vector = np.zeros(space.dimension)
    columns = np.arange(space.dimension)
    if space.explicit and sp.issparse(space.features):
        columns = np.unique(space.features[subset].indices)
    factor = None
    if space.explicit and len(columns) <= 4 * _BATCH:
        coordinates = dense(take_columns(space.features[subset], columns))
    else:
        factor = pivoted_cholesky(space.gram.block(subset, subset))
        coordinates = factor.L
    if factor is not None and len(factor.pivots) == len(subset):
        weights, direction = None, np.linalg.solve(coordinates, y)
    else:
        coordinates = coordinates - (np.median(coordinates, axis=0) if intercept else 0.0)
        sizes = column_maxima(coordinates) if factor is None else np.abs(coordinates).max(initial=0.0)
        sizes = np.where(sizes > 0, sizes, 1.0)
        signed = (y[:, None] * coordinates / sizes).T
        sums = np.array([y < 0, y > 0], float) if intercept else np.ones((1, len(y)))
        right = np.concatenate([np.zeros(len(signed)), np.ones(len(sums))])
        try:
            weights = nnls(np.vstack([signed, sums]), right, maxiter=30 * len(y))[0]
        except RuntimeError:
            return None, vector
        direction = signed @ weights / sizes
        weights[weights < 4 * EPS] = 0.0
        totals = sums.T @ (sums @ weights)
        weights = weights / totals if totals.all() else None
    if factor is None:
        vector[columns] = direction
        return weights, vector
    coefficients = np.zeros(space.gram.size)
    coefficients[subset] = factor.coefficients(direction)
    return weights, space.combination(coefficients, precise=False)[0] if space.explicit else coefficients


def _checked(form: Form, rows: Array, weights: Array) -> Witness | None:
    """Accept hull weights only if their residual, recomputed from the data, is round-off."""
    space = form.space
    rows, weights = rows[weights > 0], weights[weights > 0]
    signed = (form.source.y[rows] * weights).astype(Wide)
    allowed = 64 * EPS * np.sqrt(len(rows))
    if space.explicit:
        features = space.features[rows]
        total = (features.astype(Wide).T @ signed).astype(float)
        is_zero = (np.abs(total) <= allowed * space.feature_sizes).all()
        residual = float(np.linalg.norm(total))
    else:
        square = abs(float(signed @ space.gram.block(rows, rows) @ signed))
        size = float(weights @ space.lengths[rows]) ** 2
        is_zero = square <= allowed * size
        residual = 0.0 if form.source.kernel._separates_all else float(np.sqrt(square + EPS * size))
    if not is_zero:
        return None
    spread = np.zeros(len(form.source.y))
    spread[rows] = weights
    return Witness(frozen(spread), frozen(np.sort(rows)), residual)


def equal_rows(X: Matrix) -> Array:
    """A group number for each row, shared by equal rows."""
    X = sp.csr_array(X, copy=True)
    X.eliminate_zeros()
    seen: dict[bytes, int] = {}
    spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
    return np.array(
        [seen.setdefault(X.indices[a:b].tobytes() + X.data[a:b].tobytes(), len(seen)) for a, b in spans]
    )
