"""Which constraints contradict each other."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from svmqp._form.form import Form
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.primal import Statement
from svmqp._programs.solvers import run
from svmqp._programs.twin import twin_statement
from svmqp._watch import Watch
from svmqp.errors import InputError

BUDGET = "the slack budget"
_BEYOND_ANY_PENALTY = 1e60  # as the size of the objective


def conflicting(form: Form, watch: Watch) -> tuple[str, ...]:
    """The titles of a set that cannot all hold, from which none can be left out. Empty if all can hold."""
    with CVXPY_LOCK:
        try:
            statement = _statement(form)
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
            return bool(constraints) and run(program, "clarabel", 1e-9, watch)[0] == "infeasible"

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
            statement = _statement(form)
        except InputError:
            return None
        limit = {each.id for each in statement.titled[BUDGET]}
        total = cp.sum(statement.variables["slack"])
        least = cp.Problem(
            cp.Minimize(total), [each for each in statement.cvxpy.constraints if each.id not in limit]
        )
        if run(least, "clarabel", 1e-11, watch)[0] != "solved":
            return None
        return float(np.asarray(statement.read().u)[form.columns("slack")].sum())


def _statement(form: Form) -> Statement:
    """Every column is scaled to size 1, whatever its weight would cost, unless a norm may bound ‖w‖."""
    return twin_statement(form, "primal", "clarabel", 0.0 if form.norms else _BEYOND_ANY_PENALTY)[0]
