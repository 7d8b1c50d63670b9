"""Fit what turns a trained model's scores into probabilities, by LIBSVM's methods."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._probability import MARKS, Calibration
from svmqp._solving.options import Options
from svmqp._solving.outcome import warn
from svmqp._training.held_out import held_out_scores
from svmqp._training.multiclass import Trained
from svmqp._training.training import Training
from svmqp.errors import InputError

_ZERO_RISE_TOL = 1e-9  # of the covariance of the targets with scores of size 1
_OUTLIER = 5.0  # standard deviations, beyond which an error does not count toward the scale


def calibrated(
    training: Training, trained: Trained, seed: int, options: Options, n_jobs: int | None = None
) -> Trained:
    """A logistic model's scores are log-odds already, and it is left as it is."""
    model, template = trained.model, training.template
    if model._is_logistic:
        return trained
    if model._family == "one_class":
        scores = model._scores(template.X)[:, 0]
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
        if flat := sum(slope == 0 for slope, _ in sigmoids):
            where = f" in {flat} of the {len(sigmoids)} binary problems" if len(sigmoids) > 1 else ""
            warn(
                f"On held-out rows a higher score does not make its class likelier{where}, so the "
                "probabilities there are only the class shares. Use more rows, or another kernel or C."
            )
    return trained._replace(model=replace(model, _calibration=calibration))


def platt(scores: Array, is_positive: Array, weights: Array) -> Array:
    """The likeliest A and B of 1/(1 + exp(Af + B)), or if that does not rise with f, the class shares.

    Platt's targets stop short of 0 and 1, so separated scores have a finite answer.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    negatives, positives = np.bincount(is_positive, weights, 2)
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / weights.sum()
    size = np.abs(scores).max() or 1.0
    mean = weights @ scores
    design = np.column_stack([(scores - mean) / size, np.ones(len(scores))])
    # The loss is convex, so its slope at the best flat sigmoid tells on which side of 0 the best A is.
    if (weights * targets) @ design[:, 0] <= _ZERO_RISE_TOL:
        return np.array([0.0, np.log(negatives / positives)])

    def loss(point: Array) -> tuple[float, Array]:
        z = design @ point
        return weights @ (np.logaddexp(0, z) - (1 - targets) * z), (weights * (targets - expit(-z))) @ design

    slope, offset = minimize(loss, np.zeros(2), jac=True, bounds=[(None, 0), (None, None)], tol=1e-14).x
    return np.array([slope / size, offset - slope * mean / size])


def laplace_scale(errors: Array) -> float:
    sizes = np.abs(errors)
    return sizes[sizes <= _OUTLIER * np.sqrt(2) * sizes.mean()].mean()


def density_marks(scores: Array) -> Array:
    """Midway between the quintiles of the scores outside, 0, and the quintiles of those inside."""
    scores = np.sort(scores)
    half = MARKS // 2
    outside = np.searchsorted(scores, 0.0)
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
