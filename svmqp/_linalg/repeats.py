"""Which rows are equal."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix, without_empty_columns


def representatives(points: Matrix) -> Array:
    """For each row, one that is equal to it in every entry: the same for all copies, or else itself."""
    points = without_empty_columns(points, points)[0]
    # No whole multiples of these cancel, and they are small enough for no key to overflow.
    source, weights = np.arange(points.shape[0]), np.sin(np.arange(points.shape[1]) + 1.0) / 65536
    # BLAS could round equal rows differently.
    keys = points @ weights if sp.issparse(points) else np.einsum("ij,j->i", points, weights)
    groups, firsts = np.unique(keys, return_inverse=True)[1], np.full_like(source, len(source))
    np.minimum.at(firsts, groups, source)
    if len(copies := np.flatnonzero(firsts[groups] != source)):
        firsts = firsts[groups[copies]]
        is_equal = (points[copies] != points[firsts]).sum(axis=1) == 0  # equal keys are only a hint
        source[copies] = np.where(is_equal, firsts, copies)
    return source
