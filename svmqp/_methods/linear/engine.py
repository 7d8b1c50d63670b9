"""The linear engine: one standard loss for each row of explicit features, and an unpenalised intercept."""

from __future__ import annotations

from itertools import pairwise, starmap

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.form import Candidate, Regulariser
from svmqp._form.rows import RowAnswer, RowAnswers, RowForm
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix
from svmqp._methods.kernel.engine import solve_kernel
from svmqp._methods.linear.coordinate import solve_by_coordinates
from svmqp._methods.linear.proximal import solve_proximal
from svmqp._methods.linear.proximal_newton import solve_smooth
from svmqp._optimality.repair import balanced
from svmqp._watch import Watch
from svmqp.kernels import Linear

_RIDGE = Regulariser()
_WIDE = 500  # columns from which a Newton system costs more than many passes over sparse rows
_FEW_ROWS = 8000  # up to here, data with more columns than rows is best finished through its Gram matrix
_VERY_FEW_ROWS = 300  # up to here any data is, as the active set leaves exact zeros even where rows tie
_FAR_OFF = 16.0  # a column's mean, in units of its spread


def solve_linear(
    form: RowForm,
    features: Matrix,
    *,
    tol: float,
    watch: Watch,
    start: Candidate | None = None,
    regulariser: Regulariser = _RIDGE,
) -> Candidate:
    """Solve until the relative gap is below `tol`, round-off prevails, or time runs out."""
    centre = _centre(features) if form.intercept else None
    matrix = features if centre is None else features - centre
    if form.atoms or not regulariser.is_ridge:
        beta, w, w0 = solve_smooth(form, matrix, *regulariser, tol, watch, start.w if start else None)
    else:
        beta, w, w0 = _solve(
            form, Features(matrix), tol, watch, start.beta if start else None, _VERY_FEW_ROWS
        )
    w0 = w0 if centre is None else w0 - centre @ w
    return Candidate(balanced(form, beta), w, np.full(int(form.intercept), w0))


class LinearEngine:
    """It stands in for `kernel.small.SmallEngine`, where there is no intercept."""

    def __init__(self, matrix: Matrix, watch: Watch) -> None:
        self._features, self._watch = Features(matrix), watch

    def solve(self, form: RowForm, points: Array, ends: Array, start: Array, tol: float) -> RowAnswers:
        answers, whole = [], self._features
        for own in starmap(slice, pairwise(ends)):
            features = whole if len(points[own]) == whole.count else Features(whole.whole[points[own]])
            beta = np.clip(start[own], form.lower[own], form.upper[own]) if start[own].any() else None
            answers.append(_solve(form.take(own), features, tol, self._watch, beta))
        betas, ws, _ = zip(*answers, strict=True)
        return RowAnswers(np.concatenate(betas), np.zeros((len(ws), 2)), ws)


def _solve(
    form: RowForm, features: Features, tol: float, watch: Watch, start: Array | None, few: int = 0
) -> RowAnswer:
    if features.width > _WIDE and not features.flat.is_dense:
        answer, is_solved = solve_by_coordinates(form, features, tol, watch, start)
        if is_solved or watch.expired:
            return answer
        start = balanced(form, answer.beta)
    if features.count <= max(min(features.width, _FEW_ROWS), few):
        start = solve_kernel(
            form, Gram(Linear(), features.whole), tol=tol, watch=watch, cache_mb=None, start=start
        )
    return solve_proximal(form, features, tol, watch, start)


def _centre(features: Matrix) -> Array | None:
    """A point to subtract from dense rows that are far from the origin, as timestamps are."""
    if not isinstance(features, np.ndarray):
        return None
    sample = features[:: 1 + len(features) // 256]
    centre = sample.mean(axis=0)
    return centre if (np.abs(centre) > _FAR_OFF * np.maximum(sample.std(axis=0), 1.0)).any() else None
