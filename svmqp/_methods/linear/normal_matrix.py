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
        self._matrix: Array | None = None

    def at(self, curvatures: Array) -> Array:
        """Its lower triangle, with padding."""
        is_curved = curvatures > 0
        changed = np.flatnonzero(curvatures != self.curvatures)
        if self._staleness:
            changed = changed[
                np.abs(self.curvatures - curvatures)[changed] > self._staleness * curvatures[changed]
            ]
        self._updates += 1
        if self._updates > _MOST_UPDATES or 2 * len(changed) > np.count_nonzero(is_curved):
            self._matrix, self._updates, self.curvatures[:] = None, 0, 0.0
            changed = np.flatnonzero(is_curved)
        weights = curvatures[changed] - self.curvatures[changed]
        self._matrix = self.features.select(changed).normal_matrix(weights, self._matrix)
        self.curvatures[changed] = curvatures[changed]
        return self._matrix
