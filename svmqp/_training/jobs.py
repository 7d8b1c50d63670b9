"""Solve many problems of one training set: its pairs of classes, its folds, and its values of C.

They follow the plan of one solve. Where that starts with a `Batch`, they take it together, and whatever it
does not certify goes on alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.lower import plain_form
from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._gram.sharing import whole_matrix_pays
from svmqp._linalg.arrays import Array, stored_width
from svmqp._optimality.repair import repaired
from svmqp._problem import Problem
from svmqp._process import failure_ignored
from svmqp._programs.setup import prefers_features, prepare
from svmqp._solving.batch import Batch
from svmqp._solving.options import Options
from svmqp._solving.plan import plan
from svmqp._solving.solve import solved
from svmqp._solving.start import candidate_from
from svmqp._training.fit import Fit, Job
from svmqp._training.job_batch import JobBatch
from svmqp._training.training import Training
from svmqp._training.workers import run_tasks, worker_count
from svmqp._watch import Watch
from svmqp.errors import SvmqpError

_WORTH_A_THREAD = 300_000  # entries of X, below which a solve holds the GIL for most of its time
# A thread takes one chunk at a time. Over explicit features a row is so little work that it needs more.
_CHUNKS, _KERNEL_CHUNK, _LINEAR_CHUNK, _LARGEST_CHUNK = 32, 2048, 8192, 32768
Keep = Callable[[Training, Job, Fit], tuple[Any, ...]]


# Of one job at each C: what `keep` made of its fit, or an error; or else a β to go on from, or nothing yet.
Answers = list[Any]
_DONE = tuple, SvmqpError


class Shared(NamedTuple):
    """What is settled once for all the jobs."""

    costs: Sequence[float]
    options: Options  # for a problem on its own
    explicit: bool
    stores: bool  # whether such a problem is given its block of the whole Gram matrix
    batch: Any  # the method, if the plan starts with it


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
    shared, form = _shared(training.template, sizes, costs or [training.template.C], each)
    answers: list[Any] = [[None] * len(shared.costs) for _ in jobs]
    if method := shared.batch:
        chunks = _chunks(
            sizes, method.most_rows(form), _LINEAR_CHUNK if method.is_linear(form) else _KERNEL_CHUNK
        )
        batch = _job_batch(training, shared, form) if worker_count(n_jobs, len(chunks)) == 1 else None
        tasks = [(training, [jobs[k] for k in chunk], shared, keep, batch) for chunk in chunks]
        found = run_tasks(_in_batch, tasks, n_jobs, watch, each.watch if method.solver == "native" else None)
        for chunk, results in zip(chunks, found, strict=True):
            for k, own in zip(chunk, results, strict=False):
                answers[k] = own
    left = [k for k, own in enumerate(answers) if not all(isinstance(each, _DONE) for each in own)]
    alone = [(training, jobs[k], shared, keep, answers[k], costs is not None) for k in left]
    # Over explicit features a problem needs no cache of its own, and its passes are too short to share out.
    is_light = shared.explicit and max(sizes, default=0) * stored_width(training.template.X) > _WORTH_A_THREAD
    for k, own in zip(
        left, run_tasks(_on_its_own, alone, n_jobs, watch, each.watch if is_light else None), strict=True
    ):
        answers[k] = own
    return answers


def _shared(
    template: Problem, sizes: list[int], costs: Sequence[float], options: Options
) -> tuple[Shared, Any]:
    """And the form of all the rows, which stands for each problem in the plan, if it has one."""
    explicit, gram, sizes = prefers_features(template), Gram(template.kernel, template.X), sizes * len(costs)
    stores = not explicit and whole_matrix_pays(gram, sizes, options.cache_mb)
    form = batch = None
    is_plain = template._is_sum_over_support and not template._is_centred
    if options.first and sizes and is_plain and (template.intercept or not template._family):
        form = plain_form(template, Space(gram, explicit=explicit))
        method = next(plan(form, replace(options, sizes=sizes)))
        options = replace(options, first=method.solver, sizes=())
        if isinstance(method, Batch) and (method.solver == "native" or not template._family):
            batch = method
    return Shared(costs, options, explicit, stores, batch), form


def _chunks(sizes: list[int], most_rows: int, least_chunk: int) -> list[list[int]]:
    """Which problems go through a batch together."""
    chunks: list[list[int]] = []
    room = 0
    for k, size in enumerate(sizes):
        if size <= most_rows:
            if size > room:
                chunks.append([])
                room = min(max(sum(sizes) // _CHUNKS, least_chunk), _LARGEST_CHUNK)
            chunks[-1].append(k)
            room -= size
    return chunks


def _job_batch(training: Training, shared: Shared, form: Form | None = None) -> JobBatch | None:
    """None where the compiled code cannot run. A worker lowers the form again, and is not sent it."""
    template = training.template
    with failure_ignored():
        form = form or plain_form(
            template, Space(Gram(template.kernel, template.X), explicit=shared.explicit)
        )
        whole = partial(training.store.whole, template.kernel, template.X)
        terms_a_row = 2 if template._family == "nu_regression" else 1
        return JobBatch(training, form.space, shared.batch.engine(form, shared.options, whole, terms_a_row))
    return None


def _in_batch(
    training: Training, jobs: list[Job], shared: Shared, keep: Keep, batch: JobBatch | None
) -> list[Answers]:
    """Empty if the batch failed. Each problem on its own has other routes, and says what is wrong."""
    by_cost = []
    if batch := batch or _job_batch(training, shared):
        with failure_ignored(), np.errstate(all="ignore"):  # a wrong answer shows in its certificate
            by_cost = list(batch.solve(jobs, shared.costs, shared.options.tol))
    return [
        [keep(training, job, each) if isinstance(each, Fit) else each for each in own]
        for job, own in zip(jobs, zip(*by_cost, strict=True), strict=False)
    ]


def _on_its_own(
    training: Training, job: Job, shared: Shared, keep: Keep, answers: Answers, keeps_errors: bool
) -> Answers:
    """Fill in the answers that are missing, each from the last solution or else from the batch's β."""
    part = training.without(job.held_out)
    form = last = None
    for k, (C, answer) in enumerate(zip(shared.costs, answers, strict=True)):
        if isinstance(answer, _DONE):
            last = None
            continue
        try:
            if form is None:
                rows, problem = part.problem(job.task)
                matrix = part.store.block(problem.kernel, part.template.X, rows) if shared.stores else None
                form = prepare(problem, explicit=shared.explicit, matrix=matrix)
            if keeps_errors and C != form.source.C:
                form = prepare(form.source._replace(C=C), space=form.space)
            start = candidate_from(last, form) if last else _start(job, form, rows, answer)
            with part.naming(job.task, rows):
                last, caveat = solved(form, replace(shared.options, start=start))
        except SvmqpError as error:
            if not keeps_errors:
                raise
            answers[k], last = error, None
        else:
            answers[k] = keep(training, job, Fit.of(rows, last, caveat))
    return answers


def _start(job: Job, form: Form, rows: Array, beta: Array | None) -> Candidate | None:
    if beta is None and job.whole and form.rows is not None and form.source._family is None:
        beta = job.start(rows)
    return Candidate(repaired(form, beta).beta) if beta is not None and np.isfinite(beta).all() else None
