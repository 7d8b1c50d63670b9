"""Each problem's scores on rows that it was not trained on, for calibration and leave-one-out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.lower import loss_terms
from svmqp._linalg.arrays import Array
from svmqp._solving.options import Options
from svmqp._training.fit import Fit, Job
from svmqp._training.jobs import solve_jobs
from svmqp._training.multiclass import Trained, joined
from svmqp._training.training import Task, Training

FOLDS = 5  # as in LIBSVM
_TOL = 1e-4  # the choice of folds moves a score far more


def dealt(labels: Array, count: int, random: np.random.Generator) -> Array:
    """A fold for each row. Each class is shuffled and dealt in turn, so it may be of any size."""
    order = random.permutation(len(labels))
    folds = np.empty(len(labels), int)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % count
    return folds


def held_out_scores(
    training: Training, trained: Trained, seed: int, options: Options, n_jobs: int | None = None
) -> list[tuple[Array, Array]]:
    """For each problem of `trained`: its rows of positive weight, and their scores."""
    labels = np.zeros(len(training.labels)) if training.codes is None else training.codes
    counted = training.template._weights > 0
    folds = np.full(len(labels), -1)
    folds[counted] = dealt(labels[counted], FOLDS, np.random.default_rng(seed))
    scores, _ = scores_without(training, trained, folds, replace(options, tol=max(options.tol, _TOL)), n_jobs)
    owns = [folds[fit.rows] >= 0 for fit in trained.fits]
    return [(fit.rows[own], found[own]) for fit, own, found in zip(trained.fits, owns, scores, strict=True)]


def scores_without(
    training: Training, trained: Trained, folds: Array, options: Options, n_jobs: int | None = None
) -> tuple[list[Array], float]:
    """Each problem's score on each of its rows, when trained without that row's fold; and the largest gap.

    A fold of −1 is never held out. One without a support vector changes nothing, and needs no refit.
    """
    scores, jobs, places = [], [], []
    for task, whole in zip(training.tasks(trained.model._scheme), trained.fits, strict=True):
        own = folds[whole.rows]
        y, weights = training.targets(task, whole.rows)
        needed = np.unique(folds[whole.support] if _rests_on_support(training, task, whole) else own)
        is_refitted = np.isin(own, needed) | (own < 0)
        scores.append(found := np.zeros(len(own)))
        found[~is_refitted] = _scores(training, whole, whole.rows[~is_refitted])
        for fold in needed[needed >= 0]:
            held = np.flatnonzero(own == fold)
            left = y[(own != fold) & (weights > 0)]
            if len(left) and (training.codes is None or np.ptp(left)):
                jobs.append(Job(task, whole.rows[held], whole))
                places.append((found, held))
            else:  # the one class that is left, if any, always wins
                found[held] = np.sign(left.sum())
    with options.watch:
        answers = solve_jobs(training, jobs, options, n_jobs, keep=_on_held_out)
    for (found, held), ((values, _),) in zip(places, answers, strict=True):
        found[held] = values
    gaps = [fit.certificate.gap for fit in trained.fits] + [gap for ((_, gap),) in answers]
    return scores, max(gaps)


def _rests_on_support(training: Training, task: Task, whole: Fit) -> bool | np.bool:
    """Whether the other rows can go. Without a free row to pin it, the intercept may depend on them."""
    template = training.template
    if template._family or not template._is_sum_over_support:
        return False
    y, weights = training.targets(task, whole.support)
    terms = loss_terms(template._replace(y=y, _weights=weights))
    is_free = (terms.lower < whole.beta) & (whole.beta < terms.upper)
    return is_free.any() or not template.intercept


def _on_held_out(training: Training, job: Job, fit: Fit) -> tuple[Array, float]:
    return _scores(training, fit, job.held_out), fit.certificate.gap


def _scores(training: Training, fit: Fit, rows: Array) -> Array:
    model = joined(training, "single", [fit]) if training.template.kernel._is_precomputed else fit.model
    return model._scores(training.template.X[rows])[:, 0]
