"""The dual of any convex model, derived in matrices. The user's words stand only in formulas, as text."""

from __future__ import annotations

from svmqp._display.algebra import ONE, ZERO, Formula, Leaf, Relation, added, applied, inner, lifted
from svmqp._display.conjugates import SQUARED
from svmqp._display.duality import Duality, arranged
from svmqp._display.printer import Printer, index_of, named
from svmqp._display.steps import DerivationStep


def in_matrices(duality: Duality) -> list[DerivationStep]:
    primal, show = duality.primal, Printer(duality.primal.by_entry)
    prose = (
        "Comparisons and functions of one number act entry by entry, and a plain norm is that of all entries."
    )
    steps = [DerivationStep("Primal", prose, primal.statement(show))]

    def add(title: str, prose: str, lines: list[str]) -> None:
        """A step begins with the symbols that it is the first to use."""
        if lines:
            lines = [each.replace(r"\quad + -", r"\quad - ") for each in lines]
            steps.append(DerivationStep(title, prose, lines, show.definitions()))

    def under(conditions: list[Relation], formula: str) -> str:
        return r",\quad ".join([formula, *show.relations(arranged(conditions))])

    def maximand(template: str, owner: Relation | Leaf) -> str:
        pairs, conditions, gain = duality.conjugates[owner]
        return under(conditions, show.filled(template, added(*map(inner, pairs, pairs.values()), gain)))

    products = [maximand(r"\quad + #0", each) + named(each) for each in primal.constraints]
    add(
        "Lagrangian",
        "Give each constraint a multiplier, and add their product to the objective.",
        products and [show.filled(r"\mathcal{L} = #0", primal.objective), *products],
    )
    maxima: list[str] = []
    for leaf in duality.conjugates:
        if isinstance(leaf, Leaf):
            over = ", ".join(m.text for m, owner in duality.multipliers.items() if owner is leaf)
            weighted = inner(duality.weights[leaf], lifted(leaf))
            maxima += show(weighted), maximand(rf"\quad = \max_{{{over}}}\, ##0", leaf)
    add(
        "Conjugates",
        "A convex function is the maximum of the affine ones below it. Write each so, from the outside in, "
        "with a multiplier for its slope.",
        maxima,
    )
    parts = {x: _own(x, duality.norms[x]) + inner(duality.weights[x], lifted(x)) for x in primal.variables}
    add(
        "Stationarity",
        r"Hold the multipliers fixed, and collect the Lagrangian $\mathcal{L}$ by variable. The dual "
        "function is its minimum over the variables. It is convex in them, so set each gradient to zero.",
        [
            show.filled(r"\mathcal{L} = #0", duality.weights[ONE]),
            *(show.filled(r"\quad + #0", part) for part in parts.values()),
            *(_stationary(show, duality, x) for x in parts),
        ],
    )
    add(
        "Substituting back",
        r"Each variable's terms then have these minima. Where a condition fails, the minimum is $-\infty$.",
        [
            under(conditions, show.filled(r"\min_{#0}\, ##1 = #2", lifted(x), parts[x], value))
            for x, (value, conditions) in duality.minima.items()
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
            for m, excess in duality.conjugates[each].pairs.items()
        ],
    )
    return steps


def _own(x: Leaf, norms: dict[str, Formula], prefix: str = "") -> Formula:
    return added(*(weight * applied(prefix + template, lifted(x)) for template, weight in norms.items()))


def _stationary(show: Printer, duality: Duality, x: Leaf) -> str:
    """Labelled with its variable."""
    kinks, pull = dict(duality.norms[x]), -duality.weights[x]
    gradient = kinks.pop(SQUARED, ZERO) * x * 2
    if kinks:
        template = r"0 \in \partial_{#0} \mathcal{L} \quad\Rightarrow\quad #1 \in #2"
        return show.filled(template, lifted(x), pull - gradient, _own(x, kinks, r"\partial "))
    equation = "".join(show.relations(arranged(duality.minima[x][1]))) or f"{show(gradient)} = {show(pull)}"
    return rf"\nabla_{{{x.text}}} \mathcal{{L}} = 0 \quad\Rightarrow\quad {equation}"
