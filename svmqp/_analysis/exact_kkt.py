"""The KKT conditions of a hinge problem, solved for given roles and then proved, with no rounding."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from svmqp._analysis.rational import as_fraction, as_fractions, common_denominator, shortest_solution
from svmqp._display.monomials import Monomial, monomials
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp.kernels import Polynomial
from svmqp.kernels._standard import orderings


class NotProved(Exception):
    """Its message names the condition that fails."""


class RationalOptimum(NamedTuple):
    alpha: Array
    w0_interval: tuple[Fraction, Fraction]
    objective: Fraction
    products: Array  # f − w₀ on each row


class RationalProblem:
    """A hinge problem with a linear, polynomial or precomputed kernel, with every number a fraction."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        kernel = problem.kernel if isinstance(problem.kernel, Polynomial) else Polynomial(1, coef0=0)
        self.kernel = kernel
        self.gamma = as_fraction(kernel.gamma)
        self.coef0 = as_fraction(kernel.coef0)
        self.X, self.y, self.weights = map(as_fractions, (dense(problem.X), problem.y, problem._weights))
        self.budget = as_fraction(problem.budget or 0)  # a budget of 0 is a hard margin
        self.C = as_fraction(problem.C if problem._kind == "soft" else 0)
        gram = self.X
        if not problem.kernel._is_precomputed:
            # Whole numbers multiply far faster than fractions.
            scale = common_denominator(self.X)
            whole = self.X * scale // 1
            gram = (whole @ whole.T * (self.gamma / scale**2) + self.coef0) ** kernel.degree
        self.Q = gram * np.outer(self.y, self.y)

    def optimum(self, free: Array, bounded: Array) -> RationalOptimum:
        """The shortest α that puts the free rows on the margin, balances the classes, spends the budget."""
        # The columns are the free α, C and w₀, and then come the right sides.
        shares = self.weights[bounded]
        signs = self.y * self.problem.intercept
        margins = np.column_stack([self.Q[:, free], self.Q[:, bounded] @ shares, signs, np.ones_like(signs)])
        balance = [*signs[free], signs[bounded] @ shares, 0, 0]
        if self.budget:
            equations = np.vstack([margins[free], balance, margins[bounded].sum(axis=0)])
            equations[-1, -1] -= self.budget
        else:
            equations = np.vstack([np.append(np.zeros_like(free), [1, 0, self.C]), margins[free], balance])
        unknowns = shortest_solution(equations)
        alpha = 0 * self.y
        alpha[free] = unknowns[:-2]
        alpha[bounded] = unknowns[-2] * shares
        return self._proved(alpha, unknowns[-2])

    def _proved(self, alpha: Array, C: Fraction) -> RationalOptimum:
        """Check dual feasibility, complementary slackness, the budget, and that primal equals dual."""
        y = self.y
        limits = C * self.weights if self.C or self.budget else math.inf
        for row in np.flatnonzero((alpha < 0) | (alpha > limits)):
            raise NotProved(f"α of row {row} leaves its range")
        if self.problem.intercept and y @ alpha:
            raise NotProved("Σαy is not 0")
        in_support = alpha > 0
        margins = self.Q[:, in_support] @ alpha[in_support]
        # Each row bounds w₀: yf ≥ 1 where α is below its limit, and yf ≤ 1 where it is above 0.
        ends = y * (1 - margins)
        fixed = [] if self.problem.intercept else [Fraction(0)]
        low = max([*ends[np.where(y > 0, alpha < limits, in_support)], *fixed])
        high = min([*ends[np.where(y > 0, in_support, alpha < limits)], *fixed])
        if low > high:
            raise NotProved("complementary slackness fails: some row is on the wrong side of its margin")
        slack = np.maximum(0, 1 - margins - y * (low + high) / 2)
        half_norm = alpha @ margins / 2
        if self.budget and slack.sum() > self.budget:
            raise NotProved("the slack exceeds the budget")
        primal = half_norm + self.C * self.weights @ slack
        if primal != alpha.sum() - half_norm - self.budget * C:
            raise NotProved("the primal and dual objectives differ")
        return RationalOptimum(alpha, (low, high), primal, y * margins)

    def coefficients(self, alpha: Array) -> dict[Monomial, Fraction]:
        """The coefficient in f − w₀ of each monomial, in the order of the features."""
        if self.problem.kernel._is_precomputed:
            return {}
        used = np.flatnonzero(alpha)
        beta = (alpha * self.y)[used]
        coefficients = {}
        for columns in monomials(self.kernel, self.X.shape[1]):
            constants = self.kernel.degree - len(columns)
            count = orderings(columns + (-1,) * constants)  # the constant is one more column
            scale = count * self.gamma ** len(columns) * self.coef0**constants
            coefficients[columns] = scale * (beta @ self.X[used][:, columns].prod(axis=1))
        return coefficients
