"""The pivoted Cholesky factor of a positive semidefinite matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._linalg.arrays import EPS, Array


@dataclass(frozen=True)
class Factor:
    """G = LLᵀ to round-off, with L of full column rank. `L[pivots]` is lower triangular."""

    L: Array
    pivots: Array

    @property
    def columns(self) -> Array:
        """L, with a column of zeros where it has none, since a program needs a variable."""
        return self.L if self.L.shape[1] else np.zeros((len(self.L), 1))

    def coefficients(self, coordinates: Array) -> Array:
        """A vector c with Lᵀc = coordinates, and so Gc = L @ coordinates."""
        result = np.zeros(len(self.L))
        if len(self.pivots):
            triangle = self.L[self.pivots]
            result[self.pivots] = scipy.linalg.solve_triangular(
                triangle, coordinates, trans="T", lower=True, check_finite=False
            )
        return result


def pivoted_cholesky(matrix: Array, sizes: Array | None = None) -> Factor:
    """Factor a PSD matrix. A row is dependent once its remainder is round-off in its diagonal entry.

    Where the entries are differences, `sizes` gives the diagonal before it cancelled.
    """
    tolerance = 2 * EPS * np.sqrt(len(matrix))
    scale = np.sqrt(np.maximum(np.diagonal(matrix) if sizes is None else sizes, 0.0))
    inverse = np.divide(1.0, scale, out=np.zeros(len(scale)), where=scale > 0)
    scaled = matrix * inverse[:, None]
    scaled *= inverse
    packed, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, tol=tolerance, lower=1, overwrite_a=1)
    if not len(matrix) or np.diagonal(matrix).max() <= 0 or packed[0, 0] ** 2 <= tolerance:
        rank = 0  # LAPACK accepts any positive first pivot
    L = np.empty((len(matrix), rank))
    L[order - 1] = np.tril(packed[:, :rank])
    return Factor(L * scale[:, None], order[:rank] - 1)
