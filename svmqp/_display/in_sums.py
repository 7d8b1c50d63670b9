"""The dual of the hard, soft and budget problems, derived row by row as in a first course."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from svmqp._display.duality import Duality
from svmqp._display.printer import Printer
from svmqp._display.statements import Stated
from svmqp._display.steps import DerivationStep
from svmqp._display.symbols import FunctionSymbols

HALF = r"\tfrac{1}{2}"


def in_sums(stated: Stated) -> list[DerivationStep]:
    problem, notation, primal, dual = stated.problem, stated.f, stated.statement(), Duality(stated).dual()
    cost = Printer()(stated.C, "i") if stated.C.terms else "C"
    pairs = rf"\sum_i \sum_j \alpha_i \alpha_j y_i y_j\, {notation.kernel('x_i', 'x_j')}"
    summed = replace(dual, objective=dual.objective.replace(r"\alpha^\top Q \alpha", pairs), definitions=[])
    substitution = r"Collect $\mathcal{L}$ by variable, and put these in. Only the multipliers remain"
    if notation.is_linear:
        substitution += ", and the data enters through inner products alone."
    else:
        substitution += r", and $\phi$ enters only through $K(x, z) = \langle \phi(x), \phi(z) \rangle$."
    if problem._kind != "hard":
        substitution += rf" The condition $\mu_i \ge 0$ becomes $\alpha_i \le {cost}$."
    return [
        DerivationStep(
            "Primal",
            "The margin is $1 / \\lVert w \\rVert$, so a short $w$ is a wide margin.",
            primal,
        ),
        _lagrangian(problem, notation, Printer(True)(stated.objective)),
        _stationarity(problem, notation, cost),
        DerivationStep(
            "Dual", substitution, summed, _substitution(problem, notation, cost, summed.objective)
        ),
        DerivationStep(
            "Dual in matrix form",
            "$Q$ is positive semidefinite, so this is a convex quadratic program.",
            dual,
        ),
        _slackness(problem, cost),
    ]


def _lagrangian(problem: Any, notation: FunctionSymbols, objective: str) -> DerivationStep:
    kind, score = problem._kind, notation.product("w", "x_i") + (" + w_0" if problem.intercept else "")
    prose = r"Give each margin constraint a multiplier $\alpha_i \ge 0$"
    formula, slack = rf"\mathcal{{L}} = {objective}", "" if kind == "hard" else r" - \xi_i"
    formula += rf" + \sum_i \alpha_i \big(1{slack} - y_i ({score})\big)"
    if kind != "hard":
        prose += r", and each $\xi_i \ge 0$ a multiplier $\mu_i \ge 0$"
        formula += r" - \sum_i \mu_i \xi_i"
    if kind == "budget":
        prose += r". Call the budget's multiplier $C \ge 0$"
        formula += r" + C \Big(\sum_i \xi_i - B\Big)"
    return DerivationStep("Lagrangian", f"{prose}.", [formula])


def _stationarity(problem: Any, notation: FunctionSymbols, cost: str) -> DerivationStep:
    conditions = [(r"\nabla_w \mathcal{L}", rf"w = \sum_i \alpha_i y_i {notation.feature('x_i')}")]
    if problem.intercept:
        conditions.append((r"\partial \mathcal{L} / \partial w_0", r"\sum_i \alpha_i y_i = 0"))
    if problem._kind != "hard":
        conditions.append((r"\partial \mathcal{L} / \partial \xi_i", rf"\alpha_i + \mu_i = {cost}"))
    return DerivationStep(
        "Stationarity",
        r"The dual function is the minimum of $\mathcal{L}$ over the primal variables. It is convex in them, "
        "so set each derivative to zero.",
        [rf"{derivative} = 0 \quad\Rightarrow\quad {result}" for derivative, result in conditions],
    )


def _substitution(problem: Any, notation: FunctionSymbols, cost: str, result: str) -> list[str]:
    square, rest = (
        r"\lVert w \rVert^2",
        r" + \sum_i \alpha_i" + (" - B C" if problem._kind == "budget" else ""),
    )
    collected = rf"{HALF} {square} - \sum_i \alpha_i y_i\, {notation.product('w', 'x_i')}"
    vanishing = [r" - w_0 \sum_i \alpha_i y_i"] if problem.intercept else []
    if problem._kind != "hard":
        vanishing.append(rf" + \sum_i ({cost} - \alpha_i - \mu_i)\, \xi_i")
    zeros = "".join(f"{part[:3]}0" for part in vanishing)
    return [
        rf"\mathcal{{L}} = {collected}{''.join(vanishing)}{rest}",
        rf"\quad = {HALF} {square} - {square}{zeros}{rest}",
        rf"\quad = {result}",
    ]


def _slackness(problem: Any, cost: str) -> DerivationStep:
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
    return DerivationStep("Complementary slackness", prose, roles)
