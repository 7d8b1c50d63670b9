"""Ever sharper proximal steps, over fewer and fewer rows: the linear engine's method for tall data.

Rows far from a corner of their loss are set aside with their β. They are looked at again when the rest is
solved, so a wrong guess costs time and never accuracy.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import AIM, survey
from svmqp._methods.linear.iterate import Play, Point, reach_of
from svmqp._methods.linear.proximal_step import MOST_NEWTON_STEPS, proximal_step
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

_FIRST_SHARPNESS = 2.0
_GROWTH = 1.8  # of the sharpness; faster growth costs more Newton steps than it saves
_CAUTION = 3.0  # how many times its last movement a row must be from a corner to be set aside
_SAMPLING = 4
_MOST_STEPS = 300
_PATIENCE = 1500  # Newton steps over all rows, to halve the gap of the whole problem
_SHARPEST = 1e10
_FEW_ROWS = 1000


def solve_proximal(
    form: RowForm, features: Features, tol: float, watch: Watch, start: Array | None
) -> RowAnswer:
    reach = reach_of(form)
    softness = reach * _unit_softness(form, features)  # so that a corner is reach / sharpness wide
    play, sharpness = (
        _opening(form, features, softness, watch) if start is None else _resumed(form, features, start, reach)
    )
    best, best_gap, least, idle, caution = play.candidate(), play.gap(reach), math.inf, 0, _CAUTION
    trend = Trend(_PATIENCE)
    for remaining in reversed(range(_MOST_STEPS if best_gap > AIM * tol else 0)):
        before = play.residuals.copy()
        steps = proximal_step(play, softness[play.rows] / sharpness, watch)
        gap = play.gap(reach)
        idle, least = 0 if gap < 0.9 * least else idle + 1, min(gap, least)
        sharpness = min(sharpness * _GROWTH ** max(1, 4 - steps), _SHARPEST)
        is_stalled = idle > 4 and (
            sharpness == _SHARPEST or (gap < 1e-4 and play.violations().max() < 1e-13 * reach)
        )
        # A step that Newton's method could not finish counts in full, however few rows were in play.
        trend.spend(steps * (1 if steps == MOST_NEWTON_STEPS else len(before) / features.count))
        is_over = watch.expired or trend.has_stalled or not remaining
        if gap <= AIM * tol or is_stalled or is_over:
            was_whole = play.is_whole
            play = Play(form, features, play.point, play.candidate().beta)
            gap = play.gap(reach)
            if gap > AIM * tol and not was_whole:
                sharpness = min(sharpness, _sharpness_for(float(play.violations().max()), reach))
                caution, least, idle, is_stalled = 4 * caution, math.inf, 0, False
        elif len(before) > _FEW_ROWS:
            movement = np.abs(before - play.residuals)
            movement += math.sqrt(dot(movement, movement) / len(movement))
            is_near = play.violations() >= -caution * movement
            if 0 < np.count_nonzero(is_near) < 0.7 * len(is_near):
                play.narrow(is_near)
        watch.report(gap, tol)
        if play.is_whole:
            trend.note(gap=gap)
        if play.is_whole and (gap <= best_gap or best_gap >= 1):  # a gap of 1 or more says nothing
            best, best_gap = play.candidate(), gap
        if best_gap <= AIM * tol or is_stalled or is_over:
            break
    return best


def _opening(form: RowForm, features: Features, softness: Array, watch: Watch) -> tuple[Play, float]:
    """β = 0. Of many rows, a sample takes the first and longest Newton steps on behalf of all."""
    point = Point(
        np.zeros(features.width), float(np.median(form.y[:: 1 + features.count // 1000])) * form.intercept
    )
    count = features.count // _SAMPLING
    if count >= max(4 * features.width, 256):
        rows = np.sort((np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * features.count).astype(np.int64))
        part = form.take(rows).weighted(_SAMPLING)
        sample, sharpness = _opening(part, features.select(rows), softness[rows] / _SAMPLING, watch)
        proximal_step(sample, softness[rows] / _SAMPLING / sharpness, watch)
        point = sample.point
    return Play(form, features, point, np.zeros(features.count)), _FIRST_SHARPNESS


def _resumed(form: RowForm, features: Features, start: Array, reach: float) -> tuple[Play, float]:
    beta = np.array(start, dtype=float)
    play = Play(form, features, Point(features.combine(beta), 0.0), beta)
    play.point.w0, worst = survey(play.terms, beta, play.residuals - form.kappa * beta, np.empty(len(beta)))
    play.residuals -= play.point.w0
    return play, min(_sharpness_for(worst, reach), 100.0)


def _sharpness_for(violation: float, reach: float) -> float:
    return max(1.0, reach / max(violation, reach / _SHARPEST))


def _unit_softness(form: RowForm, features: Features) -> Array:
    """1/σ for a corner that is one unit wide. A loss that has no corner needs next to none."""
    bounds = np.maximum(form.upper, -form.lower)
    softness = 1 / np.where(bounds > 0, bounds, 1.0)
    if (unbounded := np.isinf(bounds)).any():
        softness[unbounded] = 1e-6 * form.kappa[unbounded]
        if (hard := softness == 0).any():
            softness[hard] = features.squared_norms().mean() or 1.0
    return softness
