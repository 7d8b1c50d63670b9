"""One step through a native engine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.active_set import ties
from svmqp._optimality.budget import search_budget
from svmqp._optimality.dual_bound import repaired
from svmqp._optimality.instance import Instance
from svmqp._optimality.polish import polished
from svmqp._optimality.progress import is_hopeless
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._process import is_from_signal_handler
from svmqp._solving.finishing import natural_C, zero_start
from svmqp._solving.options import Options, Result
from svmqp._watch import load_off_the_clock
from svmqp.errors import SvmqpError


def solve_natively(instance: Instance, options: Options) -> Result:
    """Without a verdict if the engine broke, as it does where numba cannot be imported or cannot compile."""
    try:
        verdict = _verdict(instance, options)
    except Exception as error:
        if isinstance(error, SvmqpError | MemoryError) or is_from_signal_handler(error):
            raise  # no other solver would help
        return Result(f"failed: {type(error).__name__}: {error}".splitlines()[0][:200])
    return Result("out of time" if options.watch.expired else "solved", verdict)


def _verdict(instance: Instance, options: Options) -> Verdict:
    if instance.problem.budget is None:
        return _solve(instance, options, options.start, options.tol)

    def solve_soft(soft: Instance, start: Candidate) -> Verdict:
        # The budget's objective leaves out the slack, so the same difference is a larger gap there.
        return _solve(soft, options, repaired(soft, start.beta, None).beta, options.tol / 100)

    start, C = zero_start(instance), natural_C(instance)
    return search_budget(instance, solve_soft, start, C, options.tol, options.watch)


def _solve(instance: Instance, options: Options, start: Array | None, tol: float) -> Verdict:
    form, space, watch = instance.form, instance.space, options.watch
    load_off_the_clock("svmqp._engines.linear")  # and with it the kernel engine
    from svmqp._engines.kernel import solve_kernel
    from svmqp._engines.linear import solve_linear

    if space.explicit:
        candidate = solve_linear(form, space.features, tol=tol, watch=watch, start=start)
    else:
        candidate = solve_kernel(
            form, space.gram, tol=tol, watch=watch, cache_mb=options.cache_mb, start=start
        )
    if not options.polish:
        return as_given(instance, candidate, options.tol)
    verdict = _concluded(instance, candidate, options.tol)
    if verdict.certificate.ok or is_hopeless(instance, verdict):
        return verdict
    if watch.expired:  # an early iterate of the dual can imply a model that is worse than none
        nothing = conclude(instance, zero_start(instance), options.tol)
        return nothing if nothing.certificate.primal < verdict.certificate.primal else verdict
    return better(verdict, polished(instance, verdict.as_candidate(instance), options.tol, watch))


def _concluded(instance: Instance, candidate: Candidate, tol: float) -> Verdict:
    """With exact zeros and bounds on ties too, unless that costs the certificate."""
    if not instance.form.entropy:
        is_tied, bound = ties(instance.form, candidate.beta)
        beta = np.where(is_tied, bound, candidate.beta)
        if (beta != candidate.beta).any():
            verdict = conclude(instance, replace(candidate, beta=beta), tol)
            if verdict.certificate.ok:
                return verdict
    return conclude(instance, candidate, tol)
