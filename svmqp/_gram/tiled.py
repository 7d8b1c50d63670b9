"""When the compiled RBF, Laplacian and polynomial kernels apply, and in which layout they are exact."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Matrix, dense, squared_norms, without_empty_columns
from svmqp._linalg.distances import FAR, NARROW
from svmqp._process import failure_ignored
from svmqp._watch import off_the_clock
from svmqp.kernels._base import Kernel
from svmqp.kernels._standard import RBF, Laplacian, Polynomial

if TYPE_CHECKING:
    from svmqp._compiled.tiles import Tiles

_WIDEST = 1 << 17  # each thread holds a few rows densely


class Tiled(NamedTuple):
    """The arguments of `Tiles`."""

    X: Matrix
    centres: Matrix
    gamma: float
    manhattan: bool = False
    degree: int = 0
    coef0: float = 0.0

    def compiled(self, dtype: Any = np.float64) -> Tiles | None:
        """The one way to the compiled kernel. None where it cannot run, or does not agree with numpy."""
        if not _works(self.manhattan, self.degree > 0, sp.issparse(self.X), sp.issparse(self.centres), dtype):
            return None
        from svmqp._compiled.tiles import Tiles

        return Tiles(*self, dtype)


@cache
def _works(manhattan: bool, is_power: bool, sparse_rows: bool, sparse_centres: bool, dtype: Any) -> bool:
    with failure_ignored(), off_the_clock():  # whatever is wrong with numba, numpy can compute the kernel
        from svmqp._compiled.trial import is_sound

        return is_sound(manhattan, is_power, sparse_rows, sparse_centres, dtype)
    return False


def is_in_use() -> bool:
    """Whether this process has paid for some compiled kernel already."""
    return _works.cache_info().currsize > 0


def is_tiled(kernel: Kernel) -> bool:
    return type(kernel) in (RBF, Laplacian, Polynomial)  # a subclass may have another formula


def as_tiled(kernel: Any, X: Matrix, centres: Matrix) -> Tiled | None:
    """None for another kernel, and for wide sparse rows that only `kernel._block` handles well."""
    if not is_tiled(kernel):
        return None
    manhattan = isinstance(kernel, Laplacian)
    degree, coef0 = (kernel.degree, kernel.coef0) if isinstance(kernel, Polynomial) else (0, 0.0)
    if X.shape[1] > _WIDEST:
        X, centres = without_empty_columns(X, centres)
        if X.shape[1] > _WIDEST:
            return None
    if sp.issparse(centres):
        is_narrow = X.shape[1] <= NARROW
        is_full = 2 * centres.nnz > centres.shape[0] * centres.shape[1]
        if manhattan or is_full or not (degree or _square_expands(X, centres, kernel.gamma)):
            if not (is_narrow or is_full):
                return None
            centres = dense(centres)
    return Tiled(X, centres, kernel.gamma, manhattan, degree, coef0)


def _square_expands(X: Matrix, centres: Matrix, gamma: float) -> bool:
    """Whether ‖x‖² + ‖z‖² − 2xᵀz keeps its digits: near the origin, or in whole numbers."""
    with np.errstate(over="ignore"):
        largest = max(squared_norms(matrix).max(initial=0.0) for matrix in (X, centres))
    if largest > 2.0**50:
        return False
    entries = (matrix.data if sp.issparse(matrix) else matrix for matrix in (X, centres))
    return gamma * largest <= FAR or all((values == np.rint(values)).all() for values in entries)
