"""Support vector regression."""

from __future__ import annotations

import math
from typing import Any, Self

from sklearn.base import RegressorMixin

from svmqp.errors import SolveError
from svmqp.estimators._kernel import KernelSVM
from svmqp.losses import Absolute, EpsilonInsensitive


class KernelRegressor(RegressorMixin, KernelSVM):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        try:
            self._fit_one_problem(X, y, sample_weight, C=self.C, **self._statement())
        except SolveError as error:
            if math.isfinite(self.C):
                raise
            raise SolveError(
                "C = inf puts every target inside the tube, and no such fit was found. Use a finite C, or a "
                "larger epsilon.",
                solution=error.solution,
            ) from None
        return self

    def _statement(self) -> dict[str, Any]:
        """The keywords of `Training.of` that tell the regressors apart."""
        raise NotImplementedError


class SVR(KernelRegressor, kind="estimators.SVR"):
    """scikit-learn's `SVR`, solved exactly: `tol` is the certified gap, and `C=inf` a hard tube.

    `kernel` may also be a svmqp kernel. `loss` (which replaces `epsilon`), `penalty` and `constraints` (a
    dict by name, as for `subject_to`) change the problem. `shrinking` and `max_iter` are accepted and have no
    effect; `verbose` shows a progress bar. A fitted estimator adds `certificates_` and `model_`.
    """

    C: float
    penalty: Any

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
        self._store(locals())

    def _statement(self) -> dict[str, Any]:
        return self._loss_and_penalty(EpsilonInsensitive(self.epsilon), "Squared")


class NuSVR(KernelRegressor, kind="estimators.NuSVR"):
    """scikit-learn's `NuSVR`, solved exactly as a `nu_regression`. The rest is as in `SVR`."""

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-9,
        cache_size: float = 200,
        verbose: Any = False,
        max_iter: int = -1,
        constraints: Any = None,
    ) -> None:
        self._store(locals())

    def _statement(self) -> dict[str, Any]:
        return {"loss": Absolute(), "family": "nu_regression", "nu": self.nu}
