"""From a solver's approximate answer to the exact one, with exact zeros and exact bounds."""

from __future__ import annotations

from svmqp._form.form import Candidate, Form
from svmqp._methods.polish.active_set import polish_by_active_set
from svmqp._methods.polish.composite import polish_by_multipliers
from svmqp._methods.progress import is_final
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._watch import Watch


def polished(form: Form, candidate: Candidate, tol: float, watch: Watch) -> Verdict:
    """Try each method that applies until one is certified. The result is never worse than the start."""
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
