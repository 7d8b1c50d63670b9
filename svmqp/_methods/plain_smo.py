"""SMO in numpy alone, for small problems whose user should not wait for the compiler.

Each problem is a row of every array, and they all take their steps together.
"""

from __future__ import annotations

import numpy as np

from svmqp._form.rows import RowAnswers, RowForm
from svmqp._linalg.arrays import EPS, Array

_MOST_STEPS = 1000  # or two for each row. The general method goes on from there
_GOAL = 1e-3  # the worst violation, as a share of `tol`
TIE = 256 * EPS  # of the largest β: what the steps can leave between another and its bound
_FLAT = 1e-12  # the least curvature of a step


class PlainEngine:
    """It stands in for `kernel.small.SmallEngine`, over a stored matrix and with an intercept."""

    def __init__(self, matrix: Array) -> None:
        self.source = matrix

    def solve(self, form: RowForm, points: Array, ends: Array, start: Array, tol: float) -> RowAnswers:
        """It always starts from 0."""
        counts = np.diff(ends)
        each, is_used = np.arange(len(counts))[:, None], np.arange(counts.max()) < counts[:, None]
        # A shorter problem is padded with terms that cannot move.
        gradient, lower, upper, kappa, beta = table = np.zeros((5, *is_used.shape))
        table[:4, is_used] = form.target, form.lower, form.upper, form.kappa
        place, matrix, epsilon = np.zeros(beta.shape, int), self.source, form.epsilon
        place[is_used] = points
        diagonal = matrix[place, place] + kappa
        goal = _GOAL * tol * np.abs(gradient).max(axis=1, keepdims=True)
        for _ in range(max(_MOST_STEPS, 2 * counts.max())):
            rises = np.where(beta < upper, gradient - np.where(beta >= 0, epsilon, -epsilon), -np.inf)
            falls = np.where(beta > lower, gradient + np.where(beta <= 0, epsilon, -epsilon), np.inf)
            i = each, rises.argmax(axis=1, keepdims=True)
            gains, first = np.maximum(rises[i] - falls, 0.0), matrix[place[i], place]
            if (gains <= goal).all():
                break
            curvatures = np.maximum(diagonal[i] + diagonal - 2 * first, _FLAT)
            j = each, (gains**2 / curvatures).argmax(axis=1, keepdims=True)
            up, down = beta[i], beta[j]
            ceiling = np.where((up < 0) & (epsilon > 0), 0.0, upper[i])
            floor = np.where((down > 0) & (epsilon > 0), 0.0, lower[j])
            step = np.minimum(gains[j] / curvatures[j], np.minimum(ceiling - up, down - floor))
            # A row that only round-off keeps free would pin the intercept to one end of its interval.
            reach = step + TIE * np.abs(beta).max(axis=1, keepdims=True)
            beta[i] = np.where(reach >= ceiling - up, ceiling, up + step)
            beta[j] = np.where(reach >= down - floor, floor, down - step)
            gradient -= step * (first - matrix[place[j], place])
            gradient[i] -= step * kappa[i]
            gradient[j] += step * kappa[j]
        intercepts = (rises.max(axis=1) + falls.min(axis=1)) / 2
        return RowAnswers(beta[is_used], np.outer(intercepts, np.ones(2)))
