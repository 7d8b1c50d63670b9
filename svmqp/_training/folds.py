"""One kernel on one fold: a model for every C, each started from the last."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, check_cv

from svmqp._inputs import as_count
from svmqp._linalg.arrays import Array
from svmqp._model import Expansion, Model, class_scores
from svmqp._process import is_from_signal_handler
from svmqp._programs.setup import prefers_features, prepare
from svmqp._solving.options import Options
from svmqp._solving.outcome import warn
from svmqp._solving.solution import Solution
from svmqp._solving.start import candidate_from
from svmqp._training.held_out import dealt
from svmqp._training.multiclass import Piece, joined, train
from svmqp._training.training import Scheme, Training, fit
from svmqp._watch import Watch
from svmqp.errors import InputError, SvmqpError, SvmqpWarning, _cure, _message_of
from svmqp.kernels import Kernel
from svmqp.losses import Logistic

FOLD_TOL = 1e-6  # far below what can change a score


class Score(NamedTuple):
    value: float = math.nan
    gap: float = math.nan
    error: str = ""


def split(training: Training, cv: Any, groups: Any = None) -> list[tuple[Array, Array]]:
    """A number of folds means shuffled with a fixed seed, and stratified for classes."""
    rows, is_classifier = np.arange(len(training.template.y)), training.classes is not None
    labels = (
        training.labels if training.classes is None else np.unique(training.labels, return_inverse=True)[1]
    )
    if isinstance(cv, Integral):
        count = as_count(cv, "cv", at_least=2)
        if groups is not None:
            raise InputError("groups needs a splitter that uses them, as in cv=GroupKFold(5).")
        rows = np.flatnonzero(training.sample_weights)
        labels = labels[rows]
        if count > len(rows):
            warn(SvmqpWarning(f"{count:,} folds are more than the {len(rows):,} rows, so each row is one."))
            count = max(len(rows), 2)
        if is_classifier and np.unique(labels, return_counts=True)[1].min() < count:
            cv = PredefinedSplit(dealt(labels, count, np.random.default_rng(0)))
        else:
            cv = (StratifiedKFold if is_classifier else KFold)(count, shuffle=True, random_state=0)
    try:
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


def constant_model(training: Training, rows: Array) -> Model | None:
    """Where these rows hold only one class, the model that always predicts it, as LIBSVM's does."""
    if training.classes is None or training.codes is None:
        return None
    template, count = training.template, len(training.classes)
    present = np.unique(training.codes[rows][template._weights[rows] > 0])
    if len(present) != 1:
        return None
    scores = np.where(np.arange(count) == present[0], 1.0, -1.0)[1 if count == 2 else 0 :]
    return Model(
        kernel=template.kernel,
        classes=training.classes,
        n_features=template.X.shape[1] if template.X.ndim == 2 else None,
        _terms=Expansion(template.kernel._centres(template.X, rows[:0]), np.zeros((0, len(scores)))),
        _intercepts=scores,
        _scheme=training.scheme("ovr"),
        _is_logistic=isinstance(template.loss, Logistic),
    )


def held_out_predictions(training: Training, scheme: Scheme, cv: Any, options: Options) -> Array:
    """Each row's prediction by the model of the folds that it is not in."""
    folds, predictions = split(training, cv), training.labels.copy()
    with options.watch:
        for done, (rows, held_out) in enumerate(folds):
            options.watch.show(done / len(folds), f"fold {done + 1} of {len(folds)}")
            each, fold = replace(options, watch=Watch()), training.learnt_from(rows)
            model = constant_model(fold, rows) or train(fold.among(rows), scheme, each).model
            predictions[held_out] = model.predict(fold.template.X[held_out])
    return predictions


def models_along_C(
    training: Training,
    kernel: Kernel,
    costs: list[float],
    rows: Array,
    tol: float,
    multi_class: Scheme = "ovo",
) -> list[Model | SvmqpError]:
    if (constant := constant_model(training, rows)) is not None:
        return [constant] * len(costs)
    try:
        training = training.with_choice(kernel, costs[-1]).among(rows)
    except SvmqpError as error:
        return [error] * len(costs)
    scheme, explicit = training.scheme(multi_class), prefers_features(training.template)
    options = Options(Watch(), tol, prefers_native=True)
    pieces: list[list[Piece]] = [[] for _ in costs]
    errors: dict[int, SvmqpError] = {}
    for task in training.tasks(scheme):
        try:
            own_rows, form = training.form(task, explicit, share_gram=True)
        except SvmqpError as error:  # a constraint on w does not suit every kernel
            return [error] * len(costs)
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
    training = training.learnt_from(fold[0])
    X, y = training.template.X[fold[1]], training.labels[fold[1]]
    weights, scores = training.sample_weights, []
    weighted = {"sample_weight": weights[fold[1]]} if np.ptp(weights) > 0 else {}
    for model in models_along_C(training, kernel, costs, fold[0], FOLD_TOL, multi_class):
        if isinstance(model, SvmqpError):
            scores.append(Score(error=_message_of(model)))
            continue
        gap = max((proof.gap for proof in model._proofs), default=0.0)
        fitted = _Regressor(model) if model.classes is None else _Classifier(model)
        try:
            value = float(scorer(fitted, X, y, **weighted))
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
