"""The answer: the same type and the same fields, whoever computed it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._arrays import Array, frozen, row_blocks
from svmqp._display.objects import SolutionDisplay
from svmqp._model import Expansion, Model, Proof, Weights
from svmqp._optimality.affine import by_name
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.dual_bound import DualPoint, budget_price, widened_form
from svmqp._optimality.instance import Instance
from svmqp._optimality.standard_form import has_standard_form
from svmqp._optimality.verdict import Verdict
from svmqp._problem import Problem
from svmqp._solving.route import Route
from svmqp.errors import InputError
from svmqp.kernels._base import FEATURE_ENTRY_LIMIT
from svmqp.losses import Logistic


class _NoSuchField(InputError, AttributeError):
    """Also an AttributeError, so that hasattr and notebook inspectors can ask."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(SolutionDisplay):
    """A solved problem.

    `beta` is the signed dual variable, one a row. `support` holds the rows where it is not zero: `bounded`
    where it is at its limit Cᵢ, and `free` otherwise. `slack` is ξ, or for a loss with no slack, the hinge
    or absolute error. `margin` is 1/‖w‖. `w0_interval` holds every equally good intercept, and `w0` is its
    midpoint. `C` is the problem's own, the multiplier of a slack budget, or ∞ for a hard margin.
    """

    problem: Problem
    model: Model
    certificate: Certificate
    route: Route
    beta: Array
    slack: Array
    w0: float
    w0_interval: tuple[float, float]
    support: Array
    free: Array
    bounded: Array
    margin: float
    C: float
    multipliers: dict[str, Any]
    _scores: Array  # f on the training rows
    _limits: Array  # the largest |β| that each row may have

    @property
    def objective(self) -> float:
        return self.certificate.primal

    @property
    def alpha(self) -> Array:
        """The multipliers of the margin constraints, yβ."""
        if self.problem.classes is None:
            raise _NoSuchField("alpha belongs to classification. For regression use beta, which is signed.")
        return self.problem.y * self.beta + 0.0

    @property
    def mu(self) -> Array:
        """The multipliers of ξ ≥ 0: Cᵢ − |β|, or 0 where the loss puts no limit on β."""
        return np.where(np.isfinite(self._limits), self._limits - np.abs(self.beta), 0.0)

    @property
    def w(self) -> Array:
        """The weights, in the kernel's explicit features."""
        terms, kernel = self.model._terms, self.model.kernel
        if isinstance(terms, Weights):
            if terms.columns is None:
                return terms.w[:, 0].copy()
            if (width := self.problem.X.shape[1]) > FEATURE_ENTRY_LIMIT:
                raise _NoSuchField(
                    f"w would have {width:,} entries, more than the limit of {FEATURE_ENTRY_LIMIT:,}. Drop "
                    "the empty columns of X, or use decision_function."
                )
            w = np.zeros(width)
            w[terms.columns] = terms.w[:, 0]
            return w
        try:
            w = np.zeros(kernel._checked_features(self.problem.X[:1]).shape[1])
        except InputError as error:
            raise _NoSuchField(str(error)) from None
        for rows in row_blocks(terms.centres.shape[0], len(w), 1 << 24):
            w += terms.coefficients[rows, 0] @ kernel._checked_features(terms.centres[rows])
        return w

    def predict(self, X: Any) -> Array:
        """The user's labels, or for regression f(x)."""
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row."""
        return self.model.decision_function(X)


def solution_of(instance: Instance, verdict: Verdict, route: Route) -> Solution:
    problem, point, beta = instance.problem, verdict.model, verdict.beta + 0.0
    C, priced = problem.C, instance
    if problem.budget is not None:
        C = budget_price(instance, DualPoint(beta, verdict.nu, {}))
        priced = instance.at(C)
    limits = np.full(len(beta), np.inf)
    if has_standard_form(problem):
        form = widened_form(priced, verdict.nu)
        limits = np.maximum(form.upper, -form.lower)
    in_support = (beta != 0) & (problem._weights > 0)
    at_limit = in_support & (np.abs(beta) >= limits)
    squared_norm = float(instance.space.squared_norm(point.vector, point.products))
    named = verdict.bound or instance.affine
    return Solution(
        problem=problem,
        model=_model(instance, verdict),
        certificate=verdict.certificate,
        route=route,
        beta=frozen(beta),
        slack=frozen(_slack(instance, verdict)),
        w0=point.w0,
        w0_interval=verdict.w0_interval,
        support=frozen(np.flatnonzero(in_support)),
        free=frozen(np.flatnonzero(in_support & ~at_limit)),
        bounded=frozen(np.flatnonzero(at_limit)),
        margin=1 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf,
        C=C,
        multipliers=by_name(named.parts, verdict.nu + 0.0) if named and verdict.nu is not None else {},
        _scores=frozen(point.scores[: len(beta)].astype(float)),
        _limits=frozen(limits),
    )


def _slack(instance: Instance, verdict: Verdict) -> Array:
    """ξ, exactly zero on the rows that miss their margin by round-off alone."""
    point = verdict.model
    slack = instance.slack(point.scores, point.given_slack).astype(float)
    noise = 8 * point.error[: len(slack)] + 1e-14 * max(instance.target_size, abs(point.w0))
    return np.where(slack <= noise, 0.0, slack) if verdict.certificate.ok else slack


def _model(instance: Instance, verdict: Verdict) -> Model:
    problem, space, certificate = instance.problem, instance.space, verdict.certificate

    def expansion(coefficients: Array) -> Expansion:
        used = np.flatnonzero(coefficients)
        return Expansion(problem.kernel._centres(space.gram.points, used), coefficients[used, None])

    vector, for_export = verdict.model.vector, None
    is_mapped = space.explicit and space.features is not space.gram.points and space.columns is None
    if is_mapped and certificate.basis == "independent" and not problem.penalty._l1:
        is_in_span = instance.affine is None or instance.affine.on_w is None
        for_export = expansion(instance.dual_coefficients(verdict.beta, verdict.nu)) if is_in_span else None
    return Model(
        kernel=problem.kernel,
        classes=problem.classes,
        n_features=problem.X.shape[1] if problem.X.ndim == 2 else None,
        feature_names=problem.feature_names,
        _terms=Weights(vector[:, None], space.columns) if space.explicit else expansion(vector),
        _expansion=for_export,
        _origin=problem._origin,
        _intercepts=np.array([verdict.model.w0]),
        _is_logistic=isinstance(problem.loss, Logistic),
        _proofs=(
            Proof(certificate.primal, certificate.dual, certificate.gap, certificate.ok, certificate.basis),
        ),
    )
