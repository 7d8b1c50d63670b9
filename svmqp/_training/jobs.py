"""Solve many problems of one training set: its pairs of classes, its folds, and its values of C.

They share the Gram matrix where that pays. Small ones go through a `Batch`, and whatever that cannot take or
certify is solved on its own.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp._form.form import Candidate
from svmqp._gram.tiled import as_tiled, is_tiled
from svmqp._linalg.arrays import Array, stored_width
from svmqp._optimality.repair import repaired
from svmqp._process import is_from_signal_handler
from svmqp._programs.setup import prefers_features, prepare
from svmqp._solving.options import Options
from svmqp._solving.solve import solved
from svmqp._solving.start import candidate_from
from svmqp._training.gram_store import LARGEST_STORED
from svmqp._training.piece import Job, Piece
from svmqp._training.training import Training
from svmqp._training.warm_up import spares_the_compiler
from svmqp._training.workers import run_tasks, worker_count
from svmqp._watch import Watch, load_off_the_clock
from svmqp.errors import SvmqpError
from svmqp.kernels import Linear, Polynomial
from svmqp.penalties import Ridge

# Rows of a problem up to which a batch is the quicker: as one of several, as the only one, and where the
# linear engine competes. All three are measured by `benchmarks/batch.py`.
_BATCH_ROWS, _LONE_ROWS, _EXPLICIT_ROWS = 5000, 1500, 500
_CHUNK_ROWS = 2048  # of the problems that one thread takes at a time
_WHOLE_ROWS = 700  # up to which the engine would ask for the whole matrix anyway
# The whole matrix pays once the problems' own matrices cover it this often, and reading is then cheaper than
# computing: where that cover, times the multiply-adds for an entry, reaches `_DEAR`.
_LEAST_COVER, _DEAR, _EXP_COST = 1.2, 200, 16

Keep = Callable[[Training, Job, Piece], Any]


@dataclass(frozen=True)
class _Plan:
    costs: Sequence[float]
    options: Options
    keep: Keep | None
    explicit: bool
    shares: bool  # whether the batch reads the whole Gram matrix
    stores: bool  # whether a problem on its own is given its block of it
    batch_rows: int = 0  # of the largest problem in a batch
    from_zero: bool = False  # whether to give it a start in any case, so that the polish is tried first


def solve_jobs(
    training: Training,
    jobs: Sequence[Job],
    options: Options,
    n_jobs: int | None = None,
    *,
    costs: Sequence[float] | None = None,
    keep: Keep | None = None,
) -> list[list[Any]]:
    """Each job's `Piece` at each C, or what `keep` makes of it. With `costs`, errors are answers too."""
    template, watch, workers = training.template, options.watch, worker_count(n_jobs, len(jobs))
    sizes = [len(training.rows_of(job.task) if job.whole is None else job.whole.rows) for job in jobs]
    # One problem shows its gap; several show how many are done.
    each = options if len(jobs) == 1 else replace(options, watch=Watch())
    if is_spared := options.prefers_native and spares_the_compiler(sizes * len(costs or [0])):
        each = replace(each, prefers_native=False)
    plan = replace(_planned(training, sizes, costs or [template.C], each, keep), from_zero=is_spared)
    answers: list[list[Any]] = [[None] * len(plan.costs) for _ in jobs]
    chunks = _chunks(sizes, _most_rows(training, plan, len(jobs)))
    plan = replace(plan, batch_rows=max((sizes[k] for chunk in chunks for k in chunk), default=0))
    tasks = [(training, [jobs[k] for k in chunk], plan) for chunk in chunks]
    for chunk, found in zip(chunks, _in_batches(tasks, n_jobs, workers, watch), strict=True):
        for k, own in zip(chunk, zip(*found, strict=True), strict=False):
            answers[k] = list(own)
    left = [k for k, own in enumerate(answers) if not all(isinstance(each, _Done) for each in own)]
    tasks_left = [(training, jobs[k], answers[k], plan, costs is not None) for k in left]
    for k, filled in zip(left, run_tasks(_on_its_own, tasks_left, n_jobs, watch), strict=True):
        answers[k] = filled
    return [[each.value for each in own] for own in answers]


@dataclass(frozen=True)
class _Done:
    value: Any


def _done(training: Training, job: Job, piece: Piece, plan: _Plan) -> _Done:
    return _Done(piece if plan.keep is None else plan.keep(training, job, piece))


def _planned(
    training: Training, sizes: list[int], costs: Sequence[float], options: Options, keep: Keep | None
) -> _Plan:
    template = training.template
    kernel, X, size = template.kernel, template.X, len(template.y)
    explicit, cover = prefers_features(template), len(costs) * sum(each**2 for each in sizes) / size**2
    fits = size <= LARGEST_STORED and 8 * size**2 <= (options.cache_mb or math.inf) * 2**20
    work = stored_width(X) + _EXP_COST if is_tiled(kernel) else math.inf
    pays = (cover >= _LEAST_COVER and cover * work >= _DEAR) or (size <= _WHOLE_ROWS and work == math.inf)
    shares = not explicit and (kernel._is_precomputed or (fits and pays))
    stores = not explicit and (len(costs) > 1 or (shares and work >= _DEAR))
    return _Plan(costs, options, keep, explicit, shares, stores)


def _most_rows(training: Training, plan: _Plan, count: int) -> int:
    """Of a problem in a batch, which takes the row forms of the loss table."""
    template, options = training.template, plan.options
    is_plain = template._kind == "soft" and type(template.penalty) is Ridge and not template._constraints
    if template._is_centred or not (
        is_plain and template.loss._row and options.prefers_native and options.polish
    ):
        return 0
    if plan.explicit:
        is_dense = isinstance(template.X, np.ndarray) and type(template.kernel) in (Linear, Polynomial)
        return _EXPLICIT_ROWS * is_dense
    most = _BATCH_ROWS if count > 1 or plan.shares else _LONE_ROWS
    return most * (plan.shares or is_tiled(template.kernel))


def _chunks(sizes: list[int], most: int) -> list[list[int]]:
    chunks: list[list[int]] = []
    room = 0
    for k, size in enumerate(sizes):
        if size <= most:
            if size > room:
                chunks.append([])
                room = _CHUNK_ROWS
            chunks[-1].append(k)
            room -= size
    return chunks


def _in_batches(tasks: list[Any], n_jobs: int | None, workers: int, watch: Watch) -> list[list[list[Any]]]:
    """For each chunk and C, each job's answer. A chunk has none where the compiled code cannot run."""
    if workers > 1 or not tasks:
        return run_tasks(_solve_chunk, tasks, n_jobs, watch)
    results: list[list[list[Any]]] = [[] for _ in tasks]
    if (batch := _batch(tasks[0][0], tasks[0][2])) is None:
        return results
    from svmqp._compiled.threads import run_all

    def run(k: int) -> None:
        training, jobs, plan = tasks[k]
        results[k] = _solve_chunk(training, jobs, plan, batch)
        if len(tasks) > 1 and threading.current_thread() is caller:
            watch.show(k / len(tasks), f"{k / len(tasks):.0%} of the problems")

    caller = threading.current_thread()
    run_all(run, range(len(tasks)))
    return results


def _solve_chunk(training: Training, jobs: list[Job], plan: _Plan, batch: Any = None) -> list[list[Any]]:
    if (batch := batch or _batch(training, plan)) is None:
        return []
    try:
        with np.errstate(all="ignore"):  # a failed attempt may hold anything, and its certificate says so
            found = list(batch.solve(jobs, plan.costs, plan.options))
    except Exception as error:  # each problem on its own has other routes, and says what failed
        if is_from_signal_handler(error):
            raise
        return []
    return [
        [
            _done(training, job, each, plan) if isinstance(each, Piece) else each
            for job, each in zip(jobs, answers, strict=True)
        ]
        for answers in found
    ]


def _batch(training: Training, plan: _Plan) -> Any:
    try:
        load_off_the_clock("svmqp._training.batch")
    except Exception as error:  # numba is broken, or switched off
        if is_from_signal_handler(error):
            raise
        return None
    from svmqp._methods.kernel.small import SmallEngine
    from svmqp._training.batch import Batch

    kernel, X = training.template.kernel, training.template.X
    features = kernel._checked_features(X) if plan.explicit else None
    source: Any = training.store.whole(kernel, X) if plan.shares else None
    if source is None and (
        tiled := as_tiled(Polynomial(1, coef0=0) if type(kernel) is Linear else kernel, X, X)
    ):
        source = tiled.compiled()
    if source is None:
        return None
    return Batch(training, source, features, SmallEngine(source, plan.batch_rows, plan.options.cache_mb))


def _on_its_own(
    training: Training, job: Job, answers: list[Any], plan: _Plan, keeps_errors: bool
) -> list[_Done]:
    """Fill in the answers that are missing, each from the batch's β or else from the last solution."""
    part = training if job.held_out is None else training.without(job.held_out)
    rows, form, last = None, None, None
    for k, C in enumerate(plan.costs):
        if isinstance(answers[k], _Done):
            last = None
            continue
        try:
            if form is None or rows is None:
                rows, form = part.form(job.task, plan.explicit, share_gram=plan.stores)
            if keeps_errors and C != form.source.C:
                form = prepare(form.source._replace(C=C), space=form.space)
            start = candidate_from(last, form) if last and form.cones is None else None
            beta: Array | None = answers[k]
            if beta is None and job.whole and form.rows is not None and form.source._family is None:
                beta = job.start(rows)
            if beta is None and plan.from_zero:
                beta = np.zeros(len(form.terms))
            if start is None and beta is not None and np.isfinite(beta).all():
                start = Candidate(repaired(form, beta).beta)
            with part.naming(job.task, rows):
                last, caveat = solved(form, replace(plan.options, start=start))
        except SvmqpError as error:
            if not keeps_errors:
                raise
            answers[k], last = _Done(error), None
        else:
            answers[k] = _done(training, job, Piece.of(rows, last, caveat), plan)
    return answers
