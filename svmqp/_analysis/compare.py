"""Every form of a problem, or any solutions of it, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from svmqp._analysis.uniqueness import dual_is_unique
from svmqp._display.table import Table
from svmqp._problem import Problem
from svmqp._programs.program import FORMS, Program, program_of
from svmqp._programs.setup import prepare
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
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
class Comparison:
    """A table of solutions. They `agree` if their objectives are within 1e-6 relative, and their decision
    values on the training rows within 1e-4 apart from an intercept that is not unique."""

    solutions: tuple[Solution, ...]
    agree: bool
    _table: Table

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self._table.html()


def compare(*items: Problem | Solution) -> Comparison:
    """`compare(problem)` solves every form; `compare(*solutions)` takes solutions for the same rows."""
    entries: list[tuple[str, Program | None, Solution | str]]
    if len(items) == 1 and isinstance(items[0], Problem):
        entries = _every_form(items[0])
    else:
        entries = [(item.route.form, None, item) for item in items if isinstance(item, Solution)]
        if not entries or len(entries) < len(items):
            raise InputError("compare takes one problem, or any number of solutions.")
    solutions = tuple(result for *_, result in entries if isinstance(result, Solution))
    if len({len(solution.beta) for solution in solutions}) > 1:
        raise InputError("These solutions were trained on different numbers of rows. Compare like with like.")
    agree = bool(solutions) and all(_agree(*pair) for pair in combinations(solutions, 2))
    rows = [
        _row(result, program, solutions) if isinstance(result, Solution) else (form, result)
        for form, program, result in entries
    ]
    return Comparison(solutions, agree, Table(_HEADERS, rows, _notes(solutions, agree)))


def _every_form(problem: Problem) -> list[tuple[str, Program | None, Solution | str]]:
    lowered = prepare(problem)
    entries: list[tuple[str, Program | None, Solution | str]] = []
    for form in FORMS:
        try:
            program = program_of(lowered, form)
            entries.append((form, program, solve(program)))
        except (InfeasibleError, UnboundedError) as error:
            # The fault is the problem's, so the other forms would only find it again.
            return [(each, None, str(error) if each == FORMS[0] else "The same.") for each in FORMS]
        except SvmqpError as error:
            entries.append((form, None, str(error)))
    return entries


def _difference(first: Solution, second: Solution) -> float:
    """The largest difference in decision values, less what a non-unique intercept explains."""
    difference = first._scores - second._scores
    room = max(np.ptp(first.w0_interval), np.ptp(second.w0_interval))
    return float(np.abs(difference - np.clip(first.w0 - second.w0, -room, room)).max())


def _agree(first: Solution, second: Solution) -> bool:
    size = max(abs(first.objective), abs(second.objective))
    both_vanish = (
        first.certificate.ok and second.certificate.ok and first.problem is second.problem and size < 1e-24
    )
    close = abs(first.objective - second.objective) <= _OBJECTIVE_TOLERANCE * size < np.inf or both_vanish
    return bool(close) and _difference(first, second) <= _DECISION_TOLERANCE


def _row(solution: Solution, program: Program | None, solutions: tuple[Solution, ...]) -> tuple[str, ...]:
    route = solution.route
    if program is None and route.solver != "native" and route.form in FORMS and len(solution.beta) <= 2000:
        program = program_of(prepare(solution.problem), route.form)
    sizes = ("–", "–")
    if program is not None:
        variables = sum(variable.size for variable in program.cvxpy.variables())
        sizes = (str(variables), str(sum(constraint.size for constraint in program.cvxpy.constraints)))
    return (
        route.form,
        route.solver,
        *sizes,
        f"{solution.objective:.10g}",
        f"{solution.certificate.gap:.1e}",
        f"{solution.w0:.6g}",
        str(len(solution.support)),
        f"{route.seconds:.3f}",
        f"{max(_difference(solution, other) for other in solutions):.1e}",
    )


def _notes(solutions: tuple[Solution, ...], agree: bool) -> list[str]:
    if not solutions:
        return ["No form was solved."]
    notes = (
        [] if len(solutions) == 1 else ["The solutions agree." if agree else "The solutions do not agree."]
    )
    best = min(solutions, key=lambda solution: solution.certificate.gap)
    low, high = best.w0_interval
    if low < high:
        notes.append(f"w₀ is not unique: any value from {low:.6g} to {high:.6g} is optimal.")
    unique = dual_is_unique(best)
    if unique is None and agree and all(solution.certificate.ok for solution in solutions):
        spread = np.ptp([solution.beta for solution in solutions], axis=0).max()
        unique = spread <= 1e-4 * np.abs(best.beta).max()
    if unique is not None and not unique:
        name = "β" if best.problem.classes is None else "α"
        notes.append(
            f"{name} is not unique: the rows on the margin are dependent, so the support may differ."
        )
    return notes
