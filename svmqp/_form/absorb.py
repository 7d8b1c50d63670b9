"""Terms that only penalise one weight belong to the regulariser."""

from __future__ import annotations

import numpy as np

from svmqp._form.fold import System
from svmqp._linalg.arrays import Array, inverse


class Absorbed:
    """A tidy system without its `rows` that were l1·|wⱼ| or ridge·wⱼ²/2, for w = x[start:stop]."""

    def __init__(self, system: System, start: int, stop: int) -> None:
        terms, columns = system.terms, system.firsts - start
        is_weight = (system.sizes == 1) & (columns >= 0) & (columns < stop - start)
        is_even = (terms.target == 0) & (terms.lower == -terms.upper) & (terms.epsilon == 0)
        self.rows = rows = is_weight & is_even & (np.isinf(terms.upper) == (terms.kappa > 0))
        self.system, self._columns = system.take(~rows), columns[rows]
        self._ridges, self._slopes = inverse(terms.kappa[rows]), np.nan_to_num(terms.upper[rows], posinf=0)
        self.ridge, self.l1 = (
            np.bincount(self._columns, each, stop - start) if rows.any() else np.zeros(())
            for each in (self._ridges, self._slopes)
        )

    def beta_back(self, beta: Array, w: Array, pull: Array) -> Array:
        """`pull` is what the other terms and the ridge of ‖w‖² leave of stationarity in w."""
        whole, subgradient = np.zeros(len(self.rows)), (self.ridge * w - pull) * inverse(self.l1)
        whole[~self.rows] = beta
        whole[self.rows] = self._slopes * subgradient[self._columns] - self._ridges * w[self._columns]
        return whole
