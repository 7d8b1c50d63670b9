"""From a candidate to a finished model with its certificate."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._form.form import Candidate, Form, PrimalPoint
from svmqp._linalg.arrays import EPS, Array, inverse, soft_threshold
from svmqp._optimality.certificate import Certificate, certificate_of
from svmqp._optimality.intercept import best_free
from svmqp._optimality.repair import DualPoint, repaired
from svmqp._optimality.sizes import natural_length

_WORTH_STRETCHING = 1e-2  # a larger shortfall is a wrong answer, not a rounded one
_ON_MARGIN = 1e-9  # relative to a score: a smaller interval is round-off
_SMALL_STRETCH = 1e-6
# Shares of the natural size of ‖w‖²: all that rounding leaves of 0, and too little for a gap of 1e-9.
_CANCELLED, NEARLY_CANCELLED = 64 * EPS, 1e-6


@dataclass(frozen=True, eq=False)
class Verdict:
    """`ends` has the least and the largest value of each free variable that is best for this w."""

    model: PrimalPoint
    ends: Array
    beta: Array
    certificate: Certificate

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.beta, self.model.vector, self.model.u.astype(float))


def better(first: Verdict | None, second: Verdict) -> Verdict:
    return second if first is None or second.certificate._worst < first.certificate._worst else first


def as_given(form: Form, candidate: Candidate, tol: float) -> Verdict:
    """The true certificate of the candidate's own numbers. Only what it leaves out is filled in."""
    dual = repaired(form, candidate.beta)
    return replace(_judged(form, candidate, dual, tol, keeps_u=True), beta=candidate.beta)


def conclude(form: Form, candidate: Candidate, tol: float) -> Verdict:
    """The best model that the candidate implies: a feasible β, the right u, and margins that are reached."""
    dual = repaired(form, candidate.beta)
    dual = replace(dual, residuals=dict.fromkeys(dual.residuals, 0.0))  # the repaired point is the answer
    verdict = _judged(form, replace(candidate, beta=dual.beta), dual, tol)
    if form.has_costs and share_left(form, verdict) <= (
        _CANCELLED if verdict.certificate.ok else NEARLY_CANCELLED
    ):
        u = np.zeros(len(form.costs)) if len(form.directions) else candidate.u
        at_zero = Candidate(dual.beta, np.zeros(form.space.dimension), u)
        if (trial := _judged(form, at_zero, dual, tol)).certificate.ok:
            return trial
        verdict = better(verdict, trial)
    falls_short = form.is_hard_margin and not _is_feasible(verdict)
    return _stretched(form, verdict, dual, tol) if falls_short or not verdict.certificate.ok else verdict


def primal_point(
    form: Form, candidate: Candidate, *, precise: bool, keeps_u: bool
) -> tuple[PrimalPoint, Array]:
    """The candidate's model, and the ends of the best interval of each free variable."""
    if soft := form.soft_margin:  # the best intercept leaves the least slack
        u = None if candidate.u is None else candidate.u[: len(soft.costs)]
        own = Candidate(candidate.beta[: len(soft.terms)], candidate.w, u)
        model, ends = primal_point(soft, own, precise=precise, keeps_u=keeps_u)
        slack = np.maximum(1 - soft.terms.target * soft.readings(model.products, model.vector, model.u), 0)
        return replace(model, u=np.append(model.u, slack)), np.hstack([ends, [slack, slack]], dtype=float)
    vector = _model_vector(form, candidate)
    products, error = form.space.scores(vector, precise=precise)
    given = np.zeros(len(form.costs)) if candidate.u is None else candidate.u
    u, ends = best_free(form, vector, products, given)
    if keeps_u and candidate.u is not None:
        u = given
    u = (form.origin + u) - form.origin + 0.0  # as the model will hold it
    ends = np.where(ends[1] - ends[0] <= _ON_MARGIN * form.target_size + 4 * error.max(), u, ends)
    return PrimalPoint(vector, u, products, error), ends


def _model_vector(form: Form, candidate: Candidate) -> Array:
    """The candidate's own w or coefficients, or else those that stationarity gives for its β."""
    if candidate.w is not None:
        return candidate.w
    ridge, l1 = form.regulariser
    return soft_threshold(form.pull(candidate.beta, precise=True)[0].astype(float), l1) * inverse(ridge)


def _judged(
    form: Form, candidate: Candidate, dual: DualPoint, tol: float, *, keeps_u: bool = False
) -> Verdict:
    """In float64 where extended precision is dear, unless only round-off then stands in the way."""
    for precise in (True,) if form.space.is_small else (False, True):
        model, ends = primal_point(form, candidate, precise=precise, keeps_u=keeps_u)
        certificate = certificate_of(form, model, dual, tol)
        if certificate.ok or certificate.gap > tol + 2 * certificate.residuals["round-off"]:
            break
    return Verdict(model, ends, dual.beta, certificate)


def share_left(form: Form, verdict: Verdict) -> float:
    """How much of ‖w‖² is left after the cancellation in its sum."""
    return form.length(verdict.model) ** 2 / (natural_length(form, verdict.beta) ** 2 or np.inf)


def _is_feasible(verdict: Verdict) -> bool:
    return verdict.certificate.residuals.get("margin", 0.0) == 0


def _stretched(form: Form, verdict: Verdict, dual: DualPoint, tol: float) -> Verdict:
    """Try (1 + δ)·(w, u). Otherwise a large C multiplies margins of 1 − 1e-16 into a large gap."""
    model = verdict.model
    rows = slice(form.samples)
    terms = form.terms.take(rows)
    margins = terms.side * terms.target
    if not margins.any() or not ((margins > 0) | (terms.limit == 0)).all():
        return verdict
    residuals = terms.target - form.readings(model.products, model.vector, model.u)[rows]
    shortfall = (terms.side * residuals + form.reading_sizes(model.error)[rows]) * inverse(margins)
    is_tight = np.abs(dual.beta[rows]) < terms.limit
    delta = float(shortfall.max(where=is_tight, initial=0.0))
    if not 0 < delta < (1.0 if terms.is_constraint.all() else _WORTH_STRETCHING):
        return verdict
    best = verdict
    for attempt in range(4 if model.is_precise else 1):
        factor = 1 / (1 - delta) + (2**attempt - 1) * (delta if delta < _SMALL_STRETCH else EPS) + 2 * EPS
        vector = factor * model.vector
        if model.is_precise:
            products, error = form.space.scores(vector, precise=True)
        else:
            products, error = factor * model.products, 1.5 * model.error
        moved = PrimalPoint(vector, factor * model.u.astype(float), products, error)
        trial = Verdict(moved, factor * verdict.ends, dual.beta, certificate_of(form, moved, dual, tol))
        if _is_feasible(trial) and (trial.certificate.ok or form.is_hard_margin):
            return trial
        best = better(best, trial)
    return best
