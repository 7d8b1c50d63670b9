"""Why an answer is wrong, in a student's words. No note gives the optimum away.

Every number given is rounded, so a condition counts as broken only if no rounding explains it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmqp._analysis.optimal_set import ROUND_OFF, OptimalSet
from svmqp._display.table import counted
from svmqp._form.lower import loss_terms
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp.kernels import Linear
from svmqp.losses import Custom

_ROWS_NAMED = 3
_CLOSE = (
    0.02  # within this share of the optimum, and 20 roundings, the method was right and the arithmetic not
)


@dataclass(frozen=True, eq=False)
class Quantity:
    """α, w or w₀ as given, beside the optimal one that is nearest."""

    name: str
    given: Array
    nearest: Array
    digits: int
    accuracy: float  # of `nearest`, relative to its size

    @property
    def rounding(self) -> float:
        return 0.5 * 10.0**-self.digits + self.accuracy * float(np.abs(self.nearest).max())

    @property
    def errors(self) -> Array:
        return np.abs(self.given - self.nearest)

    @property
    def is_right(self) -> bool:
        return bool(self.errors.max() <= self.rounding)


@dataclass(frozen=True, eq=False)
class Submission:
    optimal: OptimalSet
    alpha: Quantity | None
    w: Quantity | None
    w0: Quantity | None
    factors: Array | float = 1.0  # w as given, over w in the kernel's features

    @property
    def parts(self) -> list[Quantity]:
        return [part for part in (self.alpha, self.w, self.w0) if part]

    def notes(self) -> list[str]:
        """The likeliest cause first. Each wrong part has at least one note."""
        if all(part.is_right for part in self.parts):
            return []
        of_line = [*self._scale(), *self._sign_of_w0()]
        of_alpha: list[str] = []
        if self.alpha and not self.alpha.is_right:
            of_alpha += broken_conditions(self.optimal.problem, self.alpha.given, self.alpha.rounding)
        of_both = [*self._stationarity(), *(self._slackness() if self.alpha and not of_alpha else ())]
        if _is_wrong(self.w) or _is_wrong(self.w0):
            of_line += [*self._margins()]
            of_line = of_line or [self._primal_is_not_optimal()]
        if _is_wrong(self.alpha) and not of_alpha:
            of_both.append(self._dual_is_not_optimal())
        return [*self._arithmetic(), *of_alpha, *of_line, *of_both]

    def _arithmetic(self) -> Iterator[str]:
        for part in filter(_is_wrong, self.parts):
            if part.errors.max() <= min(20 * part.rounding, _CLOSE * np.abs(part.nearest).max()):
                place = int(part.errors.argmax())
                name = {"α": f"α of row {place}", "w": f"Entry {place + 1} of w"}.get(part.name, part.name)
                decimals = counted(part.digits, "decimal")
                yield f"{name} is close, but not right to {decimals}. Round only at the end."

    def _scale(self) -> Iterator[str]:
        """Whether (w, w₀) is a multiple of an optimal one."""
        w, problem = self.w, self.optimal.problem
        if w is None or w.is_right or np.abs(w.given).max() <= w.rounding:
            return
        if np.abs(w.nearest).max() <= ROUND_OFF:
            return
        top = int(np.abs(w.nearest).argmax())
        k, k_error = w.given[top] / w.nearest[top], w.rounding / abs(w.nearest[top])
        if (np.abs(w.given - k * w.nearest) > w.rounding + k_error * np.abs(w.nearest)).any() or not k:
            return
        is_same_line = not problem.intercept
        if self.w0:
            w0 = self.optimal.nearest_w0(self.w0.given[0] / k)
            is_same_line = abs(self.w0.given[0] - k * w0) <= self.w0.rounding + k_error * abs(w0)
        if k < 0:
            assert problem.classes is not None
            yield f"w points the wrong way: f must be positive on the class {problem.classes.tolist()[1]!r}."
        if abs(abs(k) - 1) > k_error:
            what = "This is the right boundary at the wrong scale"
            what = what if is_same_line else "w has the right direction at the wrong scale"
            rows = "The nearest rows" if self.optimal.is_hard else "Free support vectors"
            rule = f" {rows} must have y·f(x) = 1." if len(self.optimal.solution.free) else ""
            yield f"{what}: w is too {'long' if abs(k) > 1 else 'short'}.{rule}"

    def _sign_of_w0(self) -> Iterator[str]:
        if self.w0 and not self.w0.is_right and not _is_wrong(self.w):
            flipped = -self.w0.given[0]
            if abs(flipped - self.optimal.nearest_w0(flipped)) <= self.w0.rounding:
                yield "w₀ has the wrong sign: f(x) adds w₀, where some books subtract a threshold b."

    def _stationarity(self) -> Iterator[str]:
        if not (self.alpha and self.w) or (self.alpha.is_right and self.w.is_right):
            return
        features, problem = self.optimal.features * self.factors, self.optimal.problem
        implied = (self.alpha.given * problem.y) @ features
        allowed = self.w.rounding + self.alpha.rounding * np.abs(features).sum(axis=0)
        if (beyond := np.abs(implied - self.w.given) - allowed).max() > 0:
            j, x = int(beyond.argmax()), "x" if isinstance(problem.kernel, Linear) else "φ(x)"
            yield (
                f"w is not Σαy{x}: entry {j + 1} of your w is {_shown(self.w.given[j])}, and your α gives "
                f"{_shown(implied[j])}."
            )

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """f − w₀ on each row, by the answer's w or else its α, and how far rounding can move that."""
        optimal, source = self.optimal, self.w or self.alpha
        if source is None or source.is_right:
            products = optimal.solution._scores - optimal.solution.w0
            return products, np.full(len(products), optimal.accuracy * max(1.0, np.abs(products).max()))
        matrix = optimal.features / self.factors if self.w else optimal.gram.matrix * optimal.problem.y
        return matrix @ source.given, source.rounding * np.abs(matrix).sum(axis=1)

    def _broken(self, at_least: Array, at_most: Array) -> tuple[Array, Array, Array]:
        """yf, and where it fails to be at least 1 and at most 1. A w₀ left out is chosen to fail least."""
        (products, error), problem = self._products, self.optimal.problem
        y, w0 = problem.y, 0.0
        if self.w0:
            w0, error = self.w0.given[0], error + self.w0.rounding
        elif problem.intercept:
            ends, below, above = (
                y - products,
                np.where(y > 0, at_least, at_most),
                np.where(y > 0, at_most, at_least),
            )
            if (ends - error)[below].max(initial=-np.inf) <= (ends + error)[above].min(initial=np.inf):
                at_least = at_most = np.zeros(len(y), bool)  # some w₀ meets every condition
            else:
                w0 = (ends[below].max() + ends[above].min()) / 2
        margins = y * (products + w0)
        return margins, at_least & (margins < 1 - error), at_most & (margins > 1 + error)

    @property
    def _with_w0(self) -> str:
        return " with the best w₀" if self.w0 is None and self.optimal.problem.intercept else ""

    def _margins(self) -> Iterator[str]:
        problem = self.optimal.problem
        every = np.ones(len(problem.y), bool)
        margins, short, _ = self._broken(every, ~every)
        if self.optimal.is_hard:
            yield from _by_row(
                short,
                lambda i: (
                    f"Row {i} does not meet its margin: y·f(x) is {_shown(margins[i])}{self._with_w0}, "
                    f"below 1{', so it is misclassified' if margins[i] < 0 else ''}."
                ),
            )
        elif problem.budget:
            slack, error = self._slack()
            if np.maximum(slack - error, 0).sum() > problem.budget:
                yield (
                    f"The slack adds up to {_shown(slack.sum())}{self._with_w0}, above the budget of "
                    f"{_shown(problem.budget)}."
                )

    def _slack(self) -> tuple[Array, Array]:
        """ξ and its error. A w₀ left out is the one with the least slack, which puts a row on its margin."""
        (products, error), problem = self._products, self.optimal.problem
        choices = self.w0.given if self.w0 else problem.y - products if problem.intercept else np.zeros(1)
        slacks = np.maximum(0, 1 - problem.y * (products + choices[:, None]))
        return slacks[(slacks @ problem._weights).argmin()], error + (self.w0.rounding if self.w0 else 0)

    def _slackness(self) -> Iterator[str]:
        assert self.alpha
        alpha, rounding, optimal = self.alpha.given, self.alpha.rounding, self.optimal
        # A budget's C is at least the largest α. A hard margin's shortfall is told once, as a margin not met.
        limits = np.full(len(alpha), alpha.max()) if optimal.problem.budget else optimal.problem._costs
        margins, short, beyond = self._broken(alpha < limits - 2 * rounding, alpha > rounding)
        needed = "1" if optimal.is_hard else "at most 1"
        yield from _by_row(
            beyond,
            lambda i: (
                f"Complementary slackness fails in row {i}: α is {_shown(alpha[i])}, above 0, so y·f(x) "
                f"must be {needed}, but it is {_shown(margins[i])}{self._with_w0}."
            ),
        )
        if not optimal.is_hard:
            yield from _by_row(
                short,
                lambda i: (
                    f"Complementary slackness fails in row {i}: α is {_shown(alpha[i])}, below C, so "
                    f"y·f(x) must be at least 1, but it is {_shown(margins[i])}{self._with_w0}."
                ),
            )
        elif not (_is_wrong(self.w) or _is_wrong(self.w0)):
            yield from self._margins()

    def _primal_is_not_optimal(self) -> str:
        problem = self.optimal.problem
        if not _is_wrong(self.w):
            rule = "A free support vector has y·f(x) = 1, which gives w₀."
            rule = rule if len(self.optimal.solution.free) else "Choose it to make the total slack least."
            return f"w₀ is not optimal. {rule if problem.intercept else 'This problem has no intercept.'}"
        assert self.w
        objective = np.sum((self.w.given / self.factors) ** 2) / 2
        if math.isfinite(problem.C):
            objective += problem._costs @ self._slack()[0]
        elif objective <= self.optimal.solution.objective:  # so rounding hides a margin that is not met
            return "w is not optimal: it is too short to meet the constraints."
        return f"w is feasible but not optimal: the objective is {_shown(objective)}, and can be lower."

    def _dual_is_not_optimal(self) -> str:
        assert self.alpha
        alpha, problem = self.alpha.given, self.optimal.problem
        beta = alpha * problem.y
        objective = (
            alpha.sum() - beta @ self.optimal.gram.times(beta) / 2 - (problem.budget or 0) * alpha.max()
        )
        if objective >= self.optimal.solution.objective:  # so rounding hides that it is not feasible
            return f"α is not optimal: look again at row {self.alpha.errors.argmax()}, and at Σαy."
        return f"α is feasible but not optimal: the dual objective is {_shown(objective)}, and can be higher."


def broken_conditions(problem: Problem, given: Array, rounding: float) -> Iterator[str]:
    """The constraints of the dual that α breaks, or for regression β. A user's own parts change them."""
    if problem._constraints or isinstance(problem.loss, Custom):
        return
    terms, y, slack = loss_terms(problem), problem.y, rounding * len(given)
    name, limit, signs, hint = "β", "", np.ones(len(y)), ""
    if problem.classes is not None:
        name, limit, signs = "α", "its limit C = ", y
        if (given * y >= -rounding).all() and (given > rounding).any():
            hint = " Give α itself, not α·y."
    low, high = np.sort([signs * terms.lower, signs * terms.upper], axis=0)

    def entry(i: int) -> str:
        return f"{name} of row {i} is {_shown(given[i])}"

    yield from _by_row(given < low - rounding, lambda i: f"{entry(i)}, below {_shown(low[i])}.{hint}")
    yield from _by_row(given > high + rounding, lambda i: f"{entry(i)}, above {limit}{_shown(high[i])}.")
    total, size = float(given @ signs), float(np.abs(given).sum())
    if problem._kind == "one_class":
        if abs(total - 1) > slack:
            yield f"Σα is {_shown(total)}, not 1."
    elif problem.intercept and abs(total) > slack:
        reason = ": the α of the two classes must have equal sums" if limit else ""
        yield f"Σ{'αy' if limit else 'β'} is {_shown(total)}, not 0{reason}."
    if problem._kind == "nu_margin" and size + slack < (problem.nu or 0):
        yield f"Σα is {_shown(size)}, below ν."
    if problem._kind == "nu_regression" and size - slack > problem.nu * high.sum():
        yield f"Σ|β| is {_shown(size)}, above Cνn."


def _is_wrong(part: Quantity | None) -> bool:
    return part is not None and not part.is_right


def _shown(value: float) -> str:
    return f"{round(float(value), 12) + 0.0:.6g}".replace("-", "−")


def _by_row(is_faulty: Array, note: Callable[[int], str]) -> Iterator[str]:
    """The note of the first row at fault, which lists the others."""
    if len(rows := np.flatnonzero(is_faulty).tolist()):
        first, *others = rows
        listed = ", ".join(map(str, others[:_ROWS_NAMED]))
        more = f" and {len(others) - _ROWS_NAMED} more" if len(others) > _ROWS_NAMED else ""
        noun = "rows" if len(others) > 1 else "row"
        yield f"{note(first)} Likewise {noun} {listed}{more}." if others else note(first)
