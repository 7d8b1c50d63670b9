"""Each kind of built-in problem in its own symbols. Its dual and its derivation follow from these."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from svmqp._display import conjugates
from svmqp._display.algebra import (
    SCALAR,
    UNIT,
    ZERO,
    Formula,
    Relation,
    applied,
    constant,
    entrywise,
    lifted,
    total,
)
from svmqp._display.conjugates import absolute, maximum, norm, squared
from svmqp._display.reading import TreeReader
from svmqp._display.symbols import FunctionSymbols, Primal
from svmqp.losses import Custom, Hinge, Logistic, Quantile
from svmqp.penalties import OfNorm


class Stated(Primal):
    """A problem as a textbook states it. The `trace` has its expressions of the user's, if it is known."""

    by_entry = True

    def __init__(self, problem: Any, trace: Any = None) -> None:
        super().__init__()
        self.problem, self.rows = problem, (len(problem.y), 1)
        self._trace, self._read = trace, TreeReader(self)
        width = trace.function.w.size if trace and trace.reads_w else 2
        self.f = FunctionSymbols(self, problem.kernel, self.name("f"), "", (width, 1), problem.intercept)
        self.scores, y = self.f(problem.X), self.shared(problem.y, "y", shape=self.rows, sign=0)
        self.y, y.note = constant(y), ""
        self.margins, self.is_weighted = self.y * self.scores, (problem._weights != 1).any()
        self.C = self._cost()
        if trace:
            self._read.functions[trace.function] = self.f
        self.objective = self._penalty() + KINDS[problem._kind].state(self)
        if problem._lam and not self.is_weighted:  # the formula that λ comes from is twice our objective
            self.objective = conjugates.alias("(#0)", self.objective * 2) / 2
        self.notes.append(rf"i = 1, \dots, {len(problem.y)}")
        if trace:
            self._read.require(trace.constraints)

    def slack(self, level: Formula) -> Formula:
        """ξ ≥ 0, by which the margins may fall short of the level, or the errors exceed it."""
        xi = self.variable(self.rows, r"\xi", sign=1)
        if self.problem.classes is None:
            self.require(self.y - level - xi, self.scores)
            self.require(self.scores, self.y + level + xi)
        else:
            self.require(level - xi, self.margins)
        self.require(ZERO, xi)
        if self._trace:
            self._read.known[self._trace.slack] = xi
        return xi

    def level(self, symbol: str) -> Formula:
        """A variable such as ρ ≥ 0."""
        self.require(ZERO, level := self.variable(SCALAR, symbol))
        return level

    def require(self, small: Formula, large: Formula, multiplier: str = "") -> None:
        self.constraints.append(Relation(small, large, multiplier=multiplier))

    def losses(self) -> Formula:
        """Σ Cᵢ·loss"""
        if self._trace and isinstance(self.problem.loss, Custom) and not self.problem._costs.all():
            return self._read(self._trace.loss)  # it lacks the rows of weight 0
        return total(self.C * self._loss(self.problem.loss, self._trace))

    def _loss(self, loss: Any, trace: Any) -> Formula:
        """Of each row."""
        row, error = loss._row, self.y - self.scores
        if isinstance(loss, Logistic):
            return conjugates.logistic(-self.margins)
        if row is None:  # a traced loss is the costs times these values
            return (
                self._read(trace.loss.args[1]) if trace else entrywise(r"\ell(#0, #1)", self.y, self.scores)
            )
        has_slack = type(loss) is Hinge or (trace and trace.reads_slack)
        if isinstance(loss, Quantile):
            tau = self.number(r"\tau", loss.tau)
            if has_slack:
                return self.slack(ZERO) / 2 + (tau - 0.5) * error
            return conjugates.pinball(error, tau - 1, tau)
        if loss.task == "classification":
            error = self.slack(UNIT) if has_slack else maximum(UNIT - self.margins, ZERO)
        elif row.epsilon or hasattr(loss, "epsilon"):
            width = self.number(r"\varepsilon", row.epsilon)
            error = self.slack(width) if has_slack else maximum(absolute(error) - width, ZERO)
        elif has_slack:
            error = self.slack(ZERO)
        if not row.curvature:
            return absolute(error) * row.slope
        if math.isinf(row.slope):
            return conjugates.power(error, 2) / (2 * row.curvature)
        return conjugates.huber(error, self.number(r"\delta", row.slope * row.curvature)) / row.curvature

    def size(self) -> Formula:
        return self.number("n", float(self.problem._weights.sum()))

    def nu(self) -> Formula:
        return self.number(r"\nu", self.problem.nu)

    def _cost(self) -> Formula:
        """C, in the terms in which it was given."""
        problem = self.problem
        if math.isinf(problem.C):
            return ZERO
        cost = KINDS[problem._kind].cost(self)
        if problem._lam:
            cost = self.number(r"\lambda", problem._lam[0]) / self.number("n", problem._lam[1]) / 2
        if not self.is_weighted:
            return cost or self.number("C", problem.C)
        symbol, note = self.name("C", value=problem._costs), r"C_i = #0 \cdot \mathrm{weight}_i"
        return applied(symbol, cost or lifted(problem.C), shape=self.rows, sign=1, note=note)

    def _penalty(self) -> Formula:
        penalty, w = self.problem.penalty, self.f.w
        if isinstance(penalty, OfNorm):
            return self._read(self._trace.penalty) if self._trace else applied("R(#0)", norm(w))
        share = self.number("r", penalty._l1) if 0 < penalty._l1 < 1 else lifted(penalty._l1)
        return share * norm(w, 1) + (UNIT - share) * squared(w) / 2


def _hard(p: Stated) -> Formula:
    if p.problem.classes is None:
        p.require(absolute(p.y - p.scores), p.number(r"\varepsilon", p.problem.loss._row.epsilon))
    else:
        p.require(UNIT, p.margins)
    return ZERO


def _budget(p: Stated) -> Formula:
    p.require(total(p.slack(UNIT)), p.number("B", p.problem.budget), multiplier="C")
    return ZERO


def _nu_margin(p: Stated) -> Formula:
    rho = p.level(r"\rho")
    return -p.nu() * rho + total(p.C * p.slack(rho))


def _nu_regression(p: Stated) -> Formula:
    width = p.level(r"\varepsilon")
    return (total(p.C) if p.is_weighted else p.C * p.size()) * p.nu() * width + total(p.C * p.slack(width))


def _one_class(p: Stated) -> Formula:
    p.notes.append(r"w_0 = -\rho")
    p.margins = p.scores
    return p.f.w0 + total(p.C * p.slack(ZERO))


class Kind(NamedTuple):
    """`state` adds variables and constraints, and returns what the objective has beside the penalty."""

    title: str
    state: Callable[[Stated], Formula]
    cost: Callable[[Stated], Formula | None] = lambda _: None  # where C is not given as such


KINDS = {
    "hard": Kind("Hard margin", _hard),
    "soft": Kind("Soft margin", Stated.losses),
    "budget": Kind("Slack budget", _budget),
    "nu_margin": Kind("ν-SVM", _nu_margin, lambda p: p.size() ** -1),
    "nu_regression": Kind("ν-regression", _nu_regression),
    "one_class": Kind("One-class SVM", _one_class, lambda p: (p.nu() * p.size()) ** -1),
}
