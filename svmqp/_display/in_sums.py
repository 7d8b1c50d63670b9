"""The dual of the hard, soft and budget problems, derived row by row as in a first course.

In these templates «slack:…» is there only if the problem has that part, and @cost stands for a formula.
"""

from __future__ import annotations

import re
from dataclasses import replace

from svmqp._display.duality import Duality
from svmqp._display.printer import LatexProgram, Printer
from svmqp._display.statements import Stated
from svmqp._display.steps import DerivationStep


def in_sums(stated: Stated) -> list[DerivationStep]:
    kind, f, primal, dual = stated.problem._kind, stated.f, stated.statement(), Duality(stated).dual()
    pairs = rf"\sum_i \sum_j \alpha_i \alpha_j y_i y_j\, {f.kernel('x_i', 'x_j')}"
    summed = replace(dual, objective=dual.objective.replace(r"\alpha^\top Q \alpha", pairs), definitions=[])
    has = {
        "hard": kind == "hard",
        "slack": kind != "hard",
        "budget": kind == "budget",
        "intercept": stated.problem.intercept,
        "kernel": not f.is_linear,
    }
    formulas = {
        "cost": Printer()(stated.C, "i") if stated.C.terms else "C",
        "feature": f.feature("x_i"),
        "product": f.product("w", "x_i"),
        "primal": primal.objective,
        "dual": summed.objective,
    }

    def filled(template: str) -> str:
        template = re.sub(r"«(\w+):(.*?)»", lambda part: part[2] if has[part[1]] else "", template)
        return re.sub(r"@(\w+)", lambda name: formulas[name[1]], template)

    def step(title: str, prose: str, *lines: str, program: LatexProgram | None = None) -> DerivationStep:
        return DerivationStep(title, filled(prose), program or [], [*filter(None, map(filled, lines))])

    return [
        step(
            "Primal", r"The margin is $1 / \lVert w \rVert$, so a short $w$ is a wide margin.", program=primal
        ),
        step(
            "Lagrangian",
            r"Give each margin constraint a multiplier $\alpha_i \ge 0$"
            r"«slack:, and each $\xi_i \ge 0$ a multiplier $\mu_i \ge 0$»."
            r"«budget: Call the budget's multiplier $C \ge 0$.»",
            r"\mathcal{L} = @primal + \sum_i \alpha_i \big(1«slack: - \xi_i»"
            r" - y_i (@product«intercept: + w_0»)\big)"
            r"«slack: - \sum_i \mu_i \xi_i»«budget: + C \Big(\sum_i \xi_i - B\Big)»",
        ),
        step(
            "Stationarity",
            r"The dual function is the minimum of $\mathcal{L}$ over the primal variables. It is convex in "
            "them, so set each derivative to zero.",
            r"\nabla_w \mathcal{L} = 0 \quad\Rightarrow\quad w = \sum_i \alpha_i y_i @feature",
            r"«intercept:\partial \mathcal{L} / \partial w_0 = 0"
            r" \quad\Rightarrow\quad \sum_i \alpha_i y_i = 0»",
            r"«slack:\partial \mathcal{L} / \partial \xi_i = 0"
            r" \quad\Rightarrow\quad \alpha_i + \mu_i = @cost»",
        ),
        step(
            "Dual",
            r"Collect $\mathcal{L}$ by variable, and put these in. Only the multipliers remain, and the data "
            r"enters through inner products alone«kernel:, as $K(x, z) = \langle \phi(x), \phi(z) \rangle$»."
            r"«slack: The condition $\mu_i \ge 0$ becomes $\alpha_i \le @cost$.»",
            r"\mathcal{L} = \tfrac{1}{2} \lVert w \rVert^2 - \sum_i \alpha_i y_i\, @product"
            r"«intercept: - w_0 \sum_i \alpha_i y_i»«slack: + \sum_i (@cost - \alpha_i - \mu_i)\, \xi_i»"
            r" + \sum_i \alpha_i«budget: - B C»",
            r"\quad = \tfrac{1}{2} \lVert w \rVert^2 - \lVert w \rVert^2«intercept: - 0»«slack: + 0»"
            r" + \sum_i \alpha_i«budget: - B C»",
            r"\quad = @dual",
            program=summed,
        ),
        step(
            "Dual in matrix form",
            "$Q$ is positive semidefinite, so this is a convex quadratic program.",
            program=dual,
        ),
        step(
            "Complementary slackness",
            "The constraints are affine, so at the optimum the primal and dual values are equal. Then each "
            r"multiplier times its constraint is zero: $\alpha_i (1«slack: - \xi_i» - y_i f(x_i)) = 0$"
            r"«slack: and $\mu_i \xi_i = 0$»«budget:, and $C (\sum_i \xi_i - B) = 0$». "
            "That gives every row a role.",
            r"\alpha_i = 0 \quad\Rightarrow\quad y_i f(x_i) \ge 1 \quad \text{(not a support vector)}",
            r"«hard:\alpha_i > 0 \quad\Rightarrow\quad y_i f(x_i) = 1 \quad \text{(a support vector)}»",
            r"«slack:0 < \alpha_i < @cost \quad\Rightarrow\quad y_i f(x_i) = 1"
            r" \quad \text{(a free support vector)}»",
            r"«slack:\alpha_i = @cost \quad\Rightarrow\quad y_i f(x_i) \le 1"
            r" \quad \text{(a bounded support vector)}»",
        ),
    ]
