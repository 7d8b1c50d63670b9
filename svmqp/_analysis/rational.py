"""Linear algebra over the rationals, on numpy arrays of Fractions."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from svmqp._linalg.arrays import Array


def as_fraction(value: float) -> Fraction:
    """What the user meant: 1/10 for 0.1, 1/3 for the float nearest to it, and otherwise the decimal."""
    decimal = Fraction(repr(float(value)))
    simple = decimal.limit_denominator(10_000)
    return simple if float(simple) == value else decimal


def as_fractions(values: Array) -> Array:
    return np.array([as_fraction(value) for value in values.ravel()], dtype=object).reshape(values.shape)


def echelon(matrix: Array, columns: int) -> tuple[Array, list[int]]:
    """The reduced row echelon form, with pivots taken from the first `columns` columns only."""
    matrix = matrix + Fraction(0)
    pivots: list[int] = []
    for column in range(columns):
        top = len(pivots)
        candidates = top + np.flatnonzero(matrix[top:, column])
        if len(candidates):
            matrix[[top, candidates[0]]] = matrix[[candidates[0], top]]
            _pivot(matrix, top, column)
            pivots.append(column)
    return matrix, pivots


def solve_near(matrix: Array, right: Array, guess: Array) -> Array:
    """Solve the independent equations. Unknowns that they leave open keep their guess."""
    reduced, pivots = echelon(np.column_stack([matrix, right]), len(guess))
    solution = guess.copy()
    solution[pivots] = Fraction(0)
    solution[pivots] = reduced[: len(pivots), -1] - reduced[: len(pivots), :-1] @ solution
    return solution


def null_basis(matrix: Array) -> Array:
    """Columns that span the x with matrix @ x = 0. Each has an entry of 1."""
    width = matrix.shape[1]
    reduced, pivots = echelon(matrix, width)
    others = [column for column in range(width) if column not in pivots]
    basis = np.full((width, len(others)), Fraction(0))
    basis[others, range(len(others))] = Fraction(1)
    basis[pivots] = -reduced[: len(pivots), others]
    return basis


def is_semidefinite(symmetric: Array) -> bool:
    """By elimination: no pivot is negative, and a pivot of zero has a row of zeros."""
    while len(symmetric):
        pivot, row, symmetric = symmetric[0, 0], symmetric[0, 1:], symmetric[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        if pivot:
            symmetric = symmetric - np.outer(row / pivot, row)
    return True


def has_null_direction(unsigned: Array, nonnegative: Array) -> bool:
    """Whether unsigned @ s + nonnegative @ t = 0 for some t ≥ 0 and s, not both zero."""
    count = unsigned.shape[1]
    reduced, pivots = echelon(np.hstack([unsigned, nonnegative]), count)
    if len(pivots) < count:
        return True
    equations, pivots = echelon(reduced[count:, count:], nonnegative.shape[1])
    return _has_point_in_simplex(equations[: len(pivots)])


def _has_point_in_simplex(equations: Array) -> bool:
    """Whether equations @ t = 0 for some t ≥ 0 with Σt = 1: phase one of the simplex method, Bland's rule."""
    rows, columns = equations.shape
    table = np.full((rows + 2, columns + 1), Fraction(0))
    table[:rows, :columns], table[rows] = equations, Fraction(1)
    table[-1] = table[:-1].sum(axis=0)  # the sum of the artificial variables, which must reach zero
    basis = list(range(columns, columns + rows + 1))
    while len(improving := np.flatnonzero(table[-1, :-1] > 0)):
        column = int(improving[0])
        blocking = np.flatnonzero(table[:-1, column] > 0)
        row = min((table[i, -1] / table[i, column], basis[i], i) for i in blocking.tolist())[2]
        _pivot(table, row, column)
        basis[row] = column
    return bool(table[-1, -1] == 0)


def _pivot(matrix: Array, row: int, column: int) -> None:
    matrix[row] = matrix[row] / matrix[row, column]
    for other in np.flatnonzero(matrix[:, column]):
        if other != row:
            matrix[other] = matrix[other] - matrix[other, column] * matrix[row]
