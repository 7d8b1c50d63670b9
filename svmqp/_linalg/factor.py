"""The pivoted Cholesky factor of a positive semidefinite matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._linalg.arrays import EPS, Array, inverse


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
        result[self.pivots] = scipy.linalg.solve_triangular(
            self.L[self.pivots], coordinates, trans="T", lower=True, check_finite=False
        )
        return result


def pivoted_cholesky(matrix: Array) -> Factor:
    """Factor a PSD matrix. A row is dependent once its remainder is round-off in its diagonal entry."""
    tolerance = 2 * EPS * np.sqrt(len(matrix))
    scale = np.sqrt(np.maximum(np.diagonal(matrix), 0.0))
    scaled = matrix * (shrink := inverse(scale))[:, None]
    scaled *= shrink
    packed, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, tol=tolerance, lower=1, overwrite_a=1)
    L = np.empty((len(matrix), rank))
    L[order - 1] = np.tril(packed[:, :rank])
    return Factor(L * scale[:, None], order[:rank] - 1)
