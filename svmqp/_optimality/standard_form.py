"""The one form that programs, engines, the polish and the certificate all read."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._arrays import Array, soft_threshold
from svmqp._problem import Problem
from svmqp.losses import Logistic


@dataclass(frozen=True, eq=False)
class StandardForm:
    """The dual: maximise `dual_terms(β)` − R*(β) over lower ≤ β ≤ upper, with Σβ = 0 if `intercept`.

    A hard margin has infinite bounds and κ = 0. A row of zero weight has lower = upper = 0.
    """

    y: Array
    lower: Array
    upper: Array
    kappa: Array
    epsilon: float
    intercept: bool
    entropy: bool = False  # the logistic family, where y is ±1 and upper − lower is Cᵢ

    def dual_terms(self, beta: Array) -> Array:
        """Each row's yβ − ε|β| − κβ²/2, or for the logistic family CᵢH(|β|/Cᵢ)."""
        if not self.entropy:
            return self.y * beta - self.epsilon * np.abs(beta) - self.kappa * beta**2 / 2
        costs = self.upper - self.lower
        inside = (beta != 0) & (np.abs(beta) < costs)
        share = np.abs(beta[inside]) / costs[inside]
        terms = np.zeros_like(beta)
        terms[inside] = -costs[inside] * (share * np.log(share) + (1 - share) * np.log1p(-share))
        return terms

    def response(self, scores: Array) -> Array:
        """The β that goes with these scores, for a smooth loss: minus the derivative of Cᵢ·loss."""
        if self.entropy:
            return (self.upper + self.lower) * np.exp(-np.logaddexp(0, self.y * scores))
        excess = soft_threshold(self.y - scores, self.epsilon)
        return np.clip(excess / np.where(self.kappa > 0, self.kappa, np.inf), self.lower, self.upper)

    @property
    def is_smooth(self) -> bool:
        return self.entropy or bool(self.kappa.any())

    def rows(self, rows: Array) -> StandardForm:
        parts = self.y[rows], self.lower[rows], self.upper[rows], self.kappa[rows]
        return StandardForm(*parts, self.epsilon, self.intercept, self.entropy)

    def weighted(self, factor: float | Array) -> StandardForm:
        """The form in which each row counts `factor` times."""
        return replace(self, lower=self.lower * factor, upper=self.upper * factor, kappa=self.kappa / factor)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An unproved answer. Only β is needed: the rest follows from it where a solver does not say better."""

    beta: Array
    w: Array | None = None  # in the explicit features
    coefficients: Array | None = None  # of the kernel expansion, where there are no explicit features
    w0: float | None = None
    nu: Array | None = None  # the multipliers of the affine side constraints
    slack: Array | None = None


def has_standard_form(problem: Problem) -> bool:
    return problem.loss._row is not None or isinstance(problem.loss, Logistic)


def standard_form(problem: Problem) -> StandardForm:
    """The problem's loss, weights and intercept. A slack budget reads as a hard margin until C is known."""
    y, costs, row = problem.y, problem._costs, problem.loss._row
    counted = costs > 0
    limit, kappa = np.zeros(len(y)), np.zeros(len(y))
    limit[counted] = costs[counted] * (1.0 if row is None else row.slope)
    if row is not None:
        kappa[counted] = row.curvature / costs[counted]
    if problem.classes is None:
        lower, upper = -limit, limit
    else:
        lower, upper = np.where(y < 0, -limit, 0.0), np.where(y > 0, limit, 0.0)
    epsilon = 0.0 if row is None else row.epsilon
    return StandardForm(y, lower, upper, kappa, epsilon, problem.intercept, entropy=row is None)
