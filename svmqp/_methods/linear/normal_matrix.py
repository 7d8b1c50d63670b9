"""Σ cᵢzᵢzᵢᵀ over z = (row, 1), kept up to date as the curvatures c change."""

from __future__ import annotations

import numpy as np

from svmqp._compiled.features import Features
from svmqp._compiled.jit import loop
from svmqp._linalg.arrays import Array
from svmqp._process import cached_property


class NormalMatrix:
    """A row's curvature may be out of date by the share `staleness`."""

    def __init__(self, features: Features, staleness: float = 0.0) -> None:
        self.features, self._staleness = features, staleness
        self.curvatures = np.zeros(features.count)

    @cached_property
    def _matrix(self) -> Array:
        return self.features.no_normal_matrix()

    def at(self, curvatures: Array) -> Array:
        """Its lower triangle, with padding."""
        rows, weights = np.empty(len(curvatures), np.int64), np.empty(len(curvatures))
        count = stale_rows(curvatures, self.curvatures, self._staleness, self._matrix, rows, weights)
        return self.features.select(rows[:count]).normal_matrix(weights, self._matrix)


@loop
def stale_rows(
    curvatures: Array, held: Array, staleness: float, matrix: Array, rows: Array, weights: Array
) -> int:
    """How many `rows` must be added to the matrix, with these `weights`. If most, it is cleared."""
    count = surplus = 0
    for i in range(len(curvatures)):
        surplus += 2 * (abs(curvatures[i] - held[i]) > staleness * curvatures[i]) - (curvatures[i] > 0)
    if surplus > 0:
        matrix[:], held[:] = 0.0, 0.0
    for i in range(len(curvatures)):
        if abs(curvatures[i] - held[i]) > staleness * curvatures[i]:
            rows[count], weights[count], held[i] = i, curvatures[i] - held[i], curvatures[i]
            count += 1
    return count
