"""Ever sharper proximal steps, over fewer and fewer rows: the linear engine's method for tall data.

Rows far from a corner of their loss are set aside with their β. They are looked at again when the rest is
solved, so a wrong guess costs time and never accuracy.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.features import Features
from svmqp._compiled.jit import inner, loop
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array, inverse, or_one
from svmqp._methods.conditions import AIM, PROGRESS, box_of, kkt_violations
from svmqp._methods.linear.iterate import NO_ANCHOR, Anchor, Iterate, measure, restore, set_aside
from svmqp._methods.linear.light_system import LightSystem, solve_light
from svmqp._methods.linear.newton_system import NewtonSystem
from svmqp._methods.linear.proximal_step import begin_step, newton_step
from svmqp._watch import Watch

# The sharpness is the residuals' scale over the width of a rounded corner.
_FIRST_SHARPNESS = 1.0  # wide corners make the first Newton steps long
_WARM_SHARPNESS = 100.0  # the most for a warm start, whose free rows may still be wrong
_GROWTH = 1.8  # of the sharpness; faster growth costs more Newton steps than it saves
_CAUTION = 3.0  # how many times its last movement a row must be from a corner to be set aside
_SAMPLE_ROWS = 256  # enough to judge the length of an ordinary row
# Backstops. About 40 proximal steps reach the sharpest corner, and each takes a few Newton steps.
_MOST_ROUNDS, _MOST_STEPS = 300, 200
_PATIENCE = 600  # Newton steps without progress
_STEPS_A_CALL = 50  # between looks at the clock
_SHARPEST = 1e10  # beyond it the Newton systems have too few digits
_FEW_ROWS = 1000  # below which shrinking is not repaid
_WORTH_SHRINKING = 0.7  # the largest share of rows to keep, since shrinking copies their arrays
_IDLE_STEPS = 4  # without progress, before asking whether round-off is the cause
_SMALL_GAP, _ROUNDOFF = 1e-4, 1e-13  # it is the cause if the gap and the relative violations are below these
_SMOOTH_SOFTNESS = 1e-6  # as a share of κ, so that the proximal term hardly holds a smooth loss back


def solve_proximal(
    form: RowForm,
    features: Features,
    tol: float,
    watch: Watch,
    start: Array | None,
    anchor: Anchor = NO_ANCHOR,
) -> RowAnswer:
    softness = _unit_softness(form, features, anchor)
    it = Iterate.of(form, features, _first_answer(form, features, start, anchor), softness, anchor)
    state, light, built_in, is_exact = it.state[0], LightSystem.of(features), None, True
    state["rounds"], state["sharpness"] = _MOST_ROUNDS, _FIRST_SHARPNESS if start is None else _WARM_SHARPNESS
    while _advance(it, light, AIM * tol, is_exact, _STEPS_A_CALL):
        watch.report(state["gap"], tol)
        if built_in != (built_in := state["rounds"]):
            active = features.select(it.rows[: state["active"]])
            system = NewtonSystem(active, form.intercept, watch, it.ridge)
        it.step[:] = system.solve(it.curvatures[: active.count], it.downhill)
        it.scores[: active.count], is_exact = active.times(it.step), system.is_exact
        if watch.expired:
            state["rounds"] = 0
    watch.report(state["gap"], tol)
    return it.answer()


@loop
def _advance(it: Iterate, light: LightSystem, aim: float, is_exact: bool, most_steps: int) -> bool:
    """False at the end. True asks for the next Newton `step` and its `scores`."""
    state = it.state[0]
    while True:
        if not (state.steps and newton_step(it, is_exact) and state.steps < _MOST_STEPS and state.rounds > 0):
            if _has_ended(it, aim):
                return False
            it.held[: state.active], light.normal[:], state.steps = 0.0, 0.0, 0
            begin_step(it)
        state.steps, most_steps, is_exact = state.steps + 1, most_steps - 1, True
        if state.active > light.most_rows or most_steps < 0 or not solve_light(it, light):
            return True


@inner
def _has_ended(it: Iterate, aim: float) -> bool:
    """Between two proximal steps: sharpen, and set rows aside or take them all back."""
    state, square, near = it.state[0], 0.0, 0
    for i in range(state.active):
        residual = it.shifted[i] - it.centre[i] * it.softness[i] / state.sharpness
        it.scores[i], it.residuals[i] = abs(residual - it.residuals[i]), residual
        it.given[-1, it.rows[i]] = it.beta[i]
        square += it.scores[i] ** 2 / state.active
    is_stalled = state.active > 0 and _has_stalled(it)
    if state.gap <= aim or is_stalled or state.rounds <= 0:
        was_whole, violation = state.active == len(it.rows), restore(it)
        if not was_whole:
            state.sharpness = min(state.sharpness, max(_FIRST_SHARPNESS, state.scale / violation))
            state.caution, state.least = max(4 * state.caution, _CAUTION), math.inf
        return state.gap <= aim or (is_stalled and was_whole) or state.rounds <= 0
    for i in range(state.active):
        it.spare[i] += state.caution * (it.scores[i] + math.sqrt(square))
        near += it.spare[i] >= 0
    if state.active > _FEW_ROWS and 0 < near < _WORTH_SHRINKING * state.active:
        set_aside(it)
    return False


@inner
def _has_stalled(it: Iterate) -> bool:
    """Whether only round-off is left. It measures the gap, and sharpens the corners for the next step."""
    state, violation = it.state[0], measure(it)
    state.idle, state.idle_steps = state.idle + 1, state.idle_steps + state.steps
    if state.gap < PROGRESS * state.least:
        state.idle, state.idle_steps, state.least = 0, 0, state.gap
    state.rounds = state.rounds - 1 if state.idle_steps < _PATIENCE else 0
    state.sharpness = min(state.sharpness * _GROWTH ** max(1.0, 4.0 - state.steps), _SHARPEST)
    is_rounded = state.gap < _SMALL_GAP and violation < _ROUNDOFF * state.scale
    return state.idle > _IDLE_STEPS and (state.sharpness == _SHARPEST or is_rounded)


def _first_answer(form: RowForm, features: Features, beta: Array | None, anchor: Anchor) -> RowAnswer:
    if beta is None:
        return RowAnswer(np.clip(0.0, form.lower, form.upper), np.zeros(features.width), 0.0)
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
    ordinary = (features.whole[:_SAMPLE_ROWS] ** 2 @ is_penalised).mean()
    return np.maximum(features.whole[rows] ** 2 @ is_penalised / (ordinary or math.inf), 1.0)
