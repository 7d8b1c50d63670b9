"""The convex functions that have a closed conjugate, and what serves for all others.

A weighted function is the maximum, over new multipliers, of something affine in its arguments. The weight is
a constant or another multiplier, and convexity gives it the right sign.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from svmqp._display.algebra import (
    COLUMNS,
    ROWS,
    SCALAR,
    UNIT,
    ZERO,
    Formula,
    Leaf,
    Relation,
    added,
    applied,
    entrywise,
    inner,
    lifted,
    total,
)
from svmqp._display.latex import subscripted

SQUARED, NORM, NORM_1 = r"\lVert #0 \rVert^2", r"\lVert #0 \rVert", r"\lVert #0 \rVert_1"
# Each norm's subscript, and its dual. The last two are the nuclear and the spectral norm.
_NORMS: dict[Any, tuple[str, Any]] = {
    1: ("_1", math.inf),
    2: ("", 2),
    math.inf: (r"_\infty", 1),
    "normNuc": ("_*", "sigma_max"),
    "sigma_max": (r"_{\mathrm{op}}", "normNuc"),
}
_ROW = r"[i] \text{ picks row } i"


class Conjugate(NamedTuple):
    """The maximum of `gain` plus each pair's inner product, under the conditions."""

    pairs: dict[Formula, Formula]  # by each weight, the argument on which it falls
    conditions: list[Relation]
    gain: Formula = ZERO


def multiplier(x: Formula, sign: int = 0, wanted: str = "") -> Formula:
    """It gets its symbol once it is known which multipliers remain."""
    return lifted(Leaf(wanted, x.shape, sign))


def of_relation(relation: Relation) -> Conjugate:
    """A constraint is a function too, which is 0 where it holds and infinite elsewhere."""
    if relation.kind == r"\in":  # its left side lists some formulas, and its right side is a cone
        listed = relation.left.terms[0].leaf
        pairs = {multiplier(x): -x for x in listed.args}
        dual_cone = applied("#0^*", relation.right)
        return Conjugate(pairs, [Relation(applied(listed.text, *pairs), dual_cone, r"\in")])
    excess = relation.excess
    m = multiplier(excess, relation.kind == r"\le", relation.multiplier)
    if relation.kind == r"\succeq":
        return Conjugate({m: -excess}, [Relation(m, ZERO, r"\succeq")])
    return Conjugate({m: excess}, [])


def _with_slope(
    x: Formula,
    sign: int,
    gain: Callable[[Formula, Formula], Formula] = lambda *_: ZERO,
    conditions: Callable[[Formula, Formula], list[Relation]] = lambda *_: [],
) -> Callable[[Formula], Conjugate]:
    """For a function of x whose slope has this sign. An even function's has the sign of x.

    `gain` and `conditions` take the weight and the multiplier, which is never negative if there is a sign.
    """

    def conjugate(weight: Formula) -> Conjugate:
        m = multiplier(x, abs(sign))
        return Conjugate({m: x * (sign or 1)}, conditions(weight, m), gain(weight, m))

    return conjugate


def quotient(a: Formula, weight: Formula) -> Formula:
    """Of a dual's term that has the sign of the weight."""
    if weight.squeezed().is_coefficient:
        return a / weight
    note = r"a / 0 \text{ is 0 if } a = 0 \text{, and else infinite}"
    return entrywise(r"\frac{#0}{#1}", a, weight, note=note, is_increasing=not weight.leaves)


def slots(args: Sequence[Any], separator: str = ", ") -> str:
    return separator.join(f"#{place}" for place in range(len(args)))


def maximum(*args: Formula) -> Formula:
    """Beside an argument that is never negative, a 0 may be added, which turns = into ≤."""
    kept, is_nonneg = [x for x in args if x.terms] or args, any(x.sign > 0 for x in args)

    def conjugate(weight: Formula) -> Conjugate:
        pairs = {multiplier(weight, 1): x.broadcast(weight.shape) for x in kept}
        return Conjugate(pairs, [Relation(added(*pairs), weight, r"\le" if is_nonneg else "=")])

    template, shown = ("(#0)_+", kept) if len(kept) == 1 else (rf"\max({slots(args)})", args)
    return entrywise(template, *shown, sign=is_nonneg, is_increasing=True, conjugate=conjugate)


def pinball(x: Formula, low: Formula, high: Formula) -> Formula:
    """max(low·x, high·x), where low ≤ high."""
    box = _with_slope(x, 0, conditions=lambda c, m: [Relation(c * low, m), Relation(m, c * high)])
    return entrywise(r"\max(##1 ##0,\, ##2 ##0)", x, high, low, conjugate=box)


def absolute(x: Formula) -> Formula:
    box = _with_slope(x, 0, conditions=lambda c, m: [Relation(absolute(m), c)])
    return x * x.sign if x.sign else entrywise(r"\lvert #0 \rvert", x, sign=1, conjugate=box)


def _reduced(template: str, by_rows: bool, x: Formula, *more: Formula, **details: Any) -> Formula:
    """A function of all entries of x, or of each row."""
    if by_rows:
        details.update(shape=(x.shape[0], 1), entry=template.replace("#0", "###0[i]"), note=_ROW)
        template = f"[{details['entry']}]_i"
    return applied(template, x, *more, **details)


def norm(x: Formula, p: Any = 2, by_rows: bool = False) -> Formula:
    if x.shape == SCALAR:
        return absolute(x)
    subscript, dual = _NORMS.get(p) or (f"_{{{p:.6g}}}", p / (p - 1))
    sign = 0 if isinstance(p, str) else x.sign  # a function of singular values does not rise with each entry
    ball = _with_slope(x, sign, conditions=lambda c, m: [Relation(norm(m, dual, by_rows), c)])
    return _reduced(NORM + subscript, by_rows, x, sign=1, is_increasing=sign > 0, conjugate=ball)


def squared(x: Formula) -> Formula:
    """‖x‖²"""
    coefficient, x = x.factored()
    conjugate = _with_slope(x, x.sign, lambda c, m: quotient(squared(m), c) / -4)
    template = "###0^2" if x.shape == SCALAR else SQUARED
    square = applied(template, x, sign=1, is_increasing=x.sign > 0, conjugate=conjugate)
    return coefficient**2 * square


def power(x: Formula, p: float) -> Formula:
    if p in (0, 1):
        return x if p else UNIT
    if p == 2 and x.leaf and x.leaf.text == NORM:
        return squared(*x.leaf.args)
    q, curvature = p / (p - 1), -1 if 0 < p < 1 else 1

    def gain(weight: Formula, m: Formula) -> Formula:
        if p != 2 and m.sign < 1:  # only an even power takes negative arguments
            m = maximum(m, ZERO) if p % 2 else absolute(m)
        weight *= curvature
        terms = quotient(m**2, weight) if p == 2 else weight ** (1 - q) * m**q
        return total(terms) * (curvature * (1 - p) * abs(p) ** -q)

    return x.power(p, _with_slope(x, -1 if p < 1 else x.sign, gain))


def huber(x: Formula, delta: Formula) -> Formula:
    conjugate = _with_slope(
        x, x.sign, lambda c, m: total(quotient(m**2, c)) / -2, lambda c, m: [Relation(absolute(m), c * delta)]
    )
    note = r"\operatorname{huber}(e, d) = \max\, (b e - \tfrac{1}{2} b^2) \text{ over } \lvert b \rvert \le d"
    return entrywise(r"\operatorname{huber}(#0, #1)", x, delta, sign=1, note=note, conjugate=conjugate)


def quadratic_form(x: Formula, matrix: Formula, sign: int = 1) -> Formula:
    """The weight on x is the matrix times the multiplier, so that a singular matrix needs no inverse."""

    def conjugate(weight: Formula) -> Conjugate:
        m = multiplier(x)
        return Conjugate({matrix @ m: x}, [], quotient(quadratic_form(m, matrix, sign), weight) / -4)

    template = r"###0^\top ##1 ###0" if x.shape[1] == 1 else r"\operatorname{tr}(###0^\top ##1 ###0)"
    return applied(template, x, matrix, sign=sign, conjugate=conjugate)


def largest(x: Formula, by_rows: bool, *k: Formula) -> Formula:
    """The largest entry, or the sum of the k largest."""

    def conditions(weight: Formula, m: Formula) -> list[Relation]:
        shares = Relation(total(m, by_rows), math.prod(k, start=weight), r"\le" if x.sign > 0 else "=")
        return [*(Relation(m, weight.broadcast(x.shape)) for _ in k), shares]

    template = r"\operatorname{sum\_largest}(#0, #1)" if k else r"\max(#0)"
    return _reduced(template, by_rows, x, *k, sign=x.sign, conjugate=_with_slope(x, 1, conditions=conditions))


def _entropy(a: Formula, b: Formula, weight: Formula | None = None) -> Formula:
    """−Σ a·log(a/b), or with another weight than a."""
    template = r"\log(##0 / ###1)" if (b - 1).terms else r"\log ###0"
    return -total((weight or a) * entrywise(template, a, b))


def exp(x: Formula) -> Formula:
    conjugate = _with_slope(x, 1, lambda c, m: total(m) + _entropy(m, c))
    return entrywise(r"\exp(#0)", x, sign=1, conjugate=conjugate)


def log(x: Formula) -> Formula:
    return entrywise(r"\log(#0)", x, conjugate=_with_slope(x, -1, lambda c, m: _entropy(m, -c, c) - total(c)))


def logistic(x: Formula) -> Formula:
    conjugate = _with_slope(
        x, 1, lambda c, m: _entropy(m, c) + _entropy(c - m, c), lambda c, m: [Relation(m, c)]
    )
    return entrywise(r"\log(1 + \exp(#0))", x, sign=1, conjugate=conjugate)


def log_sum_exp(x: Formula, by_rows: bool) -> Formula:
    def conjugate(weight: Formula) -> Conjugate:
        """Under one constant weight, the multipliers are probabilities."""
        m, scale = multiplier(x, 1, "P"), UNIT
        if weight.squeezed().is_coefficient:
            scale, weight = weight.squeezed(), scale
        return Conjugate(
            {m * scale: x}, [Relation(total(m, by_rows), weight, "=")], _entropy(m, weight) * scale
        )

    template = r"\log(\operatorname{sum}(\exp(#0)))"
    return _reduced(template, by_rows, x, sign=x.sign > 0, conjugate=conjugate)


def picked(x: Formula, axis: int, key: Leaf) -> Formula:
    """Some rows or columns. The key has an entry for each."""
    if key is span(0, x.shape[axis]):
        return x
    (count, _), (rows, columns) = key.shape, x.shape
    return x.through(COLUMNS, key, (rows, count)) if axis else x.through(ROWS, key, (count, columns))


@cache
def span(start: int, stop: int) -> Leaf:
    note = r"\text{indices count from 0, and } \mathbf{I} \text{ is the identity}"
    return Leaf(f"{start}{{:}}{stop}" if stop > start + 1 else str(start), (stop - start, 1), 1, note=note)


def stacked(args: Sequence[Formula], axis: int = 0, sign: int = 0) -> Formula:
    """One above the other, or side by side. Each gets its own part of a weight."""
    if len(args) == 1:
        return args[0]
    shape, stops = list(args[0].shape), [*accumulate(x.shape[axis] for x in args)]
    shape[axis] = stops[-1]

    def conjugate(weight: Formula) -> Conjugate:
        parts = (picked(weight, axis, key) for key in map(span, [0, *stops], stops))
        return Conjugate(dict(zip(parts, args, strict=True)), [])

    template = "[{}]".format(slots(args, r",\, " if axis else r";\, "))
    return applied(template, *args, shape=tuple(shape), sign=sign, conjugate=conjugate)


def alias(template: str, x: Formula, **details: Any) -> Formula:
    """Another way to write x."""
    return applied(template, x, shape=x.shape, conjugate=lambda c: Conjugate({c: x}, []), **details)


def any_function(
    template: str, args: Sequence[Formula], signs: Sequence[int], u: str, **details: Any
) -> Formula:
    """Its conjugate is left as a supremum over u. `signs` are those of its slopes, where they are known."""

    def conjugate(weight: Formula) -> Conjugate:
        pairs, points = {}, list(args)
        gain = ZERO
        for place, (x, sign) in enumerate(zip(args, signs, strict=True)):
            if x.leaves:
                m = multiplier(x, abs(sign)) * (sign or 1)
                pairs[m], points[place] = x, multiplier(x, wanted=subscripted(u, f"{{{place + 1}}}"))
                gain += inner(m, points[place])
        gain -= inner(weight, applied(template, *points, **details))
        return Conjugate(pairs, [], -applied(rf"\sup_{{{u}}} (#0)", gain))

    return applied(template, *args, conjugate=conjugate, **details)
