"""Novelty detection."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from svmqp._linalg.arrays import Array
from svmqp.estimators._base import NO_Y
from svmqp.estimators._kernel import KernelSVM
from svmqp.losses import Absolute


class OneClassSVM(OutlierMixin, KernelSVM, kind="estimators.OneClassSVM"):
    """scikit-learn's `OneClassSVM`, solved exactly as a `one_class` problem. Its score is νn·f.

    A row on the boundary counts as inside. The other parameters and the attributes are as in `SVR`.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-9,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: Any = False,
        max_iter: int = -1,
        constraints: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """y is ignored."""
        self._fit_one_problem(X, NO_Y, sample_weight, loss=Absolute(), family="one_class", nu=self.nu)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Array:
        """Positive inside, and negative outside."""
        X = self._rows(X)
        return self.model_.decision_function(X)

    def score_samples(self, X: Any) -> Array:
        """The score without its offset."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """+1 inside, and −1 outside."""
        return super().predict(X).astype(np.intp)
