"""The KKT conditions of a hinge problem, solved for given roles and then proved, with no rounding."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from svmqp._analysis.rational import as_fraction, as_fractions, has_null_direction, null_basis, solve_near
from svmqp._display.monomials import Monomial, monomials
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp.kernels import Polynomial

_ZERO, _ONE = Fraction(0), Fraction(1)
_WORTH_OF_EVENNESS = (
    6  # rows that are alike get equal α, unless that makes denominators this many times larger
)


class NotProved(Exception):
    """Its message names the condition that fails."""


@dataclass(frozen=True, eq=False)
class RationalOptimum:
    alpha: Array
    C: Fraction | None  # None for a hard margin
    w0_interval: tuple[Fraction, Fraction]
    objective: Fraction
    excess: Array  # yf − 1, at the middle of the interval


class RationalProblem:
    """A hinge problem with a linear, polynomial or precomputed kernel, with every number a fraction."""

    def __init__(self, problem: Problem) -> None:
        kernel = problem.kernel if isinstance(problem.kernel, Polynomial) else Polynomial(1, coef0=0)
        self.kernel = problem.kernel
        self.degree, self.gamma, self.coef0 = (
            kernel.degree,
            as_fraction(kernel.gamma),
            as_fraction(kernel.coef0),
        )
        self.X, self.y = as_fractions(dense(problem.X)), as_fractions(problem.y)
        self.weights, self.intercept = as_fractions(problem._weights), problem.intercept
        self.C = as_fraction(problem.C) if problem._kind == "soft" else None
        self.budget = (
            as_fraction(problem.budget) if problem.budget else None
        )  # a budget of 0 is a hard margin
        gram = self.X
        if not self.kernel._is_precomputed:
            # Whole numbers multiply far faster than fractions.
            scale = math.lcm(*(value.denominator for value in self.X.ravel()))
            whole = np.frompyfunc(int, 1, 1)(self.X * scale)
            gram = (whole @ whole.T * (self.gamma / scale**2) + self.coef0) ** self.degree
        self.Q = gram * np.outer(self.y, self.y)

    def solve(
        self, free: Array, bounded: Array, guess: Array, C_guess: float
    ) -> tuple[Array, Fraction | None]:
        """The α and C that put the free rows on the margin, balance the classes, and spend the budget."""
        # α is `spread` times the unknowns: the free α, then C. The last unknown is w₀.
        spread = np.full((len(self.y), len(free) + 2), _ZERO)
        spread[free, np.arange(len(free))], spread[bounded, -2] = _ONE, self.weights[bounded]
        margins = np.column_stack(
            [self.Q[:, free], self.Q[:, bounded] @ self.weights[bounded], self.y * self.intercept]
        )
        equations = [(margins[row], _ONE) for row in free]
        if self.intercept:
            equations.append((self.y @ spread, _ZERO))
        if self.budget is not None:
            equations.append((margins[bounded].sum(axis=0), len(bounded) - self.budget))
        else:
            equations.insert(0, (np.array([_ZERO] * len(free) + [_ONE, _ZERO]), self.C or _ZERO))
        rounded = [
            as_fraction(float(f"{value:.12g}")) for value in (*guess[free], C_guess if self.budget else 0, 0)
        ]
        matrix, right = zip(*equations, strict=True)
        unknowns = solve_near(np.array(matrix), np.array(right), np.array(rounded))
        return spread @ unknowns, self.C if self.budget is None else unknowns[-2]

    def prove(self, alpha: Array, C: Fraction | None) -> RationalOptimum:
        """Check dual feasibility, complementary slackness, the budget, and that primal equals dual."""
        limits = np.full(len(alpha), math.inf) if C is None else C * self.weights
        if len(outside := np.flatnonzero((alpha < 0) | (alpha > limits))):
            raise NotProved(f"α of row {outside[0]} leaves its range")
        if self.intercept and self.y @ alpha != 0:
            raise NotProved("Σαy is not 0")
        used = np.flatnonzero(alpha)
        margins = self.Q[:, used] @ alpha[used] + _ZERO
        low, high = self._intercepts(margins, alpha < limits, alpha > 0)
        excess = margins + self.y * (low + high) / 2 - 1
        slack, half_norm = -excess * (excess < 0), alpha @ margins / 2
        primal, dual = half_norm, alpha.sum() - half_norm
        if self.C is not None:
            primal += limits @ slack
        elif self.budget is not None and C is not None:
            dual -= self.budget * C
            if slack.sum() > self.budget:
                raise NotProved("the slack exceeds the budget")
        if primal != dual:
            raise NotProved("the primal and dual objectives differ")
        return RationalOptimum(alpha, C, (low, high), primal, excess)

    def _intercepts(self, margins: Array, at_least: Array, at_most: Array) -> tuple[Fraction, Fraction]:
        """Every w₀ that gives yf ≥ 1 on the rows `at_least`, and yf ≤ 1 on the rows `at_most`."""
        on_margin, positive = self.y * (1 - margins), self.y > 0
        fixed = [] if self.intercept else [_ZERO]
        low = max([*on_margin[np.where(positive, at_least, at_most)], *fixed])
        high = min([*on_margin[np.where(positive, at_most, at_least)], *fixed])
        if low > high:
            raise NotProved("complementary slackness fails: some row is on the wrong side of its margin")
        return low, high

    def alpha_is_unique(self, optimum: RationalOptimum) -> bool:
        """α can move only on the margin, inwards from a bound, and where w and Σαy stay as they are."""
        alpha, tight = optimum.alpha, (optimum.excess == 0) & (self.weights > 0)
        at_limit = np.zeros(len(alpha), bool) if optimum.C is None else alpha == optimum.C * self.weights
        # Q is positive semidefinite, so its rows for the entries that may move are equations enough.
        effects = np.vstack([self.Q[tight | (at_limit & (self.budget is not None))], self.y * self.intercept])
        unsigned = effects[:, tight & (alpha > 0) & ~at_limit]
        if self.budget is not None:  # C may move too, and the bounded rows with it
            unsigned = np.column_stack([unsigned, effects[:, at_limit].sum(axis=1)])
        inwards = np.hstack([effects[:, tight & (alpha == 0)], -effects[:, tight & at_limit]])
        return not has_null_direction(unsigned, inwards)

    def simplest(self, optimum: RationalOptimum) -> RationalOptimum:
        """An optimal α that owes none of its digits to the solver."""
        even, corner = (self._settled(optimum, evenly=evenly) for evenly in (True, False))
        sizes = [math.lcm(*(value.denominator for value in alpha)) for alpha, _ in (even, corner)]
        return self.prove(*(even if sizes[0] <= _WORTH_OF_EVENNESS * sizes[1] else corner))

    def _settled(self, optimum: RationalOptimum, *, evenly: bool) -> tuple[Array, Fraction | None]:
        """Move among the optimal α, to the shortest or else to a corner. A row stays on a bound it meets."""
        alpha, C = optimum.alpha, optimum.C
        while True:
            limits = np.full(len(alpha), math.inf) if C is None else C * self.weights
            free, bounded = np.flatnonzero((alpha > 0) & (alpha < limits)), (alpha == limits) * self.weights
            # A column for each free α, and one for a budget's C. The last row is C.
            spread = np.full((len(alpha) + 1, len(free) + (self.budget is not None)), _ZERO)
            spread[free, np.arange(len(free))] = _ONE
            if self.budget is not None:
                spread[:, -1] = [*bounded, _ONE]
            used = np.flatnonzero(alpha)
            effects = np.vstack([self.Q[np.ix_(used, used)], self.y[used] * self.intercept])
            if not spread.shape[1] or not (ways := null_basis(effects @ spread[used])).shape[1]:
                return alpha, C
            moves = spread @ ways
            if evenly:
                step = moves @ solve_near(
                    moves[used].T @ moves[used], -alpha[used] @ moves[used], 0 * moves[0]
                )
            else:
                step = -moves[:, 0]
            gaps = [(alpha[row], -step[row]) for row in used]
            if C is not None:
                gaps += [(limits[row] - alpha[row], step[row] - step[-1] * self.weights[row]) for row in free]
            length = min([gap / rate for gap, rate in gaps if rate > 0] + ([_ONE] if evenly else []))
            alpha, C = alpha + length * step[:-1], C and C + length * step[-1]
            if evenly and length == 1:
                return alpha, C

    def coefficients(self, alpha: Array) -> dict[Monomial, Fraction]:
        """The coefficient in f − w₀ of each monomial, in the order of the features."""
        if self.kernel._is_precomputed:
            return {}
        used = np.flatnonzero(alpha)
        beta, coefficients = (alpha * self.y)[used], {}
        for columns in monomials(self.kernel, self.X.shape[1]):
            powers = [*Counter(columns).values(), self.degree - len(columns)]
            orders = math.factorial(self.degree) // math.prod(map(math.factorial, powers))
            scale = orders * self.gamma ** len(columns) * self.coef0 ** powers[-1]
            coefficients[columns] = scale * (beta @ self.X[used][:, list(columns)].prod(axis=1))
        return coefficients
