"""A linear problem's current answer and its gap, on the active rows: those that are not set aside."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from svmqp._compiled.features import Features, add_row, row_times
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.rows import FlatMatrix, constant
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Box, relative, row_gaps, violations_at

_relative = inner(relative)
_STATE = np.dtype(
    [(name, np.int64) for name in ("active", "steps", "rounds", "idle", "idle_steps")]
    + [(name, float) for name in ("gap", "least", "best_gap", "shrunk_dual", "sharpness", "caution", "scale")]
)


class Anchor(NamedTuple):
    """Loose columns have a linear cost and no ridge. A step only keeps their weights near their last."""

    is_loose: Any = False
    costs: Any = 0.0
    # Of the L1 ball in which the certificate must bring each column's pull, or 0.
    inverse_radii: Any = 0.0
    start: Any = 0.0  # the weights, where β has a start too


NO_ANCHOR = Anchor()


class Iterate(NamedTuple):
    """The arrays that compiled code works in."""

    X: FlatMatrix
    length: float  # of a typical row
    state: Array  # one record of `_STATE`
    # The whole problem: its rows of X, and the first seven rows of `table`.
    points: Array
    given: Array
    # The active rows come first in each of these.
    places: Array
    rows: Array  # of X
    moving: Array
    table: Array
    box: Box  # the first four rows of the table, and `target` to `spare` are the others
    target: Array
    softness: Array  # 1/σ at a sharpness of 1
    beta: Array
    residuals: Array
    centre: Array
    shifted: Array
    gains: Array
    curvatures: Array
    scores: Array
    spare: Array
    # These have an entry for each column, and a last one for the intercept.
    is_loose: Array
    costs: Array
    inverse_radii: Array
    w: Array
    image: Array  # Xᵀβ over all rows, which is w at the optimum, and Σβ
    ridge: Array
    pull: Array
    step: Array
    downhill: Array  # minus the gradient

    @classmethod
    def of(
        cls, form: RowForm, features: Features, start: RowAnswer, softness: Any, anchor: Anchor
    ) -> Iterate:
        """`softness` is 1/σ for a corner that is one unit wide. No row is active before `restore`."""
        given, table, columns = (
            np.empty((7, len(form))),
            np.empty((14, len(form))),
            np.zeros((9, features.width + 1)),
        )
        parts = form.lower, form.upper, form.kappa, form.epsilon, form.target, softness, start.beta
        for row, part in zip([*given, *columns[:, :-1]], [*parts, *anchor[:3], start.w], strict=False):
            row[:] = part
        columns[3, -1], state = start.w0, np.zeros(1, _STATE)
        state["scale"] = residual_scale(form)
        given[5] *= state["scale"]
        return cls(  # type: ignore[call-arg]
            features.flat,
            math.sqrt(features.typical_square) or 1.0,
            state,
            features.rows,
            given,
            *np.empty((3, len(form)), np.int64),
            table,
            Box._make((*constant(table[:4]), int(form.intercept))),
            *table[4:],
            *columns,
        )


def residual_scale(form: RowForm) -> float:
    """The size of the residuals before anything is fitted."""
    y = form.target[form.lower < form.upper]
    return np.abs(y - y.mean() if form.intercept else y).max() or 1.0


@loop
def restore(it: Iterate) -> float:
    """Make every row active, and compute all that follows from β and w afresh. Returns as `measure` does."""
    X, state = it.X, it.state[0]
    state.active, state.shrunk_dual = len(it.points), 0.0
    for row in range(len(it.given)):
        for i in range(state.active):
            it.table[row, i] = it.given[row, i]
    it.image[:] = 0.0
    for i in range(state.active):
        it.places[i], it.rows[i] = i, it.points[i]
        start, stop = X.starts[it.rows[i]], X.starts[it.rows[i] + 1]
        it.residuals[i] = it.target[i] - (row_times(X, start, stop, it.w) + it.w[-1])
        if it.beta[i]:
            add_row(X, start, stop, it.beta[i], it.image)
            it.image[-1] += it.beta[i] * it.box.intercept
    return measure(it)


@inner
def measure(it: Iterate) -> float:
    """Set the relative gap once the equalities are restored, if the rows set aside meet their conditions.

    Returns the largest violation, and leaves each row's in `spare`.
    """
    state, imbalance = it.state[0], it.image[-1]
    beta, dual, penalty, outside, is_anchored = it.beta[: state.active], state.shrunk_dual, 0.0, 0.0, 0.0
    gap = row_gaps(it.box, beta, it.residuals) + abs(imbalance) * state.scale + (imbalance * it.length) ** 2
    for i in range(len(beta)):
        dual += _dual_term(it, i)
        it.shifted[i] = it.residuals[i] - it.box.kappa[i] * beta[i]
    for j in range(it.X.width):
        if it.is_loose[j]:
            excess, is_anchored = abs(it.image[j] - it.costs[j]), 1.0
            gap += excess * (abs(it.w[j]) + state.scale / it.length)
            outside = max(outside, excess * it.inverse_radii[j])
        else:
            penalty += it.image[j] ** 2 / 2
            gap += (it.image[j] - it.w[j]) ** 2 / 2
    dual -= penalty
    state.gap = _relative(gap + abs(dual) * outside, max(abs(dual), penalty) if is_anchored else dual)
    return violations_at(it.box, beta, it.shifted, 0.0, 0.0, it.spare)


@inner
def shrink(it: Iterate, kept: Array) -> None:
    """Keep only these of the active rows, in their order."""
    state = it.state[0]
    for i in range(state.active):
        state.shrunk_dual += _dual_term(it, i)
    for k, i in enumerate(kept):
        state.shrunk_dual -= _dual_term(it, i)
        it.places[k], it.rows[k] = it.places[i], it.rows[i]
        for row in range(len(it.given) + 1):  # with the residual
            it.table[row, k] = it.table[row, i]
    state.active = len(kept)


@inner
def _dual_term(it: Iterate, i: int) -> float:
    beta = it.beta[i]
    return beta * (it.target[i] - it.box.kappa[i] * beta / 2) - it.box.epsilon[i] * abs(beta)
