"""Newton's method for the logistic loss, which is smooth and whose every row is a support vector.

At scores f the best β is yC·expit(−yf). The method is the same whether w is held as coordinates or as the
coefficients of a kernel expansion: a `NewtonSpace` supplies what differs.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import AIM
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

_MOST_STEPS = 300
_PATIENCE = 40  # steps, to halve the gap or the objective
_ROUNDOFF, _IDLE_STEPS = 1e-15, 3  # a step that gains less than this share is idle, and a few end the loop
_LEAST_CURVATURE = 1e-12  # 1 − expit rounds to 0 on a row that is far on the wrong side
# Newton systems are solved more exactly as the gap closes, between these relative residuals.
_LOOSEST, _TIGHTEST = 0.1, 1e-3
_MOST_HALVINGS = 60  # a step that is shorter still changes no digit


class State(NamedTuple):
    """A model, its products ⟨w, φ(xᵢ)⟩, and the loss's β and curvature there."""

    w: Array
    w0: float
    products: Array
    beta: Array
    curvatures: Array


class NewtonSpace(Protocol):
    size: int

    def model_of(self, beta: Array) -> tuple[Array, Array]:
        """Σβᵢφ(xᵢ) and its products."""

    def inner(self, a: Array, b: Array, products_of_b: Array) -> float:
        """⟨a, b⟩"""

    def judge(self, state: State) -> tuple[float, RowAnswer]:
        """The model with a dual point, and P − D for the two."""

    def step(self, state: State, accuracy: float) -> tuple[Array, float, Array]:
        """Newton's step in w and in w₀, and the products of the first. It follows `judge`."""


def solve_entropy(
    form: RowForm, space: NewtonSpace, tol: float, watch: Watch, start: Array | None
) -> RowAnswer:
    w, w0, products = np.zeros(space.size), 0.0, np.zeros(len(form))
    if start is not None:
        warm, fitted = space.model_of(np.array(start, dtype=float))
        if _primal(form, space.inner(warm, warm, fitted), fitted) < _primal(form, 0.0, products):
            w, products = warm, fitted
    best, best_gap, idle, trend = RowAnswer(np.zeros(len(form))), math.inf, 0, Trend(_PATIENCE)
    for _ in range(_MOST_STEPS):
        state = State(w, w0, products, *slopes(form, products + w0))
        primal = _primal(form, space.inner(w, w, products), products + w0)
        difference, answer = space.judge(state)
        gap = difference / primal
        watch.report(gap, tol)
        trend.spend(1)
        trend.note(gap=gap, primal=primal)
        if gap < best_gap or gap > 1:
            best, best_gap = answer, gap
        if gap <= AIM * tol or idle > _IDLE_STEPS or trend.has_stalled or watch.expired:
            break
        step, step0, moves = space.step(state, min(_LOOSEST, max(gap**0.25, _TIGHTEST)))
        along, square = space.inner(w, step, moves), space.inner(step, step, moves)
        descent = dot(state.beta, moves + step0) - along
        length = _line_search(form, products + w0, moves + step0, along, square, descent)
        w, w0, products = w + length * step, w0 + length * step0, products + length * moves
        idle = 0 if length * descent > _ROUNDOFF * primal else idle + 1
    return best


def slopes(form: RowForm, scores: Array) -> tuple[Array, Array]:
    """Minus the first derivative of each row's loss, and the second."""
    shares = expit(-form.y * scores)
    beta = (form.upper + form.lower) * shares
    return beta, np.abs(beta) * np.maximum(1 - shares, _LEAST_CURVATURE)


def loss(form: RowForm, scores: Array) -> float:
    margins = form.y * scores
    return dot(form.upper - form.lower, np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins))))


def _primal(form: RowForm, squared_norm: float, scores: Array) -> float:
    return squared_norm / 2 + loss(form, scores)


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
