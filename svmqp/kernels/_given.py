"""Kernels that the user supplies: as a matrix, or as a function."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from svmqp._inputs.container import Container
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._process import is_from_signal_handler
from svmqp.errors import InputError
from svmqp.kernels._base import Kernel

_COMPARED_ROWS = 64


@dataclass(frozen=True)
class Precomputed(Kernel, kind="kernels.Precomputed"):
    """X is the Gram matrix itself. To predict, pass K(new rows, training rows)."""

    _is_precomputed = True

    def __call__(self, A: Any, B: Any = None) -> Array:
        """A itself: it already holds the kernel's values."""
        return dense(self._rows(A, "A"))

    def _centres(self, X: Matrix, rows: Array) -> Array:
        return np.asarray(rows)

    def _block(self, A: Matrix, B: Array) -> Array:
        return dense(A[:, B])

    def _diagonal(self, X: Matrix) -> Array:
        return X.diagonal().copy()


@dataclass(frozen=True, repr=False)
class Custom(Kernel, kind="kernels.Custom"):
    """A kernel on any objects.

    `function(A, B)` takes two sequences of samples and returns their matrix. They come in the container and
    the type of the training rows. A function of two single samples that returns a number works too, more
    slowly.
    """

    function: Callable[[Any, Any], Any]
    _container: Container | None = field(default=None, compare=False, kw_only=True)

    _takes_objects = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("kernels.Custom takes a function, as in Custom(lambda A, B: A @ B.T).")

    def _given(self, X: Any, rows: Matrix) -> Self:
        container = Container.of(X, rows)
        own = replace(self, _container=container)
        if (widened := container.widened()) is None:
            return own
        # Sums of bytes wrap round, and products of boolean matrices stop at 1, without an error.
        wide = replace(self, _container=widened)
        sample = rows[:: 1 + rows.shape[0] // _COMPARED_ROWS]
        with suppress(InputError), np.errstate(all="ignore"):
            values = wide._block(sample, sample)
            if np.isfinite(values).all() and not np.allclose(own._block(sample, sample), values, atol=0):
                return wide
        return own

    def _block(self, A: Matrix, B: Matrix) -> Array:
        shape = (A.shape[0], B.shape[0])
        if 0 in shape:
            return np.zeros(shape)
        # A function that was written for float arrays, and fails on the user's container, gets those.
        holding = self._container.holding if self._container else _copy
        fault = self._fault_on_sequences(A, B, holding)
        if fault and not self._fault_on_sequences(A, B, _copy):
            holding = _copy
            fault = None
        try:
            if fault:
                return self._by_samples(dense(A), dense(B))
            return self._matrix(holding(A), holding(B)).reshape(shape)
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            raise InputError(
                f"The function of {self!r} must return a len(A) × len(B) matrix for two sequences, or a "
                f"number for two samples. "
                + (f"On sequences {fault}, and on samples it" if fault else "It")
                + f" raised {error!r}."
            ) from error

    def _matrix(self, A: Any, B: Any) -> Array:
        return np.array(dense(self.function(A, B)), dtype=np.float64, order="C")

    def _by_samples(self, A: Array, B: Array) -> Array:
        holding = self._container.holding if self._container and self._container.kind is np.ndarray else _copy
        A, B = map(holding, (A, B))
        return np.array([[float(self.function(a, b)) for b in B] for a in A])

    def _fault_on_sequences(self, A: Matrix, B: Matrix, holding: Callable[[Matrix], Any]) -> str | None:
        # Two shapes, because a function of single vectors can fit one of them by accident.
        for rows, columns in ((1, 2), (2, 3)):
            try:
                shape = self._matrix(holding(A[[0] * rows]), holding(B[[0] * columns])).shape
            except Exception as error:
                if is_from_signal_handler(error):
                    raise
                return f"it raised {error!r}"
            if shape != (rows, columns):
                return f"of lengths {rows} and {columns} it gave the shape {shape}"
        return None

    def __repr__(self) -> str:
        return f"Custom({getattr(self.function, '__name__', type(self.function).__name__)})"


def _copy(rows: Matrix) -> Matrix:
    """Ours are read-only, which compiled functions refuse."""
    return rows.copy()
