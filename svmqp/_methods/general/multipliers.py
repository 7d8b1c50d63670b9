"""The proximal method of multipliers, with semismooth Newton steps (Niu et al., arXiv 1910.01312).

A round minimises, over the model θ = (w, u), the augmented Lagrangian

    ridge·‖w‖²/2 + cᵀu + Σ max over β of [βr − h*(β) − (β − β̄)²/2σ] + ρ‖θ − θ̄‖²/2,   r = t − Zw − Bu.

That is smooth and convex. The best β at its minimum is the next β̄, and lies exactly on its bounds. The rounds
converge for any σ and ρ, and faster as σ grows and ρ falls, while each needs more Newton steps. So σ grows as
fast as the last round was easy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.scaling import outweighing
from svmqp._linalg.arrays import EPS, Array
from svmqp._methods.general.lagrangian import Lagrangian, PrimalDual
from svmqp._methods.general.newton_system import LinearSolver
from svmqp._methods.general.smooth_twin import SmoothTwin
from svmqp._methods.progress import has_no_digits
from svmqp._watch import Watch

# The sharpness is σ over the size of a multiplier, so a rounded corner is 1 / sharpness of a residual wide.
_COLD_SHARPNESS, _WARM_SHARPNESS, _MOST_SHARPNESS = 1.0, 1e4, 1e10
_CONE_SHARPNESS = 1e5  # the most for a cone, whose projection rounds β by σ times the precision
_PROXIMAL_WEIGHT = 1e-7  # ρ·sharpness, over the size of a multiplier
_REACH = 0.7  # of a round's move: the most for the next one's predicted start
_INEXACTNESS, _LATE_INEXACTNESS, _LAST_INEXACTNESS = 0.03, 1e-4, 1e-12
_LEAST_SHARE = 1e-6  # of the largest multiplier: those of the data count as at least this large
_MOST_ROUNDS = 100
_PATIENCE, _MOST_IDLE_ROUNDS = 6, 25  # without halving the error: near the end, and while β still grows
_LARGE_ERROR, _SMALL_ERROR = 1e-3, 1e-7


def candidates(
    form: Form, start: Candidate, tol: float, watch: Watch, cache_mb: float
) -> Iterator[Candidate]:
    """Answers that are as exact as the method can tell, until it stops improving. There is at least one."""
    twin = SmoothTwin(form)
    for beta, w, _, u, _ in _rounds(twin.form, *twin.apply(start), tol, watch, cache_mb):
        # Stationarity leaves no coefficient outside the support, but round-off does.
        support = beta[: len(form.terms)].any() if form.space.explicit else twin.form.coefficients(beta) != 0
        if not (form.space.explicit and support):
            sparse = twin.invert(beta, w * support, u)
            yield replace(sparse, w=None) if form.is_in_span else sparse
        yield twin.invert(beta, w, u)


def _rounds(
    form: Form, beta: Array, w: Array, u: Array, tol: float, watch: Watch, cache_mb: float
) -> Iterator[PrimalDual]:
    terms, system, precise = form.terms, LinearSolver(form, watch, cache_mb), form.space.is_small
    is_cone = terms.is_hard & ~terms.is_box
    is_cone[[row for row, _ in form.norms]] = True

    # A term that reads far more than the others would be so stiff that their curvature was lost beside it.
    stiffness = outweighing(form.reading_sizes(form.space.lengths) * terms.is_box, form.samples) ** 2

    # Where no term has a corner, the gap is of second order in the error.
    has_corners = (terms.is_box | is_cone).any()
    enough = tol / 1000 if has_corners else math.sqrt(tol)

    def lagrangian(point: PrimalDual, size: float, sharpness: float) -> Lagrangian:
        sigma = np.where(terms.limit > 0, np.minimum(terms.limit, size), size) / stiffness
        sigma *= np.where(is_cone, min(sharpness, _CONE_SHARPNESS), sharpness)
        return Lagrangian(form, system, point, sigma, _PROXIMAL_WEIGHT * size / sharpness, precise=precise)

    def size_of(beta: Array) -> float:
        return max(np.abs(beta[: form.samples or None]).max(), _LEAST_SHARE * np.abs(beta).max())

    # The nearer the start is to optimal, the sharper the first corners can be.
    point = PrimalDual.near(form, beta, w, system.image(w), u)
    size = size_of(point.beta) or 1.0
    lag = lagrangian(point, size, 1.0).at_centre.point.beta - point.beta
    distance = np.abs(np.append(lag, form.costs - point.beta @ form.on_free)).max() / size
    sharpness = np.clip(1 / distance, _COLD_SHARPNESS, _WARM_SHARPNESS)
    least, last, idle, is_round_off = math.inf, math.inf, 0, False
    reach = 0.0
    for _ in range(_MOST_ROUNDS):
        problem = lagrangian(point, size, sharpness)
        start = (
            problem.predicted(lag, reach)
            if _SMALL_ERROR < last < math.inf and has_corners and not form.norms
            else problem.at_centre
        )
        # Round-off keeps β moving, so then only an exact round leaves it stationary.
        inexactness = (
            _LAST_INEXACTNESS if is_round_off else _INEXACTNESS if last > _SMALL_ERROR else _LATE_INEXACTNESS
        )
        end, steps = problem.minimum(start, watch, inexactness)
        new, reach = end.point, _REACH * float(np.linalg.norm(end.moved))
        if not np.isfinite(np.concatenate([new.beta, new.image, new.u])).all():
            break
        # The optimality conditions are off by what the two proximal terms added.
        infeasibility = np.abs(lag := (new.beta - point.beta) / problem.sigma)
        drift = np.abs(np.append(new.u - point.u, new.image - point.image)).max() * problem.rho / size
        error = max(infeasibility.max(), drift)
        is_round_off = error <= 4 * problem.noise[infeasibility > 0].max(initial=EPS)
        point, idle, least = new, 0 if error < least / 2 else idle + 1, min(least, error)
        watch.report(error, tol)
        if watch.expired or has_no_digits(form, point.beta) or idle > _MOST_IDLE_ROUNDS:
            break
        if idle > _PATIENCE and (sharpness == _MOST_SHARPNESS or least < _SMALL_ERROR):
            break
        if is_round_off or (idle > 1 and error < _SMALL_ERROR) or (error < enough and not precise):
            yield point
            precise = True
        before, size = size, max(size_of(point.beta), size / 100)
        sharpness = max(sharpness * min(1.0, before / size), _COLD_SHARPNESS)
        if error > last / 100 and not is_round_off:
            growth = 1.5 if steps > 12 else 3.0 if steps > 4 else 5.0 if error > _LARGE_ERROR else 10.0
            sharpness = min(sharpness * growth, _MOST_SHARPNESS)
        last = error
    yield point
