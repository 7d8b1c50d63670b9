"""Our own check that a Gram matrix is symmetric and positive semidefinite. psd_wrap makes none."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from math import isclose

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._compiled.threads import run_all
from svmqp._gram.expansion import expand
from svmqp._gram.matrix import Gram, centred
from svmqp._linalg.arrays import EPS, SINGLE_EPS, Array, Matrix, dense, row_blocks
from svmqp.errors import InputError
from svmqp.kernels._base import Kernel

WHOLE_CHECK_ROWS, _WHOLE_STORED_ROWS = 4000, 6000  # where the matrix must be computed, and where it is given
_SPECTRUM_ROWS, _HARMLESS_SHARE = 1000, 1e-5
_BAND = 32  # columns that are transposed at a time, within the processor's cache
_FLOOR = 1e-12  # added to a matrix of size 1 in float32, where tiny entries would make subnormal products
_PRINTED_DIGITS, _PRINTED_DECIMALS = (5, 6), (4, 5, 6)  # what %g, %f and their shorter kin keep
_COARSEST_PRINT = 1e-3  # of the matrix's norm: entries that are rounded by more are no longer a kernel's

# The matrices that passed last, each known by its product with one vector. A search gives each many times.
_passed: deque[bytes] = deque(maxlen=64)


def checked_gram_matrix(X: Matrix) -> Array:
    """A copy of a precomputed matrix, dense and exactly symmetric."""
    if X.shape[0] != X.shape[1]:
        raise InputError(
            f"With Precomputed(), X must be the square Gram matrix of the training rows, but it is "
            f"{X.shape[0]} × {X.shape[1]}. Pass kernel(X, X), or choose another kernel."
        )
    return _symmetrised(dense(X), np.arange(X.shape[0]))


def check_kernel(kernel: Kernel, X: Matrix, *, may_centre: bool = False) -> bool:
    """Refuse a kernel that overflows on X, or whose Gram matrix is asymmetric or indefinite.

    With `may_centre`, a user's matrix need only be PSD where Σβ = 0. Returns whether it is no more than that.
    """
    if kernel._is_psd:
        with np.errstate(over="ignore", invalid="ignore"):
            kernel._finite(kernel._diagonal(X))  # no entry of a PSD matrix exceeds its diagonal
        return False
    size, is_given = X.shape[0], kernel._is_precomputed or kernel._takes_objects
    if kernel._is_precomputed:
        with np.errstate(all="ignore"):
            image = X @ np.random.default_rng(0).standard_normal(size)
        if (fingerprint := image.tobytes()) in _passed:
            return False
    # A user's numbers may have passed through float32; those of our own formulas have not.
    unit = 2 * SINGLE_EPS if is_given else 64 * EPS
    for fault in filter(None, (_fault(part, unit, kernel) for part in _parts(kernel, X))):
        may_centre = may_centre and is_given and (kernel._is_precomputed or size <= WHOLE_CHECK_ROWS)
        if not may_centre or _fault(Gram(kernel, X).matrix, unit, kernel, is_centred=True):
            raise InputError(fault)
        return True
    if kernel._is_precomputed and np.isfinite(image).all():
        _passed.append(fingerprint)
    return False


def hides_curvature(gram: Gram, support: Array, beta: Array, objective: float) -> bool:
    """A negative eigenvalue λ that passed as round-off still moves the objective, by up to |λ|·‖β‖²/2."""
    if gram.kernel._is_psd or not len(support):
        return False
    rows = np.sort(support[np.argsort(-np.abs(beta))[:_SPECTRUM_ROWS]])
    block = gram.block(rows, rows)
    harmless, size = 2 * _HARMLESS_SHARE * objective / float(beta @ beta), float(np.abs(block).max())
    return size > 0 and not is_above(block, -max(harmless, 8 * len(rows) * EPS * size))


def is_above(symmetric: Array, least: float, dtype: type = np.float64) -> bool:
    """Whether every eigenvalue exceeds `least`, up to the round-off of a factorisation in this type."""
    size = max(float(symmetric.diagonal().max()), abs(least)) or 1.0
    with np.errstate(over="ignore"):
        matrix = np.multiply(symmetric, 1 / size, out=np.empty(symmetric.shape, dtype))
    if dtype is np.float32:
        matrix += _FLOOR
    matrix.flat[:: len(matrix) + 1] -= least / size
    factorise = scipy.linalg.get_lapack_funcs("potrf", (matrix,))
    factor, failure = factorise(matrix.T, lower=True, overwrite_a=True, clean=False)
    return not failure and bool(np.isfinite(factor.diagonal()).all())


def _parts(kernel: Kernel, X: Matrix) -> Iterator[Array]:
    """The whole matrix; or interleaved blocks of it, and then its projection on a Krylov space."""
    size, is_stored = X.shape[0], kernel._is_precomputed
    groups = 1 if size <= (_WHOLE_STORED_ROWS if is_stored else WHOLE_CHECK_ROWS) else -(-size // 1000)
    for group in range(groups):
        rows = np.arange(group, size, groups)
        yield (
            X[group::groups, group::groups]
            if is_stored
            else _symmetrised(kernel._checked_block(X[rows], X[rows]), rows)
        )
    if groups > 1:
        yield _krylov_projection(kernel, X)


def _symmetrised(matrix: Array, rows: Array) -> Array:
    out, errors = np.empty(matrix.shape), np.empty(len(matrix))

    def average(part: slice) -> None:
        half, mirrored = matrix[part] / 2, (matrix[:, part] / 2).T.copy()
        out[part], errors[part] = half + mirrored, np.abs(half - mirrored).max(axis=1)

    run_all(average, row_blocks(len(matrix), 1, _BAND))
    i, worst = errors.argmax(), errors.max()
    j = np.abs(out[i] - matrix[i]).argmax()
    limit = 32 * SINGLE_EPS
    if worst > limit * np.abs(matrix.diagonal()).max() and worst > limit * max(matrix.max(), -matrix.min()):
        raise InputError(
            f"The Gram matrix is not symmetric: row {rows[i]}, column {rows[j]} is {matrix[i, j]:.6g}, "
            f"but row {rows[j]}, column {rows[i]} is {matrix[j, i]:.6g}. A kernel needs "
            "K(x, z) = K(z, x); if the asymmetry is noise, use (K + K.T) / 2."
        )
    return out


def _fault(symmetric: Array, unit: float, kernel: Kernel, *, is_centred: bool = False) -> str:
    """What to say if an eigenvalue is below the round-off of the entries, and otherwise nothing."""
    norm = float(scipy.linalg.norm(symmetric.ravel(), check_finite=False))  # which does not overflow
    allowed, matrix = unit * norm, centred(symmetric) if is_centred else symmetric
    # Rounding to float32 moves an eigenvalue by a quarter of what is allowed, and halves the time.
    if (
        not norm
        or (unit > SINGLE_EPS and is_above(matrix, -allowed / 2, np.float32))
        or is_above(matrix, -allowed)
    ):
        return ""
    printed = _printing_error(symmetric, norm) if kernel._is_precomputed else 0.0
    if printed > allowed and is_above(matrix, -printed):
        return ""
    least = scipy.linalg.eigvalsh(matrix / norm, subset_by_index=(0, 0))[0] * norm
    return (
        f"The Gram matrix of {kernel!r} is indefinite: it has an eigenvalue of {least:.6g}, far beyond "
        f"round-off ({max(allowed, printed):.1g}). So it is not a kernel, and the problem is not convex. "
        "Use a positive semidefinite kernel such as RBF, or set the matrix's negative eigenvalues to zero."
    )


def _printing_error(matrix: Array, norm: float) -> float:
    """How far an eigenvalue can have moved, if every entry shows that it was printed with a few digits."""
    sample = matrix[:: 1 + len(matrix) // 64].ravel()
    errors = {f".{digits}g": 5 * 10.0**-digits * norm for digits in _PRINTED_DIGITS}
    errors |= {f".{decimals}f": 10.0**-decimals / 2 * len(matrix) for decimals in _PRINTED_DECIMALS}
    return max(
        (
            error
            for style, error in errors.items()
            if error <= _COARSEST_PRINT * norm
            and all(isclose(float(format(entry, style)), entry, rel_tol=1e-11) for entry in sample)
        ),
        default=0.0,
    )


def _krylov_projection(kernel: Kernel, X: Matrix, width: int = 48, depth: int = 6) -> Array:
    """VᵀGV on a block Krylov space, which holds G's extreme eigenvalues at quadratic cost."""
    size = X.shape[0]
    basis, images = np.empty((size, 0)), np.empty((size, 0))
    block = np.random.default_rng(0).standard_normal((size, width))
    for _ in range(depth):
        fresh = np.linalg.qr(np.hstack([basis, block]))[0][:, -width:]
        block = X @ fresh if kernel._is_precomputed else expand(kernel, X, X, fresh)
        basis, images = np.hstack([basis, fresh]), np.hstack([images, block])
    projection = basis.T @ images
    return projection / 2 + projection.T / 2
