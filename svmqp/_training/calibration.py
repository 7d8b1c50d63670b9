"""Fit what turns a trained model's scores into probabilities, by LIBSVM's methods."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._probability import MARKS, Calibration
from svmqp._solving.options import Options
from svmqp._training.held_out import held_out_scores
from svmqp._training.multiclass import Trained
from svmqp._training.training import Training
from svmqp.errors import InputError

_NEWTON_STEPS, _HALVINGS = 100, 40
_OUTLIER = 5.0  # standard deviations, beyond which an error does not count toward the scale


def calibrated(
    training: Training, trained: Trained, seed: int, options: Options, n_jobs: int | None = None
) -> Trained:
    """A logistic model's scores are log-odds already, and it is left as it is."""
    model, template = trained.model, training.template
    if model._is_logistic:
        return trained
    if model._family == "one_class":
        scores = model._terms.scores(model.kernel, template.X)[:, 0] + model._intercepts
        calibration = Calibration("density", density_marks(scores[template._weights > 0]))
    elif training.codes is None:
        ((rows, scores),) = held_out_scores(training, trained, seed, options, n_jobs)
        calibration = Calibration("laplace", np.array([laplace_scale(template.y[rows] - scores)]))
    else:
        held_out = held_out_scores(training, trained, seed, options, n_jobs)
        sigmoids = [
            platt(scores, training.codes[rows] == task.positive, training.sample_weights[rows])
            for task, (rows, scores) in zip(training.tasks(model._scheme), held_out, strict=True)
        ]
        calibration = Calibration("sigmoid", np.array(sigmoids))
    return replace(trained, model=replace(model, _calibration=calibration))


def platt(scores: Array, is_positive: Array, weights: Array) -> Array:
    """The likeliest A and B of 1/(1 + exp(Af + B)), by Newton's method.

    Platt's targets stop short of 0 and 1, so separated scores have a finite answer.
    """
    from scipy.special import expit

    negatives, positives = np.bincount(is_positive, weights, 2)
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    size = float(np.abs(scores).max()) or 1.0
    design, weights = np.column_stack([scores / size, np.ones(len(scores))]), weights / weights.sum()

    def loss(point: Array) -> float:
        z = design @ point
        return float(weights @ (np.logaddexp(0, z) - (1 - targets) * z))

    point = np.array([0.0, np.log((negatives + 1) / (positives + 1))])
    for _ in range(_NEWTON_STEPS):
        p, value = expit(-design @ point), loss(point)
        gradient = (weights * (targets - p)) @ design
        step = np.linalg.lstsq((design.T * (weights * p * (1 - p))) @ design, -gradient, rcond=1e-12)[0]
        if -gradient @ step < 1e-15:
            break
        trials = (point + step / 2**halvings for halvings in range(_HALVINGS))
        if (lower := next((trial for trial in trials if loss(trial) < value), None)) is None:
            break
        point = lower
    return point / [size, 1.0]


def laplace_scale(errors: Array) -> float:
    sizes = np.abs(errors)
    return float(sizes[sizes <= _OUTLIER * np.sqrt(2) * sizes.mean()].mean())


def density_marks(scores: Array) -> Array:
    """Midway between the quintiles of the scores outside, 0, and the quintiles of those inside."""
    scores, half = np.sort(scores), MARKS // 2
    outside = int(np.searchsorted(scores, 0.0))
    inside = len(scores) - outside
    if min(outside, inside) < half:
        raise InputError(
            f"One-class probabilities need {half} rows on each side of the boundary, but {inside:,} are "
            f"inside and {outside:,} outside. Use more rows, or a nu nearer to 0.5."
        )
    steps = np.arange(half)
    below, above = scores[steps * outside // half], scores[outside - 1 + (steps + 1) * inside // half]
    ends = np.concatenate([below, [0.0], above])
    return (ends[:-1] + ends[1:]) / 2
