"""Which rows the kernel engine solves for next."""

from __future__ import annotations

import math

import numpy as np

from svmqp._linalg.arrays import Array

_WHOLE = 700  # rows up to which choosing is not worth its cost
# New rows in a block. A block costs its size squared and a round a multiple of n, so this grows as √n.
_NEWCOMERS, _NEWCOMERS_PER_ROOT = 640, 9
_NEARLY_ALL = 0.7  # from this share of the rows on, the whole matrix is better, as it is computed only once


def choose_rows(is_free: Array, rising: Array, violations: Array, limit: int) -> tuple[Array, bool]:
    """At most `limit` rows, and whether every free row is among them. `rising` rows would go up."""
    size = len(is_free)
    if size <= min(_WHOLE, limit):
        return np.arange(size), True
    free = is_free.sum()
    usual = min(_NEWCOMERS, _NEWCOMERS_PER_ROOT * math.isqrt(size))
    wanted = max(usual, free // 2)
    holds_free = limit == size or free + limit // 8 <= limit
    is_kept = is_free & holds_free
    if limit < size:
        wanted = min(wanted, limit - free) if holds_free else limit
    is_open = ~is_kept & (violations > -np.inf)
    for side in (rising, ~rising):
        is_kept[_newcomers(np.flatnonzero(is_open & side), violations, wanted // 2, usual // 4)] = True
    rows = np.flatnonzero(is_kept)
    return np.arange(size) if limit == size and len(rows) > _NEARLY_ALL * size else rows, holds_free


def _newcomers(candidates: Array, violations: Array, most: int, spare: int) -> Array:
    """The worst violators, and where they are few, the rows that are closest to violating as well."""
    violators = candidates[violations[candidates] > 0]
    count = min(most, 2 * len(violators) + spare)
    if len(violators) <= 2 * count:
        return worst_rows(candidates, violations, count)
    # The very worst violators lie close together, and a block of only those overshoots. So mix in a sample.
    sampled = 2 * count // 3
    sample = violators[np.arange(sampled) * len(violators) // sampled]
    return np.concatenate([sample, worst_rows(violators, violations, count - sampled)])


def worst_rows(rows: Array, violations: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[np.argpartition(-violations[rows], count)[:count]]
