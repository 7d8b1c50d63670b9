"""Every form of a problem, or any solutions of it, side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from svmqp._analysis.optimal_set import OptimalSet
from svmqp._display.table import ShownAsTable, Table
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation, with_parameters
from svmqp._programs.program import FORMS, Program
from svmqp._programs.setup import form_of
from svmqp._solving.optimum import Optimum
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp._stored import Stored
from svmqp.errors import InfeasibleError, InputError, SvmqpError, UnboundedError

_OBJECTIVE_TOLERANCE, _DECISION_TOLERANCE = 1e-6, 1e-4
_HEADERS = (
    "form",
    "solver",
    "variables",
    "constraints",
    "objective",
    "gap",
    "w₀",
    "support",
    "seconds",
    "max Δf",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Stored, ShownAsTable, kind="Comparison"):
    """A table of solutions. They `agree` if their objectives are within 1e-6 relative, and their decision
    values on the training rows within 1e-4 apart from an intercept that is not unique."""

    solutions: tuple[Any, ...]
    agree: bool
    _table: Table


def compare(
    *items: Problem | Formulation | Solution | Optimum, parameters: Mapping[Any, Any] | None = None
) -> Comparison:
    """`compare(problem)` solves every form; `compare(*solutions)` takes solutions for the same rows."""
    entries: list[tuple[str, Program | None, Any]]
    if len(items) == 1 and isinstance(items[0], Problem | Formulation):
        entries = _every_form(with_parameters(items[0], parameters))
    else:
        entries = [(item.route.form, None, item) for item in items if isinstance(item, Solution | Optimum)]
        if not entries or len(entries) < len(items) or parameters is not None:
            raise InputError("compare takes one problem, or any number of solutions and no parameters.")
    solutions = tuple(result for *_, result in entries if not isinstance(result, str))
    if len({len(_scores(solution)) for solution in solutions}) > 1:
        raise InputError("These solutions were trained on different numbers of rows. Compare like with like.")
    agree = bool(solutions) and all(_agree(*pair) for pair in combinations(solutions, 2))
    rows = [
        (form, result) if isinstance(result, str) else _row(result, program, solutions)
        for form, program, result in entries
    ]
    return Comparison(solutions, agree, Table(_HEADERS, rows, _notes(solutions, agree)))


def _every_form(problem: Problem | Formulation) -> list[tuple[str, Program | None, Any]]:
    lowered = form_of(problem, for_program=True)
    entries: list[tuple[str, Program | None, Any]] = []
    for form in FORMS:
        try:
            program = Program(lowered, form)
            entries.append((form, program, solve(program)))
        except (InfeasibleError, UnboundedError) as error:
            # The fault is the problem's, so the other forms would only find it again.
            return [(each, None, str(error) if each == FORMS[0] else "The same.") for each in FORMS]
        except SvmqpError as error:
            entries.append((form, None, str(error)))
    return entries


def _scores(answer: Any) -> Array:
    return answer._scores if isinstance(answer, Solution) else answer._products + sum(_intercepts(answer)[:1])


def _intercepts(optimum: Optimum) -> list[float]:
    return [float(w0) for model in optimum._models.values() for w0 in model._intercepts]


def _source(answer: Any) -> Any:
    return answer.problem if isinstance(answer, Solution) else answer.formulation


def _difference(first: Any, second: Any) -> float:
    """The largest difference in decision values, less what a non-unique intercept explains."""
    if isinstance(first, Optimum) and isinstance(
        second, Optimum
    ):  # equal objectives vouch for the intercepts
        return float(np.abs(first._products - second._products).max())
    room = max(np.ptp(each.w0_interval) for each in (first, second) if isinstance(each, Solution))
    w0 = [each.w0 if isinstance(each, Solution) else _intercepts(each)[0] for each in (first, second)]
    return float(np.abs(_scores(first) - _scores(second) - np.clip(w0[0] - w0[1], -room, room)).max())


def _agree(first: Any, second: Any) -> bool:
    size = max(abs(first.objective), abs(second.objective))
    is_same = first.certificate.ok and second.certificate.ok and _source(first) is _source(second)
    both_vanish = is_same and size < 1e-24
    close = abs(first.objective - second.objective) <= _OBJECTIVE_TOLERANCE * size < np.inf or both_vanish
    return bool(close) and _difference(first, second) <= _DECISION_TOLERANCE


def _row(solution: Any, program: Program | None, solutions: tuple[Any, ...]) -> tuple[str, ...]:
    route = solution.route
    if (
        program is None
        and route.solver not in ("native", "newton")
        and route.form in FORMS
        and len(_scores(solution)) <= 2000
    ):
        program = Program(form_of(_source(solution), for_program=True), route.form)
    sizes = ("–", "–")
    if isinstance(solution, Solution):
        w0, support = [solution.w0], len(solution.support)
    else:
        w0, support = _intercepts(solution), solution._support
    if program is not None:
        variables = sum(variable.size for variable in program.cvxpy.variables())
        sizes = (str(variables), str(sum(constraint.size for constraint in program.cvxpy.constraints)))
    return (
        route.form,
        route.solver,
        *sizes,
        f"{solution.objective:.10g}",
        f"{solution.certificate.gap:.1e}",
        f"{w0[0]:.6g}" + (", …" if len(w0) > 1 else ""),
        str(support),
        f"{route.seconds:.3f}",
        f"{max(_difference(solution, other) for other in solutions):.1e}",
    )


def _notes(solutions: tuple[Solution, ...], agree: bool) -> list[str]:
    if not solutions:
        return ["No form was solved."]
    notes = (
        [] if len(solutions) == 1 else ["The solutions agree." if agree else "The solutions do not agree."]
    )
    if not all(isinstance(solution, Solution) for solution in solutions):
        return notes
    best = min(solutions, key=lambda solution: solution.certificate.gap)
    low, high = best.w0_interval
    if low < high:
        notes.append(f"w₀ is not unique: any value from {low:.6g} to {high:.6g} is optimal.")
    unique = OptimalSet(best).is_point()
    if unique is None and agree and all(solution.certificate.ok for solution in solutions):
        spread = np.ptp([solution.beta for solution in solutions], axis=0).max()
        unique = spread <= 1e-4 * np.abs(best.beta).max()
    if unique is not None and not unique:
        name = "β" if best.problem.classes is None else "α"
        notes.append(
            f"{name} is not unique: the rows on the margin are dependent, so the support may differ."
        )
    return notes
