"""From a solver's approximate answer to the exact one, with exact zeros and exact bounds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form, SolverBound
from svmqp._linalg.arrays import Array
from svmqp._methods.polish.active_set import polish_by_active_set
from svmqp._methods.polish.composite import polish_by_multipliers
from svmqp._methods.progress import is_final
from svmqp._optimality.verdict import Verdict, as_given, better, conclude, model_vector
from svmqp._watch import Watch

_NEGLIGIBLE = 1e-6  # beside a typical residual: what a solver leaves of one that is 0
_NOISE = 1e-9  # beside the largest multiplier: what it leaves of one that is 0
_FAINT, _FAINTEST = (
    1e-8,
    1e-3,
)  # a weight's effect beside the largest, which counts as at least this of a score


def polished(form: Form, candidate: Candidate, tol: float, watch: Watch) -> Verdict:
    """Try each method that applies until one is certified. The result is never worse than the start."""
    if form.cones is not None:
        return _cleaned(form, candidate, tol)
    space, rows = form.space, form.rows
    methods = [polish_by_active_set, polish_by_multipliers]
    if rows is None or rows.logistic:
        methods = [polish_by_multipliers] * 2
    elif rows.kappa.any() and space.explicit and space.dimension < len(rows):
        methods.reverse()  # nearly every row is free, so work with the few features
    best: Verdict | None = None
    start = candidate
    for method in methods:
        if watch.expired:
            break
        best = better(best, conclude(form, method(form, start, watch), tol))
        if best.certificate.ok:
            return best
        if is_final(form, best, tol):
            break
        if best.certificate._worst < 1 or methods[0] is methods[1]:
            start = best.as_candidate(form)
    return better(best, conclude(form, candidate, tol))


def _cleaned(form: Form, candidate: Candidate, tol: float) -> Verdict:
    """Cones cannot be solved again, so only set the zeros and bounds that the solver's answer makes clear."""
    assert form.cones is not None and candidate.bound is not None
    vector, bound, trials = model_vector(form, candidate), candidate.bound, []
    least = form.cones.least
    if not form.has_costs and bound.value - bound.doubt <= least + _NEGLIGIBLE * form.target_size:
        # No solver has a small relative gap at an optimum of 0, but β = 0 proves it.
        idle = SolverBound(least, 0.0, tuple(0 * each for each in bound.multipliers))
        trials += [Candidate(0 * candidate.beta, w, w, candidate.u, idle) for w in (0 * vector, vector)]
    if np.any(form.regulariser.l1):
        sizes = np.abs(vector) * form.space.feature_sizes
        is_faint = sizes <= _FAINT * max(sizes.max(), _FAINTEST * form.target_size)
        trials.append(replace(candidate, w=np.where(is_faint, 0.0, vector)))
    for trial in [*trials, candidate]:
        if (verdict := as_given(form, trial, tol)).certificate.ok:
            break
    return replace(verdict, beta=_complementary(form, verdict))


def _complementary(form: Form, verdict: Verdict) -> Array:
    """β on its bound wherever the term's residual clearly demands it."""
    terms, model = form.terms, verdict.model
    residuals = (terms.target - form.readings(model.products, model.vector, model.u)).astype(float)
    beta = np.clip(verdict.beta, terms.lower, terms.upper)
    is_free = np.isinf(terms.lower) & np.isinf(terms.upper)
    beta[is_free & (np.abs(beta) <= _NOISE * np.abs(beta).max(initial=0.0))] = 0.0
    clear = _NEGLIGIBLE * form.spread * np.maximum(form.gains, abs(form.on_free).sum(axis=1))
    below, above = terms.response(residuals - clear), terms.response(residuals + clear)
    return np.where((below == above) & np.isfinite(above) & ~np.asarray(terms.logistic), above, beta)
