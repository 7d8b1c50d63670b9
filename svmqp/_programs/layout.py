"""Where each of a parser's variables goes in the form: among the scores, in w, or in u."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import ROWS, Piece
from svmqp._form.fold import System
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix
from svmqp._programs.parse import Parser


@dataclass(eq=False)
class Layout:
    """The unknowns in order: placeholders for scores, then for weights, then the free variables by name.

    A placeholder comes with the place of each of its entries among the `points`, or the `features`.
    """

    points: int
    features: int = 0
    scores: list[tuple[Any, Array]] = field(default_factory=list)
    weights: list[tuple[Any, Array]] = field(default_factory=list)
    free: dict[str, Any] = field(default_factory=dict)

    def system(self, parser: Parser) -> tuple[System, list[slice]]:
        """The parser's terms over the vector of each point's score, of w, and of the free variables."""
        placeholders = [*self.scores, *self.weights]
        system, blocks = parser.system([variable for variable, _ in placeholders] + list(self.free.values()))
        runs = [at for _, at in self.scores] + [self.points + at for _, at in self.weights]
        places = np.concatenate([*runs, np.arange(self.model_size, self.size)])
        gather = sp.csr_array(
            (np.ones(len(places)), places, np.arange(len(places) + 1)), (len(places), self.size)
        )
        matrix = sp.csr_array(system.matrix @ gather)
        matrix.eliminate_zeros()
        return System(matrix, system.terms, system.costs @ gather, system.constant), blocks

    @property
    def model_size(self) -> int:
        return self.points + self.features

    @property
    def size(self) -> int:
        return self.model_size + sum(variable.size for variable in self.free.values())

    def columns(self) -> dict[str, Array]:
        ends = self.model_size + np.cumsum([0, *(variable.size for variable in self.free.values())])
        return {name: np.arange(*pair) for name, *pair in zip(self.free, ends, ends[1:], strict=False)}

    def piece(
        self, name: str, matrix: Matrix, terms: Terms, columns: Mapping[str, Array], **rest: Any
    ) -> Piece:
        scores, w = matrix[:, : self.points], matrix[:, self.points : self.model_size]
        is_each = scores.nnz == len(terms) and np.array_equal(scores.indices, np.arange(len(terms)))
        if is_each and np.array_equal(scores.indptr[1:], scores.indices + 1) and (scores.data == 1).all():
            scores = ROWS
        is_read = np.bincount(matrix.indices, minlength=self.size) > 0
        free = {each: matrix[:, at] for each, at in columns.items() if is_read[at].any()}
        return Piece(
            name, terms, scores if is_read[: self.points].any() else None, w if w.nnz else None, free, **rest
        )

    def blocks(self, parser: Parser, system: System, blocks: list[slice]) -> list[Piece]:
        """A piece for each block of rows, as the user wrote it."""
        pieces, columns = [], self.columns()
        for rows, at in zip(parser.rows, blocks, strict=True):
            details = (
                {"residual": f"constraint {rows.owner}", "title": repr(rows.owner)} if rows.owner else {}
            )
            matrix, terms = system.matrix[at], system.terms.take(at)
            details = details or ({"residual": "variable bounds"} if terms.is_constraint.any() else {})
            pieces.append(self.piece(rows.name, matrix, terms, columns, shape=rows.shape, details=details))
        return pieces

    def linear_cost(self, name: str, system: System) -> list[Piece]:
        """A cost on the scores or on w is one more term."""
        costs = np.where(np.arange(self.size) < self.model_size, system.costs, 0.0)
        return [self.piece(name, sp.csr_array(-costs[None]), Terms.of(0.0, 1.0, 1.0), {}, shape=())] * bool(
            costs.any()
        )
