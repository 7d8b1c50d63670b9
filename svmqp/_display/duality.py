"""From a primal in symbols to its dual, by pushing weights down its formulas.

Each function turns its weight into multipliers on its arguments, and each linear map passes one on through
its adjoint. What reaches a variable is the Lagrangian's gradient in it. No slack or epigraph is introduced.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from svmqp._display import conjugates, latex
from svmqp._display.algebra import ONE, SCALAR, UNIT, ZERO, Formula, Leaf, Relation, leaves_of, lifted
from svmqp._display.conjugates import NORM, NORM_1, SQUARED, Conjugate, maximum
from svmqp._display.printer import LatexProgram, Printer
from svmqp._display.symbols import Primal


class Duality:
    def __init__(self, primal: Primal) -> None:
        self.primal = primal
        self.conditions: list[Relation] = []
        self.weights: dict[Leaf, Formula] = defaultdict(lambda: ZERO)  # ONE's is all that holds no variable
        self.multipliers: dict[Leaf, Relation | Leaf] = {}  # each with the constraint or function it is of
        self.conjugates: dict[Relation | Leaf, Conjugate] = {}  # those that bring new multipliers
        self.norms: dict[Leaf | None, dict[str, Formula]] = defaultdict(dict)  # weights, by their templates
        self.eliminated: dict[Leaf, Formula] = {}

        self._push(UNIT, primal.objective)
        for relation in primal.constraints:
            self._add(relation, conjugates.of_relation(relation))
        # The outer functions go first, so that each has all its weight by its turn.
        for leaf in reversed(leaves_of([primal.objective, *(each.excess for each in primal.constraints)])):
            weight = self.weights[leaf]
            if leaf.text in (SQUARED, NORM, NORM_1) and (x := leaf.args[0].leaf) in primal.variables:
                self.norms[x][leaf.text] = weight + self.norms[x].get(leaf.text, 0)
            elif leaf.conjugate:
                self._add(leaf, leaf.conjugate(weight))
        self.minima = {x: self._minimum(x) for x in primal.variables}
        self.gain = self.weights[ONE]
        for value, conditions in self.minima.values():
            self.gain += value
            self.conditions += conditions

        on_scores = leaves_of([self.weights[each] for each in primal.outputs])
        others = [m for m in self.multipliers if m not in on_scores]
        for eliminate in self._by_equation, self._by_floor:
            others = [m for m in others if not eliminate(m)]
        self.kept = [m for m in self.multipliers if m in on_scores] + others
        for m in [*self.kept, *self.eliminated]:
            m.text = primal.name(*filter(None, [m.text, *_symbols(m, self.multipliers[m], m in on_scores)]))

    def dual(self) -> LatexProgram:
        show = Printer(self.primal.by_entry)
        objective, constraints = show(self.gain), show.relations(arranged(self.conditions))
        owners = [
            rf"{m.text} \text{{ is the multiplier of }} {latex.text(name)}"
            for m in self.kept
            if (name := getattr(self.multipliers[m], "name", ""))
        ]
        definitions = [*self.primal.notes, *show.definitions(), *owners]
        return LatexProgram("maximise", [m.text for m in self.kept], objective, constraints, definitions)

    def _push(self, weight: Formula, formula: Formula) -> None:
        for term in formula.terms:
            self.weights[term.leaf] += weight.pulled_back(term)

    def _add(self, owner: Relation | Leaf, conjugate: Conjugate) -> None:
        for weight, formula in conjugate.pairs.items():
            self._push(weight, formula)
            for m in weight.leaves:
                if m not in self.multipliers:
                    self.multipliers[m], self.conjugates[owner] = owner, conjugate
                    if m.sign:
                        conjugate.conditions.append(Relation(ZERO, lifted(m)))
        self.weights[ONE] += conjugate.gain
        self.conditions += conjugate.conditions

    def _minimum(self, x: Leaf) -> tuple[Formula, list[Relation]]:
        """The least over x of its own weighted norms minus ⟨pull, x⟩, and the conditions for it."""
        norms, pull = self.norms[x], -self.weights[x]
        if not norms:
            return ZERO, [Relation(pull, kind="=")]
        if [*norms] == [NORM_1]:
            return ZERO, [Relation(conjugates.norm(pull, math.inf), norms[NORM_1])]
        if NORM_1 in norms:
            pull = maximum(conjugates.absolute(pull) - norms[NORM_1], ZERO)
        through_gram = x in self.primal.functions and self.primal.functions[x].squared(pull)
        square = through_gram or conjugates.squared(pull)
        if NORM in norms:
            length = square**0.5 if through_gram else conjugates.norm(pull)
            if SQUARED not in norms:
                return ZERO, [Relation(length, norms[NORM])]
            square = maximum(length - norms[NORM], ZERO) ** 2
        return conjugates.quotient(square, norms[SQUARED]) / -4, []

    def _by_equation(self, m: Leaf) -> bool:
        """Solve an equation for a multiplier such as that of ξ ≥ 0, unless its constraint has a price."""
        if isinstance(self.multipliers[m], Leaf) or m not in self.gain.leaves:
            for each in self.conditions:
                if each.kind == "=" and (value := _solved(each, m)):
                    return self._replace(m, value, [each])
        return False

    def _by_floor(self, m: Leaf) -> bool:
        """A multiplier that is best as small as possible equals the largest of its lower bounds."""
        floors = [
            each
            for each in self.conditions
            if m in each.excess.leaves and not (each.kind == r"\le" and _falls(-each.excess, m))
        ]
        values = [each.kind == r"\le" and _falls(each.excess, m) and _solved(each, m) for each in floors]
        bounds = [each for each in values if each and each.terms]
        if not (bounds and all(values) and _falls(self.gain, m)):
            return False
        if m.sign and all(each.sign < 1 for each in bounds):
            bounds.append(ZERO)
        return self._replace(m, maximum(*bounds) if bounds[1:] else bounds[0], floors)

    def _replace(self, m: Leaf, value: Formula, used: list[Relation]) -> bool:
        self.eliminated[m], self.gain = value, self.gain.replaced(m, value)
        self.conditions = [
            Relation(each.left.replaced(m, value), each.right.replaced(m, value), each.kind)
            for each in self.conditions
            if each not in used
        ]
        return True


def _symbols(m: Leaf, owner: Relation | Leaf, is_on_scores: bool) -> list[str]:
    """As textbooks do: α or β for the rows, μ for ξ ≥ 0, γ for a function, and λ for one number."""
    if m.shape == SCALAR:
        return [r"\lambda", r"\delta", r"\zeta", r"\theta"]
    if is_on_scores:
        letter = r"\alpha" if m.sign else r"\beta"
    else:
        letter = r"\gamma" if isinstance(owner, Leaf) else r"\mu"
    return [letter, f"{letter}^*"]


def _solved(relation: Relation, m: Leaf) -> Formula | None:
    """The m at which the two sides are equal, if m stands there once and with only a number."""
    excess = relation.excess
    match [term for term in excess.terms if m in term.leaf.leaves]:
        case [(number, (), leaf, ())] if leaf is m:
            return lifted(m) - excess / number
    return None


def _falls(formula: Formula, m: Leaf) -> bool:
    """Whether the formula never rises with m."""
    return all(
        term.slope < 0
        and (term.leaf is m or (term.leaf.is_increasing and all(_falls(-x, m) for x in term.leaf.args)))
        for term in formula.terms
        if m in term.leaf.leaves
    )


def arranged(relations: Iterable[Relation]) -> list[Relation]:
    """With each multiplier on the side where it needs no minus sign. Lower bounds come first."""
    result = []
    for relation in relations:
        excess = relation.excess
        if relation.kind in (r"\le", "="):
            rising = [term for term in excess.terms if term.leaf is not ONE and term.number > 0]
            left = Formula(excess.shape, rising or [term for term in excess.terms if term.leaf is ONE])
            relation = Relation(left, left - excess, relation.kind)
        if excess.terms:
            result.append(relation)
    return sorted(result, key=lambda each: each.kind == "=" or bool(each.left.leaves))
