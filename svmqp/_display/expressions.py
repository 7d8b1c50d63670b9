"""A formulation as the user wrote it: CVXPY's expression trees in LaTeX. Atoms are known by their names."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._display import latex
from svmqp._display.algebra import ONES, joined, total, transposed
from svmqp._display.statements import HALF, LatexProgram
from svmqp._display.symbols import Symbols
from svmqp._display.vocabulary import know_formulation, own, trees_of, variable_names
from svmqp._linalg.arrays import dense
from svmqp.kernels import Linear

_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a formula binds
_RELATIONS = {"Inequality": r"\le", "Equality": "=", "Zero": "=", "NonNeg": r"\ge", "PSD": r"\succeq"}
_FUNCTIONS = {"maximum": "max", "minimum": "min", "Sum": "sum"}
_MOST_PARTS = 12  # of a sum or of a list of constraints. A loop can make thousands


def written(formulation: Any, *, in_span: bool = False) -> LatexProgram:
    """`in_span` states it over the coefficients of the representer theorem."""
    printer, functions, constraints = _Printer(formulation), formulation._functions, []
    objective, over, definitions = printer.text(formulation.objective), [], []
    for name, _ in formulation._constraints:
        trees = [tree for owner, tree in trees_of(formulation) if owner == name]
        constraints += [
            rf"{printer.constraint(tree)} \quad ({latex.text(name)})" for tree in trees[:_MOST_PARTS]
        ]
        if len(trees) > _MOST_PARTS:
            constraints.append(latex.text(f"and {len(trees) - _MOST_PARTS} more of {name}"))
    for variable in formulation._variables:
        constraints += [printer.constraint(each) for each in variable.domain]
    for function in functions:
        w, w0 = printer.weights[function]
        phi, K = (own(each, function, functions) for each in (r"\phi", "K"))
        score = (
            f"{transposed(w)} x" if isinstance(function.kernel, Linear) else rf"\langle {w}, {phi}(x) \rangle"
        )
        if in_span:
            beta, G = printer.symbols.new(own(r"\beta", function, functions)), own("G", function, functions)
            square = joined(transposed(beta), G, beta)
            square = rf"\operatorname{{trace}}({square})" if function._shape else square
            definitions += [rf"\lVert {w} \rVert^2 = {square},\quad ({G})_{{ij}} = {K}(x_i, x_j)"]
            w, score = (
                beta,
                rf"\sum_j ({beta})_j\, {K}(x_j, x)" if "_" in beta else rf"\sum_j {beta}_j\, {K}(x_j, x)",
            )
        over.append(w)
        if function._has_intercept:
            over.append(w0)
            score += f" + {w0}"
        outputs = rf"\text{{, with {function._outputs} outputs}}" if function._shape else ""
        definitions.append(f"{latex.symbol(function._name)}(x) = {score}{outputs}")
    over += latex.shortened([printer.names[variable.id] for variable in formulation._variables], _MOST_PARTS)
    definitions += printer.symbols.defined_in([objective, *constraints])
    return LatexProgram("minimise", over, objective, constraints, definitions)


class _Printer:
    def __init__(self, formulation: Any) -> None:
        self.symbols, functions = Symbols(), formulation._functions
        self.names = {
            v.id: self.symbols.new(*variable_names(v.name(), v.size)) for v in formulation._variables
        }
        self.names |= know_formulation(self.symbols, formulation)
        self.weights = {f: [self.symbols.new(own(w, f, functions)) for w in ("w", "w_0")] for f in functions}
        self._points: list[tuple[Any, str]] = []

    def constraint(self, tree: Any) -> str:
        kind, sides = type(tree).__name__, [self.text(side) for side in tree.args]
        if kind not in _RELATIONS:
            return rf"({', '.join(sides)}) \in {latex.text(kind)}"
        if kind == "Inequality" and self._rank(tree.args[1]) > self._rank(tree.args[0]):
            return rf"{sides[1]} \ge {sides[0]}"  # CVXPY keeps a >= b as b <= a
        return f"{sides[0]} {_RELATIONS[kind]} {[*sides, '0'][1]}"

    def text(self, tree: Any, binding: int = _SUM) -> str:
        text, own_binding = self._formula(tree)
        return text if own_binding >= binding else f"({text})"

    def _rank(self, side: Any) -> int:
        """The side with the model goes on the left."""
        return max((1 + hasattr(each, "function") for each in side.variables()), default=0)

    def _formula(self, tree: Any) -> tuple[str, int]:
        kind, args = type(tree).__name__, tree.args
        if not args:
            return self._leaf(tree, kind)
        if kind in ("Promote", "broadcast_to", "psd_wrap") or (
            kind == "abs" and type(args[0]).__name__ == "NormOf"
        ):
            return self._formula(args[0])
        if kind == "AddExpression":
            parts = [self.text(each) for each in args[:_MOST_PARTS]]
            if len(args) > _MOST_PARTS:
                parts.append(r"\dots")
            return parts[0] + "".join(f" - {p[1:]}" if p[0] == "-" else f" + {p}" for p in parts[1:]), _SUM
        if kind == "NegExpression":
            return "-" + self.text(args[0], _PRODUCT), _SUM
        if kind in ("multiply", "MulExpression"):
            left, right = (self.text(each, _PRODUCT) for each in args)
            if kind == "MulExpression" and args[0].ndim == 1:
                left = transposed(self.text(args[0], _ATOM))
            elif kind == "multiply" and not any(map(_is_number, args)):
                left, right = self.text(args[0], _ATOM) + r" \circ", self.text(args[1], _ATOM)
            return joined(
                left, r"\cdot" if right[0].isdigit() or right.startswith(ONES) else "", right
            ), _PRODUCT
        if kind == "DivExpression":
            top, bottom = self.text(args[0], _PRODUCT), self.text(args[1])
            if not _is_number(args[1]):
                return rf"{top} \oslash {self.text(args[1], _ATOM)}", _SUM
            return joined(
                HALF if bottom == "2" else rf"\tfrac{{1}}{{{bottom}}}",
                r"\cdot" if top[0].isdigit() else "",
                top,
            ), _PRODUCT
        return self._atom(tree, kind)

    def _atom(self, tree: Any, kind: str) -> tuple[str, int]:
        args, axis = tree.args, getattr(tree, "axis", None)
        if kind.startswith(("Power", "power")) and kind != "PowerCone":
            base = self.text(args[0], _ATOM)
            base = f"({base})" if "^" in base and base[-1] != ")" else base
            power = latex.number(float(getattr(tree.p, "value", tree.p)))
            return f"{base}^{power if len(power) == 1 else f'{{{power}}}'}", _ATOM
        if kind == "transpose" and tree.ndim == 2:
            return transposed(self.text(args[0], _ATOM)), _ATOM
        if kind == "special_index" and tree.size == args[0].size and args[0].ndim < tree.ndim:  # a new axis
            column = self.text(args[0], _ATOM)
            return column if tree.shape[-1] == 1 else transposed(column), _ATOM
        if kind in ("index", "special_index"):
            return f"{self.text(args[0], _ATOM)}[{self._key(tree, kind)}]", _ATOM
        if kind == "QuadForm":
            x = self.text(args[0], _ATOM)
            return joined(
                transposed(x),
                self.text(
                    args[1],
                    _ATOM,
                ),
                x,
            ), _PRODUCT
        if kind == "Sum" and args[0].ndim == 1:
            return joined(transposed(ONES), self.text(args[0], _ATOM)), _PRODUCT
        parts = [self.text(each) for each in args]
        if kind == "abs":
            return rf"\lvert {parts[0]} \rvert", _ATOM
        if axis is None and kind == "quad_over_lin" and parts[1] == "1":
            return rf"\lVert {parts[0]} \rVert^2", _ATOM
        if axis is None and kind.startswith(("Pnorm", "norm1", "norm_inf")):
            order = {"norm1": "1", "norm_inf": r"\infty"}.get(kind) or f"{{{latex.number(float(tree.p))}}}"
            return rf"\lVert {parts[0]} \rVert_{order}", _ATOM
        options = [getattr(tree, name) for name in ("M", "k", "p") if hasattr(tree, name)]
        values = [getattr(option, "value", option) for option in options]
        parts += [latex.number(float(value)) for value in values if value is not None and not np.ndim(value)]
        parts += [] if axis is None else [latex.text(f"axis {axis}")]
        return f"{latex.text(_FUNCTIONS.get(kind, kind))}({', '.join(parts)})", _ATOM

    def _key(self, tree: Any, kind: str) -> str:
        if kind == "special_index" or any((part.step or 1) < 0 for part in tree.key):
            return latex.text(f"{tree.size} entries")
        ends = [part.indices(size) for part, size in zip(tree.key, tree.args[0].shape, strict=False)]
        return ", ".join(
            str(a) if b == a + 1 else f"{a}{{:}}{b}" + (f"{{:}}{step}" if step != 1 else "")
            for a, b, step in ends
        )

    def _leaf(self, tree: Any, kind: str) -> tuple[str, int]:
        if function := getattr(tree, "function", None):
            if kind == "ScoresOf":
                return f"{latex.symbol(function._name)}({self._rows(tree.rows)})", _ATOM
            w = self.weights[function][kind == "InterceptOf"]
            return rf"\lVert {w} \rVert" if kind == "NormOf" else w, _ATOM
        if getattr(tree, "id", None) in self.names:
            return self.names[tree.id], _ATOM
        if tree.size == 1 or (not sp.issparse(tree.value) and tree.ndim == 0):
            value = float(np.ravel(dense(tree.value))[0])
            is_n = value == self.symbols.values.get("n") and value > _MOST_PARTS
            return "n" if is_n else latex.number(
                value
            ), _SUM if value < 0 else _PRODUCT if "10^" in latex.number(value) else _ATOM
        if not (matrix := sp.csr_array(tree.value.reshape(tree.shape[0], -1))).count_nonzero():
            return "0", _ATOM
        if tree.ndim == 1:
            text = total([self.symbols.vector(np.ravel(dense(tree.value)), "")])
        elif matrix.min() == matrix.max() == 1:
            text = joined(ONES if tree.shape[0] > 1 else "", transposed(ONES) if tree.shape[-1] > 1 else "")
        else:
            text = self.symbols.array(matrix)
        return text, _SUM if text[0] == "-" else _PRODUCT if " " in text else _ATOM

    def _rows(self, rows: Any) -> str:
        for other, symbol in self._points:
            if other is rows or (
                other.shape == rows.shape
                and not (sp.issparse(rows) or sp.issparse(other))
                and np.array_equal(other, rows)
            ):
                return symbol
        self._points.append(
            (rows, self.symbols.new("X", "Z", definition=rf"@ \text{{ has {rows.shape[0]} rows}}"))
        )
        return self._points[-1][1]


def _is_number(tree: Any) -> bool:
    return bool(tree.size == 1 or type(tree).__name__ == "Promote")
