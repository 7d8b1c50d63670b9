"""The solve loop: follow the dispatcher's steps until one is certified."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._methods.progress import is_final, is_rounded
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation
from svmqp._programs.program import Program
from svmqp._programs.setup import form_of
from svmqp._solving import outcome
from svmqp._solving.dispatch import FALLBACK_ROWS, NATIVE_KERNEL_ROWS, Step, dispatch, why_slow
from svmqp._solving.facts import facts_of
from svmqp._solving.feasibility import check_constraints, check_margins, raise_if_unsolvable
from svmqp._solving.finishing import finished, zero_start
from svmqp._solving.native import solve_natively
from svmqp._solving.optimum import Optimum, optimum_of
from svmqp._solving.options import Options, Result, checked_options, checked_solver_options
from svmqp._solving.route import Attempt, Route
from svmqp._solving.solution import Solution, solution_of
from svmqp._solving.start import candidate_from
from svmqp.errors import InputError, SvmqpWarning, _message_of


def solve(
    problem: Problem | Formulation | Program,
    *,
    solver: str | None = None,
    tol: float = 1e-9,
    polish: bool = True,
    time_limit: float | None = None,
    cache_mb: float | None = None,
    progress: bool | None = None,
    start: Solution | Optimum | None = None,
    solver_options: Mapping[str, Any] | None = None,
) -> Any:
    """Solve a problem or formulation, or one form of it, and certify the answer: a Solution or an Optimum.

    `solver` is "osqp", "ecos", "clarabel", "native" or any installed CVXPY solver, and `solver_options` go to
    it. A given form or solver is never swapped. `start` is an earlier answer for the same rows. `tol` is the
    certified relative gap. `polish=False` returns the solver's own numbers with their true certificate, and
    no warning. `time_limit` is in seconds, and leaves out the compilation of the native engines.
    `cache_mb` limits the native kernel engine's column cache.
    `progress` shows a bar always (True), never (False), or on long work in a terminal or notebook (None).
    """
    options = checked_options(tol, polish, time_limit, cache_mb, progress)
    solver = solver.lower() if isinstance(solver, str) else solver
    options = replace(options, solver_options=checked_solver_options(solver_options, solver))
    form, name = (
        (_form_of(problem), problem.form) if isinstance(problem, Program) else (form_of(problem), None)
    )
    if start is not None and (candidate := candidate_from(start, form)) is not None:
        options = replace(options, start=candidate)
    with options.watch:
        answer, caveat = solved(form, options, name, solver)
    if caveat is not None:
        outcome.warn(caveat)
    return answer


def solved(
    form: Form, options: Options, name: str | None = None, solver: str | None = None
) -> tuple[Any, Warning | None]:
    """The answer and its warning, which is not issued, since a worker's would be lost."""
    with np.errstate(all="ignore"):
        verdict, route = best_verdict(form, options, name, solver)
        answer = (solution_of if isinstance(form.source, Problem) else optimum_of)(form, verdict, route)
        return answer, outcome.caveat(form, verdict, answer, options)


def _form_of(program: Program) -> Form:
    if program.cvxpy is not program._built:
        message = (
            "program.cvxpy was replaced, and solve does not read it: this is the answer to program.problem. "
            "State the change with subject_to or minimize, or call program.cvxpy.solve() yourself."
        )
        outcome.warn(SvmqpWarning(message))
    is_current = program.problem is program._form.source and isinstance(program.problem, Problem)
    return (
        program._form if is_current else form_of(program.problem, for_program=True)
    )  # parameters may have moved


def best_verdict(
    form: Form, options: Options, name: str | None = None, solver: str | None = None
) -> tuple[Verdict, Route]:
    """The best answer of all steps, certified or not. `name` and `solver` fix the program and the solver."""
    watch, facts = options.watch, facts_of(form, options, solver)
    steps = dispatch(facts, name, solver)
    with np.errstate(all="ignore"):  # a failed attempt may hold anything, and its certificate says so
        if (idle := _if_budget_is_idle(form, steps[0], options)) is not None:
            return idle
        check_margins(form, watch)
        if steps[0].solver == "native":
            check_constraints(form, watch)
        attempts: list[Attempt] = []
        best: Verdict | None = None
        chosen, is_over = steps[0], False
        # Cones get no polish, so a second round of the steps is scaled by the objective of the first.
        waiting = list(steps * 2 if form.cones else steps)
        while waiting and not (is_over or (attempts and watch.expired)):
            if form.cones and len(attempts) == len(steps):
                if best is None or not 0 < (size := abs(best.certificate.primal - form.constant)) < math.inf:
                    break
                options = replace(options, objective_size=size)
            step, started = waiting.pop(0), watch.seconds
            if reason := why_slow(facts, step, is_asked=bool(name or solver)):
                watch.announce(reason)
            result = _follow(form, step, options, attempts)
            gap = result.verdict.certificate.gap if result.verdict else math.inf
            attempts.append(Attempt(step.form, step.solver, result.status, gap, watch.seconds - started))
            if result.verdict is None and step.solver == "native":
                if solver:
                    raise outcome.no_engine(result.status)
                waiting = dispatch(replace(facts, not_native="any problem here", has_start=False))
            if result.verdict:
                if better(best, result.verdict) is result.verdict:
                    best, chosen = result.verdict, _noted(step, result.note)
                is_over = not options.polish or is_final(form, result.verdict, options.tol)
                is_over |= _confirms_engine(attempts, facts.rows)
                is_over |= options.prefers_native and is_rounded(result.verdict)
            if not is_over:
                watch.report(gap, options.tol)
        if not (watch.expired or (best and best.certificate.ok)):
            raise_if_unsolvable(form, best, attempts, watch)
        is_worth_it = best is None or not (watch.expired or facts.rows > FALLBACK_ROWS)
        if is_worth_it and options.polish and not (is_over or form.cones):
            fresh = finished(form, zero_start(form), options)
            if better(best, fresh) is fresh:
                best = fresh
                chosen = _noted(chosen, "no solver gave a usable start, so the polish began at 0")
        if best is None:
            raise outcome.no_answer(form, tuple(attempts), options)
        if form.cones:
            chosen = _noted(chosen, f"{form.cones.name} keeps it on the solver's basis")
        return best, Route(*chosen[:3], tuple(attempts), watch.seconds)


def _confirms_engine(attempts: list[Attempt], rows: int) -> bool:
    """Whether a general solver did little better than the engine, at a size where each one is slow."""
    first, last = attempts[0], attempts[-1]
    is_second_opinion = first.solver == "native" != last.solver and first.status == "solved"
    return is_second_opinion and rows > NATIVE_KERNEL_ROWS and not last.gap < min(first.gap / 2, 1.0)


def _follow(form: Form, step: Step, options: Options, earlier: list[Attempt]) -> Result:
    if step.solver == "native":
        return solve_natively(form, options)
    if step.solver == "polish":
        assert options.start is not None
        return Result("solved", finished(form, options.start, options))
    # Imported here so that a native solve never waits for CVXPY to load.
    from svmqp._solving.reduced import solve_reduced
    from svmqp._solving.through_cvxpy import solve_program

    try:
        return (solve_reduced if step.reduced else solve_program)(form, step, options)
    except InputError as error:
        if earlier and earlier[0].solver == "native" and earlier[0].status.startswith("failed"):
            error.args = (
                f"The native engine {earlier[0].status}. A general solver cannot stand in: "
                + _message_of(error),
            )
        raise


def _noted(step: Step, note: str) -> Step:
    return step._replace(reason=f"{step.reason}; {note}") if note else step


def _if_budget_is_idle(form: Form, step: Step, options: Options) -> tuple[Verdict, Route] | None:
    if form.budget is None or form.original.parts:
        return None
    at_zero = conclude(form, zero_start(form), options.tol)
    if (needed := float(at_zero.model.u[form.columns("slack")].sum())) > form.budget.limit:
        return None
    if options.polish:
        message = (
            f"The budget {form.budget.limit:g} does not bind: w = 0 needs a total slack of only "
            f"{needed:g}, so the model ignores its input. Choose a smaller budget."
        )
        outcome.warn(SvmqpWarning(message))
    reason = "the budget does not bind, so w = 0 and no solver ran"
    return at_zero, Route(step.form, step.solver, reason, (), options.watch.seconds)
