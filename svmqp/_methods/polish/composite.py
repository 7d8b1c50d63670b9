"""The polish for every form without cones. It makes the dense rows that `multipliers.py` solves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, dense, take_columns
from svmqp._methods.polish.multipliers import Dense, minimise
from svmqp._optimality.verdict import primal_point
from svmqp._watch import Watch

_LARGEST_UNKNOWNS = 4000
_LARGEST_ENTRIES = 60_000_000
_SURELY_ZERO, _NEARLY_USED = 0.999, 0.99  # a weight's pull, as a share of the L1 ball's radius
_SPARE_COLUMNS = 100


def polish_by_multipliers(form: Form, candidate: Candidate, watch: Watch) -> Candidate:
    space, (ridge, l1) = form.space, form.regulariser
    in_features = space.explicit and (not form.is_in_span or space.dimension <= space.gram.size)
    columns = _live_columns(form, candidate) if in_features else np.arange(space.gram.size)
    width, model = (
        len(columns) + len(form.costs),
        primal_point(form, candidate, precise=False, keeps_u=True)[0],
    )
    if width > _LARGEST_UNKNOWNS or width * len(form.terms) > _LARGEST_ENTRIES:
        return _only_snapped(form, candidate, model.vector, model.u)
    if in_features:
        is_whole = len(columns) == space.dimension
        matrix = form.term_matrix(space.features if is_whole else take_columns(space.features, columns))
        w = model.vector[columns]
        ridge, l1 = (np.broadcast_to(part, space.dimension)[columns] for part in (ridge, l1))
    else:
        matrix = form.term_matrix(space.gram.factor.L)
        w = space.gram.factor.L.T @ form.coefficients(candidate.beta)
    d, terms, beta = len(w), form.terms, candidate.beta
    matrix = np.hstack([dense(matrix), dense(form.on_free)])
    if np.any(l1):  # l1·|wⱼ| is one more term
        rows = np.flatnonzero(l1)
        pull = form.pull(beta, precise=False)[0][columns]
        matrix = np.vstack([matrix, np.eye(d, matrix.shape[1])[rows]])
        terms = Terms.stack([terms, Terms.of(0.0, -l1[rows], l1[rows])])
        beta = np.append(beta, (ridge * w - pull)[rows])
    curvature, costs = (
        np.append(np.broadcast_to(ridge, d), 0 * form.costs),
        np.append(np.zeros(d), form.costs),
    )
    problem = Dense(matrix, terms, curvature, costs, form.samples or len(terms))
    unknowns, beta = minimise(problem, np.append(w, model.u), np.clip(beta, terms.lower, terms.upper), watch)
    result = Candidate(beta[: len(form.terms)], u=unknowns[d:])
    if not in_features:
        return result
    w = np.zeros(space.dimension)
    w[columns] = unknowns[:d]
    # On the edge of the L1 ball, round-off leaves weights that move no score.
    w[(np.abs(w) * space.feature_sizes <= EPS * form.target_size) & (form.regulariser.l1 > 0)] = 0.0
    return replace(result, w=w)


def _only_snapped(form: Form, candidate: Candidate, vector: Array, u: Array) -> Candidate:
    """For a problem too large to solve again: the zeros and bounds that the solver made clear."""
    if np.any(l1 := form.regulariser.l1):
        pull = form.pull(candidate.beta, precise=False)[0]
        vector = np.where(np.abs(pull) < _SURELY_ZERO * l1, 0.0, vector)
        candidate = replace(candidate, w=vector)
    residuals = form.terms.target - form.readings(form.space.scores(vector, precise=False)[0], vector, u)
    return replace(candidate, beta=form.terms.snapped(candidate.beta, residuals, form.spread))


def _live_columns(form: Form, candidate: Candidate) -> Array:
    """Under an L1 penalty on wide data, only the features near the edge of the dual ball can be used."""
    space, l1 = form.space, form.regulariser.l1
    kept = 2 * len(form.terms) + _SPARE_COLUMNS
    if not np.all(l1) or space.dimension <= kept or form.on_w is not None:
        return np.arange(space.dimension)
    pull = np.abs(form.pull(candidate.beta, precise=False)[0]) / l1
    return np.union1d(np.flatnonzero(pull >= _NEARLY_USED), np.argsort(-pull)[: kept // 2])
