"""From a problem, a formulation or a program to its certified answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation, with_parameters
from svmqp._programs.program import Program
from svmqp._programs.setup import form_of
from svmqp._solving import outcome
from svmqp._solving.loop import best_answer
from svmqp._solving.optimum import Optimum, optimum_of
from svmqp._solving.options import Options, checked_options, checked_solver_options
from svmqp._solving.solution import Solution, solution_of
from svmqp._solving.start import candidate_from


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
    parameters: Mapping[Any, Any] | None = None,
) -> Any:
    """Solve a problem or formulation, or one form of it, and certify the answer: a Solution or an Optimum.

    `solver` is any installed CVXPY solver, "native" for an engine, or "newton" for the general method.
    `solver_options` go to a CVXPY solver. A given form or solver is never swapped. `start` is an earlier
    answer for the same rows. `tol` is the certified relative gap. `polish=False` returns the solver's own
    numbers with their true certificate, and no warning. `time_limit` is in seconds, and leaves out the
    compilation of the native engines.
    `cache_mb` limits the native kernel engine's column cache.
    `progress` shows a bar always (True), never (False), or on long work in a terminal or notebook (None).
    `parameters` has values for this solve alone, by `cp.Parameter` or by name.
    """
    solver = solver.lower() if isinstance(solver, str) else solver
    options = checked_options(
        tol,
        polish,
        time_limit,
        cache_mb,
        progress,
        solver=solver,
        solver_options=checked_solver_options(solver_options, solver),
    )
    if isinstance(problem, Program):
        form, statement = problem._current(parameters)
        options = replace(options, program=problem.form, statement=statement)
    else:
        form = form_of(with_parameters(problem, parameters))
    if start is not None:
        options = replace(options, start=candidate_from(start, form))
    with options.watch:
        answer, caveat = solved(form, options)
    if caveat:
        outcome.warn(caveat)
    return answer


def solved(form: Form, options: Options) -> tuple[Any, Warning | None]:
    """The answer and its warning, which is not issued, since a worker's would be lost."""
    verdict, route = best_answer(form, options)
    with np.errstate(all="ignore"):
        answer = (solution_of if isinstance(form.source, Problem) else optimum_of)(form, verdict, route)
        return answer, outcome.caveat(form, verdict, answer, options)
