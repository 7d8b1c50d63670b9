"""The model inside a solution, a selection, an estimator, a search or a pipeline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._model import Model, Scaling
from svmqp._probability import Calibration
from svmqp.errors import InputError


def model_of(holder: Any) -> Model:
    holder = getattr(holder, "best_estimator_", holder)
    if hasattr(holder, "named_steps"):
        return _of_pipeline([step for _, step in holder.steps if step not in (None, "passthrough")])
    if hasattr(holder, "calibrated_classifiers_"):
        return _of_calibrated(holder)
    # A FrozenEstimator passes on all of these attributes.
    model = getattr(holder, "model_", getattr(holder, "model", holder))
    if not isinstance(model, Model):
        maker = "scikit-learn's " if type(holder).__module__.startswith("sklearn") else ""
        raise InputError(
            f"A model is needed, but got {maker}{type(holder).__name__}. Pass a Model, such as io.load "
            "gives, a Solution, optimum.model(f), or one of svmqp.estimators after fitting."
        )
    return model


def _of_calibrated(holder: Any) -> Model:
    if holder.method != "sigmoid" or len(holder.calibrated_classifiers_) != 1:
        raise InputError(
            "A model can hold one classifier and its sigmoids. Fit CalibratedClassifierCV with "
            'method="sigmoid" and ensemble=False, or keep this one with joblib.dump.'
        )
    (fitted,) = holder.calibrated_classifiers_
    model = model_of(fitted.estimator)
    inner = fitted.estimator
    while "certificates_" not in vars(inner):  # through searches, pipelines and frozen estimators
        own = vars(inner)
        inner = own["steps"][-1][1] if "steps" in own else own.get("best_estimator_", own.get("estimator"))
    is_by_pair = model._scheme == "ovo" and getattr(inner, "decision_function_shape", "ovr") == "ovo"
    if is_by_pair or not np.array_equal(model.classes, fitted.classes):  # type: ignore[arg-type]
        raise InputError(
            'These sigmoids are not one for each class. Calibrate with decision_function_shape="ovr", and '
            "with some weight in every class."
        )
    sigmoids = np.array([[each.a_, each.b_] for each in fitted.calibrators], float)
    return replace(model, _calibration=Calibration("class_sigmoid", sigmoids), _is_logistic=False)


def _of_pipeline(steps: list[Any]) -> Model:
    model = model_of(steps[-1] if steps else None)
    if len(steps) == 1:
        return model
    scaling = _scaling_of(steps[0]) if len(steps) == 2 else None
    if not scaling or model._scaling or model.kernel._is_precomputed:
        raise InputError(
            "A model can hold one StandardScaler, MinMaxScaler or MaxAbsScaler of its features, without "
            f"clipping, and this pipeline starts with {steps[:-1]}. Keep the whole pipeline with joblib.dump."
        )
    names = getattr(steps[0], "feature_names_in_", None)
    return replace(model, _scaling=scaling, feature_names=None if names is None else tuple(names))


def _scaling_of(step: Any) -> Scaling | None:
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    if not hasattr(step, "n_features_in_") or getattr(step, "clip", False):
        return None
    if type(step) is StandardScaler:
        factor = 1 / step.scale_ if step.with_std else np.ones(step.n_features_in_)
        return Scaling(factor, step.mean_ if step.with_mean else None)
    if type(step) is MinMaxScaler:
        return Scaling(step.scale_, -step.min_ / step.scale_)
    return Scaling(1 / step.scale_) if type(step) is MaxAbsScaler else None
