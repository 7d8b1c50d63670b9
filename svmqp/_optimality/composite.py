"""The polish for everything else: lasso, elastic net, logistic loss and affine side constraints.

A penalty term, a constraint and a sample are all rows of the standard form, each on its own affine function
of the unknowns. This module stacks those rows; `multipliers.py` solves them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._arrays import Array, dense, take_columns
from svmqp._optimality.active_set import snapped
from svmqp._optimality.dual_bound import slack_prices, widened_form
from svmqp._optimality.instance import Instance
from svmqp._optimality.multipliers import Rows, minimise
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import model_vector
from svmqp._watch import Watch

_LARGEST_UNKNOWNS = 4000
_LARGEST_ENTRIES = 60_000_000


def polish_by_multipliers(instance: Instance, candidate: Candidate, watch: Watch) -> Candidate:
    problem, space, affine, n = instance.problem, instance.space, instance.affine, instance.rows
    l1, on_w = problem.penalty._l1, None if affine is None else affine.on_w
    slacks = n if affine is not None and affine.on_slack is not None else 0
    in_features = space.explicit and (l1 > 0 or on_w is not None or space.dimension <= space.gram.size)
    columns = _live_columns(instance, candidate) if in_features else np.arange(space.gram.size)
    width = len(columns) + slacks
    if width > _LARGEST_UNKNOWNS or width * (n + 3 * slacks) > _LARGEST_ENTRIES:
        return _only_snapped(instance, candidate)
    vector = model_vector(instance, candidate)
    if in_features:
        coordinates, w = dense(take_columns(space.features, columns)), vector[columns]
    else:
        coordinates = space.gram.factor.L
        w = coordinates.T @ instance.dual_coefficients(candidate.beta, candidate.nu)
    d, w0 = len(w), [candidate.w0 or 0.0] * problem.intercept
    to_scores = np.hstack([coordinates, np.ones((len(coordinates), len(w0)))])
    slack = instance.slack(to_scores @ np.append(w, w0), candidate.slack)[:slacks]
    to_scores = np.pad(to_scores, ((0, 0), (0, slacks)))
    unknowns = np.concatenate([w, w0, slack])

    blocks = (
        _slack_rows(instance, candidate, to_scores[:n])
        if slacks
        else [_data_rows(instance, candidate, to_scores)]
    )
    if l1:
        pull = instance.dual_weights(candidate.beta, candidate.nu, precise=False)[0][columns]
        blocks.append(Rows.of(np.eye(d, len(unknowns)), 0.0, -l1, l1, (1 - l1) * w - pull))
    if affine is not None:
        matrix = affine.on_scores @ to_scores
        if on_w is not None:
            matrix[:, :d] += dense(on_w)[:, columns]
        if problem.intercept:
            matrix[:, d] = affine.on_shift
        if affine.on_slack is not None:
            matrix[:, -slacks:] += dense(affine.on_slack)
        nu = np.zeros(len(matrix)) if candidate.nu is None else candidate.nu
        blocks.append(Rows.of(-matrix, -affine.bound, np.where(affine.equality, -np.inf, 0.0), np.inf, nu))
    ridge = np.where(np.arange(len(unknowns)) < d, 1 - l1, 0.0)
    logistic = instance.form if instance.form.entropy else None
    unknowns, duals = minimise(Rows.stack(blocks), ridge, unknowns, n, logistic, watch)

    two_sided = slacks and problem.classes is None
    result = Candidate(
        duals[:n] + duals[n : 2 * n] if two_sided else duals[:n],
        w0=unknowns[d] if problem.intercept else 0.0,
        nu=None if affine is None else duals[len(duals) - len(affine.bound) :],
    )
    if slacks:
        result = _with_slack(instance, result, unknowns[-slacks:])
    if not in_features:
        return result
    w = np.zeros(space.dimension)
    w[columns] = unknowns[:d]
    return replace(result, w=w)


def _only_snapped(instance: Instance, candidate: Candidate) -> Candidate:
    """For a problem too large to solve again: the zeros and bounds that the solver made clear."""
    l1, vector = instance.problem.penalty._l1, model_vector(instance, candidate)
    if l1:
        pull = instance.dual_weights(candidate.beta, candidate.nu, precise=False)[0]
        vector = np.where(np.abs(pull) < 0.999 * l1, 0.0, vector)
        candidate = replace(candidate, w=vector)
    if instance.form.entropy:
        return candidate
    scores = instance.space.scores(vector, precise=False)[0][: instance.rows] + (candidate.w0 or 0.0)
    return replace(candidate, beta=snapped(widened_form(instance, candidate.nu), candidate.beta, scores))


def _live_columns(instance: Instance, candidate: Candidate) -> Array:
    """Under an L1 penalty on wide data, only the features near the edge of the dual ball can be used."""
    space, l1 = instance.space, instance.problem.penalty._l1
    kept = 2 * instance.rows + 100
    if not l1 or space.dimension <= kept or (instance.affine and instance.affine.on_w is not None):
        return np.arange(space.dimension)
    pull = np.abs(instance.dual_weights(candidate.beta, candidate.nu, precise=False)[0])
    return np.union1d(np.flatnonzero(pull >= 0.99 * l1), np.argsort(-pull)[: kept // 2])


def _data_rows(instance: Instance, candidate: Candidate, to_scores: Array) -> Rows:
    form = instance.form
    return Rows.of(
        to_scores[: len(form.y)], form.y, form.lower, form.upper, candidate.beta, form.kappa, form.epsilon
    )


def _slack_rows(instance: Instance, candidate: Candidate, to_scores: Array) -> list[Rows]:
    """With ξ among the unknowns the margins are hard, and the loss moves onto ξ."""
    form, n = instance.form, instance.rows
    to_slack = np.eye(n, to_scores.shape[1], to_scores.shape[1] - n)
    sides = [form.y] if instance.problem.classes is not None else [np.ones(n), -np.ones(n)]
    blocks = [
        Rows.of(
            to_scores + side[:, None] * to_slack,
            form.y - side * form.epsilon,
            np.where(side > 0, 0.0, -np.inf),
            np.where(side > 0, np.inf, 0.0),
            candidate.beta,
        )
        for side in sides
    ]
    limit = np.maximum(form.upper, -form.lower)
    unpaid = np.abs(candidate.beta) - slack_prices(instance, candidate.nu)
    cost = np.where(form.kappa > 0, np.clip(unpaid, 0, limit), limit)
    return [
        *blocks,
        Rows.of(-to_slack, 0.0, 0.0, limit, cost, form.kappa),
        Rows.of(-to_slack, 0.0, -np.inf, 0.0, unpaid - cost),
    ]


def _with_slack(instance: Instance, result: Candidate, slack: Array) -> Candidate:
    """Put β exactly on its moved bound, and keep ξ only where a constraint may hold it above the least."""
    affine, form = instance.affine, widened_form(instance, result.nu)
    assert affine is not None and affine.on_slack is not None
    limit = np.where(result.beta > 0, form.upper, form.lower)
    beta = np.where(np.abs(limit - result.beta) <= 1e-13 * np.abs(result.beta), limit, result.beta)
    rewarded = (affine.on_slack < 0).sum(axis=0) + abs(affine.on_slack[affine.equality]).sum(axis=0) > 0
    return replace(result, beta=beta, slack=np.where(rewarded, slack, 0.0) if rewarded.any() else None)
