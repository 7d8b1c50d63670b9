"""CVXPY's expression trees, read into formulas. Atoms are known by their names."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from svmqp._display import conjugates, latex
from svmqp._display.algebra import (
    OPERATOR,
    ZERO,
    Formula,
    Leaf,
    Relation,
    Shape,
    added,
    constant,
    grouped,
    lifted,
    total,
)
from svmqp._display.conjugates import maximum, slots
from svmqp._display.symbols import FunctionSymbols, Primal
from svmqp._linalg.arrays import Array

_RELATIONS = {
    "Inequality": r"\le",
    "Equality": "=",
    "Zero": "=",
    "NonPos": r"\le",
    "NonNeg": r"\le",
    "PSD": r"\succeq",
}
_ENTRYWISE: dict[str, Any] = {
    "AddExpression": added,
    "NegExpression": Formula.__neg__,
    "multiply": Formula.__mul__,
    "DivExpression": Formula.__truediv__,
    "maximum": maximum,
    "minimum": lambda *args: -maximum(*(-each for each in args)),
    "abs": conjugates.absolute,
    "exp": conjugates.exp,
    "log": conjugates.log,
    "log1p": lambda x: conjugates.log(x + 1),
    "logistic": conjugates.logistic,
}
_ORDERS = {"norm1": 1, "norm_inf": math.inf}
_WITH_OFFSETS = "AddExpression", "Hstack", "Vstack", "Concatenate"  # affine in an argument, but not linear
_LABELS = r"\text{ has the entries } {\pm 1}"
_ONE_HOT = r"\text{ has one 1 in each row, and else 0}"
_FEW = 8  # repeats of a loop that still read better one by one


def written(formulation: Any) -> Primal:
    reader, functions = TreeReader(primal := Primal()), formulation._functions
    symbols = [primal.name(latex.symbol(each._name)) for each in functions]
    # What the user named goes before any symbol of ours can take its letter. Labels come next.
    leaves = [
        x for tree in formulation._trees for x in tree.variables() + tree.parameters() + tree.constants()
    ]
    for leaf in [*filter(_given_name, leaves), *filter(_are_labels, leaves)]:
        if not hasattr(leaf, "function"):
            reader(leaf)
    variables, primal.variables = primal.variables, []
    for f, symbol in zip(functions, symbols, strict=True):
        shape = 2 if f._w is None else f._w.shape[0], f._outputs  # unless w is read, any length will do
        tag = symbol if len(functions) > 1 else ""
        reader.functions[f] = FunctionSymbols(primal, f.kernel, symbol, tag, shape, f._has_intercept)
    primal.variables += variables
    primal.objective = reader(formulation.objective)
    reader.require(formulation._constraints)
    return primal


class TreeReader:
    """Reads trees into the symbols of one primal. `known` has a formula for each tree that it has read."""

    def __init__(self, primal: Primal) -> None:
        self.primal = primal
        self.functions: dict[Any, FunctionSymbols] = {}
        self.known: dict[Any, Formula] = {}

    def require(self, constraints: Iterable[tuple[str, Any]]) -> None:
        """Add these named constraints, and those that the variables' attributes imply."""
        for name, given in constraints:
            for tree, _ in _looped(given if isinstance(given, tuple) else [given]):
                self._constraint(tree, name)
        for variable in [tree for tree in self.known if _kind(tree) == "Variable"]:
            for tree in variable.domain:
                self._constraint(tree, "")
            if variable.size > 1 and variable.ndim == 2 and variable.is_symmetric():
                self.primal.constraints.append(Relation(self(variable), self(variable).T, "="))

    def __call__(self, tree: Any) -> Formula:
        if not tree.size:
            return ZERO
        if tree not in self.known:
            shape = _shape(tree.shape)
            x = (self._atom(tree, _kind(tree)) or self._any(tree)) if tree.args else self._leaf(tree)
            self.known[tree] = x.T if x.shape == shape[::-1] != shape else x.broadcast(shape)
        return self.known[tree]

    def _constraint(self, tree: Any, name: str) -> None:
        kind = _kind(tree)
        if kind in _RELATIONS:
            left, right, *_ = *([self(tree.expr)] if len(tree.shape) > 2 else self._aligned(tree)), ZERO
            if kind == "PSD" and not tree.args[0].is_symmetric():
                left = (left + left.T) / 2
            if kind == "NonNeg":
                left, right = right, left
        else:
            cone = self.primal.name(r"\mathcal{K}", value=tree)
            words = f"is CVXPY's {kind}{_options(tree.get_data()[:-1])}, and a star marks its dual"
            left = lifted(Leaf(f"({slots(tree.args)})", args=(*map(self, tree.args),)))
            right = constant(Leaf(cone, note=rf"{cone}\ {latex.text(words)}"))
        self.primal.constraints.append(Relation(left, right, _RELATIONS.get(kind, r"\in"), name))

    def _leaf(self, tree: Any) -> Formula:
        if function := self.functions.get(getattr(tree, "function", None)):
            if _kind(tree) == "ScoresOf":
                return function(tree.rows)
            weights = {"InterceptOf": function.w0, "WeightsOf": function.w}
            return weights.get(_kind(tree)) or conjugates.norm(function.w)
        primal, name, value = self.primal, _given_name(tree), tree.value
        shape, sign = _shape(tree.shape), _sign(tree)
        if tree.variables():
            usual = (r"\xi", r"\xi^*") if tree.size > 1 else "t"
            return primal.variable(shape, *([name] if name else usual), sign=sign)
        if name or tree.parameters():
            return constant(primal.given(value, name or "p", shape=shape, sign=sign))
        if value.min() == value.max():
            return lifted(float(value.max()))
        if _are_labels(tree):
            return constant(primal.shared(value, *"ys", shape=shape, sign=0, note=_LABELS))
        return constant(primal.shared(value, *("yabcd" if shape[1] == 1 else "ABDM"), shape=shape, sign=sign))

    def _aligned(self, tree: Any) -> list[Formula]:
        """The arguments, ready to broadcast as numpy does. Constants are read last, so that targets get y."""
        for each in tree.args:
            if each.variables():
                self(each)
        return [self(each).T if (each.ndim, len(tree.shape)) == (1, 2) else self(each) for each in tree.args]

    def _atom(self, tree: Any, kind: str) -> Formula | None:
        """None if it has no rule of its own."""
        first, last = tree.args[0], tree.args[-1]
        is_flat = max(tree.ndim, first.ndim, last.ndim) < 3
        match kind:
            case "multiply" if tree.is_zero():  # 0 · log(v) still confines v
                for each in tree.domain:
                    if each.is_dcp():
                        self._constraint(each, "domain")
                return ZERO
            case "AddExpression" if not tree.shape:
                return added(*(total(self(each).broadcast((count, 1))) for each, count in _looped(tree.args)))
            case "DivExpression" if _is_mean(first, last):
                return self(first) / self.primal.number("n", first.args[0].size)
            case _ if kind in _ENTRYWISE and (is_flat or {x.shape for x in tree.args} <= {(), tree.shape}):
                return _ENTRYWISE[kind](*self._aligned(tree))
            case "MulExpression" if is_flat:
                right, left = self(last), self(first)
                return (left.T if first.ndim == 1 else left) @ right
            case "index" | "special_index" | "reshape" | "transpose" | "Promote" | "broadcast_to":
                return self._moved(tree, first)
            case "conj" | "wrap":
                return self(first)
            case "Power" if not tree.p.parameters():
                return conjugates.power(self(first), float(tree.p.value))
            case "Huber":
                return conjugates.huber(self(first), self(tree.M)) * 2
            case "QuadForm" if not last.variables():
                return conjugates.quadratic_form(self(first), self(last), _sign(tree))
            case "normNuc" | "sigma_max":
                return conjugates.norm(self(first), kind)
            case "Hstack" | "Vstack" if is_flat:
                axis = kind == "Hstack" and tree.ndim == 2
                return conjugates.stacked(self._aligned(tree), axis, _sign(tree))
        return self._reduction(tree, kind, first)

    def _reduction(self, tree: Any, kind: str, first: Any) -> Formula | None:
        """A function of all entries, or of each row or column."""
        by_rows = tree.size > 1
        while _kind(first) == "reshape" and not by_rows:
            first = first.args[0]
        x = self(first)
        if by_rows and (first.ndim != 2 or getattr(tree, "axis", None) not in (0, 1, -1)):
            return None
        x = x.T if by_rows and tree.axis == 0 else x
        match kind:
            case "Sum":
                return total(x, by_rows)
            case "quad_over_lin" if not tree.args[1].variables():
                squares = total(conjugates.power(x, 2), True) if by_rows else conjugates.squared(x)
                return squares / self(tree.args[1])
            case "norm1" | "norm_inf" | "Pnorm" if (p := _ORDERS.get(kind) or float(tree.p)) >= 1:
                return conjugates.norm(x, p, by_rows)
            case "sum_largest":
                k = self(tree.k) if hasattr(tree.k, "args") else lifted(min(tree.k, first.size // tree.size))
                return conjugates.largest(x, by_rows, k)
            case "max":
                return conjugates.largest(x, by_rows)
            case "min":
                return -conjugates.largest(-x, by_rows)
            case "log_sum_exp":
                return conjugates.log_sum_exp(x, by_rows)
        return None

    def _moved(self, tree: Any, source: Any) -> Formula | None:
        """An atom that only moves entries, as a choice of rows and columns where it is one."""
        x, shape = self(source), _shape(tree.shape)
        places = tree.numeric([np.arange(source.size).reshape(source.shape, order="F")])
        columns, rows = np.divmod(np.reshape(places, shape, order="F").astype(int), x.shape[0])
        for r, c in (rows, columns), (rows.T, columns.T):
            if (r == r[:, :1]).all() and (c == c[:1]).all():
                for axis, key in enumerate([r[:, 0], c[0]]):
                    x = x if x.shape[axis] == 1 else conjugates.picked(x, axis, self._key(key))
                return (x if r is rows else x.T).broadcast(shape)
        if np.array_equal(rows.T, [np.arange(x.shape[0])]):  # one entry of each row, such as its own class
            marks = np.eye(x.shape[1])[columns[:, 0]]
            return total(
                x * constant(self.primal.shared(marks, "Y", "E", shape=x.shape, note=_ONE_HOT)), True
            )
        return None

    def _key(self, indices: Array) -> Leaf:
        if (np.diff(indices) == 1).all():
            return conjugates.span(int(indices[0]), int(indices[-1]) + 1)
        note = rf"\text{{ lists {len(indices)} indices, and }} \mathbf{{I}} \text{{ is the identity}}"
        return self.primal.shared(indices, "J", shape=(len(indices), 1), note=note)

    def _any(self, tree: Any) -> Formula:
        """An atom under CVXPY's name. One that is linear in one argument is an operator with an adjoint."""
        args, shape, u = [*map(self, tree.args)], _shape(tree.shape), self.primal.name("u", value=tree)
        template = f"{latex.text(_kind(tree))}({slots(args)}{latex.text(_options(tree.get_data()))})"
        varying = [place for place, x in enumerate(args) if x.leaves]
        if not tree.is_atom_affine() or len(varying) != 1 or _kind(tree) in _WITH_OFFSETS:
            signs = [int(each.is_convex()) - each.is_concave() for each in tree.args]
            return conjugates.any_function(template, args, signs, u, shape=shape, sign=_sign(tree))
        (place,), symbol = varying, self.primal.name(r"\mathcal{A}", value=tree)
        x, args[place] = args[place], lifted(Leaf(u))
        note = rf"{symbol}({u}) = {template}\text{{, and a star marks its adjoint}}"
        sign = int(tree.is_incr(place)) - tree.is_decr(place)
        return x.through(OPERATOR, Leaf(symbol, sign=sign, args=tuple(args), note=note), shape)


def _kind(tree: Any) -> str:
    return re.sub("(Approx|Atom)$|.*_(?=wrap$)", "", type(tree).__name__)


def _shape(shape: tuple[int, ...]) -> Shape:
    """With more than two axes, the entries are one column."""
    return shape if len(shape) == 2 else (math.prod(shape), 1)


def _sign(tree: Any) -> int:
    return 1 if tree.is_nonneg() else -int(tree.is_nonpos())


def _given_name(leaf: Any) -> str:
    """The symbol of the user's name for it. CVXPY makes one up for the others."""
    name = leaf._name if _kind(leaf) == "Constant" else leaf.name()
    return "" if not name or re.fullmatch(r"(var|param)\d+", name) else latex.symbol(name)


def _are_labels(leaf: Any) -> bool:
    return _kind(leaf) == "Constant" and leaf.ndim == 1 and set(np.unique(leaf.value)) == {-1, 1}


def _is_mean(top: Any, bottom: Any) -> bool:
    """Whether it divides a sum of losses or slacks by their number, which is what cp.mean writes."""
    if (_kind(top), _kind(bottom), bottom.size) != ("Sum", "Constant", 1):
        return False
    (each,) = top.args
    return 1 < each.size == bottom.value and (_kind(each) == "Variable" or not each.is_affine())


def _options(data: Any) -> str:
    """An atom's settings, such as its axis, without the defaults."""
    words = ", ".join(each for each in map(str, data or ()) if each not in ("None", "False", "1024"))
    return words and f"; {textwrap.shorten(words, 40, placeholder=' ...')}"


def _looped(trees: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """Many scalar trees that differ only in their numbers and indices become one vector, with its length."""
    for group in grouped(trees, _pattern).values():
        yield from [(_as_vector(group), len(group))] if len(group) > _FEW else ((tree, 1) for tree in group)


def _pattern(tree: Any) -> Any:
    kind = _kind(tree)
    if not tree.shape:
        if kind == "Constant" and not tree._name:
            return kind
        if kind == "index" and tree.args[0].ndim == 1:
            return kind, id(tree.args[0])
        if kind in _ENTRYWISE or kind in ("Inequality", "Equality"):
            return kind, *map(_pattern, tree.args)
    return id(tree)


def _as_vector(trees: Sequence[Any]) -> Any:
    first = trees[0]
    if _pattern(first) == id(first):
        return first
    if not first.args:
        return type(first)(np.array([each.value for each in trees]))
    if _kind(first) == "index":
        return first.args[0][[each.key[0].start for each in trees]]
    return first.copy([_as_vector(each) for each in zip(*(tree.args for tree in trees), strict=True)])
