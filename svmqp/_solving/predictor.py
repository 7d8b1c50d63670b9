"""From a form's answer to the `Model` that predicts with it."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import Array, row_blocks
from svmqp._model import Expansion, Model, Proof, Weights
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.verdict import Verdict
from svmqp._problem import Problem
from svmqp.losses import Logistic


def model_of(form: Form, verdict: Verdict, w0: float) -> Model:
    problem, space, vector = form.source, form.space, verdict.model.vector

    def expansion(coefficients: Array) -> Expansion:
        used = np.flatnonzero(coefficients)
        return Expansion(problem.kernel._centres(space.gram.points, used), coefficients[used, None])

    terms = Weights(vector[:, None], space.columns) if space.explicit else expansion(vector)
    for_export = expansion(form.coefficients(verdict.beta)) if space.is_mapped and form.is_in_span else None
    return model_from(problem, terms, w0, verdict.certificate, for_export)


def model_from(
    problem: Problem,
    terms: Weights | Expansion,
    w0: Any,
    certificate: Certificate | None,
    for_export: Expansion | None = None,
) -> Model:
    return Model(
        kernel=problem.kernel,
        classes=problem.classes,
        n_features=problem.X.shape[1] if problem.X.ndim == 2 else None,
        feature_names=problem.feature_names,
        _terms=terms,
        _expansion=for_export,
        _origin=problem._origin,
        _intercepts=np.atleast_1d(w0),
        _is_logistic=isinstance(problem.loss, Logistic),
        _family=problem._family,
        _proofs=(proof_of(certificate),) if certificate else (),
    )


def proof_of(certificate: Certificate) -> Proof:
    return Proof(certificate.primal, certificate.dual, certificate.gap, certificate.ok, certificate.basis)


def weights_of(model: Model, width: int) -> Array:
    """w in this many explicit features, with a column for each score."""
    terms = model._terms
    w = np.zeros((width, len(model._intercepts)))
    if isinstance(terms, Weights):
        w[slice(len(terms.w)) if terms.columns is None else terms.columns] = terms.w
        return w
    for rows in row_blocks(terms.centres.shape[0], width):
        w += model.kernel._checked_features(terms.centres[rows]).T @ terms.coefficients[rows]
    return w
