"""Why an answer is wrong, in a student's words. No note gives the optimum away.

Every number given is rounded, so a condition counts as broken only if no rounding explains it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from svmqp._analysis.optimal_set import ROUND_OFF, OptimalSet
from svmqp._display import monomials
from svmqp._display.table import counted, first_few
from svmqp._form.lower import loss_terms
from svmqp._linalg.arrays import Array
from svmqp.kernels import Linear, Polynomial
from svmqp.losses import Custom

_ROWS_NAMED = 3
_CLOSE = 0.02  # within this share of the optimum, and 20 roundings, only the arithmetic was wrong


class Quantity:
    """α, w or w₀ as given, beside the optimal one that is nearest, whose relative `accuracy` is known."""

    def __init__(self, name: str, given: Array, nearest: Array, digits: int, accuracy: float) -> None:
        self.name = name
        self.given = given
        self.nearest = nearest
        self.errors = np.abs(given - nearest)
        self.size = np.abs(nearest).max()
        self.rounding = 0.5 * 10.0**-digits + accuracy * self.size
        self.is_right = bool(self.errors.max() <= self.rounding)


class Submission:
    """Any of α, w and w₀. A part that was left out is None."""

    def __init__(self, optimal: OptimalSet, alpha: Any, w: Any, w0: Any, digits: int) -> None:
        self.optimal = optimal
        self.problem: Any = optimal.problem
        self.digits = digits
        problem = self.problem
        solution = optimal.solution
        quantity = partial(Quantity, digits=digits, accuracy=optimal.accuracy)
        self.alpha: Any = None if alpha is None else quantity("α", alpha, optimal.nearest_alpha(alpha))
        self.w0: Any = None if w0 is None else quantity("w₀", w0, optimal.nearest_w0(w0))
        self.w: Any = None
        self.factors: Any = 1.0  # w as given, over w in the kernel's features
        if w is not None:
            self.w = quantity("w", w, solution.w)
            if isinstance(problem.kernel, Polynomial):
                factors = monomials.factors(problem.kernel, problem.X.shape[1])
                if _fit(plain := quantity("w", w, factors * solution.w)) > _fit(self.w):
                    self.w = plain
                    self.factors = factors
        self.parts = [part for part in (self.alpha, self.w, self.w0) if part]
        self.wrong = [part for part in self.parts if not part.is_right]
        self._is_w_wrong = self.w in self.wrong
        self._is_line_wrong = self._is_w_wrong or self.w0 in self.wrong
        self._chooses_w0 = problem.intercept and not self.w0
        self._with_w0 = " with the best w₀" if self._chooses_w0 else ""

        # f − w₀ on each row, by the answer's w or else its α, and how far rounding can move f.
        self._products = solution._scores - solution.w0
        self._error: Any = optimal.accuracy * max(1.0, np.abs(self._products).max())
        if (source := self.w or self.alpha) in self.wrong:
            matrix = optimal.features / self.factors if self.w else optimal.gram.matrix * problem.y
            self._products = matrix @ source.given
            self._error = source.rounding * np.abs(matrix).sum(axis=1)
        if self._chooses_w0:  # every row has a say in it
            self._error = np.max(self._error)
        if self.w0:
            self._products += w0
            self._error += self.w0.rounding

    def notes(self) -> Iterator[str]:
        """The likeliest cause first. Each wrong part has at least one note."""
        if not self.wrong:
            return
        yield from self._arithmetic()
        alpha = self.alpha
        broken = []
        if alpha in self.wrong:
            yield from (broken := [*broken_conditions(self.problem, alpha.given, alpha.rounding)])
        if self._is_line_wrong:
            of_w = self._scale() if self._is_w_wrong else self._sign_of_w0()
            yield from [*of_w, *self._margins_not_met()] or [self._primal_is_not_optimal()]
        if alpha and self.w and (alpha in self.wrong or self._is_w_wrong):
            yield from self._stationarity()
        if alpha and not broken:
            yield from self._slackness()
            if not alpha.is_right:
                yield self._dual_is_not_optimal()

    def _arithmetic(self) -> Iterator[str]:
        for part in self.wrong:
            if part.errors.max() <= min(20 * part.rounding, _CLOSE * part.size):
                place = part.errors.argmax()
                name = {"α": f"α of row {place}", "w": f"Entry {place + 1} of w"}.get(part.name, part.name)
                decimals = counted(self.digits, "decimal")
                yield f"{name} is close, but not right to {decimals}. Round only at the end."

    def _scale(self) -> Iterator[str]:
        """Whether (w, w₀) is a multiple of an optimal one."""
        w = self.w
        optimal = self.optimal
        top = np.abs(w.nearest).argmax()
        if abs(w.given[top]) <= w.rounding or w.size <= ROUND_OFF:
            return
        k = w.given[top] / w.nearest[top]
        k_error = w.rounding / w.size
        size = abs(k)
        if not np.allclose(w.given, k * w.nearest, k_error / size, w.rounding):
            return
        is_same_line = not self.problem.intercept
        if w0 := self.w0:
            is_same_line = np.allclose(
                w0.given, k * optimal.nearest_w0(w0.given / k), k_error / size, w0.rounding
            )
        if k < 0:
            yield f"w points the wrong way: f must be positive on the class {self.problem.classes.item(1)!r}."
        if abs(size - 1) > k_error:
            what = "This is the right boundary" if is_same_line else "w has the right direction"
            rows = "The nearest rows" if optimal.is_hard else "Free support vectors"
            rule = f" {rows} must have y·f(x) = 1." if len(optimal.solution.free) else ""
            yield f"{what} at the wrong scale: w is too {'long' if size > 1 else 'short'}.{rule}"

    def _sign_of_w0(self) -> Iterator[str]:
        flipped = -self.w0.given
        if abs(flipped - self.optimal.nearest_w0(flipped)) <= self.w0.rounding:
            yield "w₀ has the wrong sign: f(x) adds w₀, where some books subtract a threshold b."

    def _stationarity(self) -> Iterator[str]:
        w = self.w
        features = self.optimal.features * self.factors
        implied = (self.alpha.given * self.problem.y) @ features
        beyond = np.abs(implied - w.given) - w.rounding - self.alpha.rounding * np.abs(features).sum(axis=0)
        if beyond[j := beyond.argmax()] > 0:
            x = "x" if isinstance(self.problem.kernel, Linear) else "φ(x)"
            yield (
                f"w is not Σαy{x}: entry {j + 1} of your w is {_shown(w.given[j])}, and your α gives "
                f"{_shown(implied[j])}."
            )

    def _margins(self, at_least: Any, at_most: Any) -> Array:
        """yf, which should be at least 1 and at most 1 on these rows. A w₀ left out fails that least."""
        y = self.problem.y
        scores = self._products
        if self._chooses_w0:
            ends = y - scores
            low = ends.max(where=np.where(y > 0, at_least, at_most), initial=ends.min())
            high = ends.min(where=np.where(y > 0, at_most, at_least), initial=ends.max())
            scores = scores + (low + high) / 2
        return y * scores

    def _slack(self) -> Array:
        """A w₀ left out is the one with the least slack, which puts a row on its margin."""
        choices = self.problem.y - self._products if self._chooses_w0 else np.zeros(1)
        slacks = np.maximum(0, 1 - self.problem.y * (self._products + choices[:, None]))
        return slacks[np.argmin(slacks @ self.problem._weights)]

    def _margins_not_met(self) -> Iterator[str]:
        budget = self.problem.budget
        slack = self._slack()
        if self.optimal.is_hard:
            margins = self._margins(True, False)
            for i, likewise in _first(margins < 1 - self._error):
                yield (
                    f"Row {i} does not meet its margin: y·f(x) is {_shown(margins[i])}{self._with_w0}, "
                    f"below 1{', so it is misclassified' if margins[i] < 0 else ''}.{likewise}"
                )
        elif budget and np.maximum(slack - self._error, 0).sum() > budget:
            yield (
                f"The slack adds up to {_shown(slack.sum())}{self._with_w0}, above the budget of "
                f"{_shown(budget)}."
            )

    def _slackness(self) -> Iterator[str]:
        alpha = self.alpha.given
        rounding = self.alpha.rounding
        is_hard = self.optimal.is_hard
        is_below = alpha < self.optimal.limits(alpha) - 2 * rounding
        is_above = alpha > rounding
        margins = self._margins(is_below, is_above)
        faults = [(is_above & (margins > 1 + self._error), "above 0", "1" if is_hard else "at most 1")]
        if not is_hard:
            faults.append((is_below & (margins < 1 - self._error), "below C", "at least 1"))
        for is_faulty, role, needed in faults:
            for i, likewise in _first(is_faulty):
                yield (
                    f"Complementary slackness fails in row {i}: α is {_shown(alpha[i])}, {role}, so y·f(x) "
                    f"must be {needed}, but it is {_shown(margins[i])}{self._with_w0}.{likewise}"
                )
        if is_hard and not self._is_line_wrong:  # a hard margin's shortfall is told once, as a margin not met
            yield from self._margins_not_met()

    def _primal_is_not_optimal(self) -> str:
        problem = self.problem
        solution = self.optimal.solution
        if not self._is_w_wrong:
            rule = "A free support vector has y·f(x) = 1, which gives w₀."
            rule = rule if len(solution.free) else "Choose it to make the total slack least."
            return f"w₀ is not optimal. {rule if problem.intercept else 'This problem has no intercept.'}"
        objective = np.sum((self.w.given / self.factors) ** 2) / 2
        if math.isfinite(problem.C):
            objective += problem._costs @ self._slack()
        elif objective <= solution.objective:  # so rounding hides a margin that is not met
            return "w is not optimal: it is too short to meet the constraints."
        return f"w is feasible but not optimal: the objective is {_shown(objective)}, and can be lower."

    def _dual_is_not_optimal(self) -> str:
        alpha = self.alpha.given
        beta = alpha * self.problem.y
        objective = (
            alpha.sum() - beta @ self.optimal.gram.times(beta) / 2 - (self.problem.budget or 0) * alpha.max()
        )
        if objective >= self.optimal.solution.objective:  # so rounding hides that it is not feasible
            return f"α is not optimal: look again at row {self.alpha.errors.argmax()}, and at Σαy."
        return f"α is feasible but not optimal: the dual objective is {_shown(objective)}, and can be higher."


def _fit(w: Quantity) -> tuple[Any, ...]:
    """Of the ways to write a polynomial's w, the best is right, or else nearest in direction."""
    alignment = abs(w.given @ w.nearest) / (np.linalg.norm(w.nearest) * np.linalg.norm(w.given) or 1.0)
    return w.is_right, np.round(alignment, 9), -w.errors.max()


def broken_conditions(problem: Any, given: Array, rounding: float) -> Iterator[str]:
    """The constraints of the dual that α breaks, or for regression β. A user's own parts change them."""
    if problem._constraints or isinstance(problem.loss, Custom):
        return
    terms = loss_terms(problem)
    y = problem.y
    slack = rounding * len(given)
    name = "β"
    limit = hint = ""
    signs = np.ones_like(y)
    if problem.classes is not None:
        name = "α"
        limit = "its limit C = "
        signs = y
        if (given * y >= -rounding).all() and (given > rounding).any():
            hint = " Give α itself, not α·y."
    low, high = np.sort([signs * terms.lower, signs * terms.upper], axis=0)

    for i, likewise in _first(given < low - rounding):
        yield f"{name} of row {i} is {_shown(given[i])}, below {_shown(low[i])}.{hint}{likewise}"
    for i, likewise in _first(given > high + rounding):
        yield f"{name} of row {i} is {_shown(given[i])}, above {limit}{_shown(high[i])}.{likewise}"
    total = given @ signs
    size = np.abs(given).sum()
    if problem._kind == "one_class":
        if abs(total - 1) > slack:
            yield f"Σα is {_shown(total)}, not 1."
    elif problem.intercept and abs(total) > slack:
        reason = ": the α of the two classes must have equal sums" if limit else ""
        yield f"Σ{'αy' if limit else 'β'} is {_shown(total)}, not 0{reason}."
    if problem._kind == "nu_margin" and size + slack < problem.nu:
        yield f"Σα is {_shown(size)}, below ν."
    if problem._kind == "nu_regression" and size - slack > problem.nu * high.sum():
        yield f"Σ|β| is {_shown(size)}, above Cνn."


def _shown(value: Any) -> str:
    return f"{round(float(value), 12):z.6g}".replace("-", "−")


def _first(is_faulty: Array) -> Iterator[tuple[Any, str]]:
    """The first row at fault, if there is one, with a sentence that lists the others."""
    if is_faulty.any():
        first, *others = np.flatnonzero(is_faulty)
        listed = first_few(others, _ROWS_NAMED)
        yield first, listed and f" Likewise {'rows' if others[1:] else 'row'} {listed}."
