"""Kernel expansions Σⱼ cⱼ K(x, centreⱼ), in blocks: the one product behind scores and certificates."""

from __future__ import annotations

import numpy as np

from svmqp._arrays import Array, Matrix, row_blocks
from svmqp.kernels._base import Kernel


def expand(kernel: Kernel, X: Matrix, centres: Matrix, coefficients: Matrix) -> Array:
    """K(X, centres) @ coefficients, for a vector or a (possibly sparse) matrix of coefficients."""
    values = np.zeros((X.shape[0], *coefficients.shape[1:]))
    if centres.shape[0]:
        for rows in row_blocks(X.shape[0], centres.shape[0], 1 << 22):
            values[rows] = kernel._checked_block(X[rows], centres) @ coefficients
    return values
