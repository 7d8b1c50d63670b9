"""A slack budget is the soft margin at one C, its multiplier. So its answers are finished on that form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._linalg.arrays import Array
from svmqp._optimality.certificate import certificate_of
from svmqp._optimality.intercept import least_slacks
from svmqp._optimality.repair import DualPoint, filled, repaired
from svmqp._optimality.verdict import Verdict

SPARE = 100  # the budget's objective leaves out the slack, so the same difference is a larger gap there


def least_price(form: Form, beta: Array) -> float:
    """The least multiplier of the budget at which no slack's floor has a negative one."""
    assert form.budget is not None
    beta = beta.copy()
    beta[form.budget.term] = beta[form.slacks.floors] = 0.0
    return max(0.0, float((beta @ form.on_free)[form.slacks.columns].max()))


def priced(form: Form, candidate: Candidate, C: float) -> tuple[Form, Candidate]:
    """The soft form at the price C, and the candidate carried over to it."""
    assert form.budget is not None
    soft = form.budget.at(C)
    candidate = soft.carried(form, candidate)
    return soft, replace(candidate, beta=filled(soft, candidate.beta, soft.slacks.floors))


def at_own_price(
    judge: Callable[[Form, Candidate, float], Verdict], form: Form, candidate: Candidate, tol: float
) -> Verdict:
    """The model and β that `judge` makes of the candidate on the soft form, certified on the budget's own."""
    soft, candidate = priced(form, candidate, least_price(form, candidate.beta) or 1.0)
    verdict = judge(soft, candidate, tol / SPARE)

    def back(beta: Array) -> Array:
        assert form.budget is not None
        beta = form.carried(soft, Candidate(beta)).beta
        beta[form.budget.term] = least_price(form, beta)
        return filled(form, beta, form.slacks.floors)

    model, point = verdict.model, repaired(soft, verdict.beta)
    u, *ends = (form.carried_free(soft, each) for each in (model.u, *verdict.ends))
    model = replace(model, u=least_slacks(form, model.vector, model.products, u))
    residuals = {name: verdict.certificate.residuals[name] for name in point.residuals}
    certificate = certificate_of(form, model, DualPoint(back(point.beta), residuals), tol)
    return Verdict(model, np.array(ends), back(verdict.beta), certificate)
