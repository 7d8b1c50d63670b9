"""The certificate of anyone's answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._analysis.answers import in_features, one_row
from svmqp._form.form import Candidate, Form
from svmqp._form.multipliers import with_multipliers
from svmqp._form.scaling import centred
from svmqp._inputs import as_number, as_vector
from svmqp._linalg.arrays import Array
from svmqp._optimality.certificate import FEASIBILITY, Certificate, PrimalPoint
from svmqp._optimality.repair import with_implied
from svmqp._problem import Problem
from svmqp._programs.setup import check_problem, prepare
from svmqp._solving.attempts import Attempts
from svmqp._solving.options import checked_options
from svmqp._solving.solve import attempts_at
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
    form = prepare(problem, whole_w=w is not None)
    if form.original.lowering:  # the user's multipliers belong to the stated terms
        form = centred(form.stated)
    if form.cones:
        _check_determined(form, w, w0)
    attempts = attempts_at(form, options)
    with np.errstate(all="ignore"):
        beta = attempts.optimum.beta if given is None else _dual_point(form, given / form.weight, attempts)
        if multipliers is not None and form.original.parts and not form.cones:
            model = attempts.optimum.model  # only to see which side of |a| is tight
            residuals = form.terms.target - form.readings(model.products, model.vector, model.u)
            beta = with_multipliers(form, beta, multipliers, residuals)
        # What was not given, and cannot be chosen along a line, is taken from the optimum.
        chosen, u = attempts.engine_form, None
        if len(chosen.costs) > 1 and (w0 is not None or len(chosen.directions) < len(chosen.costs)):
            u = attempts.optimum.model.u.astype(float)
        if w0 is not None:
            u, place = np.zeros(len(form.costs)) if u is None else u, form.columns("w0")
            u[place] = w0 + form.space.gram.offset(form.coefficients(beta)) - form.origin[place]
        candidate = Candidate(with_implied(form, beta), w=w, u=u)
        verdict = attempts.as_given(candidate)
        if form.original.parts and form.block("mu"):
            u = _with_own_slacks(form, verdict.model, attempts.optimum.model)
            verdict = attempts.as_given(replace(candidate, u=u))
        return verdict.certificate


def _with_own_slacks(form: Form, model: PrimalPoint, optimum: PrimalPoint) -> Array:
    """u with the least ξ that the model's margins need, unless a constraint holds the optimum's higher."""
    columns = form.columns("slack")

    def needed(point: PrimalPoint) -> Array:
        residuals = form.terms.target - form.readings(point.products, point.vector, point.u)
        shortfalls = [
            (form.terms.side * residuals)[each.rows] for each in form.blocks if each.residual == "margin"
        ]
        return np.maximum(point.u[columns] + np.max(shortfalls, axis=0), 0)

    u, slack = model.u.astype(float), optimum.u[columns]
    u[columns] = np.maximum(
        needed(model), np.where(slack > needed(optimum) + FEASIBILITY * form.spread, slack, 0)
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


def _dual_point(form: Form, given: Array, attempts: Attempts) -> Array:
    """One β for each term, from one for each row. The other constraints' come from the optimum."""
    count, terms = len(given), form.terms
    beta = attempts.optimum.beta.copy() if form.original.parts else np.zeros(len(terms))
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


def _check_determined(form: Form, w: Array | None, w0: float | None) -> None:
    if w is None and (form.original.parts or not form.regulariser.is_ridge):
        cure = "Pass w too."
        if not form.space.explicit:
            cure = "This kernel has no w to pass, so use the certificate of solve(problem)."
        raise InputError(f"For this problem the dual point does not determine the model. {cure}")
    if w0 is None and form.source.intercept:
        raise InputError("With a loss, penalty or constraint that needs cones, pass w0 too.")
