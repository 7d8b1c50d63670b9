"""Each problem's scores on rows that it was not trained on, which calibration needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate
from svmqp._linalg.arrays import Array
from svmqp._optimality.repair import repaired
from svmqp._programs.setup import prefers_features
from svmqp._solving.options import Options
from svmqp._training.multiclass import Piece, Trained, joined
from svmqp._training.training import Task, Training, fit
from svmqp._training.workers import run_tasks
from svmqp._watch import Watch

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
    counted, folds = training.template._weights > 0, np.full(len(labels), -1)
    folds[counted] = dealt(labels[counted], FOLDS, np.random.default_rng(seed))
    each = replace(options, watch=Watch(), tol=max(options.tol, _TOL))
    problems = zip(training.tasks(trained.model._scheme), trained.pieces, strict=True)
    tasks = [(training, task, piece, folds, each) for task, piece in problems]
    with options.watch:
        return run_tasks(_of_problem, tasks, n_jobs, options.watch)


def _of_problem(
    training: Training, task: Task, whole: Piece, folds: Array, options: Options
) -> tuple[Array, Array]:
    template, explicit = training.template, prefers_features(training.template)
    own = whole.rows[folds[whole.rows] >= 0]
    beta, scores = np.zeros(len(folds)), np.zeros(len(own))
    beta[whole.support] = whole.beta
    for fold in np.unique(folds[own]):
        is_held = folds[own] == fold
        kept = own[~is_held]
        sides = np.zeros(1) if training.codes is None else np.unique(training.codes[kept] == task.positive)
        if not len(kept) or (training.codes is not None and len(sides) < 2):
            scores[is_held] = (2.0 * sides - 1).sum() if len(kept) else 0.0
            continue
        weights = np.where(folds == fold, 0.0, template._weights)
        part = replace(training, template=template._replace(_weights=weights), in_fold=folds != fold)
        rows, form = part.form(task, explicit)
        is_near = form.rows is not None and template._family is None
        start = Candidate(repaired(form, beta[rows]).beta) if is_near else None
        piece = Piece.of(fit(part, task, rows, form, replace(options, start=start)))
        model = joined(part, "single", [piece])
        scores[is_held] = (
            model._terms.scores(model.kernel, template.X[own[is_held]])[:, 0] + model._intercepts
        )
    return own, scores
