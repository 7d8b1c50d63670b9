"""Logistic terms beside any others: Newton's method, each step of which is a quadratic form for an engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form, Original
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array
from svmqp._optimality.verdict import model_vector
from svmqp._watch import Watch

_MOST_STEPS, _MOST_HALVINGS = 60, 30
_LEAST_CURVATURE = 1e-10  # as a share of a term's cost. Flatter terms would make a step's targets huge
_FARTHEST = 30.0  # a step's target, in scores. A tangent's curvature means nothing further away than this


def solve_in_steps(
    form: Form,
    solve: Callable[[Form, Candidate | None], Candidate],
    tol: float,
    watch: Watch,
    start: Candidate | None,
) -> Candidate:
    terms, space = form.terms, form.space
    is_smooth = np.broadcast_to(terms.logistic, len(terms)) & (terms.limit > 0)
    vector, products, u = np.zeros(space.dimension), np.zeros(space.gram.size), np.zeros(len(form.costs))
    value, answer = np.inf, start
    if start is not None:
        vector = model_vector(form, start)
        products, u = space.scores(vector, precise=False)[0], u if start.u is None else start.u

    def objective(vector: Array, products: Array, u: Array) -> float:
        losses = terms.values(terms.target - form.readings(products, vector, u)).sum()
        return float(form.regulariser.value(space, vector, products) + form.costs @ u + losses)

    for _ in range(_MOST_STEPS):
        readings = form.readings(products, vector, u)
        model = _quadratic(terms, is_smooth, readings)
        quadratic = replace(
            form,
            terms=model,
            blocks=tuple(replace(b, formula=None) for b in form.blocks),
            original=Original(),
        )
        answer = solve(quadratic, answer)
        assert answer.u is not None
        target = model_vector(quadratic, answer)
        ends = (vector, target), (products, space.scores(target, precise=False)[0]), (u, answer.u)
        # The first step is taken whole, since only its end is known to be feasible.
        for halvings in range(_MOST_HALVINGS):
            point = [old + 0.5**halvings * (new - old) for old, new in ends]
            if (new := objective(*point)) <= value + 64 * EPS * abs(value):
                break
        (vector, products, u), gain, value = point, value - new, new
        if (not halvings and gain <= tol**1.5 * abs(value)) or gain <= 0 or watch.expired:
            break
    assert answer is not None
    return Candidate(np.clip(answer.beta, terms.lower, terms.upper), vector, u)


def _quadratic(terms: Terms, is_smooth: Array, readings: Array) -> Terms:
    """Each logistic term replaced by the parabola that touches it at these readings."""
    beta, costs = terms.response(terms.target - readings)[is_smooth], terms.limit[is_smooth]
    curvatures = np.abs(beta) * np.maximum(1 - np.abs(beta) / costs, 1 / _FARTHEST)
    curvatures = np.maximum(curvatures, _LEAST_CURVATURE * costs)
    target, lower, upper, kappa = (
        part.copy() for part in (terms.target, terms.lower, terms.upper, terms.kappa)
    )
    target[is_smooth], kappa[is_smooth] = readings[is_smooth] + beta / curvatures, 1 / curvatures
    lower[is_smooth], upper[is_smooth] = -np.inf, np.inf
    return Terms(target, lower, upper, kappa, terms.epsilon)
