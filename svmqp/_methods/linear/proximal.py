"""Ever sharper proximal steps, over fewer and fewer rows: the linear engine's method for tall data.

Rows far from a corner of their loss are set aside with their β. They are looked at again when the rest is
solved, so a wrong guess costs time and never accuracy.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmqp._compiled.cholesky import (
    LARGEST_RIDGE,
    RIDGE_GROWTH,
    Cholesky,
    backward,
    eliminate,
    fill,
    forward,
    least_ridge,
    panel_for,
)
from svmqp._compiled.features import Features, add_products, times
from svmqp._compiled.jit import ZERO, inner, loop
from svmqp._compiled.threads import TASK_WORK
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array, evenly_spread, inverse, or_one
from svmqp._methods.conditions import AIM, PROGRESS, box_of, kkt_violations
from svmqp._methods.linear.iterate import NO_ANCHOR, Anchor, Iterate, measure, restore, shrink
from svmqp._methods.linear.newton_system import FEW_COLUMNS, NewtonSystem
from svmqp._methods.linear.normal_matrix import stale_rows
from svmqp._methods.linear.proximal_step import begin_step, newton_step
from svmqp._watch import Watch

# The sharpness is the residuals' scale over the width of a rounded corner.
_FIRST_SHARPNESS = 2.0  # wide corners make the first Newton steps long
_WARM_SHARPNESS = 100.0  # the most for a warm start, whose free rows may still be wrong
_GROWTH = 1.8  # of the sharpness; faster growth costs more Newton steps than it saves
_CAUTION = 3.0  # how many times its last movement a row must be from a corner to be set aside
_SAMPLING = 4  # one row in this many takes the opening steps
_LEAST_SAMPLE, _SAMPLE_PER_COLUMN = 256, 4  # a smaller sample says too little about w
# Backstops. About 40 proximal steps reach the sharpest corner, and each takes a few Newton steps.
_MOST_ROUNDS, _MOST_STEPS = 300, 200
_PATIENCE = 600  # Newton steps without progress
_LIGHT_WORK = 4 * TASK_WORK  # of a Newton step, up to which sharing it among threads would not pay
_STEPS_A_CALL = 100  # between looks at the clock
_STALE = 1e-5  # so that a smooth loss keeps its normal matrix from one proximal step to the next
_SHARPEST = 1e10  # beyond it the Newton systems have too few digits
_FEW_ROWS = 1000  # below which shrinking is not repaid
_WORTH_SHRINKING = 0.7  # the largest share of rows to keep, since shrinking copies their arrays
_IDLE_STEPS = 4  # without progress, before asking whether round-off is the cause
_SMALL_GAP, _ROUNDOFF = 1e-4, 1e-13  # it is the cause if the gap and the relative violations are below these
_SMOOTH_SOFTNESS = 1e-6  # as a share of κ, so that the proximal term hardly holds a smooth loss back


class LightSystem(NamedTuple):
    """Room for the Newton system of up to `most_rows` active rows, which compiled code solves by itself."""

    most_rows: int
    held: Array  # each row's curvature in the normal matrix
    normal: Array
    batch: Array
    order: Array
    L: Array
    panel: Array

    @classmethod
    def of(cls, features: Features) -> LightSystem:
        most, held = (
            int(_LIGHT_WORK / (features.row_work + features.normal_work / 8)),
            np.empty(features.count),
        )
        if features.width > FEW_COLUMNS:
            most, features = -1, Features(np.empty((0, 0)))
        size = features.width + 1
        factor = np.arange(size), Cholesky(size).entries, panel_for(size)
        return cls(most, held, features.no_normal_matrix(), features.batch(), *factor)


def solve_proximal(
    form: RowForm,
    features: Features,
    tol: float,
    watch: Watch,
    start: Array | None,
    anchor: Anchor = NO_ANCHOR,
    rounds: int = _MOST_ROUNDS,
) -> RowAnswer:
    answer = (
        _opening(form, features, watch, anchor) if start is None else _resumed(form, features, start, anchor)
    )
    it = Iterate.of(form, features, answer, _unit_softness(form, features, anchor), anchor)
    state, light, best = it.state[0], LightSystem.of(features), np.empty(len(form) + len(it.w))
    state["sharpness"] = _FIRST_SHARPNESS if start is None else _WARM_SHARPNESS
    state["rounds"], state["best_gap"], built_in, is_exact = rounds, math.inf, None, True
    while _advance(it, light, best, AIM * tol, is_exact, _STEPS_A_CALL):
        watch.report(state["gap"], tol)
        if built_in != (built_in := state["rounds"]):
            active = features.select(it.places[: state["active"]])
            system = NewtonSystem(active, form.intercept, watch, it.ridge[:-1])
        it.step[:-1], it.step[-1] = system.solve(
            it.curvatures[: active.count], it.downhill[:-1], it.image[-1]
        )
        it.scores[: active.count], is_exact = active.times(it.step), system.is_exact
        if watch.expired:
            state["rounds"] = 0
    watch.report(state["best_gap"], tol)
    return RowAnswer(best[: len(form)], best[len(form) : -1], best[-1])


@loop
def _advance(
    it: Iterate, light: LightSystem, best: Array, aim: float, is_exact: bool, most_steps: int
) -> bool:
    """False at the end, when `best` holds β, w and w₀. True asks for a Newton `step` and its `scores`."""
    state = it.state[0]
    for remaining in range(most_steps, -1, -1):
        if not (state.steps and newton_step(it, is_exact) and state.steps < _MOST_STEPS and state.rounds > 0):
            active = state.active
            if _has_ended(it, best, aim):
                return False
            if state.active != active:
                light.held[:], light.normal[:] = 0.0, 0.0
            begin_step(it)
        state.steps += 1
        if state.active > light.most_rows or not remaining:
            break
        is_exact = _solve_light(it, light)
    return True


@inner
def _solve_light(it: Iterate, light: LightSystem) -> bool:
    """False if no factor was found, and the step only goes downhill."""
    active, size = it.state[0].active, it.X.width + it.box.intercept
    count = stale_rows(it.curvatures[:active], light.held, _STALE, light.normal, it.moving, it.spare)
    for k in range(count):
        it.moving[k] = it.rows[it.moving[k]]
    add_products(it.X, it.moving[:count], it.spare, light.normal, light.batch)
    for j in range(len(it.step)):
        it.step[j] = it.downhill[j]
    ridge, is_factored = least_ridge(size), False
    while ridge < LARGEST_RIDGE and not is_factored:
        fill(light.L, light.normal, light.order, ZERO, size, 0.0, it.ridge, ridge)
        is_factored = eliminate(light.L, ZERO, size, ZERO, size, ridge, light.panel)
        ridge *= RIDGE_GROWTH
    if is_factored:
        forward(light.L, size, it.step)
        backward(light.L, size, it.step)
    times(it.X, it.rows[:active], it.step, 0.0, it.scores)
    return is_factored


@inner
def _has_ended(it: Iterate, best: Array, aim: float) -> bool:
    """Between two proximal steps: sharpen, and set rows aside or take them all back."""
    state, size = it.state[0], len(it.points)
    is_stalled = state.steps > 0 and _review(it)
    if state.gap <= aim or is_stalled or state.rounds <= 0:
        was_whole, violation = state.active == size, restore(it)
        if not was_whole:
            state.sharpness = min(state.sharpness, max(_FIRST_SHARPNESS, state.scale / violation))
            state.caution, state.least, is_stalled = max(4 * state.caution, _CAUTION), math.inf, False
    elif state.active > _FEW_ROWS:
        _set_aside(it)
    if state.active == size and (state.gap <= state.best_gap or state.best_gap >= 1):  # 1 says nothing
        state.best_gap = state.gap
        for i in range(len(best)):
            best[i] = it.beta[i] if i < size else it.w[i - size]
    state.steps = 0
    return state.best_gap <= aim or is_stalled or state.rounds <= 0


@inner
def _review(it: Iterate) -> bool:
    """Whether only round-off is left. `scores` is then how far each residual has moved."""
    state = it.state[0]
    for i in range(state.active):
        residual = it.shifted[i] - it.centre[i] * it.softness[i] / state.sharpness
        it.scores[i], it.residuals[i] = abs(residual - it.residuals[i]), residual
        it.given[-1, it.places[i]] = it.beta[i]
    violation = measure(it)
    if state.gap < PROGRESS * state.least:
        state.idle = state.idle_steps = 0
    else:
        state.idle, state.idle_steps = state.idle + 1, state.idle_steps + state.steps
    state.least, state.rounds = (
        min(state.gap, state.least),
        state.rounds - 1 if state.idle_steps < _PATIENCE else 0,
    )
    state.sharpness = min(state.sharpness * _GROWTH ** max(1.0, 4.0 - state.steps), _SHARPEST)
    is_rounded = state.gap < _SMALL_GAP and violation < _ROUNDOFF * state.scale
    return state.idle > _IDLE_STEPS and (state.sharpness == _SHARPEST or is_rounded)


@inner
def _set_aside(it: Iterate) -> None:
    state, square, count = it.state[0], 0.0, 0
    for i in range(state.active):
        square += it.scores[i] ** 2 / state.active
    for i in range(state.active):
        it.moving[count] = i
        count += it.spare[i] >= -state.caution * (it.scores[i] + math.sqrt(square))
    if 0 < count < _WORTH_SHRINKING * state.active:
        shrink(it, it.moving[:count])


def _opening(form: RowForm, features: Features, watch: Watch, anchor: Anchor) -> RowAnswer:
    """β = 0. Where rows are many, w starts from one proximal step on a sample of them, which is cheaper."""
    w, w0 = (
        np.zeros(features.width),
        np.median(form.target[:: 1 + len(form) // 1000]) if form.intercept else 0.0,
    )
    count = len(form) // _SAMPLING
    if count >= max(_SAMPLE_PER_COLUMN * features.width, _LEAST_SAMPLE):
        rows = np.sort((evenly_spread(count) * len(form)).astype(np.int64))
        part = form.take(rows).weighted(_SAMPLING)
        _, w, w0 = solve_proximal(part, features.select(rows), 0.0, watch, None, anchor, rounds=1)
    return RowAnswer(np.clip(0.0, form.lower, form.upper), w, w0)


def _resumed(form: RowForm, features: Features, beta: Array, anchor: Anchor) -> RowAnswer:
    beta = np.array(beta, dtype=float)
    w = np.where(anchor.is_loose, anchor.start, features.combine(beta))
    gradient = form.target - features.times(w) - form.kappa * beta
    return RowAnswer(beta, w, kkt_violations(box_of(form), beta, gradient, np.empty(len(beta)))[0])


def _unit_softness(form: RowForm, features: Features, anchor: Anchor) -> Array:
    """1/σ for a corner that is one unit wide. A loss that has no corner needs next to none."""
    bounds = form.limit
    softness = 1 / or_one(bounds)
    if (unbounded := np.isinf(bounds)).any():
        softness[unbounded] = _SMOOTH_SOFTNESS * form.kappa[unbounded]
        if (hard := softness == 0).any():
            # A constraint must be stiff enough to hold against all the other rows together.
            others = (1 / softness[~unbounded]).sum() + inverse(form.kappa).sum()
            softness[hard] = (
                _leverage(features, np.flatnonzero(hard), anchor) / others
                if others and (bounds[~hard] > 0).any()
                else features.squares.mean() or 1.0
            )
    return softness


def _leverage(features: Features, rows: Array, anchor: Anchor) -> Array:
    """How many ordinary rows each of these counts for, by its squared length over the penalised columns."""
    is_penalised = np.ones(features.width) - anchor.is_loose
    ordinary = (features.whole[:_LEAST_SAMPLE] ** 2 @ is_penalised).mean()
    return np.maximum(features.whole[features.rows[rows]] ** 2 @ is_penalised / (ordinary or math.inf), 1.0)
