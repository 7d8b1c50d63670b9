"""The certificate of anyone's answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._arrays import Array, dense
from svmqp._inputs import as_number, as_vector
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import as_given, primal_point
from svmqp._problem import Problem
from svmqp._programs.setup import CVXPY_LOCK, Setup, check_problem, prepare
from svmqp._solving.options import Options, checked_options
from svmqp._solving.solve import best_verdict
from svmqp.errors import InputError
from svmqp.penalties import Ridge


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
        w = as_vector(_flat(w), "w", width, "features")
    if w0 is not None:
        w0 = as_number(np.asarray(w0).item() if np.size(w0) == 1 else w0, "w0")
        if w0 and not problem.intercept:
            raise InputError(f"w0 is {w0:g}, but the problem has no intercept. Leave w0 out.")
    setup = prepare(problem, whole_w=w is not None)
    with np.errstate(all="ignore"):
        candidate = Candidate(np.zeros(len(problem.y)) if given is None else given, w=w, w0=w0)
        if not setup.has_own_bound:
            return _against_solver(setup, candidate, options)
        affine = setup.instance.affine
        if given is None or (affine is not None and multipliers is None):
            optimum = best_verdict(setup, None, None, options)[0]
            candidate = replace(candidate, beta=optimum.beta if given is None else given, nu=optimum.nu)
        if affine is not None and multipliers is not None:
            candidate = replace(candidate, nu=_given_nu(setup, candidate, multipliers, options))
        return as_given(setup.instance, candidate, options.tol).certificate


def _flat(values: Any) -> Any:
    """scikit-learn keeps its coefficients as a single row."""
    values = dense(values)
    return values[0] if getattr(values, "shape", ())[:1] == (1,) and values.ndim == 2 else values


def _given_beta(problem: Problem, alpha: Any, beta: Any) -> Array | None:
    if alpha is None:
        return None if beta is None else as_vector(_flat(beta), "beta", len(problem.y))
    if beta is not None:
        raise InputError("Give alpha or beta, not both: beta is y · alpha.")
    if problem.classes is None:
        raise InputError("alpha belongs to classification. For regression pass the signed beta.")
    return problem.y * as_vector(_flat(alpha), "alpha", len(problem.y))


def _given_nu(setup: Setup, candidate: Candidate, multipliers: Mapping[str, Any], options: Options) -> Array:
    instance, affine = setup.instance, setup.instance.affine
    assert affine is not None
    if candidate.w is None and any(len(part.runs) > 1 for part in affine.parts):
        model = best_verdict(setup, None, None, options)[0].model  # only to see which side of |a| is tight
    else:
        model = primal_point(instance, candidate, precise=False, keep_w0=True)[0]
    return affine.flatten(
        multipliers, affine.excess(model.vector, model.scores, model.w0, instance.slack(model.scores))
    )


def _against_solver(setup: Setup, candidate: Candidate, options: Options) -> Certificate:
    from svmqp._programs.solver_basis import solver_verdict

    if candidate.w is None and (setup.trace is not None or setup.problem.penalty != Ridge()):
        cure = "Pass w too."
        if not setup.instance.space.explicit:
            cure = "This kernel has no w to pass, so use the certificate of solve(problem)."
        raise InputError(f"For this problem the dual point does not determine the model. {cure}")
    if candidate.w0 is None and setup.problem.intercept:
        raise InputError("With a custom loss or penalty, or a constraint that is not affine, pass w0 too.")
    optimum = best_verdict(setup, None, None, options)[0]
    assert optimum.bound is not None
    candidate = replace(candidate, slack=optimum.model.given_slack)
    with CVXPY_LOCK:
        return solver_verdict(setup, candidate, optimum.bound, options.tol, polish=False).certificate
