"""From scores to probabilities: Platt's sigmoids, pairwise coupling, and LIBSVM's two other estimates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._stored import Stored

LEAST = 1e-7  # LIBSVM keeps each pair's probability this far from 0 and 1
MARKS = 10
_SETTLED = 0.005  # LIBSVM's stopping rule for the coupling, so that both tools print the same numbers


@dataclass(frozen=True, eq=False)
class Calibration(Stored, kind="Calibration"):
    """What `parameters` holds depends on the method.

    - "sigmoid": a row (A, B) for each score f, whose positive side has the probability 1/(1 + exp(Af + B)).
    - "class_sigmoid": the same for each class's score, and the likeliest class is the prediction.
    - "laplace": the scale of a regression's errors.
    - "density": the rising scores at which a one-class model's probability of "inside" gains a tenth.
    """

    method: Literal["sigmoid", "class_sigmoid", "laplace", "density"]
    parameters: Array


def log_odds(scores: Array, sigmoids: Array) -> Array:
    return -(scores * sigmoids[:, 0] + sigmoids[:, 1])


def normalised(odds: Array) -> Array:
    """From the log-odds of each class against the rest, or in one column, of the second of two."""
    from scipy.special import expit, log_expit, softmax

    return expit(np.hstack([-odds, odds])) if odds.shape[1] == 1 else softmax(log_expit(odds), axis=1)


def coupled(odds: Array, order: Array) -> Array:
    """From the log-odds of each pair's first class, by the second method of Wu, Lin and Weng (2004).

    With r[i, j] the chance that i beats j, it minimises Σ (r[j, i]·pᵢ − r[i, j]·pⱼ)² = pᵀQp over the
    simplex, one class at a time in `order`.
    """
    from scipy.special import expit

    count = len(order)
    first, second = np.triu_indices(count, 1)
    beats = np.zeros((count, count, len(odds)))
    beats[first, second] = np.clip(expit(odds.T), LEAST, 1 - LEAST)
    beats[second, first] = 1 - beats[first, second]
    Q = -beats * beats.transpose(1, 0, 2)
    Q[order, order] = (beats**2).sum(axis=0)[order]
    p = np.full((count, len(odds)), 1 / count)
    for _ in range(max(100, count)):
        Qp = np.einsum("ijr,jr->ir", Q, p)
        is_moving = np.abs(Qp - (p * Qp).sum(axis=0)).max(axis=0) >= _SETTLED / count
        if not is_moving.any():
            break
        for k in order:
            step = is_moving * ((p * Qp).sum(axis=0) - Qp[k]) / Q[k, k]
            p[k] += step
            p /= 1 + step
            Qp = (Qp + step * Q[k]) / (1 + step)
    return p.T


def of_density(scores: Array, marks: Array) -> Array:
    """Outside and inside, for a column of one-class scores."""
    inside = np.clip(np.searchsorted(marks, scores, side="right") / MARKS, 0.001, 0.999)
    return np.hstack([1 - inside, inside])
