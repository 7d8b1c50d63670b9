"""Σ cᵢzᵢzᵢᵀ over z = (row, 1), kept up to date as the curvatures c change."""

from __future__ import annotations

import numpy as np

from svmqp._compiled.features import Features
from svmqp._linalg.arrays import Array

_MOST_UPDATES = 32  # which subtract, and so let round-off add up


class NormalMatrix:
    """A row's curvature may be out of date by the share `staleness`."""

    def __init__(self, features: Features, staleness: float = 0.0) -> None:
        self.features, self._staleness, self._updates = features, staleness, _MOST_UPDATES
        self.curvatures = np.zeros(features.count)

    def at(self, curvatures: Array) -> Array:
        """Its lower triangle, with padding."""
        changed = np.flatnonzero(np.abs(curvatures - self.curvatures) > self._staleness * curvatures)
        self._updates += 1
        if self._updates > _MOST_UPDATES or 2 * len(changed) > np.count_nonzero(curvatures):
            self._matrix, self._updates, self.curvatures[:] = np.zeros(()), 0, 0.0
            changed = np.flatnonzero(curvatures)
        matrix = self.features.select(changed).normal_matrix(curvatures[changed] - self.curvatures[changed])
        self._matrix = np.add(matrix, self._matrix, out=matrix)
        self.curvatures[changed] = curvatures[changed]
        return self._matrix
