"""Which of the user's constraints contradict each other."""

from __future__ import annotations

import cvxpy as cp

from svmqp._programs.program import twin
from svmqp._programs.setup import CVXPY_LOCK, Setup
from svmqp._programs.solvers import run
from svmqp._watch import Watch

MARGINS = ""  # stands for the hard margin or the budget among the names, and cannot be a keyword


def conflicting(setup: Setup, watch: Watch) -> tuple[str, ...]:
    """A set of names that cannot all hold, from which none can be left out. Empty if all can hold."""
    with CVXPY_LOCK:
        statement = twin(setup, "primal", "clarabel")
        groups: dict[str, list[cp.Constraint]] = {}
        for item in statement.stated:
            groups.setdefault(item.name, []).extend(item.lowered)
        side = {constraint.id for group in groups.values() for constraint in group}
        always = [constraint for constraint in statement.cvxpy.constraints if constraint.id not in side]
        if setup.problem._kind != "soft":
            groups, always = {MARGINS: always} | groups, []
        # Every variable stays in the program, even where only constant constraints are left.
        nothing = cp.Minimize(sum(0 * cp.sum(variable) for variable in statement.variables.values()))

        def is_infeasible(names: list[str]) -> bool:
            constraints = always + [constraint for name in names for constraint in groups[name]]
            program = cp.Problem(nothing, constraints)
            return bool(constraints) and run(program, "clarabel", 1e-9, watch).status == "infeasible"

        involved = list(groups)
        if not is_infeasible(involved):
            return ()
        for name in groups:
            if is_infeasible(rest := [other for other in involved if other != name]):
                involved = rest
    return tuple(involved)


def least_budget_under_constraints(setup: Setup, watch: Watch) -> float | None:
    with CVXPY_LOCK:
        statement = twin(setup.with_problem(setup.instance.at(1.0).problem), "primal", "clarabel")
        program = cp.Problem(cp.Minimize(cp.sum(statement.variables["slack"])), statement.cvxpy.constraints)
        return float(program.value) if run(program, "clarabel", 1e-11, watch).status == "solved" else None
