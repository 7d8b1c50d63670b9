"""The lower bound: the dual objective at a feasible point."""

from __future__ import annotations

import math

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, inverse, soft_threshold
from svmqp._optimality.equalities import imbalance


def dual_value(
    form: Form, beta: Array, vector: Array, products: Array, u: Array, *, precise: bool
) -> tuple[Array, float]:
    """The dual objective and its round-off. The model prices what rounding leaves of the equalities."""
    space, (ridge, l1), scale = form.space, form.regulariser, products.dtype.type(1)
    pull, error = (
        form.pull(beta, precise=precise)
        if space.explicit
        else (form.coefficients(beta.astype(products.dtype)), 0.0)
    )
    roundoff, is_flat = (
        float(np.abs(imbalance(form, beta)) @ np.abs(u)),
        np.broadcast_to(ridge == 0, len(pull)),
    )
    if form.norms:  # each takes up to its multiplier of the pull's length
        beyond = soft_threshold(pull, l1)
        image, errors = (
            (beyond, error) if space.explicit else space.scores(pull.astype(float), precise=precise)
        )
        for row, scales in form.norms:
            weights = inverse(scales) ** 2
            length = np.sqrt(max(weights * beyond @ image, 0))
            longest = math.sqrt(length**2 + weights * np.abs(beyond) @ errors)
            if longest > beta[row] > 0:
                roundoff += float((longest - max(length, beta[row])) * space.length(scales, vector, products))
            pull = pull - np.where(scales > 0, beyond, 0) * (
                beta[row] / max(length, beta[row], np.finfo(float).tiny)
            )
    if np.all(l1) and is_flat.any() and not form.has_costs:  # β shrinks until the pull is in the L1 ball
        scale /= max(scale, ((np.abs(pull) + error) / l1)[is_flat].max())
    outside = soft_threshold(scale * pull, l1) if np.any(l1) else pull
    if is_flat.any():  # there R* is infinite but at 0, and the repair has left only round-off
        excess = (np.maximum(scale * (np.abs(pull) + error) - l1, 0) if space.explicit else outside)[is_flat]
        roundoff += abs(float(excess @ (np.abs(vector) if space.explicit else products)[is_flat]))
    if space.explicit:
        weights = inverse(np.broadcast_to(ridge, len(pull)))
        conjugate, doubt = (
            outside @ (weights * outside) / 2,
            float((np.abs(outside) + error) * weights @ error),
        )
    else:
        conjugate, doubt = _half_square(
            form, outside * ~is_flat, vector * ~is_flat, products * ~is_flat, precise
        )
    scaled = scale * beta.astype(products.dtype)
    gains = form.terms.dual_terms(scaled)
    size = np.abs(form.terms.target * scaled).sum() + conjugate
    doubt += float(
        2 * np.finfo(products.dtype).eps * size + 4 * EPS * np.abs(gains[~form.terms.is_box]).sum()
    )
    return gains.sum() - conjugate, roundoff + doubt


def _half_square(
    form: Form, coefficients: Array, vector: Array, products: Array, precise: bool
) -> tuple[Array, float]:
    """½cᵀGc, written around the model's own products so that their round-off cancels in P − D."""
    difference = coefficients - vector
    quadratic = (coefficients + difference) @ products
    roundoff = float(np.square(np.abs(difference) @ form.space.lengths))  # at least differenceᵀ·G·difference
    if roundoff > EPS * EPS**0.25 * abs(quadratic):
        image, error = form.space.scores(difference.astype(float), precise=precise)
        quadratic, roundoff = quadratic + difference @ image, float(np.abs(difference) @ error)
    return np.maximum(quadratic, 0) / 2, roundoff
