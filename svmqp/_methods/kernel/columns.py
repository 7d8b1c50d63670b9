"""The two things that the kernel engine asks of a Gram matrix, within a budget of memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp._compiled.features import Features
from svmqp._compiled.jit import loop
from svmqp._compiled.lanes import aligned, at
from svmqp._compiled.rows import constant
from svmqp._compiled.threads import run_all, spans
from svmqp._gram.matrix import DEFAULT_CACHE_MB, Gram
from svmqp._gram.tiled import as_tiled
from svmqp._linalg.arrays import Array, row_blocks, stored_width

_LEAST_BLOCK = 256  # rows, whatever the budget: with fewer, the rounds cost more than the blocks
_BLOCK_AND_FACTOR = 1.5  # entries for each entry of a block, since the factor is a triangle
_ENTRIES_PER_MB = 1 << 17
_FRESH_ENTRIES = 1 << 23  # 64 MB of new columns at a time
_CHEAP_WIDTH = 128  # up to here, computing a compiled kernel again is as quick as reading it from memory


def block_limit_for(size: int, cache_mb: float) -> int:
    return int(min(size, max(_LEAST_BLOCK, math.sqrt(cache_mb * _ENTRIES_PER_MB / _BLOCK_AND_FACTOR))))


class Buffer:
    """Room for one block at a time."""

    def __init__(self, limit: int) -> None:
        self._limit, self._entries = limit, np.empty(0)

    def room(self, size: int, dtype: Any) -> Array:
        """Shaped for a block whose rows start on cache lines."""
        stride = min(size + -size % 16, self._limit)
        if not len(self._entries):
            # Pages take no memory until they are written, and reusing them saves the cost of mapping them.
            self._entries = aligned(self._limit**2)
        return self._entries.view(dtype)[: size * stride].reshape(size, stride)


class Columns:
    """Square blocks of G, and products with a few of its columns.

    The budget covers one block of up to `block_limit` rows, its triangular factor, and the cached columns.
    """

    def __init__(self, gram: Gram, cache_mb: float | None) -> None:
        self.gram, cache_mb = gram, cache_mb or DEFAULT_CACHE_MB
        tiled = None if gram.is_stored else as_tiled(gram.kernel, gram.points, gram.points)
        self._tiles = tiled.compiled() if tiled else None
        self.cheap = tiled if tiled and self._tiles and stored_width(tiled.centres) <= _CHEAP_WIDTH else None
        is_cached = not (gram.is_stored or self.cheap)
        self.block_limit = block_limit_for(gram.size, cache_mb / 2 if is_cached else cache_mb)
        spare = cache_mb * _ENTRIES_PER_MB - _BLOCK_AND_FACTOR * self.block_limit**2 if is_cached else 0
        # Whole columns of G are kept as they come, until there is no room. `_slots` says where each is.
        self._cache = np.empty((int(min(max(spare / gram.size, 0), gram.size)), gram.size))
        self._slots, self._filled = np.full(gram.size, -1), 0
        self.buffer = Buffer(self.block_limit)
        self.whole = gram.matrix if gram.is_stored else None

    def block(self, rows: Array) -> Array:
        """G[rows, rows], perhaps with padding after each row. It is valid until the next call."""
        is_all = len(rows) == self.gram.size
        if is_all and self.whole is not None:
            return self.whole
        self.fill(rows, out := self.buffer.room(len(rows), np.float64))
        if not self.gram.is_stored:
            self.whole = out if is_all else None
        return out

    def fill(self, rows: Array, out: Array) -> None:
        """Put G[rows, rows] at the start of each row of `out`."""
        size = len(rows)
        if self.gram.is_stored:
            _gather_all(self.gram.matrix, rows, rows, out)
        elif self._tiles and not self._filled:
            self._tiles.square(rows, out)
        else:
            _gather_all(self._cache, slots := self._slots[rows], rows, out)
            missing = np.flatnonzero(slots < 0)
            for part in row_blocks(len(missing), size):
                out[missing[part], :size] = self.computed(rows, rows[missing[part]])

    def times(self, columns: Array, coefficients: Array, rows: Array | None = None) -> Array:
        """G[rows, columns] @ coefficients, by default for all rows."""
        gram, rows = self.gram, np.arange(self.gram.size) if rows is None else rows
        if self.whole is not None:
            return Features(self.whole).select(columns).combine(coefficients)[rows]
        if self._tiles and not len(self._cache):
            return self._tiles.product(rows, columns, coefficients)
        slots = self._slots[columns]
        product = Features(self._cache).select(slots[slots >= 0]).combine(coefficients[slots >= 0])
        missing = np.flatnonzero(slots < 0)
        for part in row_blocks(len(missing), gram.size, _FRESH_ENTRIES):
            fresh = self.computed(np.arange(gram.size), own := columns[missing[part]])
            product += Features(fresh).combine(coefficients[missing[part]])
            slots = np.arange(self._filled, len(self._cache))[: len(own)]
            self._cache[slots], self._slots[own[: len(slots)]] = fresh[: len(slots)], slots
            self._filled += len(slots)
        return product[rows]

    def computed(self, rows: Array, columns: Array) -> Array:
        """G[columns, rows]"""
        if self._tiles is None:
            return self.gram.block(columns, rows)
        out = np.empty((len(columns), len(rows)))
        self._tiles.columns(rows, columns, out)
        return out


def _gather_all(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    matrix = constant(matrix)
    run_all(lambda span: _gather(matrix, rows[span], columns, out[span]), spans(len(rows), 8 * len(columns)))


@loop
def _gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    for j, row in enumerate(rows):
        for k in range(len(columns) if row >= 0 else 0):
            out[j, k] = at(matrix[row], columns[k])
