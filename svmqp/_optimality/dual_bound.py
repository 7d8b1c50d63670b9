"""The lower bound: the dual objective at a feasible point."""

from __future__ import annotations

import math

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, soft_threshold
from svmqp._optimality.repair import UNBALANCED, imbalance, is_balanced


def dual_value(
    form: Form, beta: Array, vector: Array, products: Array, u: Array, *, precise: bool
) -> tuple[Array, float]:
    """The dual objective and its round-off. The model prices what rounding leaves of the equalities."""
    conjugate, scale, roundoff = (
        _over_features(form, beta, vector, precise)
        if form.space.explicit
        else _over_points(form, beta.astype(products.dtype), vector, products, precise)
    )
    if len(u):
        roundoff += float(np.abs(imbalance(form, beta)) @ np.abs(u))
        if form.has_costs and not is_balanced(form, beta):
            return np.array(-math.inf), 0.0
    scaled = scale * beta.astype(products.dtype)
    size = np.abs(form.terms.target * scaled).sum() + conjugate
    value = form.terms.dual_terms(scaled).sum() - conjugate
    return value, roundoff + float(2 * np.finfo(products.dtype).eps * size)


def _over_points(
    form: Form, beta: Array, vector: Array, products: Array, precise: bool
) -> tuple[Array, float, float]:
    """½cᵀGc for c = Sᵀβ, written around the model's own products so that their round-off cancels in P − D."""
    coefficients = form.coefficients(beta)
    difference = coefficients - vector
    quadratic = (coefficients + difference) @ products
    roundoff = float(np.abs(difference) @ form.space.lengths) ** 2  # at least differenceᵀ·G·difference
    if roundoff > EPS * EPS**0.25 * abs(quadratic):
        image, error = form.space.scores(difference.astype(float), precise=precise)
        quadratic, roundoff = quadratic + difference @ image, float(np.abs(difference) @ error)
    return np.maximum(quadratic, 0) / 2, 1.0, roundoff


def _over_features(form: Form, beta: Array, vector: Array, precise: bool) -> tuple[Array, Array, float]:
    """R*(v) for the pull v, the factor that brings β into the domain of R*, and the round-off."""
    pull, error = form.pull(beta, precise=precise)
    ridge, l1 = form.regulariser
    scale, roundoff = pull.dtype.type(1), 0.0
    is_flat = np.broadcast_to(ridge == 0, len(pull))  # there R* is 0 up to |v| = l1, and infinite beyond
    if is_flat.any():
        reach, ball = (np.abs(pull) + error)[is_flat], np.broadcast_to(l1, len(pull))[is_flat]
        if ball.all() and not form.has_costs:
            scale = scale / max(scale, (reach / ball).max())
        else:  # β cannot shrink, so the excess must be round-off, as an equality's is
            excess = np.maximum(reach - ball, 0)
            sizes = form.pull_sizes(beta)[is_flat]
            is_met = (excess <= UNBALANCED * (sizes + ball)).all()
            roundoff = float(excess @ np.abs(vector[is_flat])) if is_met else math.inf
        if is_flat.all():
            return 0 * scale, scale, roundoff
    weights = np.divide(1.0, ridge, out=np.zeros(len(pull)), where=~is_flat)
    outside = soft_threshold(scale * pull, l1) if np.any(l1) else scale * pull
    return (
        outside @ (weights * outside) / 2,
        scale,
        roundoff + float((np.abs(outside) + error) * weights @ error),
    )
