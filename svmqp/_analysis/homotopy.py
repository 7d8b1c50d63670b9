"""Follow the soft margin's α as C rises, from one change of the margin set to the next.

Each row outside the working set keeps a fixed share of its limit Cᵢ, so its α is proportional to C. The
working rows stay on the margin, which is a linear system for their rates. The working set is always linearly
independent: a row that depends on it has a constant margin, so it never needs to enter. With an intercept
it is never empty: one row holds w₀ at the end of its interval. Ties go to the lowest row, one pivot at a
time, which is the least-index rule against cycling.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from svmqp._linalg.arrays import EPS, Array, Wide
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._solving.solution import Solution
from svmqp.errors import SolveError

_TIE = 1e-13


def follow(start: Solution, gram: Array, C_max: float) -> tuple[Array, Array]:
    """Knots in C, from the start's to `C_max`, and α at each. Between knots α is linear."""
    y = start.problem.y
    weights = start.problem._weights
    intercept = start.problem.intercept
    # Adding a constant to G changes nothing where Σβ = 0, and makes independent rows positive definite.
    shift = (gram.diagonal().mean() or 1.0) if intercept else 0.0
    Q = (gram + shift) * np.outer(y, y)
    lengths = np.sqrt(abs(Q.diagonal()))

    C = start.C
    alpha = start.alpha
    excess = y * start._scores - 1
    rows = start.free
    if len(rows):
        rows = rows[pivoted_cholesky(Q[np.ix_(rows, rows)]).pivots]
    elif intercept:
        rows = np.where(weights > 0, abs(excess), np.inf).argmin(axis=0, keepdims=True)
        excess -= y * y[rows] * excess[rows]
    fixed_rates = alpha / C
    fixed_rates[start.bounded] = weights[start.bounded]
    fixed_rates[rows] = 0.0
    pull = (Q @ fixed_rates).astype(Wide)
    refused = np.zeros_like(y, bool)  # rows whose wish to enter is round-off

    def fix(row: Any, rate: float) -> None:
        pull[:] += (rate - fixed_rates[row]) * Q[row]
        fixed_rates[row] = rate

    def rates_with(rows: Array, *, is_entering: bool = False) -> Any:
        """dα/dC and d(yf)/dC for these working rows. None if the last enters, and depends on the others."""
        rates = fixed_rates.copy()
        fixed_pull = pull.astype(float)
        if not len(rows):
            return rates, fixed_pull
        signs = y[rows]
        block = Q[rows]
        factor, solved, failed = dposv(block[:, rows], np.column_stack([-fixed_pull[rows], signs]))
        if is_entering and (failed or factor[-1, -1] ** 2 <= 16 * EPS * Q[rows, rows][-1]):
            return None
        if failed:
            raise SolveError("The margin system is singular to round-off. Standardise the features.")
        working, per_w0 = solved.T
        w0_rate = (signs @ working + y @ fixed_rates) / (signs @ per_w0) if intercept else 0.0
        rates[rows] = working - w0_rate * per_w0
        return rates, fixed_pull + rates[rows] @ block + w0_rate * y

    def next_event() -> tuple[Any, float]:
        """The first row that must change sides, and how far C can rise before it does."""
        noise = 8 * EPS * lengths * (lengths @ abs(rates))
        falls = (margin_rates < -noise) & (fixed_rates < weights)
        rises = (margin_rates > noise) & (fixed_rates > 0)
        room = np.divide(-excess, margin_rates, out=np.full_like(y, np.inf), where=(falls | rises) & ~refused)
        room[rows] = np.inf
        if len(rows) > intercept:
            gain = np.where(rates < 0, -rates, rates - weights)
            moving = rows[(gain > _TIE * weights)[rows]]
            room[moving] = np.where(rates < 0, alpha, C * weights - alpha)[moving] / gain[moving]
        room = room.clip(0)
        # Below 1 where α moves much faster than C, so that events close in C are still far apart in α.
        calm = weights.max() / max(abs(rates).max(), weights.max())
        row = np.argmax(room <= room.min() + _TIE * C * calm)
        return row, room[row]

    rates, margin_rates = rates_with(rows)
    knots = [C]
    alphas = [alpha]
    entered = None  # the row that the last pivot let in, and its rate before
    stalled = 0
    while stalled <= 1000 + 50 * len(y):
        row, room = next_event()
        stalled += 1
        if step := min(room, C_max - C):
            C = C_max if step < room else min(C + step, C_max)
            moved = np.clip(alpha + step * rates, 0, C * weights)
            alpha = C * fixed_rates
            alpha[rows] = moved[rows]
            excess += step * margin_rates
            if knots[-1] < C:
                stalled = 0
            knots.append(C)
            alphas.append(alpha)
        if C_max <= C:
            return np.array(knots), np.array(alphas)

        if row in rows:  # it leaves
            rate = 0.0 if rates[row] < 0 else weights[row]
            fix(row, rate)
            alpha[row] = C * rate
            if entered == (row, rate):
                refused[row] = True
            else:
                refused[:] = False
            entered = None
            rows = rows[rows != row]
            rates, margin_rates = rates_with(rows)
        else:  # it enters, if it can
            rate = fixed_rates[row]
            fix(row, 0.0)
            wider = np.append(rows, row)
            if found := rates_with(wider, is_entering=True):
                rates, margin_rates = found
                rows = wider
                entered = row, rate
                refused[:] = False
            else:
                fix(row, rate)
                refused[row] = True
    raise SolveError(
        f"The path stalls at C = {C:.6g}, where float64 cannot tell the rows on the margin apart. Centre "
        "and standardise the features, or end the path below that C."
    )
