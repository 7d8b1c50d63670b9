"""Linear algebra over the rationals, on numpy arrays of Fractions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from svmqp._linalg.arrays import Array


def as_fraction(value: float) -> Fraction:
    """What the user meant: 1/10 for 0.1, 1/3 for the float nearest to it, and otherwise the decimal."""
    decimal = Fraction(repr(float(value)))
    simple = decimal.limit_denominator(10_000)
    return simple if float(simple) == value else decimal


as_fractions: Callable[[Array], Array] = np.frompyfunc(as_fraction, 1, 1)


def common_denominator(values: Array) -> int:
    return math.lcm(*(value.denominator for value in values.flat))


def shortest_solution(equations: Array) -> Array:
    """The last column has their right sides. An equation whose left side depends on others is left out."""
    reduced = _echelon(equations)
    matrix = reduced[:, :-1]
    return _echelon(np.column_stack([matrix @ matrix.T, reduced[:, -1]]))[:, -1] @ matrix


def _echelon(equations: Array) -> Array:
    """Gauss–Jordan elimination, with the pivots in the order of their columns."""
    equations = equations + Fraction(0)
    top = 0
    for column in range(equations.shape[1] - 1):
        if len(rows := top + np.flatnonzero(equations[top:, column])):
            equations[[top, rows[0]]] = equations[[rows[0], top]]
            pivot = equations[top] / equations[top, column]
            rows = np.flatnonzero(equations[:, column])
            equations[rows] -= np.outer(equations[rows, column], pivot)
            equations[top] = pivot
            top = top + 1
    return equations[:top]


def is_semidefinite(symmetric: Array) -> bool:
    """By elimination: no pivot is negative, and a pivot of zero has a row of zeros."""
    while len(symmetric):
        pivot = symmetric[0, 0]
        row = symmetric[0, 1:]
        symmetric = symmetric[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        if pivot:
            symmetric = symmetric - np.outer(row / pivot, row)
    return True
