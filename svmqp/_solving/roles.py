"""What a form's answer says of each training row: its multiplier, its slack and its role."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array
from svmqp._optimality.verdict import Verdict


class Roles(NamedTuple):
    beta: Array
    limits: Array
    mu: Array
    support: Array
    free: Array
    bounded: Array


def roles_of(form: Form, beta: Array) -> Roles:
    """Of a stated form, in the user's units."""
    own = _by_row(form, beta) + 0.0
    limits, mu = _with_slacks(form, beta, own) if form.block("mu") else _without_slacks(form, own)
    in_support = (own != 0) & (form.source._weights > 0)
    room = limits * (1 - 4 * EPS) - np.abs(own)  # a change of units may have rounded either
    free, bounded = in_support & (room > 0), in_support & (room <= 0)
    support, free, bounded = map(np.flatnonzero, (in_support, free, bounded))
    return Roles(own, limits, mu, support, free, bounded)


def _by_row(form: Form, values: Array) -> Array:
    """Sᵀ·values over the data's terms."""
    if form.on_scores is None:
        return values
    return (values[: form.samples] @ form.on_scores[: form.samples])[: len(form.source.y)]


def _without_slacks(form: Form, own: Array) -> tuple[Array, Array]:
    """β's limit on its own side, and what is left of it where the loss is linear up to there."""
    terms, data = form.terms, slice(form.samples)
    if form.on_scores is not None or len(form.costs) > 1:
        # A row's limit is known if its terms read nothing but its score and what all rows share.
        is_own = form.on_scores is None or np.diff(form.on_scores.indptr)[data] <= 1
        reads = abs(form.on_free[data]).sum(axis=0) > 0
        is_shared = not any(free.shape and reads[free.columns].any() for free in form.free)
        if not (
            is_shared
            and (terms.is_box | terms.logistic)[data].all()
            and (is_own | (terms.lower == terms.upper)[data]).all()
        ):
            return np.full(len(own), np.nan), np.full(len(own), np.nan)
        linear = np.where(terms.lower == terms.upper, terms.upper, 0.0)
        lower, upper = (
            _by_row(form, linear) + _by_row(form, end - linear) for end in (terms.lower, terms.upper)
        )
        is_curved = _by_row(form, 1.0 * (terms.kappa > 0)) > 0
    else:
        lower, upper, is_curved = terms.lower, terms.upper, terms.kappa > 0
    limits = np.where(own > 0, upper, np.where(own < 0, -lower, np.maximum(upper, -lower)))
    return limits, np.where(np.isfinite(limits) & ~is_curved, limits - np.abs(own), 0.0)


def _with_slacks(form: Form, beta: Array, own: Array) -> tuple[Array, Array]:
    """Constraints on ξ move the limit. It is as far above |β| as the multiplier of ξ ≥ 0 is above 0."""
    room = {block.name: (beta - form.terms.lower)[block.rows] for block in form.blocks}
    mu = room["mu"] + (
        _by_row(form, np.abs(beta - form.terms.slope)) - np.abs(_by_row(form, beta - form.terms.slope))
    )
    return np.abs(own) + mu + room.get("loss", 0.0), mu


def slack_of(form: Form, verdict: Verdict, level: float, epsilon: float | None, least: Any) -> Array:
    """ξ, exactly zero on the rows that miss their margin by round-off alone.

    `level` is the margin of yf, and `epsilon` the tube's half width if that was a variable. Constraints may
    hold ξ at `least`, above what the margins need.
    """
    problem, point, intercept = form.source, verdict.model, form.columns("w0")
    w0 = point.u[intercept].sum()
    scores, row = point.products[: len(problem.y)] + w0, problem.loss._row
    if problem.classes is None:
        tube = epsilon if epsilon is not None else row.epsilon if row else 0.0
        slack = np.abs(problem.y - form.origin[intercept].sum() - scores) - tube
    else:
        slack = level - problem.y * scores
    slack = np.maximum(slack, least).astype(float)
    size = max(form.target_size if problem.classes is None else level, abs(float(w0)))
    noise = 8 * point.error[: len(slack)] + 48 * EPS * size
    return np.where(slack <= noise, 0.0, slack) if verdict.certificate.ok else slack
