"""What happens to a solver's numbers: the polish, with a search on C for a slack budget."""

from __future__ import annotations

import numpy as np

from svmqp._optimality.budget import search_budget
from svmqp._optimality.dual_bound import DualPoint, budget_price
from svmqp._optimality.instance import Instance
from svmqp._optimality.polish import polished
from svmqp._optimality.progress import is_hopeless
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._solving.options import Options


def finished(instance: Instance, candidate: Candidate, options: Options) -> Verdict:
    tol, watch = options.tol, options.watch
    if not options.polish:
        return as_given(instance, candidate, tol)
    if instance.problem.budget is None:
        return polished(instance, candidate, tol, watch)
    if watch.expired:
        return conclude(instance, candidate, tol)
    C = budget_price(instance, DualPoint(candidate.beta, candidate.nu, {})) or natural_C(instance)
    verdict = search_budget(
        instance, lambda soft, start: polished(soft, start, tol, watch), candidate, C, tol, watch
    )
    if verdict.certificate.ok or is_hopeless(instance, verdict):
        return verdict
    return better(verdict, conclude(instance, candidate, tol))


def natural_C(instance: Instance) -> float:
    return 1 / (float(instance.space.gram.diagonal.mean()) or 1.0)


def zero_start(instance: Instance) -> Candidate:
    return Candidate(np.zeros(instance.rows))
