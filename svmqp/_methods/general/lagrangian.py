"""One round of the general method: its augmented Lagrangian, and Newton's method on that."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array, Matrix, stack_rows
from svmqp._methods.general.newton_system import Direction, Hessian, LinearSolver
from svmqp._watch import Watch

_MOST_STEPS = 50
_MOST_OVERSHOOT = 10.0  # of a predicted start, whose step may have run far along a flat direction
_LINE_SEARCH_TOL = 0.1  # of the first slope


class PrimalDual(NamedTuple):
    """A model and its multipliers. `image` is w, or Gw where w holds the coefficients of an expansion.

    A norm is the second-order cone ‖w‖ ≤ s. The multiplier of s is in β, and that of w is a row of `pulls`.
    """

    beta: Array
    w: Array
    image: Array
    u: Array
    pulls: Array  # norms × (itself, its image) × the size of w

    @classmethod
    def near(cls, form: Form, beta: Array, w: Array, image: Array, u: Array) -> PrimalDual:
        """Each norm pulls against w, with the length that its multiplier allows."""
        pulls = [
            -beta[row] * scales * [w, image] / (math.sqrt(max(scales**2 * w @ image, 0.0)) or math.inf)
            for row, scales in form.norms
        ]
        return cls(beta, w, image, u, np.reshape(pulls, (len(pulls), 2, len(w))))


class Probe(NamedTuple):
    """The Lagrangian at one model, whose readings have `moved` from those at the centre."""

    point: PrimalDual
    moved: Array
    gradient: Array  # in w, without the pull of the terms
    hessian: Callable[[], Hessian]


class Lagrangian:
    def __init__(
        self, form: Form, system: LinearSolver, centre: PrimalDual, sigma: Array, rho: float, *, precise: bool
    ) -> None:
        self.form, self.system, self.centre, self.sigma, self.rho = form, system, centre, sigma, rho
        ridge = np.broadcast_to(form.regulariser.ridge, len(centre.w))
        self._rho_w = np.where(ridge > 0, 0.0, rho)  # a ridge does the work of the proximal term
        # Everything is computed afresh here, and then only updated, so that its round-off stays the same.
        products, errors = form.space.scores(centre.w, precise=precise)
        if form.space.explicit:
            errors = EPS * (system.magnitudes @ np.abs(centre.w))
        else:
            centre.image[:], errors = products, system.magnitudes @ errors
        self.noise = errors + EPS * (abs(form.on_free) @ np.abs(centre.u) + np.abs(form.terms.target))
        self._residuals = form.terms.target - form.readings(
            products, centre.w, centre.u.astype(products.dtype)
        )
        self._respond = form.terms.proximal(centre.beta, self._residuals, sigma)
        self.at_centre = self._at(centre.w, centre.image, centre.u, np.zeros(len(sigma)))

    def predicted(self, lag: Array, reach: float) -> Probe:
        """A start that moves the readings by at most `reach`, on the last round's active terms.

        Were the readings off by `lag`, the centre's β would be the best. A sharper corner magnifies that lag
        and throws many free terms on their bounds, where Newton steps would have to find them again.
        """
        lagging = self._at(self.centre.w, self.centre.image, self.centre.u, lag)
        hessian = lagging.hessian()
        step = self._newton_step(self.at_centre, hessian.linearised(lagging.point.beta, -lag), hessian)[0]
        guess = self._along(self.at_centre, step, min(1.0, reach / np.linalg.norm(step.readings)))
        return (
            guess
            if self._distance(guess) < _MOST_OVERSHOOT * self._distance(self.at_centre)
            else self.at_centre
        )

    def minimum(self, now: Probe, watch: Watch, inexactness: float) -> tuple[Probe, int]:
        """The next centre, and the number of Newton steps that it took.

        It ends once what is left to gain is `inexactness` times how far β has moved.
        """
        form, centre = self.form, self.centre
        noise, previous, steps = self.noise**2 * form.terms.is_free(centre.beta) @ self.sigma, math.inf, 0
        while steps < _MOST_STEPS:
            steps, before, hessian = steps + 1, now.point, now.hessian()
            step, descent = self._newton_step(now, before.beta, hessian)
            if not descent > 0:
                break
            now = self._line_search(now, step, descent)
            # The linearised β is stationary, so what is left is its distance from the true one.
            left = descent
            if not form.norms:
                linearised = hessian.linearised(before.beta, step.readings)
                left = (now.point.beta - linearised) ** 2 @ (
                    1 / self.sigma
                ) + self.system.inexactness * descent
            if left <= inexactness * self._distance(now) or previous / 2 < descent <= noise or watch.expired:
                break
            previous = descent
        return now, steps

    def _distance(self, probe: Probe) -> float:
        """From the centre, squared, as the proximal terms measure it."""
        beta, w, image, u, _ = map(np.subtract, probe.point, self.centre)
        return beta**2 @ (1 / self.sigma) + self.rho * u @ u + self._rho_w * w @ image

    def _newton_step(self, now: Probe, beta: Array, hessian: Hessian) -> tuple[Direction, float]:
        """With minus the slope along it."""
        right_w = beta @ self.system.Z - now.gradient
        right_u = beta @ self.form.on_free - self.form.costs - self.rho * (now.point.u - self.centre.u)
        step = self.system.solve(hessian, self.rho, right_w, right_u)
        return step, right_w @ step.image + right_u @ step.u

    def _along(self, start: Probe, step: Direction, t: float) -> Probe:
        _, w, image, u, _ = start.point
        return self._at(
            w + t * step.w, image + t * step.image, u + t * step.u, start.moved + t * step.readings
        )

    def _line_search(self, start: Probe, step: Direction, descent: float) -> Probe:
        """Up to the whole step, to where the slope is nearly 0. Values would drown in round-off."""
        from scipy.optimize import brentq

        trials = {0.0: start}

        def slope(t: float) -> float:
            if t not in trials:
                trials[t] = self._along(start, step, t)
            rise = (trials[t].gradient - start.gradient) @ step.image + t * self.rho * step.u @ step.u
            share = (rise - (trials[t].point.beta - start.point.beta) @ step.readings) / descent - 1
            # A root ends the search. Past a corner the slope is far too steep to interpolate.
            return 0.0 if abs(share) <= _LINE_SEARCH_TOL else math.asinh(share if share < 1e100 else 1e100)

        if slope(1.0) <= 0:
            return trials[1.0]
        return trials[brentq(slope, 0.0, 1.0, xtol=1e-300, rtol=1e-9, maxiter=80, disp=False)]

    def _at(self, w: Array, image: Array, u: Array, moved: Array) -> Probe:
        form, centre, sigma = self.form, self.centre, self.sigma
        beta, jacobian = self._respond(moved)
        gradient = form.regulariser.ridge * w + self._rho_w * (w - centre.w)
        pulls, shares = centre.pulls.copy(), []
        for (row, scales), pull in zip(form.norms, pulls, strict=True):
            # The projection on the cone scales the pull, and on the cone's edge gives it the length of β.
            pull -= sigma[row] * scales * [w, image]
            head = float(centre.beta[row] + sigma[row] * (self._residuals[row] - moved[row]))
            length = math.sqrt(max(pull[0] @ pull[1], 0.0))
            share = (1 + head / length) / 2 if length > abs(head) else float(head > 0)
            pull *= share
            beta[row], gradient = max(head, share * length), gradient - scales * pull[0]
            shares.append(share)
        point = PrimalDual(beta, w, image, u, pulls)
        return Probe(point, moved, gradient, partial(self._hessian, jacobian, point, shares))

    def _hessian(
        self, jacobian: Callable[[], tuple[Matrix, Array]], point: PrimalDual, shares: list[float]
    ) -> Hessian:
        """A norm adds to the diagonal, and on its cone's edge reads w along its pull, as one more term."""
        (L, weights), norms, count = jacobian(), self.form.norms, len(self.sigma)
        diagonal, directions = self.form.regulariser.ridge + self._rho_w, np.zeros(point.pulls[:, 0].shape)
        if not norms:
            return Hessian(L, weights, diagonal, directions)
        weights = np.where(np.isin(L.indices[L.indptr[:-1]], [row for row, _ in norms]), 0.0, weights)
        L.resize((len(weights), count + len(norms)))
        rows = np.zeros((len(norms), 2, L.shape[1]))
        for k, ((row, scales), share) in enumerate(zip(norms, shares, strict=True)):
            rows[k, 0, row], own = 1.0, [share, 0.0]
            if 0 < share < 1:
                rows[k, :, count + k], own = 1.0, [0.5, -share]
                directions[k] = scales * point.pulls[k, 0] / point.beta[row]
            weights = np.append(weights, self.sigma[row] * np.array(own))
            diagonal = diagonal + self.sigma[row] * share * scales**2
        L = stack_rows(L, sp.csr_array(rows.reshape(2 * len(norms), -1)))
        return Hessian(L[weights != 0], weights[weights != 0], diagonal, directions)
