"""From a solver's approximate answer to the exact one, with exact zeros and exact bounds."""

from __future__ import annotations

from svmqp._optimality.active_set import polish_by_active_set
from svmqp._optimality.composite import polish_by_multipliers
from svmqp._optimality.instance import Instance
from svmqp._optimality.progress import is_final
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._watch import Watch


def polished(instance: Instance, candidate: Candidate, tol: float, watch: Watch) -> Verdict:
    """Try each method that applies until one is certified. The result is never worse than the start."""
    space, form = instance.space, instance.form
    methods = [polish_by_active_set, polish_by_multipliers]
    if instance.affine is not None or instance.problem.penalty._l1 or form.entropy:
        methods = [polish_by_multipliers] * 2
    elif form.is_smooth and space.explicit and space.dimension < instance.rows:
        methods.reverse()  # nearly every row is free, so work with the few features
    best: Verdict | None = None
    start = candidate
    for method in methods:
        if watch.expired:
            break
        best = better(best, conclude(instance, method(instance, start, watch), tol))
        if best.certificate.ok:
            return best
        if is_final(instance, best, tol):
            break
        if best.certificate._worst < 1 or methods[0] is methods[1]:
            start = best.as_candidate(instance)
    return better(best, conclude(instance, candidate, tol))
