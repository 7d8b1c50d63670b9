"""Support vector classification."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from svmqp._inputs import as_labels, as_weights, class_factors
from svmqp._linalg.arrays import Array
from svmqp._model import class_scores
from svmqp._training.multiclass import Trained
from svmqp._training.training import Training
from svmqp.errors import InputError
from svmqp.estimators._base import BaseSVM
from svmqp.losses import Hinge, Logistic


def _gives_probabilities(estimator: SVC) -> bool:
    is_pairwise = estimator.multi_class == "ovo" and len(getattr(estimator, "classes_", ())) > 2
    return isinstance(estimator.loss, Logistic) and not is_pairwise


class SVC(ClassifierMixin, BaseSVM):
    """scikit-learn's `SVC`, solved exactly: `tol` is the certified gap, and `C=inf` a true hard margin.

    `kernel` may also be a svmqp kernel. `loss`, `penalty` and `constraints` (a dict by name, as for
    `subject_to`) change the problem. `multi_class` is "ovo" or "ovr", and `n_jobs` spreads its problems
    over workers. `shrinking`, `max_iter` and `random_state` are accepted and have no effect; `verbose` shows
    a progress bar. A fitted estimator adds `certificates_`, one for each binary problem, and `model_`.
    """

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
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.loss = loss
        self.penalty = penalty
        self.constraints = constraints
        self.multi_class = multi_class
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> SVC:
        loss = Hinge() if self.loss is None else self.loss
        self._check_parameters(loss)
        X, y = self._validated(X, y, reset=True)
        check_classification_targets(y)
        class_weight = self.class_weight
        if isinstance(class_weight, dict) and set(class_weight) > (labels := set(np.unique(y).tolist())):
            class_weight = {label: class_weight[label] for label in labels}  # a fold may lack a class
        training, trained = self._train(
            X,
            y,
            sample_weight,
            loss,
            class_weight=class_weight,
            multi_class=self.multi_class,
            n_jobs=self.n_jobs,
        )
        classes, codes = as_labels(y, len(y))
        assert training.classes is not None
        kept = np.isin(classes, training.classes)
        self.classes_ = np.unique(y)[kept]
        self.class_weight_ = class_factors(class_weight, classes, codes, as_weights(sample_weight, len(y)))[
            kept
        ]
        self._lay_out(training, trained)
        return self

    def decision_function(self, X: Any) -> Array:
        """One score for two classes. Otherwise one for each class, or each pair if the shape is "ovo"."""
        X = self._validated(X, reset=False)
        return (
            self.model_.decision_function(X)
            if self.decision_function_shape == "ovo"
            else class_scores(self.model_, X)
        )

    def predict(self, X: Any) -> Array:
        X = self._validated(X, reset=False)
        if self.break_ties and len(self.classes_) > 2:
            return self.classes_[np.argmax(class_scores(self.model_, X), axis=1)]
        return self.model_.predict(X).astype(self.classes_.dtype)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """For the logistic loss, with two classes or one-against-rest."""
        X = self._validated(X, reset=False)
        return self.model_.predict_proba(X)

    def _check_parameters(self, loss: Any) -> None:
        if self.probability is True:
            raise InputError(
                "probability=True is not supported. Use CalibratedClassifierCV(SVC(...), ensemble=False), "
                "which is the same method, or loss=losses.Logistic()."
            )
        for name in ("decision_function_shape", "multi_class"):
            if getattr(self, name) not in ("ovo", "ovr"):
                raise InputError(f'{name} must be "ovo" or "ovr", but it is {getattr(self, name)!r}.')
        if self.decision_function_shape == "ovo" and (self.break_ties or self.multi_class == "ovr"):
            raise InputError('break_ties=True and multi_class="ovr" need decision_function_shape="ovr".')
        if getattr(loss, "task", None) != "classification":
            raise InputError(f"SVC needs a classification loss such as losses.SquaredHinge(), not {loss!r}.")

    def _lay_out(self, training: Training, trained: Trained) -> None:
        """LIBSVM's layout: support vectors grouped by class, with a coefficient for each other class."""
        codes, count = training.codes, len(self.classes_)
        assert codes is not None
        support = np.unique(np.concatenate([piece.support for piece in trained.pieces]))
        support = support[np.argsort(codes[support], kind="stable")]
        place = np.empty(len(codes), int)
        place[support] = np.arange(len(support))
        scheme = trained.model._scheme
        dual_coef = np.zeros((count if scheme == "ovr" else count - 1, len(support)))
        for task, piece in zip(training.tasks(scheme), trained.pieces, strict=True):
            own, columns = codes[piece.support], place[piece.support]
            if task.negative is None:
                dual_coef[task.positive, columns] = piece.beta
            else:
                other = np.where(own == task.positive, task.negative, task.positive)
                dual_coef[other - (other > own), columns] = piece.beta
        self._keep_support(training, support, dual_coef)
        self.n_support_ = np.bincount(codes[support], minlength=count).astype(np.int32)
