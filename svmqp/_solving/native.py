"""One step through a native engine."""

from __future__ import annotations

from svmqp._form.form import Form
from svmqp._methods.polish import finished, polished
from svmqp._methods.progress import is_hopeless, is_rounded
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._solving.options import Options
from svmqp._watch import load_off_the_clock

MOST_FREE_VARIABLES = 64  # each costs a pass over every block
_POLISH_GAIN = 2  # the most by which the polish divides a gap that is all round-off


def why_not_native(form: Form) -> str:
    """The part of the form that the engines cannot take, or nothing."""
    if len(form.costs) > MOST_FREE_VARIABLES:
        return (
            f"{len(form.costs):,} free variables, constrained slacks included (limit {MOST_FREE_VARIABLES})"
        )
    return ""


def solve_natively(form: Form, options: Options, tol: float) -> Verdict:
    """The engine aims at `tol`, and the certificate asks for that of the options."""
    watch = options.watch
    load_off_the_clock("svmqp._methods.engines")
    from svmqp._methods.engines import run_engine

    candidate = run_engine(form, options.start, tol=tol, watch=watch, cache_mb=options.cache_mb)
    if not options.polish:
        return as_given(form, candidate, options.tol)
    verdict = finished(form, candidate, options.tol)
    if verdict.certificate.ok or is_hopeless(form, verdict):
        return verdict
    if options.prefers_native and is_rounded(verdict) and verdict.certificate.gap > _POLISH_GAIN * tol:
        return verdict
    if watch.expired:  # an early iterate of the dual can imply a model that is worse than none
        nothing = conclude(form, form.zero, options.tol)
        return nothing if nothing.certificate.primal < verdict.certificate.primal else verdict
    return better(verdict, polished(form, verdict.candidate, options.tol, watch, options.cache_mb))
