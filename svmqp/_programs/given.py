"""A CVXPY problem that a user wrote as the dual of something, solved as it stands."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp

from svmqp._linalg.arrays import Array
from svmqp._programs.expressions import described, flat
from svmqp._programs.solvers import run
from svmqp._watch import Watch
from svmqp.errors import InputError

_ENDS = {"unbounded": math.inf, "infeasible": -math.inf}


def dual_value(program: Any) -> float:
    """The optimum of a maximisation, or minus that of a minimisation."""
    if not isinstance(program, cp.Problem):
        raise InputError(
            f"It returned {type(program).__name__}. Return cp.Problem(cp.Maximize(...), [...]), unsolved."
        )
    for part in (program.objective, *program.constraints):
        if not part.is_dcp():
            culprit = described(part if isinstance(part, cp.Constraint) else part.expr)
            raise InputError(
                f"It is not convex by CVXPY's rules (DCP), because of {culprit}. "
                "Maximise a concave function, and write αᵀQα as cp.quad_form(alpha, cp.psd_wrap(Q))."
            )
    status, is_filled = run(program, "clarabel", 1e-9, Watch())
    if status in _ENDS:
        return _ENDS[status]
    if not (is_filled and status.endswith("solved")):
        raise InputError(
            f"Clarabel could not solve it ({status}). Check that its Q is positive semidefinite."
        )
    return float(program.objective.value) * (1 if isinstance(program.objective, cp.Maximize) else -1)


def row_values(program: Any, rows: int, limit: float) -> Array | None:
    """The best value of its only variable with an entry a row. `limit` keeps an unbounded one finite."""
    found = [each for each in program.variables() if each.size == rows]
    if len(found) != 1:
        return None
    boxed = cp.Problem(program.objective, [*program.constraints, cp.abs(found[0]) <= limit])
    return flat(found[0].value).round(6) if run(boxed, "clarabel", 1e-9, Watch())[1] else None
