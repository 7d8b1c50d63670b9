"""The solve loop: follow the plan until an answer is certified."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmqp._form.form import Form
from svmqp._methods.progress import is_final, is_rounded
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._solving import outcome
from svmqp._solving.batch import Batch
from svmqp._solving.feasibility import check_after, check_before, within_budget
from svmqp._solving.methods import General, Solver
from svmqp._solving.options import Options
from svmqp._solving.plan import entries_of, plan, rows_of
from svmqp._solving.route import Attempt, Route

_SLOW_ENTRIES = 1_000_000  # of a program, from which on a solver may take minutes


@np.errstate(all="ignore")  # a failed attempt may hold anything, and its certificate says so
def best_answer(form: Form, options: Options) -> tuple[Verdict, Route]:
    """The best answer of all methods, certified or not."""
    methods = list(plan(form, options))
    watch = options.watch
    attempts: list[Attempt] = []
    chosen, reason = methods[0], "the budget does not bind, so w = 0 and no solver ran"
    if (best := within_budget(form, options)) is None:
        check_before(form, watch)
    for method in methods if best is None else ():
        if best and isinstance(method, General) and attempts[-1].solver == "native":
            continue  # it has run as the engine's polish
        if isinstance(method, Solver) and entries_of(form) >= _SLOW_ENTRIES:
            watch.announce(f"{method.solver} may take minutes on {rows_of(form):,} rows; {method.reason}")
        started = watch.seconds
        status, verdict, note = method.run(form, options)
        if isinstance(method, Batch) and not (verdict and verdict.certificate.ok):
            if verdict and verdict.certificate.gap < math.inf:
                options = replace(options, start=verdict.candidate)
            continue
        gap = verdict.certificate.gap if verdict else math.inf
        attempts.append(Attempt(method.program, method.solver, status, gap, watch.seconds - started))
        if verdict and better(best, verdict) is verdict:
            best = verdict
            chosen = method
            reason = f"{method.reason}; {note}" if note else method.reason
        if watch.expired and options.polish:
            best = best or conclude(form, options.start or form.zero, options.tol)
        is_raw = not options.polish and status != "stopped early"
        if watch.expired or (best and (is_raw or is_final(form, best, options.tol))):
            break
        if best and is_rounded(best) and not isinstance(method, Solver):
            break  # a CVXPY solver could only be luckier in the last digits, and is far slower
        watch.report(gap, options.tol)
    if not (watch.expired or (best and best.certificate.ok)):
        check_after(form, best, attempts, watch)
    if best is None:
        raise outcome.no_answer(form, tuple(attempts), options)
    return best, Route(chosen.program, chosen.solver, reason, tuple(attempts), watch.seconds)
