"""A Cholesky factor that can gain and lose rows. Row i of the triangle starts at entry i(i + 1)/2.

Every pivot carries a tiny relative ridge, so that a singular matrix has a factor too, whose solutions run far
along the null space.

LAPACK offers neither update. Its factorisation cannot be interrupted, needs a square beside the triangle, and
is several times slower when its threads must share the cores: see `benchmarks/cholesky.py`.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import TOGETHER, WIDTH, aligned, at, load, multiply_add, spread, store
from svmqp._compiled.rows import constant
from svmqp._compiled.threads import run_all, thread_count
from svmqp._linalg.arrays import EPS, Array
from svmqp._watch import Watch

_SERIAL_ROWS = 384  # too little work to share among threads
_GROUP, _STRETCH = 48, 192  # columns, and rows of the panel, that fit in the processor's cache together
RIDGE_GROWTH = 32  # after a lost pivot; steep, since each attempt costs a whole factorisation
LARGEST_RIDGE = 1e-2  # a matrix that needs more is indefinite, and not merely singular
_EMPTY_PIVOT = 1e-100  # stands in for a zero diagonal; its square and its inverse are still finite
_LEAST_PIVOT = 0.25  # as a share of the ridge, which an exact pivot never falls below


class Cholesky:
    """LLᵀ = matrix[order, order] + shift + diag(extra[order]), for up to `capacity` rows."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.entries = np.empty(capacity * (capacity + 1) // 2)
        self.ridge = 0.0

    def factor(self, matrix: Array, order: Array, shift: float, extra: Array, watch: Watch) -> bool:
        """False if time ran out, or the matrix is far from positive semidefinite."""
        self.ridge = max(self.ridge, least_ridge(len(order)))
        matrix, extra = constant(matrix), constant(extra)
        while self.ridge < LARGEST_RIDGE and not watch.expired:
            if self._attempt(matrix, order, shift, extra, watch):
                return True
            self.ridge *= RIDGE_GROWTH
        return False

    def solve(self, vector: Array) -> Array:
        solution = vector.copy()
        forward(self.entries, len(solution), solution)
        backward(self.entries, len(solution), solution)
        return solution

    def _attempt(self, matrix: Array, order: Array, shift: float, extra: Array, watch: Watch) -> bool:
        size, L, ridge = len(order), self.entries, self.ridge
        done = min(size, _SERIAL_ROWS)
        panel = aligned(size * WIDTH)
        fill(L, matrix, order, 0, done, shift, extra, ridge)
        sound = eliminate(L, 0, done, 0, done, ridge, panel)

        def against_finished_rows(first: int) -> None:
            last = min(first + WIDTH, size)
            fill(L, matrix, order, first, last, shift, extra, ridge)
            eliminate(L, first, last, 0, done, ridge, aligned(done * WIDTH))

        while sound and done < size and not watch.expired:
            stop = min(size, done + WIDTH * max(4, thread_count()))
            run_all(against_finished_rows, range(done, stop, WIDTH))
            sound = eliminate(L, done, stop, done, stop, ridge, panel)
            done = stop
        return sound and done == size


@loop
def least_ridge(size: int) -> float:
    return 4 * EPS * math.sqrt(size + 16)


@inner
def start_of(row: int) -> int:
    return row * (row + 1) >> 1


@loop
def fill(
    L: Array, matrix: Array, order: Array, first: int, last: int, shift: float, extra: Array, ridge: float
) -> None:
    """Put the matrix's own entries in these rows, ready for elimination."""
    for i in range(first, last):
        row, source = L[start_of(i) : start_of(i + 1)], order[i] * matrix.shape[1]
        for j in range(len(row)):
            row[j] = at(matrix, source + order[j]) + shift
        diagonal = row[i] + extra[order[i]]
        row[i] = diagonal * (1 + ridge) if diagonal > 0 else _EMPTY_PIVOT


@loop
def eliminate(L: Array, first: int, last: int, start: int, stop: int, ridge: float, panel: Array) -> bool:
    """Finish columns `start` to `stop` of rows `first` to `last`. False if a pivot is lost to round-off.

    `WIDTH` rows at a time are transposed into the panel, and share one pass over the rows above them.
    """
    for top in range(first, last, WIDTH):
        lanes = min(WIDTH, last - top)
        end = min(stop, top + lanes)
        for k in range(end):
            for lane in range(WIDTH):
                inside = lane < lanes and k <= top + lane
                panel[k * WIDTH + lane] = at(L, start_of(top + lane) + k) if inside else 0.0
        j = start
        while j + TOGETHER <= min(end, top):
            # A stretch of the panel serves a whole group of columns while it is in the processor's cache.
            group = j + min(_GROUP, (min(end, top) - j) // TOGETHER * TOGETHER)
            for k in range(0, j, _STRETCH):
                for column in range(j, group, TOGETHER):
                    _subtract(L, column, k, min(k + _STRETCH, j), panel)
            for column in range(j, group, TOGETHER):
                _subtract(L, column, j, column, panel)
                _divide(L, column, panel)
            j = group
        while j < end:
            row = start_of(j)
            for k in range(start, j if j >= top else 0):
                L[row + k] = panel[k * WIDTH + j - top]
            total = spread(0.0)
            for k in range(j):
                total = multiply_add(load(panel, k * WIDTH), spread(at(L, row + k)), total)
            store(panel, j * WIDTH, load(panel, j * WIDTH) - total)
            if j >= top:
                pivot = panel[j * WIDTH + j - top]
                if not pivot > _LEAST_PIVOT * ridge * L[row + j]:
                    return False
                L[row + j] = math.sqrt(pivot)
            store(panel, j * WIDTH, load(panel, j * WIDTH) * spread(1 / L[row + j]))
            j += 1
        for lane in range(lanes if end <= top else 0):
            for k in range(start, end):
                L[start_of(top + lane) + k] = panel[k * WIDTH + lane]
    return True


@inner
def _subtract(L: Array, j: int, first: int, last: int, panel: Array) -> None:
    """Take the part of columns `first` to `last` out of the panel's `TOGETHER` columns from j on."""
    p, q, r, s = start_of(j), start_of(j + 1), start_of(j + 2), start_of(j + 3)
    a = b = c = d = spread(0.0)
    for k in range(first, last):
        x = load(panel, k * WIDTH)
        a = multiply_add(x, spread(at(L, p + k)), a)
        b = multiply_add(x, spread(at(L, q + k)), b)
        if TOGETHER == 4:
            c = multiply_add(x, spread(at(L, r + k)), c)
            d = multiply_add(x, spread(at(L, s + k)), d)
    store(panel, j * WIDTH, load(panel, j * WIDTH) - a)
    store(panel, (j + 1) * WIDTH, load(panel, (j + 1) * WIDTH) - b)
    if TOGETHER == 4:
        store(panel, (j + 2) * WIDTH, load(panel, (j + 2) * WIDTH) - c)
        store(panel, (j + 3) * WIDTH, load(panel, (j + 3) * WIDTH) - d)


@inner
def _divide(L: Array, first: int, panel: Array) -> None:
    for j in range(first, first + TOGETHER):
        column = load(panel, j * WIDTH)
        for k in range(first, j):
            column = column - load(panel, k * WIDTH) * spread(at(L, start_of(j) + k))
        store(panel, j * WIDTH, column * spread(1 / at(L, start_of(j) + j)))


@loop
def forward(L: Array, size: int, vector: Array) -> None:
    """vector ← L⁻¹ vector"""
    for i in range(size):
        row, total = start_of(i), 0.0
        for k in range(i):
            total += at(L, row + k) * vector[k]
        vector[i] = (vector[i] - total) / L[row + i]


@loop
def backward(L: Array, size: int, vector: Array) -> None:
    """vector ← L⁻ᵀ vector"""
    for i in range(size - 1, -1, -1):
        row = start_of(i)
        value = vector[i] = vector[i] / L[row + i]
        for k in range(i):
            vector[k] -= value * at(L, row + k)


@inner
def append(L: Array, row: int, ridge: float) -> bool:
    """Eliminate one filled row. False if its pivot is lost to round-off."""
    entries = L[start_of(row) : start_of(row + 1)]
    forward(L, row, entries)
    pivot = entries[row]
    for k in range(row):
        pivot -= entries[k] * entries[k]
    sound = pivot > _LEAST_PIVOT * ridge * entries[row]
    entries[row] = math.sqrt(pivot)
    return sound


@inner
def remove(L: Array, size: int, gone: int, cosines: Array, sines: Array) -> None:
    """Drop a row and its column, by rotating that column into those after it. The last rows cost least."""
    for i in range(gone + 1, size):
        old, new = L[start_of(i) : start_of(i + 1)], L[start_of(i - 1) : start_of(i)]
        for k in range(gone):
            new[k] = old[k]
        spill = rotate(old, gone, i, cosines, sines, new)
        new[i - 1] = math.sqrt(old[i] * old[i] + spill * spill)
        cosines[i], sines[i] = old[i] / new[i - 1], spill / new[i - 1]


@inner
def rotate(old: Array, gone: int, size: int, cosines: Array, sines: Array, new: Array) -> float:
    """Apply the rotations of `remove` to a row of L, or to L⁻¹ times a vector. Returns what is left over."""
    spill = old[gone]
    for k in range(gone + 1, size):
        value, cosine, sine = at(old, k), at(cosines, k), at(sines, k)
        new[k - 1] = cosine * value + sine * spill
        spill = cosine * spill - sine * value
    return spill
