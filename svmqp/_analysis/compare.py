"""Every form of a problem, or any solutions of it, side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, starmap, zip_longest
from typing import Any

import numpy as np

from svmqp._analysis.optimal_set import OptimalSet
from svmqp._display.table import ShownAsTable, Table
from svmqp._linalg.arrays import soft_threshold
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation, with_parameters
from svmqp._programs.program import FORMS, Program
from svmqp._programs.setup import form_of
from svmqp._solving.optimum import Optimum
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp._stored import Stored
from svmqp.errors import InfeasibleError, InputError, SvmqpError, UnboundedError

_OBJECTIVE_TOLERANCE = 1e-6
_DECISION_TOLERANCE = 1e-4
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
    if len(items) == 1 and isinstance(items[0], Problem | Formulation):
        results = _every_form(with_parameters(items[0], parameters))
    elif items and parameters is None and all(isinstance(item, Solution | Optimum) for item in items):
        results = [*map(_Entry, items)]
    else:
        raise InputError("compare takes one problem, or any number of solutions and no parameters.")
    entries = [each for each in results if isinstance(each, _Entry)]
    if len({len(each.products) for each in entries}) > 1:
        raise InputError("These solutions were trained on different numbers of rows. Compare like with like.")
    agree = bool(entries) and all(starmap(_Entry.agrees, combinations(entries, 2)))
    rows = [each.row(entries) if isinstance(each, _Entry) else each for each in results]
    solutions = tuple(each.answer for each in entries)
    return Comparison(solutions, agree, Table(_HEADERS, rows, _notes(solutions, agree)))


class _Entry:
    """What a solution and an optimum have in common. `products` are f − w₀ on the training rows."""

    def __init__(self, answer: Any, program: Program | None = None) -> None:
        self.answer = answer
        self.program = program
        if isinstance(answer, Solution):
            self.source: Problem | Formulation = answer.problem
            self.support = len(answer.support)
            self.products = answer._scores - answer.w0
            self.w0: list[Any] = [answer.w0]
            self.rooms = [np.ptp(answer.w0_interval)]
        else:
            self.source = answer.formulation
            self.support = answer._support
            self.products = answer._products
            self.w0 = [w0 for model in answer._models.values() for w0 in model._intercepts]
            self.rooms = []

    def difference(self, other: _Entry) -> float:
        """The largest difference in decision values, less what a non-unique intercept explains."""
        # Equal objectives vouch for an optimum's intercepts.
        room = max(self.rooms + other.rooms, default=np.inf)
        return abs(self.products - other.products + soft_threshold(self.w0[0] - other.w0[0], room)).max()

    def agrees(self, other: _Entry) -> bool:
        first = self.answer
        second = other.answer
        size = max(abs(first.objective), abs(second.objective))
        both_vanish = (
            size < 1e-24 and first.certificate.ok and second.certificate.ok and self.source is other.source
        )
        is_close = abs(first.objective - second.objective) <= _OBJECTIVE_TOLERANCE * size < np.inf
        return (is_close or both_vanish) and self.difference(other) <= _DECISION_TOLERANCE

    def row(self, entries: list[_Entry]) -> tuple[str, ...]:
        program = self.program
        route = self.answer.route
        sizes = ["–", "–"]
        had_program = route.solver not in ("native", "newton") and route.form in FORMS
        if not program and had_program and len(self.products) <= 2000:
            program = Program(form_of(self.source, for_program=True), route.form)
        if program:
            sizes = [
                str(sum(each.size for each in parts))
                for parts in (program.cvxpy.variables(), program.cvxpy.constraints)
            ]
        return (
            route.form,
            route.solver,
            *sizes,
            f"{self.answer.objective:.10g}",
            f"{self.answer.certificate.gap:.1e}",
            f"{self.w0[0]:.6g}" + (", …" if self.w0[1:] else ""),
            str(self.support),
            f"{route.seconds:.3f}",
            f"{max(map(self.difference, entries)):.1e}",
        )


def _every_form(problem: Problem | Formulation) -> list[Any]:
    """A form that fails is a row of its name and the reason."""
    lowered = form_of(problem, for_program=True)
    results: list[Any] = []
    for form in FORMS:
        try:
            program = Program(lowered, form)
            results.append(_Entry(solve(program), program))
        except (InfeasibleError, UnboundedError) as error:
            # The fault is the problem's, so the other forms would only find it again.
            return list(zip_longest(FORMS, [str(error)], fillvalue="The same."))
        except SvmqpError as error:
            results.append((form, str(error)))
    return results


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
    unique = OptimalSet(best).is_point() if best.certificate.ok else None
    if unique is None and agree and all(solution.certificate.ok for solution in solutions):
        spread = np.ptp([solution.beta for solution in solutions], axis=0).max()
        unique = spread <= 1e-4 * np.abs(best.beta).max()
    if unique is not None and not unique:
        name = "β" if best.problem.classes is None else "α"
        notes.append(
            f"{name} is not unique: the rows on the margin are dependent, so the support may differ."
        )
    return notes
