"""Errors that explain why a problem has no solution."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._display.table import first_few
from svmqp._form.constraints import all_constraints, cheap_constraints, with_room
from svmqp._form.form import Form, Regulariser
from svmqp._form.lower import lower
from svmqp._form.space import linear_space
from svmqp._linalg.repeats import representatives
from svmqp._methods.polish import polished
from svmqp._optimality.certificate import FEASIBILITY
from svmqp._optimality.equalities import is_balanced
from svmqp._optimality.rays import falling_variables
from svmqp._optimality.repair import balanced
from svmqp._optimality.separability import Witness, find_witness
from svmqp._optimality.verdict import Verdict, conclude
from svmqp._programs.memory import largest_gram
from svmqp._solving.options import Options
from svmqp._solving.outcome import warn
from svmqp._solving.route import Attempt
from svmqp._watch import Watch
from svmqp.errors import InfeasibleError, NotSeparableError, UnboundedError, _advice, _cure

_CHEAP_LINEAR_PROGRAM_ROWS, _LARGEST_FACTORED = 5000, 3000
_LEAST_SLACK_TOL, _LEAST_SLACK_GAP = 1e-12, 1e-6


def check_before(form: Form, watch: Watch) -> None:
    """As far as that is cheap. Solvers call barely separable data infeasible, and hang on the rest."""
    is_hard_margin = getattr(form.source, "_kind", None) == "hard" and form.source.classes is not None
    if is_hard_margin and (witness := find_witness(form, watch)):
        raise NotSeparableError(_not_separable(form, witness), witness=witness)
    if _is_cheap(form):
        _check_budget(form, watch)
    if form.parts:
        check_conflicts(form, cheap_constraints(form.stated), watch)
    if form.has_costs and not is_balanced(form, balanced(form, form.terms.nearest(form.zero.beta))):
        _check_bounded(form, [])


def check_after(form: Form, best: Verdict | None, attempts: list[Attempt], watch: Watch) -> None:
    """Once every attempt has failed, with the checks that were too slow before."""
    if best is None or max(best.certificate.residuals.values()) > FEASIBILITY:
        if not _is_cheap(form):
            _check_budget(form, watch)
        if form.parts:
            check_conflicts(form, _exact(form), watch)
            if form.norms and form.space.gram.size <= largest_gram():
                check_conflicts(form, with_room(form.stated), watch)
    _check_bounded(form, attempts)


def _check_bounded(form: Form, attempts: list[Attempt]) -> None:
    if not form.has_costs:  # then the objective is never negative, whatever a solver says
        return
    # The folded form first, as it has no slacks to take the blame.
    names = falling_variables(form) or falling_variables(form.stated)
    # A dual with no solution means a primal with no bound.
    said = {
        ("unbounded" if each.status == "infeasible" else "") if each.form == "dual" else each.status
        for each in attempts
        if each.solver not in ("native", "newton")
    }
    if not names and "unbounded" in said and not said & {"solved", "nearly solved"}:
        names = ["w"]
    if names:
        raise UnboundedError(
            f"The problem is unbounded: its objective falls without limit as "
            f"{first_few([*map(repr, names)])} {'moves' if len(names) == 1 else 'move'}. Bound that with a "
            "constraint, or give it a cost that grows. An intercept is not penalised."
        )


def within_budget(form: Form, options: Options) -> Verdict | None:
    """The model that ignores its input, if a budget is so large that it is optimal."""
    if not (form.soft_margin and (verdict := conclude(form, form.zero, options.tol)).certificate.ok):
        return None
    if options.polish:
        slack = verdict.model.u[form.columns("slack")].sum()
        warn(
            f"The budget {form.source.budget:g} does not bind: w = 0 needs a total slack of only "
            f"{slack:g}, so the model ignores its input. Choose a smaller budget."
        )
    return verdict


def check_conflicts(form: Form, relaxed: Form | None, watch: Watch) -> None:
    """`relaxed` is feasible if the form is."""
    if relaxed is None:
        return
    from svmqp._programs.conflicts import BUDGET, conflicting, least_budget

    involved = conflicting(relaxed, watch)
    names = tuple(dict.fromkeys(part.name for part in form.parts if repr(part.name) in involved))
    if not names:
        return
    parties = list(dict.fromkeys([*map(repr, names), *involved]))
    least = None
    if BUDGET in involved and (whole := form.stated if form.norms else _exact(form)):
        least = least_budget(whole, watch)
    if len(parties) == 1:
        message = f"The constraint {parties[0]} cannot be met. Loosen or drop it."
    else:
        message = f"The constraints {first_few(parties)} contradict each other. Loosen or drop one of them."
    if least is not None:
        message += f" The least budget that works is {least:.12g}."
    raise InfeasibleError(message, least_budget=least, constraints=names)


def _exact(form: Form) -> Form | None:
    """None where that would take a factor of too large a Gram matrix."""
    gram = form.space.gram
    fits = form.space.explicit or gram.kernel._separates_all or gram.size <= largest_gram()
    return all_constraints(form.stated) if fits else None


def _is_cheap(form: Form) -> bool:
    return form.samples <= _CHEAP_LINEAR_PROGRAM_ROWS or form.space.gram.kernel._separates_all


def _check_budget(form: Form, watch: Watch) -> None:
    budget = getattr(form.source, "budget", None)
    if budget is None or (least := _least_total_slack(form, watch)) is None:
        return
    if least - budget > FEASIBILITY * max(budget, 1.0) / 2:
        raise InfeasibleError(
            f"No model has a total slack of {budget:g} or less. The least budget that works is {least:.12g}.",
            least_budget=least,
        )


def _least_total_slack(form: Form, watch: Watch) -> float | None:
    """The optimum of the hinge loss alone. None where that would take a factor of a large Gram matrix."""
    problem, space = form.source, form.space
    count = len(problem.y)
    if problem.kernel._separates_all:
        groups = representatives(problem.X)
        return 2.0 * np.minimum(np.bincount(groups, problem.y > 0), np.bincount(groups, problem.y < 0)).sum()
    if not space.explicit and count > _LARGEST_FACTORED:
        return None
    coordinates = space.coordinates[:count]
    if not space.explicit and coordinates.shape[1] == space.gram.size:
        return 0.0
    soft = lower(problem._replace(C=1.0, budget=None), linear_space(coordinates))
    found = polished(
        replace(soft, regulariser=Regulariser(0.0)), soft.zero, _LEAST_SLACK_TOL, watch
    ).certificate
    # With no penalty w can drift far, and its round-off then spoils the primal value but not the dual.
    return found.dual if found.gap <= _LEAST_SLACK_GAP else None


def _not_separable(form: Form, witness: Witness) -> str:
    problem, rows = form.source, witness.rows
    cure = _advice(_cure("soft margin", "use soft_margin or slack_budget"), "check those rows' labels")
    if len(rows) == 2 and problem.X.ndim == 2 and not (problem.X[rows[:1]] != problem.X[rows[1:]]).sum():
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
    return ("row " if len(rows) == 1 else "rows ") + first_few(rows.tolist())
