"""A smooth loss with any penalty: proximal Newton steps, under L1 on a working set of columns (as in glmnet).

Each step's quadratic model is a box-free problem of the kernel engine's block solver, with l1 for ε.
So the zeros are exact, and the last steps converge like Newton's.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.features import Features
from svmqp._form.atoms import Softplus
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import AIM, box_of
from svmqp._methods.kernel.block import solve_block
from svmqp._methods.progress import Trend
from svmqp._process import cached_property
from svmqp._watch import Watch

_MOST_STEPS = 500
_PATIENCE = 12  # steps, to halve the violation or to lower the objective by a share that counts
_FEW_COLUMNS = 200  # up to here a working set is not worth choosing
_NEWCOMERS = 64  # the least that a working set grows by
_SPARE = 2  # newcomers for each violator
_LARGEST_SET = 8000  # its matrix and factor take 0.8 GB
_REDUCTION = 0.01  # of the violation, in one step's model. More is wasted while the model is far from true
_STALE = 0.03  # a row's curvature may be off by this share. It only slows the last steps to that rate
_LEAST_CURVATURE = 1e-12  # 1 − expit rounds to 0 on a row that is far on the wrong side
_SUFFICIENT, _MOST_HALVINGS = 0.01, 50  # Armijo's rule


def solve_smooth(
    form: RowForm, X: Matrix, ridge: float, l1: float, tol: float, watch: Watch, start: Array | None
) -> RowAnswer:
    """`start` is a w."""
    features = Features(X)
    w, w0 = np.zeros(features.width) if start is None else start.copy(), 0.0
    scores = features.times(w) if start is not None else np.zeros(len(form))
    value = _loss(form, scores) + _penalty(w, ridge, l1)
    model, trend, length = (
        _Model(features, X, form.intercept),
        Trend(_PATIENCE),
        math.sqrt(features.typical_square),
    )
    best, least = RowAnswer(np.zeros(len(form)), w=w, w0=w0), math.inf
    for _ in range(_MOST_STEPS):
        beta, curvatures = _slopes(form, scores)
        gradient, excess = features.combine(beta) - ridge * w, float(beta.sum()) * form.intercept
        violations = np.where(w == 0, np.abs(gradient) - l1, np.abs(gradient - l1 * np.sign(w)))
        # Scaling β into the ball costs the dual about this share of itself.
        size = l1 + ridge * float(np.abs(w).max()) or 1.0
        worst = max(float(violations.max()), abs(excess) * length, 0.0)
        watch.report(worst / size, tol)
        trend.spend(1)
        trend.note(worst=worst)
        if worst < least or worst > size:
            best, least = RowAnswer(beta, w=w, w0=w0), worst
        if worst <= AIM * tol * size or trend.has_stalled or watch.expired:
            break
        columns = model.choose(w, violations) if l1 and len(w) > _FEW_COLUMNS else model.columns
        is_settled = (model.is_same(curvatures) and len(w) <= _FEW_COLUMNS) or worst < math.sqrt(tol) * size
        goal = max(
            AIM * tol * size / 8, 0.0 if is_settled and model.is_whole(violations) else _REDUCTION * worst
        )
        target, step0 = model.minimum(
            curvatures, w[columns], gradient[columns], excess, ridge, l1, goal, watch
        )
        step = np.zeros(len(w))
        step[columns] = target - w[columns]
        moves = model.part.times(step[columns], step0)
        descent = (
            dot(gradient, step) + excess * step0 - l1 * float(np.abs(target).sum() - np.abs(w[columns]).sum())
        )
        for halvings in range(_MOST_HALVINGS):
            share = 0.5**halvings
            trial = w + share * step
            if not halvings:
                trial[columns] = target
            new = _loss(form, scores + share * moves) + _penalty(trial, ridge, l1)
            if new <= value - _SUFFICIENT * share * descent + 16 * EPS * value:
                break
        if new < value * (1 - 1e-4):
            trend = Trend(_PATIENCE)
        w, w0, scores, value = trial, w0 + share * step0, scores + share * moves, new
    return best


def _slopes(form: RowForm, scores: Array) -> tuple[Array, Array]:
    """Minus the first derivative of each row's loss, and the second."""
    if form.atoms:
        shares = expit(-form.side * scores)
        beta = (form.upper + form.lower) * shares
        return beta, np.abs(beta) * np.maximum(1 - shares, _LEAST_CURVATURE)
    beta = form.response(form.target - scores)
    return beta, np.divide(1.0, form.kappa, out=np.zeros(len(beta)), where=form.is_free(beta))


def _loss(form: RowForm, scores: Array) -> float:
    if form.atoms:
        return dot(form.limit, Softplus().value(-form.side * scores))
    return float(form.values(form.target - scores).sum())


def _penalty(w: Array, ridge: float, l1: float) -> float:
    return l1 * float(np.abs(w).sum()) + ridge * dot(w, w) / 2


class _Model:
    """The loss's Hessian on the working set, which is updated where few curvatures have changed."""

    def __init__(self, features: Features, X: Matrix, intercept: bool) -> None:
        self._X, self._intercept, self.part, self.columns = X, intercept, features, np.arange(features.width)
        self._normal: Array | None = None
        self._curvatures = np.zeros(features.count)

    def choose(self, w: Array, violations: Array) -> Array:
        """The columns in use, and the worst violators. It stays as it is while that is nearly so."""
        used, is_wanted = np.flatnonzero(w), (w == 0) & (violations > 0)
        if len(self.columns) < len(w) and np.count_nonzero(is_wanted) == np.count_nonzero(
            is_wanted[self.columns]
        ):
            return self.columns
        # Columns that are near to violating come too, or each would cost a step of its own later.
        count = min(max(_NEWCOMERS, len(used) // 2), _SPARE * int(np.count_nonzero(is_wanted)) + _NEWCOMERS)
        count = min(count, max(_LARGEST_SET - len(used), 1), len(w) - 1)
        columns = np.union1d(used, np.argpartition(np.where(w == 0, -violations, np.inf), count)[:count])
        if not np.array_equal(columns, self.columns):
            self.columns, self.part, self._normal = columns, Features(self._taken(columns)), None
        return self.columns

    @cached_property
    def _by_column(self) -> Matrix:
        return self._X.tocsc() if sp.issparse(self._X) else self._X

    def _taken(self, columns: Array) -> Matrix:
        part = self._by_column[:, columns]
        return part.tocsr() if sp.issparse(part) else part

    def is_whole(self, violations: Array) -> bool:
        return np.count_nonzero(violations > 0) == np.count_nonzero(violations[self.columns] > 0)

    def is_same(self, curvatures: Array) -> bool:
        return np.array_equal(curvatures, self._curvatures)

    def minimum(
        self,
        curvatures: Array,
        w: Array,
        gradient: Array,
        excess: float,
        ridge: float,
        l1: float,
        goal: float,
        watch: Watch,
    ) -> tuple[Array, float]:
        """The working set's weights at the model's minimum, and the step in w₀."""
        count, normal = len(w), self._updated(curvatures)
        total, means = normal[count, count] * self._intercept, np.zeros(count)
        if total > 0:  # centring the columns takes w₀ out
            means = normal[count, :count] / total
            gradient = gradient - excess * means
        lower = normal[:count, :count]
        matrix = np.where(np.tri(count, dtype=bool), lower, lower.T) - total * np.outer(means, means)
        # Where no row is curved, as beyond Huber's corner, the model must still have a minimum.
        damping = np.maximum(EPS * 16 * normal.diagonal()[:count], 0.0) + (total == 0 and self._intercept)
        matrix[np.diag_indices(count)] += np.where(matrix.diagonal() > 0, damping, 1.0)
        box, target = box_of(RowForm.of_terms(Terms.of(w, -np.inf, np.inf, ridge, l1))), w.copy()
        solve_block(matrix, box, target, gradient.copy(), goal, Cholesky(count), watch)
        return target, (excess / total if total > 0 else excess / len(curvatures)) - dot(means, target - w)

    def _updated(self, curvatures: Array) -> Array:
        rows, changed = (
            np.flatnonzero(curvatures),
            np.flatnonzero(np.abs(curvatures - self._curvatures) > _STALE * curvatures),
        )
        if self._normal is None or 2 * len(changed) > len(rows):
            self._normal = self.part.normal_matrix()
            self.part.add_normal_matrix(rows, curvatures[rows], self._normal)
            self._curvatures = curvatures
        elif len(changed):
            self.part.add_normal_matrix(changed, (curvatures - self._curvatures)[changed], self._normal)
            self._curvatures[changed] = curvatures[changed]
        return self._normal
