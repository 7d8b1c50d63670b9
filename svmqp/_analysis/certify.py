"""The certificate and the solution of anyone's answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from svmqp._analysis.answers import in_features, one_row
from svmqp._analysis.slips import broken_conditions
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
from svmqp._solving.outcome import warn
from svmqp._solving.route import Route
from svmqp._solving.solution import Solution, solution_of
from svmqp.errors import InputError

_ROUNDING = 1e-4  # of the largest α: about what a solver leaves at its default tolerance
_POOR_GAP = 1e-2


def certify(
    problem: Problem,
    *,
    alpha: Any = None,
    beta: Any = None,
    w: Any = None,
    w0: float | None = None,
    multipliers: Mapping[str, Any] | None = None,
    tol: float = 1e-9,
    coefficients: Any = None,
) -> Certificate:
    """Judge an answer: a dual point as `alpha` or the signed `beta` (one a row), a model, or both.

    The model is `w`, or the `coefficients` a of w = Σaᵢφ(xᵢ), or else the one that the dual point implies.
    Without `w0` it gets the best intercept. Given no dual point, or no `multipliers` for side constraints,
    it solves for them.
    """
    return _judged(problem, alpha, beta, coefficients, w0, w, multipliers, tol)[1].certificate


def recover(
    problem: Problem,
    *,
    alpha: Any = None,
    beta: Any = None,
    coefficients: Any = None,
    w0: float | None = None,
) -> Solution:
    """The `Solution` that anyone's answer gives: w, the best w₀, predictions, and its true certificate.

    The arguments are those of `certify`. The model is not solved for or polished. If the dual point is not
    feasible, a warning names the conditions that it breaks.
    """
    form, verdict = _judged(problem, alpha, beta, coefficients, w0)
    if (given := _given_beta(problem, alpha, beta)) is not None:
        given = given if problem.classes is None else given * problem.y
        if notes := " ".join(broken_conditions(problem, given, _ROUNDING * np.abs(given).max())):
            warn(f"This dual point is not feasible. {notes}")
    route = Route("dual" if coefficients is None else "representer", "given", "it was recovered", (), 0.0)
    with np.errstate(all="ignore"):
        return solution_of(form, verdict, route)


def _judged(
    problem: Problem,
    alpha: Any,
    beta: Any,
    coefficients: Any,
    w0: Any,
    w: Any = None,
    multipliers: Mapping[str, Any] | None = None,
    tol: float = 1e-9,
) -> tuple[Form, Verdict]:
    check_problem(problem)
    options = checked_options(tol)
    given = _given_beta(problem, alpha, beta)
    has_model = w is not None or coefficients is not None
    if not has_model and given is None:
        raise InputError("This needs an answer. Pass alpha (or beta), coefficients, or to certify, w.")
    if w is not None and coefficients is not None:
        raise InputError("Give w or coefficients, not both: w is Σ coefficients · φ(x).")
    if multipliers and not problem._constraints:
        raise InputError("The problem has no side constraints, so leave multipliers out.")
    if w is not None:
        width = problem.kernel._checked_features(problem.X[:1]).shape[1]
        w = as_vector(one_row(in_features(w)), "w", width, "features")
    if w0 is not None:
        w0 = as_number(np.asarray(w0).item() if np.size(w0) == 1 else w0, "w0")
        if w0 and not problem.intercept:
            raise InputError(f"w0 is {w0:g}, but the problem has no intercept. Leave w0 out.")
    # The user's multipliers belong to the terms of the unfolded form.
    form = prepare(problem, whole_w=w is not None, unfolded=True)
    if coefficients is not None:
        a = as_vector(one_row(coefficients), "coefficients", len(problem.y))
        a = np.pad(a, (0, form.space.gram.size - len(a)))  # a constraint may read f at other points
        w = form.space.vector_of(a, None)
    if not has_model and (form.norms or not np.all(form.regulariser.ridge)):
        raise InputError(
            "Under the lasso, or a norm that is not squared, the dual point does not determine w. "
            f"Pass {'w' if form.space.explicit else 'coefficients'} too, to certify."
        )

    @cache
    def optimum() -> Verdict:
        return best_answer(form, options)[0]

    with np.errstate(all="ignore"):
        point = optimum().beta if given is None else _dual_point(form, given / form.weight, optimum)
        if multipliers is not None and form.parts:
            model = optimum().model  # only to see which side of |a| is tight
            residuals = form.terms.target - form.readings(model.products, model.vector, model.u)
            point = with_multipliers(form, point, multipliers, residuals)
        candidate = Candidate(with_implied(form, point), w)
        if w0 is not None:
            w0 += form.space.gram.offset(form.coefficients(point) if coefficients is None else a)
            w0 -= form.origin[form.columns("w0")].sum()
        verdict = as_given(form, replace(candidate, u=_free_variables(form, candidate, w0, options)), tol)
    if beta is not None and not has_model and verdict.certificate.gap > _POOR_GAP:
        least = optimum().certificate.primal
        if abs(verdict.certificate.primal - least) < _ROUNDING * abs(least):
            warn(
                "beta gives a nearly optimal model, but it is a poor dual point, so the gap is large. If it "
                "is the answer of a representer program, pass it as coefficients."
            )
    return form, verdict


def _free_variables(form: Form, candidate: Candidate, w0: float | None, options: Options) -> Array | None:
    """The best ones for this w, and w₀ if that is given. None where one line search finds them."""
    chosen = form.soft_margin or form
    u = np.zeros_like(form.costs)
    is_open = np.ones(len(u), bool)
    if w0 is not None:
        intercept = form.columns("w0")
        u[intercept] = w0
        is_open[intercept] = False
    elif len(chosen.directions) == len(chosen.costs) <= 1:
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
    terms = form.terms
    beta = optimum().beta.copy() if form.lowering else form.zero.beta
    blocks = [block.rows for block in form.blocks if block.rows.stop <= form.samples]
    if any(rows.stop - rows.start != len(given) for rows in blocks):
        raise InputError(
            "Under this loss one multiplier a row does not determine the dual point. Pass only w."
        )
    # From the last block back, but linear costs first, since their multipliers are fixed.
    for rows in sorted(blocks, key=lambda rows: (terms.lower == terms.upper)[rows].all())[::-1]:
        beta[rows] = given.clip(terms.lower[rows], terms.upper[rows])
        given = given - beta[rows]
    for rows in blocks[:1]:  # which keeps whatever is out of range, so that it shows
        beta[rows] += given
    return beta
