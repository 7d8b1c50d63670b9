"""Signed products in LaTeX: enough algebra to transpose a linear map, and to write a sum as by hand."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

ONES = r"\mathbf{1}"


class MatrixTerm(NamedTuple):
    """sign · scalar · left · right, where `left` is a matrix or a row. A part that is empty is 1."""

    sign: int = 1
    scalar: str = ""
    left: str = ""
    right: str = ""
    ones: int = 0  # the length of its vector of ones, since two of different lengths are no common factor

    def __neg__(self) -> MatrixTerm:
        return self._replace(sign=-self.sign)

    @property
    def unsigned(self) -> str:
        rest = joined(self.left, self.right)
        needs_dot = re.fullmatch(r"[\d.]+", self.scalar) and rest.startswith(ONES)
        return joined(self.scalar, r"\cdot" if needs_dot else "", rest) or "1"


class Map(NamedTuple):
    """A number times the identity, a "column", a "row", a "diagonal" or another "matrix"."""

    sign: int = 1
    scalar: str = ""
    kind: str = "identity"
    symbol: str = ""
    ones: int = 0

    def __neg__(self) -> Map:
        return self._replace(sign=-self.sign)

    @property
    def T(self) -> Map:
        if self.kind == "matrix":
            return self._replace(symbol=transposed(self.symbol))
        return self._replace(kind={"row": "column", "column": "row"}.get(self.kind, self.kind))

    def of(self, x: str) -> MatrixTerm:
        if self.kind == "column":
            return MatrixTerm(self.sign, joined(self.scalar, x), "", self.symbol)
        left = transposed(self.symbol) if self.kind == "row" else self.symbol
        return MatrixTerm(self.sign, self.scalar, left, x, self.ones)


def joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def transposed(symbol: str) -> str:
    if symbol.endswith(r"^\top"):
        return symbol.removesuffix(r"^\top")
    return rf"{{{symbol}}}^\top" if re.search(r"[\^']", symbol) and symbol[-1] != ")" else rf"{symbol}^\top"


def dot(vector: MatrixTerm, x: str) -> MatrixTerm:
    """The vector's inner product with x. Without a `right`, both are numbers."""
    return vector._replace(left=vector.right and transposed(vector.right), right=x)


def negated(products: Iterable[MatrixTerm]) -> list[MatrixTerm]:
    return [-product for product in products]


def total(products: Iterable[MatrixTerm]) -> str:
    """Their sum, with each common factor taken out."""
    groups: dict[object, list[MatrixTerm]] = {}
    for place, each in enumerate(products):
        groups.setdefault((each.scalar, each.left, each.ones) if each.left else place, []).append(each)
    text = ""
    for first, *others in groups.values():
        if others:
            inside = total(MatrixTerm(each.sign * first.sign, right=each.right) for each in (first, *others))
            first = first._replace(right=f"({inside})")
        text += (" - " if first.sign < 0 else " + ") + first.unsigned
    return re.sub(r"^ - ", "-", text).removeprefix(" + ") or "0"


def as_factor(products: list[MatrixTerm]) -> MatrixTerm:
    """The sum as one `right`, in brackets if it needs them. Its first sign stands outside."""
    sign = products[0].sign
    inside = total(products if sign > 0 else negated(products))
    return MatrixTerm(sign, right=f"({inside})" if len(products) > 1 else inside)


def broadcast(products: Iterable[MatrixTerm]) -> list[MatrixTerm]:
    """For a comparison of vectors, where c stands for c·1."""
    return [each._replace(right="") if each.right == ONES and not each.left else each for each in products]
