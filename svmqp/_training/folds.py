"""One kernel on one fold: a model for every C, each started from the last."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from svmqp._inputs import as_count
from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._process import is_from_signal_handler
from svmqp._programs.setup import prefers_features, prepare
from svmqp._solving.options import Options
from svmqp._solving.solution import Solution
from svmqp._solving.start import candidate_from
from svmqp._training.multiclass import Piece, class_scores, joined
from svmqp._training.training import Scheme, Training, fit
from svmqp._watch import Watch
from svmqp.errors import InputError, SvmqpError, _cure, _message_of
from svmqp.kernels import Kernel

FOLD_TOL = 1e-6  # far below what can change a score


class Score(NamedTuple):
    value: float = math.nan
    gap: float = math.nan
    error: str = ""


def split(training: Training, cv: Any, groups: Any = None) -> list[tuple[Array, Array]]:
    """A number of folds means shuffled with a fixed seed, and stratified for classes."""
    rows, is_classifier = np.arange(len(training.template.y)), training.classes is not None
    if isinstance(cv, Integral):
        count = as_count(cv, "cv", at_least=2)
        if groups is not None:
            raise InputError("groups needs a splitter that uses them, as in cv=GroupKFold(5).")
        cv = (StratifiedKFold if is_classifier else KFold)(count, shuffle=True, random_state=0)
    try:
        labels = training.codes if is_classifier else training.template.y
        folds = [
            (rows[train], rows[test]) for train, test in check_cv(cv).split(rows[:, None], labels, groups)
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            _cure("cv", "cv cannot split this data: ")
            + f"{error} "
            + _cure("fewer folds", "Use fewer folds, or another splitter.")
        ) from None
    if not folds:
        raise InputError("cv gave no folds. Pass a number, a splitter, or a list of (train, test) rows.")
    return folds


def models_along_C(
    training: Training,
    kernel: Kernel,
    costs: list[float],
    rows: Array,
    tol: float,
    multi_class: Scheme = "ovo",
) -> list[Model | SvmqpError]:
    try:
        training = training.with_choice(kernel, costs[-1]).among(rows)
    except SvmqpError as error:
        return [error] * len(costs)
    scheme, explicit = training.scheme(multi_class), prefers_features(training.template)
    options = Options(Watch(), tol, prefers_native=True)
    pieces: list[list[Piece]] = [[] for _ in costs]
    errors: dict[int, SvmqpError] = {}
    for task in training.tasks(scheme):
        own_rows, form = training.form(task, explicit, share_gram=True)
        last: Solution | None = None
        for k, C in enumerate(costs):
            form = prepare(form.source._replace(C=C), space=form.space)
            start = candidate_from(last, form) if last and form.cones is None else None
            try:
                result = fit(training, task, own_rows, form, replace(options, start=start))
            except SvmqpError as error:
                errors[k], last = error, None
            else:
                pieces[k].append(Piece.of(result))
                last = result.solution
    return [errors.get(k) or joined(training, scheme, pieces[k]) for k in range(len(costs))]


def scores_along_C(
    training: Training,
    kernel: Kernel,
    costs: list[float],
    fold: tuple[Array, Array],
    scorer: Any,
    multi_class: Scheme,
) -> list[Score]:
    X, y = training.template.X[fold[1]], training.labels[fold[1]]
    scores = []
    for model in models_along_C(training, kernel, costs, fold[0], FOLD_TOL, multi_class):
        if isinstance(model, SvmqpError):
            scores.append(Score(error=_message_of(model)))
            continue
        gap = max(proof.gap for proof in model._proofs)
        try:
            value = float(scorer(_Regressor(model) if model.classes is None else _Classifier(model), X, y))
        except Exception as error:  # the scorer is the user's
            if is_from_signal_handler(error):
                raise
            scores.append(Score(gap=gap, error=f"The scorer raised {error!r}."))
        else:
            scores.append(Score(value, gap, "The score is NaN." * math.isnan(value)))
    return scores


class _Fitted(BaseEstimator):
    """A model as a scorer expects it."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, X: Any) -> Array:
        return self.model.predict(X)


class _Regressor(RegressorMixin, _Fitted):
    pass


class _Classifier(ClassifierMixin, _Fitted):
    @property
    def classes_(self) -> Array | None:
        return self.model.classes

    def decision_function(self, X: Any) -> Array:
        return class_scores(self.model, X)

    def predict_proba(self, X: Any) -> Array:
        return self.model.predict_proba(X)
