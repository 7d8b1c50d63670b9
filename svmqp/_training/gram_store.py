"""The distances and the latest Gram matrices of one data set, shared by the folds of a search."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix
from svmqp._linalg.distances import squared_distances
from svmqp.kernels import RBF, Kernel

LARGEST_STORED = 6000  # rows: 288 MB a matrix


def bytes_of(X: Matrix) -> int:
    return int(12 * X.nnz if sp.issparse(X) else X.nbytes)


class GramStore:
    """Safe for threads. It is pickled empty, so each worker process fills its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._distances: Array | None = None
        self._latest: tuple[Kernel, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GramStore, ()

    def block(self, kernel: Kernel, X: Matrix, rows: Array) -> Array | None:
        """The Gram matrix of X[rows], or None where it is too large to hold or is X itself."""
        if len(rows) > LARGEST_STORED or kernel._is_precomputed:
            return None
        if X.shape[0] > LARGEST_STORED:
            return Gram(kernel, X[rows]).matrix
        with self._lock:
            if self._latest is None or self._latest[0] != kernel:
                self._latest = kernel, self._whole(kernel, X)
            matrix = self._latest[1]
        return matrix.take(rows, 0).take(rows, 1)

    def _whole(self, kernel: Kernel, X: Matrix) -> Array:
        if type(kernel) is not RBF:
            return Gram(kernel, X).matrix
        if self._distances is None:
            distances = squared_distances(X, X, 0.0)  # exact enough for any gamma
            self._distances = np.minimum(distances, distances.T)
        return kernel._of_distances(self._distances.copy())
