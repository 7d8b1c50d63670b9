"""Symbolic linear algebra: sums of linear maps of symbols, with their adjoints and their signs.

Everything is a matrix. A vector is a column, and a constant is a map of the number 1.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from svmqp._display import latex
from svmqp._process import cached_property

Shape = tuple[int, ...]
SCALAR = (1, 1)

# In a template, #0 stands for argument 0. ##0 puts a sum in brackets, and ###0 a product too.
# A kind of linear map is its template, of a constant #0 and an operand #1.
SCALE, DOT = "###1 ###0", r"\langle #0, #1 \rangle"
LEFT, LEFT_T = "##0 ##1", r"###0^\top ##1"
RIGHT, RIGHT_T = "##1 ###0", r"##1 ###0^\top"
ROWS, ROWS_T = "###1[#0]", r"\mathbf{I}[#0]^\top ##1"
COLUMNS, COLUMNS_T = "###1[{:}, #0]", r"##1 \mathbf{I}[#0]"
OPERATOR = "#0(#1)"
ENTRYWISE, TRANSPOSE = r"###0 \circ ###1", r"###1^\top"
_ADJOINTS = {SCALE: DOT, LEFT: LEFT_T, RIGHT: RIGHT_T, ROWS: ROWS_T, COLUMNS: COLUMNS_T, OPERATOR: "#0^*(#1)"}
_ADJOINTS |= {adjoint: kind for kind, adjoint in _ADJOINTS.items()}


@dataclass(eq=False)
class Leaf:
    """A symbol, or a function of `args` with a template for its `text`. A `sign` of 0 is unknown."""

    text: str
    shape: Shape = SCALAR
    sign: int = 0
    args: tuple[Formula, ...] = ()
    note: str = ""  # its definition, also a template
    entry: str = ""  # the template of entry i
    is_entrywise: bool = False
    is_increasing: bool = False
    conjugate: Callable[..., Any] | None = None  # of its weight

    @cached_property
    def leaves(self) -> dict[Leaf, None]:
        """All that it depends on, and then itself."""
        return leaves_of(self.args) | {self: None}


ONE = Leaf("1", sign=1)


def sized_ones(shape: Shape) -> str:
    return rf"\mathbf{{1}}_{{{latex.size(shape)}}}"


@cache
def ones(shape: Shape) -> Leaf:
    return Leaf(r"\mathbf{1}" if shape[1] == 1 else sized_ones(shape), shape, 1)


class Map(NamedTuple):
    kind: str
    by: Leaf
    source: Shape
    target: Shape

    @property
    def by_ones(self) -> bool:
        return self.by is ones(self.by.shape)

    @property
    def is_uniform(self) -> bool:
        """Whether it puts one number in every entry."""
        return self.kind == SCALE and self.by_ones


class Term(NamedTuple):
    """A number and powers of constant `scalars`, times the `maps` of a leaf. The innermost map is first."""

    number: float
    scalars: tuple[tuple[Leaf, float], ...] = ()
    leaf: Leaf = ONE
    maps: tuple[Map, ...] = ()

    @property
    def slope(self) -> float:
        """Positive if it rises with its leaf, negative if it falls, and 0 if that is unknown."""
        signs = [leaf.sign for leaf, power in self.scalars if power % 2]
        return math.prod(signs + [how.by.sign for how in self.maps], start=self.number)

    @property
    def outer(self) -> Map:
        return self.maps[-1] if self.maps else Map("", ONE, SCALAR, SCALAR)

    @property
    def inner(self) -> Term:
        return self._replace(maps=self.maps[:-1])

    def times(self, factor: Term) -> Term:
        """Times the number and the scalars of another."""
        powers = sorted(_merged(self.scalars + factor.scalars), key=lambda pair: pair[0].text)
        return self._replace(number=self.number * factor.number, scalars=tuple(powers))

    def then(self, how: Map) -> Term:
        """With one more map, which cancels or merges with the last where a reader would do so."""
        last = self.outer
        if how.source == how.target == SCALAR and how.kind in (SCALE, DOT, TRANSPOSE):
            return self
        if last.kind == how.kind == TRANSPOSE:
            return self.inner
        if last.kind == ENTRYWISE and how.kind == DOT and how.by_ones:
            return self.inner.then(how._replace(by=last.by))
        if last.is_uniform and how.kind == ENTRYWISE:
            return self.inner.then(last._replace(by=how.by))
        if last.is_uniform and (how.by_ones or how.kind in (ROWS, COLUMNS, TRANSPOSE)):
            rows, columns = how.source
            summed = {DOT: rows * columns, LEFT: rows, LEFT_T: rows, RIGHT: columns, RIGHT_T: columns}
            value = self.inner.times(Term(summed.get(how.kind, 1)))
            return value.then(Map(SCALE, ones(how.target), SCALAR, how.target))
        return self._replace(maps=(*self.maps, how))


class Formula:
    """A sum of terms. Operators broadcast, and `*` acts entry by entry."""

    def __init__(self, shape: Shape, terms: Iterable[Term] = ()) -> None:
        numbers = _merged((term[1:], term.number) for term in terms)
        self.shape, self.terms = shape, [Term(number, *rest) for rest, number in numbers]

    @cached_property
    def leaves(self) -> dict[Leaf, None]:
        """A constant has none."""
        return leaves_of([term.leaf for term in self.terms if term.leaf is not ONE])

    @property
    def sign(self) -> int:
        """1 if no entry is ever negative, −1 if none is ever positive, and else 0."""
        signs = np.array([term.slope * term.leaf.sign for term in self.terms])
        return 1 if all(signs > 0) else -all(signs < 0)

    @property
    def leaf(self) -> Leaf | None:
        """The leaf that it is, if it is no more than that."""
        match self.terms:
            case [(1, (), leaf, ())]:
                return leaf
        return None

    @property
    def is_coefficient(self) -> bool:
        """Whether it is a product of constant numbers."""
        return [term[2:] for term in self.terms] == [(ONE, ())]

    @property
    def T(self) -> Formula:
        return self.through(TRANSPOSE, ONE, self.shape[::-1])

    def through(self, kind: str, by: Leaf, target: Shape) -> Formula:
        return Formula(target, (term.then(Map(kind, by, self.shape, target)) for term in self.terms))

    def along(self, factor: Term, maps: Iterable[Map] = ()) -> list[Term]:
        """Its terms, times the factor and through the maps."""
        return [reduce(Term.then, maps, term.times(factor)) for term in self.terms]

    def pulled_back(self, term: Term) -> Formula:
        """The weight on a term's leaf, if this is the weight on the term."""
        adjoints = [
            Map(_ADJOINTS.get(kind, kind), by, target, source) for kind, by, source, target in term.maps[::-1]
        ]
        return Formula(term.leaf.shape, self.along(term, adjoints))

    def by_outer_map(self) -> dict[Map, Formula]:
        """What each outermost map acts on."""
        groups = grouped(self.terms, lambda term: term.outer)
        return {how: Formula(how.source, (term.inner for term in terms)) for how, terms in groups.items()}

    def broadcast(self, shape: Shape) -> Formula:
        if self.shape == shape:
            return self
        if self.shape == SCALAR:
            return self.through(SCALE, ones(shape), shape)
        if self.shape[0] == shape[0]:
            return self.through(RIGHT_T, ones((shape[1], 1)), shape)
        return self.T.broadcast(shape[::-1]).T

    def squeezed(self) -> Formula:
        """As one number, if that is all that it holds."""
        is_uniform = all(term.outer.is_uniform for term in self.terms)
        return Formula(SCALAR, (term.inner for term in self.terms)) if is_uniform else self

    def factored(self) -> tuple[Formula, Formula]:
        """The coefficient that all its terms share up to their signs, and the rest."""
        if len({(term.scalars, abs(term.number)) for term in self.terms}) != 1:
            return UNIT, self
        size = max(term.number for term in self.terms)
        rest = (term._replace(number=term.number / size, scalars=()) for term in self.terms)
        return Formula(SCALAR, [Term(size, self.terms[0].scalars)]), Formula(self.shape, rest)

    def as_leaf(self, is_entrywise: bool = False) -> Leaf:
        """A constant as one symbol, or else as a leaf that prints as it does."""
        match self.terms:
            case [(1, (), _, [how])] if how.kind == SCALE:
                return how.by
        return Leaf("#0", self.shape, self.sign, (self,), is_entrywise=is_entrywise)

    def replaced(self, old: Leaf, new: Formula) -> Formula:
        if old not in self.leaves:
            return self
        terms = []
        for term in self.terms:
            leaf = term.leaf
            if leaf is not old and old in leaf.leaves:
                leaf = replace(leaf, args=tuple(each.replaced(old, new) for each in leaf.args))
            terms += (new if leaf is old else lifted(leaf)).along(term, term.maps)
        return Formula(self.shape, terms)

    def __add__(self, other: Any) -> Formula:
        return added(self, lifted(other))

    def __neg__(self) -> Formula:
        return self * -1

    def __sub__(self, other: Any) -> Formula:
        return self + -other

    def __mul__(self, other: Any) -> Formula:
        shape = _common_shape(self, other := lifted(other))
        a, b = sorted(
            (self.squeezed(), other.squeezed()), key=lambda x: (bool(x.leaves), not x.is_coefficient)
        )
        if not (a.terms and b.terms):
            return Formula(shape)
        if a.is_coefficient:
            return Formula(b.shape, b.along(*a.terms)).broadcast(shape)
        if a.leaves:
            return _product(entrywise, "##0 ##1", a, b).broadcast(shape)
        coefficient, a = a.factored()
        b = (coefficient * b).broadcast(shape)
        if a.shape == SCALAR:
            return constant(a.as_leaf()) * b
        return b.through(ENTRYWISE, a.broadcast(shape).as_leaf(True), shape)

    def __matmul__(self, other: Formula) -> Formula:
        """One of the two is constant."""
        shape = self.shape[0], other.shape[1]
        if SCALAR in (self.shape, other.shape):
            return self * other
        if shape == SCALAR:
            return inner(self.T, other)
        matrix, x, kind = (other, self, RIGHT) if self.leaves else (self, other, LEFT)
        if matrix.shape[0] == 1:  # a row is the transpose of a column
            matrix, kind = matrix.T, _ADJOINTS[kind]
        coefficient, matrix = matrix.factored()
        return coefficient * x.through(kind, matrix.as_leaf(), shape)

    def __truediv__(self, other: Any) -> Formula:
        return self * other**-1

    def power(self, p: float, conjugate: Callable[..., Any] | None = None) -> Formula:
        x = self if self.leaves else self.squeezed()
        if x.is_coefficient and (x.sign > 0 or p % 1 == 0):
            ((number, scalars, _, _),) = x.terms
            x = Formula(SCALAR, [Term(number**p, tuple((leaf, p * power) for leaf, power in scalars))])
        else:
            sign = x.sign if p % 2 == 1 and not conjugate else 1  # CVXPY's powers are never negative
            x = entrywise(power_template(p), x, sign=sign, is_increasing=p > 0 < x.sign, conjugate=conjugate)
        return x.broadcast(self.shape)

    __pow__ = power


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def leaves_of(parts: Any) -> dict[Leaf, None]:
    """From right to left, and each after those inside it."""
    return dict.fromkeys(leaf for part in reversed(parts) for leaf in part.leaves)


def _merged(pairs: Iterable[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """With the numbers of equal keys added up, and none that cancel."""
    sums: dict[Any, float] = defaultdict(int)
    for key, number in pairs:
        sums[key] = 0 if math.isclose(sums[key], -number, rel_tol=1e-14) else sums[key] + number
    return [pair for pair in sums.items() if pair[1]]


def power_template(p: float) -> str:
    usual = {1: "##0", 0.5: r"\sqrt{#0}", -1: r"\frac{1}{#0}"}
    return usual.get(p, f"###0^{{{Fraction(p).limit_denominator()}}}")


def lifted(value: Any) -> Formula:
    """A number or a leaf as a formula."""
    if isinstance(value, Leaf):
        return Formula(value.shape, [Term(1, leaf=value)])
    return value if isinstance(value, Formula) else Formula(SCALAR, [Term(value)])


ZERO, UNIT = lifted(0), lifted(1)


def constant(leaf: Leaf) -> Formula:
    if leaf.shape == SCALAR:
        return Formula(SCALAR, [Term(1, ((leaf, 1),))])
    return UNIT.through(SCALE, leaf, leaf.shape)


def _common_shape(*formulas: Formula) -> Shape:
    return np.broadcast_shapes(SCALAR, *{x.shape for x in formulas})


def added(*formulas: Formula) -> Formula:
    shape = _common_shape(*formulas)
    return Formula(shape, (term for x in formulas for term in x.broadcast(shape).terms))


def applied(template: str, *args: Formula, **details: Any) -> Formula:
    """A function of these formulas. It is a constant if they are."""
    leaf = Leaf(template, args=args, **details)
    return lifted(leaf) if leaves_of(args) else constant(leaf)


def entrywise(template: str, *args: Formula, **details: Any) -> Formula:
    shape = _common_shape(*args)
    return applied(template, *(x.broadcast(shape) for x in args), shape=shape, is_entrywise=True, **details)


def inner(a: Formula, b: Formula) -> Formula:
    """The sum of the products of their entries."""
    if a.leaves and b.leaves and a.shape != SCALAR:
        return _product(applied, inner_template(a.shape), a, b)
    return total(a * b)


def _product(make: Callable[..., Formula], template: str, a: Formula, b: Formula) -> Formula:
    """Of two formulas that both vary, with their signs and coefficients in front."""
    (c, a), (d, b) = a.factored(), b.factored()
    return c * d * make(template, a, b)


def inner_template(shape: Shape) -> str:
    return LEFT_T if shape[1] == 1 else DOT


def total(x: Formula, by_rows: bool = False) -> Formula:
    if by_rows:
        return x.through(RIGHT, ones((x.shape[1], 1)), (x.shape[0], 1))
    return x.through(DOT, ones(x.shape), SCALAR)


class Relation(NamedTuple):
    """left ≤ right, or another `kind`."""

    left: Formula
    right: Formula = ZERO
    kind: str = r"\le"
    name: str = ""
    multiplier: str = ""  # its symbol, if it has a usual one

    @property
    def excess(self) -> Formula:
        return self.left - self.right
