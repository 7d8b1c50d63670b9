"""Several functions as one: their spaces side by side, with a block-diagonal Gram matrix."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._form.space import Space, linear_space
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix, runs
from svmqp._linalg.factor import Factor
from svmqp._process import cached_property
from svmqp.kernels import Kernel, Linear

_DENSE_ENTRIES = 2_000_000  # up to here stacked features stay dense, so that a twin can centre them


class Summand(NamedTuple):
    """One function: `outputs` copies of its points. Its features are multiplied by `scale`."""

    gram: Gram
    outputs: int = 1
    scale: float = 1.0


def stacked_space(summands: list[Summand], *, explicit: bool, keep_columns: bool) -> Space:
    if len(summands) == 1 and summands[0].outputs == summands[0].scale == 1:
        return Space(summands[0].gram, explicit=explicit, keep_columns=keep_columns)
    points = runs(each.gram.size * each.outputs for each in summands)
    if not explicit:
        space = Space(_StackedGram(summands), explicit=False)
        space.groups = space.point_groups = points
        return space
    parts = [[scale * gram.kernel._checked_features(gram.points)] * count for gram, count, scale in summands]
    features = _block_diagonal(chain(*parts))
    space = linear_space(features.toarray() if math.prod(features.shape) <= _DENSE_ENTRIES else features)
    space.features_are_exact = all(
        isinstance(gram.kernel, Linear) and scale == 1 for gram, _, scale in summands
    )
    space.groups = runs(len(copies) * copies[0].shape[1] for copies in parts)
    space.point_groups = points
    return space


def _block_diagonal(parts: Iterable[Matrix]) -> Matrix:
    return sp.block_diag(list(map(sp.coo_array, parts)), format="csr")


class _Stacked(Kernel):
    """A point is a row's number. Each copy is a Gram matrix, its scale, and the slice of its rows."""

    def __init__(self, copies: list[tuple[Gram, float, slice]]) -> None:
        self._copies = copies
        self._is_psd = all(gram.kernel._is_psd for gram, *_ in copies)

    def _block(self, A: Matrix, B: Matrix) -> Array:
        block = np.zeros((len(A), len(B)))
        for gram, scale, run in self._copies:
            rows, columns = ((run.start <= points) & (points < run.stop) for points in (A, B))
            if rows.any() and columns.any():
                own = gram.block(A[rows] - run.start, B[columns] - run.start)
                block[np.ix_(rows, columns)] = scale**2 * own
        return block


class _StackedGram(Gram):
    """Whatever concerns all points is done for each copy on its own."""

    def __init__(self, summands: list[Summand]) -> None:
        grams, _, scales = zip(*(each for each in summands for _ in range(each.outputs)), strict=True)
        places = runs(gram.size for gram in grams)
        self._distinct = set(grams)
        self._copies = list(zip(grams, scales, places, strict=True))
        super().__init__(_Stacked(self._copies), np.arange(places[-1].stop))

    @cached_property
    def diagonal(self) -> Array:
        return np.concatenate([scale**2 * gram.diagonal for gram, scale, _ in self._copies])

    @cached_property
    def factor(self) -> Factor:
        L = scipy.linalg.block_diag(*(scale * gram.factor.L for gram, scale, _ in self._copies))
        return Factor(L, np.concatenate([gram.factor.pivots + run.start for gram, _, run in self._copies]))

    def span(self, *, exact: bool) -> Matrix:
        return _block_diagonal(gram.span(exact=exact) for gram, *_ in self._copies)

    def unresolved(self) -> Matrix:
        return _block_diagonal(scale * gram.unresolved() for gram, scale, _ in self._copies)

    def store(self, room: float) -> None:
        for gram in self._distinct:
            gram.store(room / len(self._distinct))

    def between(self, rows: Matrix) -> Any:
        return sum(gram.between(scale * rows[:, run]) for gram, scale, run in self._copies)

    def times(self, coefficients: Array) -> Array:
        return np.concatenate([scale**2 * gram.times(coefficients[run]) for gram, scale, run in self._copies])
