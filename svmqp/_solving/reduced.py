"""A large linear problem with constraints on w and w₀, solved exactly through small programs.

A group of rows is replaced by its weighted mean, which by convexity can only lower the loss. The loss is
unchanged where the whole group lies on one linear piece, so groups that straddle a kink are split until
none does. The small program's dual solution, shared out within each group, is then optimal for all rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array, dense, stack_rows
from svmqp._optimality.instance import Instance
from svmqp._optimality.space import Space
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import as_given, conclude
from svmqp._programs.setup import Setup
from svmqp._solving.dispatch import Step
from svmqp._solving.finishing import finished
from svmqp._solving.options import Options, Result
from svmqp._solving.through_cvxpy import Answer, answer_of, judged, solver_accuracy
from svmqp.kernels._gram import Gram

_ROUNDS = 60
_FIRST_GROUPS = 200
_ON_KINK = 1e-10


def solve_reduced(setup: Setup, step: Step, options: Options) -> Result:
    instance, watch = setup.instance, options.watch
    accuracy = solver_accuracy(setup, step.solver, options)
    # The first round fits a sample, because the means of random groups all lie in one spot.
    sample = np.arange(instance.rows) % max(1, instance.rows // _FIRST_GROUPS) == 0
    groups = _numbered(np.where(sample, np.arange(instance.rows) + 2, instance.problem.y > 0))
    status, answer, small = "out of time", None, setup
    for _ in range(_ROUNDS):
        trial = _merged(setup, groups)
        status, latest = answer_of(trial, step, accuracy, watch)
        if latest is None:
            break
        answer, small, solved_groups = latest, trial, groups
        groups = _split(
            instance, solved_groups, answer.candidate, _ON_KINK if not setup.has_own_bound else 1e-7
        )
        if groups.max() == solved_groups.max() and setup.has_own_bound and options.polish:
            exact = finished(small.instance, answer.candidate, options).as_candidate(small.instance)
            answer = replace(answer, candidate=exact)
            groups = _split(instance, solved_groups, exact, 1e-13)
        if groups.max() == solved_groups.max() or watch.expired:
            break
        watch.show(0.5, f"{groups.max() + 1:,} groups")
    if answer is None:
        return Result(status)
    return _spread(setup, small, solved_groups, status, answer, options)


def _spread(
    setup: Setup, small: Setup, groups: Array, status: str, answer: Answer, options: Options
) -> Result:
    """Share each group's β among its rows, and certify on all of them."""
    totals = np.bincount(groups, setup.problem._weights)
    beta = answer.candidate.beta[groups] * (setup.problem._weights / np.where(totals > 0, totals, 1)[groups])
    if setup.problem._kind == "soft":
        for full, merged in (
            (setup.instance.form.lower, small.instance.form.lower),
            (setup.instance.form.upper, small.instance.form.upper),
        ):
            beta = np.where((answer.candidate.beta == merged)[groups], full, beta)
    candidate = replace(answer.candidate, beta=beta)
    note = f"ran a reduced program of {small.instance.rows:,} groups"
    if not setup.has_own_bound:
        return judged(setup, status, replace(answer, candidate=candidate), options, note)
    return Result(
        status, (conclude if options.polish else as_given)(setup.instance, candidate, options.tol), note
    )


def _merged(setup: Setup, groups: Array) -> Setup:
    instance, problem = setup.instance, setup.problem
    rows, totals = instance.rows, np.bincount(groups, problem._weights)
    shares = np.where(totals[groups] > 0, problem._weights, 1.0)
    shares = shares / np.bincount(groups, shares)[groups]
    mean = sp.csr_array((shares, (groups, np.arange(rows))))
    X, y = mean @ problem.X, mean @ problem.y
    X = dense(X) if X.shape[1] <= 50 else X
    merged = problem._replace(X=X, y=y if problem.classes is None else np.sign(y), _weights=totals)
    points = instance.space.gram.points
    gram = Gram(problem.kernel, stack_rows(X, points[rows:]) if points.shape[0] > rows else X)
    space = Space(gram, explicit=True, keep_columns=True)
    if instance.space.columns is not None:
        space.restrict_to(instance.space.columns)
    affine = instance.affine
    if affine is not None:
        blank = sp.csr_array((len(affine.bound), len(y)))
        affine = replace(affine, on_scores=sp.hstack([blank, affine.on_scores[:, rows:]], format="csr"))
    return replace(setup, instance=Instance(merged, space, affine))


def _split(instance: Instance, groups: Array, candidate: Candidate, tolerance: float) -> Array:
    """Split the groups that straddle a kink, most finely near it."""
    form = instance.form
    residuals = form.y - (instance.space.features @ candidate.w)[: instance.rows] - (candidate.w0 or 0.0)
    distance = np.abs(np.abs(residuals) - form.epsilon) / (np.ptp(form.y) or 1.0)
    piece = np.sign(residuals) * np.where(np.abs(residuals) > form.epsilon, 1, 0)
    clear = distance > tolerance
    pieces = sum(np.bincount(groups, clear & (piece == value)) > 0 for value in (-1, 0, 1))
    mixed = np.flatnonzero((np.asarray(pieces) > 1)[groups])
    # Shells that grow with the distance from the kink: the nearest rows are the likeliest to cross it.
    rank = np.empty(len(mixed))
    rank[np.argsort(distance[mixed], kind="stable")] = np.arange(len(mixed))
    alone = 3 * min(instance.space.dimension, 100) + 20
    shell = np.zeros(instance.rows, np.int64)
    shell[mixed] = 1 + np.where(rank < alone, rank + 20, np.log(np.maximum(rank, 1) / alone) / np.log(8))
    shell[mixed] = 3 * shell[mixed] + piece[mixed] + 1
    return _numbered(groups * (shell.max() + 1) + shell)


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]
