"""The intercepts that minimise the loss with w fixed. They form an interval."""

from __future__ import annotations

import numpy as np

from svmqp._arrays import EPS, Array
from svmqp._optimality.instance import Instance
from svmqp._optimality.standard_form import StandardForm


def intercept_interval(instance: Instance, vector: Array, products: Array) -> tuple[float, float]:
    """The best w₀, low and high, among those that the side constraints on w, w₀ and the scores allow."""
    form = instance.at(1.0).form if instance.problem.budget is not None else instance.form
    low, high = _minimisers(form, products[: instance.rows])
    affine = instance.affine
    if affine is not None:
        shift = affine.on_shift
        excess = affine.excess(vector, products, 0.0, np.zeros(instance.rows))[shift != 0]
        shift, equality = shift[shift != 0], affine.equality[shift != 0]
        least = (-excess / shift)[(shift < 0) | equality].max(initial=-np.inf)
        most = (-excess / shift)[(shift > 0) | equality].min(initial=np.inf)
        if least > most:
            least = most = (least + most) / 2
        low, high = np.clip([low, high], least, most)
    return float(low), float(high)


def _minimisers(form: StandardForm, products: Array) -> tuple[float, float]:
    residuals = form.y - products
    pulls_up, pulls_down = form.upper > 0, form.lower < 0
    up_until, down_from = residuals[pulls_up] - form.epsilon, residuals[pulls_down] + form.epsilon
    low, high = up_until.max(), down_from.min()
    if low <= high and not form.entropy:
        return low, high  # the loss is zero all along
    if form.is_smooth:
        root = _root_of_slope(form, products.astype(float))
        return root, root
    if np.isinf(form.upper).any():
        return (low + high) / 2, (low + high) / 2
    # The loss is piecewise linear in w₀, and its slope rises at each kink: a weighted median.
    kinks = np.concatenate([up_until, down_from])
    order = np.argsort(kinks)
    rises = np.cumsum(np.concatenate([form.upper[pulls_up], -form.lower[pulls_down]])[order])
    level = form.upper.sum()
    tie = 4 * EPS * np.sqrt(len(rises)) * level
    first, last = np.minimum(np.searchsorted(rises, [level - tie, level + tie]), len(rises) - 1)
    return kinks[order[first]], kinks[order[last]]


def _root_of_slope(form: StandardForm, products: Array) -> float:
    from scipy.optimize import brentq

    def pull(w0: float) -> float:
        return float(form.response(products + w0).sum())

    residuals = form.y - products
    reach = 750.0 if form.entropy else form.epsilon  # beyond that the logistic slope underflows
    low, high = residuals.min() - reach, residuals.max() + reach
    if not pull(low) > 0 > pull(high):
        return float(low if pull(low) <= 0 else high)
    return brentq(pull, low, high, xtol=EPS * EPS * (high - low), rtol=4 * EPS, maxiter=200, disp=False)
