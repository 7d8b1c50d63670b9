"""What a form's answer says of each training row: its multiplier, its slack and its role."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, frozen
from svmqp._optimality.verdict import Verdict


def roles_of(form: Form, beta: Array) -> dict[str, Any]:
    """These fields of a `Solution`, for a stated form in the user's units."""
    own = _by_row(form, beta) + 0.0
    limits, mu = _with_slacks(form, beta, own) if "mu" in form.rows_by_name else _without_slacks(form, own)
    support = np.flatnonzero(own * (form.source._weights > 0))
    room = (limits * (1 - 4 * EPS) - np.abs(own))[support]  # a change of units may have rounded either
    fields = {
        "beta": own,
        "support": support,
        "free": support[room > 0],
        "bounded": support[room <= 0],
        "_limits": limits,
        "_mu": mu,
    }
    return {name: frozen(values) for name, values in fields.items()}


def _by_row(form: Form, values: Array) -> Array:
    """Sᵀ·values over the data's terms."""
    if form.on_scores is None:
        return values
    return (values[: form.samples] @ form.on_scores[: form.samples])[: len(form.source.y)]


def _without_slacks(form: Form, own: Array) -> tuple[Array, Array]:
    """β's limit on its own side, and what is left of it where the loss is linear up to there."""
    terms = form.terms
    data = slice(form.samples)
    # A row's limit is known if its terms read nothing but its score and what all rows share.
    is_own = (form.scores_read <= 1) | (terms.lower == terms.upper)
    reads = abs(form.on_free[data]).sum(axis=0) > 0
    has_helpers = any(free.shape and reads[free.columns].any() for free in form.free)
    if has_helpers or not (is_own & (terms.is_box | terms.logistic))[data].all():
        return own * np.nan, own * np.nan
    lower, upper, kappa = (_by_row(form, each) for each in (terms.lower, terms.upper, terms.kappa))
    limits = np.where(own > 0, upper, np.where(own < 0, -lower, np.maximum(upper, -lower)))
    return limits, np.where(np.isfinite(limits) & (kappa == 0), limits - np.abs(own), 0.0)


def _with_slacks(form: Form, beta: Array, own: Array) -> tuple[Array, Array]:
    """Constraints on ξ move the limit. It is as far above |β| as the multiplier of ξ ≥ 0 is above 0."""
    room = {name: (beta - form.terms.lower)[rows] for name, rows in form.rows_by_name.items()}
    net = beta - form.terms.slope
    mu = room["mu"] + (_by_row(form, np.abs(net)) - np.abs(_by_row(form, net)))
    return np.abs(own) + mu + room.get("loss", 0.0), mu


def slack_of(form: Form, verdict: Verdict, level: float, epsilon: float | None, least: Any) -> Array:
    """ξ, exactly zero on the rows that miss their margin by round-off alone.

    `level` is the margin of yf, and `epsilon` the tube's half width if that was a variable. Constraints may
    hold ξ at `least`, above what the margins need.
    """
    problem = form.source
    point = verdict.model
    intercept = form.columns("w0")
    w0 = point.u[intercept].sum()
    scores = point.products[: len(problem.y)] + w0
    row = problem.loss._row
    if problem.classes is None:
        tube = epsilon if epsilon is not None else row.epsilon if row else 0.0
        slack = np.abs(problem.y - form.origin[intercept].sum() - scores) - tube
    else:
        slack = level - problem.y * scores
    slack = np.maximum(slack, least).astype(float)
    size = max(form.target_size if problem.classes is None else level, abs(w0))
    noise = 8 * point.error[: len(slack)] + 48 * EPS * size
    return np.where(slack <= noise, 0.0, slack) if verdict.certificate.ok else slack
