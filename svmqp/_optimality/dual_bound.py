"""The lower bound: the dual objective at a feasible point."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp._form.form import Form, PrimalPoint
from svmqp._linalg.arrays import EPS, Array, inverse, soft_threshold
from svmqp._optimality.equalities import imbalance


def dual_value(form: Form, beta: Array, model: PrimalPoint) -> tuple[Any, Any]:
    """The dual objective and its round-off. The model prices what rounding leaves of the equalities."""
    space, (ridge, l1) = form.space, form.regulariser
    pull, error = form.pull(beta, precise=model.is_precise)
    roundoff = np.abs(imbalance(form, beta)) @ np.abs(model.u)
    if form.norms:  # each takes up to its multiplier of the pull's length
        beyond = soft_threshold(pull, l1)
        image, errors = (
            (beyond, error) if space.explicit else space.scores(pull.astype(float), precise=model.is_precise)
        )
        for row, scales in form.norms:
            weights = inverse(scales) ** 2
            length = np.sqrt(max(weights * beyond @ image, 0))
            longest = math.sqrt(length**2 + weights * np.abs(beyond) @ errors)
            if longest > beta[row] > 0:
                roundoff += (longest - max(length, beta[row])) * form.length(model, scales)
                # Without a ridge, β must shrink to fit. A wrong w of 0 would put no price on that.
                if not np.all(ridge):
                    roundoff += max(length / beta[row] - 1, 0) * np.abs(form.terms.target * beta).sum()
            share = beta[row] / max(length, beta[row], np.finfo(float).tiny)
            pull = pull - share * np.where(scales > 0, beyond, 0)
    ridge = np.broadcast_to(ridge, len(pull))
    scale = model.products.dtype.type(1)
    is_flat = ridge == 0
    if np.all(l1) and is_flat.any() and not form.has_costs:  # β shrinks until the pull is in the L1 ball
        scale /= max(scale, ((np.abs(pull) + error) / l1)[is_flat].max())
    outside = soft_threshold(scale * pull, l1)
    # Without a ridge R* is infinite but at 0, and the repair has left only round-off.
    if space.explicit:
        excess = np.maximum(scale * (np.abs(pull) + error) - l1, 0)
        roundoff += excess[is_flat] @ np.abs(model.vector[is_flat])
        conjugate = outside @ (inverse(ridge) * outside) / 2
        roundoff += (np.abs(outside) + error) * inverse(ridge) @ error
    else:
        roundoff += abs(outside[is_flat] @ model.products[is_flat])
        conjugate, error = _half_square(form, outside * ~is_flat, model, ~is_flat)
        roundoff += error
    scaled = scale * beta
    gains = form.terms.dual_terms(scaled)
    size = np.abs(form.terms.target * scaled).sum() + conjugate
    roundoff += 2 * np.finfo(scale).eps * size + 4 * EPS * np.abs(gains[~form.terms.is_box]).sum()
    return gains.sum() - conjugate, roundoff


def _half_square(form: Form, coefficients: Array, model: PrimalPoint, has_ridge: Array) -> tuple[Any, Any]:
    """½cᵀGc, written around the model's own products so that their round-off cancels in P − D."""
    difference = coefficients - model.vector * has_ridge
    quadratic = (coefficients + difference) @ model.products
    roundoff = (np.abs(difference) @ form.space.lengths) ** 2  # at least differenceᵀ·G·difference
    if roundoff > EPS**1.25 * abs(quadratic):
        image, error = form.space.scores(difference.astype(float), precise=model.is_precise)
        quadratic, roundoff = quadratic + difference @ image, np.abs(difference) @ error
    return np.maximum(quadratic, 0) / 2, roundoff
