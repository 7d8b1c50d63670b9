"""A Cholesky factor that can gain and lose rows. Row i of the triangle starts at entry i(i + 1)/2.

Every pivot carries a tiny relative ridge, so that a singular matrix has a factor too, whose solutions run far
along the null space.

LAPACK offers neither update. Its factorisation cannot be interrupted, needs a square beside the triangle, and
is several times slower when its threads must share the cores: see `benchmarks/cholesky.py`.
"""

from __future__ import annotations

import math
from queue import SimpleQueue

import numpy as np

from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import TOGETHER, WIDTH, aligned, at, copy, registers, vectors
from svmqp._compiled.rows import constant
from svmqp._compiled.threads import run_all
from svmqp._linalg.arrays import EPS, Array
from svmqp._watch import Watch

_SERIAL_ROWS = 384  # too little work to share among threads
RIDGE_GROWTH = 32  # after a lost pivot; steep, since each attempt costs a whole factorisation
LARGEST_RIDGE = 1e-2  # a matrix that needs more is indefinite, and not merely singular
_EMPTY_PIVOT = 1e-100  # stands in for a zero diagonal; its square and its inverse are still finite
_LEAST_PIVOT = 0.25  # as a share of the ridge, which an exact pivot never falls below


class Cholesky:
    """LLᵀ = matrix[order, order] + shift + diag(extra[order]), for up to `capacity` rows."""

    def __init__(self, capacity: int) -> None:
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
        """A task eliminates its rows against those that are finished, and then waits its turn."""
        size, L, ridge = len(order), self.entries, self.ridge
        edges, done = [0, *range(_SERIAL_ROWS, size, WIDTH), size], 0  # −1 once a pivot or the time is lost
        turns = [SimpleQueue[int]() for _ in edges]  # Ctrl-C could leave the lock of an `Event` held

        def factor_rows(k: int) -> None:
            nonlocal done
            first, last, known = edges[k], edges[k + 1], done
            try:
                if known >= 0:
                    fill(L, matrix, order, first, last, shift, extra, ridge)
                    eliminate(L, first, last, 0, known, ridge, panel := panel_for(last))
                    turns[k].get()
                    is_due = done == first and not watch.expired
                    done = last if is_due and eliminate(L, first, last, known, last, ridge, panel) else -1
            finally:
                turns[k + 1].put(k)

        turns[0].put(0)
        run_all(factor_rows, range(len(edges) - 1), lambda: list(map(SimpleQueue.put, turns, edges)))
        return done == size


def panel_for(size: int) -> Array:
    """The room that `eliminate` needs for so many columns."""
    return aligned(size + TOGETHER, WIDTH)


@loop
def least_ridge(size: int) -> float:
    return 4 * EPS * math.sqrt(size + 16)


@inner
def _start_of(row: int) -> int:
    return row * (row + 1) >> 1


@loop
def fill(
    L: Array, matrix: Array, order: Array, first: int, last: int, shift: float, extra: Array, ridge: float
) -> None:
    """Put the matrix's own entries in these rows, ready for elimination."""
    for i in range(first, last):
        row, source = L[_start_of(i) :], matrix[order[i]]
        for j in range(i + 1):
            row[j] = at(source, order[j]) + shift
        diagonal = row[i] + extra[order[i]]
        row[i] = diagonal * (1 + ridge) if diagonal > 0 else _EMPTY_PIVOT


@loop
def eliminate(L: Array, first: int, last: int, start: int, stop: int, ridge: float, panel: Array) -> bool:
    """Finish columns `start` to `stop` of rows `first` to `last`. False if a pivot is lost to round-off.

    `WIDTH` rows at a time are transposed into the panel, and share one pass over the rows above them.
    A `start` other than 0 goes on from the last call, for the same panel of rows.
    """
    columns = vectors(panel)
    for top in range(first, last, WIDTH):
        bottom = min(top + WIDTH, last)
        end = min(stop, bottom)
        for k in range(start, end):
            columns[k] = 0.0
            for i in range(max(top, k), bottom):
                panel[k, i - top] = at(L, _start_of(i) + k)
        for j in range(start, end):
            if j % TOGETHER == 0:
                _subtract(L, j, end, panel)
            row = L[_start_of(j) :]
            for k in range(j - j % TOGETHER, j):
                columns[j] -= columns[k] * row[k]
            if j >= top:
                pivot = panel[j, j - top]
                if not pivot > _LEAST_PIVOT * ridge * row[j]:
                    return False
                row[j] = math.sqrt(pivot)
            columns[j] *= 1 / row[j]
            for i in range(max(top, j + 1), bottom):
                L[_start_of(i) + j] = panel[j, i - top]
    return True


@inner
def _subtract(L: Array, j: int, end: int, panel: Array) -> None:
    """Take the part of all earlier columns out of the panel's `TOGETHER` columns from j on."""
    columns, sums = vectors(panel), registers(panel)
    for k in range(j):
        for t in range(TOGETHER):
            sums[t] += columns[k] * at(L, _start_of(min(j + t, end - 1)) + k)
    for t in range(TOGETHER):
        columns[j + t] -= sums[t]


@loop
def forward(L: Array, size: int, vector: Array) -> None:
    """vector ← L⁻¹ vector"""
    for i in range(size):
        row, total = L[_start_of(i) :], 0.0
        for k in range(i):
            total += row[k] * vector[k]
        vector[i] = (vector[i] - total) / row[i]


@loop
def backward(L: Array, size: int, vector: Array) -> None:
    """vector ← L⁻ᵀ vector"""
    for i in range(size - 1, -1, -1):
        row = L[_start_of(i) :]
        value = vector[i] = vector[i] / row[i]
        for k in range(i):
            vector[k] -= value * row[k]


@inner
def remove(L: Array, size: int, gone: int, cosines: Array, sines: Array) -> None:
    """Drop a row and its column, by rotating that column into those after it. The last rows cost least."""
    for i in range(gone + 1, size):
        old, new = L[_start_of(i) :], L[_start_of(i - 1) :]
        copy(old[:gone], new)
        spill = rotate(old, gone, i, cosines, sines, new)
        pivot = new[i - 1] = math.sqrt(old[i] ** 2 + spill**2)
        cosines[i], sines[i] = old[i] / pivot, spill / pivot


@inner
def rotate(old: Array, gone: int, size: int, cosines: Array, sines: Array, new: Array) -> float:
    """Apply the rotations of `remove` to a row of L, or to L⁻¹ times a vector. Returns what is left over."""
    spill = old[gone]
    for k in range(gone + 1, size):
        value, cosine, sine = at(old, k), at(cosines, k), at(sines, k)
        new[k - 1] = cosine * value + sine * spill
        spill = cosine * spill - sine * value
    return spill
