"""What SVC and SVR share: scikit-learn's parameters and validation, translated to svmqp's."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from svmqp import kernels
from svmqp._inputs import as_objects, as_weights
from svmqp._linalg.arrays import Array, Matrix
from svmqp._model import FAITHFUL, Expansion, Weights
from svmqp._solving.options import checked_options
from svmqp._solving.outcome import warn
from svmqp._training.multiclass import Trained, expansion_over, train
from svmqp._training.training import Scheme, Training
from svmqp.errors import InputError, SvmqpWarning
from svmqp.kernels._named import NAMES, named_kernel
from svmqp.losses import Loss
from svmqp.penalties import Ridge


class BaseSVM(BaseEstimator):
    C: float
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    cache_size: float
    verbose: Any
    penalty: Any
    constraints: Any
    _dual_drift = 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", kernels.Precomputed())
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Matrix:
        """The weights, one row for each problem. Only the linear kernel has them."""
        terms = self.model_._terms
        if not (isinstance(self.model_.kernel, kernels.Linear) and isinstance(terms, Weights)):
            raise AttributeError("coef_ is only available with the linear kernel.")
        if not sp.issparse(self.support_vectors_):
            return terms.w.T.copy()
        w = sp.csr_matrix(terms.w.T)
        columns = w.indices if terms.columns is None else terms.columns[w.indices]
        return sp.csr_matrix((w.data, columns, w.indptr), shape=(w.shape[0], self.n_features_in_))

    @property
    def dual_coef_(self) -> Matrix:
        """The dual variables of the support vectors. Reading them warns if they do not rebuild f."""
        if "dual_coef_" not in vars(self):
            raise AttributeError("dual_coef_ is only available after fit.")
        if not self._dual_drift <= FAITHFUL:
            message = (
                f"Scores rebuilt from dual_coef_ are off by a relative {self._dual_drift:.0e}. Use "
                "decision_function, predict or model_, which hold the certified model. The sum over support "
                "vectors needs standardised features, a small tol, the ridge penalty and no constraints."
            )
            warn(SvmqpWarning(message))
        return vars(self)["dual_coef_"]

    @dual_coef_.setter
    def dual_coef_(self, value: Matrix) -> None:
        self.__dict__["dual_coef_"] = value

    def _validated(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        if not reset:
            check_is_fitted(self)
        if getattr(self.kernel, "_takes_objects", callable(self.kernel)) and not _is_table(X):
            return (X, column_or_1d(y, warn=True)) if reset else X
        sparse = "csr" if self.__sklearn_tags__().input_tags.sparse else False
        return validate_data(self, X, y, reset=reset, accept_sparse=sparse, dtype=np.float64)

    def _train(
        self,
        X: Any,
        y: Array,
        sample_weight: Any,
        loss: Loss,
        *,
        class_weight: Any = None,
        multi_class: Scheme = "ovo",
        n_jobs: int | None = None,
    ) -> tuple[Training, Trained]:
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        options = checked_options(self.tol, True, None, self.cache_size, bool(self.verbose))
        training = Training.of(
            X,
            y,
            loss=loss,
            penalty=Ridge() if self.penalty is None else self.penalty,
            C=self.C,
            kernel=self._kernel(X, as_weights(sample_weight, len(y))),
            sample_weight=sample_weight,
            class_weight=class_weight,
        )
        if self.constraints is not None:
            if not isinstance(self.constraints, dict):
                raise InputError('constraints must be a dict by name, as in {"signs": lambda v: v.w >= 0}.')
            training.template = training.template.subject_to(**self.constraints)
        trained = train(training, multi_class, replace(options, prefers_native=True), n_jobs)
        names = getattr(self, "feature_names_in_", None)
        self.model_ = (
            trained.model
            if names is None or self.kernel == "precomputed"
            else replace(trained.model, feature_names=tuple(names))
        )
        self.certificates_ = [piece.certificate for piece in trained.pieces]
        self.intercept_ = trained.model._intercepts.copy()
        self.n_iter_: Any = np.array([piece.attempts for piece in trained.pieces], np.int32)
        self.fit_status_ = int(not all(certificate.ok for certificate in self.certificates_))
        self.shape_fit_ = training.template.X.shape
        self._dual_drift = _drift_of_duals(training, trained)
        return training, trained

    def _keep_support(self, training: Training, support: Array, dual_coef: Array) -> None:
        X = training.template.X
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if training.template.kernel._is_precomputed else X[support]
        self.dual_coef_ = dual_coef
        if sp.issparse(X):
            self.support_vectors_, self.dual_coef_ = map(sp.csr_matrix, (self.support_vectors_, dual_coef))

    def _kernel(self, X: Any, weights: Array) -> kernels.Kernel:
        if isinstance(self.kernel, kernels.Kernel):
            return self.kernel
        if callable(self.kernel):
            return kernels.Custom(self.kernel)
        if self.kernel not in NAMES:
            raise InputError(
                f"kernel must be one of {NAMES}, a function or a svmqp kernel, not {self.kernel!r}."
            )
        gamma = self.gamma
        if isinstance(gamma, str):
            if gamma not in ("scale", "auto"):
                raise InputError(f'gamma must be "scale", "auto" or a positive number, not {gamma!r}.')
            is_needed = gamma == "scale" and self.kernel not in ("linear", "precomputed")
            rows = kernels.RBF()._rows(X, "X", copy=False) if is_needed else None
            gamma = kernels.RBF()._fitted(rows, weights).gamma if is_needed else 1 / X.shape[1]
        return named_kernel(self.kernel, degree=self.degree, gamma=gamma, coef0=self.coef0)


def _drift_of_duals(training: Training, trained: Trained) -> float:
    template, model = training.template, trained.model
    is_own_sum = not template._constraints and all(proof.basis == "independent" for proof in model._proofs)
    if is_own_sum and isinstance(model._terms, Expansion):
        return 0.0
    rows, values = zip(*((piece.support, piece.beta) for piece in trained.pieces), strict=True)
    return model._drift(expansion_over(template, rows, values), template.X)


def _is_table(X: Any) -> bool:
    return as_objects(X).ndim == 2
