"""The certificate of anyone's answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from svmqp._analysis.answers import in_features, one_row
from svmqp._form.form import Candidate, Form
from svmqp._form.multipliers import with_multipliers
from svmqp._inputs import as_number, as_vector
from svmqp._linalg.arrays import Array
from svmqp._methods.polish import best_free_variables
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.repair import with_implied
from svmqp._optimality.verdict import Verdict, as_given, primal_point
from svmqp._problem import Problem
from svmqp._programs.setup import check_problem, prepare
from svmqp._solving.loop import best_answer
from svmqp._solving.options import Options, checked_options
from svmqp.errors import InputError


def certify(
    problem: Problem,
    *,
    alpha: Any = None,
    beta: Any = None,
    w: Any = None,
    w0: float | None = None,
    multipliers: Mapping[str, Any] | None = None,
    tol: float = 1e-9,
) -> Certificate:
    """Judge an answer given as `alpha` or the signed `beta` (one a row), as `w`, or as both.

    Without `w` the model is the one that the dual point implies, and without `w0` it gets the best
    intercept. Given no dual point, or no `multipliers` for side constraints, it solves for them.
    """
    check_problem(problem)
    options = checked_options(tol, True, None, None, False)
    given = _given_beta(problem, alpha, beta)
    if w is None and given is None:
        raise InputError("certify needs an answer. Pass alpha (or beta), or w, or both.")
    if w is None and problem.penalty._l1 == 1:
        raise InputError("Under the lasso, the dual point does not determine w. Pass w too.")
    if multipliers and not problem._constraints:
        raise InputError("The problem has no side constraints, so leave multipliers out.")
    if w is not None:
        width = problem.kernel._checked_features(problem.X[:1]).shape[1]
        w = as_vector(one_row(in_features(w)), "w", width, "features")
    if w0 is not None:
        w0 = as_number(np.asarray(w0).item() if np.size(w0) == 1 else w0, "w0")
        if w0 and not problem.intercept:
            raise InputError(f"w0 is {w0:g}, but the problem has no intercept. Leave w0 out.")
    form = prepare(
        problem, whole_w=w is not None, unfolded=True
    )  # the user's multipliers belong to its terms
    if w is None and not (np.all(form.regulariser.ridge) and not form.norms):
        cure = (
            "Pass w too."
            if form.space.explicit
            else "This kernel has no w to pass, so use the certificate of solve(problem)."
        )
        raise InputError(f"For this problem the dual point does not determine the model. {cure}")

    @cache
    def optimum() -> Verdict:
        return best_answer(form, options)[0]

    with np.errstate(all="ignore"):
        beta = optimum().beta if given is None else _dual_point(form, given / form.weight, optimum)
        if multipliers is not None and form.original.parts:
            model = optimum().model  # only to see which side of |a| is tight
            residuals = form.terms.target - form.readings(model.products, model.vector, model.u)
            beta = with_multipliers(form, beta, multipliers, residuals)
        candidate = Candidate(with_implied(form, beta), w)
        if w0 is not None:
            w0 += form.space.gram.offset(form.coefficients(beta)) - form.origin[form.columns("w0")].sum()
        return as_given(
            form, replace(candidate, u=_free_variables(form, candidate, w0, options)), tol
        ).certificate


def _free_variables(form: Form, candidate: Candidate, w0: float | None, options: Options) -> Array | None:
    """The best ones for this w, and w₀ if that is given. None where they can be chosen along lines."""
    chosen, u = form.soft_margin or form, np.zeros(len(form.costs))
    is_open = np.ones(len(u), bool)
    if w0 is not None:
        u[form.columns("w0")], is_open[form.columns("w0")] = w0, False
    if w0 is None and len(chosen.directions) == len(chosen.costs):
        return None
    if is_open[: len(chosen.costs)].any():
        u[is_open] = best_free_variables(
            form,
            primal_point(form, replace(candidate, u=u), precise=False, keeps_u=True)[0],
            is_open,
            options.watch,
        )
    return u


def _given_beta(problem: Problem, alpha: Any, beta: Any) -> Array | None:
    if alpha is None:
        return None if beta is None else as_vector(one_row(beta), "beta", len(problem.y))
    if beta is not None:
        raise InputError("Give alpha or beta, not both: beta is y · alpha.")
    if problem.classes is None:
        raise InputError("alpha belongs to classification. For regression pass the signed beta.")
    return problem.y * as_vector(one_row(alpha), "alpha", len(problem.y))


def _dual_point(form: Form, given: Array, optimum: Callable[[], Verdict]) -> Array:
    """One β for each term, from one for each row. The other constraints' come from the optimum."""
    count, terms = len(given), form.terms
    beta = optimum().beta.copy() if form.original.lowering else np.zeros(len(terms))
    blocks = [block.rows for block in form.blocks if block.rows.stop <= form.samples]
    if any(rows.stop - rows.start != count for rows in blocks):
        raise InputError(
            "Under this loss one multiplier a row does not determine the dual point. Pass only w."
        )
    left = given - sum(terms.upper[rows] for rows in blocks if (terms.lower == terms.upper)[rows].all())
    for rows in reversed(blocks):  # the first block keeps whatever is out of range, so that it shows
        is_linear = (terms.lower == terms.upper)[rows].all()
        beta[rows] = left if rows is blocks[0] else np.clip(left, terms.lower[rows], terms.upper[rows])
        left = left if is_linear else left - beta[rows]
    return beta
