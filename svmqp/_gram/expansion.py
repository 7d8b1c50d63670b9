"""Kernel expansions Σⱼ cⱼ K(x, centreⱼ), in blocks: the one product behind scores and certificates."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._gram.tiled import as_tiled, is_in_use
from svmqp._linalg.arrays import Array, Matrix, row_blocks
from svmqp.kernels._base import Kernel

# Kernel entries from which compiled code repays the time to load it, and to call it once it is loaded.
# One dense row never does, as it would fill only one lane of each vector.
_WORTH_LOADING = 1 << 25
_WORTH_CALLING = 1 << 12


def expand(kernel: Kernel, X: Matrix, centres: Matrix, coefficients: Matrix) -> Array:
    """K(X, centres) @ coefficients, for a vector or a (possibly sparse) matrix of coefficients."""
    threshold = _WORTH_CALLING if is_in_use() else _WORTH_LOADING
    is_worth = X.shape[0] * centres.shape[0] >= threshold and (X.shape[0] > 1 or sp.issparse(centres))
    tiled = as_tiled(kernel, X, centres) if is_worth else None
    if tiled and (blocks := tiled.compiled()):
        return kernel._finite(
            blocks.product(np.arange(X.shape[0]), np.arange(centres.shape[0]), coefficients)
        )
    values = np.zeros((X.shape[0], *coefficients.shape[1:]))
    if centres.shape[0]:
        for rows in row_blocks(X.shape[0], centres.shape[0], 1 << 22):
            values[rows] = kernel._checked_block(X[rows], centres) @ coefficients
    return values
