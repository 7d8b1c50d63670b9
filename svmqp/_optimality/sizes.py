"""What a violation is measured against: the size of its own constraint's terms, whatever their units."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._form.form import Form, PrimalPoint, Unknowns
from svmqp._form.scaling import natural_sizes
from svmqp._linalg.arrays import Array, Matrix, column_maxima, inverse, or_one, scaled_rows

_LEAST_SHARE = 1e-6  # of its natural size: a model that is smaller still is measured against this


def natural_length(form: Form, beta: Array) -> Any:
    """What ‖w‖ would be if nothing in Σ cᵢφ(xᵢ) cancelled."""
    return np.abs(form.coefficients(beta)) @ form.space.lengths


def model_sizes(form: Form, model: PrimalPoint, beta: Array, objective: float) -> Unknowns:
    """The size of each product, weight and free variable.

    A value may be 0 but for round-off, so each has a floor. That is a change which no score, no target and no
    cost would notice, if it were as small a share of the floor as a violation may be.
    """
    terms, space, gains = form.terms, form.space, form.gains
    reads_scores = form.scores_read > 0
    products, w, u = (np.abs(part).astype(float) for part in (model.products, model.vector, model.u))
    length = np.median(space.lengths) or 1.0
    # Only the targets that bind say how large a score is. A loose limit may be of any size.
    binds = reads_scores & (gains > 0) & (terms.target != 0) & (terms.is_curved | (beta != 0))
    score = _LEAST_SHARE * length * natural_length(form, beta)
    if binds.any():
        score = np.median(np.abs(terms.target[binds]) / gains[binds])
    score = max(score, np.median(products)) or _LEAST_SHARE * form.target_size
    per_target = np.where(reads_scores, 0.0, inverse(np.abs(terms.target)))

    def floors(matrix: Matrix, *per_size: Array) -> Array:
        return inverse(np.max([column_maxima(scaled_rows(matrix, per_target)), *per_size], axis=0))

    u = u + floors(
        form.on_free, 1 / natural_sizes(form, score)[1], np.abs(form.costs / (objective or np.inf))
    )
    if form.on_w is not None:
        largest = w.max() + _LEAST_SHARE * score / length
        w = w + floors(form.on_w, np.maximum(space.feature_sizes / score, 1 / largest))
    return Unknowns(products + score, w, u, [])


def term_sizes(form: Form, sizes: Unknowns) -> Array:
    total = np.abs(form.terms.target) + form.terms.epsilon + abs(form.on_free) @ sizes.u
    return or_one(form.terms.mixed(total + form.reading_sizes(sizes.products, sizes.w)))


def relative_violations(form: Form, violations: Array, sizes: Array) -> dict[str, float]:
    """The largest under each of the blocks' names for it."""
    residuals: dict[str, float] = {}
    for block in form.blocks:
        if block.residual:
            relative = np.nan_to_num(violations[block.rows] / (block.size or sizes[block.rows]), nan=np.inf)
            residuals[block.residual] = relative.max(initial=residuals.get(block.residual, 0.0))
    return residuals
