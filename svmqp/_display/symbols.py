"""A minimisation in symbols, and the table that gives each thing its one name."""

from __future__ import annotations

from itertools import chain, count
from typing import Any

import numpy as np

from svmqp._display import conjugates, latex
from svmqp._display.algebra import (
    ENTRYWISE,
    LEFT,
    SCALAR,
    SCALE,
    ZERO,
    Formula,
    Leaf,
    Relation,
    Shape,
    constant,
    lifted,
)
from svmqp._display.printer import LatexProgram, Printer
from svmqp.kernels import Kernel, Linear

_REALS = r"\mathbb{R}", r"\mathbb{R}_+", r"\mathbb{R}_-"  # by their sign


class Primal:
    """`values` has what each symbol of the data stands for."""

    by_entry = False
    objective: Formula

    def __init__(self) -> None:
        self.constraints: list[Relation] = []
        self.variables: list[Leaf] = []
        self.functions: dict[Leaf, FunctionSymbols] = {}  # by their weights
        self.outputs: list[Any] = []  # the leaves that stand for a function's values
        self.values: dict[str, Any] = {}
        self.notes: list[str] = []  # definitions that belong to no one symbol
        self._shared: dict[Any, list[Leaf]] = {}

    def name(self, *wanted: str, value: Any = None) -> str:
        """The first of these that is free, or else the first with a number."""
        numbered = (latex.subscripted(wanted[0], f"{{{number}}}") for number in count(2))
        symbol = next(each for each in chain(wanted, numbered) if each not in self.values)
        self.values[symbol] = value
        return symbol

    def variable(self, shape: Shape, *wanted: str, sign: int = 0) -> Formula:
        self.variables.append(leaf := Leaf(self.name(*wanted), shape, sign))
        return lifted(leaf)

    def given(self, value: Any, *wanted: str, shape: Shape = SCALAR, sign: int = 1, note: str = "") -> Leaf:
        """A new symbol for a constant. A `note` follows the symbol, and defines it."""
        symbol = self.name(*wanted, value=value)
        if shape == SCALAR and value is not None:
            note = f"= {latex.number(np.sum(value))}"
        note = note or rf"\in {_REALS[sign]}^{{{latex.size(shape)}}}"
        return Leaf(symbol, shape, sign, note=f"{symbol} {note}")

    def shared(self, value: Any, *wanted: str, **details: Any) -> Leaf:
        """For data that the user did not name. CVXPY copies an array at each use, so equal ones are one."""
        alike = self._shared.setdefault((np.shape(value) or wanted, details.get("shape")), [])
        for leaf in alike:
            if not np.sum(self.values[leaf.text] != value):
                return leaf
        alike.append(self.given(value, *wanted, **details))
        return alike[-1]

    def number(self, symbol: str, value: float) -> Formula:
        return constant(self.shared(value, symbol))

    def statement(self, printer: Printer | None = None, *, in_span: bool = False) -> LatexProgram:
        """`in_span` states it over the coefficients of the representer theorem."""
        show = printer or Printer(self.by_entry)
        over = {each: each.text for each in self.variables}
        formulas, meanings = [show(self.objective), *show.relations(self.constraints)], []
        for w, f in self.functions.items():
            score = f.product(w.text, "x")
            if in_span:
                beta = over[w] = self.name(f.own(r"\beta"))
                old = show(conjugates.squared(f.w))
                new = show(conjugates.quadratic_form(lifted(Leaf(beta, w.shape)), f.gram(f.points)))
                formulas = [each.replace(old, new) for each in formulas]
                meanings.append(f"{old} = {new}")
                score = rf"\sum_j {latex.subscripted(beta, 'j')}\, {f.kernel('x_j', 'x')}"
            intercept = f" + {show(f.w0)}" if f.w0.terms else ""
            outputs = rf"\text{{, with {w.shape[1]} outputs}}" if w.shape[1] > 1 else ""
            meanings.append(f"{f.symbol}(x) = {score}{intercept}{outputs}")
        definitions = [*self.notes, *show.definitions(), *meanings]
        return LatexProgram("minimise", [*over.values()], formulas[0], formulas[1:], definitions)


class FunctionSymbols:
    """f(x) = ⟨w, φ(x)⟩ + w₀. `tag` tells its symbols from those of other functions."""

    def __init__(
        self, primal: Primal, kernel: Kernel, symbol: str, tag: str, shape: Shape, intercept: bool
    ) -> None:
        self._primal, self.symbol, self._tag = primal, symbol, tag
        self.is_linear = isinstance(kernel, Linear)
        self.w = primal.variable(shape, self.own("w"))
        primal.functions[primal.variables[-1]] = self
        self.w0 = primal.variable((shape[1], 1), self.own("w", "0")) if intercept else ZERO
        self.points: dict[Leaf, Leaf] = {}  # by their matrix of features
        self._scores: dict[Leaf, Formula] = {}  # by their points
        self._K, self._phi = primal.name(self.own("K"), value=kernel), primal.name(self.own(r"\phi"))
        if not self.is_linear:
            formula = "" if kernel._latex == Kernel._latex else f" = {latex.scientific(kernel._latex)}"
            primal.notes.append(f"{self._K}(x, z) = {self.product(self.feature('x'), 'z')}{formula}")

    def own(self, stem: str, *indices: str) -> str:
        index = ",".join(filter(None, [*indices, self._tag]))
        return f"{stem}_{{{index}}}" if index else stem

    def feature(self, x: str) -> str:
        return x if self.is_linear else f"{self._phi}({x})"

    def product(self, w: str, x: str) -> str:
        return rf"{w}^\top {x}" if self.is_linear else rf"\langle {w}, {self.feature(x)} \rangle"

    def kernel(self, x: str, z: str) -> str:
        return self.product(x, z) if self.is_linear else f"{self._K}({x}, {z})"

    def __call__(self, rows: Any) -> Formula:
        primal, size = self._primal, rows.shape[0]
        features = points = primal.shared(rows, *"XZUV", shape=(size, max(2, rows.shape[-1])), sign=0)
        if points not in self._scores:
            is_usual = points.text in [*"XZUV"]
            row = latex.subscripted(points.text.lower() if is_usual else points.text, "i")
            points.note = rf"{points.text} \text{{ has the {size} rows }} {row}"
            if not self.is_linear:
                note = rf"\text{{ has the rows }} {self.feature(row)}"
                features = primal.given(None, self.own(r"\Phi"), self.own(r"\Psi"), sign=0, note=note)
            self.points[features] = points
            value = self.w.through(LEFT, features, (size, self.w.shape[1])) + self.w0.T
            self._scores[points] = scores = conjugates.alias(
                f"{self.symbol}({points.text})", value, entry=f"{self.symbol}({row})", note=points.note
            )
            primal.outputs.append(scores.leaf)
        return self._scores[points]

    def gram(self, features: Any, *labels: Formula) -> Formula:
        """G over the points with these features, or Q if they have labels."""
        symbol = self._primal.name(self.own("Q" if labels else "G"))
        points = conjugates.stacked([constant(self.points[each]) for each in features])
        signs = r"###1_i ###1_j\, " if labels else ""
        entry = f"{latex.subscripted(symbol, '{ij}')} = {signs}{self.kernel('x_i', 'x_j')}"
        return lifted(Leaf(symbol, args=(points, *labels), note=rf"{entry} \text{{ over the rows of }} #0"))

    def squared(self, pull: Formula) -> Formula | None:
        """‖Φᵀa‖² = aᵀGa, unless the pull has a part that is not in the span of the points."""
        coefficient, pull = pull.factored()
        parts, labels = pull.by_outer_map(), []
        if not parts or any(how.by not in self.points for how in parts):
            return None
        a = conjugates.stacked([*parts.values()])
        match [*a.by_outer_map().items()]:
            case [(how, operand)] if how.kind == ENTRYWISE and not how.by.args and a.shape[1] == 1:
                a, labels = operand, [constant(how.by)]
        if len(parts) > 1 or any(term.outer.kind not in ("", SCALE) for term in a.terms):
            v = self._primal.name(self.own("v"))
            a = conjugates.alias(v, a, note=f"{v} = #0")
        return coefficient**2 * conjugates.quadratic_form(a, self.gram([how.by for how in parts], *labels))
