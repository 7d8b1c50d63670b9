"""From the primal to the dual, or to the representer form, one step at a time."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from svmqp._display import latex, statements
from svmqp._display.problems import in_columns
from svmqp._display.statements import HALF, Notation, Statement
from svmqp._problem import Problem
from svmqp._programs.program import Program
from svmqp._programs.setup import check_problem
from svmqp.errors import InputError
from svmqp.losses import Hinge
from svmqp.penalties import Ridge


class _Step(NamedTuple):
    title: str
    prose: str  # with $…$ around its symbols
    body: Statement | list[str]

    def typeset(self) -> str:
        if isinstance(self.body, Statement):
            return latex.aligned(self.body.lines(typeset=True))
        return latex.aligned(_at_arrows(self.body))

    def plain(self) -> str:
        # A tilde stands for each space in a formula, so that no line breaks inside one.
        prose = re.sub(r"\$(.*?)\$", lambda match: latex.plain(match[1]).replace(" ", "~"), self.prose)
        if isinstance(self.body, Statement):
            lines = self.body.lines(typeset=False)
        else:
            lines = [(latex.plain(lead), latex.plain(rest)) for lead, rest in _at_arrows(self.body)]
        paragraph = textwrap.fill(f"{self.title}. {prose}", 100).replace("~", " ")
        return f"{paragraph}\n{in_columns(lines)}"


def _at_arrows(formulas: list[str]) -> list[tuple[str, str]]:
    """Split so that the arrows of implications line up."""
    parts = (formula.rpartition(r" \quad\Rightarrow") for formula in formulas)
    return [(lead, rf"\Rightarrow{rest}" if arrow else rest) for lead, arrow, rest in parts]


@dataclass(frozen=True, repr=False)
class Derivation:
    """Typeset in a notebook, and text in a terminal."""

    _steps: tuple[_Step, ...]

    @property
    def latex(self) -> str:
        """Source to paste into a document that loads amsmath."""
        return "\n\n".join(
            f"\\paragraph{{{step.title}.}} {step.prose}\n\\[\n{step.typeset()}\n\\]" for step in self._steps
        )

    def __repr__(self) -> str:
        return "\n\n".join(step.plain() for step in self._steps)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(
            f"**{step.title}.** {step.prose}\n\n$$\n{step.typeset()}\n$$" for step in self._steps
        )


def derivation(problem: Any) -> Derivation:
    """The steps from a hard, soft or budget problem to its dual, or for a representer program, to that."""
    form = "dual"
    if isinstance(problem, Program):
        form, problem = problem.form, problem.problem
    check_problem(problem)
    if problem._constraints:
        raise InputError("derivation cannot write out side constraints. Pass the problem before subject_to.")
    if form == "representer":
        steps = _to_representer(problem)
    elif isinstance(problem.loss, Hinge) and isinstance(problem.penalty, Ridge):
        steps = _to_dual(problem)
    else:
        raise InputError(
            "The dual is derived for hard_margin, soft_margin and slack_budget. For another loss or penalty, "
            "display dual(problem) for the result, or pass representer(problem)."
        )
    return Derivation(tuple(step._replace(title=f"{i}. {step.title}") for i, step in enumerate(steps, 1)))


def _to_dual(problem: Problem) -> list[_Step]:
    notation, dual = Notation(problem), statements.dual(problem)
    pairs = rf"\sum_i \sum_j \alpha_i \alpha_j y_i y_j\, {notation.kernel('x_i', 'x_j')}"
    in_sums = replace(dual, objective=dual.objective.replace(r"\alpha^\top Q \alpha", pairs), definitions=[])
    substitution = r"Put these back into $\mathcal{L}$. Only the multipliers remain"
    if notation.is_linear:
        substitution += ", and the data enters through inner products alone."
    else:
        substitution += r", and $\phi$ enters only through $K(x, z) = \langle \phi(x), \phi(z) \rangle$."
    if problem._kind != "hard":
        substitution += rf" The condition $\mu_i \ge 0$ becomes $\alpha_i \le {notation.cost}$."
    return [
        _Step(
            "Primal",
            "The margin is $1 / \\lVert w \\rVert$, so a short $w$ is a wide margin.",
            statements.primal(problem),
        ),
        _lagrangian(problem, notation),
        _stationarity(problem, notation),
        _Step("Dual", substitution, in_sums),
        _Step(
            "Dual in matrix form",
            "$Q$ is positive semidefinite, so this is a convex quadratic program.",
            dual,
        ),
        _slackness(problem, notation),
    ]


def _lagrangian(problem: Problem, notation: Notation) -> _Step:
    kind, score = problem._kind, notation.product("w", "x_i") + notation.plus_w0
    prose = r"Give each margin constraint a multiplier $\alpha_i \ge 0$"
    formula, slack = rf"\mathcal{{L}} = {HALF} \lVert w \rVert^2", "" if kind == "hard" else r" - \xi_i"
    if kind == "soft":
        formula += " + " + notation.total(r"\xi_i")
    formula += rf" + \sum_i \alpha_i \big(1{slack} - y_i ({score})\big)"
    if kind != "hard":
        prose += r", and each $\xi_i \ge 0$ a multiplier $\mu_i \ge 0$"
        formula += r" - \sum_i \mu_i \xi_i"
    if kind == "budget":
        prose += r". Call the budget's multiplier $C \ge 0$"
        formula += r" + C \Big(\sum_i \xi_i - B\Big)"
    return _Step("Lagrangian", f"{prose}.", [formula])


def _stationarity(problem: Problem, notation: Notation) -> _Step:
    conditions = [(r"\nabla_w \mathcal{L}", rf"w = \sum_i \alpha_i y_i {notation.feature('x_i')}")]
    if problem.intercept:
        conditions.append((r"\partial \mathcal{L} / \partial w_0", r"\sum_i \alpha_i y_i = 0"))
    if problem._kind != "hard":
        conditions.append((r"\partial \mathcal{L} / \partial \xi_i", rf"\alpha_i + \mu_i = {notation.cost}"))
    return _Step(
        "Stationarity",
        r"The dual function is the minimum of $\mathcal{L}$ over the primal variables. It is convex in them, "
        "so set each derivative to zero.",
        [rf"{derivative} = 0 \quad\Rightarrow\quad {result}" for derivative, result in conditions],
    )


def _slackness(problem: Problem, notation: Notation) -> _Step:
    cost = notation.cost
    if problem._kind == "hard":
        products, cases = r"$\alpha_i (1 - y_i f(x_i)) = 0$", [(r"\alpha_i > 0", "=", "a support vector")]
    else:
        products = r"$\alpha_i (1 - \xi_i - y_i f(x_i)) = 0$ and $\mu_i \xi_i = 0$"
        cases = [
            (rf"0 < \alpha_i < {cost}", "=", "a free support vector"),
            (rf"\alpha_i = {cost}", r"\le", "a bounded support vector"),
        ]
    if problem._kind == "budget":
        products += r", and $C (\sum_i \xi_i - B) = 0$"
    roles = [
        rf"{alpha} \quad\Rightarrow\quad y_i f(x_i) {relation} 1 \quad \text{{({role})}}"
        for alpha, relation, role in [(r"\alpha_i = 0", r"\ge", "not a support vector"), *cases]
    ]
    prose = (
        "The constraints are affine, so at the optimum the primal and dual values are equal. Then each "
        f"multiplier times its constraint is zero: {products}. That gives every row a role."
    )
    return _Step("Complementary slackness", prose, roles)


def _to_representer(problem: Problem) -> list[_Step]:
    notation = Notation(problem)
    kernel, rest = notation.kernel("x_i", "x_j"), r"{w_\perp}"
    span = rf"\sum_j \beta_j {notation.feature('x_j')}"
    return [
        _Step("Primal", "The data meets $w$ only in the scores $f(x_i)$.", statements.primal(problem)),
        _Step(
            "Orthogonal split",
            "Any $w$ is a part in the span of the data, plus a part orthogonal to every row.",
            [rf"w = {span} + {rest},\quad {notation.product(rest, 'x_i')} = 0"],
        ),
        _Step(
            "Scores",
            "The orthogonal part changes no score.",
            [rf"{notation.product('w', 'x_i')} = \sum_j \beta_j\, {kernel} = (G \beta)_i"],
        ),
        _Step(
            "Norm",
            "By Pythagoras it only adds to the norm. The penalty increases with the norm, so some solution "
            rf"has ${rest} = 0$, and then $\lVert w \rVert^2 = \beta^\top G \beta$.",
            [rf"\lVert w \rVert^2 = \beta^\top G \beta + \lVert {rest} \rVert^2"],
        ),
        _Step(
            "Representer form",
            "One unknown for each row remains, whatever the dimension of $w$.",
            statements.representer(problem),
        ),
    ]
