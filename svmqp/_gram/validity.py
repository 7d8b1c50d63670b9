"""Our own check that a Gram matrix is symmetric and positive semidefinite. psd_wrap makes none."""

from __future__ import annotations

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._gram.expansion import expand
from svmqp._linalg.arrays import EPS, SINGLE_EPS, Array, Matrix, dense, row_blocks
from svmqp.errors import InputError
from svmqp.kernels._base import Kernel

WHOLE_CHECK_ROWS = 4000


def checked_gram_matrix(X: Matrix) -> Array:
    """A precomputed matrix, made dense and exactly symmetric."""
    if X.shape[0] != X.shape[1]:
        raise InputError(
            f"With Precomputed(), X must be the square Gram matrix of the training rows, but it is "
            f"{X.shape[0]} × {X.shape[1]}. Pass kernel(X, X), or choose another kernel."
        )
    matrix = dense(X)
    _check_symmetry(matrix, np.arange(len(matrix)))
    return matrix / 2 + matrix.T / 2


def check_kernel(kernel: Kernel, X: Matrix) -> None:
    """Refuse a kernel that overflows on X, or whose Gram matrix is asymmetric or indefinite."""
    if kernel._is_psd:
        with np.errstate(over="ignore", invalid="ignore"):
            kernel._finite(kernel._diagonal(X))  # no entry of a PSD matrix exceeds its diagonal
        return
    # A user's numbers may have passed through float32; those of our own formulas have not.
    unit = 2 * SINGLE_EPS if kernel._is_precomputed or kernel._takes_objects else 64 * EPS
    size = X.shape[0]
    groups = 1 if size <= WHOLE_CHECK_ROWS else -(-size // 1000)
    for group in range(groups):
        rows = np.arange(group, size, groups)
        block = kernel._checked_block(X[rows], kernel._centres(X, rows))
        _check_symmetry(block, rows)
        _check_spectrum(block, unit, kernel)
    if groups > 1:
        _check_spectrum(_krylov_projection(kernel, X), unit, kernel)


def is_above(symmetric: Array, least: float) -> bool:
    """Whether every eigenvalue exceeds `least`."""
    return scipy.linalg.lapack.dpotrf(symmetric - least * np.eye(len(symmetric)))[1] == 0


def _check_symmetry(matrix: Array, rows: Array) -> None:
    limit = 64 * SINGLE_EPS * max(matrix.max(), -matrix.min())
    for part in row_blocks(*matrix.shape):
        difference = np.abs(matrix[part] - matrix[:, part].T)
        if difference.max() > limit:
            offset, j = np.unravel_index(np.argmax(difference), difference.shape)
            i = offset + part.start
            raise InputError(
                f"The Gram matrix is not symmetric: row {rows[i]}, column {rows[j]} is {matrix[i, j]:.6g}, "
                f"but row {rows[j]}, column {rows[i]} is {matrix[j, i]:.6g}. A kernel needs "
                "K(x, z) = K(z, x); if the asymmetry is noise, use (K + K.T) / 2."
            )


def _check_spectrum(matrix: Array, unit: float, kernel: Kernel) -> None:
    largest = np.abs(matrix).max()
    if largest == 0:
        return
    symmetric = (matrix / largest + matrix.T / largest) / 2
    allowed = unit * np.linalg.norm(symmetric)
    if is_above(symmetric, -allowed):
        return
    least = scipy.linalg.eigvalsh(symmetric, subset_by_index=(0, 0))[0] * largest
    raise InputError(
        f"The Gram matrix of {kernel!r} is indefinite: it has an eigenvalue of {least:.6g}, far beyond "
        f"round-off ({allowed * largest:.1g}). So it is not a kernel, and the problem is not convex. Use a "
        "positive semidefinite kernel such as RBF, or set the matrix's negative eigenvalues to zero."
    )


def _krylov_projection(kernel: Kernel, X: Matrix, width: int = 48, depth: int = 6) -> Array:
    """VᵀGV on a block Krylov space, which holds G's extreme eigenvalues at quadratic cost."""
    size = X.shape[0]
    centres = kernel._centres(X, np.arange(size))
    basis, images = np.empty((size, 0)), np.empty((size, 0))
    block = np.random.default_rng(0).standard_normal((size, width))
    for _ in range(depth):
        fresh = np.linalg.qr(np.hstack([basis, block]))[0][:, -width:]
        block = expand(kernel, X, centres, fresh)
        basis, images = np.hstack([basis, fresh]), np.hstack([images, block])
    return basis.T @ images
