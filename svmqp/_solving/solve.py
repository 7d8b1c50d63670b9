"""The solve loop: follow the dispatcher's steps until one is certified."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np

from svmqp._optimality.budget import idle_budget
from svmqp._optimality.certificate import FEASIBILITY
from svmqp._optimality.instance import features_pay_off
from svmqp._optimality.progress import is_final
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._problem import Problem
from svmqp._programs.program import Program
from svmqp._programs.setup import Setup, check_problem, prepare
from svmqp._solving import outcome
from svmqp._solving.dispatch import FALLBACK_ROWS, NATIVE_KERNEL_ROWS, Facts, Step, dispatch
from svmqp._solving.feasibility import check_margins, explain_failure
from svmqp._solving.finishing import finished, zero_start
from svmqp._solving.native import solve_natively
from svmqp._solving.options import Options, Result, checked_options
from svmqp._solving.route import Attempt, Route
from svmqp._solving.solution import Solution, solution_of
from svmqp.errors import InputError, SvmqpWarning, UnboundedError
from svmqp.kernels import Linear
from svmqp.losses import Logistic


def solve(
    problem: Problem | Program,
    *,
    solver: str | None = None,
    tol: float = 1e-9,
    polish: bool = True,
    time_limit: float | None = None,
    cache_mb: float | None = None,
    progress: bool | None = None,
) -> Solution:
    """Solve a problem, or one form of it, and certify the answer.

    `solver` is "osqp", "ecos", "clarabel" or "native"; a given form or solver is never swapped. `tol` is the
    certified relative gap. `polish=False` returns the solver's own numbers with their true certificate, and
    no warning. `time_limit` is in seconds, and leaves out the compilation of the native engines.
    `cache_mb` limits the native kernel engine's column cache.
    `progress` shows a bar always (True), never (False), or on long work in a terminal or notebook (None).
    """
    options = checked_options(tol, polish, time_limit, cache_mb, progress)
    if isinstance(problem, Program):
        setup, form = problem._setup, problem.form
    else:
        check_problem(problem)
        setup, form = prepare(problem, explicit=features_pay_off(problem)), None
    return solve_setup(setup, form, solver.lower() if isinstance(solver, str) else solver, options)


def solve_setup(setup: Setup, form: str | None, solver: str | None, options: Options) -> Solution:
    with options.watch, np.errstate(all="ignore"):
        solution = solution_of(setup.instance, *best_verdict(setup, form, solver, options))
    if caveat := outcome.caveat(setup.instance, solution, options):
        outcome.warn(caveat)
    return solution


def best_verdict(
    setup: Setup, form: str | None, solver: str | None, options: Options
) -> tuple[Verdict, Route]:
    """The best answer of all steps, certified or not, with no warning about its accuracy."""
    instance, watch = setup.instance, options.watch
    steps = dispatch(_facts(setup, options), form, solver)
    with np.errstate(all="ignore"):  # a failed attempt may hold anything, and its certificate says so
        if (idle := _if_budget_is_idle(setup, steps[0], options)) is not None:
            return idle
        check_margins(instance, watch)
        attempts: list[Attempt] = []
        best: Verdict | None = None
        chosen, is_over = steps[0], False
        # With no polish to follow, a second round of the steps is scaled by the objective of the first.
        waiting = list(steps if setup.has_own_bound else steps * 2)
        while waiting and not (is_over or (attempts and watch.expired)):
            if not setup.has_own_bound and len(attempts) == len(steps):
                if best is None or not 0 < abs(best.certificate.primal) < math.inf:
                    break
                setup = replace(setup, objective_size=abs(best.certificate.primal))
            step, started = waiting.pop(0), watch.seconds
            result = _follow(setup, step, options, attempts)
            gap = result.verdict.certificate.gap if result.verdict else math.inf
            attempts.append(Attempt(step.form, step.solver, result.status, gap, watch.seconds - started))
            if result.verdict is None and step.solver == "native":
                if solver:
                    raise outcome.no_engine(result.status)
                waiting = dispatch(_facts(setup, options, has_engines=False))
            if result.verdict:
                if better(best, result.verdict) is result.verdict:
                    best, chosen = result.verdict, _noted(step, result.note)
                is_over = not options.polish or is_final(instance, result.verdict, options.tol)
                is_over |= _confirms_engine(attempts, instance.rows)
            if not is_over:
                watch.report(gap, options.tol)
        if not (watch.expired or (best and best.certificate.ok)):
            _raise_if_unsolvable(setup, best, attempts, options)
        if not is_over and _needs_fresh_start(setup, best, options):
            fresh = finished(instance, zero_start(instance), options)
            if better(best, fresh) is fresh:
                best, chosen = (
                    fresh,
                    _noted(chosen, "no solver gave a usable start, so the polish began at 0"),
                )
        if best is None:
            raise outcome.no_answer(setup.problem, tuple(attempts), options)
        return best, Route(*chosen[:3], tuple(attempts), watch.seconds)


def _confirms_engine(attempts: list[Attempt], rows: int) -> bool:
    """Whether a general solver did little better than the engine, at a size where each one is slow."""
    first, last = attempts[0], attempts[-1]
    is_second_opinion = first.solver == "native" != last.solver and first.status == "solved"
    return is_second_opinion and rows > NATIVE_KERNEL_ROWS and not last.gap < min(first.gap / 2, 1.0)


def _facts(setup: Setup, options: Options, *, has_engines: bool = True) -> Facts:
    problem, space = setup.problem, setup.instance.space
    not_native = "" if has_engines else "any problem here"
    if setup.trace is not None:
        not_native = "side constraints"
    elif not setup.is_built_in:
        not_native = "a custom loss or penalty"
    elif problem.penalty._l1:
        not_native = "a lasso or elastic net penalty"
    row = problem.loss._row
    is_piecewise_linear = setup.is_built_in and row is not None and not row.curvature
    is_piecewise_linear &= problem.budget is None  # a budget counts rows, and has no weights to merge into
    is_on_weights = not (setup.uses("slack") or setup.uses("scores"))
    is_tall = isinstance(problem.kernel, Linear) and 10 * space.dimension < len(problem.y)
    return Facts(
        rows=setup.instance.rows,
        features=space.dimension if space.explicit else None,
        forms=setup.forms,
        cones=setup.cones,
        logistic=isinstance(problem.loss, Logistic),
        l1=problem.penalty._l1 > 0,
        not_native=not_native,
        reducible=bool(not_native) and is_piecewise_linear and is_on_weights and is_tall,
        prefers_native=options.prefers_native,
        has_ecos=_has_ecos(),
    )


@cache
def _has_ecos() -> bool:
    return find_spec("ecos") is not None


def _follow(setup: Setup, step: Step, options: Options, earlier: list[Attempt]) -> Result:
    if step.solver == "native":
        return solve_natively(setup.instance, options)
    # Imported here so that a native solve never waits for CVXPY to load.
    from svmqp._solving.reduced import solve_reduced
    from svmqp._solving.through_cvxpy import solve_program

    try:
        return (solve_reduced if step.reduced else solve_program)(setup, step, options)
    except InputError as error:
        if earlier and earlier[0].solver == "native" and earlier[0].status.startswith("failed"):
            error.args = (
                f"The native engine {earlier[0].status}. A general solver cannot stand in: {error}",
            )
        raise


def _noted(step: Step, note: str) -> Step:
    return step._replace(reason=f"{step.reason}; {note}") if note else step


def _if_budget_is_idle(setup: Setup, step: Step, options: Options) -> tuple[Verdict, Route] | None:
    instance, budget = setup.instance, setup.problem.budget
    if budget is None or setup.trace is not None or budget < idle_budget(instance):
        return None
    if options.polish:
        message = (
            f"The budget {budget:g} does not bind: w = 0 needs a total slack of only "
            f"{idle_budget(instance):g}, so the model ignores its input. Choose a smaller budget."
        )
        outcome.warn(SvmqpWarning(message))
    reason = "the budget does not bind, so w = 0 and no solver ran"
    route = Route(step.form, step.solver, reason, (), options.watch.seconds)
    return conclude(instance, zero_start(instance), options.tol), route


def _raise_if_unsolvable(
    setup: Setup, best: Verdict | None, attempts: list[Attempt], options: Options
) -> None:
    if best is None or max(best.certificate.residuals.values()) > FEASIBILITY:
        explain_failure(setup, options.watch)
    statuses = {attempt.status for attempt in attempts}
    # Built-in objectives are never negative, so there "unbounded" is a solver's mistake.
    if not setup.is_built_in and "unbounded" in statuses and not statuses & {"solved", "nearly solved"}:
        raise UnboundedError(
            "The problem is unbounded: its objective falls without limit. Use a loss that is bounded below, "
            "a stronger penalty, or a constraint on v.w0 (the intercept is not penalised)."
        )


def _needs_fresh_start(setup: Setup, best: Verdict | None, options: Options) -> bool:
    if not (options.polish and setup.has_own_bound):
        return False
    if best is None:
        return True
    return not (best.certificate.ok or options.watch.expired) and setup.instance.rows <= FALLBACK_ROWS
