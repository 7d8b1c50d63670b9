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
    SCALAR,
    ZERO,
    Formula,
    Leaf,
    Relation,
    Shape,
    constant,
    lifted,
    total,
)
from svmqp._display.conjugates import maximum, slots
from svmqp._display.symbols import FunctionSymbols, Primal
from svmqp._linalg.arrays import Array

_RELATIONS = {"Inequality": r"\le", "Equality": "=", "Zero": "=", "NonPos": r"\le", "PSD": r"\succeq"}
_MOVES = {"index", "special_index", "reshape", "transpose", "Promote", "broadcast_to"}  # of entries
_ENTRYWISE: dict[str, Any] = {
    "AddExpression": lambda *args: sum(args, ZERO),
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
_NORMS = {"norm1": 1, "norm_inf": math.inf}
_LABELS = r"@ \text{ has the entries } {\pm 1}"
_ONE_HOT = r"@ \text{ has one 1 in each row, and else 0}"
_FEW = 8  # repeats of a loop that still read better one by one


def written(formulation: Any) -> Primal:
    reader, functions = TreeReader(primal := Primal()), formulation._functions
    symbols = [primal.name(latex.symbol(each._name)) for each in functions]
    reader.declare(formulation._trees)
    variables, primal.variables = primal.variables, []
    for f, symbol in zip(functions, symbols, strict=True):
        shape = 2 if f._w is None else f._w.shape[0], f._outputs  # unless w is read, any length will do
        tag = symbol if len(functions) > 1 else ""
        reader.functions[f] = FunctionSymbols(primal, f, symbol, tag, shape, f._has_intercept)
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

    def declare(self, trees: Sequence[Any]) -> None:
        """Name what the user named, before any symbol of ours can take its letter. Labels come next."""
        leaves = [
            leaf for tree in trees for leaf in (*tree.variables(), *tree.parameters(), *tree.constants())
        ]
        for leaf in sorted(leaves, key=lambda leaf: not _given_name(leaf)):
            is_labels = _kind(leaf) == "Constant" and _are_labels(leaf.value)
            if not hasattr(leaf, "function") and (_given_name(leaf) or is_labels or leaf.variables()):
                self(leaf)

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
            x = self._atom(tree, _kind(tree)) if tree.args else self._leaf(tree)
            self.known[tree] = x.T if x.shape == shape[::-1] != shape else x.broadcast(shape)
        return self.known[tree]

    def _constraint(self, tree: Any, name: str) -> None:
        kind = _kind(tree)
        if kind in _RELATIONS or kind == "NonNeg":
            sides = [*([self(tree.expr)] if len(tree.shape) > 2 else self._aligned(tree)), ZERO][:2]
            if kind == "PSD" and not tree.args[0].is_symmetric():
                sides[0] = (sides[0] + sides[0].T) * 0.5
            left, right = sides[::-1] if kind == "NonNeg" else sides
            relation = Relation(left, right, _RELATIONS.get(kind, r"\le"), name)
        else:
            cone = self.primal.name(r"\mathcal{K}", value=tree)
            template = rf"({slots(tree.args)}) \in {cone}"
            words = latex.text(
                f"is CVXPY's {kind}{_options(tree.get_data()[:-1])}, and a star marks its dual"
            )
            membership = Leaf(template, args=(*map(self, tree.args),), note=rf"{cone}\ {words}")
            relation = Relation(lifted(membership), ZERO, "", name)
        self.primal.constraints.append(relation)

    def _leaf(self, tree: Any) -> Formula:
        kind, shape, sign, primal = _kind(tree), _shape(tree.shape), _sign(tree), self.primal
        if function := self.functions.get(getattr(tree, "function", None)):
            if kind == "ScoresOf":
                return function(tree.rows)
            weights = {"InterceptOf": function.w0, "WeightsOf": function.w}
            return weights.get(kind) or conjugates.norm(function.w)
        name, value = _given_name(tree), tree.value
        if tree.variables():
            usual = (r"\xi", r"\xi^*") if tree.size > 1 else ("t",)
            return primal.variable(shape, *([name] if name else usual), sign=sign)
        if name or tree.parameters():
            return constant(primal.given(value, name or "p", shape=shape, sign=sign))
        if value.min() == value.max():
            return lifted(float(value.max()))
        if _are_labels(value):
            return constant(primal.shared(value, "y", "s", shape=shape, sign=0, note=_LABELS))
        letters = "yabcd" if shape[1] == 1 else "ABDM"
        return constant(primal.shared(value, *letters, shape=shape, sign=sign))

    def _aligned(self, tree: Any) -> list[Formula]:
        """The arguments, ready to broadcast as numpy does. Constants are read last, so that targets get y."""
        for each in tree.args:
            if each.variables():
                self(each)
        return [self(each).T if (each.ndim, len(tree.shape)) == (1, 2) else self(each) for each in tree.args]

    def _atom(self, tree: Any, kind: str) -> Formula:
        first, primal = tree.args[0], self.primal
        if kind == "multiply" and tree.is_zero():  # 0 · log(v) still confines v
            for each in tree.domain:
                if each.is_dcp():
                    self._constraint(each, "domain")
            return ZERO
        if kind == "AddExpression" and not tree.shape:
            parts = (total(self(each).broadcast((count, 1))) for each, count in _looped(tree.args))
            return Formula(SCALAR, (term for part in parts for term in part.terms))
        if kind == "DivExpression" and _is_mean(*tree.args):
            return self(first) / primal.number("n", first.args[0].size)
        if kind in _ENTRYWISE and (tree.ndim < 3 or all(x.shape in ((), tree.shape) for x in tree.args)):
            return _ENTRYWISE[kind](*self._aligned(tree))
        if kind == "MulExpression" and max(each.ndim for each in tree.args) < 3:
            right, left = self(tree.args[1]), self(first)
            return (left.T if first.ndim == 1 else left) @ right
        if kind in _MOVES:
            return self._moved(tree)
        if kind == "conj" or kind.endswith("_wrap"):
            return self(first)
        if kind == "Power" and not tree.p.parameters():
            return conjugates.power(self(first), float(tree.p.value))
        if kind == "Huber":
            return conjugates.huber(self(first), self(tree.M)) * 2
        if kind == "QuadForm" and not tree.args[1].variables():
            return conjugates.quadratic_form(self(first), self(tree.args[1]), _sign(tree))
        if kind in ("normNuc", "sigma_max"):
            return conjugates.norm(self(first), kind)
        if kind in ("Hstack", "Vstack") and tree.ndim < 3:
            return conjugates.stacked(self._aligned(tree), kind == "Hstack" and tree.ndim == 2, _sign(tree))
        return self._reduction(tree, kind) or self._any(tree)

    def _reduction(self, tree: Any, kind: str) -> Formula | None:
        first, by_rows = tree.args[0], tree.size > 1
        while _kind(first) == "reshape" and not by_rows:
            first = first.args[0]
        x = self(first)
        if by_rows and (first.ndim != 2 or getattr(tree, "axis", None) not in (0, 1, -1)):
            return None
        x = x.T if by_rows and tree.axis == 0 else x
        if kind == "Sum":
            return total(x, by_rows)
        if kind == "quad_over_lin" and not tree.args[1].variables():
            squares = total(conjugates.power(x, 2), True) if by_rows else conjugates.squared(x)
            return squares / self(tree.args[1])
        if kind in _NORMS or (kind == "Pnorm" and tree.p > 1):
            return conjugates.norm(x, _NORMS.get(kind) or float(tree.p), by_rows)
        if kind == "sum_largest":
            k = self(tree.k) if hasattr(tree.k, "args") else lifted(min(tree.k, first.size // tree.size))
            return conjugates.largest(x, by_rows, k)
        if kind in ("max", "min"):
            sign = 1 if kind == "max" else -1
            return conjugates.largest(x * sign, by_rows) * sign
        return conjugates.log_sum_exp(x, by_rows) if kind == "log_sum_exp" else None

    def _moved(self, tree: Any) -> Formula:
        """An atom that only moves entries, as a choice of rows and columns where it is one."""
        x = self(source := tree.args[0])
        places = tree.numeric([np.arange(source.size).reshape(source.shape, order="F")])
        places = np.reshape(places, _shape(tree.shape), order="F").astype(int)
        columns, rows = np.divmod(places, x.shape[0])
        for r, c, is_turned in (rows, columns, False), (rows.T, columns.T, True):
            if (r == r[:, :1]).all() and (c == c[:1]).all():
                for axis, key in enumerate([r[:, 0], c[0]]):
                    x = x if x.shape[axis] == 1 else conjugates.picked(x, axis, self._key(key))
                return (x.T if is_turned else x).broadcast(places.shape)
        if np.array_equal(rows.T, [np.arange(x.shape[0])]):  # one entry of each row, such as its own class
            marks = self.primal.shared(
                np.eye(x.shape[1])[columns[:, 0]], "Y", "E", shape=x.shape, note=_ONE_HOT
            )
            return total(x * constant(marks), True)
        return self._any(tree)

    def _key(self, indices: Array) -> Leaf:
        if (np.diff(indices) == 1).all():
            return conjugates.span(int(indices[0]), int(indices[-1]) + 1)
        note = rf"@ \text{{ lists {len(indices)} indices, and }} \mathbf{{I}} \text{{ is the identity}}"
        return self.primal.shared(indices, "J", shape=(len(indices), 1), note=note)

    def _any(self, tree: Any) -> Formula:
        """An atom under CVXPY's name. One that is linear in one argument is an operator with an adjoint."""
        args, shape, u = [*map(self, tree.args)], _shape(tree.shape), self.primal.name("u", value=tree)
        template = f"{latex.text(_kind(tree))}({slots(args)}{latex.text(_options(tree.get_data()))})"
        varying = [place for place, x in enumerate(args) if x.leaves]
        if not (tree.is_atom_affine() and len(varying) == 1 and "stack" not in _kind(tree) != "Concatenate"):
            signs = [int(each.is_convex()) - each.is_concave() for each in tree.args]
            return conjugates.any_function(template, args, signs, u, shape=shape, sign=_sign(tree))
        (place,), symbol = varying, self.primal.name(r"\mathcal{A}", value=tree)
        x, args[place] = args[place], lifted(Leaf(u))
        note = rf"{symbol}({u}) = {template}\text{{, and a star marks its adjoint}}"
        sign = int(tree.is_incr(place)) - tree.is_decr(place)
        return x.through(OPERATOR, Leaf(symbol, sign=sign, args=tuple(args), note=note), shape)


def _kind(tree: Any) -> str:
    return re.sub("(Approx|Atom)$", "", type(tree).__name__)


def _shape(shape: tuple[int, ...]) -> Shape:
    """With more than two axes, the entries are one column."""
    return (shape[0], shape[1]) if len(shape) == 2 else (math.prod(shape), 1)


def _sign(tree: Any) -> int:
    return 1 if tree.is_nonneg() else -int(tree.is_nonpos())


def _given_name(leaf: Any) -> str:
    """The symbol of the user's name for it. CVXPY makes one up for the others."""
    name = leaf._name if _kind(leaf) == "Constant" else leaf.name()
    return "" if not name or re.fullmatch(r"(var|param)\d+", name) else latex.symbol(name)


def _are_labels(value: Any) -> bool:
    return np.ndim(value) == 1 and set(np.unique(value)) == {-1, 1}


def _is_mean(top: Any, bottom: Any) -> bool:
    """Whether it divides a sum of losses or slacks by their number, which is what cp.mean writes."""
    if (_kind(top), _kind(bottom), bottom.size) != ("Sum", "Constant", 1):
        return False
    (each,) = top.args
    return 1 < each.size == bottom.value and (_kind(each) == "Variable" or not each.is_affine())


def _options(data: Any) -> str:
    """An atom's settings, such as its axis."""
    words = [each.name() if hasattr(each, "args") else str(each) for each in data or ()]
    words = [each for each in words if each not in ("None", "False", "1024")]  # the defaults
    return f"; {textwrap.shorten(', '.join(words), 40, placeholder=' ...')}" if words else ""


def _looped(trees: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """Many scalar trees that differ only in their numbers and indices become one vector, with its length."""
    groups: dict[Any, list[Any]] = {}
    for tree in trees:
        groups.setdefault(_pattern(tree), []).append(tree)
    for group in groups.values():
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
