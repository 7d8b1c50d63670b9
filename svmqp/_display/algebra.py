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

from svmqp._process import cached_property

Shape = tuple[int, int]
SCALAR = (1, 1)

# How tightly a formula binds. In a template, #0, ##0 and ###0 stand for argument 0, in brackets unless it
# binds as tightly as a sum, a product and a symbol do.
SUM, PRODUCT, TIGHT = 1, 2, 3

# A kind of linear map is its template, of a constant #0 and an operand #1.
SCALE, DOT = "###1 ###0", r"\langle #0, #1 \rangle"
LEFT, LEFT_T = "###0 ##1", r"###0^\top ##1"
RIGHT, RIGHT_T = "##1 ###0", r"##1 ###0^\top"
ROWS, ROWS_T = "###1[#0]", r"\mathbf{I}[#0]^\top ##1"
COLUMNS, COLUMNS_T = "###1[{:}, #0]", r"##1 \mathbf{I}[#0]"
OPERATOR, OPERATOR_T = "#0(#1)", "#0^*(#1)"
ENTRYWISE, TRANSPOSE = r"###0 \circ ###1", r"###1^\top"
_ADJOINTS = {SCALE: DOT, LEFT: LEFT_T, RIGHT: RIGHT_T, ROWS: ROWS_T, COLUMNS: COLUMNS_T, OPERATOR: OPERATOR_T}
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
    binding: int = TIGHT
    is_entrywise: bool = False
    is_increasing: bool = False
    conjugate: Callable[..., Any] | None = None  # of its weight

    @cached_property
    def leaves(self) -> set[Leaf]:
        """Itself, and all that it depends on."""
        return {self}.union(*(each.leaves for each in self.args))


ONE = Leaf("1", sign=1)


@cache
def ones(shape: Shape) -> Leaf:
    return Leaf(r"\mathbf{1}" if shape[1] == 1 else r"\mathbf{1} \mathbf{1}^\top", shape, 1)


class Map(NamedTuple):
    kind: str
    by: Leaf
    source: Shape
    target: Shape

    @property
    def T(self) -> Map:
        return Map(_ADJOINTS.get(self.kind, self.kind), self.by, self.target, self.source)

    @property
    def by_ones(self) -> bool:
        return self.by is ones(self.by.shape)

    @property
    def is_uniform(self) -> bool:
        """Whether it puts one number in every entry."""
        return self.kind == SCALE and self.by_ones


class Monomial(NamedTuple):
    """Powers of constant `scalars`, times the `maps` of a leaf. The innermost map is first."""

    leaf: Leaf = ONE
    maps: tuple[Map, ...] = ()
    scalars: tuple[tuple[Leaf, float], ...] = ()

    @property
    def factor_sign(self) -> int:
        """Of all but the leaf."""
        signs = [leaf.sign if power % 2 else 1 for leaf, power in self.scalars]
        return math.prod(signs + [how.by.sign for how in self.maps])

    @property
    def outer(self) -> Map:
        return self.maps[-1] if self.maps else Map("", ONE, self.leaf.shape, self.leaf.shape)

    @property
    def inner(self) -> Monomial:
        return self._replace(maps=self.maps[:-1])

    def then(self, how: Map, number: float) -> tuple[Monomial, float]:
        """With one more map, which cancels or merges with the last where a reader would do so."""
        last = self.outer
        if how.source == how.target == SCALAR and how.kind in (SCALE, TRANSPOSE):
            return self, number
        if last.kind == how.kind == TRANSPOSE:
            return self.inner, number
        if last.kind == ENTRYWISE and how.kind == DOT and how.by_ones:
            return self.inner.then(how._replace(by=last.by), number)
        if last.is_uniform and how.kind == ENTRYWISE:
            return self.inner.then(last._replace(by=how.by), number)
        if last.is_uniform and (how.by_ones or how.kind in (ROWS, COLUMNS, TRANSPOSE)):
            count = math.prod(how.by.shape) if how.kind in (DOT, RIGHT, LEFT_T) else 1
            return self.inner.then(Map(SCALE, ones(how.target), SCALAR, how.target), number * count)
        return self._replace(maps=(*self.maps, how)), number


class Formula:
    """A sum of monomials, each with its number. Operators broadcast, and `*` acts entry by entry."""

    def __init__(self, shape: Shape, terms: Iterable[tuple[Monomial, float]] = ()) -> None:
        self.shape, self.terms = shape, _merged(terms)

    @cached_property
    def leaves(self) -> set[Leaf]:
        return {leaf for term, _ in self.terms if term.leaf is not ONE for leaf in term.leaf.leaves}

    @property
    def sign(self) -> int:
        """1 if no entry is ever negative, −1 if none is ever positive, and else 0."""
        signs = [number * term.factor_sign * term.leaf.sign for term, number in self.terms]
        return 1 if all(each > 0 for each in signs) else -all(each < 0 for each in signs)

    @property
    def leaf(self) -> Leaf | None:
        """The leaf that it is, if it is no more than that."""
        match self.terms:
            case [((leaf, (), ()), 1)]:
                return leaf
        return None

    @property
    def is_coefficient(self) -> bool:
        """Whether it is a product of constant numbers."""
        return [term[:2] for term, _ in self.terms] == [(ONE, ())]

    @property
    def T(self) -> Formula:
        return self.through(TRANSPOSE, ONE, self.shape[::-1])

    def through(self, kind: str, by: Leaf, target: Shape) -> Formula:
        how = Map(kind, by, self.shape, target)
        return Formula(target, (term.then(how, number) for term, number in self.terms))

    def along(self, maps: Iterable[Map]) -> Formula:
        return reduce(lambda x, how: x.through(how.kind, how.by, how.target), maps, self)

    def scaled(self, number: float, scalars: Iterable[tuple[Leaf, float]] = ()) -> Formula:
        def product(term: Monomial) -> Monomial:
            powers = sorted(
                _merged([*term.scalars, *scalars]), key=lambda pair: (pair[0].binding < TIGHT, pair[0].text)
            )
            return term._replace(scalars=tuple(powers))

        return Formula(self.shape, ((product(term), number * own) for term, own in self.terms))

    def by_outer_map(self) -> dict[Map, Formula]:
        """What each outermost map acts on."""
        operands = defaultdict(list)
        for term, number in self.terms:
            operands[term.outer].append((term.inner, number))
        return {how: Formula(how.source, terms) for how, terms in operands.items()}

    def only(self, is_kept: Callable[[Monomial, float], Any]) -> Formula:
        return Formula(self.shape, (pair for pair in self.terms if is_kept(*pair)))

    def broadcast(self, shape: Shape) -> Formula:
        if self.shape == shape:
            return self
        if self.shape == SCALAR:
            return self.through(SCALE, ones(shape), shape)
        if self.shape[0] == shape[0]:
            return self.through(RIGHT_T, ones((shape[1], 1)), shape)
        return self.through(LEFT, ones((shape[0], 1)), (shape[0], self.shape[1])).broadcast(shape)

    def squeezed(self) -> Formula:
        """As one number, if that is all that it holds."""
        operands = self.by_outer_map()
        return sum(operands.values(), ZERO) if all(how.is_uniform for how in operands) else self

    def factored(self) -> tuple[Formula, Formula]:
        """The coefficient that all its terms share up to their signs, and the rest."""
        if len({(term.scalars, abs(number)) for term, number in self.terms}) != 1:
            return UNIT, self
        first, size = self.terms[0]
        return UNIT.scaled(size, first.scalars), Formula(
            self.shape, ((term._replace(scalars=()), number / size) for term, number in self.terms)
        )

    def split(self) -> tuple[Formula, Leaf]:
        """A constant, as a coefficient times one leaf."""
        coefficient, rest = self.factored()
        match rest.terms:
            case [((_, [how], _), _)] if how.kind == SCALE:
                return coefficient, how.by
        return coefficient, Leaf("#0", self.shape, rest.sign, (rest,), binding=SUM, is_entrywise=True)

    def replaced(self, old: Leaf, new: Formula) -> Formula:
        if old not in self.leaves:
            return self
        parts = []
        for term, number in self.terms:
            leaf = term.leaf
            if leaf is not old and old in leaf.leaves:
                leaf = replace(leaf, args=tuple(each.replaced(old, new) for each in leaf.args))
            parts += (
                (new if leaf is old else lifted(leaf)).scaled(number, term.scalars).along(term.maps).terms
            )
        return Formula(self.shape, parts)

    def __add__(self, other: Any) -> Formula:
        shape = common_shape(self, other := lifted(other))
        return Formula(shape, self.broadcast(shape).terms + other.broadcast(shape).terms)

    def __neg__(self) -> Formula:
        return self.scaled(-1)

    def __sub__(self, other: Any) -> Formula:
        return self + -lifted(other)

    def __mul__(self, other: Any) -> Formula:
        shape = common_shape(self, other := lifted(other))
        a, b = sorted(
            (self.squeezed(), other.squeezed()), key=lambda x: (bool(x.leaves), not x.is_coefficient)
        )
        if not (a.terms and b.terms):
            return Formula(shape)
        if a.is_coefficient:
            ((term, number),) = a.terms
            return b.scaled(number, term.scalars).broadcast(shape)
        if a.leaves:
            return _product(entrywise, "##0 ##1", a, b).broadcast(shape)
        coefficient, by = (a if a.shape == SCALAR else a.broadcast(shape)).split()
        b = (coefficient * b).broadcast(shape)
        return constant(by) * b if by.shape == SCALAR else b.through(ENTRYWISE, by, shape)

    def __matmul__(self, other: Formula) -> Formula:
        """One of the two is constant."""
        shape = self.shape[0], other.shape[1]
        if SCALAR in (self.shape, other.shape):
            return self * other
        if shape == SCALAR:
            return inner(self.T, other)
        matrix, x, kind = (other, self, RIGHT) if self.leaves else (self, other, LEFT)
        if matrix.shape[0] == 1 or all(term.outer.kind == TRANSPOSE for term, _ in matrix.terms):
            matrix, kind = matrix.T, _ADJOINTS[kind]
        coefficient, by = matrix.split()
        return coefficient * x.through(kind, by, shape)

    def __truediv__(self, other: Any) -> Formula:
        return self * lifted(other) ** -1

    def power(self, p: float, conjugate: Callable[..., Any] | None = None) -> Formula:
        x = self.squeezed()
        if x.is_coefficient and (x.sign > 0 or p % 1 == 0):
            ((term, number),) = x.terms
            return UNIT.scaled(number**p, [(leaf, p * power) for leaf, power in term.scalars]).broadcast(
                self.shape
            )
        sign = x.sign if p % 2 == 1 and not conjugate else 1  # CVXPY's powers are never negative
        details = {"binding": PRODUCT, "is_increasing": p > 0 < x.sign, "conjugate": conjugate}
        return entrywise(power_template(p), self if x.leaves else x, sign=sign, **details).broadcast(
            self.shape
        )

    __pow__ = power


def _merged(pairs: Iterable[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """With the numbers of equal keys added up, and none that cancel."""
    sums: dict[Any, float] = defaultdict(int)
    for key, number in pairs:
        sums[key] = 0 if math.isclose(sums[key], -number, rel_tol=1e-14) else sums[key] + number
    return [pair for pair in sums.items() if pair[1]]


def power_template(p: float) -> str:
    return {1: "##0", 0.5: r"\sqrt{#0}", -1: r"\frac{1}{#0}"}.get(
        p, f"###0^{{{Fraction(p).limit_denominator()}}}"
    )


def lifted(value: Any) -> Formula:
    """A number or a leaf as a formula."""
    if isinstance(value, Leaf):
        return Formula(value.shape, [(Monomial(value), 1)])
    return value if isinstance(value, Formula) else Formula(SCALAR, [(Monomial(), value)])


ZERO, UNIT = lifted(0), lifted(1)


def constant(leaf: Leaf) -> Formula:
    return UNIT.scaled(1, [(leaf, 1)]) if leaf.shape == SCALAR else UNIT.through(SCALE, leaf, leaf.shape)


def common_shape(*formulas: Formula) -> Shape:
    return max(each.shape[0] for each in formulas), max(each.shape[1] for each in formulas)


def applied(template: str, *args: Formula, **details: Any) -> Formula:
    """A function of these formulas. It is a constant if they are."""
    leaf = Leaf(template, args=args, **details)
    return lifted(leaf) if any(each.leaves for each in args) else constant(leaf)


def entrywise(template: str, *args: Formula, **details: Any) -> Formula:
    shape = common_shape(*args)
    return applied(template, *(x.broadcast(shape) for x in args), shape=shape, is_entrywise=True, **details)


def inner(a: Formula, b: Formula) -> Formula:
    """The sum of the products of their entries."""
    if a.leaves and b.leaves and a.shape != SCALAR:
        return _product(applied, inner_template(a.shape), a, b)
    return total(a * b)


def _product(make: Callable[..., Formula], template: str, a: Formula, b: Formula) -> Formula:
    """Of two formulas that both vary, with their signs and coefficients in front."""
    (c, a), (d, b) = a.factored(), b.factored()
    return c * d * make(template, a, b, binding=PRODUCT)


def inner_template(shape: Shape) -> str:
    return LEFT_T if shape[1] == 1 else DOT


def total(x: Formula, by_rows: bool = False) -> Formula:
    if by_rows:
        return x @ UNIT.broadcast((x.shape[1], 1))
    return x if x.shape == SCALAR else x.through(DOT, ones(x.shape), SCALAR)


class Relation(NamedTuple):
    """left ≤ right, or another `kind`. Without a kind, `left` says it all."""

    left: Formula
    right: Formula
    kind: str = r"\le"
    name: str = ""
    multiplier: str = ""  # its symbol, if it has a usual one

    @property
    def excess(self) -> Formula:
        return self.left - self.right
