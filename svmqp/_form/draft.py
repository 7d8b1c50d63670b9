"""A form, put together from named variables and blocks of terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form, Free
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, runs, stack_rows

ROWS = "the score of each training row"
DENSE_COLUMNS = 16  # up to which B is kept dense
_CANCELLED = 1e-13  # a sum this small beside its parts was meant to be 0, as a centred indicator's is


class Piece(NamedTuple):
    """A block with what it reads. `scores` include the intercept, and are a matrix, `ROWS` or None."""

    name: str
    terms: Terms
    scores: Any
    free: Mapping[str, Any]  # by variable: a matrix, a column or a number
    details: Mapping[str, Any]  # further fields of its Block


class Draft:
    """The variable "w0", if there is one, comes first. It is added to every score."""

    def __init__(self, points: int) -> None:
        self.points = points
        self.pieces: list[Piece] = []
        self.free: dict[str, Free] = {}
        self.costs: Array = np.zeros(0)

    def variable(self, name: str, shape: tuple[int, ...] = (), *, cost: Any = 0.0) -> None:
        start = len(self.costs)
        self.costs = np.append(self.costs, np.full(shape, cost))
        self.free[name] = Free(name, slice(start, len(self.costs)), shape, name == "w0")

    def add(self, name: str, terms: Terms, *, scores: Any = None, free: Any = None, **details: Any) -> None:
        self.pieces.append(Piece(name, terms, scores, free or {}, details))

    def form(self, *, directions: Array | None = None, **rest: Any) -> Form:
        """By default the only direction is the intercept's."""
        pieces = self.pieces
        width = len(self.costs)
        places = runs([len(piece.terms) for piece in pieces])
        is_identity = len(pieces) == 1 and pieces[0].scores is ROWS and places[0].stop == self.points
        return Form(
            terms=Terms.stack([piece.terms for piece in pieces]),
            on_scores=None if is_identity else stack_rows(*map(self._on_scores, pieces)),
            on_free=stack_rows(*map(self._on_free, pieces)),
            costs=self.costs,
            blocks=tuple(map(_block, pieces, places)),
            free=tuple(self.free.values()),
            origin=np.zeros(width),
            directions=np.eye(int("w0" in self.free), width) if directions is None else directions,
            **rest,
        )

    def _on_scores(self, piece: Piece) -> Matrix:
        shape = len(piece.terms), self.points
        if piece.scores is ROWS:
            return sp.eye_array(*shape)
        return sp.csr_array(shape if piece.scores is None else piece.scores)

    def _on_free(self, piece: Piece) -> Matrix:
        count = len(piece.terms)
        width = len(self.costs)
        parts = dict(piece.free)
        if piece.scores is not None and "w0" in self.free:
            parts["w0"] = 1 if piece.scores is ROWS else cancelled_product(piece.scores, np.ones(self.points))
        zeros, eye = (np.zeros, np.eye) if width <= DENSE_COLUMNS else (sp.csr_array, sp.eye_array)
        matrix = zeros((count, width))
        for name, part in parts.items():
            columns = self.free[name].columns
            size = columns.stop - columns.start
            if np.ndim(part) < 2:
                part = np.full((size, count), part).T
            matrix += (sp.csr_array(part) if sp.issparse(matrix) else part) @ eye(
                size, width, k=columns.start
            )
        return matrix


def cancelled_product(A: Matrix, B: Matrix) -> Matrix:
    """A @ B for a B that is not negative, with 0 where a sum cancels."""
    total = A @ B
    return total * (abs(total) > _CANCELLED * (abs(A) @ B))


def _block(piece: Piece, rows: slice) -> Block:
    shape = () if len(piece.terms) == 1 and piece.scores is None else (len(piece.terms),)
    return Block(piece.name, rows, shape, **piece.details)
