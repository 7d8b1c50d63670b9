"""Terms that only penalise one weight belong to the regulariser."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp._form.fold import System
from svmqp._linalg.arrays import Array


@dataclass(frozen=True, eq=False)
class Absorbed:
    """A tidy system without its `rows` that were l1·|wⱼ| or ridge·wⱼ²/2, for the weights in `columns`."""

    system: System
    before: System
    rows: Array
    columns: Array
    ridge: Any
    l1: Any

    def beta_back(self, beta: Array, w: Array, pull: Array) -> Array:
        """`pull` is what the other terms and the ridge of ‖w‖² leave of stationarity in w."""
        terms, whole = self.before.terms.take(self.rows), np.zeros(len(self.before.terms))
        whole[np.delete(np.arange(len(whole)), self.rows)] = beta
        if len(self.rows):
            share = np.divide(terms.upper, self.l1[self.columns], where=terms.kappa == 0, out=0 * terms.kappa)
            of_l1 = share * (self.ridge * w - pull)[self.columns]
            whole[self.rows] = np.where(terms.kappa > 0, terms.response(-w[self.columns]), of_l1)
        return whole


def absorbed(system: System, weights: slice) -> Absorbed:
    matrix, terms = system.matrix, system.terms
    firsts = np.append(matrix.indices, 0)[matrix.indptr[:-1]]
    is_weight = (np.diff(matrix.indptr) == 1) & (firsts >= weights.start) & (firsts < weights.stop)
    is_even = (terms.target == 0) & (terms.lower == -terms.upper) & (terms.epsilon == 0)
    rows = np.flatnonzero(is_weight & is_even & (np.isinf(terms.upper) == (terms.kappa > 0)))
    columns, own = firsts[rows] - weights.start, terms.take(rows)
    if not len(rows):
        return Absorbed(system, system, rows, columns, 0.0, 0.0)
    is_square, width = own.kappa > 0, weights.stop - weights.start
    ridge = np.bincount(columns[is_square], 1 / own.kappa[is_square], width)
    l1 = np.bincount(columns[~is_square], own.upper[~is_square], width)
    kept = np.delete(np.arange(len(terms)), rows)
    return Absorbed(
        replace(system, matrix=matrix[kept], terms=terms.take(kept)), system, rows, columns, ridge, l1
    )
