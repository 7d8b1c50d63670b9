"""A table of symbols. It recognises numbers and arrays by their value, and names those that are new."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._display import latex
from svmqp._display.algebra import ONES, Map, MatrixTerm, joined
from svmqp._linalg.arrays import Array, Matrix, dense

# A number is known by its role too, or at C = 1 every 1 would be a C. The ends of a multiplier's box are
# "upper" and "lower". A "level" stands in one of our own constraints, and what is "given" in a user's.
PRICES = ("upper", "lower", "curvature", "cost")
_SAME = 1e-11  # relative to an array's largest entry: above the round-off of lowering, below what is printed
_CHANCE = 2  # up to this many entries, one vector may be a multiple or a shift of another by chance


class Known(NamedTuple):
    """A number, or with a `vector`, that vector times a number."""

    scalar: str
    value: Any
    roles: tuple[str, ...]
    vector: str = ""


class Symbols:
    """`values` has what each symbol of the data stands for, and `definitions` how to say so."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.definitions: dict[str, str] = {}
        self.known: list[Known] = []
        self.unit: Known | None = None  # any other price is written as a multiple of it
        self.unnamed: list[Array] = []  # the user's vectors, which get a symbol once they are met
        self._taken: set[str] = set()
        self._vectors: dict[str, Array] = {}
        self._matrices: dict[str, Matrix] = {}
        self._diagonals: dict[str, str] = {}

    def new(self, *wanted: str, value: Any = None, definition: str = "") -> str:
        """The first of these that is free, or else the first with a number. `@` in a definition is it."""
        stem = wanted[0] if re.fullmatch(r"\\?[A-Za-z]+", wanted[0]) else f"{{{wanted[0]}}}"
        numbered = (f"{stem}_{{{number}}}" for number in count(2))
        symbol = next(each for each in chain(wanted, numbered) if each not in self._taken)
        self._taken.add(symbol)
        if value is not None:
            self.values[symbol] = value
        if definition:
            self.definitions[symbol] = definition.replace("@", symbol, 1)
        return symbol

    def new_vector(self, values: Array, *wanted: str, definition: str | None = None) -> str:
        definition = _described(values) if definition is None else definition
        symbol = self.new(*wanted, value=values, definition=definition)
        self._vectors[symbol] = values
        return symbol

    def defined_in(self, formulas: Iterable[str]) -> list[str]:
        """The definitions that these formulas need, and those that they need in turn."""
        text, needed = " ".join(formulas), {}
        for _ in range(2):
            bare = re.sub(r"\\(text|operatorname)\{[^{}]*\}", "", text)
            needed = {
                symbol: definition
                for symbol, definition in self.definitions.items()
                if re.search(rf"(?<![\\A-Za-z]){re.escape(symbol)}(?![A-Za-z]|_[{{Z])", bare)
                or (r"\text" in symbol and symbol in text)
            }
            text = joined(text, *needed.values())
        return list(needed.values())

    def number(self, value: float, role: str) -> MatrixTerm:
        sign, size = -1 if value < 0 else 1, abs(value)
        for known in self.known:
            if not known.vector and role in known.roles and _same(size, abs(known.value)):
                return MatrixTerm(-sign if known.value < 0 else sign, known.scalar)
        if self.unit is not None and role in PRICES:
            return MatrixTerm(sign, joined(_digits(size / self.unit.value), self.unit.scalar))
        return MatrixTerm(sign, _digits(size))

    def vector(self, values: Array, role: str) -> MatrixTerm:
        """One entry is a number."""
        if len(values) == 1:
            return self.number(values[0], role)
        for known in self.known:
            for sign in (1, -1):
                if known.vector and role in known.roles and _same(values, sign * known.value):
                    return MatrixTerm(sign, known.scalar, "", known.vector)
        if _same(values, np.full(len(values), values[0])):
            return self.number(values[0], role)._replace(right=ONES, ones=len(values))
        for symbol, other in self._candidates(len(values)):
            factor = float(values @ other / (other @ other))
            if _same(values, factor * other) and (len(values) > _CHANCE or _same(abs(factor), 1)):
                return self.number(factor, "")._replace(right=symbol or self._name(other))
        sign = -1 if values.max() <= 0 else 1
        letters = ("c",) if role in PRICES else ("a", "b", "d")
        return MatrixTerm(sign, right=self.new_vector(sign * values, *letters))

    def shifted(self, values: Array, role: str) -> list[MatrixTerm]:
        """As a sum, which may be a known vector plus a constant, as y − ε is. It is empty for 0."""
        if not values.any():
            return []
        for symbol, other in self._candidates(len(values)) if len(values) > _CHANCE else ():
            for sign in (1, -1):
                shift = float(np.mean(values - sign * other))
                if _same(values, sign * other + shift) and not _same(values, sign * other):
                    constant = self.number(shift, role)._replace(right=ONES, ones=len(values))
                    return [MatrixTerm(sign, right=symbol or self._name(other)), constant]
        return [self.vector(values, role)]

    def map(self, matrix: Matrix, role: str) -> Map:
        rows, columns = matrix.shape
        if min(rows, columns) == 1:
            sign, scalar, _, symbol, ones = self.vector(np.ravel(dense(matrix)), role)
            kind = "identity" if rows == columns else "row" if rows == 1 else "column"
            return Map(sign, scalar, kind, symbol, ones)
        if rows == columns and np.count_nonzero(matrix.diagonal()) == matrix.count_nonzero():
            sign, scalar, _, symbol, _ = self.vector(matrix.diagonal(), role)
            return Map(sign, scalar) if symbol == ONES else Map(sign, scalar, "diagonal", self._diag(symbol))
        sign = 1 if matrix.data[np.flatnonzero(matrix.data)[0]] > 0 else -1  # so that −A is known by A
        return Map(sign, "", "matrix", self.array(sign * matrix))

    def array(self, matrix: Matrix) -> str:
        for symbol, other in self._matrices.items():
            if other.shape == matrix.shape and not (other - matrix).count_nonzero():
                return symbol
        symbol = self.new("A", value=matrix, definition=_described(matrix))
        self._matrices[symbol] = matrix
        return symbol

    def _diag(self, vector: str) -> str:
        if vector not in self._diagonals:
            self._diagonals[vector] = self.new(
                "Y" if vector == "y" else "D",
                value=sp.diags_array(self.values[vector]),
                definition=rf"@ = \operatorname{{diag}}({vector})",
            )
        return self._diagonals[vector]

    def _candidates(self, size: int) -> list[tuple[str, Array]]:
        pairs = [*self._vectors.items(), *(("", values) for values in self.unnamed)]
        return [(symbol, values) for symbol, values in pairs if len(values) == size and np.ptp(values)]

    def _name(self, values: Array) -> str:
        """Labels are y. Where there are none, so is the first vector that is met."""
        is_y = _are_labels(values) or not any(map(_are_labels, self.unnamed))
        return self.new_vector(values, *("y", "t")[not is_y :])


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.abs(a - b).max() <= _SAME * np.abs(a).max())


def _digits(value: float) -> str:
    """Nothing for 1, which is no factor."""
    return "" if _same(value, 1) else latex.number(value)


def _are_labels(values: Array) -> bool:
    return set(np.unique(values)) == {-1, 1}


def _described(array: Matrix) -> str:
    """A short vector by its entries, and any other array by its shape."""
    if array.ndim == 1 and len(array) <= 4:
        return f"@ = ({', '.join(latex.number(entry) for entry in array)})"
    shape = r" \times ".join(map(str, array.shape))
    labels = r"\text{, with entries } {\pm 1}" if array.ndim == 1 and _are_labels(array) else ""
    return rf"@ \in \mathbb{{R}}^{{{shape}}}{labels}"
