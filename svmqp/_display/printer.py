"""Formulas in LaTeX. The printer also collects the definition of each symbol that it writes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from svmqp._display import latex
from svmqp._display.algebra import (
    DOT,
    ENTRYWISE,
    LEFT,
    ONE,
    RIGHT_T,
    SCALAR,
    SCALE,
    Formula,
    Leaf,
    Map,
    Relation,
    Shape,
    Term,
    grouped,
    inner_template,
    lifted,
    power_template,
    sized_ones,
)
from svmqp._stored import Stored

_MOST_VARIABLES = 12  # under "minimise". A loop can make thousands


@dataclass(frozen=True)
class LatexProgram(Stored, kind="Statement"):
    sense: str
    variables: list[str]
    objective: str
    constraints: list[str]
    definitions: list[str]

    def lines(self) -> list[tuple[str, str]]:
        over = r",\, ".join(latex.shortened(self.variables, _MOST_VARIABLES))
        return [
            (rf"\underset{{{over}}}{{\text{{{self.sense}}}}}", self.objective),
            *_headed(r"\text{subject to}", self.constraints),
            *_headed(r"\text{where}", self.definitions),
        ]


class Printer:
    """`by_entry` writes sums and constraints with an index i, as for one multiplier a row.

    An `index` asks for that entry of a formula. The empty one only lets a number stand for a vector of it.
    """

    def __init__(self, by_entry: bool = False) -> None:
        self._by_entry = by_entry
        self._is_told: dict[str, bool] = {}  # of each definition, in order

    def __call__(self, formula: Formula, index: str | None = None) -> str:
        index = None if formula.shape == SCALAR else index
        parts = [self._product(terms, index) for terms in grouped(formula.terms, _common_factor).values()]
        lead = min(parts, key=lambda part: part[0], default="+ 0")  # a term with a plus goes first
        return re.sub(r"^\+ |(?<=^-) ", "", " ".join([lead, *(part for part in parts if part is not lead)]))

    def definitions(self) -> list[str]:
        """Of the symbols that are new since the last call. Each comes after those that it needs."""
        new = [note for note, is_told in self._is_told.items() if not is_told]
        self._is_told = dict.fromkeys(self._is_told, True)
        return new

    def relations(self, relations: Iterable[Relation]) -> list[str]:
        """A lower and an upper bound on the same thing share a line."""
        lines: list[str] = []
        floors: dict[str, tuple[int, str]] = {}
        for relation in relations:
            index = "i" if self._by_entry and relation.excess.shape[1] == 1 else ""
            left, kind, right = self(relation.left, index), relation.kind, self(relation.right, index)
            is_bound = kind == r"\le" and not relation.name
            if _rank(relation.right) > _rank(relation.left):
                if is_bound:
                    floors[right] = len(lines), left
                left, kind, right = right, kind.replace(r"\le", r"\ge"), left
            elif is_bound and left in floors:
                place, floor = floors.pop(left)
                lines[place] = rf"{floor} \le {left} \le {right}"
                continue
            lines.append(f"{left} {kind} {right}{named(relation)}")
        return lines

    def filled(self, template: str, *args: Formula, index: str | None = None) -> str:
        def argument(slot: re.Match[str]) -> str:
            return latex.bracketed(self(args[int(slot[2])], index), slot[1], slot[3])

        return re.sub(r"(#+)(\d+)(?=([_^]?))", argument, template)

    def _product(self, terms: list[Term], index: str | None) -> str:
        """Terms with a common factor, after their sign."""
        how = terms[0].outer
        coefficient, operand = Formula(how.source, (term.inner for term in terms)).factored()
        ((number, scalars, _, _),) = coefficient.terms
        factor = self._coefficient(abs(number), scalars)
        body = self._mapped(how, operand, index) if how.kind else self._leaf(terms[0].leaf, index)
        if factor:
            dot = r"\cdot " if factor[-1].isdigit() and re.match(r"\d|\\mathbf\{1|\\frac", body) else ""
            body = factor if body == "1" else f"{factor} {dot}{body}"
        return f"- {body}" if number < 0 else f"+ {body}"

    def _coefficient(self, number: float, scalars: Iterable[tuple[Leaf, float]]) -> str:
        above: list[str] = []
        below: list[str] = []
        for leaf, power in scalars:
            (above if power > 0 else below).append(self.filled(power_template(abs(power)), lifted(leaf)))
        digits, inverse = latex.number(number), round(1 / number)
        # 0.1 stays as it was written, but a half and a 36th are fractions.
        if math.isclose(inverse * number, 1) and inverse > 1 and (below or inverse < 5 or len(digits) > 7):
            below.insert(0, str(inverse))
        elif digits != "1":
            above.insert(0, digits)
        return rf"\tfrac{{{' '.join(above) or 1}}}{{{' '.join(below)}}}" if below else " ".join(above)

    def _mapped(self, how: Map, operand: Formula, index: str | None) -> str:
        template, args = how.kind, (lifted(how.by), operand)
        if how.is_uniform and index is not None:
            return self(operand)
        if template == SCALE and operand.leaf is ONE:
            return self.filled("##0", *args, index=index)
        if index and template in (SCALE, ENTRYWISE):
            return self.filled("##0 ##1", *args, index=index)
        if template == DOT:
            has_entries = any(term.leaf.is_entrywise or term.leaf.entry for term in operand.terms)
            if self._by_entry or has_entries or (how.by_ones and how.source[1] > 1):
                index, summand = index_of(how.source), "##1" if how.by_ones else "##0 ##1"
                return self.filled(rf"\sum_{index} {summand}", *args, index=index)
            template = inner_template(how.source)
        if how.by_ones and template in (LEFT, RIGHT_T):  # nothing beside it tells how many copies it makes
            args = lifted(Leaf(sized_ones(how.by.shape))), operand
        return latex.subscripted(self.filled(template, *args), index)

    def _leaf(self, leaf: Leaf, index: str | None) -> str:
        if leaf.note:
            self._is_told.setdefault(self.filled(leaf.note, *leaf.args), False)
        if leaf.is_entrywise:
            return self.filled(leaf.text, *leaf.args, index=index or "")
        if leaf.entry and index == "i":
            return self.filled(leaf.entry, *leaf.args)
        return latex.subscripted(self.filled(leaf.text, *leaf.args), index)


def _headed(lead: str, formulas: list[str]) -> list[tuple[str, str]]:
    return [("" if place else lead, formula) for place, formula in enumerate(formulas)]


def index_of(shape: Shape) -> str:
    return "i" if shape[1] == 1 else "{ij}"


def named(relation: Relation) -> str:
    return relation.name and rf" \quad ({latex.text(relation.name)})"


def _common_factor(term: Term) -> tuple[object, ...]:
    return term if term.outer.kind in ("", SCALE) else (term.outer, term.scalars, abs(term.number))


def _rank(side: Formula) -> tuple[bool, bool]:
    """The side with the scores goes on the left, or else the one with a variable."""
    return any(term.leaf.entry for term in side.terms), bool(side.leaves)
