"""Each form of a problem as mathematics. Problems, programs and derivations all show these statements."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from svmqp._display.latex import plain, text
from svmqp.kernels import Linear
from svmqp.losses import Hinge, Logistic

HALF = r"\tfrac{1}{2}"


@dataclass(frozen=True)
class Statement:
    sense: str
    variables: list[str]
    objective: str
    constraints: list[str]
    definitions: list[str]

    def lines(self, *, typeset: bool) -> list[tuple[str, str]]:
        over = r",\, ".join(self.variables)
        first = rf"\underset{{{over}}}{{\text{{{self.sense}}}}}" if typeset else f"{self.sense} over {over}"
        lines = [(first, self.objective)]
        for lead, formulas in (("subject to", self.constraints), ("where", self.definitions)):
            lines += [("" if i else text(lead), formula) for i, formula in enumerate(formulas)]
        return lines if typeset else [(plain(lead), plain(formula)) for lead, formula in lines]


class Notation:
    """The pieces of formulas that depend on the kernel, the intercept and the weights."""

    def __init__(self, problem: Any) -> None:
        self.is_linear = isinstance(problem.kernel, Linear)
        self.is_weighted = bool((problem._weights != 1).any())
        self.cost = "C_i" if self.is_weighted else "C"
        self.w0 = ["w_0"] if problem.intercept else []
        self.plus_w0 = " + w_0" if problem.intercept else ""

    def feature(self, x: str) -> str:
        return x if self.is_linear else rf"\phi({x})"

    def product(self, w: str, x: str) -> str:
        return rf"{w}^\top {x}" if self.is_linear else rf"\langle {w}, \phi({x}) \rangle"

    def kernel(self, x: str, z: str) -> str:
        return rf"{x}^\top {z}" if self.is_linear else f"K({x}, {z})"

    def total(self, term: str) -> str:
        return rf"\sum_i C_i\, {term}" if self.is_weighted else rf"C \sum_i {term}"


def primal(problem: Any) -> Statement:
    notation = Notation(problem)
    definition = f"f(x) = {notation.product('w', 'x')}{notation.plus_w0}"
    return _fitting(problem, "w", problem.penalty._latex, [definition])


def representer(problem: Any) -> Statement:
    notation = Notation(problem)
    penalty = problem.penalty._latex.replace(r"\lVert w \rVert^2", r"\beta^\top G \beta")
    penalty = penalty.replace(r"\lVert w \rVert)", r"(\beta^\top G \beta)^{1/2})")
    definitions = [
        rf"f(x_i) = (G \beta)_i{notation.plus_w0}",
        f"G_{{ij}} = {notation.kernel('x_i', 'x_j')}",
    ]
    return _fitting(problem, r"\beta", penalty.replace(r"r \lVert w \rVert_1 + ", ""), definitions)


def _fitting(problem: Any, unknown: str, penalty: str, definitions: list[str]) -> Statement:
    notation = Notation(problem)
    hard = Statement("minimise", [unknown, *notation.w0], penalty, [r"y_i f(x_i) \ge 1"], definitions)
    if problem._kind == "hard":
        return hard
    if not isinstance(problem.loss, Hinge):
        return replace(hard, objective=f"{penalty} + {notation.total(problem.loss._latex)}", constraints=[])
    slack = r"\xi_i"
    margins = [r"y_i f(x_i) \ge 1 - \xi_i", r"\xi_i \ge 0"]
    soft = replace(hard, variables=[*hard.variables, r"\xi"], constraints=margins)
    if problem._kind == "budget":
        return replace(soft, constraints=[*margins, r"\sum_i \xi_i \le B"])
    return replace(soft, objective=f"{penalty} + {notation.total(slack)}")


def dual(problem: Any) -> Statement:
    """In α for classification and in the signed β for regression, from the loss's row of the table."""
    notation, is_signed = Notation(problem), problem.classes is None
    name = r"\beta" if is_signed else r"\alpha"
    objective, box, definitions = _gain(problem, name, notation.cost)
    variables, constraints = [name], box
    if problem._kind == "budget":
        variables, objective = [name, "C"], f"{objective} - B C"
    if problem.intercept:
        constraints.append(r"\sum_i \beta_i = 0" if is_signed else r"\sum_i \alpha_i y_i = 0")
    if problem.penalty._l1:
        signed = r"\beta_i" if is_signed else r"\alpha_i y_i"
        definitions.append(rf"v = \sum_i {signed} {notation.feature('x_i')}")
        if problem.penalty._l1 == 1:
            constraints.append(r"\lVert v \rVert_\infty \le 1")
        else:
            objective += r" - \tfrac{1}{2 - 2r} \sum_j \max(0,\, \lvert v_j \rvert - r)^2"
    else:
        matrix, signs = ("G", "") if is_signed else ("Q", r"y_i y_j\, ")
        objective += rf" - {HALF} {name}^\top {matrix} {name}"
        definitions.append(f"{matrix}_{{ij}} = {signs}{notation.kernel('x_i', 'x_j')}")
    return Statement("maximise", variables, objective, constraints, definitions)


def _gain(problem: Any, name: str, cost: str) -> tuple[str, list[str], list[str]]:
    """The loss's part of the dual objective, its box, and what it needs defined."""
    row, box = problem.loss._row, rf"0 \le \alpha_i \le {cost}"
    if isinstance(problem.loss, Logistic):
        return rf"\sum_i {cost}\, H(\alpha_i / {cost})", [box], [r"H(p) = -p \log p - (1 - p) \log(1 - p)"]
    is_boxed = problem._kind != "hard" and not row.curvature
    if problem.classes is None:
        gain, boxes = r"\sum_i y_i \beta_i", [rf"-{cost} \le \beta_i \le {cost}"] * is_boxed
    else:
        gain, boxes = r"\sum_i \alpha_i", [box if is_boxed else r"\alpha_i \ge 0"]
    if row.epsilon:
        gain += r" - \varepsilon \lVert \beta \rVert_1"
    if row.curvature:
        gain += rf" - \sum_i \frac{{{name}_i^2}}{{{2 / row.curvature:g} {cost}}}"
    return gain, boxes, []


FORMS = {"primal": primal, "dual": dual, "representer": representer}
