"""Folds, and the scores of a line of candidates on one of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut, PredefinedSplit, StratifiedKFold, check_cv

from svmqp._inputs import as_count
from svmqp._linalg.arrays import Array
from svmqp._model import Expansion, Model, class_scores
from svmqp._problem import Problem
from svmqp._process import is_from_signal_handler
from svmqp._solving.options import Options
from svmqp._solving.outcome import warn
from svmqp._solving.predictor import model_from
from svmqp._training.fit import Job
from svmqp._training.held_out import dealt
from svmqp._training.jobs import solve_jobs
from svmqp._training.leave_one_out import left_out_scores, predictions_from
from svmqp._training.multiclass import joined, train
from svmqp._training.training import Scheme, Training
from svmqp._watch import Watch
from svmqp.errors import InputError, SvmqpError, _cure
from svmqp.kernels import Kernel

FOLD_TOL = 1e-6  # far below what can change a score
_ACCURACY = repr(get_scorer("accuracy"))


class Score(NamedTuple):
    value: Any = math.nan
    gap: float = math.nan
    error: str = ""
    variance: Any = 0.0  # among the rows, where each was a fold


Fold = tuple[Array, Array] | None  # the rows to train on and to score; None stands for each row in turn


def split(training: Training, cv: Any, groups: Any = None, *, is_built_in: bool = True) -> list[Fold]:
    """A number of folds means shuffled with a fixed seed, and stratified for classes.

    Only a built-in problem has the exact leave-one-out, which refits few rows.
    """
    rows = np.arange(len(training.labels))
    is_classifier = training.classes is not None
    labels = np.unique(training.labels, return_inverse=True)[1] if is_classifier else training.labels
    if is_counted := isinstance(cv, Integral):
        count = as_count(cv, "cv", at_least=2)
        if groups is not None:
            raise InputError("groups needs a splitter that uses them, as in cv=GroupKFold(5).")
        rows = np.flatnonzero(training.sample_weights)
        labels = labels[rows]
        if count > len(rows):
            warn(f"{count:,} folds are more than the {len(rows):,} rows, so each row is one.")
            count = max(len(rows), 2)
        if is_classifier and np.unique(labels, return_counts=True)[1].min() < count:
            cv = PredefinedSplit(dealt(labels, count, np.random.default_rng(0)))
        else:
            cv = (StratifiedKFold if is_classifier else KFold)(count, shuffle=True, random_state=0)
    is_each_row = type(cv) is LeaveOneOut or (is_counted and count == len(rows))
    if (
        is_each_row
        and is_built_in
        and training.features_from is None
        and np.count_nonzero(training.sample_weights) > 1
    ):
        return [None]
    try:
        folds: list[Fold] = [
            (rows[train], rows[test])
            for train, test in check_cv(cv).split(rows[:, None], labels, groups)
            if training.sample_weights[rows[test]].any()
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            _cure("cv", "cv cannot split this data: ")
            + f"{error} "
            + _cure("fewer folds", "Use fewer folds, or another splitter.")
        ) from None
    if not folds:
        raise InputError(
            "cv gave no folds, or no fold with a row of positive weight to score. "
            "Pass a number, a splitter, or a list of (train, test) rows."
        )
    return folds


def constant_model(training: Training, rows: Array) -> Model | None:
    """Where these rows hold only one class, the model that always predicts it, as LIBSVM's does."""
    if training.classes is None:
        return None
    template = training.template
    count = len(training.classes)
    present = np.unique(training.codes[rows][template._weights[rows] > 0])
    if len(present) != 1:
        return None
    scores = np.where(np.arange(count) == present[0], 1.0, -1.0)[1 if count == 2 else 0 :]
    model = model_from(template, _no_terms(template, len(scores)), scores, None)
    return replace(model, classes=training.classes, _scheme=training.scheme("ovr"))


def _no_terms(template: Problem, count: int) -> Expansion:
    return Expansion(template.kernel._centres(template.X, np.arange(0)), np.zeros((0, count)))


def held_out_predictions(training: Training, scheme: Scheme, cv: Any, options: Options) -> Array:
    """Each row's prediction by the model of the folds that it is not in."""
    folds = split(training, cv)
    predictions = training.labels.copy()
    if folds[0] is None:
        return predictions_from(*left_out_scores(training, scheme, options)[:2]).astype(predictions.dtype)
    with options.watch:
        for done, (rows, held_out) in enumerate(filter(None, folds)):
            options.watch.show(done / len(folds), f"fold {done + 1} of {len(folds)}")
            each = replace(options, watch=Watch())
            fold = training.learnt_from(rows)
            model = constant_model(fold, rows) or train(fold.among(rows), scheme, each).model
            predictions[held_out] = model.predict(fold.template.X[held_out])
    return predictions


class AlongC(NamedTuple):
    """A line of a search: its `points` are fitted in turn, and each gets a model or the reason for none."""

    kernel: Kernel
    costs: list[float]
    multi_class: Scheme

    @property
    def points(self) -> list[tuple[Any, ...]]:
        return [(self.kernel, C) for C in self.costs]

    def models(self, training: Training) -> Iterator[Model | str]:
        training = training.with_choice(self.kernel, self.costs[-1])
        scheme = training.scheme(self.multi_class)
        jobs = list(map(Job, training.tasks(scheme)))
        options = Options(Watch(), FOLD_TOL, first="native")
        for fits in zip(*solve_jobs(training, jobs, options, costs=self.costs), strict=True):
            errors = [str(each) for each in fits if isinstance(each, SvmqpError)]
            yield errors[0] if errors else joined(training, scheme, list(fits))


def scores_along(training: Training, line: Any, fold: Fold, scorer: Any) -> list[Score]:
    if fold is None:
        return [_left_out(training.with_choice(*point), scorer, line.multi_class) for point in line.points]
    training = training.learnt_from(fold[0])
    try:
        constant = constant_model(training, fold[0])
        models = [constant] * len(line.points) if constant else line.models(training.among(fold[0]))
    except SvmqpError as error:
        models = [str(error)] * len(line.points)
    return [
        Score(error=each) if isinstance(each, str) else scored(training, each, fold[1], scorer)
        for each in models
    ]


def scored(training: Training, model: Model, rows: Array, scorer: Any) -> Score:
    weights = training.sample_weights
    gap = max((proof.gap for proof in model._proofs), default=0.0)
    weighted = {"sample_weight": weights[rows]} if np.ptp(weights) > 0 else {}
    X, y = training.template.X[rows], training.labels[rows]
    if _is_accuracy(scorer):  # scikit-learn's checks would take longer than a small fit
        return Score(np.average(model.predict(X) == y, weights=weights[rows]), gap)
    try:
        value = float(
            scorer(_Regressor(model) if model.classes is None else _Classifier(model), X, y, **weighted)
        )
    except Exception as error:  # the scorer is the user's
        if is_from_signal_handler(error):
            raise
        return Score(gap=gap, error=f"The scorer raised {error!r}.")
    return Score(value, gap, "The score is NaN." if math.isnan(value) else "")


def _left_out(training: Training, scorer: Any, multi_class: Scheme) -> Score:
    try:
        model, scores, gap = left_out_scores(training, multi_class, Options(Watch(), first="native"))
    except SvmqpError as error:
        return Score(error=str(error))
    rows = np.flatnonzero(training.sample_weights)
    if _is_accuracy(scorer):
        is_right = (predictions_from(model, scores) == training.labels)[rows]
        return Score(is_right.mean(), gap, variance=is_right.var())
    nothing = _no_terms(training.template, scores.shape[1])
    each = [
        scored(training, replace(model, _terms=nothing, _intercepts=scores[row]), np.array([row]), scorer)
        for row in rows
    ]
    return summarised(each)._replace(gap=gap)


def summarised(scores: Sequence[Score]) -> Score:
    """The mean and the variance of all, the worst gap, and the first error."""
    values, gaps, errors, variances = zip(*scores, strict=True)
    error = next(filter(None, errors), "")
    return Score(float(np.mean(values)), np.max(gaps), error, np.var(values) + np.mean(variances))


def _is_accuracy(scorer: Any) -> bool:
    return repr(scorer) == _ACCURACY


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
