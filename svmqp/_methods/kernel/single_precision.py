"""A radial kernel in float32: over twice as quick, and good enough to find which rows matter."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.tiles import Tiles
from svmqp._gram.tiled import Tiled
from svmqp._linalg.arrays import SINGLE_EPS, Array, squared_norms
from svmqp._linalg.conjugate import dot
from svmqp._methods.kernel.columns import Columns

_LEAST_ROWS = 1000  # below which the conversion is not repaid
_FARTHEST = 1e4  # units of round-off in a kernel value, which leave float32 three digits
_ZERO_COEFFICIENT_TOL = 1e-12  # coefficients below this share are dropped, since subnormal products are slow


class SingleColumns:
    """`Columns` in float32. Rounding the points costs each kernel value about `size` units of round-off."""

    def __init__(self, blocks: Tiles, size: float) -> None:
        self._blocks, self._size = blocks, size
        self.fill = blocks.square

    @classmethod
    def of(cls, exact: Columns) -> SingleColumns | None:
        if exact.cheap is None or exact.cheap.degree or exact.gram.size < _LEAST_ROWS:
            return None
        _, points, gamma, manhattan, *_ = exact.cheap
        is_sparse = sp.issparse(points)
        # Centred, and in units where gamma is 1, the points lose the fewest digits and cannot overflow.
        scale = gamma if manhattan else math.sqrt(gamma)
        points = scale * (points if is_sparse else points - points.mean(axis=0))
        largest = squared_norms(points).max()
        size = 2 * largest if is_sparse else math.sqrt(largest * (points.shape[1] if manhattan else 1))
        if not size < _FARTHEST:
            return None
        blocks = Tiled(points, points, 1.0, manhattan).compiled(np.float32)
        return cls(blocks, size) if blocks else None

    def error(self, coefficients: Array, columns: Array) -> float:
        """A generous estimate of the error in `times`: that of the kernel's values, and that of their sum."""
        length = math.sqrt(dot(coefficients, coefficients))
        return SINGLE_EPS * ((4 + self._size) * length + np.abs(coefficients).sum())

    def times(self, columns: Array, coefficients: Array, rows: Array) -> Array:
        unit = np.abs(coefficients).max()
        scaled = np.where(np.abs(coefficients) > _ZERO_COEFFICIENT_TOL * unit, coefficients / unit, 0.0)
        product = self._blocks.product(rows, columns, scaled)
        return np.multiply(product, unit, dtype=float)
