"""A start for a large kernel model with one unsquared norm, from a few ridge models that an engine solves.

Near w̄ of length η, the constraint ‖w‖ ≤ s with the multiplier τ acts as ⟨w̄, w⟩/η ≤ s does beside the cost
μ‖w − w̄‖²/2, for μ = τ/η. This is sequential quadratic programming. The general method would begin with every
row active, and take hundreds of passes over the Gram matrix.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form, Regulariser
from svmqp._watch import Watch

_MOST_STEPS, _SETTLED = 30, 1e-4  # the change in μ and η at which the general method takes over
_MOST_CHANGE = 10.0  # of μ in one step


def norm_as_ridge(form: Form, solve: Callable[..., Candidate], watch: Watch) -> Candidate:
    ((row, _),), terms, space = form.norms, form.terms, form.space
    is_norm = 1.0 * (np.arange(len(terms)) == row)
    w, length, mu, start = np.zeros(space.dimension), 0.0, 1.0, None
    for _ in range(_MOST_STEPS):
        # The norm's term takes in the linear part of the cost, so its multiplier is τ − μη.
        ridge, shift = form.regulariser.ridge + mu, mu * length * is_norm
        along = sp.csr_array(is_norm[:, None]) @ sp.csr_array(w[None] / (length or 1.0))
        model = replace(
            form,
            terms=replace(terms, lower=terms.lower - shift).weighted(1 / ridge),
            on_scores=form.on_scores - along,
            costs=(form.costs - shift @ form.on_free) / ridge,
            regulariser=Regulariser(),
            norms=(),
        )
        found = solve(model, start=None if start is None else (start.beta - shift) / ridge)
        w, before = model.coefficients(found.beta), np.array([mu, length])
        start = Candidate(terms.nearest(ridge * found.beta + shift), w, found.u)
        if not (length := math.sqrt(max(float(w @ space.gram.times(w)), 0.0))) or watch.expired:
            break
        mu = np.clip(start.beta[row] / length, mu / _MOST_CHANGE, mu * _MOST_CHANGE)
        if np.allclose([ridge - before[0] + mu, length], [ridge, before[1]], _SETTLED, 0):
            break
    return start or form.zero
