"""The lower bound: make a dual point feasible, then evaluate the dual objective there."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._arrays import EPS, Array, Wide, soft_threshold
from svmqp._optimality.instance import Instance
from svmqp._optimality.standard_form import StandardForm


@dataclass(frozen=True, eq=False)
class DualPoint:
    """A feasible (β, ν), and how far from feasible it was when it arrived."""

    beta: Array
    nu: Array | None
    residuals: dict[str, float]


def repaired(instance: Instance, beta: Array, nu: Array | None) -> DualPoint:
    """Clip to the box and restore Σβ = aᵀν, moving free rows first so that zeros and bounds stay exact."""
    affine, form, target, size = instance.affine, instance.form, 0.0, float(np.abs(beta).max())
    residuals = {}
    if affine is not None:
        given = np.zeros(len(affine.bound)) if nu is None else nu
        nu = _within_slack_prices(instance, np.where(affine.equality, given, np.maximum(given, 0.0)))
        residuals["dual sign"] = float(np.abs(given - nu).max() / (np.abs(given).max() or 1.0))
        form = widened_form(instance, nu)
        target = float(affine.on_shift.astype(Wide) @ nu)
        size = max(size, float(np.abs(affine.on_shift) @ np.abs(nu)))
    clipped = np.clip(beta, form.lower, form.upper)
    residuals["dual box"] = float(np.abs(beta - clipped).max()) / (size or 1.0)
    if form.intercept:
        residuals["dual balance"] = abs(float(beta.sum(dtype=Wide)) - target) / (size or 1.0)
        clipped = balanced(form, clipped, target)
        if nu is not None and abs(clipped.sum() - target) > 1e-12 * (np.abs(clipped).sum() + size):
            # No β in the box goes with this ν, but one always goes with ν = 0.
            return replace(repaired(instance, beta, None), residuals=residuals)
    return DualPoint(clipped, nu, residuals)


def balanced(form: StandardForm, beta: Array, target: float = 0.0) -> Array:
    """A β near the given one, inside the same box, that sums to `target`."""
    beta = without_remainder(form, beta, target)
    for stage in ("free rows", "support", "all rows"):
        excess = float(beta.sum(dtype=Wide) - target)
        if abs(excess) <= (1 if stage == "free rows" else 16) * EPS * np.abs(beta).max():
            break
        sign = np.sign(excess)
        to_bound = beta - form.lower if sign > 0 else form.upper - beta
        if stage == "free rows":
            room = np.where((beta > form.lower) & (beta < form.upper), np.minimum(to_bound, np.abs(beta)), 0)
        else:
            room = np.maximum(sign * beta, 0) if stage == "support" else np.minimum(to_bound, abs(excess))
        if room.any():
            beta = np.clip(beta - sign * room * min(1.0, abs(excess) / room.sum()), form.lower, form.upper)
    return beta


def without_remainder(form: StandardForm, beta: Array, target: float = 0.0) -> Array:
    """Take a tiny excess of Σβ from one free row. Spread over many rows, it would be rounded away."""
    if form.intercept and (excess := float(beta.sum(dtype=Wide) - target)):
        room = np.minimum(np.minimum(beta - form.lower, form.upper - beta), np.abs(beta))
        if room[row := room.argmax()] > 1e6 * abs(excess):
            beta = beta.copy()
            beta[row] -= excess
    return beta


def slack_prices(instance: Instance, nu: Array | None) -> Array:
    """Sᵀν: what the side constraints add to the cost of each row's slack."""
    affine = instance.affine
    if affine is None or affine.on_slack is None or nu is None:
        return np.zeros(instance.rows)
    return affine.on_slack.T @ nu


def widened_form(instance: Instance, nu: Array | None) -> StandardForm:
    """The standard form with its box moved to |β| ≤ C + Sᵀν."""
    form = instance.form
    if instance.affine is None or instance.affine.on_slack is None:
        return form
    limit = np.maximum(np.maximum(form.upper, -form.lower) + slack_prices(instance, nu), 0.0)
    if instance.problem.classes is None:
        return replace(form, lower=-limit, upper=limit)
    return replace(form, lower=np.where(form.y < 0, -limit, 0.0), upper=np.where(form.y > 0, limit, 0.0))


def budget_price(instance: Instance, point: DualPoint) -> float:
    """The multiplier of the slack budget: the least C whose box holds α."""
    return max(0.0, float((np.abs(point.beta) - slack_prices(instance, point.nu)).max()))


def dual_value(
    instance: Instance, point: DualPoint, vector: Array, scores: Array, *, precise: bool
) -> tuple[Array, float]:
    """The dual objective and its round-off. `scores` belong to `vector`, and save a product with G."""
    problem, form, affine = instance.problem, instance.form, instance.affine
    conjugate, scale, roundoff = _penalty_conjugate(instance, point, vector, scores, precise)
    beta = scale * point.beta.astype(scores.dtype)
    terms = form.dual_terms(beta)
    value = terms.sum() - conjugate
    size = np.abs(form.y * beta).sum() + conjugate
    if affine is not None and point.nu is not None:
        nu = scale * point.nu.astype(scores.dtype)
        value -= affine.bound @ nu
        size += np.abs(affine.bound) @ np.abs(nu)
        if affine.on_slack is not None:
            curved = np.maximum(np.abs(beta) - slack_prices(instance, nu), 0)
            value += form.kappa @ (beta**2 - curved**2) / 2
    if problem.budget is not None:
        value -= scores.dtype.type(problem.budget) * budget_price(instance, point)
    return value, roundoff + float(2 * np.finfo(scores.dtype).eps * size)


def _penalty_conjugate(
    instance: Instance, point: DualPoint, vector: Array, scores: Array, precise: bool
) -> tuple[Array, Array, float]:
    """R*(β), the factor that brings β into its domain, and the round-off."""
    space, l1, one = instance.space, instance.problem.penalty._l1, scores.dtype.type(1)
    if not space.explicit:
        coefficients = instance.dual_coefficients(point.beta, point.nu)
        difference = coefficients - vector
        # Written around the model's own scores, so that their round-off cancels between P and D.
        quadratic, roundoff = (coefficients.astype(scores.dtype) + difference) @ scores, 0.0
        if difference.any():
            image, error = space.scores(difference, precise=precise)
            quadratic, roundoff = quadratic + difference @ image, float(np.abs(difference) @ error)
        return np.maximum(quadratic, 0) / 2, one, roundoff
    weights, error = instance.dual_weights(point.beta, point.nu, precise=precise)
    if l1 == 1:
        return 0 * one, one / max(one, (np.abs(weights) + error).max()), 0.0
    outside = soft_threshold(weights, l1)
    roundoff = float((np.abs(outside) + error) @ error) / (1 - l1)
    return outside @ outside / (2 * (1 - l1)), one, roundoff


def _within_slack_prices(instance: Instance, nu: Array) -> Array:
    """Shrink ν until no row is paid for its slack, which would make the bound −∞."""
    limit = np.maximum(instance.form.upper, -instance.form.lower)
    reward = -slack_prices(instance, nu)
    over = reward > limit + 4 * EPS * np.abs(reward).max()
    return nu * (limit[over] / reward[over]).min() if over.any() else nu
