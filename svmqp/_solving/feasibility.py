"""Errors that explain why a problem has no solution."""

from __future__ import annotations

import numpy as np

from svmqp._form.constraints import FEW_CONSTRAINTS, constraints_alone, constraints_on_any_scores
from svmqp._form.form import Form
from svmqp._optimality.certificate import FEASIBILITY
from svmqp._optimality.rays import falling_variables
from svmqp._optimality.separability import Witness, find_witness, least_total_slack
from svmqp._optimality.verdict import Verdict
from svmqp._solving.route import Attempt
from svmqp._watch import Watch
from svmqp.errors import InfeasibleError, NotSeparableError, UnboundedError, _advice, _cure

_CHEAP_LINEAR_PROGRAM_ROWS = 5000
_HARD, _BUDGET = "the hard margin", "the slack budget"


def check_margins(form: Form, watch: Watch) -> None:
    """Before solving, because solvers call barely separable data infeasible and hang on the rest."""
    if form.blocks and form.blocks[0].title == _HARD and (witness := find_witness(form, watch)):
        raise NotSeparableError(_not_separable(form, witness), witness=witness)
    if form.budget and (form.samples <= _CHEAP_LINEAR_PROGRAM_ROWS or form.space.gram.kernel._separates_all):
        _check_budget(form.budget.limit, least_total_slack(form, watch))


def check_constraints(form: Form, watch: Watch) -> None:
    """Before an engine runs, because on constraints that clash its dual rises for ever."""
    for simplified in (constraints_alone, constraints_on_any_scores) if form.original.parts else ():
        if (alone := simplified(form)) is not None:
            _raise_if_infeasible(alone, watch)


def raise_if_unsolvable(form: Form, best: Verdict | None, attempts: list[Attempt], watch: Watch) -> None:
    """After every attempt has failed: raise if the constraints clash, or the objective has no bound."""
    if best is None or max(best.certificate.residuals.values()) > FEASIBILITY:
        if np.count_nonzero(form.terms.is_constraint) <= FEW_CONSTRAINTS < form.samples and not form.cones:
            check_constraints(form, watch)
        else:
            _raise_if_infeasible(form.stated, watch)
    # Without a linear part or a cone the objective is never negative, whatever a solver says.
    if not (form.has_costs or form.cones.has_objective):
        return
    # The folded form first, as it has no slacks to take the blame.
    names = [] if form.cones else falling_variables(form) or falling_variables(form.stated)
    # A dual with no solution means a primal with no bound.
    is_said = any(each.status == ("infeasible" if each.form == "dual" else "unbounded") for each in attempts)
    if not names and is_said and not any(each.status in ("solved", "nearly solved") for each in attempts):
        stated = form.stated
        is_hidden = form.cones.has_objective  # else w must be part of the ray
        intercepts = [free.name for free in stated.free if free.is_intercept and is_hidden]
        names = falling_variables(stated) or intercepts or ["w"]
    if names:
        raise UnboundedError(
            f"The problem is unbounded: its objective falls without limit as {_listed([*map(repr, names)])} "
            f"move{'s' * (len(names) == 1)}. Bound that with a constraint, or give it a cost that grows. An "
            "intercept is not penalised."
        )


def _raise_if_infeasible(form: Form, watch: Watch) -> None:
    if not form.original.parts:
        if form.budget and form.samples > _CHEAP_LINEAR_PROGRAM_ROWS:
            _check_budget(form.budget.limit, least_total_slack(form, watch))
        return
    from svmqp._programs.conflicts import conflicting, least_budget_under_constraints

    involved = conflicting(form, watch)
    names = tuple(dict.fromkeys(part.name for part in form.original.parts if repr(part.name) in involved))
    if not names:
        return
    parties = [*map(repr, names), *(title for title in (_HARD, _BUDGET) if title in involved)]
    least = least_budget_under_constraints(form, watch) if _BUDGET in involved else None
    cure = "Loosen or drop one of them." if len(parties) > 1 else "Loosen or drop it."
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


def _not_separable(form: Form, witness: Witness) -> str:
    problem, rows = form.source, witness.rows
    assert problem.classes is not None
    cure = _advice(_cure("soft margin", "use soft_margin or slack_budget"), "check those rows' labels")
    if (
        len(rows) == 2
        and problem.X.ndim == 2
        and not np.any((problem.X[rows[:1]] != problem.X[rows[1:]]).sum())
    ):
        return (
            f"The data is not separable: rows {rows[0]} and {rows[1]} are identical with opposite labels, so "
            "no kernel separates them. " + cure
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
    proof = _cure("attribute", f" The weights in .witness show that the margin is at most {margin:.1g}.")
    return cause + proof + " " + cure


def _rows(rows: np.ndarray) -> str:
    shown = [str(row) for row in rows[:12]] + [f"{len(rows) - 12} more"] * (len(rows) > 12)
    return ("row " if len(rows) == 1 else "rows ") + _listed(shown)


def _listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
