"""The linear engine: ridge with any standard loss over explicit features, and an unpenalised intercept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix
from svmqp._methods.entropy import solve_entropy
from svmqp._methods.kernel.engine import solve_kernel
from svmqp._methods.linear.coordinate import solve_by_coordinates
from svmqp._methods.linear.feature_space import FeatureSpace
from svmqp._methods.linear.lasso import solve_lasso
from svmqp._methods.linear.proximal import solve_proximal
from svmqp._optimality.repair import balanced, without_remainder
from svmqp._watch import Watch
from svmqp.kernels import Linear

_WIDE = 500  # columns from which a Newton system costs more than many passes over sparse rows
_FEW_ROWS = 8000  # up to here, data with more columns than rows is best finished through its Gram matrix
_VERY_FEW_ROWS = 300  # up to here, any data is
_FAR_OFF = 16.0  # a column's mean, in units of its spread


def solve_linear(
    form: RowForm, features: Matrix, *, tol: float, watch: Watch, start: Array | None = None
) -> RowAnswer:
    """Solve until the relative gap is below `tol`, round-off prevails, or time runs out."""
    return _centred(form, features, lambda matrix: _solve(form, matrix, tol, watch, start))


def solve_sparse(
    form: RowForm, features: Matrix, ridge: float, l1: float, *, tol: float, watch: Watch, start: Array | None
) -> RowAnswer:
    """The same for a smooth loss under an L1 penalty, where `start` is a w."""
    return _centred(
        form, features, lambda X: solve_lasso(form, X, ridge, l1, tol=tol, watch=watch, start=start)
    )


def _centred(form: RowForm, features: Matrix, solve: Callable[[Matrix], RowAnswer]) -> RowAnswer:
    centre = _centre(features) if form.intercept else None
    answer = solve(features if centre is None else features - centre)
    assert answer.w is not None and answer.w0 is not None
    w0 = answer.w0 if centre is None else answer.w0 - float(centre @ answer.w)
    return replace(answer, beta=without_remainder(form, answer.beta), w0=w0)


def _solve(form: RowForm, matrix: Matrix, tol: float, watch: Watch, start: Array | None) -> RowAnswer:
    features = Features(matrix)
    if form.atoms:
        return solve_entropy(form, FeatureSpace(form, features, watch), tol, watch, start)
    if features.width > _WIDE and not features.rows.is_dense:
        answer, is_solved = solve_by_coordinates(form, features, tol, watch, start)
        if is_solved or watch.expired:
            return answer
        start = balanced(form, answer.beta) if form.intercept else answer.beta
    if features.count <= max(min(features.width, _FEW_ROWS), _VERY_FEW_ROWS):
        start = solve_kernel(
            form, Gram(Linear(), matrix), tol=tol, watch=watch, cache_mb=None, start=start
        ).beta
    return solve_proximal(form, features, tol, watch, start)


def _centre(features: Matrix) -> Array | None:
    """A point to subtract from dense rows that are far from the origin, as timestamps are."""
    if not isinstance(features, np.ndarray):
        return None
    sample = features[:: 1 + len(features) // 256]
    centre = sample.mean(axis=0)
    return centre if (np.abs(centre) > _FAR_OFF * np.maximum(sample.std(axis=0), 1.0)).any() else None
