"""The dual: maximise Σ dual terms − R*(β) over a box, with Σβ = 0 where there is an intercept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.standard_form import Candidate
from svmqp._programs.setup import Setup
from svmqp._programs.statement import Statement
from svmqp._programs.units import Units, times


def dual(setup: Setup, units: Units, *, factored: bool = False) -> Statement:
    """In α ≥ 0 for classification, and in the signed β for regression. Cone solvers need it `factored`."""
    problem = setup.problem
    name, signs = ("beta", np.ones(len(problem.y))) if problem.classes is None else ("alpha", problem.y)
    alpha = cp.Variable(len(signs), name=name)
    variables = {name: alpha}

    gain, constraints = _gain_and_box(setup, alpha, units)
    if problem.budget is not None:
        C = variables["C"] = cp.Variable(name="C")
        gain = gain - problem.budget * C
        constraints.append(alpha <= C)
    if problem.intercept:
        balance = signs @ alpha == 0
        constraints.append(balance)
    if problem.penalty._l1:
        conjugate, ball, read_w = _l1_conjugate(setup, cp.multiply(signs, alpha), units)
        constraints, over = constraints + ball, "the features"
    else:
        conjugate, read_w = _half_squared_norm(setup, alpha, signs, units, factored), lambda: None
        over = "a factor of the Gram matrix" if factored else "the Gram matrix"

    def read() -> Candidate:
        w0 = units.origin + units.score * float(balance.dual_value) if problem.intercept else 0.0
        beta = units.beta * signs * alpha.value
        if factored and problem.intercept and not problem.penalty._l1:
            L = setup.instance.space.gram.factor.L
            w0 -= float(L.mean(axis=0) @ (beta @ _centred(L)))
        return Candidate(beta, w=read_w(), w0=w0)

    return Statement(cp.Problem(cp.Maximize(gain - conjugate), constraints), variables, read, units, over)


def _gain_and_box(setup: Setup, alpha: Any, units: Units) -> tuple[Any, list[Any]]:
    form, is_signed = setup.instance.form, setup.problem.classes is None
    limit = np.maximum(form.upper, -form.lower) / units.beta
    finite = np.flatnonzero(np.isfinite(limit))
    boxed = alpha if len(finite) == len(limit) else alpha[finite] if len(finite) else None
    box = [] if is_signed else [alpha >= 0]
    if boxed is not None:
        box += [boxed <= limit[finite], boxed >= -limit[finite]] if is_signed else [boxed <= limit[finite]]
    if form.entropy:
        counted = np.flatnonzero(limit)
        share = cp.multiply(1 / limit[counted], alpha[counted])
        return limit[counted] @ (cp.entr(share) + cp.entr(1 - share)), box
    gain = ((form.y - units.origin) / units.score) @ alpha if is_signed else cp.sum(alpha)
    if form.epsilon:
        gain = gain - form.epsilon / units.score * cp.norm1(alpha)
    if form.kappa.any():
        gain = gain - cp.sum_squares(cp.multiply(np.sqrt(form.kappa * units.beta / units.score), alpha)) / 2
    return gain, box


def _half_squared_norm(setup: Setup, alpha: Any, signs: Array, units: Units, factored: bool) -> Any:
    """½αᵀQα, with Q = diag(y) G diag(y)."""
    gram, scale = setup.instance.space.gram, units.beta / units.score
    if not factored:
        Q = gram.psd_matrix * signs * (scale * signs[:, None])
        return cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    L = _centred(gram.factor.L) if setup.problem.intercept else gram.factor.L
    return cp.sum_squares((np.sqrt(scale) * signs * L.T) @ alpha) / 2 if L.size else 0.0


def _centred(L: Array) -> Array:
    """Where Σβ = 0 this changes only the intercept, and is far better conditioned."""
    return L - L.mean(axis=0)


def _l1_conjugate(setup: Setup, beta: Any, units: Units) -> tuple[Any, list[Any], Callable[[], Array | None]]:
    """For the lasso, ‖Φᵀβ‖∞ ≤ 1. The elastic net may leave the ball of radius r, at a quadratic cost."""
    l1, features = setup.problem.penalty._l1, setup.instance.space.features
    pull = times(units.beta, features).T @ beta
    cost = 0.0
    if l1 < 1:
        outside = cp.Variable(features.shape[1], name="outside")
        pull, cost = pull - np.sqrt((1 - l1) * units.objective) * outside, cp.sum_squares(outside) / 2
    above, below = pull <= l1, -pull <= l1
    return cost, [above, below], lambda: units.objective * (above.dual_value - below.dual_value)
