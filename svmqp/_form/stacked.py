"""Several functions as one: their spaces side by side, with a block-diagonal Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix
from svmqp._linalg.factor import Factor
from svmqp._process import cached_property
from svmqp.kernels import Kernel, Linear

_DENSE_ENTRIES = 2_000_000  # up to here stacked features stay dense, so that a twin can centre them


@dataclass(frozen=True, eq=False)
class Summand:
    """One function: `outputs` copies of its points. Its features are multiplied by `scale`."""

    gram: Gram
    outputs: int = 1
    scale: float = 1.0


def stacked_space(summands: list[Summand], *, explicit: bool, keep_columns: bool) -> Space:
    if len(summands) == 1 and summands[0].outputs == summands[0].scale == 1:
        return Space(summands[0].gram, explicit=explicit, keep_columns=keep_columns)
    points = _runs([each.gram.size * each.outputs for each in summands])
    if not explicit:
        space = Space(_StackedGram(summands), explicit=False)
        space.groups = space.point_groups = points
        return space
    parts = [each.scale * each.gram.kernel._checked_features(each.gram.points) for each in summands]
    copies = [part for part, each in zip(parts, summands, strict=True) for _ in range(each.outputs)]
    features = sp.csr_array(sp.block_diag([sp.coo_array(part) for part in copies]))
    features = features.toarray() if np.prod(features.shape, dtype=float) <= _DENSE_ENTRIES else features
    space = Space(Gram(Linear(), features), explicit=True, keep_columns=True)
    space.features_are_exact = all(
        isinstance(each.gram.kernel, Linear) and each.scale == 1 for each in summands
    )
    space.groups = _runs([part.shape[1] * each.outputs for part, each in zip(parts, summands, strict=True)])
    space.point_groups = points
    return space


def _runs(sizes: list[int]) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist()))


class _Stacked(Kernel):
    """A point is the number of its copy, and its row in that copy's Gram matrix."""

    def __init__(self, copies: list[Summand]) -> None:
        self._copies = copies

    def _block(self, A: Matrix, B: Matrix) -> Array:
        block = np.zeros((len(A), len(B)))
        for number in np.intersect1d(A[:, 0], B[:, 0]):
            rows, columns = (np.flatnonzero(points[:, 0] == number) for points in (A, B))
            copy = self._copies[int(number)]
            own = copy.gram.block(A[rows, 1].astype(int), B[columns, 1].astype(int))
            block[np.ix_(rows, columns)] = copy.scale**2 * own
        return block

    @property
    def _is_psd(self) -> bool:
        return all(copy.gram.kernel._is_psd for copy in self._copies)


class _StackedGram(Gram):
    """Whatever concerns all points is done for each copy on its own."""

    def __init__(self, summands: list[Summand]) -> None:
        self._copies = [each for each in summands for _ in range(each.outputs)]
        self._runs = _runs([each.gram.size for each in self._copies])
        numbers = np.repeat(np.arange(len(self._copies)), [each.gram.size for each in self._copies])
        rows = np.concatenate([np.arange(each.gram.size) for each in self._copies])
        super().__init__(_Stacked(self._copies), np.column_stack([numbers, rows]).astype(float))

    @cached_property
    def diagonal(self) -> Array:
        return np.concatenate([each.scale**2 * each.gram.diagonal for each in self._copies])

    @cached_property
    def factor(self) -> Factor:
        L = scipy.linalg.block_diag(*(each.scale * each.gram.factor.L for each in self._copies))
        pivots = [
            each.gram.factor.pivots + run.start for each, run in zip(self._copies, self._runs, strict=True)
        ]
        return Factor(L, np.concatenate(pivots))

    def span(self, *, exact: bool) -> Matrix:
        return sp.csr_array(
            sp.block_diag([sp.coo_array(each.gram.span(exact=exact)) for each in self._copies])
        )

    def unresolved(self) -> Matrix:
        return sp.block_diag([each.scale * each.gram.unresolved() for each in self._copies])

    def store(self, room: float) -> None:
        grams = {each.gram for each in self._copies}
        for gram in grams:
            gram.store(room / len(grams))

    def between(self, rows: Matrix) -> Array:
        pairs = zip(self._copies, self._runs, strict=True)
        return sum(each.gram.between(each.scale * rows[:, run]) for each, run in pairs)  # type: ignore[return-value]

    def times(self, coefficients: Array) -> Array:
        pairs = zip(self._copies, self._runs, strict=True)
        return np.concatenate([each.scale**2 * each.gram.times(coefficients[run]) for each, run in pairs])
