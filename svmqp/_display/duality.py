"""From a primal in symbols to its dual, by pushing weights down its formulas.

Each function turns its weight into multipliers on its arguments, and each linear map passes one on through
its adjoint. What reaches a variable is the Lagrangian's gradient in it. No slack or epigraph is introduced.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from svmqp._display import conjugates, latex
from svmqp._display.algebra import ONE, SCALAR, UNIT, ZERO, Formula, Leaf, Monomial, Relation, lifted
from svmqp._display.conjugates import NORM, NORM_1, SQUARED, Conjugate, maximum
from svmqp._display.printer import LatexProgram, Printer
from svmqp._display.symbols import Primal


class Least(NamedTuple):
    """The least over x of its own `norms`, each with a weight, minus ⟨pull, x⟩."""

    norms: dict[str, Formula]  # by their templates
    pull: Formula
    conditions: list[Relation]
    value: Formula = ZERO


class Duality:
    def __init__(self, primal: Primal) -> None:
        self.primal, self.gain = primal, ZERO
        self.conditions: list[Relation] = []
        self.weights: dict[Leaf, Formula] = defaultdict(lambda: ZERO)
        self.multipliers: dict[Leaf, Relation | Leaf] = {}  # each with the constraint or function it is of
        self.conjugates: dict[Relation | Leaf, Conjugate] = {}
        self._norms: dict[Leaf | None, dict[str, Formula]] = {x: {} for x in primal.variables}

        self._push(UNIT, primal.objective)
        for relation in primal.constraints:
            self._add(relation, conjugates.of_relation(relation))
        self._push_through_functions()
        self.rest = self.weights[ONE] + self.gain  # the terms that hold no primal variable
        self.least = {x: self._least(x) for x in primal.variables}
        self.gain = sum((least.value for least in self.least.values()), self.rest)
        self.conditions += [each for least in self.least.values() for each in least.conditions]

        scores = [each.leaf for f in primal.functions.values() for each in f.scores.values() if each.leaf]
        self.kept = [m for m in self.multipliers if any(m in self.weights[each].leaves for each in scores)]
        self.eliminated: dict[Leaf, Formula] = {}
        others = [m for m in self.multipliers if m not in self.kept]
        for m in self.kept:
            m.text = self._symbol(m, *((r"\alpha", r"\alpha^*") if m.sign else (r"\beta", r"\beta^*")))
        for eliminate in self._by_equation, self._by_floor:
            others = [m for m in others if not eliminate(m)]
        self.kept += others
        for m in [*others, *self.eliminated]:
            m.text = self._symbol(
                m, *((r"\gamma", r"\eta") if self._is_of_function(m) else (r"\mu", r"\mu^*"))
            )

    def dual(self) -> LatexProgram:
        show = Printer(self.primal.by_entry)
        objective, constraints = show(self.gain), show.relations(arranged(self.conditions))
        owners = [
            rf"{m.text} \text{{ is the multiplier of }} {latex.text(name)}"
            for m in self.kept
            if (name := getattr(self.multipliers[m], "name", ""))
        ]
        over = [m.text for m in self.kept]
        return LatexProgram("maximise", over, objective, constraints, self.primal.where(show) + owners)

    def _push(self, weight: Formula, formula: Formula) -> None:
        for term, number in formula.terms:
            self.weights[term.leaf] += weight.scaled(number, term.scalars).along(
                how.T for how in term.maps[::-1]
            )

    def _add(self, owner: Relation | Leaf, conjugate: Conjugate) -> None:
        for weight, formula in conjugate.pairs:
            self._push(weight, formula)
            for m in weight.leaves - self.multipliers.keys():
                self.multipliers[m], self.conjugates[owner] = owner, conjugate
                self.conditions += sign_of(m)
        self.gain += conjugate.gain
        self.conditions += conjugate.conditions

    def _push_through_functions(self) -> None:
        """The outer ones go first, so that each has all its weight by its turn."""
        done = set()
        while waiting := {
            leaf: leaf.conjugate for leaf in self.weights if leaf.conjugate and leaf not in done
        }:
            inside = {each for leaf in waiting for x in leaf.args for each in x.leaves}
            for leaf in (each for each in waiting if each not in inside):
                done.add(leaf)
                weight, own = self.weights[leaf], self._norms.get(leaf.args[0].leaf)
                if own is not None and leaf.text in (SQUARED, NORM, NORM_1):
                    own[leaf.text] = weight + own.get(leaf.text, 0)
                else:
                    self._add(leaf, waiting[leaf](weight))

    def _least(self, x: Leaf) -> Least:
        norms = self._norms[x]
        pull = rest = -self.weights[x].broadcast(x.shape)
        if not norms:
            return Least(norms, pull, [Relation(pull, ZERO, "=")])
        if [*norms] == [NORM_1]:
            return Least(norms, pull, [Relation(conjugates.norm(pull, math.inf), norms[NORM_1])])
        if NORM_1 in norms:
            rest = maximum(conjugates.absolute(pull) - norms[NORM_1], ZERO)
        through_gram = x in self.primal.functions and self.primal.functions[x].squared(rest)
        square = through_gram or conjugates.squared(rest)
        if NORM in norms:
            length = square**0.5 if through_gram else conjugates.norm(rest)
            if SQUARED not in norms:
                return Least(norms, pull, [Relation(length, norms[NORM])])
            square = maximum(length - norms[NORM], ZERO) ** 2
        return Least(norms, pull, [], conjugates.quotient(square, norms[SQUARED]) / -4)

    def _by_equation(self, m: Leaf) -> bool:
        """Solve an equation for a multiplier such as that of ξ ≥ 0, unless its constraint has a price."""
        if self._is_of_function(m) or m not in self.gain.leaves:
            for each in self.conditions:
                if each.kind == "=" and (value := _solved(each, m)):
                    return self._replace(m, value, [each])
        return False

    def _by_floor(self, m: Leaf) -> bool:
        """A multiplier that is best as small as possible equals the largest of its lower bounds."""
        floors = [
            each
            for each in self.conditions
            if not _falls(-each.excess, m) or (each.kind != r"\le" and m in each.excess.leaves)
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

    def _is_of_function(self, m: Leaf) -> bool:
        return isinstance(self.multipliers[m], Leaf)

    def _symbol(self, m: Leaf, *usual: str) -> str:
        """As textbooks do: α or β for the rows, μ for ξ ≥ 0, and λ for one number."""
        wanted = (r"\lambda", r"\delta") if m.shape == SCALAR else usual
        return self.primal.name(*filter(None, [m.text, *wanted, r"\zeta", r"\theta"]))


def sign_of(m: Leaf) -> list[Relation]:
    return [Relation(ZERO, lifted(m))] if m.sign else []


def _solved(relation: Relation, m: Leaf) -> Formula | None:
    """The m at which the two sides are equal, if m stands there once and with only a number."""
    number = dict(relation.excess.terms).get(Monomial(m), 0)
    rest = relation.excess - lifted(m) * number
    return rest / -number if number and m not in rest.leaves else None


def _falls(formula: Formula, m: Leaf) -> bool:
    """Whether the formula never rises with m."""
    return all(
        number * term.factor_sign < 0
        and (term.leaf is m or (term.leaf.is_increasing and all(_falls(-x, m) for x in term.leaf.args)))
        for term, number in formula.terms
        if m in term.leaf.leaves
    )


def arranged(relations: Iterable[Relation]) -> list[Relation]:
    """With the multipliers on one side, as far as that needs no minus sign. Lower bounds come first."""
    result = []
    for relation in relations:
        excess, is_equation = relation.excess, relation.kind == "="
        if is_equation or relation.kind == r"\le":
            left = excess.only(lambda term, number: term.leaf is not ONE and number > 0)
            if is_equation:
                excess = excess if left.terms else -excess
                left = excess.only(lambda term, _: term.leaf is not ONE)
            elif not left.terms:
                left = excess.only(lambda term, _: term.leaf is ONE)
            relation = Relation(left, left - excess, relation.kind)
        if excess.terms:
            result.append(relation)
    return sorted(result, key=lambda each: bool(each.left.leaves))
