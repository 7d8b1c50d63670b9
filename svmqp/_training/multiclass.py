"""Solve every problem of a training set, and join the answers into one Model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, stack_rows
from svmqp._model import Expansion, Model, Weights
from svmqp._problem import Problem
from svmqp._process import check_fits
from svmqp._solving import outcome
from svmqp._solving.options import Options
from svmqp._training.fit import Fit, Job
from svmqp._training.jobs import solve_jobs
from svmqp._training.training import Scheme, Training


class Trained(NamedTuple):
    model: Model
    fits: list[Fit]


def train(training: Training, multi_class: Scheme, options: Options, n_jobs: int | None = None) -> Trained:
    trained = solve_all(training, multi_class, options, n_jobs)
    worst = max(trained.fits, key=lambda fit: (fit.caveat is not None, fit.certificate.gap))
    if worst.caveat:
        outcome.warn(worst.caveat)
    return trained


def solve_all(
    training: Training, multi_class: Scheme, options: Options, n_jobs: int | None = None
) -> Trained:
    scheme = training.scheme(multi_class)
    with options.watch:
        answers = solve_jobs(training, [Job(task) for task in training.tasks(scheme)], options, n_jobs)
    fits = [fit for (fit,) in answers]
    return Trained(joined(training, scheme, fits), fits)


def joined(training: Training, scheme: Scheme, fits: list[Fit]) -> Model:
    first, template = fits[0].model, training.template
    weights = [fit.model._terms for fit in fits if isinstance(fit.model._terms, Weights)]
    return with_columns_of(
        [fit.model for fit in fits],
        classes=first.classes if training.classes is None else training.classes,
        n_features=template.X.shape[1] if template.X.ndim == 2 else None,
        _terms=joined_weights(weights) if weights else _joined_expansion(template, fits),
        _expansion=first._expansion and _joined_expansion(template, fits),
        _scheme=scheme,
    )


def with_columns_of(models: list[Model], **changes: Any) -> Model:
    """The first model, with the intercepts and the proofs of all."""
    intercepts = np.concatenate([model._intercepts for model in models])
    proofs = tuple(model._proofs[0] for model in models)
    return replace(models[0], _intercepts=intercepts, _proofs=proofs, **changes)


def joined_weights(parts: list[Weights]) -> Weights:
    if len(parts) == 1 or all(part.columns is None for part in parts):
        return Weights(np.hstack([part.w for part in parts]), parts[0].columns)
    covered = [np.arange(len(part.w)) if part.columns is None else part.columns for part in parts]
    columns = np.unique(np.concatenate(covered))
    check_fits(
        8 * len(columns) * len(parts),
        f"{len(columns):,} weights for each of {len(parts):,} problems",
        'Use fewer features, or multi_class="ovr", which has one problem a class.',
    )
    w = np.zeros((len(columns), len(parts)))
    for k, (part, own) in enumerate(zip(parts, covered, strict=True)):
        w[np.searchsorted(columns, own), k] = part.w[:, 0]
    return Weights(w, columns)


def _joined_expansion(template: Problem, fits: list[Fit]) -> Expansion:
    """One column for each problem. A training row that several of them use is stored once."""
    parts: list[Any] = [fit.model._expansion or fit.model._terms for fit in fits]
    rows, values = [fit.support for fit in fits], [part.coefficients[:, 0] for part in parts]
    if template.kernel._is_precomputed:
        rows = [fit.rows[part.centres] for fit, part in zip(fits, parts, strict=True)]
    elif len(fits) == 1:
        return parts[0]
    elif template._constraints or list(map(len, rows)) != list(map(len, values)):  # not over the support
        return side_by_side(parts)
    return expansion_over(template, rows, values)


def side_by_side(parts: list[Expansion]) -> Expansion:
    blocks = sp.block_diag([part.coefficients for part in parts], format="csr")
    return Expansion(stack_rows(*(part.centres for part in parts)), sp.csr_array(blocks))


def expansion_over(template: Problem, rows: Sequence[Array], values: Sequence[Array]) -> Expansion:
    """From each problem's training rows and their coefficients."""
    used, place = np.unique(np.concatenate(rows), return_inverse=True)
    columns = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    coefficients = sp.csr_array((np.concatenate(values), (place, columns)), shape=(len(used), len(rows)))
    centres = template.kernel._centres(template.X, used)
    return Expansion(centres, coefficients.toarray() if len(rows) <= 3 else coefficients)
