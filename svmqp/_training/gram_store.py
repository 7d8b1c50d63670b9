"""The latest Gram matrix of one data set, shared by its pairs of classes and its folds."""

from __future__ import annotations

import threading
from typing import Any

from svmqp._gram.matrix import Gram
from svmqp._gram.sharing import LARGEST_STORED
from svmqp._linalg.arrays import Array, Matrix
from svmqp.kernels import Kernel


class GramStore:
    """Safe for threads. It is pickled empty, so each worker process fills its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: tuple[Kernel, Matrix, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GramStore, ()

    def whole(self, kernel: Kernel, X: Matrix, *, compiled: bool = False) -> Array:
        """`compiled` asks for compiled code at any size, so that every process gets the same bits."""
        if kernel._is_precomputed:
            return X
        with self._lock:
            if self._latest is None or self._latest[0] != kernel or self._latest[1] is not X:
                self._latest = None  # so that there are never two
                self._latest = kernel, X, Gram(kernel, X).computed(compiled=compiled)
            return self._latest[2]

    def block(self, kernel: Kernel, X: Matrix, rows: Array) -> Array | None:
        """The Gram matrix of X[rows], or None where that of X is too large to hold or is X itself."""
        if X.shape[0] > LARGEST_STORED or kernel._is_precomputed:
            return None
        matrix = self.whole(kernel, X)
        return matrix if len(rows) == len(matrix) else matrix.take(rows, 0).take(rows, 1)
