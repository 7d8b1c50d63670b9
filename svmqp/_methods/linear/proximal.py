"""Ever sharper proximal steps, over fewer and fewer rows: the linear engine's method for tall data.

Rows far from a corner of their loss are set aside with their β. They are looked at again when the rest is
solved, so a wrong guess costs time and never accuracy.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array, inverse, or_one, squared_norms
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import AIM, PROGRESS, kkt_violations
from svmqp._methods.linear.iterate import NO_ANCHOR, Anchor, Iterate, residual_scale
from svmqp._methods.linear.proximal_step import MOST_NEWTON_STEPS, proximal_step
from svmqp._methods.progress import Trend
from svmqp._watch import Watch

# The sharpness is the residuals' scale over the width of a rounded corner.
_FIRST_SHARPNESS = 2.0  # wide corners make the first Newton steps long
_WARM_SHARPNESS = 100.0  # the most for a warm start, whose free rows may still be wrong
_GROWTH = 1.8  # of the sharpness; faster growth costs more Newton steps than it saves
_CAUTION = 3.0  # how many times its last movement a row must be from a corner to be set aside
# Under an L1 penalty the weights' proximal term fades from this sharpness on, or they would only creep.
_FIRM_SHARPNESS, _LEAST_WEIGHT = 2.0, 1e-6
_SAMPLING = 4  # one row in this many takes the opening steps
_LEAST_SAMPLE, _SAMPLE_PER_COLUMN = 256, 4  # a smaller sample says too little about w
_MOST_STEPS = 300  # a backstop: about 40 reach the sharpest corner
_PATIENCE = 1500  # Newton steps over all rows, to halve the gap of the whole problem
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
    scale = residual_scale(form)
    softness = scale * _unit_softness(form, features, anchor)  # so that a corner is scale / sharpness wide
    if start is None:
        iterate, sharpness = _opening(form, features, softness, watch, anchor), _FIRST_SHARPNESS
    else:
        iterate, sharpness = _resumed(form, features, start, scale, anchor)
    best, best_gap, least, idle, caution = iterate.answer(), iterate.gap(scale), math.inf, 0, _CAUTION
    trend = Trend(_PATIENCE)
    for remaining in reversed(range(_MOST_STEPS if best_gap > AIM * tol else 0)):
        before = iterate.residuals.copy()
        weight = np.clip(_FIRM_SHARPNESS / sharpness, _LEAST_WEIGHT, 1.0) if anchor.radii.any() else 1.0
        steps = proximal_step(iterate, softness[iterate.rows] / sharpness, watch, weight)
        gap = iterate.gap(scale)
        idle, least = 0 if gap < PROGRESS * least else idle + 1, min(gap, least)
        sharpness = min(sharpness * _GROWTH ** max(1, 4 - steps), _SHARPEST)
        is_stalled = idle > _IDLE_STEPS and (
            sharpness == _SHARPEST or (gap < _SMALL_GAP and iterate.violations().max() < _ROUNDOFF * scale)
        )
        # A step that Newton's method could not finish counts in full, however few rows were active.
        trend.spend(steps * (1 if steps == MOST_NEWTON_STEPS else len(before) / features.count))
        is_over = watch.expired or trend.has_stalled or not remaining
        if gap <= AIM * tol or is_stalled or is_over:
            was_whole = iterate.is_whole
            iterate = Iterate(form, features, iterate.answer(), anchor)
            gap = iterate.gap(scale)
            if gap > AIM * tol and not was_whole:
                sharpness = min(sharpness, _sharpness_for(iterate.violations().max(), scale))
                caution, least, idle, is_stalled = 4 * caution, math.inf, 0, False
        elif len(before) > _FEW_ROWS:
            movement = np.abs(before - iterate.residuals)
            movement += math.sqrt(dot(movement, movement) / len(movement))
            is_near = iterate.violations() >= -caution * movement
            if 0 < np.count_nonzero(is_near) < _WORTH_SHRINKING * len(is_near):
                iterate.shrink(is_near)
        watch.report(gap, tol)
        if iterate.is_whole:
            trend.note(gap=gap)
        if iterate.is_whole and (gap <= best_gap or best_gap >= 1):  # a gap of 1 or more says nothing
            best, best_gap = iterate.answer(), gap
        if best_gap <= AIM * tol or is_stalled or is_over:
            break
    return best


def _opening(form: RowForm, features: Features, softness: Array, watch: Watch, anchor: Anchor) -> Iterate:
    """β = 0. Where rows are many, w starts from a step on a sample of them, which is cheaper."""
    w, w0 = np.zeros(features.width), np.median(form.target[:: 1 + features.count // 1000]) * form.intercept
    count = features.count // _SAMPLING
    if count >= max(_SAMPLE_PER_COLUMN * features.width, _LEAST_SAMPLE):
        rows = np.sort((np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * features.count).astype(np.int64))
        part, softness = form.take(rows).weighted(_SAMPLING), softness[rows] / _SAMPLING
        sample = _opening(part, features.select(rows), softness, watch, anchor)
        proximal_step(sample, softness / _FIRST_SHARPNESS, watch)
        w, w0 = sample.w, sample.w0
    return Iterate(form, features, RowAnswer(np.clip(0.0, form.lower, form.upper), w, w0), anchor)


def _resumed(
    form: RowForm, features: Features, start: Array, scale: float, anchor: Anchor
) -> tuple[Iterate, float]:
    beta = np.array(start, dtype=float)
    w = features.combine(beta)
    w[anchor.columns] = anchor.start
    iterate = Iterate(form, features, RowAnswer(beta, w, 0.0), anchor)
    iterate.w0, worst = kkt_violations(
        iterate.box, beta, iterate.residuals - form.kappa * beta, np.empty(len(beta))
    )
    iterate.residuals -= iterate.w0
    return iterate, min(_sharpness_for(worst, scale), _WARM_SHARPNESS)


def _sharpness_for(violation: float, scale: float) -> float:
    return max(1.0, scale / max(violation, scale / _SHARPEST))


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
                else squared_norms(features.whole).mean() or 1.0
            )
    return softness


def _leverage(features: Features, rows: Array, anchor: Anchor) -> Array:
    """How many ordinary rows each of these counts for, by its squared length over the penalised columns."""
    is_penalised = np.ones(features.width)
    is_penalised[anchor.columns] = 0.0
    ordinary = (features.whole[:_LEAST_SAMPLE] ** 2 @ is_penalised).mean()
    return np.maximum(features.whole[rows] ** 2 @ is_penalised / (ordinary or math.inf), 1.0)
