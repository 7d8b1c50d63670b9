"""One step through a native engine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._methods.budget import natural_C, search_budget
from svmqp._methods.polish import polished
from svmqp._methods.polish.active_set import ties
from svmqp._methods.progress import is_hopeless, is_rounded
from svmqp._optimality.repair import repaired
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._process import is_from_signal_handler
from svmqp._solving.finishing import zero_start
from svmqp._solving.options import Options, Result
from svmqp._watch import load_off_the_clock
from svmqp.errors import SvmqpError

MOST_FREE_VARIABLES = 64  # each costs a pass over every block
_POLISH_GAIN = 2  # the most by which the polish divides a gap that is all round-off


def why_not_native(form: Form) -> str:
    """The part of the form that the engines cannot take, or nothing."""
    if form.cones is not None:
        return form.cones.name
    form = form if form.budget is None else form.budget.at(1.0)
    if len(form.costs) > MOST_FREE_VARIABLES:
        return (
            f"{len(form.costs):,} free variables, constrained slacks included (limit {MOST_FREE_VARIABLES})"
        )
    return ""


def solve_natively(form: Form, options: Options) -> Result:
    """Without a verdict if the engine broke, as it does where numba cannot be imported or cannot compile."""
    try:
        verdict = _verdict(form, options)
    except Exception as error:
        if isinstance(error, SvmqpError | MemoryError) or is_from_signal_handler(error):
            raise  # no other solver would help
        return Result(f"failed: {type(error).__name__}: {error}".splitlines()[0][:200])
    return Result("out of time" if options.watch.expired else "solved", verdict)


def _verdict(form: Form, options: Options) -> Verdict:
    if form.budget is None:
        return _solve(form, options, options.start, options.tol)

    def solve_soft(soft: Form, start: Candidate) -> Verdict:
        # The budget's objective leaves out the slack, so the same difference is a larger gap there.
        return _solve(soft, options, Candidate(repaired(soft, start.beta).beta), options.tol / 100)

    start, C = zero_start(form), natural_C(form)
    return search_budget(form, solve_soft, start, C, options.tol, options.watch)


def _solve(form: Form, options: Options, start: Candidate | None, tol: float) -> Verdict:
    watch = options.watch
    load_off_the_clock("svmqp._methods.engines")
    from svmqp._methods.engines import run_engine

    candidate = run_engine(form, start, tol=tol, watch=watch, cache_mb=options.cache_mb)
    if not options.polish:
        return as_given(form, candidate, options.tol)
    verdict = _concluded(form, candidate, options.tol)
    if verdict.certificate.ok or is_hopeless(form, verdict):
        return verdict
    if options.prefers_native and is_rounded(verdict) and verdict.certificate.gap > _POLISH_GAIN * tol:
        return verdict
    if watch.expired:  # an early iterate of the dual can imply a model that is worse than none
        nothing = conclude(form, zero_start(form), options.tol)
        return nothing if nothing.certificate.primal < verdict.certificate.primal else verdict
    return better(verdict, polished(form, verdict.as_candidate(form), options.tol, watch))


def _concluded(form: Form, candidate: Candidate, tol: float) -> Verdict:
    """With exact zeros and bounds on ties too, unless that costs the certificate."""
    if not np.any(form.terms.logistic):
        is_tied, bound = ties(form.terms, candidate.beta)
        beta = np.where(is_tied, bound, candidate.beta)
        if (beta != candidate.beta).any():
            verdict = conclude(form, replace(candidate, beta=beta), tol)
            if verdict.certificate.ok:
                return verdict
    return conclude(form, candidate, tol)
