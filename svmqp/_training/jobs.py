"""Solve many problems of one training set: its pairs of classes, its folds, and its values of C.

Small ones go through a `Batch`, and whatever that cannot take or certify is solved on its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._linalg.arrays import Array, stored_width
from svmqp._optimality.repair import repaired
from svmqp._process import failure_ignored
from svmqp._programs.setup import prepare
from svmqp._solving.options import Options
from svmqp._solving.solve import solved
from svmqp._solving.start import candidate_from
from svmqp._training.batch import Batch
from svmqp._training.fit import Fit, Job
from svmqp._training.plan import Plan
from svmqp._training.training import Training
from svmqp._training.workers import run_tasks, worker_count
from svmqp._watch import Watch
from svmqp.errors import SvmqpError

_WORTH_A_THREAD = 300_000  # entries of X, below which a solve holds the GIL for most of its time
Keep = Callable[[Training, Job, Fit], tuple[Any, ...]]


# Of one job at each C: what `keep` made of its fit, or an error; or else a β to go on from, or nothing yet.
Answers = list[Any]
_DONE = tuple, SvmqpError


def _whole_fit(training: Training, job: Job, fit: Fit) -> Fit:
    return fit


def solve_jobs(
    training: Training,
    jobs: Sequence[Job],
    options: Options,
    n_jobs: int | None = None,
    *,
    costs: Sequence[float] | None = None,
    keep: Keep = _whole_fit,
) -> list[list[Any]]:
    """What `keep` makes of each job's `Fit` at each C. With `costs`, errors are answers too."""
    sizes = [len(job.rows(training)) for job in jobs]
    watch = options.watch
    # One problem shows its gap; several show how many are done.
    each = options if len(jobs) == 1 else replace(options, watch=Watch())
    plan = Plan.of(training.template, sizes, costs or [training.template.C], each)
    answers: list[Any] = [[None] * len(plan.costs) for _ in jobs]
    chunks = plan.chunks(sizes)
    batch = plan.batch(training) if chunks and worker_count(n_jobs, len(chunks)) == 1 else None
    tasks = [(training, [jobs[k] for k in chunk], plan, keep, batch) for chunk in chunks]
    for chunk, found in zip(
        chunks, run_tasks(_in_batch, tasks, n_jobs, watch, None if plan.in_numpy else each.watch), strict=True
    ):
        for k, own in zip(chunk, found, strict=False):
            answers[k] = own
    left = [k for k, own in enumerate(answers) if not all(isinstance(each, _DONE) for each in own)]
    alone = [(training, jobs[k], plan, keep, answers[k], costs is not None) for k in left]
    # Over explicit features a problem needs no cache of its own, and its passes are too short to share out.
    is_light = plan.explicit and max(sizes, default=0) * stored_width(training.template.X) > _WORTH_A_THREAD
    for k, own in zip(
        left, run_tasks(_on_its_own, alone, n_jobs, watch, each.watch if is_light else None), strict=True
    ):
        answers[k] = own
    return answers


def _in_batch(
    training: Training, jobs: list[Job], plan: Plan, keep: Keep, batch: Batch | None
) -> list[Answers]:
    """Empty if the batch failed. Each problem on its own has other routes, and says what is wrong."""
    by_cost = []
    if batch := batch or plan.batch(training):
        with failure_ignored(), np.errstate(all="ignore"):  # a wrong answer shows in its certificate
            by_cost = list(batch.solve(jobs, plan.costs, plan.options.tol))
    return [
        [keep(training, job, each) if isinstance(each, Fit) else each for each in own]
        for job, own in zip(jobs, zip(*by_cost, strict=True), strict=False)
    ]


def _on_its_own(
    training: Training, job: Job, plan: Plan, keep: Keep, answers: Answers, keeps_errors: bool
) -> Answers:
    """Fill in the answers that are missing, each from the last solution or else from the batch's β."""
    part = training.without(job.held_out)
    form = last = None
    for k, (C, answer) in enumerate(zip(plan.costs, answers, strict=True)):
        if isinstance(answer, _DONE):
            last = None
            continue
        try:
            if form is None:
                rows, problem = part.problem(job.task)
                matrix = part.store.block(problem.kernel, part.template.X, rows) if plan.stores else None
                form = prepare(problem, explicit=plan.explicit, matrix=matrix)
            if keeps_errors and C != form.source.C:
                form = prepare(form.source._replace(C=C), space=form.space)
            start = candidate_from(last, form) if last else _start(job, plan, form, rows, answer)
            with part.naming(job.task, rows):
                last, caveat = solved(form, replace(plan.options, start=start))
        except SvmqpError as error:
            if not keeps_errors:
                raise
            answers[k], last = error, None
        else:
            answers[k] = keep(training, job, Fit.of(rows, last, caveat))
    return answers


def _start(job: Job, plan: Plan, form: Form, rows: Array, beta: Array | None) -> Candidate | None:
    if beta is None and job.whole and form.rows is not None and form.source._family is None:
        beta = job.start(rows)
    if beta is None and plan.in_numpy:  # any start puts the general method first, before CVXPY
        beta = form.zero.beta
    return Candidate(repaired(form, beta).beta) if beta is not None and np.isfinite(beta).all() else None
