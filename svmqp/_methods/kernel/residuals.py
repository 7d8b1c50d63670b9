"""y − Gβ for every row, kept only as exact as the kernel engine's next choice needs.

Rows outside the block only have to show whether they violate their conditions. A float32 value nearly always
settles that, so each row carries an estimate of its error, and is computed afresh where that matters.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array

_LARGEST_ERROR = 0.02  # of all float32 updates together, as a share of the targets' range
_MOST_REFRESHES = 6  # more mean that float32 updates keep undoing exact ones


class TrackedResiduals:
    """`beta` is shared with the caller, and `move` changes it."""

    def __init__(self, columns: Any, single: Any, y: Array, beta: Array) -> None:
        self._columns, self._single, self._y, self._beta = columns, single, y, beta
        used = np.flatnonzero(beta)
        self.values, self.errors = y - columns.times(used, beta[used]), np.zeros(len(y))
        # With no targets to reach, the start shows how large the scores are.
        self.scale = np.abs(y).max() or np.abs(self.values).max()
        self._allowance, self._refreshes = _LARGEST_ERROR * (np.ptp(y) or self.scale), 0

    @property
    def single(self) -> Any:
        """The float32 kernel, for as long as it helps."""
        is_spent = (
            self._allowance <= 0 or self._refreshes >= _MOST_REFRESHES or self._columns.whole is not None
        )
        return None if is_spent else self._single

    def move(self, rows: Array, beta: Array, values: Array, *, is_exact: bool) -> bool:
        """Take on a block's new β, and its `values` as the block's solver left them. False if none moved."""
        change = beta - self._beta[rows]
        self._beta[rows] = beta
        columns, change = rows[change != 0], change[change != 0]
        if not len(columns):
            return False
        single = self.single
        error = math.inf if single is None else single.error(change, columns)
        self._allowance -= error
        if self._allowance <= 0:
            self.values -= self._columns.times(columns, change)
            return True
        is_outside = np.ones(len(self._y), bool)
        is_outside[rows] = False
        self.values[is_outside] -= single.times(columns, change, np.flatnonzero(is_outside))
        self.values[rows] = values
        self.errors += error * is_outside if is_exact else error
        return True

    def refresh(self, violations: Array, block: Array | None = None) -> bool:
        """Make exact the block, and each row that might be violating. False if they all were."""
        is_wanted = violations > -self.errors
        if block is not None:
            is_wanted[block] = True
        rows, used = np.flatnonzero(is_wanted & (self.errors > 0)), np.flatnonzero(self._beta)
        if not len(rows):
            return False
        self.values[rows] = self._y[rows] - self._columns.times(used, self._beta[used], rows)
        self.errors[rows] = 0.0
        self._refreshes += 1
        return True
