"""Formulas in LaTeX. The printer also collects the definition of each symbol that it writes."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from svmqp._display import algebra, latex
from svmqp._display.algebra import (
    COLUMNS,
    DOT,
    ENTRYWISE,
    LEFT,
    ONE,
    OPERATOR,
    OPERATOR_T,
    PRODUCT,
    RIGHT_T,
    ROWS,
    SCALAR,
    SCALE,
    SUM,
    TIGHT,
    Formula,
    Leaf,
    Map,
    Relation,
    Shape,
    lifted,
)
from svmqp._stored import Stored

_MOST_VARIABLES = 12  # under "minimise". A loop can make thousands
_CLOSED = DOT, ROWS, COLUMNS, OPERATOR, OPERATOR_T  # maps that bring their own brackets
_RAISED = re.compile(r"\^(\{[^{}]*\}|\\top|.)(_\S+)?$")
_Text = tuple[str, int]  # with how tightly it binds


@dataclass(frozen=True)
class LatexProgram(Stored, kind="Statement"):
    sense: str
    variables: list[str]
    objective: str
    constraints: list[str]
    definitions: list[str]

    def lines(self, *, typeset: bool) -> list[tuple[str, str]]:
        over = r",\, ".join(latex.shortened(self.variables, _MOST_VARIABLES))
        first = rf"\underset{{{over}}}{{\text{{{self.sense}}}}}" if typeset else f"{self.sense} over {over}"
        lines = [(first, self.objective)]
        for lead, formulas in (("subject to", self.constraints), ("where", self.definitions)):
            lines += [("" if i else latex.text(lead), formula) for i, formula in enumerate(formulas)]
        return lines if typeset else [(latex.plain(lead), latex.plain(formula)) for lead, formula in lines]


class Printer:
    """`by_entry` writes sums and constraints with an index i, as for one multiplier a row.

    An `index` asks for that entry of a formula. The empty one only lets a number stand for a vector of it.
    """

    def __init__(self, by_entry: bool = False) -> None:
        self._by_entry = by_entry
        self._notes: dict[str, None] = {}  # in order
        self._told = 0

    def __call__(self, formula: Formula, index: str | None = None, binding: int = SUM) -> str:
        return _bracketed(self._formula(formula, None if formula.shape == SCALAR else index), binding)

    def definitions(self) -> list[str]:
        """Of the symbols that are new since the last call. Each comes after those that it needs."""
        told, self._told = self._told, len(self._notes)
        return [*self._notes][told:]

    def relations(self, relations: Iterable[Relation]) -> list[str]:
        """A lower and an upper bound on the same thing share a line."""
        lines: list[str] = []
        floors: dict[str, tuple[int, str]] = {}
        for relation in relations:
            index = "i" if self._by_entry and relation.excess.shape[1] == 1 else ""
            left, kind, right = self(relation.left, index), relation.kind, self(relation.right, index)
            if kind == r"\le" and _rank(relation.right) > _rank(relation.left):
                if not relation.name:
                    floors[right] = len(lines), left
                left, kind, right = right, r"\ge", left
            line = (f"{left} {kind} {right}" if kind else left) + named(relation)
            if kind == r"\le" and left in floors and not relation.name:
                place, floor = floors.pop(left)
                lines[place] = rf"{floor} \le {line}"
            else:
                lines.append(line)
        return lines

    def _formula(self, formula: Formula, index: str | None) -> _Text:
        groups = defaultdict(list)  # of terms with a common factor
        for term, number in formula.terms:
            key = term if term.outer.kind in ("", SCALE) else (term.outer, term.scalars, abs(number))
            groups[key].append((term.inner, number, term.outer))
        parts, binding = [], TIGHT
        for group in groups.values():
            first, number, how = max(group, key=lambda each: each[1])
            operand = Formula(
                how.source, ((term._replace(scalars=()), size / number) for term, size, _ in group)
            )
            body, binding = self._mapped(how, operand, index) if how.kind else self._leaf(first.leaf, index)
            if factor := self._coefficient(abs(number), first.scalars):
                is_symbol = body == "1" and not re.search(r"[ ^]|frac", factor)
                dot = r"\cdot " if factor[-1].isdigit() and re.match(r"\d|\\mathbf\{1|\\frac", body) else ""
                body = factor if body == "1" else f"{factor} {dot}{body}"
                binding = TIGHT if is_symbol else min(binding, PRODUCT)
            parts.append(f"- {body}" if number < 0 else f"+ {body}")
        lead = min(parts, key=lambda part: part[0], default="+ 0")  # a term with a plus goes first
        text = " ".join([lead, *(part for part in parts if part is not lead)])
        return re.sub(r"^\+ |(?<=^-) ", "", text), SUM if parts[1:] or lead[0] == "-" else binding

    def _coefficient(self, number: float, scalars: Sequence[tuple[Leaf, float]]) -> str:
        above, below = (
            [
                self._filled(algebra.power_template(sign * power), [lifted(leaf)])
                for leaf, power in scalars
                if sign * power > 0
            ]
            for sign in (1, -1)
        )
        digits, inverse = latex.number(number), round(1 / number)
        # 0.1 stays as it was written, but a half and a 36th are fractions.
        if math.isclose(inverse * number, 1) and inverse > 1 and (below or inverse < 5 or len(digits) > 7):
            below.insert(0, str(inverse))
        elif digits != "1":
            above.insert(0, digits)
        return rf"\tfrac{{{' '.join(above) or 1}}}{{{' '.join(below)}}}" if below else " ".join(above)

    def _mapped(self, how: Map, operand: Formula, index: str | None) -> _Text:
        by = lifted(how.by)
        if how.by_ones and how.kind in (LEFT, RIGHT_T):  # nothing beside it tells how many copies it makes
            by = lifted(Leaf(rf"\mathbf{{1}}_{{{how.by.shape[0]}}}"))
        if how.is_uniform and index is not None:
            return self._formula(operand, None)
        if how.kind == SCALE and operand.leaf is ONE:
            return self(by, index, PRODUCT), max(how.by.binding, PRODUCT)
        if index and how.kind in (SCALE, ENTRYWISE):
            return self._filled("##0 ##1", [by, operand], index), PRODUCT
        has_entries = any(term.leaf.is_entrywise or term.leaf.entry[:1] == "\\" for term, _ in operand.terms)
        if how.kind == DOT and (self._by_entry or has_entries or (how.by_ones and how.source[1] > 1)):
            index = index_of(how.source)
            return (
                rf"\sum_{index} {self._filled('##1' if how.by_ones else '##0 ##1', [by, operand], index)}",
                SUM,
            )
        template = algebra.inner_template(how.source) if how.kind == DOT else how.kind
        binding = SUM if template == ENTRYWISE else TIGHT if template in _CLOSED else PRODUCT
        return _entry((self._filled(template, [by, operand]), binding), index)

    def _leaf(self, leaf: Leaf, index: str | None) -> _Text:
        if leaf.note:
            for each in leaf.args if not leaf.entry else ():  # what the note needs is defined first
                self(each)
            self._notes[self._filled(leaf.note, leaf.args)] = None
        if leaf.is_entrywise:
            return self._filled(leaf.text, leaf.args, index or ""), leaf.binding
        if leaf.entry and index == "i":
            return self._filled(leaf.entry, leaf.args), leaf.binding
        return _entry((self._filled(leaf.text, leaf.args), leaf.binding), index)

    def _filled(self, template: str, args: Sequence[Formula], index: str | None = None) -> str:
        def argument(slot: re.Match[str]) -> str:
            text = self(args[int(slot[2])], index, len(slot[1]))
            return f"({text})" if slot[3] and _RAISED.search(text) else text  # no double superscript

        return re.sub(r"(#+)(\d+)(?=(\^)?)", argument, template)


def _bracketed(formula: _Text, binding: int) -> str:
    return formula[0] if formula[1] >= binding else f"({formula[0]})"


def _entry(formula: _Text, index: str | None) -> _Text:
    return (subscripted(_bracketed(formula, TIGHT), index), TIGHT) if index else formula


def subscripted(symbol: str, index: str) -> str:
    return f"({symbol})_{index}" if "_" in symbol and symbol[-1] != ")" else f"{symbol}_{index}"


def index_of(shape: Shape) -> str:
    return "i" if shape[1] == 1 else "{ij}"


def named(relation: Relation) -> str:
    return relation.name and rf" \quad ({latex.text(relation.name)})"


def _rank(side: Formula) -> tuple[bool, bool]:
    """The side with the scores goes on the left, or else the one with a variable."""
    return any(term.leaf.entry for term, _ in side.terms), bool(side.leaves)
