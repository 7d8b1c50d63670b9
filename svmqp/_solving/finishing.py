"""What happens to a solver's numbers: the polish, with a search on C where there is a budget."""

from __future__ import annotations

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._methods.budget import natural_C, search_budget
from svmqp._methods.polish import polished
from svmqp._methods.progress import is_hopeless
from svmqp._optimality.repair import budget_price
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._solving.options import Options


def finished(form: Form, candidate: Candidate, options: Options) -> Verdict:
    tol, watch = options.tol, options.watch
    if not options.polish:
        return as_given(form, candidate, tol)
    if form.budget is None or form.cones is not None or watch.expired:
        return polished(form, candidate, tol, watch)
    C = budget_price(form, candidate.beta) or natural_C(form)
    verdict = search_budget(
        form, lambda soft, start: polished(soft, start, tol, watch), candidate, C, tol, watch
    )
    if verdict.certificate.ok or is_hopeless(form, verdict):
        return verdict
    if form.original.parts:  # under side constraints the budget may not bind, and then no C is right
        return better(verdict, polished(form, candidate, tol, watch))
    return better(verdict, conclude(form, candidate, tol))


def zero_start(form: Form) -> Candidate:
    return Candidate(np.zeros(len(form.terms)))
