"""LIBLINEAR's problems, in which the intercept is the penalised weight of a constant feature."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from svmqp._inputs import as_number
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import Model, Weights
from svmqp._process import check_fits
from svmqp._solving.predictor import weights_of
from svmqp._training.crammer_singer import crammer_singer
from svmqp._training.multiclass import Trained, train
from svmqp._training.training import Training
from svmqp.estimators._base import BaseSVM, as_sparse
from svmqp.losses import EpsilonInsensitive, Hinge, SquaredHinge, _Row
from svmqp.penalties import Lasso, Ridge


@dataclass(frozen=True)
class _SquaredEpsilonInsensitive(EpsilonInsensitive, kind="estimators._SquaredEpsilonInsensitive"):
    """max(0, |y − f| − ε)²"""

    def __call__(self, y: Array, f: Array) -> Array:
        return super().__call__(y, f) ** 2

    @property
    def _row(self) -> _Row:
        return _Row(slope=math.inf, curvature=0.5, epsilon=self.epsilon)


_MARGIN_LOSSES = {"hinge": Hinge, "squared_hinge": SquaredHinge}
_TUBE_LOSSES = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": _SquaredEpsilonInsensitive,
}
_PENALTIES = {"l1": Lasso, "l2": Ridge}


class LinearSVM(BaseSVM):
    """As in scikit-learn it predicts from `coef_` and `intercept_`, which a program may change."""

    coef_: Any
    intercept_: Any
    _certified: Any  # the Model as it was fitted

    @property
    def model_(self) -> Model:
        """The predictor. It keeps its certificates while `coef_` and `intercept_` are as fitted."""
        check_is_fitted(self, "certificates_")
        model, w = self._certified, np.atleast_2d(dense(self.coef_)).T
        intercepts = np.zeros(w.shape[1]) + self.intercept_
        if np.array_equal(w, model._terms.w) and np.array_equal(intercepts, model._intercepts):
            return model
        return replace(model, _terms=Weights(w.astype(float)), _intercepts=intercepts, _proofs=())

    def to_sklearn(self) -> Any:
        """The fitted `sklearn.svm` object that predicts the same, for tools that go by class."""
        check_is_fitted(self, "certificates_")
        width = self.n_features_in_
        return self._namesake({}, {}, sp.eye_array(width + 1, width, format="csr"))

    def _scores(self, X: Any) -> Array:
        return dense(self._rows(X) @ self.coef_.T) + self.intercept_

    def _with_constant(self, X: Matrix) -> Matrix:
        if self.dual != "auto":
            self._flag("dual")
        if not self._flag("fit_intercept"):
            return X
        cure = "For no intercept, set fit_intercept=False."
        column = np.full(
            (X.shape[0], 1), as_number(self.intercept_scaling, "intercept_scaling", above=0, cure=cure)
        )
        return (
            sp.hstack([X, sp.csr_array(column)], format="csr") if sp.issparse(X) else np.hstack([X, column])
        )

    def _keep(self, trained: Trained) -> None:
        """The constant feature's weight becomes the intercept."""
        self._keep_certificates(trained.fits)
        model, width = trained.model, self.n_features_in_
        count = len(model._intercepts)
        check_fits(24 * width * count, f"{count:,} × {width:,} weights", "Drop the empty columns of X.")
        w = weights_of(model, width + 1)
        intercepts = w[width] * (self.intercept_scaling if self.fit_intercept else 0.0)
        self._certified = replace(
            model,
            n_features=width,
            feature_names=self._names,
            _terms=Weights(w[:width]),
            _intercepts=intercepts,
        )
        self.coef_ = w[:width].copy().T if model.classes is not None else w[:width, 0].copy()
        self.intercept_ = intercepts.copy() if self.fit_intercept else 0.0


class LinearSVC(ClassifierMixin, LinearSVM, kind="estimators.LinearSVC"):
    """scikit-learn's `LinearSVC`, solved exactly: `tol` is the certified gap.

    The intercept is penalised, as the weight of a feature that is `intercept_scaling` in every row. Every
    `loss` goes with every `penalty`, and "crammer_singer" ignores both. `dual`, `max_iter` and `random_state`
    are accepted and have no effect. A fitted estimator adds `certificates_` and `model_`.
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: Any = "auto",
        tol: float = 1e-9,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: Any = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        loss = _MARGIN_LOSSES[self._choice("loss", _MARGIN_LOSSES)]()
        penalty = _PENALTIES[self._choice("penalty", _PENALTIES)]()
        is_joint = self._choice("multi_class", ("ovr", "crammer_singer")) == "crammer_singer"
        X, y, weights = self._training_data(X, y, sample_weight)
        is_one_against_rest = not is_joint and len(np.unique(y[weights > 0])) > 2
        training = Training.of(
            self._with_constant(X),
            y,
            loss=Hinge() if is_joint else loss,
            penalty=Ridge() if is_joint else penalty,
            C=self.C,
            intercept=False,
            sample_weight=weights,
            class_weight=None if is_one_against_rest else self._class_weight(y),
        )
        factors = self._keep_classes(y, weights, training.classes)
        if is_one_against_rest:
            training.positive_factors = factors
        options = self._options()
        self._keep(
            crammer_singer(training, options) if is_joint else train(training, "ovr", options, self.n_jobs)
        )
        return self

    def decision_function(self, X: Any) -> Array:
        """One score for two classes, and otherwise one for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else np.argmax(scores, axis=1)]

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which suits the zeros of the L1 penalty."""
        check_is_fitted(self, "certificates_")
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self, "certificates_")
        self.coef_ = dense(self.coef_)
        return self


class LinearSVR(RegressorMixin, LinearSVM, kind="estimators.LinearSVR"):
    """scikit-learn's `LinearSVR`, solved exactly. The intercept and the rest are as in `LinearSVC`."""

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-9,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: Any = "auto",
        verbose: Any = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        loss = _TUBE_LOSSES[self._choice("loss", _TUBE_LOSSES)](self.epsilon)
        X, y, weights = self._training_data(X, y, sample_weight)
        training = Training.of(
            self._with_constant(X), y, loss=loss, C=self.C, intercept=False, sample_weight=weights
        )
        self._keep(train(training, "single", self._options()))
        return self

    def predict(self, X: Any) -> Array:
        return self._scores(X)
