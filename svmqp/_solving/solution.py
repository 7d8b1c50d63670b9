"""The answer: the same type and the same fields, whoever computed it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp._display.objects import SolutionDisplay
from svmqp._form.form import Form
from svmqp._form.multipliers import by_name
from svmqp._linalg.arrays import Array, frozen
from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.equalities import UNBALANCED
from svmqp._optimality.verdict import Verdict
from svmqp._problem import Problem
from svmqp._solving.predictor import model_of, weights_of
from svmqp._solving.roles import roles_of, slack_of
from svmqp._solving.route import Route
from svmqp._solving.start import start_of
from svmqp._stored import Stored
from svmqp.errors import InputError
from svmqp.kernels._base import FEATURE_ENTRY_LIMIT


class _NoSuchField(Stored, InputError, AttributeError, kind="_NoSuchField"):
    """Also an AttributeError, so that hasattr and notebook inspectors can ask."""

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.args


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Stored, SolutionDisplay, kind="Solution"):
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
    _limits: Array  # the largest |β| that each row may have, or NaN where a cone hides it
    _mu: Array
    _free: dict[str, float]  # the scalar free variables, by name
    _start: dict[str, Any] | None  # None for a row form, where β says it all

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
        """The multipliers of ξ ≥ 0. For the hinge they are Cᵢ − α, and under a loss that is a cone, NaN."""
        return self._mu.copy()

    @property
    def rho(self) -> float:
        """The margin that `nu_margin` chose for yf, or that `one_class` chose for ⟨w, φ(x)⟩."""
        if self.problem._kind == "one_class":
            return -self.w0
        if "rho" not in self._free:
            raise _NoSuchField("rho belongs to nu_margin and one_class. Elsewhere the margin of yf is 1.")
        return self._level

    @property
    def epsilon(self) -> float:
        """Half the width of the tube: the one that `nu_regression` chose, or the loss's own."""
        if self.problem.classes is not None or self.problem.loss._row is None:
            raise _NoSuchField("epsilon belongs to regression with a built-in loss, such as nu_regression.")
        return self._free.get("epsilon", self.problem.loss._row.epsilon)

    @property
    def _level(self) -> float:
        """The value of yf on the margin."""
        return self._free.get("rho", self.problem._level)

    @property
    def w(self) -> Array:
        """The weights, in the kernel's explicit features."""
        try:
            width = self.model.kernel._checked_features(self.problem.X[:1]).shape[1]
        except InputError as error:
            raise _NoSuchField(str(error)) from None
        if width > FEATURE_ENTRY_LIMIT:
            raise _NoSuchField(
                f"w would have {width:,} entries, more than the limit of {FEATURE_ENTRY_LIMIT:,}. Drop "
                "the empty columns of X, or use decision_function."
            )
        return weights_of(self.model, width)[:, 0]

    def predict(self, X: Any) -> Array:
        """The user's labels, or for regression f(x)."""
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row."""
        return self.model.decision_function(X)


def solution_of(form: Form, verdict: Verdict, route: Route) -> Solution:
    problem, point = form.source, verdict.model
    stated = form.stated
    beta = verdict.beta
    unknowns = form.unknowns(point)
    least_slack = 0.0
    if lowering := form.lowering:
        beta = lowering.stated_beta(beta, point.vector)
        unknowns = lowering.stated_unknowns(unknowns)
        if lowering.trace.reads_slack:
            least_slack = unknowns.u[stated.columns("slack")]
    free = {each.name: float(unknowns.u[each.columns][0]) + 0.0 for each in stated.free if not each.shape}
    if problem._is_centred and abs(point.vector.sum()) > UNBALANCED * np.abs(point.vector).sum():
        # A centred matrix ignores a constant in the coefficients, and the user's own does not.
        verdict = replace(verdict, model=(point := replace(point, vector=point.vector - point.vector.mean())))
    offset = form.space.gram.offset(point.vector)
    w0 = free.get("w0", 0.0) - offset
    interval = (form.origin + verdict.ends)[:, form.columns("w0")].sum(axis=1) - offset + 0.0
    level = free.get("rho", problem._level)
    length = float(form.length(point))
    return Solution(
        problem=problem,
        model=model_of(form, verdict, w0),
        certificate=verdict.certificate,
        route=route,
        slack=frozen(slack_of(form, verdict, level, free.get("epsilon"), least_slack)),
        w0=w0,
        w0_interval=tuple(interval.tolist()),
        margin=free.get("rho", 1.0) / length if length > 0 else math.inf,
        C=beta[limit].item() if (limit := stated.rows_by_name.get("C")) else problem.C,
        multipliers=by_name(stated, beta),
        _scores=frozen((point.products[: len(problem.y)] + (w0 + offset)).astype(float)),
        _free=free,
        _start=None if form.rows else start_of(form, verdict),
        **roles_of(replace(stated, terms=stated.terms.weighted(stated.weight)), stated.weight * beta),
    )
