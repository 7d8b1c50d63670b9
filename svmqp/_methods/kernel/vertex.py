"""The kernel engine's start where a linear cost makes β = 0 infeasible."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import Array, dense, filled_in_turn
from svmqp._linalg.repeats import representatives
from svmqp._optimality.repair import balanced

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


def vertex(form: Form) -> Array:
    """A feasible β with few terms off their bounds, so that an engine starts with few free ones."""
    terms = form.terms
    beta = np.clip(0.0, terms.lower, terms.upper)
    if not form.has_costs:
        return beta
    # Bounds such as ρ ≥ 0 seldom bind, so the data's terms take the costs if they can.
    is_idle = (form.gains == 0) & terms.is_constraint
    held = replace(
        terms, lower=np.where(is_idle, beta, terms.lower), upper=np.where(is_idle, beta, terms.upper)
    )
    beta = balanced(form, balanced(replace(form, terms=held), beta))
    # Among terms that enter the equalities alike, the total may sit on any of them: here, evenly spaced ones.
    ends = np.where(beta > 0, terms.upper, terms.lower)
    rows = np.flatnonzero((beta != 0) & np.isfinite(ends) & (terms.lower < terms.upper))
    groups = representatives(np.column_stack([dense(form.on_free[rows]), np.sign(beta[rows])]))
    for group in np.flatnonzero(np.bincount(groups, minlength=1) > 1):
        members = rows[groups == group]
        members = members[np.argsort(np.arange(len(members)) * _GOLDEN % 1)]
        filled = filled_in_turn(np.abs(beta[members]).sum(), np.abs(ends[members]))
        beta[members] = np.sign(ends[members]) * filled
    return beta
