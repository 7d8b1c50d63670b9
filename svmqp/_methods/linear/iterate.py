"""A linear problem's current answer and its gap, on the active rows: those that are not set aside."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from svmqp._compiled.features import Features, combine, row_times
from svmqp._compiled.jit import inner, loop
from svmqp._compiled.lanes import copy
from svmqp._compiled.rows import FlatMatrix, constant
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Box, relative_gap, row_gaps, violations_at

_STATE = np.dtype(
    [(name, np.int64) for name in ("active", "steps", "rounds", "idle", "idle_steps")]
    + [(name, float) for name in ("gap", "least", "shrunk_dual", "sharpness", "caution", "scale")]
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
    given: Array  # the first seven rows of `table`, for the whole problem
    # The active rows come first in each of these.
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
    held: Array  # each curvature as it is in the normal matrix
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
        y, state = form.target[form.lower < form.upper], np.zeros(1, _STATE)
        state["scale"] = scale = np.abs(y - y.mean() * form.intercept).max() or 1.0  # of the first residuals
        table, columns = np.empty((15, len(form))), np.zeros((9, features.width + 1))
        parts = form.lower, form.upper, form.kappa, form.epsilon, form.target, scale * softness, start.beta
        for row, part in zip([*table[:7], *columns[:4, :-1]], [*parts, *anchor[:3], start.w], strict=True):
            row[:] = part
        columns[3, -1] = start.w0
        return cls(  # type: ignore[call-arg]
            features.flat,
            math.sqrt(features.typical_square) or 1.0,
            state,
            table[:7].copy(),
            *np.empty((2, len(form)), np.int64),
            table,
            Box._make((*constant(table[:4]), int(form.intercept))),
            *table[4:],
            *columns,
        )

    def answer(self) -> RowAnswer:
        """As of the last `restore`."""
        return RowAnswer(self.given[-1], self.w[:-1].copy(), self.w[-1])


@loop
def restore(it: Iterate) -> float:
    """Make every row active, and compute all that follows from β and w afresh. Returns as `measure` does."""
    X, state = it.X, it.state[0]
    state.active, state.shrunk_dual = len(it.rows), 0.0
    for row in range(len(it.given)):
        copy(it.given[row], it.table[row])
    it.image[:] = 0.0
    for i in range(state.active):
        it.rows[i], it.residuals[i] = (
            i,
            it.target[i] - row_times(X, X.starts[i], X.starts[i + 1], it.w) - it.w[-1],
        )
        it.image[-1] += it.beta[i] * it.box.intercept
    combine(X, it.rows, it.beta, it.image)
    return measure(it)


@inner
def measure(it: Iterate) -> float:
    """Set the relative gap once the equalities are restored, if the rows set aside meet their conditions.

    Returns the largest violation, and leaves each row's in `spare`.
    """
    state, imbalance = it.state[0], it.image[-1]
    beta, dual, penalty, outside = it.beta[: state.active], state.shrunk_dual, 0.0, 0.0
    gap = row_gaps(it.box, beta, it.residuals) + abs(imbalance) * state.scale + (imbalance * it.length) ** 2
    for i in range(len(beta)):
        dual += _dual_term(it, i)
        it.shifted[i] = it.residuals[i] - it.box.kappa[i] * beta[i]
    for j in range(it.X.width):
        if it.is_loose[j]:
            excess = abs(it.image[j] - it.costs[j])
            gap += excess * (abs(it.w[j]) + state.scale / it.length)
            outside = max(outside, excess * it.inverse_radii[j])
        else:
            penalty += it.image[j] ** 2 / 2
            gap += (it.image[j] - it.w[j]) ** 2 / 2
    dual -= penalty
    state.gap = relative_gap(gap + abs(dual) * outside, max(abs(dual), penalty))
    return violations_at(it.box, beta, it.shifted, 0.0, 0.0, it.spare)


@inner
def set_aside(it: Iterate) -> None:
    """Keep only the active rows whose `spare` is not negative, in their order."""
    state, count = it.state[0], 0
    for i in range(state.active):
        if it.spare[i] < 0:
            state.shrunk_dual += _dual_term(it, i)
            continue
        it.rows[count] = it.rows[i]
        for row in range(len(it.given) + 1):  # with the residual
            it.table[row, count] = it.table[row, i]
        count += 1
    state.active = count


@inner
def _dual_term(it: Iterate, i: int) -> float:
    beta = it.beta[i]
    return beta * (it.target[i] - it.box.kappa[i] * beta / 2) - it.box.epsilon[i] * abs(beta)
