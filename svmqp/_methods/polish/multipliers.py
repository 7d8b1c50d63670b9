"""The method of multipliers, with Newton steps inside, for terms that are dense rows.

It minimises ½ Σ ridgeₖθₖ² + costsᵀθ + Σⱼ hⱼ(targetⱼ − aⱼᵀθ).
Each round adds a proximal term on β. That copes with ties and redundant rows, leaves β exactly on its
bounds, and, with residuals taken in extended precision, refines to the last digit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Wide
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

_STIFFNESS = [1e1, 1e2, 1e3, 1e4, 1e5, *[1e6] * 5, *[1e8] * 5, *[1e10] * 5]
_NEWTON_STEPS = 200
# A descent this far below a round's first is mostly round-off, around which Newton's method would circle.
_FAINT, _FAINT_STEPS = 1e-16, 5
_WORK_LIMIT = 2e12  # in floating-point operations, so that the answer does not depend on the clock
_PATIENCE, _LEAST_PATIENCE = 2e11, 30  # the work, and the Newton steps, allowed for halving the descent


@dataclass(frozen=True, eq=False)
class Dense:
    """The first `samples` rows set the scale of the others."""

    matrix: Array
    terms: Terms
    ridge: Array
    costs: Array
    samples: int


def minimise(problem: Dense, theta: Array, beta: Array, watch: Watch) -> tuple[Array, Array]:
    """θ and β, from a start near them."""
    A, rows, ridge, samples = problem.matrix, problem.terms, problem.ridge, problem.samples
    wide, magnitudes = A.astype(Wide), np.abs(A)
    column_sizes = magnitudes[:samples].max(axis=0)
    column_sizes = np.where(column_sizes > 0, column_sizes, magnitudes.max(axis=0))
    column_sizes = np.where(column_sizes > 0, column_sizes, 1.0)
    row_sizes = (magnitudes / column_sizes).max(axis=1)
    row_sizes = np.where(row_sizes > 0, row_sizes, 1.0)
    score_size = _score_size(problem, theta, beta)
    fallback = min(float(rows.limit[:samples].max()), score_size / float(column_sizes.max()) ** 2)
    step_work = A.size * (A.shape[1] + 200.0)
    patience, taken, unsolved = max(_PATIENCE / step_work, _LEAST_PATIENCE), 0, 0
    for stiffness in _STIFFNESS:
        beta_size = max(float(np.abs(beta[:samples]).max()), 1e-6 * fallback)
        unit = beta_size / score_size
        residuals = rows.target - wide @ theta
        noise = EPS * (magnitudes @ np.abs(theta) + np.abs(rows.target))
        step_problem = _Round(A, rows, beta, residuals, noise, stiffness * unit / row_sizes**2)
        gradient = (ridge * theta + problem.costs - step_problem.start.astype(Wide) @ wide).astype(float)
        damping = 1e-14 * unit * column_sizes**2
        trend = Trend(patience)
        step, new_beta, steps = step_problem.solve(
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
    for bound in (rows.lower, rows.upper, np.zeros(len(beta))):
        on_bound = np.abs(beta - bound) * row_sizes <= 16 * EPS * beta_size
        on_bound &= ~np.asarray(rows.logistic)  # such a β may be tiny, but is never on a bound
        beta = np.where(on_bound & (np.abs(beta - bound) < 1e-6 * (rows.upper - rows.lower)), bound, beta)
    return _on_simple_bounds(problem, theta, beta, column_sizes), beta


def _score_size(problem: Dense, theta: Array, beta: Array) -> float:
    """The spread of the targets, or where they are all 0, the size of the scores."""
    terms, matrix = problem.terms.take(slice(problem.samples)), problem.matrix[: problem.samples]
    targets = terms.target[terms.lower < terms.upper]
    if np.any(terms.logistic):
        return 2.0
    if targets.any():
        return float(np.ptp(targets) or np.abs(targets).max())
    # No less than one multiplier's own effect, so that a start at w = 0 has a scale too.
    least = float((np.abs(beta[: problem.samples]) * (matrix**2 @ problem.ridge)).max())
    return max(float((np.abs(matrix) @ np.abs(theta)).max()), least) or 1.0


def _on_simple_bounds(problem: Dense, theta: Array, beta: Array, column_sizes: Array) -> Array:
    """Make exact each tight row on a single unknown: a lasso's zeros, and a user's signs and bounds."""
    matrix, rows = problem.matrix, problem.terms
    is_kink = ~rows.is_curved & (rows.epsilon == 0) & (rows.lower < rows.upper)
    single = np.flatnonzero((np.count_nonzero(matrix, axis=1) == 1) & is_kink)
    single = single[single >= problem.samples]
    columns = np.argmax(matrix[single] != 0, axis=1)
    values = rows.target[single] / matrix[single, columns] + 0.0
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
        self, matrix: Array, rows: Terms, beta: Array, residuals: Array, noise: Array, sigma: Array
    ) -> None:
        self.matrix, self.rows, self.start = matrix, rows, beta.copy()
        self.weights = 1 / (rows.kappa + 1 / sigma)
        # A residual that float64 cannot remove would otherwise push β along for ever.
        self.above, self.below = (
            np.where(np.abs(offset) > noise, offset, 0).astype(float)
            for offset in (residuals - rows.kappa * beta + sign * rows.epsilon for sign in (-1, 1))
        )
        self.smooth = np.flatnonzero(np.broadcast_to(rows.logistic, len(rows)))
        self.logistic, self.residuals = rows.take(self.smooth), residuals[self.smooth].astype(float)
        self.start[self.smooth] = self.logistic.response(self.residuals)

    def beta(self, moved: Array) -> Array:
        up = self.start + self.weights * (self.above - moved)
        down = self.start + self.weights * (self.below - moved)
        beta = np.clip(np.maximum(up, 0) + np.minimum(down, 0), self.rows.lower, self.rows.upper)
        if len(self.smooth):
            beta[self.smooth] = self.logistic.response(self.residuals - moved[self.smooth])
        return beta

    def curvatures(self, beta: Array) -> Array:
        rows = self.rows
        is_free = (beta > rows.lower) & (beta < rows.upper) & ((beta != 0) | (rows.epsilon == 0))
        curvatures = np.where(is_free, self.weights, 0.0)
        alpha, costs = np.abs(beta[self.smooth]), self.logistic.limit
        curvatures[self.smooth] = alpha * (1 - alpha / np.where(costs > 0, costs, 1.0))
        return curvatures

    def solve(
        self, gradient: Array, noise: Array, ridge: Array, damping: Array, trend: Trend, watch: Watch
    ) -> tuple[Array, Array, int]:
        A = self.matrix
        step, moved = np.zeros(A.shape[1]), np.zeros(len(A))
        beta, first_descent, faint = self.beta(moved), None, 0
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
            faint += descent < _FAINT * first_descent
            is_done = faint > _FAINT_STEPS or not descent > 1e-24 * first_descent
            if is_done or watch.expired or trend.has_stalled:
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
