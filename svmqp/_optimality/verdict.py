"""From a candidate to a finished model with its certificate."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._arrays import EPS, Array, soft_threshold
from svmqp._optimality.affine import Part
from svmqp._optimality.certificate import Certificate, PrimalPoint, independent_certificate
from svmqp._optimality.dual_bound import DualPoint, repaired
from svmqp._optimality.instance import Instance
from svmqp._optimality.intercept import intercept_interval
from svmqp._optimality.standard_form import Candidate

_WORTH_REFINING = 1e-2


@dataclass(frozen=True, eq=False)
class SolverBound:
    """A solver's dual objective, for a problem that has no bound of our own."""

    value: float
    doubt: float
    helper_values: list[Array]  # of the variables that the user's constraints brought
    parts: tuple[Part, ...]  # names the entries of ν


@dataclass(frozen=True, eq=False)
class Verdict:
    model: PrimalPoint
    w0_interval: tuple[float, float]
    beta: Array
    nu: Array | None
    certificate: Certificate
    bound: SolverBound | None = None

    def as_candidate(self, instance: Instance) -> Candidate:
        w, coefficients = (self.model.vector, None) if instance.space.explicit else (None, self.model.vector)
        return Candidate(self.beta, w, coefficients, self.model.w0, self.nu, self.model.given_slack)


def better(first: Verdict | None, second: Verdict) -> Verdict:
    return second if first is None or second.certificate._worst < first.certificate._worst else first


def as_given(instance: Instance, candidate: Candidate, tol: float) -> Verdict:
    """The true certificate of the candidate's own numbers. Only what it leaves out is filled in."""
    dual = repaired(instance, candidate.beta, candidate.nu)
    model, interval = primal_point(instance, candidate, precise=instance.space.is_small, keep_w0=True)
    certificate = independent_certificate(instance, model, dual, tol)
    if _only_roundoff_fails(certificate, tol) and not model.is_precise:
        model, interval = primal_point(instance, candidate, precise=True, keep_w0=True)
        certificate = independent_certificate(instance, model, dual, tol)
    return Verdict(model, interval, candidate.beta, candidate.nu, certificate)


def conclude(instance: Instance, candidate: Candidate, tol: float) -> Verdict:
    """The best model that the candidate implies: a feasible β, the right w₀, and margins that reach 1."""
    dual = repaired(instance, candidate.beta, candidate.nu)
    dual = replace(dual, residuals=dict.fromkeys(dual.residuals, 0.0))  # the repaired point is the answer
    candidate = replace(candidate, beta=dual.beta, nu=dual.nu)
    verdict = _judged(instance, candidate, dual, tol, precise=instance.space.is_small)
    if _only_roundoff_fails(verdict.certificate, tol) and not verdict.model.is_precise:
        verdict = _judged(instance, candidate, dual, tol, precise=True)
    falls_short = verdict.certificate.residuals.get("margin", 0.0) > 0
    if instance.problem.classes is not None and (falls_short or not verdict.certificate.ok):
        verdict = _stretched(instance, verdict, dual, tol)
    return verdict


def primal_point(
    instance: Instance, candidate: Candidate, *, precise: bool, keep_w0: bool
) -> tuple[PrimalPoint, tuple[float, float]]:
    """The candidate's model, and the interval of the best intercepts for its w."""
    vector = model_vector(instance, candidate)
    products, error = instance.space.scores(vector, precise=precise)
    affine, w0 = instance.affine, candidate.w0
    slack_is_constrained = affine is not None and affine.on_slack is not None
    if not instance.problem.intercept:
        low = high = w0 = 0.0
    elif slack_is_constrained and w0 is not None:
        low = high = w0
    else:
        low, high = intercept_interval(instance, vector, products)
        if w0 is None or not keep_w0:
            w0 = (low + high) / 2
        if high - low <= 1e-9 * instance.target_size + 4 * error.max():
            low = high = w0
    slack = candidate.slack if slack_is_constrained else None
    return PrimalPoint(vector, float(w0) + 0.0, products, error, slack), (low + 0.0, high + 0.0)


def model_vector(instance: Instance, candidate: Candidate) -> Array:
    """The candidate's own w or coefficients, or else those that stationarity gives for its β."""
    space, l1 = instance.space, instance.problem.penalty._l1
    if not space.explicit:
        given = candidate.coefficients
        return instance.dual_coefficients(candidate.beta, candidate.nu) if given is None else given
    if candidate.w is not None:
        return candidate.w
    if candidate.coefficients is not None:
        return space.combination(candidate.coefficients, precise=True)[0].astype(float)
    weights = instance.dual_weights(candidate.beta, candidate.nu, precise=True)[0].astype(float)
    return soft_threshold(weights, l1) / (1 - l1) if l1 < 1 else np.zeros(space.dimension)


def _judged(
    instance: Instance, candidate: Candidate, dual: DualPoint, tol: float, *, precise: bool
) -> Verdict:
    model, interval = primal_point(instance, candidate, precise=precise, keep_w0=False)
    return Verdict(model, interval, dual.beta, dual.nu, independent_certificate(instance, model, dual, tol))


def _only_roundoff_fails(certificate: Certificate, tol: float) -> bool:
    return not certificate.ok and certificate.gap <= tol + 2 * certificate.residuals["round-off"]


def _stretched(instance: Instance, verdict: Verdict, dual: DualPoint, tol: float) -> Verdict:
    """Try (1 + δ)·(w, w₀). Otherwise a large C multiplies margins of 1 − 1e-16 into a large gap."""
    model, form, rows = verdict.model, instance.form, instance.rows
    is_hard = instance.problem._kind == "hard"
    if is_hard and instance.affine is not None and verdict.certificate.ok:
        return verdict
    shortfall = (1 - form.y * model.scores[:rows] + model.error[:rows]).astype(float)
    need = shortfall[np.abs(dual.beta) < form.upper - form.lower if not form.is_smooth else shortfall < 1e-9]
    if instance.problem.budget is not None:
        need = need[need < 1e-9]
    delta = float(need.max(initial=0.0))
    if not 0 < delta < (1.0 if is_hard else _WORTH_REFINING):
        return verdict
    best = verdict
    for attempt in range(4 if model.is_precise else 1):
        factor = 1 / (1 - delta) + (2**attempt - 1) * (delta if delta < 1e-6 else EPS) + 2 * EPS
        vector, w0 = factor * model.vector, factor * model.w0
        if model.is_precise:
            products, error = instance.space.scores(vector, precise=True)
        else:
            products, error = factor * model.products, 1.5 * model.error
        moved = PrimalPoint(vector, w0, products, error, model.given_slack)
        low, high = verdict.w0_interval
        certificate = independent_certificate(instance, moved, dual, tol)
        trial = Verdict(moved, (factor * low, factor * high), dual.beta, dual.nu, certificate)
        is_feasible = certificate.residuals.get("margin", 0.0) == 0
        if is_feasible and (certificate.ok or (is_hard and instance.affine is None)):
            return trial
        best = better(best, trial)
    return best
