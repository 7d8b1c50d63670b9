"""Estimators around a user's function that states a formulation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from svmqp._linalg.arrays import Array
from svmqp._model import class_scores
from svmqp._training.recipe import Recipe
from svmqp.estimators._base import BaseSVM


class FormulationSVM(BaseSVM):
    """Each keyword of `state` is a parameter. Those that were set are kept apart, so any name will do."""

    state: Callable[..., Any]
    _given: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False) | self._keywords()

    def set_params(self, **params: Any) -> Self:
        """A keyword that `state` lacks is named at `fit`."""
        own = {name: params.pop(name) for name in list(params) if name in vars(self)}
        self.__dict__.update(own, _given=self._given | params)
        return self

    def __getattr__(self, name: str) -> Any:
        if "_given" in vars(self) and name in (keywords := self._keywords()):
            return keywords[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def fit(self, X: Any, y: Any) -> Self:
        recipe = self._recipe()
        X, y, _ = self._training_data(X, y, None)
        model, optima = recipe.fit(recipe.training(X, y))
        if model.classes is not None:
            self.classes_ = np.unique(y)
        self.model_ = replace(model, feature_names=self._names)
        self.certificates_ = [each.certificate for each in optima]
        return self

    def _keywords(self) -> dict[str, Any]:
        keywords = list(inspect.signature(self.state).parameters.values())[2:] if callable(self.state) else []
        defaults = {each.name: each.default for each in keywords if each.default is not each.empty}
        # As on any estimator, a parameter may also be assigned.
        return {name: vars(self).get(name, value) for name, value in (defaults | self._given).items()}

    def _recipe(self, /, **point: Any) -> Recipe:
        scheme = (
            self._choice("multi_class", ("ovo", "ovr", "joint"))
            if isinstance(self, ClassifierMixin)
            else None
        )
        return Recipe(self.state, scheme, self._keywords() | point)


class FormulationClassifier(ClassifierMixin, FormulationSVM, kind="estimators.FormulationClassifier"):
    """A classifier around `state(X, y, C=1.0, ...)`, which gives a formulation.

    Each keyword of `state` is a parameter, with its default. Under "ovo" and "ovr" y is ±1, and under "joint"
    it is 0 to k − 1 and the function has k outputs. The only function, or else the one named f, predicts
    from the rows of X. A fitted estimator has `certificates_`, one for each problem, and `model_`.
    """

    def __init__(self, state: Callable[..., Any], multi_class: str = "ovo", **params: Any) -> None:
        self.state = state
        self.multi_class = multi_class
        self._given = params

    def decision_function(self, X: Any) -> Array:
        """One score for two classes, and otherwise one for each class."""
        X = self._rows(X)
        return class_scores(self.model_, X)


class FormulationRegressor(RegressorMixin, FormulationSVM, kind="estimators.FormulationRegressor"):
    """A regressor around `state(X, y, C=1.0, ...)`. The rest is as in `FormulationClassifier`."""

    def __init__(self, state: Callable[..., Any], **params: Any) -> None:
        self.state = state
        self._given = params
