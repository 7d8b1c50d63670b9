"""The dual of any convex model, derived in matrices. The user's words stand only in formulas, as text."""

from __future__ import annotations

from svmqp._display.algebra import PRODUCT, SCALAR, SUM, ZERO, Formula, Leaf, Relation, applied, inner, lifted
from svmqp._display.conjugates import SQUARED
from svmqp._display.duality import Duality, Least, arranged, sign_of
from svmqp._display.printer import Printer, index_of, named
from svmqp._display.steps import DerivationStep

_L, _THEN = r"\mathcal{L}", r" \quad\Rightarrow\quad "


def in_matrices(duality: Duality) -> list[DerivationStep]:
    primal, show = duality.primal, Printer(duality.primal.by_entry)
    prose = (
        "Comparisons and functions of one number act entry by entry, and a plain norm is that of all entries."
    )
    steps = [DerivationStep("Primal", prose, primal.statement(show))]

    def add(title: str, prose: str, lines: list[str]) -> None:
        """A step begins with the symbols that it is the first to use."""
        if lines:
            steps.append(DerivationStep(title, prose, lines, show.definitions()))

    def line(lead: str, formula: Formula, conditions: list[Relation], binding: int = SUM) -> str:
        text = f"{lead} {show(formula, None, binding)}".replace("+ -", "- ")
        return r",\quad ".join([text, *show.relations(arranged(conditions))])

    def maximised(owner: Relation | Leaf, lead: str, binding: int = SUM) -> str:
        pairs, conditions, gain = duality.conjugates[owner]
        over = [m for m, each in duality.multipliers.items() if each is owner]
        signs = [each for m in over for each in sign_of(m)]
        value = sum((inner(*pair) for pair in pairs), ZERO) + gain
        return line(lead.replace("@", ", ".join(m.text for m in over)), value, [*signs, *conditions], binding)

    products = [maximised(each, r"\quad +") + named(each) for each in primal.constraints]
    add(
        "Lagrangian",
        "Give each constraint a multiplier, and add their product to the objective.",
        products and [f"{_L} = {show(primal.objective)}", *products],
    )
    add(
        "Conjugates",
        "A convex function is the maximum of the affine ones below it. Write each so, from the outside in, "
        "with a multiplier for its slope.",
        [
            text
            for leaf in duality.conjugates
            if isinstance(leaf, Leaf)
            for text in (
                show(inner(duality.weights[leaf], lifted(leaf))),
                maximised(leaf, r"\quad = \max_{@}\,", PRODUCT),
            )
        ],
    )
    parts = {x: _own(x, least.norms) + inner(-least.pull, lifted(x)) for x, least in duality.least.items()}
    add(
        "Stationarity",
        f"Hold the multipliers fixed, and collect the Lagrangian ${_L}$ by variable. The dual function is "
        "its minimum over the variables. It is convex in them, so set each gradient to zero.",
        [
            f"{_L} = {show(duality.rest)}",
            *(line(r"\quad +", part, []) for part in parts.values()),
            *(_stationary(show, *each) for each in duality.least.items()),
        ],
    )
    add(
        "Substituting back",
        r"Each variable's terms then have these minima. Where a condition fails, the minimum is $-\infty$.",
        [
            line(line(rf"\min_{{{x.text}}}\,", parts[x], [], PRODUCT) + " =", least.value, least.conditions)
            for x, least in duality.least.items()
        ],
    )
    add(
        "Elimination",
        "An equation fixes some multipliers, and others are best at their lower bounds. They drop out.",
        [f"{m.text} = {show(value)}" for m, value in duality.eliminated.items()],
    )
    steps.append(DerivationStep("Dual", "Maximise what is left, under all the conditions.", duality.dual()))
    add(
        "Complementary slackness",
        "The two optima are equal if the model is piecewise quadratic, or if some point is strictly inside "
        "its nonlinear constraints and domains. Then each multiplier times its constraint is zero.",
        [
            f"{show(m * excess.factored()[1], index_of(m.shape))} = 0{named(each)}"
            for each in primal.constraints
            if each.kind == r"\le"
            for m, excess in duality.conjugates[each].pairs
        ],
    )
    return steps


def _own(x: Leaf, norms: dict[str, Formula], prefix: str = "") -> Formula:
    return sum(
        (c * applied(prefix + template, lifted(x), binding=PRODUCT) for template, c in norms.items()), ZERO
    )


def _stationary(show: Printer, x: Leaf, least: Least) -> str:
    """Labelled with its variable."""
    kinks = dict(least.norms)
    gradient = kinks.pop(SQUARED, ZERO) * x * 2
    if kinks:
        slopes = show(_own(x, kinks, r"\partial "))
        return rf"0 \in \partial_{{{x.text}}} {_L}{_THEN}{show(least.pull - gradient)} \in {slopes}"
    derivative = rf"\partial {_L} / \partial {x.text}" if x.shape == SCALAR else rf"\nabla_{{{x.text}}} {_L}"
    equation = "".join(show.relations(arranged(least.conditions))) or f"{show(gradient)} = {show(least.pull)}"
    return f"{derivative} = 0{_THEN}{equation}"
