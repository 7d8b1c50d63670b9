"""A smooth loss with any penalty: proximal Newton steps, under L1 on a working set of columns (as in glmnet).

Under L1 each step's quadratic model is a box-free problem of the kernel engine's block solver, with l1 for
ε. So the zeros are exact, and the last steps converge like Newton's.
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
from svmqp._methods.kernel.working_set import worst_rows
from svmqp._methods.linear.newton_system import NewtonSystem
from svmqp._methods.linear.normal_matrix import NormalMatrix
from svmqp._methods.progress import Trend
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
    features, trend = Features(X), Trend(_PATIENCE)
    w, w0 = np.zeros(features.width) if start is None else start, 0.0
    scores, columns, normal = features.times(w), np.arange(len(w)), NormalMatrix(features, _STALE)
    value, has_working_set = _objective(form, scores, w, ridge, l1), l1 and len(w) > _FEW_COLUMNS
    by_column = X.tocsc() if has_working_set and sp.issparse(X) else X
    system = (
        None
        if l1 or ridge != 1
        else NewtonSystem(features, form.intercept, watch, np.append(np.ones(len(w)), 0.0))
    )
    for _ in range(_MOST_STEPS):
        beta, curvatures = _slopes(form, scores)
        gradient, excess = features.combine(beta) - ridge * w, beta.sum() * form.intercept
        violations = np.where(w == 0, np.abs(gradient) - l1, np.abs(gradient - l1 * np.sign(w)))
        # Scaling β into the ball costs the dual about this share of itself.
        size = l1 + ridge * np.abs(w).max() or 1.0
        worst = max(violations.max(), abs(excess) * math.sqrt(features.typical_square))
        if system:  # with no corner, the gap is of second order
            size, worst = value, dot(gradient, gradient) + excess**2 * features.typical_square
        watch.report(worst / size, tol)
        trend.spend(1)
        trend.note(worst=worst)
        if worst <= AIM * tol * size or trend.has_stalled or watch.expired:
            break
        if system:
            step = system.solve(curvatures, np.append(gradient, excess))
            step, step0 = step[:-1], step[-1]
            moves = features.times(step, step0)
        else:
            is_whole = not (np.delete(violations, columns) > 0).any()
            if has_working_set and not (is_whole and len(columns) < len(w)):
                part = by_column[:, columns := _working_set(w, violations)]
                normal = NormalMatrix(Features(part.tocsr() if sp.issparse(part) else part), _STALE)
            is_settled = worst < math.sqrt(tol) * size or np.array_equal(curvatures, normal.curvatures)
            goal = max(AIM * tol * size / 8, 0.0 if is_settled and is_whole else _REDUCTION * worst)

            matrix, means, total = _hessian(normal.at(curvatures), len(columns), form.intercept)
            target, box = w[columns], box_of(RowForm.of_terms(Terms.of(means, -np.inf, np.inf, ridge, l1)))
            solve_block(
                matrix, box, target, gradient[columns] - excess * means, goal, Cholesky(len(columns)), watch
            )
            step = np.zeros(len(w))
            step[columns] = target - w[columns]
            step0 = excess / (total or len(form)) - dot(means, step[columns])
            moves = normal.features.times(step[columns], step0)
        descent = dot(gradient, step) + excess * step0 - l1 * (np.abs(w + step).sum() - np.abs(w).sum())
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            new = _objective(form, scores + share * moves, w + share * step, ridge, l1)
            if new <= value - _SUFFICIENT * share * descent + 16 * EPS * value:
                break
        if new < value * (1 - 1e-4):
            trend = Trend(_PATIENCE)
        w, w0, scores, value = w + share * step, w0 + share * step0, scores + share * moves, new
    return RowAnswer(_slopes(form, scores)[0], w, w0)


def _slopes(form: RowForm, scores: Array) -> tuple[Array, Array]:
    """Minus the first derivative of each row's loss, and the second."""
    if form.atoms:
        shares = expit(-form.side * scores)
        beta = (form.upper + form.lower) * shares
        return beta, np.abs(beta) * np.maximum(1 - shares, _LEAST_CURVATURE)
    beta = form.response(form.target - scores)
    return beta, np.divide(1.0, form.kappa, out=np.zeros(len(beta)), where=form.is_free(beta))


def _objective(form: RowForm, scores: Array, w: Array, ridge: float, l1: float) -> float:
    losses = (
        form.limit * Softplus().value(-form.side * scores)
        if form.atoms
        else form.values(form.target - scores)
    )
    return losses.sum() + l1 * np.abs(w).sum() + ridge * dot(w, w) / 2


def _working_set(w: Array, violations: Array) -> Array:
    """The columns in use and the worst violators. Near misses come too, or each would cost a step later."""
    used, wanted = np.flatnonzero(w), np.sum((w == 0) & (violations > 0))
    count = min(
        max(_NEWCOMERS, len(used) // 2), _SPARE * wanted + _NEWCOMERS, max(_LARGEST_SET - len(used), 1)
    )
    return np.union1d(used, worst_rows(np.flatnonzero(w == 0), violations, count))


def _hessian(normal: Array, count: int, intercept: int) -> tuple[Array, Array, float]:
    """With the columns centred, which takes w₀ out; their means; and the curvature along w₀."""
    lower, total = normal[:count, :count], normal[count, count] * intercept
    means = normal[count, :count] / total if total > 0 else np.zeros(count)
    matrix = np.where(np.tri(count, dtype=bool), lower, lower.T)
    matrix -= np.outer(total * means, means)
    # Where no row is curved, as beyond Huber's corner, the model must still have a minimum.
    damping = 1.0 if intercept and not total else 16 * EPS * lower.diagonal()
    matrix[np.diag_indices(count)] += np.where(matrix.diagonal() > 0, damping, 1.0)
    return matrix, means, total
