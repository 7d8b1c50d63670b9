"""The compiled kernel against numpy, once a process for each route through it.

The engine and the certificate share that code, so a fault in it, or in the compiler, would fool both.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.tiles import Tiles
from svmqp._linalg.arrays import Array

_ROWS, _CENTRES = 70, 53  # more than the widest vector and than a tile, and a multiple of neither
_WIDTHS = 2, 19  # even and odd; shorter and longer than the loops that a compiler vectorises
_GAMMA, _COEF0, _DEGREES = 0.75, 0.5, (6, 3)
_ULPS = 16  # room for the exponential and a sum; a fault in the code is far larger
_UNDERFLOW = 1e-280  # the error allowed in a smaller entry would itself underflow


@np.errstate(all="ignore")
def is_sound(manhattan: bool, is_power: bool, sparse_rows: bool, sparse_centres: bool, dtype: Any) -> bool:
    for width, degree in zip(_WIDTHS, _DEGREES, strict=True):
        X, Z = _points(width, dtype)
        differences = np.abs(X[:, None] - Z)
        exponents = _GAMMA * (differences if manhattan else differences**2).sum(axis=2)
        expected = (_GAMMA * X @ Z.T + _COEF0) ** degree if is_power else np.exp(-exponents)
        # In float64 the exponents are exact, so every entry must have all its digits until it underflows.
        sizes = np.maximum(np.abs(expected), _UNDERFLOW if dtype == np.float64 else 1.0)
        X, Z = sp.csr_array(X) if sparse_rows else X, sp.csr_array(Z) if sparse_centres else Z
        blocks = Tiles(X, Z, _GAMMA, manhattan, degree if is_power else 0, _COEF0, dtype)
        for found, table in _products(blocks, dtype):
            allowed = _ULPS * float(np.finfo(dtype).eps) * (sizes @ np.abs(table))
            if not (np.abs(found - expected @ table) <= allowed).all():
                return False
    return True


def _points(width: int, dtype: Any) -> tuple[Array, Array]:
    """Sparse rows from very near to very far, with so few bits that their distances are not rounded."""
    random, is_double = np.random.default_rng(0), dtype == np.float64
    grid, farthest = (2.0**-19, 16.0) if is_double else (2.0**-7, 2.0)
    points = []
    for count in (_ROWS, _CENTRES):
        values = random.uniform(-1, 1, (count, width)) * np.geomspace(0.01, farthest, count)[:, None]
        points.append(random.permutation(np.rint(values / grid) * grid * (random.random(values.shape) < 0.7)))
    return points[0], points[1]


def _products(blocks: Tiles, dtype: Any) -> Iterator[tuple[Array, Array]]:
    """K @ table by each of the compiled ways, with its table."""
    rows, centres, random = np.arange(_ROWS), np.arange(_CENTRES), np.random.default_rng(1)
    entries = np.full((_CENTRES, _ROWS), np.nan, dtype)
    blocks.columns(rows, centres, entries)
    yield entries.T, np.eye(_CENTRES)
    table = random.integers(-2, 3, (_CENTRES, 3)) + 0.0
    for layout in (np.asarray, sp.csr_array):
        yield blocks.product(rows, centres, layout(table)), table
