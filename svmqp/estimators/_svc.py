"""Support vector classification."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from svmqp._linalg.arrays import Array
from svmqp._model import Model, class_scores
from svmqp._solving.outcome import warn
from svmqp._training.calibration import calibrated
from svmqp._training.multiclass import train
from svmqp.errors import InputError
from svmqp.estimators._kernel import KernelSVM
from svmqp.losses import Hinge, Logistic

_UNSET = "deprecated"  # scikit-learn's default for `probability`, which arrives with its get_params()


def _gives_probabilities(estimator: KernelClassifier) -> bool:
    if estimator.probability in (False, _UNSET) and not isinstance(
        getattr(estimator, "loss", None), Logistic
    ):
        raise AttributeError("predict_proba is not available when probability=False. Set it to True.")
    return True


class KernelClassifier(ClassifierMixin, KernelSVM):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        wants_probabilities = self.probability != _UNSET and self._flag("probability")
        self._check_scheme()
        options = self._options()
        X, y, weights = self._training_data(X, y, sample_weight)
        training = self._training(X, y, weights, **self._statement(y))
        trained = train(training, self.multi_class, options, self.n_jobs)
        if wants_probabilities:
            seed = check_random_state(0 if self.random_state is None else self.random_state).randint(
                2**31 - 1
            )
            trained = calibrated(training, trained, seed, options, self.n_jobs)
        self.class_weight_ = self._keep_classes(y, weights, training.classes)
        self._keep(training, trained)
        return self

    @property
    def model_(self) -> Model:
        """The predictor. It follows `break_ties`, which as in scikit-learn may be set after `fit`."""
        if "model_" not in vars(self):
            raise AttributeError("model_ is only available after fit.")
        model = vars(self)["model_"]
        return replace(model, _breaks_ties=True) if self.break_ties and model._scheme == "ovo" else model

    @model_.setter
    def model_(self, model: Model) -> None:
        self.__dict__["model_"] = model

    def decision_function(self, X: Any) -> Array:
        """One score for two classes. Otherwise one for each class, or each pair if the shape is "ovo"."""
        X = self._rows(X)
        is_by_pair = self.decision_function_shape == "ovo"
        return self.model_.decision_function(X) if is_by_pair else class_scores(self.model_, X)

    def predict(self, X: Any) -> Array:
        if self._flag("break_ties") and self.decision_function_shape == "ovo":
            raise InputError('break_ties must be False when decision_function_shape is "ovo".')
        return super().predict(X)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """A column for each class. Its largest may differ from `predict`, which goes by the scores."""
        X = self._rows(X)
        if self.model_._calibration is None and not self.model_._is_logistic:
            raise NotFittedError("predict_proba is not available when fitted with probability=False.")
        return self.model_.predict_proba(X)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def probA_(self) -> Array:
        """A of each pair's sigmoid, by which its first class has the probability 1/(1 + exp(Af + B))."""
        return self._sigmoids[:, 0].copy()

    @property
    def probB_(self) -> Array:
        """B of the same. With two classes f is minus `decision_function`, as in scikit-learn."""
        return self._sigmoids[:, 1] * (-1 if len(self.classes_) == 2 else 1)

    @property
    def _sigmoids(self) -> Array:
        calibration = self.model_._calibration
        return np.empty((0, 2)) if calibration is None else calibration.parameters

    def _statement(self, y: Array) -> dict[str, Any]:
        """The keywords of `Training.of` that tell the classifiers apart."""
        raise NotImplementedError

    def _check_scheme(self) -> None:
        shape = self._choice("decision_function_shape", ("ovo", "ovr"))
        scheme = self._choice("multi_class", ("ovo", "ovr"))
        self._flag("break_ties")
        if scheme == "ovr" and shape == "ovo":
            raise InputError('multi_class="ovr" has no score for a pair. Use decision_function_shape="ovr".')


class SVC(KernelClassifier, kind="estimators.SVC"):
    """scikit-learn's `SVC`, solved exactly: `tol` is the certified gap, and `C=inf` a true hard margin.

    `kernel` may also be a svmqp kernel. `loss`, `penalty` and `constraints` (a dict by name, as for
    `subject_to`) change the problem. `multi_class` is "ovo" or "ovr", and `n_jobs` spreads its problems
    over workers. `random_state` shuffles the folds of `probability=True`. `shrinking` and `max_iter` are
    accepted and have no effect; `verbose` shows a progress bar. A fitted estimator adds `certificates_`, one
    for each binary problem, and `model_`.
    """

    C: float
    penalty: Any

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-9,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: Any = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        loss: Any = None,
        penalty: Any = None,
        constraints: Any = None,
        multi_class: Any = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _statement(self, y: Array) -> dict[str, Any]:
        return {
            "C": self.C,
            "class_weight": self._class_weight(y),
            **self._loss_and_penalty(Hinge(), "SquaredHinge"),
        }


class NuSVC(KernelClassifier, kind="estimators.NuSVC"):
    """scikit-learn's `NuSVC`, solved exactly. Each problem is a `nu_margin`, and its score is f/ρ.

    The other parameters and the attributes are those of `SVC`. As in scikit-learn, `class_weight` has no
    effect.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-9,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: Any = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        constraints: Any = None,
        multi_class: Any = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _statement(self, y: Array) -> dict[str, Any]:
        if self.class_weight is not None:
            warn("class_weight has no effect on NuSVC, as in scikit-learn. Use sample_weight in fit.")
        return {"loss": Hinge(), "family": "nu_margin", "nu": self.nu}
