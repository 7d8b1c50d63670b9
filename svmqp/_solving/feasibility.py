"""Errors that explain why a problem has no solution."""

from __future__ import annotations

import numpy as np

from svmqp._optimality.certificate import FEASIBILITY
from svmqp._optimality.instance import Instance
from svmqp._optimality.separability import Witness, find_witness, least_total_slack
from svmqp._programs.setup import Setup
from svmqp._watch import Watch
from svmqp.errors import InfeasibleError, NotSeparableError

_CHEAP_LINEAR_PROGRAM_ROWS = 5000


def check_margins(instance: Instance, watch: Watch) -> None:
    """Before solving, because solvers call barely separable data infeasible and hang on the rest."""
    problem = instance.problem
    if problem._kind == "hard" and (witness := find_witness(instance, watch)):
        raise NotSeparableError(_not_separable(instance, witness), witness=witness)
    if problem.budget is not None and (
        instance.rows <= _CHEAP_LINEAR_PROGRAM_ROWS or problem.kernel._separates_all
    ):
        _check_budget(problem.budget, least_total_slack(instance, watch))


def explain_failure(setup: Setup, watch: Watch) -> None:
    """After every attempt has failed: raise if the constraints or the budget are the cause."""
    budget = setup.problem.budget
    if setup.trace is None:
        if budget is not None and setup.instance.rows > _CHEAP_LINEAR_PROGRAM_ROWS:
            _check_budget(budget, least_total_slack(setup.instance, watch))
        return
    from svmqp._programs.conflicts import MARGINS, conflicting, least_budget_under_constraints

    involved = conflicting(setup, watch)
    names = tuple(name for name in involved if name != MARGINS)
    if not names:
        return
    parties, least = [repr(name) for name in names], None
    cure = "Loosen or drop one of them." if len(involved) > 1 else "Loosen or drop it."
    if MARGINS in involved and budget is None:
        parties.append("the hard margin")
    elif MARGINS in involved:
        parties.append("the slack budget")
        least = least_budget_under_constraints(setup, watch)
        cure += "" if least is None else f" The least budget that works is {least:.12g}."
    subject = "The constraint" if len(parties) == 1 else "The constraints"
    fault = "cannot be met" if len(parties) == 1 else "contradict each other"
    raise InfeasibleError(
        f"{subject} {_listed(parties)} {fault}. {cure}", least_budget=least, constraints=names
    )


def _check_budget(budget: float, least: float | None) -> None:
    if least is not None and least - budget > FEASIBILITY * max(budget, 1.0) / 2:
        raise InfeasibleError(
            f"No model has a total slack of {budget:g} or less. The least budget that works is {least:.12g}.",
            least_budget=least,
        )


def _not_separable(instance: Instance, witness: Witness) -> str:
    problem, rows = instance.problem, witness.rows
    assert problem.classes is not None
    cure = "Use soft_margin or slack_budget, or check those rows' labels."
    if (
        len(rows) == 2
        and problem.X.ndim == 2
        and not np.any((problem.X[rows[:1]] != problem.X[rows[1:]]).sum())
    ):
        return (
            f"The data is not separable: rows {rows[0]} and {rows[1]} are identical with opposite labels, so "
            f"no kernel separates them. {cure}"
        )
    if problem.intercept:
        means = [
            f"{_rows(rows[problem.y[rows] == sign])} (class {label!r})"
            for sign, label in zip((-1, 1), problem.classes.tolist(), strict=True)
        ]
        cause = f"The data is not separable: the convex hull of {means[0]} meets that of {means[1]}."
    else:
        cause = f"The data is not separable without an intercept: y·φ(x) over {_rows(rows)} averages to zero."
    margin = witness.residual / (2 if problem.intercept else 1)
    return f"{cause} The weights in .witness show that the margin is at most {margin:.1g}. {cure}"


def _rows(rows: np.ndarray) -> str:
    shown = [str(row) for row in rows[:12]] + [f"{len(rows) - 12} more"] * (len(rows) > 12)
    return ("row " if len(rows) == 1 else "rows ") + _listed(shown)


def _listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
