"""All the classes in one problem, for the linear kernel without an intercept."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import Draft
from svmqp._form.form import Candidate, Form, Regulariser
from svmqp._form.stacked import Summand, stacked_space
from svmqp._form.terms import Terms
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix, stored_width
from svmqp._methods.polish import polished
from svmqp._model import Weights
from svmqp._optimality.verdict import conclude
from svmqp._problem import Problem
from svmqp._process import check_fits, failure_ignored
from svmqp._solving.options import Options
from svmqp._solving.outcome import caveat, warn
from svmqp._solving.predictor import model_from
from svmqp._training.fit import Fit
from svmqp._training.multiclass import Trained, train
from svmqp._training.training import Training
from svmqp._watch import load_off_the_clock
from svmqp.errors import InputError


def crammer_singer(training: Training, options: Options) -> Trained:
    """Minimise ½Σ‖wₖ‖² + ΣCᵢξᵢ, where a row's own class outscores each other by 1 − ξᵢ."""
    template = training.template
    count = len(training.classes)
    if count == 2:
        # The two weight vectors are ±w/2, so twice the objective is that of a soft margin at 2C.
        return train(training.with_choice(template.kernel, 2 * template.C), "single", options)
    if math.isinf(template.C):
        raise InputError('"crammer_singer" needs a finite C.')
    rows = np.flatnonzero(template._weights)
    X, codes, costs = template.X[rows], training.codes[rows], template._costs[rows]
    check_fits(
        count * (len(rows) * (48 * stored_width(X) + 200) + 80 * X.shape[1]),
        f"The features of {len(rows):,} rows, once for each of {count:,} classes,",
        'Use multi_class="ovr".',
    )
    form = _form(template, X, codes, costs)
    with options.watch, np.errstate(all="ignore"):
        start = form.zero
        with failure_ignored():  # as where numba cannot compile
            start = _ascended(X, codes, costs, options)
        verdict = conclude(form, start, options.tol)
        if not verdict.certificate.ok:
            verdict = polished(form, verdict.candidate, options.tol, options.watch)
    if warning := caveat(form, verdict, None, options):
        warn(warning)
    weights = Weights(verdict.model.vector.reshape(count, -1).T)
    model = model_from(template, weights, np.zeros(count), verdict.certificate)
    model = replace(model, classes=training.classes, _scheme="ovr")
    return Trained(model, [Fit(model, rows, rows, verdict.beta, verdict.certificate, 1, None)])


def _ascended(X: Matrix, codes: Array, costs: Array, options: Options) -> Candidate:
    load_off_the_clock("svmqp._methods.linear.simplex_ascent")
    from svmqp._methods.linear.simplex_ascent import ascend

    W, alpha = ascend(X, codes, costs, options.tol, options.watch)
    scores = X @ W.T - np.eye(len(W))[codes]
    return Candidate(alpha.T.ravel(), W.ravel(), scores.max(axis=1) - scores[np.arange(len(codes)), codes])


def _form(source: Problem, X: Matrix, codes: Array, costs: Array) -> Form:
    """Term (k, i) is own score − class k's + ξᵢ ≥ 1. For the row's own class it is ξᵢ ≥ 0."""
    size = len(codes)
    count = codes.max() + 1
    terms = np.arange(size * count)
    rows = np.tile(np.arange(size), count)
    own = size * codes[rows] + rows
    identity = sp.eye_array(size * count, format="csr")
    draft = Draft(size * count)
    draft.variable("xi", (size,), cost=costs)
    draft.add(
        "alpha",
        Terms.at_least(1.0 * (own != terms)),
        scores=identity[own] - identity,
        free={"xi": identity[:size, :size][rows]},
        residual="margin",
        size=1.0,
    )
    space = stacked_space([Summand(Gram(source.kernel, X), count)], explicit=True, keep_columns=True)
    return draft.form(source=source, space=space, regulariser=Regulariser(), samples=len(terms))
