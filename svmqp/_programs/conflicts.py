"""Which constraints contradict each other."""

from __future__ import annotations

import cvxpy as cp

from svmqp._form.form import Form
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.solvers import run
from svmqp._programs.twin import TwinProgram, twin_program
from svmqp._watch import Watch
from svmqp.errors import InputError

BUDGET = "the slack budget"
_BEYOND_ANY_PENALTY = 1e60  # as the size of the objective


def conflicting(form: Form, watch: Watch) -> tuple[str, ...]:
    """The titles of a set that cannot all hold, from which none can be left out. Empty if all can hold."""
    with CVXPY_LOCK:
        try:
            statement = _program(form).statement
        except InputError:  # too large to look into
            return ()
        groups = statement.titled
        titled = {constraint.id for group in groups.values() for constraint in group}
        always = [constraint for constraint in statement.cvxpy.constraints if constraint.id not in titled]
        # Every variable stays in the program, even where only constant constraints are left.
        nothing = cp.Minimize(sum(0 * cp.sum(variable) for variable in statement.variables.values()))

        def is_infeasible(titles: list[str]) -> bool:
            constraints = always + [constraint for title in titles for constraint in groups[title]]
            program = cp.Problem(nothing, constraints)
            return bool(constraints) and run(program, "clarabel", 1e-9, watch).status == "infeasible"

        involved = list(groups)
        if not is_infeasible(involved):
            return ()
        for title in groups:
            if is_infeasible(rest := [other for other in involved if other != title]):
                involved = rest
    return tuple(involved)


def least_budget(form: Form, watch: Watch) -> float | None:
    """The least total slack under the other constraints."""
    with CVXPY_LOCK:
        try:
            program = _program(form)
        except InputError:
            return None
        statement = program.statement
        limit = {each.id for each in statement.titled[BUDGET]}
        total = program.twin.u_units[form.columns("slack")] @ statement.variables["slack"]
        least = cp.Problem(
            cp.Minimize(total), [each for each in statement.cvxpy.constraints if each.id not in limit]
        )
        return float(least.value) if run(least, "clarabel", 1e-11, watch).status == "solved" else None


def _program(form: Form) -> TwinProgram:
    """Every column is scaled to size 1, whatever its weight would cost, unless a cone may bound ‖w‖."""
    return twin_program(form, "primal", "clarabel", 0.0 if form.cones else _BEYOND_ANY_PENALTY)
