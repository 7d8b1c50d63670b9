"""Exact leave-one-out: only support vectors need a refit, and each starts from the full solution."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._process import check_fits
from svmqp._solving.options import Options
from svmqp._training.held_out import scores_without
from svmqp._training.multiclass import solve_all
from svmqp._training.training import Scheme, Training
from svmqp._watch import Watch

_NEVER = -1e100  # the score of a class that training did not see


def left_out_scores(training: Training, scheme: Scheme, options: Options) -> tuple[Model, Array, float]:
    """The model of all rows; each row's scores, one a problem, by the model without it; the largest gap."""
    trained = solve_all(training, scheme, replace(options, watch=Watch()))
    size = len(training.labels)
    model = trained.model
    count = len(trained.fits)
    check_fits(8 * size * count, f"{count:,} scores for each of {size:,} rows", "Use fewer folds.")
    own, gap = scores_without(training, trained, np.arange(size), options)
    scores = model._scores(training.template.X)
    for k, fit in enumerate(trained.fits):
        scores[fit.rows, k] = own[k]
    if model._scheme == "ovr":
        codes = training.codes
        counted = np.flatnonzero(training.template._weights)
        alone = counted[np.bincount(codes[counted])[codes[counted]] == 1]
        scores[alone, codes[alone]] = _NEVER
    return model, scores, gap


def predictions_from(model: Model, scores: Array) -> Array:
    return scores[:, 0] if model.classes is None else model.classes[model._winners(scores)]
