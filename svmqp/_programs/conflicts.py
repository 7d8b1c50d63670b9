"""Which constraints contradict each other."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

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


def conflicting(form: Form, watch: Watch) -> list[str]:
    """The titles of a set that cannot all hold, from which none can be left out. Empty if all can hold."""
    with CVXPY_LOCK, suppress(InputError):  # where it is too large to look into
        statement = _statement(form)
        # Every variable stays in the program, even where only constant constraints are left.
        nothing = sum(0 * cp.sum(variable) for variable in statement.variables.values())
        left_out: list[str] = []
        if _status(statement, nothing, left_out, 1e-9, watch) == "infeasible":
            for title in statement.titled:
                if _status(statement, nothing, [*left_out, title], 1e-9, watch) == "infeasible":
                    left_out.append(title)
            return [title for title in statement.titled if title not in left_out]
    return []


def least_budget(form: Form, watch: Watch) -> float | None:
    """The least total slack under the other constraints."""
    with CVXPY_LOCK, suppress(InputError):
        statement = _statement(form)
        if _status(statement, cp.sum(statement.variables["slack"]), [BUDGET], 1e-11, watch) == "solved":
            return float(np.asarray(statement.read().u)[form.columns("slack")].sum())
    return None


def _status(statement: Statement, cost: Any, left_out: list[str], accuracy: float, watch: Watch) -> str:
    """Of minimising the cost, without the constraints that have these titles."""
    dropped = {each for title in left_out for each in statement.titled[title]}
    constraints = [each for each in statement.cvxpy.constraints if each not in dropped]
    return run(cp.Problem(cp.Minimize(cost), constraints), "clarabel", accuracy, watch)[0]


def _statement(form: Form) -> Statement:
    """Every column is scaled to size 1, whatever its weight would cost, unless a norm may bound ‖w‖."""
    return twin_statement(form, "primal", "clarabel", 0.0 if form.norms else _BEYOND_ANY_PENALTY)[0]
