"""The method of multipliers, with Newton steps inside, for a ridge term plus rows of the standard form.

It minimises ½ Σ ridgeₖθₖ² + Σⱼ max over βⱼ in its range of βⱼ(targetⱼ − aⱼᵀθ) − εⱼ|βⱼ| − κⱼβⱼ²/2.
Each round adds a proximal term on β. That copes with ties and redundant rows, leaves β exactly on its
bounds, and, with residuals taken in extended precision, refines to the last digit.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._arrays import EPS, Array, Wide
from svmqp._optimality.progress import Trend
from svmqp._optimality.standard_form import StandardForm
from svmqp._watch import Watch

_STIFFNESS = [1e1, 1e2, 1e3, 1e4, 1e5, *[1e6] * 5, *[1e8] * 5, *[1e10] * 5]
_NEWTON_STEPS = 200
_WORK_LIMIT = 2e12  # in floating-point operations, so that the answer does not depend on the clock
_PATIENCE, _LEAST_PATIENCE = 2e11, 30  # the work, and the Newton steps, allowed for halving the descent


@dataclass(frozen=True, eq=False)
class Rows:
    matrix: Array
    target: Array
    lower: Array
    upper: Array
    beta: Array
    kappa: Array
    epsilon: Array

    @classmethod
    def of(
        cls,
        matrix: Array,
        target: Any,
        lower: Any,
        upper: Any,
        beta: Array,
        kappa: Any = 0.0,
        epsilon: Any = 0.0,
    ) -> Rows:
        values = target, lower, upper, np.clip(beta, lower, upper), kappa, epsilon
        return cls(matrix, *(np.broadcast_to(value, len(matrix)).astype(float) for value in values))

    @classmethod
    def stack(cls, blocks: list[Rows]) -> Rows:
        return cls(*(np.concatenate([getattr(rows, field.name) for rows in blocks]) for field in fields(cls)))


def minimise(
    rows: Rows, ridge: Array, theta: Array, samples: int, logistic: StandardForm | None, watch: Watch
) -> tuple[Array, Array]:
    """θ and β, from a start near them. The first `samples` rows set the scale, and may be logistic."""
    A, beta = rows.matrix, rows.beta
    wide, magnitudes = A.astype(Wide), np.abs(A)
    column_sizes = magnitudes[:samples].max(axis=0)
    column_sizes = np.where(column_sizes > 0, column_sizes, 1.0)
    row_sizes = (magnitudes / column_sizes).max(axis=1)
    row_sizes = np.where(row_sizes > 0, row_sizes, 1.0)
    score_size = float(np.ptp(rows.target[:samples]) or np.abs(rows.target[:samples]).max()) or 1.0
    ranges = np.maximum(rows.upper, -rows.lower)[:samples]
    fallback = min(float(ranges.max()), score_size / float(column_sizes.max()) ** 2)
    step_work = A.size * (A.shape[1] + 200.0)
    patience, taken, unsolved = max(_PATIENCE / step_work, _LEAST_PATIENCE), 0, 0
    for stiffness in _STIFFNESS:
        beta_size = max(float(np.abs(beta[:samples]).max()), 1e-6 * fallback)
        unit = beta_size / score_size
        residuals = rows.target - wide @ theta
        noise = EPS * (magnitudes @ np.abs(theta) + np.abs(rows.target))
        problem = _Round(rows, beta, residuals, noise, stiffness * unit / row_sizes**2, logistic)
        gradient = (ridge * theta - problem.start.astype(Wide) @ wide).astype(float)
        damping = 1e-14 * unit * column_sizes**2
        trend = Trend(patience)
        step, new_beta, steps = problem.solve(
            gradient, 4 * EPS * np.abs(beta) @ magnitudes, ridge, damping, trend, watch
        )
        if not (np.isfinite(step).all() and np.isfinite(new_beta).all()):
            break
        is_still = (
            np.abs(A @ step) <= 4 * noise + EPS * (np.abs(theta) * column_sizes).max() * row_sizes
        ).all()
        is_still &= (np.abs(new_beta - beta) * row_sizes <= 1e-13 * beta_size).all()
        theta, beta = theta + step, new_beta
        # A stiffer round is harder, so after two that Newton's method could not finish, none will be.
        taken, unsolved = taken + steps, unsolved + 1 if steps == _NEWTON_STEPS else 0
        if is_still or watch.expired or trend.has_stalled or unsolved > 1 or taken * step_work > _WORK_LIMIT:
            break
    first = samples if logistic else 0  # a logistic β may be tiny, but is never on a bound
    for bound in (rows.lower, rows.upper, np.zeros(len(beta))):
        on_bound = np.abs(beta - bound) * row_sizes <= 16 * EPS * beta_size
        on_bound[:first] = False
        beta = np.where(on_bound & (np.abs(beta - bound) < 1e-6 * (rows.upper - rows.lower)), bound, beta)
    return _on_simple_bounds(rows, theta, beta, column_sizes, samples), beta


def _on_simple_bounds(rows: Rows, theta: Array, beta: Array, column_sizes: Array, samples: int) -> Array:
    """Make exact each tight row on a single unknown: a lasso's zeros, and a user's signs and bounds."""
    single = np.flatnonzero((np.count_nonzero(rows.matrix, axis=1) == 1) & (rows.kappa == 0))
    single = single[single >= samples]
    columns = np.argmax(rows.matrix[single] != 0, axis=1)
    values = rows.target[single] / rows.matrix[single, columns] + 0.0
    distance = np.abs(theta[columns] - values) * column_sizes[columns]
    size = (np.abs(theta) * column_sizes).max(initial=0.0)
    is_free = (beta[single] > rows.lower[single]) & (beta[single] < rows.upper[single])
    tight = is_free | (distance <= 16 * EPS * size)
    theta = theta.copy()
    theta[columns[tight]] = values[tight]
    return theta


class _Round:
    """One proximal problem, in the step from the current θ: smooth, convex and piecewise quadratic."""

    def __init__(
        self,
        rows: Rows,
        beta: Array,
        residuals: Array,
        noise: Array,
        sigma: Array,
        logistic: StandardForm | None,
    ) -> None:
        self.rows, self.start, self.logistic = rows, beta.copy(), logistic
        self.weights = 1 / (rows.kappa + 1 / sigma)
        # A residual that float64 cannot remove would otherwise push β along for ever.
        self.above, self.below = (
            np.where(np.abs(offset) > noise, offset, 0).astype(float)
            for offset in (residuals - rows.kappa * beta + sign * rows.epsilon for sign in (-1, 1))
        )
        if logistic:
            self.scores = (rows.target - residuals)[: len(logistic.y)].astype(float)
            self.start[: len(logistic.y)] = logistic.response(self.scores)

    def beta(self, moved: Array) -> Array:
        up = self.start + self.weights * (self.above - moved)
        down = self.start + self.weights * (self.below - moved)
        beta = np.clip(np.maximum(up, 0) + np.minimum(down, 0), self.rows.lower, self.rows.upper)
        if self.logistic:
            beta[: len(self.scores)] = self.logistic.response(self.scores + moved[: len(self.scores)])
        return beta

    def curvatures(self, beta: Array) -> Array:
        rows = self.rows
        is_free = (beta > rows.lower) & (beta < rows.upper) & ((beta != 0) | (rows.epsilon == 0))
        curvatures = np.where(is_free, self.weights, 0.0)
        if self.logistic:
            alpha, costs = np.abs(beta[: len(self.scores)]), self.logistic.upper - self.logistic.lower
            curvatures[: len(alpha)] = alpha * (1 - alpha / np.where(costs > 0, costs, 1.0))
        return curvatures

    def solve(
        self, gradient: Array, noise: Array, ridge: Array, damping: Array, trend: Trend, watch: Watch
    ) -> tuple[Array, Array, int]:
        A = self.rows.matrix
        step, moved = np.zeros(A.shape[1]), np.zeros(len(A))
        beta, first_descent = self.beta(moved), None
        for count in range(1, _NEWTON_STEPS + 1):
            curvatures = self.curvatures(beta)
            smooth = gradient + ridge * step
            slope = smooth - (beta - self.start) @ A
            if count > 1 and (np.abs(slope) <= noise + 4 * EPS * np.abs(beta - self.start) @ np.abs(A)).all():
                break
            direction = -_solve_normal(A, curvatures, ridge, damping, slope)
            descent = -float(slope @ direction)
            first_descent = first_descent or descent
            trend.spend(1)
            trend.note(descent=descent)
            if not descent > 1e-24 * first_descent or watch.expired or trend.has_stalled:
                break
            along = A @ direction
            length = self._line_search(
                moved, along, float(smooth @ direction), float(ridge @ direction**2), descent
            )
            step, moved = step + length * direction, moved + length * along
            beta = self.beta(moved)
            settled = np.allclose(self.curvatures(beta), curvatures, rtol=1e-3, atol=0)
            if length == 0 or (settled and abs(length - 1) < 0.5):
                break
        return step, beta, count

    def _line_search(
        self, moved: Array, along: Array, slope: float, curvature: float, descent: float
    ) -> float:
        from scipy.optimize import brentq

        def derivative(length: float) -> float:
            return slope + length * curvature - (self.beta(moved + length * along) - self.start) @ along

        low, high = 0.0, 1.0
        at_high = derivative(high)
        if abs(at_high) <= 1e-6 * descent:
            return 1.0
        if not derivative(low) < 0:
            return 0.0
        while at_high < 0 and high < 1e6:
            low, high = high, 4 * high
            at_high = derivative(high)
        if not at_high > 0:
            return 1.0
        return brentq(derivative, low, high, xtol=1e-300, rtol=1e-14, maxiter=200, disp=False)


def _solve_normal(A: Array, curvatures: Array, ridge: Array, damping: Array, right: Array) -> Array:
    """Solve (diag(ridge) + AᵀWA)x = right, damped just enough to be definite."""
    active = np.flatnonzero(curvatures)
    root = A[active] * np.sqrt(curvatures[active, None])
    hessian = root.T @ root
    diagonal = np.diagonal(hessian) + np.where(ridge > 0, ridge, damping)
    for extra in (1e-14, 1e-11, 1e-8, 1e-4):
        np.fill_diagonal(hessian, diagonal * (1 + extra))
        factor, failed = scipy.linalg.lapack.dpotrf(hessian)
        if not failed:
            return scipy.linalg.cho_solve((factor, False), right, check_finite=False)
    return np.zeros(len(right))
