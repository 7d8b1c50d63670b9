"""What the five estimators that take a kernel share."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from svmqp import kernels
from svmqp._inputs import as_matrix
from svmqp._linalg.arrays import Array, Matrix, dense, frozen
from svmqp._model import FAITHFUL, Expansion, Weights
from svmqp._solving.outcome import warn
from svmqp._training.multiclass import Trained, expansion_over, train
from svmqp._training.training import Training
from svmqp.errors import InputError
from svmqp.estimators._base import CANNOT_COPY, BaseSVM, as_sparse
from svmqp.kernels._named import NAMES, named_kernel
from svmqp.losses import Loss
from svmqp.penalties import Ridge

# Sparse rows of this size are trained as dense ones, which is quicker. Where the dual has many optima, both
# containers then also give the same one.
_SMALL_ENTRIES = 1 << 16
_PROBES = 64
_IN_SKLEARN = {
    kernels.Linear: "linear",
    kernels.Polynomial: "poly",
    kernels.RBF: "rbf",
    kernels.Sigmoid: "sigmoid",
    kernels.Precomputed: "precomputed",
}
_NO_SUM = (
    "this f, which a sum over the support vectors does not rebuild. That needs standardised features, the "
    "ridge penalty and no constraints"
)


class KernelSVM(BaseSVM):
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    cache_size: float
    verbose: Any
    constraints: Any
    _dual_drift: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", kernels.Precomputed())
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Matrix:
        """The weights, one row for each problem, read-only. Only the linear kernel has them."""
        terms = self.model_._terms
        if not (isinstance(self.model_.kernel, kernels.Linear) and isinstance(terms, Weights)):
            raise AttributeError("coef_ is only available with the linear kernel.")
        if not sp.issparse(self.support_vectors_):
            return frozen(terms.w.T.copy())
        w = sp.csr_array(terms.w.T)
        columns = w.indices if terms.columns is None else terms.columns[w.indices]
        w = as_sparse(sp.csr_array((w.data, columns, w.indptr), shape=(w.shape[0], self.n_features_in_)))
        frozen(w.data)
        return w

    @property
    def dual_coef_(self) -> Matrix:
        """The dual variables of the support vectors. Reading them warns if they do not rebuild f."""
        if "dual_coef_" not in vars(self):
            raise AttributeError("dual_coef_ is only available after fit.")
        if not self._dual_drift <= FAITHFUL:
            warn(
                f"Scores rebuilt from dual_coef_ are off by a relative {self._dual_drift:.0e}. Use "
                "decision_function, predict or model_, which hold the certified model. The sum over support "
                "vectors needs standardised features, a small tol, the ridge penalty and no constraints."
            )
        return vars(self)["dual_coef_"]

    @dual_coef_.setter
    def dual_coef_(self, value: Matrix) -> None:
        self.__dict__["dual_coef_"] = value

    def to_sklearn(self) -> Any:
        """The fitted `sklearn.svm` object that predicts the same, for tools that go by class."""
        check_is_fitted(self, "certificates_")
        kernel = self.model_.kernel
        for is_refused, what in (
            (type(kernel) not in _IN_SKLEARN, f"the kernel {kernel!r}"),
            (self.model_._scheme == "ovr", 'multi_class="ovr", as its SVC is one-against-one'),
            (not self._dual_drift <= FAITHFUL, _NO_SUM),
            (not len(self.support_), "a model with no support vectors"),
        ):
            if is_refused:
                raise InputError(CANNOT_COPY.format(what))
        parameters = {
            name: getattr(kernel, name) for name in ("degree", "gamma", "coef0") if hasattr(kernel, name)
        }
        # scikit-learn keeps LIBSVM's own signs in private, which for two classes are the opposite.
        sign = -1 if len(self.n_support_) == 2 else 1
        A, B = (getattr(self, name, np.empty(0)) for name in ("probA_", "probB_"))
        coefficients = sign * dense(self.dual_coef_)
        if self._is_sparse:  # it reads only the stored entries, so the zeros must be among them
            entries = coefficients.ravel()
            coefficients = as_sparse(np.ones(coefficients.shape))
            coefficients.data = entries
        fitted = {
            "_sparse": self._is_sparse,
            "_gamma": parameters.get("gamma", 0.0),
            "_n_support": np.resize(self.n_support_, max(len(self.n_support_), 2)),
            "_dual_coef_": coefficients,
            "_intercept_": sign * self.intercept_,
            "_probA": A,
            "_probB": B,
            "_effective_probability": len(A) > 0,
        }
        probes = self.support_vectors_
        if kernel._is_precomputed:
            probes = np.random.default_rng(0).random((_PROBES, self.n_features_in_))
        probes = probes[:: 1 + probes.shape[0] // _PROBES] / 2  # off the margins, and off a tie of votes
        return self._namesake(parameters | {"kernel": _IN_SKLEARN[type(kernel)]}, fitted, probes)

    @property
    def _takes_objects(self) -> bool:
        return getattr(self.kernel, "_takes_objects", callable(self.kernel))

    def _training(self, X: Any, y: Array, weights: Array, **statement: Any) -> Training:
        self._is_sparse = sp.issparse(X)
        if self._is_sparse and not self._takes_objects and math.prod(X.shape) <= _SMALL_ENTRIES:
            X = X.toarray()
        training = Training.of(
            X,
            y,
            kernel=self._kernel(X, weights),
            sample_weight=weights,
            constraints=self.constraints,
            **statement,
        )
        if training.template.kernel._is_precomputed:
            self._names = None  # its columns are rows
        return training

    def _loss_and_penalty(self, usual: Loss, example: str) -> dict[str, Any]:
        loss = usual if self.loss is None else self.loss
        if getattr(loss, "task", None) != usual.task:
            name = type(self).__name__
            raise InputError(f"{name} needs a {usual.task} loss such as losses.{example}(), not {loss!r}.")
        return {"loss": loss, "penalty": Ridge() if self.penalty is None else self.penalty}

    def _keep(self, training: Training, trained: Trained) -> None:
        fits, X = trained.fits, training.template.X
        self.model_ = replace(trained.model, feature_names=self._names)
        self._keep_certificates(fits)
        self.intercept_ = trained.model._intercepts.copy()
        self.shape_fit_ = X.shape
        self._dual_drift = _drift_of_duals(training, trained)
        if training.codes is None:
            support, dual_coef = fits[0].support, fits[0].beta[None, :]
            self.n_support_ = np.array([len(support)], np.int32)
        else:
            support, dual_coef = _by_class(training, trained)
            counts = np.bincount(training.codes[support], minlength=len(training.classes))
            self.n_support_ = counts.astype(np.int32)
            self.n_iter_ = np.array([each.attempts for each in fits], np.int32)
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if training.template.kernel._is_precomputed else X[support]
        self.dual_coef_ = dual_coef
        if self._is_sparse:
            self.support_vectors_, self.dual_coef_ = map(as_sparse, (self.support_vectors_, dual_coef))

    def _fit_one_problem(self, X: Any, y: Any, sample_weight: Any, **statement: Any) -> None:
        options = self._options()
        training = self._training(*self._training_data(X, y, sample_weight), **statement)
        self._keep(training, train(training, "single", options))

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
            if gamma == "scale" and self.kernel not in ("linear", "precomputed"):
                gamma = kernels.RBF()._fitted(as_matrix(X, copy=False), weights).gamma
            else:
                gamma = 1 / X.shape[1]
        return named_kernel(self.kernel, degree=self.degree, gamma=gamma, coef0=self.coef0)


def _drift_of_duals(training: Training, trained: Trained) -> float:
    template, model = training.template, trained.model
    if template._is_sum_over_support and isinstance(model._terms, Expansion):
        return 0.0
    rows, values = zip(*((fit.support, fit.beta) for fit in trained.fits), strict=True)
    return model._drift(expansion_over(template, rows, values), template.X)


def _by_class(training: Training, trained: Trained) -> tuple[Array, Array]:
    """LIBSVM's layout: support vectors grouped by class, with a coefficient for each other class."""
    codes = training.codes
    count = len(training.classes)
    scheme = trained.model._scheme
    dual_coef = np.zeros((count if scheme == "ovr" else count - 1, len(codes)))
    for (positive, negative), fit in zip(training.tasks(scheme), trained.fits, strict=True):
        if negative is None:
            dual_coef[positive, fit.support] = fit.beta
        else:
            own = codes[fit.support]
            other = positive + negative - own
            dual_coef[other - (other > own), fit.support] = fit.beta
    support = np.flatnonzero(dual_coef.any(axis=0))
    support = support[np.argsort(codes[support], kind="stable")]
    return support, dual_coef.take(support, axis=1)
