"""SMO in numpy alone, for small problems whose user should not wait for the compiler.

Each problem is a row of every array, and they all take their steps together.
"""

from __future__ import annotations

import numpy as np

from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import Array
from svmqp._optimality.repair import UNBALANCED

_MOST_STEPS = 4000  # a third of a second. The polish goes on from there
_GOAL = 1e-3  # the worst violation, as a share of `tol`
_FLAT = 1e-12  # the least curvature of a step


class PlainEngine:
    """It stands in for `kernel.small.SmallEngine`, over a stored matrix."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    def solve(
        self, form: RowForm, points: Array, ends: Array, start: Array, tol: float
    ) -> tuple[Array, Array]:
        """β for all terms, and each problem's w₀. It starts from 0 where `start` is not feasible."""
        counts, epsilon = np.diff(ends), form.epsilon
        each, is_used = np.arange(len(counts)), np.arange(counts.max()) < counts[:, None]
        # The last column is no term. Without an intercept it is every step's partner, and takes any amount.
        gradient, lower, upper, kappa, beta = table = np.zeros((5, len(counts), counts.max() + 1))
        table[:, :, :-1][:, is_used] = (
            form.target,
            form.lower,
            form.upper,
            form.kappa,
            start.clip(form.lower, form.upper),
        )
        if form.intercept:
            beta[np.abs(beta.sum(axis=1) - form.total) > UNBALANCED * np.abs(beta).sum(axis=1)] = 0.0
        place = np.zeros(is_used.shape, int)
        place[is_used] = points
        if not form.intercept:
            lower[:, -1], upper[:, -1] = -np.inf, np.inf
        padded = np.pad(self._matrix, (0, 1))
        place = np.pad(place, ((0, 0), (0, 1)), constant_values=-1)
        diagonal, kinks = padded[place, place] + kappa, epsilon * (place >= 0)
        sizes = np.abs(gradient).max(axis=1)
        for own, rows, values, costs in zip(gradient, place, beta, kappa, strict=True):
            own -= padded[np.ix_(rows, rows[values != 0])] @ values[values != 0] + costs * values
        goal = _GOAL * tol * np.where(sizes > 0, sizes, np.abs(gradient).max(axis=1))
        for _ in range(_MOST_STEPS):
            rises = np.where(beta < upper, gradient - np.where(beta >= 0, kinks, -kinks), -np.inf)
            falls = np.where(beta > lower, gradient + np.where(beta <= 0, kinks, -kinks), np.inf)
            i = rises.argmax(axis=1)
            gains, first = np.maximum(rises[each, i, None] - falls, 0.0), padded[place[each, i, None], place]
            if (gains.max(axis=1) <= goal).all():
                break
            curvatures = np.maximum(diagonal[each, i, None] + diagonal - 2 * first, _FLAT)
            j = (gains**2 / curvatures).argmax(axis=1)
            up, down = beta[each, i], beta[each, j]
            ceiling = np.where((up < 0) & (kinks[each, i] > 0), 0.0, upper[each, i])
            floor = np.where((down > 0) & (kinks[each, j] > 0), 0.0, lower[each, j])
            step = np.minimum(gains[each, j] / curvatures[each, j], np.minimum(ceiling - up, down - floor))
            beta[each, i] = np.where(step == ceiling - up, ceiling, up + step)
            beta[each, j] = np.where(step == down - floor, floor, down - step)
            gradient -= step[:, None] * (first - padded[place[each, j, None], place])
            gradient[each, i] -= step * kappa[each, i]
            gradient[each, j] += step * kappa[each, j]
        intercepts = (rises.max(axis=1) + falls.min(axis=1)) / 2
        return beta[:, :-1][is_used], intercepts * form.intercept
