"""The best free variables for a fixed w: the intercept above all, which may be any point of an interval."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array

# As shares of the residuals. The root is usually very near, so the bracket starts small and grows fast.
_BRACKETS = np.append(0.0, np.logspace(-9, 13, 12))


def best_free(form: Form, vector: Array, products: Array, u: Array) -> tuple[Array, Array]:
    """u, moved along each direction to the middle of its best interval; and the least and largest best u."""
    room = np.zeros((2, len(u)))
    for direction in form.directions:
        residuals = form.terms.target - form.readings(products, vector, u)
        low, high = _interval(form.terms, residuals, form.on_free.dot(direction), form.costs @ direction)
        finite = [end for end in (low, high) if math.isfinite(end)]
        step = sum(finite) / len(finite) if finite else 0.0
        moved = np.flatnonzero(direction)
        u = u + step * direction
        room[:, moved] += np.sort(np.outer([low - step, high - step], direction[moved]), axis=0)
    return u, u + room


def _interval(terms: Terms, residuals: Array, gains: Array, cost: Any) -> tuple[float, float]:
    """The steps s that minimise cost·s + Σ h(residual − gain·s). Constraints that clash give their middle."""
    if not (gains == 1).all():
        rows = np.flatnonzero(gains)
        terms = terms.take(rows).in_units(gains[rows])
        residuals = residuals[rows] / gains[rows]
    least, most = -math.inf, math.inf
    if terms.is_constraint.any():
        pushes_up, pushes_down = (terms.is_constraint & np.isinf(end) for end in (terms.upper, terms.lower))
        least = (residuals - terms.epsilon).max(where=pushes_up, initial=least)
        most = (residuals + terms.epsilon).min(where=pushes_down, initial=most)
        if least > most:
            least = most = (least + most) / 2
        terms = replace(
            terms,
            lower=np.where(pushes_down, terms.slope, terms.lower),
            upper=np.where(pushes_up, terms.slope, terms.upper),
        )
    low, high = (float(min(max(end, least), most)) for end in _minimisers(terms, residuals, cost))
    return (low, high) if low < math.inf and high > -math.inf else (0.0, 0.0)


def _minimisers(terms: Terms, residuals: Array, cost: Any) -> tuple[float, float]:
    is_linear = terms.lower == terms.upper
    level = cost - terms.upper.sum(where=is_linear)
    pulls_up, pulls_down = (terms.upper > 0) & ~is_linear, (terms.lower < 0) & ~is_linear
    up_until, down_from = (residuals - terms.epsilon)[pulls_up], (residuals + terms.epsilon)[pulls_down]
    low = up_until.max(initial=-np.inf)
    high = down_from.min(initial=np.inf)
    if low <= high and level == 0 and not np.any(terms.logistic):
        return low, high  # every term is zero all along
    if terms.is_curved.any():
        root = _root_of_slope(terms, residuals.astype(float), cost)
        return root, root
    # The sum is piecewise linear, and its slope rises at each kink: a weighted median.
    kinks = np.append(up_until, down_from)
    jumps = np.append(terms.upper[pulls_up], -terms.lower[pulls_down])
    order = np.argsort(kinks)
    rises = np.cumsum(np.append(0.0, jumps[order]))
    pull = terms.upper[pulls_up].sum()
    tie = 4 * EPS * np.sqrt(len(rises)) * (pull + abs(level))
    first = np.searchsorted(rises, pull - level - tie)
    last = np.searchsorted(rises, pull - level + tie, side="right")
    ends = np.concatenate([[-np.inf], kinks[order], [np.inf]])
    return ends[first], ends[last]


def _root_of_slope(terms: Terms, residuals: Array, cost: Any) -> float:
    from scipy.optimize import brentq

    @cache
    def pull(step: float) -> float:
        return terms.response(residuals - step).sum() - cost

    size = np.abs(residuals).max() or 1.0
    slope = pull(0.0)
    for near, far in pairwise(np.sign(slope) * size * _BRACKETS):
        if pull(far) * slope <= 0:
            return brentq(pull, near, far, xtol=EPS * size / 16, rtol=4 * EPS, maxiter=200, disp=False)
    return 0.0
