"""Each kind of problem as a textbook states it. One with no entry in `KINDS` is stated from its form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from svmqp._display.latex import number, plain, text
from svmqp._stored import Stored
from svmqp.kernels import Linear
from svmqp.losses import Hinge, Huber, Loss, Quantile

HALF = r"\tfrac{1}{2}"


@dataclass(frozen=True)
class LatexProgram(Stored, kind="Statement"):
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


class InFeatures:
    """The pieces of formulas that depend on the kernel."""

    is_linear = False

    def feature(self, x: str) -> str:
        return x if self.is_linear else rf"\phi({x})"

    def product(self, w: str, x: str) -> str:
        return rf"{w}^\top {x}" if self.is_linear else rf"\langle {w}, \phi({x}) \rangle"

    def kernel(self, x: str, z: str) -> str:
        return rf"{x}^\top {z}" if self.is_linear else f"K({x}, {z})"


class Notation(InFeatures):
    """Also those that depend on the intercept and the weights."""

    def __init__(self, problem: Any) -> None:
        self.is_linear = isinstance(problem.kernel, Linear)
        self.is_weighted = bool((problem._weights != 1).any())
        self.cost = "C_i" if self.is_weighted else kind_of(problem).cost or "C"
        self.w0 = ["w_0"] if problem.intercept else []
        self.plus_w0 = " + w_0" if problem.intercept else ""

    def total(self, term: str) -> str:
        return rf"\sum_i C_i\, {term}" if self.is_weighted else rf"{self.cost} \sum_i {term}"


def primal(problem: Any) -> LatexProgram:
    notation = Notation(problem)
    definition = f"f(x) = {notation.product('w', 'x')}{notation.plus_w0}"
    return _fitting(problem, "w", problem.penalty._latex, [definition])


def representer(problem: Any) -> LatexProgram:
    notation = Notation(problem)
    penalty = problem.penalty._latex.replace(r"\lVert w \rVert^2", r"\beta^\top G \beta")
    penalty = penalty.replace(r"\lVert w \rVert)", r"(\beta^\top G \beta)^{1/2})")
    definitions = [
        rf"f(x_i) = (G \beta)_i{notation.plus_w0}",
        f"G_{{ij}} = {notation.kernel('x_i', 'x_j')}",
    ]
    return _fitting(problem, r"\beta", penalty.replace(r"r \lVert w \rVert_1 + ", ""), definitions)


def _fitting(problem: Any, unknown: str, penalty: str, definitions: list[str]) -> LatexProgram:
    notation = Notation(problem)
    parts = kind_of(problem).primal
    assert parts is not None
    variables, costs, constraints = parts(problem, notation)
    if problem._kind == "soft" and not constraints:
        definitions = definitions + _loss(problem.loss)[1]
    objective = penalty + costs
    if problem._lam and not notation.is_weighted:  # the formula that λ comes from is twice our objective
        objective = (
            rf"{HALF} \big({penalty.removeprefix(HALF).strip()} + \tfrac{{\lambda}}{{n}} \sum_i \xi_i\big)"
        )
    return LatexProgram("minimise", [unknown, *notation.w0, *variables], objective, constraints, definitions)


def parameters(problem: Any) -> dict[str, float]:
    """The numbers in its statements, by their symbols. With weights, C is a vector and is not here."""
    loss, is_weighted = problem.loss, (problem._weights != 1).any()
    lam, n = problem._lam or (None, None)
    numbers = {
        "C": problem.C if kind_of(problem).cost == "C" and not is_weighted else None,
        "B": problem.budget,
        r"\nu": problem.nu,
        r"\lambda": lam,
        "n": float(problem._weights.sum()) if problem.nu else n,
        r"\varepsilon": loss._row and (loss._row.epsilon or getattr(loss, "epsilon", None)),
        r"\delta": loss.delta if isinstance(loss, Huber) else None,
        r"\tau": loss.tau if isinstance(loss, Quantile) else None,
        "r": getattr(problem.penalty, "l1_ratio", None),
    }
    return {symbol: value for symbol, value in numbers.items() if value is not None}


def _loss(loss: Any) -> tuple[str, list[str]]:
    """Its formula, and what that needs defined. A subclass may inherit a formula that is not its own."""
    nearest = next(vars(kind) for kind in type(loss).__mro__ if {"_latex", "_row"} & vars(kind).keys())
    formula, row = loss._latex if "_latex" in nearest else Loss._latex, loss._row
    if formula == Huber._latex:
        return formula, [
            r"\mathrm{huber}_\delta(e) = \max_{\lvert b \rvert \le \delta}\, (b e - \tfrac{1}{2} b^2)"
        ]
    if formula != Loss._latex or row is None:
        return formula, []
    is_signed = loss.task == "regression"
    ends = (-row.below * row.slope, row.above * row.slope) if is_signed else (0, row.slope)
    low, high = (number(end).replace("inf", r"\infty") for end in ends)
    gain = "b (y - f)" if is_signed else "b (1 - y f)"
    if is_signed and row.epsilon:
        gain += r" - \varepsilon \lvert b \rvert"
    if row.curvature:
        gain += f" - {number(row.curvature)} b^2 / 2"
    return formula, [rf"\ell(y, f) = \max_b\, ({gain}) \text{{ over }} {low} \le b \le {high}"]


_Primal = tuple[list[str], str, list[str]]  # more variables, what the objective adds, and the constraints
_XI, _MARGINS = r"\xi_i", [r"y_i f(x_i) \ge 1 - \xi_i", r"\xi_i \ge 0"]


def _soft(problem: Any, notation: Notation) -> _Primal:
    if type(problem.loss) is Hinge:
        return [r"\xi"], f" + {notation.total(_XI)}", _MARGINS
    return [], f" + {notation.total(_loss(problem.loss)[0])}", []


def _nu_margin(_: Any, notation: Notation) -> _Primal:
    constraints = [r"y_i f(x_i) \ge \rho - \xi_i", r"\xi_i \ge 0", r"\rho \ge 0"]
    return [r"\rho", r"\xi"], rf" - \nu \rho + {notation.total(_XI)}", constraints


def _nu_regression(_: Any, notation: Notation) -> _Primal:
    tube = r"\lvert y_i - f(x_i) \rvert \le \varepsilon + \xi_i"
    costs = notation.total(r"(\nu \varepsilon + \xi_i)")
    return [r"\varepsilon", r"\xi"], f" + {costs}", [tube, r"\xi_i \ge 0", r"\varepsilon \ge 0"]


def _one_class(_: Any, notation: Notation) -> _Primal:
    return [r"\xi"], f" + w_0 + {notation.total(_XI)}", [r"f(x_i) \ge -\xi_i", r"\xi_i \ge 0"]


class Kind(NamedTuple):
    """All that the display knows of a kind of problem. Its dual and its derivation are read off its form."""

    title: str
    primal: Callable[[Any, Notation], _Primal] | None
    cost: str = ""  # how `problem.C` is written, if slack has a cost
    price: tuple[str, Callable[[Any], float]] | None = None  # of another variable, and its value
    weighted_price: str = ""  # where weights change how that is written


KINDS = {
    "hard": Kind("Hard margin", lambda *_: ([], "", [r"y_i f(x_i) \ge 1"])),
    "soft": Kind("Soft margin", _soft, "C"),
    "budget": Kind("Slack budget", lambda *_: ([r"\xi"], "", [*_MARGINS, r"\sum_i \xi_i \le B"])),
    "nu_margin": Kind("ν-SVM", _nu_margin, r"\tfrac{1}{n}", (r"\nu", lambda problem: problem.nu)),
    "nu_regression": Kind(
        "ν-regression",
        _nu_regression,
        "C",
        (r"C \nu n", lambda problem: problem.nu * problem._costs.sum()),
        r"\nu\, \mathbf{1}^\top C",
    ),
    "one_class": Kind("One-class SVM", _one_class, r"\tfrac{1}{\nu n}"),
}


def kind_of(problem: Any) -> Kind:
    if problem._lam:
        return KINDS[problem._kind]._replace(cost=r"\tfrac{\lambda}{2 n}")
    return KINDS.get(problem._kind) or Kind(problem._kind.replace("_", " ").capitalize(), None, "C")
