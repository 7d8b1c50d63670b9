"""Newton's method for the entropy family, whose loss is smooth and whose every row is a support vector.

At scores f the best β is yC·expit(−yf), and the gap is ½‖w − Σβᵢφ(xᵢ)‖². The method is the same whether w
is held as coordinates or as the coefficients of a kernel expansion: a `NewtonSpace` supplies what differs.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from scipy.special import expit

from svmqp._compiled.features import Features
from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import AIM
from svmqp._methods.newton_system import NewtonSystem
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

_MOST_STEPS = 300
_PATIENCE = 40  # steps, to halve the gap or the objective
_ROUNDOFF, _IDLE_STEPS = 1e-15, 3  # a step that gains less than this share is idle, and a few end the loop
_LEAST_CURVATURE = 1e-12  # 1 − expit rounds to 0 on a row that is far on the wrong side
# Newton systems are solved more exactly as the gap closes, between these relative residuals.
_LOOSEST, _TIGHTEST = 0.1, 1e-3
_MOST_HALVINGS = 60  # a step that is shorter still changes no digit


class NewtonSpace(Protocol):
    size: int

    def expand(self, beta: Array) -> Array:
        """Σβᵢφ(xᵢ)"""

    def scores(self, vector: Array) -> Array:
        """⟨vector, φ(xᵢ)⟩ for each row."""

    def inner(self, a: Array, b: Array, scores_of_b: Array | None = None) -> float:
        """⟨a, b⟩"""

    def solve(self, curvatures: Array, rhs: Array, rhs0: float, accuracy: float) -> tuple[Array, float]:
        """As `NewtonSystem.solve`."""


def solve_entropy(
    form: RowForm, space: NewtonSpace, tol: float, watch: Watch, start: Array | None
) -> tuple[Array, Array, float]:
    """β, the vector w in the space's terms, and w₀."""
    y, costs = form.y, form.upper - form.lower
    w, w0, scores = np.zeros(space.size), 0.0, np.zeros(len(y))
    if start is not None:
        warm = space.expand(np.array(start, dtype=float))
        if _primal(form, space.inner(warm, warm, fitted := space.scores(warm)), fitted) < _primal(
            form, 0.0, scores
        ):
            w, scores = warm, fitted
    best, best_gap, idle = (np.zeros(len(y)), w, w0), math.inf, 0
    trend = Trend(_PATIENCE)
    for _ in range(_MOST_STEPS):
        shares = expit(-y * (scores + w0))
        beta, curvatures = y * costs * shares, costs * shares * np.maximum(1 - shares, _LEAST_CURVATURE)
        rhs, rhs0 = space.expand(beta) - w, float(beta.sum()) * form.intercept
        primal = _primal(form, space.inner(w, w, scores), scores + w0)
        gap = (abs(space.inner(rhs, rhs)) / 2 + abs(rhs0) * (1 + abs(w0))) / primal
        watch.report(gap, tol)
        if gap < best_gap or gap > 1:
            best, best_gap = (beta - rhs0 * curvatures / (curvatures.sum() or 1.0), w, w0), gap
        trend.spend(1)
        trend.note(gap=gap, primal=primal)
        if gap <= AIM * tol or idle > _IDLE_STEPS or trend.has_stalled or watch.expired:
            break
        step, step0 = space.solve(curvatures, rhs, rhs0, min(_LOOSEST, max(gap**0.25, _TIGHTEST)))
        moves = space.scores(step)
        along, square = space.inner(w, step, moves), space.inner(step, step, moves)
        descent = dot(beta, moves + step0) - along
        length = _line_search(form, scores + w0, moves + step0, along, square, descent)
        w, w0, scores = w + length * step, w0 + length * step0, scores + length * moves
        idle = 0 if length * descent > _ROUNDOFF * primal else idle + 1
    return np.clip(best[0], form.lower, form.upper), best[1], best[2]


def _primal(form: RowForm, squared_norm: float, scores: Array) -> float:
    return squared_norm / 2 + dot(form.upper - form.lower, np.logaddexp(0, -form.y * scores))


def _line_search(
    form: RowForm, scores: Array, moves: Array, along: float, square: float, descent: float
) -> float:
    """Halve the step until the slope at its end, which starts at −descent, is not steeply uphill."""
    weighted, length = (form.upper + form.lower) * moves, 1.0
    for _ in range(_MOST_HALVINGS if descent > 0 else 0):
        if along + length * square - dot(weighted, expit(-form.y * (scores + length * moves))) <= descent / 4:
            return length
        length /= 2
    return 0.0


class FeatureSpace:
    def __init__(self, features: Features, intercept: bool, watch: Watch) -> None:
        self.size, self._features = features.width, features
        self._system = NewtonSystem(features, intercept, watch)

    def expand(self, beta: Array) -> Array:
        return self._features.combine(beta)

    def scores(self, vector: Array) -> Array:
        return self._features.times(vector)

    def inner(self, a: Array, b: Array, scores_of_b: Array | None = None) -> float:
        return dot(a, b)

    def solve(self, curvatures: Array, rhs: Array, rhs0: float, accuracy: float) -> tuple[Array, float]:
        return self._system.solve(curvatures, rhs, rhs0, accuracy)
