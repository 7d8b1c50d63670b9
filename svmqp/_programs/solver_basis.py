"""The certificate where we have no lower bound of our own: the objective and feasibility are still ours."""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from svmqp._arrays import EPS, Array
from svmqp._optimality import certificate as exact
from svmqp._optimality.certificate import Certificate, PrimalPoint
from svmqp._optimality.standard_form import Candidate, has_standard_form
from svmqp._optimality.verdict import SolverBound, Verdict, model_vector
from svmqp._programs.custom import of_norm, total_loss
from svmqp._programs.setup import Setup
from svmqp._programs.side_constraints import flat, own_variables
from svmqp._programs.solvers import Run
from svmqp._programs.statement import Statement
from svmqp.penalties import OfNorm

_NEGLIGIBLE = 1e-6


def solver_bound(statement: Statement, run: Run) -> SolverBound:
    helpers = own_variables(statement.stated, list(statement.variables.values()))
    unit = statement.units.objective
    return SolverBound(
        unit * run.bound, unit * run.doubt, [helper.value for helper in helpers], statement.parts
    )


def solver_verdict(
    setup: Setup, candidate: Candidate, bound: SolverBound, tol: float, *, polish: bool
) -> Verdict:
    instance = setup.instance
    vector = model_vector(instance, candidate)
    if polish and (at_zero := _if_zero_costs_nothing(setup, candidate, vector, bound, tol)):
        return at_zero
    if polish and setup.problem.penalty._l1:
        sizes = np.abs(vector) * instance.space.feature_sizes
        sparse = np.where(sizes <= 1e-8 * max(sizes.max(), 1e-3 * instance.target_size), 0.0, vector)
        verdict = _verdict(setup, candidate, sparse, bound, tol, polish)
        if verdict.certificate.ok:
            return verdict
    return _verdict(setup, candidate, vector, bound, tol, polish)


def _if_zero_costs_nothing(
    setup: Setup, candidate: Candidate, vector: Array, bound: SolverBound, tol: float
) -> Verdict | None:
    """No solver has a small relative gap at an optimum of 0, but a built-in objective is never below R(0)."""
    problem = setup.problem
    if not has_standard_form(problem):
        return None
    least = float(of_norm(problem, cp.Constant(0.0)).value) if isinstance(problem.penalty, OfNorm) else 0.0
    if bound.value - bound.doubt > least + _NEGLIGIBLE * setup.instance.target_size:
        return None
    nu = None if candidate.nu is None else np.zeros_like(candidate.nu)
    idle = replace(candidate, beta=np.zeros_like(candidate.beta), nu=nu)
    for trial in np.zeros_like(vector), vector:
        verdict = _verdict(setup, idle, trial, replace(bound, value=least, doubt=0.0), tol, polish=True)
        if verdict.certificate.ok:
            return verdict
    return None


def _verdict(
    setup: Setup, candidate: Candidate, vector: Array, bound: SolverBound, tol: float, polish: bool
) -> Verdict:
    space, w0 = setup.instance.space, candidate.w0 or 0.0
    products, error = space.scores(vector, precise=space.is_small or not space.explicit)
    model = PrimalPoint(vector, w0, products, error, candidate.slack)
    beta = _settled(setup, candidate.beta, model) if polish else candidate.beta
    return Verdict(model, (w0, w0), beta, candidate.nu, _certificate(setup, model, bound, tol), bound)


def _certificate(setup: Setup, model: PrimalPoint, bound: SolverBound, tol: float) -> Certificate:
    instance, problem = setup.instance, setup.problem
    scores = model.scores.astype(float)
    slack = instance.slack(scores, model.given_slack)
    with np.errstate(all="ignore"):
        if isinstance(problem.penalty, OfNorm):
            norm = math.sqrt(instance.space.squared_norm(model.vector, model.products))
            primal = float(of_norm(problem, cp.Constant(norm)).value)
        else:
            primal = float(exact.penalty_value(instance, model))
        floor = EPS
        if not has_standard_form(problem):
            primal += float(total_loss(problem, cp.Constant(scores[: instance.rows])).value)
            at_zero = abs(float(total_loss(problem, cp.Constant(np.zeros(instance.rows))).value))
            floor *= at_zero if math.isfinite(at_zero) else 1.0
        else:
            floor = exact.objective_floor(instance)
            if problem._kind == "soft":
                primal += float(
                    problem._costs @ exact.loss_values(instance, scores, slack, model.given_slack)
                )
        residuals = exact.margin_residuals(instance, slack) | _violations(setup, model, slack, bound)
    difference, scale = abs(primal - bound.value), max(abs(primal), floor)
    return exact.assemble(primal, bound.value, difference, bound.doubt, scale, residuals, tol, "solver")


def _violations(setup: Setup, model: PrimalPoint, slack: Array, bound: SolverBound) -> dict[str, float]:
    """Put the model into the traced constraints."""
    trace, scores = setup.trace, model.scores.astype(float)
    if trace is None:
        return {}
    ends = np.cumsum([setup.instance.rows, *(variable.size for variable in trace.point_scores)])
    training, *others = np.split(scores, ends)[:-1]
    values = {"w": model.vector, "w0": model.w0, "slack": slack, "scores": training}
    for name, variable in trace.used.items():
        variable.save_value(np.asarray(values[name]))
    for variable, value in zip(trace.point_scores + trace.helpers, others + bound.helper_values, strict=True):
        variable.save_value(value)
    w_size, score_size = exact.constraint_sizes(setup.instance, model)
    residuals: dict[str, float] = {}
    for item in trace.stated:
        for constraint in item.lowered:
            sizes = [w_size if variable.name() == "w" else score_size for variable in constraint.variables()]
            sizes += [np.abs(flat(side.value)).max() for side in constraint.args]
            violation = float(np.nan_to_num(np.max(constraint.violation()) / (max(sizes) or 1.0), nan=np.inf))
            key = f"constraint {item.name}"
            residuals[key] = max(residuals.get(key, 0.0), violation)
    return residuals


def _settled(setup: Setup, beta: Array, model: PrimalPoint) -> Array:
    """Exact zeros and bounds in β, wherever complementary slackness clearly demands them."""
    instance, row = setup.instance, setup.problem.loss._row
    beta = np.where(setup.problem._weights > 0, beta, 0.0)
    if row is None:
        is_noise = np.abs(beta) <= 1e-9 * np.abs(beta).max()
        return beta if has_standard_form(setup.problem) else np.where(is_noise, 0.0, beta)
    form, scores = instance.form, model.scores[: instance.rows].astype(float)
    side = np.sign(form.y - scores) if setup.problem.classes is None else form.y
    need, slack = side * (form.y - scores) - row.epsilon, instance.slack(scores, model.given_slack)
    clear = _NEGLIGIBLE * (np.ptp(form.y) or instance.target_size)
    if not setup.uses("slack"):
        beta = np.clip(beta, form.lower, form.upper)
        limit = np.where(side > 0, form.upper, form.lower)
        beta = np.where((need > clear) & np.isfinite(limit) & (form.kappa == 0), limit, beta)
    return np.where(
        (need < slack - clear) | ((side * beta < 0) & (setup.problem.classes is not None)), 0.0, beta
    )
