"""The primal and the dual of a form that has been read, in matrices."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmqp._display import latex
from svmqp._display.algebra import (
    ONES,
    MatrixTerm,
    as_factor,
    broadcast,
    dot,
    joined,
    negated,
    total,
    transposed,
)
from svmqp._display.reading import Group, Operand, Reading, Unknown, stiffness
from svmqp._display.statements import HALF, LatexProgram, Notation
from svmqp._linalg.arrays import Array

_FLIPPED = {r"\le": r"\ge", r"\ge": r"\le", "=": "="}


@dataclass
class Least:
    """The least of an unknown's part of the Lagrangian, and what must hold for it to be finite."""

    value: list[MatrixTerm] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)


class Duality:
    """`by_entry` writes the dual with sums over i, which suits one multiplier for each row."""

    def __init__(self, reading: Reading, *, by_entry: bool = False) -> None:
        self.reading, self.symbols, self._by_entry = reading, reading.symbols, by_entry
        self.groups = reading.groups
        self.unknowns = [each for each in reading.unknowns if each.views or not each.is_flat]
        # The multiplier of x ≥ 0 only turns x's equation into an inequality.
        bounds = {group.bounded: group for group in reversed(self.groups)}
        self.implied = {each: group for each, group in bounds.items() if each and each.is_flat}
        self.least = {each: self._least(each) for each in self.unknowns}

    def primal(self) -> LatexProgram:
        """Of a reading with slacks."""
        constraints = [self._constraint(group) for group in self.groups]
        return self._statement("minimise", self.unknowns, self.objective(), constraints, [])

    def objective(self) -> list[MatrixTerm]:
        costs = [
            [*self.penalty(each), *(dot(cost, view.text) for view in each.views for cost in self._cost(view))]
            for each in self.unknowns
        ]
        return [part for cost in costs for part in cost] + self._constant()

    def penalty(self, unknown: Unknown) -> list[MatrixTerm]:
        x = unknown.symbol
        if unknown.l1:
            return [MatrixTerm(right=self.reading.source.penalty._latex)]
        if not np.any(unknown.ridge):
            return []
        weight = self.curvature(unknown, 0.5)
        if weight.right:
            return [MatrixTerm(1, weight.scalar, right=rf"\sum_i {_entry(weight.right)}\, {_entry(x)}^2")]
        return [MatrixTerm(1, re.sub(r"^0\.5(?= |$)", lambda _: HALF, weight.scalar), right=_squared(x))]

    def curvature(self, unknown: Unknown, factor: float) -> MatrixTerm:
        is_plain = unknown.points and unknown.ridge in (1, 2)  # ½‖w‖² and ‖w‖² hold no parameter
        role = "" if is_plain else "curvature"
        return self._entries(factor * np.atleast_1d(unknown.ridge), role)

    def residual(self, group: Group) -> list[MatrixTerm]:
        """What a constraint keeps at or below 0."""
        return self.target(group) + [-how.of(view.text) for view, how in group.maps.items()]

    def target(self, group: Group) -> list[MatrixTerm]:
        return self.symbols.shifted(group.terms.target, group.role)

    def pull(self, unknown: Unknown) -> list[MatrixTerm]:
        """Minus the gradient of the Lagrangian in the unknown, without that of its penalty."""
        pull = []
        for view in unknown.views:
            parts = self.forces(view) + negated(self._cost(view))
            pull += [as_factor(parts)._replace(left=transposed(view.features))] if view.features else parts
        return pull

    def forces(self, view: Operand, *, but: Group | None = None) -> list[MatrixTerm]:
        return [
            each.maps[view].T.of(each.symbol) for each in self.groups if view in each.maps and each is not but
        ]

    def balance(
        self, unknown: Unknown, *, but: Group | None = None
    ) -> tuple[list[MatrixTerm], str, list[MatrixTerm]]:
        """Stationarity in an unknown with no penalty, as two sides and their relation."""
        view, relation = unknown.views[0], "="
        if unknown.points:
            left, right = self.pull(unknown), []
        else:
            left, right = self.forces(view, but=but), self._cost(view)
        if but is not None:
            relation = r"\le" if but.maps[view].sign > 0 else r"\ge"
        if left and left[0].sign < 0:
            left, relation, right = negated(left), _FLIPPED[relation], negated(right)
        if but is not None:
            right += negated(each for each in left if each.sign < 0)
            left = [each for each in left if each.sign > 0]
        return broadcast(left), relation, broadcast(right)

    def gain(self) -> list[MatrixTerm]:
        """The dual's objective."""
        gain = [part for group in self.groups for part in self._gain(group)]
        return gain + [part for least in self.least.values() for part in least.value] + self._constant()

    def dual(self) -> LatexProgram:
        kept = [group for group in self.groups if group not in self.implied.values()]
        ends = {group.symbol: self._ends(group) for group in kept}
        others = [each for least in self.least.values() for each in least.constraints]
        for unknown in self.unknowns:
            if not unknown.is_flat:
                continue
            left, relation, right = self.balance(unknown, but=self.implied.get(unknown))
            end = ends.get(total(left)) if relation != "=" else None
            if end is not None and not end[relation == r"\le"]:
                end[relation == r"\le"] = total(right)
            else:
                others.append(f"{total(self._summed(each, -1) for each in left)} {relation} {total(right)}")
        boxes = [_box(self._each(group), *ends[group.symbol]) for group in kept if any(ends[group.symbol])]
        definitions = [each for least in self.least.values() for each in least.definitions]
        if any(np.any(group.terms.logistic) for group in kept):
            definitions.insert(0, r"H(p) = -p \log p - (1 - p) \log(1 - p)")
        weights = [each.ridge for each in self.unknowns] + [group.terms.kappa for group in kept]
        if any(np.any(each) and not np.all(each) for each in weights):
            definitions.append(r"\text{a row of weight 0 must have 0 above its fraction bar}")
        return self._statement("maximise", kept, self.gain(), boxes + others, definitions)

    def _statement(
        self,
        sense: str,
        over: list[Any],
        objective: list[MatrixTerm],
        constraints: list[str],
        definitions: list[str],
    ) -> LatexProgram:
        statement = LatexProgram(
            sense, [each.symbol for each in over], total(objective), constraints, definitions
        )
        needed = self.symbols.defined_in([statement.objective, *constraints, *definitions])
        return replace(statement, definitions=definitions + needed)

    def _constraint(self, group: Group) -> str:
        """The model on the left, and the levels and slacks on the right."""
        parts = [(view.unknown.is_model, how.of(view.text)) for view, how in group.maps.items()]
        if parts and not any(is_model for is_model, _ in parts):
            parts[0] = True, parts[0][1]
        left = [part for is_model, part in parts if is_model]
        right = self.target(group) + [-part for is_model, part in parts if not is_model]
        relation = "=" if group.is_signed else r"\ge"
        if left and left[0].sign < 0:
            left, relation, right = negated(left), _FLIPPED[relation], negated(right)
        return f"{total(left)} {relation} {total(right)}"

    def _cost(self, view: Operand) -> list[MatrixTerm]:
        return [self.symbols.vector(view.cost, view.role)] if view.cost.any() else []

    def _constant(self) -> list[MatrixTerm]:
        return [self.symbols.number(self.reading.constant, "")] if self.reading.constant else []

    def _entries(self, values: Array, role: str) -> MatrixTerm:
        """One number if they are all the same."""
        return broadcast([self.symbols.vector(values, role)])[0]

    def _each(self, group: Group) -> str:
        return _entry(group.symbol) if self._by_entry and len(group.terms) > 1 else group.symbol

    def _ends(self, group: Group) -> list[str]:
        ends = []
        for values, role in (group.terms.lower, "lower"), (group.terms.upper, "upper"):
            if np.isinf(values).any() or not values.any():
                ends.append("" if values.any() else "0")
            else:
                end = self._entries(values, role)
                ends.append(total([_indexed(end) if self._by_entry else end]))
        return ends

    def _summed(self, product: MatrixTerm, order: int = 1) -> MatrixTerm:
        if not (self._by_entry and product.left):
            return product
        row = "" if product.left.startswith(ONES) else _entry(transposed(product.left))
        return product._replace(left="", right=joined(r"\sum_i", *[row, _entry(product.right)][::order]))

    def _gain(self, group: Group) -> list[MatrixTerm]:
        terms, x = group.terms, group.symbol
        gain = [self._summed(dot(part, x)) for part in self.target(group)]
        if np.any(terms.epsilon):
            width = self._entries(np.broadcast_to(terms.epsilon, len(terms)), group.role)
            inside = rf"{width.right} \circ {x}" if width.right else x
            gain.append(MatrixTerm(-1, width.scalar, right=rf"\lVert {inside} \rVert_1"))
        if terms.kappa.any():
            gain.append(self._over(x, self._entries(2 * stiffness(terms), "curvature")))
        if np.any(terms.logistic):
            cost = _indexed(self._entries(terms.upper, "upper")).unsigned
            share = f"({cost})" if " " in cost else cost
            gain.append(MatrixTerm(right=rf"\sum_i {cost}\, H({_entry(x)} / {share})"))
        return gain

    def _over(self, x: str, divisor: MatrixTerm) -> MatrixTerm:
        """−Σ xᵢ²/divisorᵢ"""
        if divisor.right or self._by_entry:
            return MatrixTerm(-1, right=rf"\sum_i \frac{{{_entry(x)}^2}}{{{_indexed(divisor).unsigned}}}")
        return MatrixTerm(-1, _inverse(divisor), right=_squared(x))

    def _least(self, unknown: Unknown) -> Least:
        if unknown.is_flat or not (pull := self.pull(unknown)):
            return Least()
        divisor = self.curvature(unknown, 2.0) if np.any(unknown.ridge) else MatrixTerm()
        if not unknown.points:
            inside = as_factor(pull).right
            return Least(
                [
                    self._over(
                        f"({inside})" if " " in inside and len(pull) == 1 and divisor.right else inside,
                        divisor,
                    )
                ]
            )
        half = _inverse(divisor)
        if "." in divisor.scalar and " " not in divisor.scalar:  # 9 reads better than 1/0.111111
            half = latex.number(0.5 / unknown.ridge)
        if not unknown.l1 and all(view.features for view in unknown.views):
            return self._through_gram(unknown, half)
        v = self.symbols.new("v")
        least = Least(definitions=[f"{v} = {total(pull)}"])
        if unknown.l1 == 1:
            least.constraints.append(rf"\lVert {v} \rVert_\infty \le 1")
        elif unknown.l1:
            excess = rf"\sum_j \max(0,\, \lvert {v}_j \rvert - r)^2"
            least.value.append(MatrixTerm(-1, r"\tfrac{1}{2 - 2r}", right=excess))
        else:
            least.value.append(MatrixTerm(-1, half, right=_squared(v)))
        return least

    def _through_gram(self, unknown: Unknown, half: str) -> Least:
        """‖Φᵀβ‖² = βᵀGβ"""
        by_view = {view.features: self.forces(view) + negated(self._cost(view)) for view in unknown.views}
        parts, G, definitions = [by_view.get(each, []) for each in unknown.features], unknown.gram, []
        first = parts[0]
        is_short = len(parts) == 1 and not any(each.scalar for each in first)
        if is_short and len(first) == 1 and first[0].left in ("Y", "D", "A", r"A^\top"):
            x, matrix = first[0].right, first[0].left
            G = joined(transposed(matrix) if "A" in matrix else matrix, G, matrix)
            if self._by_entry:
                G = "Q"
                definitions.append(
                    rf"Q_{{ij}} = y_i y_j\, {Notation(self.reading.source).kernel('x_i', 'x_j')}"
                )
        elif is_short and not any(each.left for each in first):
            x = as_factor(first).right
        else:
            x, stacked = self.symbols.new(r"\beta", r"\gamma"), r";\ ".join(map(total, parts))
            definitions.append(f"{x} = {stacked}" if len(parts) == 1 else f"{x} = [{stacked}]")
        return Least([MatrixTerm(-1, half, right=joined(transposed(x), G, x))], [], definitions)


def _box(x: str, lower: str, upper: str) -> str:
    if not upper:
        return rf"{x} \ge {lower}"
    return rf"{lower} \le {x} \le {upper}" if lower else rf"{x} \le {upper}"


def _entry(symbol: str) -> str:
    is_plain = re.fullmatch(r"\\?[A-Za-z]+|\(.*\)", symbol)
    return f"{symbol}_i" if is_plain else f"({symbol})_i"


def _indexed(product: MatrixTerm) -> MatrixTerm:
    return product._replace(right=product.right and _entry(product.right))


def _squared(x: str) -> str:
    return rf"\lVert {latex.without_brackets(x)} \rVert^2"


def _inverse(number: MatrixTerm) -> str:
    if "frac" in number.scalar:
        return f"({number.scalar})^{{-1}}"
    return number.scalar and rf"\tfrac{{1}}{{{number.scalar}}}"
