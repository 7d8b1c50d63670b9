"""Follow the soft margin's α as C rises, from one change of the margin set to the next.

Each row outside the working set keeps a fixed share of its limit Cᵢ, so its α is proportional to C. The
working rows stay on the margin, which is a linear system for their rates. The working set is always linearly
independent: a row that depends on it has a constant margin, so it never needs to enter. With an intercept
it is never empty: one row holds w₀ at the end of its interval. Ties go to the lowest row, one pivot at a
time, which is the least-index rule against cycling.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv

from svmqp._linalg.arrays import EPS, Array, Wide
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._solving.solution import Solution
from svmqp.errors import SolveError

_TIE = 1e-13


def follow(start: Solution, gram: Array, C_max: float) -> tuple[Array, Array]:
    """Knots in C, from the start's to `C_max`, and α at each. Between knots α is linear."""
    tracker = _Tracker(start, gram)
    knots, alphas = [tracker.C], [tracker.alpha]
    stalled = 0
    while C_max > tracker.C:
        C, before = tracker.C, tracker.alpha
        tracker.advance(C_max)
        if tracker.alpha is not before:
            knots.append(tracker.C)
            alphas.append(tracker.alpha)
        stalled = stalled + 1 if C == tracker.C else 0
        if stalled > 1000 + 50 * len(gram):
            raise SolveError(
                f"The path stalls at C = {tracker.C:.6g}, where float64 cannot tell the rows on the margin "
                "apart. Centre and standardise the features, or end the path below that C."
            )
    return np.array(knots), np.array(alphas)


class _Tracker:
    def __init__(self, start: Solution, gram: Array) -> None:
        problem = start.problem
        self.y, self.weights, self.intercept = problem.y, problem._weights, problem.intercept
        self.C, self.alpha = start.C, start.alpha
        # Adding a constant to G changes nothing where Σβ = 0, and makes independent rows positive definite.
        shift = (gram.diagonal().mean() or 1.0) if self.intercept else 0.0
        self.Q = (gram + shift) * np.outer(self.y, self.y)
        self.lengths = np.sqrt(np.abs(self.Q.diagonal()))
        self.excess = self.y * start._scores - 1
        self.rows = self._first_rows(start)
        self.fixed_rates = self.alpha / self.C
        self.fixed_rates[start.bounded] = self.weights[start.bounded]
        self.fixed_rates[self.rows] = 0.0
        self.pull = (self.Q @ self.fixed_rates).astype(Wide)
        self.refused = np.zeros(len(self.y), bool)  # rows whose wish to enter is round-off
        self.entered, self.entered_from = -1, 0.0
        self._set_rates(self.rows)

    def _first_rows(self, start: Solution) -> Array:
        if len(start.free):
            return start.free[pivoted_cholesky(self.Q[np.ix_(start.free, start.free)]).pivots]
        if not self.intercept:
            return start.free
        row = np.argmin(np.where(self.weights > 0, np.abs(self.excess), np.inf))
        self.excess = self.excess - self.y * self.y[row] * self.excess[row]
        return np.array([row])

    def advance(self, C_max: float) -> None:
        """Go to the next event, and let its row enter or leave."""
        room = self._room()
        row = int(np.argmax(room <= room.min() + _TIE * self.C * self._calm))
        step = min(room[row], C_max - self.C)
        if step > 0:
            self.C = C_max if step < room[row] else min(self.C + step, C_max)
            moved = np.clip(
                self.alpha[self.rows] + step * self.rates[self.rows], 0, self.C * self.weights[self.rows]
            )
            self.alpha = self.C * self.fixed_rates
            self.alpha[self.rows] = moved
            self.excess += step * self.margin_rates
        if C_max > self.C:
            self._leave(row) if row in self.rows else self._enter(row)

    @property
    def _calm(self) -> float:
        """Below 1 where α moves much faster than C, so that events close in C are still far apart in α."""
        return self.weights.max() / max(np.abs(self.rates).max(), self.weights.max())

    def _room(self) -> Array:
        """How far C can rise before each row must change sides."""
        rows, speed = self.rows, self.margin_rates
        noise = 8 * EPS * self.lengths * (self.lengths @ np.abs(self.rates))
        falls = (speed < -noise) & (self.fixed_rates < self.weights)
        rises = (speed > noise) & (self.fixed_rates > 0)
        room = np.divide(
            -self.excess, speed, out=np.full(len(speed), np.inf), where=(falls | rises) & ~self.refused
        )
        room[rows] = np.inf
        if len(rows) > self.intercept:
            rates, weights, alpha = self.rates[rows], self.weights[rows], self.alpha[rows]
            gain = np.where(rates < 0, -rates, rates - weights)
            distance = np.where(rates < 0, alpha, self.C * weights - alpha)
            moves = gain > _TIE * weights
            room[rows[moves]] = distance[moves] / gain[moves]
        return np.maximum(room, 0.0)

    def _enter(self, row: int) -> None:
        rate = self.fixed_rates[row]
        self._fix(row, 0.0)
        if self._set_rates(np.append(self.rows, row)):
            self.entered, self.entered_from = row, rate
            self.refused[:] = False
        else:
            self._fix(row, rate)
            self.refused[row] = True

    def _leave(self, row: int) -> None:
        rate = 0.0 if self.rates[row] < 0 else self.weights[row]
        self._fix(row, rate)
        self.alpha[row] = self.C * rate
        if row == self.entered and rate == self.entered_from:
            self.refused[row] = True
        else:
            self.refused[:] = False
        self.entered = -1
        self._set_rates(self.rows[self.rows != row])

    def _fix(self, row: int, rate: float) -> None:
        if rate != self.fixed_rates[row]:
            self.pull += (rate - self.fixed_rates[row]) * self.Q[row]
            self.fixed_rates[row] = rate

    def _set_rates(self, rows: Array) -> bool:
        """Take these working rows and find dα/dC and d(yf)/dC. False if the last depends on the others."""
        pull, signs, block = self.pull.astype(float), self.y[rows], self.Q[rows]
        working, w0_rate = np.zeros(0), 0.0
        if len(rows):
            factor, solved, failed = dposv(block[:, rows], np.column_stack([-pull[rows], signs]))
            is_entering = len(rows) > len(self.rows)
            if failed or (is_entering and factor[-1, -1] ** 2 <= 16 * EPS * self.Q[rows[-1], rows[-1]]):
                if is_entering:
                    return False
                raise SolveError("The margin system is singular to round-off. Standardise the features.")
            working = solved[:, 0]
            if self.intercept:
                w0_rate = (signs @ working + self.y @ self.fixed_rates) / (signs @ solved[:, 1])
                working = working - w0_rate * solved[:, 1]
        self.rows, self.rates = rows, self.fixed_rates.copy()
        self.rates[rows] = working
        self.margin_rates = pull + working @ block + w0_rate * self.y
        return True
