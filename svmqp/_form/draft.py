"""A form, put together from named variables and blocks of terms."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form, Free
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, dense

ROWS = "the score of each training row"
DENSE_COLUMNS = 16  # up to which B is kept dense
_CANCELLED = 1e-13  # a sum this small beside its parts was meant to be 0, as a centred indicator's is


@dataclass(frozen=True, eq=False)
class Piece:
    """A block with what it reads. `scores` include the intercept, and are a matrix, `ROWS` or None."""

    name: str
    terms: Terms
    scores: Any = None
    free: Mapping[str, Any] = field(default_factory=dict)  # by variable: a matrix, a column or a number
    details: Mapping[str, Any] = field(default_factory=dict)  # further fields of its Block


class Draft:
    def __init__(self, points: int) -> None:
        self.points = points
        self.pieces: list[Piece] = []
        self.free: dict[str, Free] = {}
        self._costs: list[Array] = []
        self._shifts: dict[str, Matrix] = {}

    def variable(
        self, name: str, shape: tuple[int, ...] = (), *, cost: Any = 0.0, shifts: Any = None
    ) -> None:
        """`shifts` makes it an intercept: it has a row for each point, and is added to that point's score."""
        start, size = sum(map(len, self._costs)), math.prod(shape)
        self.free[name] = Free(name, slice(start, start + size), shape, shifts is not None)
        self._costs.append(np.broadcast_to(cost, size))
        if shifts is not None:
            self._shifts[name] = shifts

    def charge(self, name: str, cost: Any) -> None:
        index = list(self.free).index(name)
        self._costs[index] = self._costs[index] + cost

    def add(self, name: str, terms: Terms, *, scores: Any = None, free: Any = None, **details: Any) -> None:
        self.pieces.append(Piece(name, terms, scores, free or {}, details))

    def form(self, *, directions: Any = None, **rest: Any) -> Form:
        """`directions` lists dicts by variable. By default each intercept is one."""
        pieces, costs = self.pieces, np.concatenate([np.zeros(0), *self._costs])
        ends = np.cumsum([0, *(len(piece.terms) for piece in pieces)]).tolist()
        blocks = tuple(
            Block(piece.name, slice(start, stop), _shape(piece), **piece.details)
            for piece, start, stop in zip(pieces, ends, ends[1:], strict=False)
        )
        is_identity = len(pieces) == 1 and pieces[0].scores is ROWS and ends[-1] == self.points
        return Form(
            terms=Terms.stack([piece.terms for piece in pieces]),
            on_scores=None if is_identity else _stacked([self._on_scores(piece) for piece in pieces]),
            on_w=None,
            on_free=_stacked([self._on_free(piece, len(costs)) for piece in pieces]),
            costs=costs,
            blocks=blocks,
            free=tuple(self.free.values()),
            origin=np.zeros(len(costs)),
            directions=self._directions(directions, len(costs)),
            **rest,
        )

    def _on_scores(self, piece: Piece) -> Matrix:
        shape = len(piece.terms), self.points
        if piece.scores is ROWS:
            return sp.eye_array(*shape, format="csr")
        return sp.csr_array(shape) if piece.scores is None else sp.csr_array(piece.scores)

    def _on_free(self, piece: Piece, width: int) -> Matrix:
        count, parts = len(piece.terms), list(piece.free.items())
        if piece.scores is not None:
            parts += [(name, self._shift(piece, shifts)) for name, shifts in self._shifts.items()]
        matrix = np.zeros((count, width)) if width <= DENSE_COLUMNS else sp.csr_array((count, width))
        for name, part in parts:
            columns = self.free[name].columns
            if np.ndim(part) < 2:
                part = np.broadcast_to(np.reshape(part, (-1, 1)), (count, columns.stop - columns.start))
            if sp.issparse(matrix):
                part = sp.coo_array(part)
                matrix = matrix + sp.csr_array(
                    (part.data, (part.row, part.col + columns.start)), matrix.shape
                )
            else:
                matrix[:, columns] += dense(part)
        return matrix

    def _shift(self, piece: Piece, shifts: Matrix) -> Matrix:
        return shifts[: len(piece.terms)] if piece.scores is ROWS else cancelled_product(piece.scores, shifts)

    def _directions(self, given: Any, width: int) -> Array:
        if given is None:
            given = [{name: 1.0} for name in self._shifts if not self.free[name].shape]
        directions = np.zeros((len(given), width))
        for row, direction in zip(directions, given, strict=True):
            for name, value in direction.items():
                row[self.free[name].columns] = value
        return directions


def cancelled_product(A: Matrix, B: Matrix) -> Matrix:
    """A @ B for a B that is not negative, with 0 where a sum cancels."""
    total = A @ B
    return total * (abs(total) > _CANCELLED * (abs(A) @ B))


def _shape(piece: Piece) -> tuple[int, ...]:
    return () if len(piece.terms) == 1 and piece.scores is None else (len(piece.terms),)


def _stacked(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.vstack(parts)
