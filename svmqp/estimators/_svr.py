"""Support vector regression."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.estimators._base import BaseSVM
from svmqp.losses import EpsilonInsensitive


class SVR(RegressorMixin, BaseSVM):
    """scikit-learn's `SVR`, solved exactly: `tol` is the certified gap.

    `kernel` may also be a svmqp kernel. `loss` (which replaces `epsilon`), `penalty` and `constraints` (a
    dict by name, as for `subject_to`) change the problem. `shrinking` and `max_iter` are accepted and have no
    effect; `verbose` shows a progress bar. A fitted estimator adds `certificates_` and `model_`.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-9,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: Any = False,
        max_iter: int = -1,
        loss: Any = None,
        penalty: Any = None,
        constraints: Any = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.loss = loss
        self.penalty = penalty
        self.constraints = constraints

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> SVR:
        loss = EpsilonInsensitive(self.epsilon) if self.loss is None else self.loss
        if getattr(loss, "task", None) != "regression":
            raise InputError(f"SVR needs a regression loss such as losses.Squared(), not {loss!r}.")
        X, y = self._validated(X, y, reset=True)
        training, trained = self._train(X, y, sample_weight, loss)
        (piece,) = trained.pieces
        self._keep_support(training, piece.support, piece.beta[None, :])
        self.n_support_ = np.array([len(piece.support)], np.int32)
        self.n_iter_ = piece.attempts
        return self

    def predict(self, X: Any) -> Array:
        X = self._validated(X, reset=False)
        return self.model_.predict(X)
