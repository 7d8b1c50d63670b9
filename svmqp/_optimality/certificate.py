"""The certificate: a model's objective and a lower bound, both recomputed from the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmqp._display.objects import CertificateDisplay
from svmqp._form.form import Form, PrimalPoint, Unknowns
from svmqp._linalg.arrays import EPS, Array, largest_finite
from svmqp._optimality.dual_bound import dual_value
from svmqp._optimality.repair import DualPoint
from svmqp._optimality.sizes import model_sizes, natural_length, relative_violations, term_sizes
from svmqp._stored import Stored

FEASIBILITY = 1e-9
# Of the objective's natural size, so that a gap of 1e-9 is a few rounding errors.
_COLLAPSE_FLOOR, _ZERO_FLOOR = 1e-6, 1e-5
_NEAR = 64 * EPS


@dataclass(frozen=True, repr=False)
class Certificate(Stored, CertificateDisplay, kind="Certificate"):
    """`primal` is the model's objective, and no model's is below `dual`.

    `gap` is their relative difference, round-off included. `residuals` holds the relative violation of each
    constraint, and the part of the gap that is round-off. `ok` means that the gap and every residual are
    within tolerance. `basis` is "independent". In an answer that 0.2.0 stored it can be "solver".
    """

    primal: float
    dual: float
    gap: float
    residuals: dict[str, float]
    ok: bool
    basis: str

    @property
    def _worst(self) -> float:
        return max([self.gap, *self.residuals.values()])


def certificate_of(form: Form, model: PrimalPoint, dual: DualPoint, tol: float) -> Certificate:
    terms = form.terms
    beta = dual.beta
    residuals = dict(dual.residuals)
    readings = form.readings(model.products, model.vector, model.u)
    error = _reading_errors(form, model, readings)
    for row, scales in form.norms:
        length = form.length(model, scales)
        readings[row] -= length
        error[row] += np.sqrt(length**2 + _square_error(form, model, scales**2)) - length
    penalty = form.regulariser.value(form.space, model.vector, model.products)
    values = term_values(form, readings)
    primal = penalty + form.costs @ model.u + values.sum()

    # An infeasible model can undercut the optimum, by at most its violations times their multipliers.
    undercut = 0.0
    if terms.is_hard.any():
        violations = terms.violations(terms.target - readings).astype(float)
        if not form.lowering:
            own = (
                term_sizes(form, model_sizes(form, model, beta, primal))
                if violations.any()
                else 1 + violations
            )
            residuals |= relative_violations(form, violations, own)
        if form.is_hard_margin:  # P is that of the model scaled up until it is feasible
            reached = min((readings / terms.target).min(), 1)
            primal = primal / reached**2 if reached > 0 else math.inf
        else:
            undercut = np.abs(beta - terms.slope) @ violations
    lower, roundoff = dual_value(form, beta, model)
    roundoff += gap_growth(partial(term_values, form), readings, values, error, beta).sum()
    lower = lower if dual.is_feasible else -math.inf
    difference = abs(primal - lower) + undercut
    shown = form.weight * float(primal) + form.constant
    scale = _scale(form, model, primal, penalty, beta)
    if form.lowering:
        sizes = model_sizes(form, model, beta, primal)
        written, violated = form.lowering.evaluate(form.unknowns(model), sizes)
        size = _objective_size(form, sizes._replace(u=sizes.u + np.abs(form.origin)), beta, readings)
        allowed = 16 * EPS * (size + (abs(shown) + abs(form.constant)) / form.weight)
        # Where the two agree, the form's figure has more digits.
        if not (mismatch := abs(written - shown) / form.weight - allowed) <= 0:
            shown = written
            difference = difference + mismatch
        residuals |= violated
        if terms.can_vanish and not (penalty or form.coefficients(beta).any()):
            # w costs nothing, so an optimum of 0 is all round-off.
            scale = max(scale, _ZERO_FLOOR * _objective_size(form, sizes, beta, readings))
    residuals |= {"round-off": roundoff / scale, "gap": (difference + roundoff) / scale}
    residuals = {name: math.inf if math.isnan(value) else float(value) for name, value in residuals.items()}
    gap = residuals.pop("gap")
    ok = gap <= tol and max(residuals.values()) <= max(tol, FEASIBILITY)
    return Certificate(shown, form.weight * float(lower) + form.constant, gap, residuals, ok, "independent")


def term_values(form: Form, readings: Array) -> Array:
    """Each term, by a loss's textbook formula where there is one, so that a wrong term shows up as a gap."""
    terms = form.terms
    formulas = [block for block in form.blocks if block.formula]
    is_covered = len(formulas) == len(form.blocks)
    values = np.empty_like(readings) if is_covered else terms.values(terms.target - readings)
    for block in formulas:
        values[block.rows] = block.formula(terms.target[block.rows], readings[block.rows])
    return values


def _reading_errors(form: Form, model: PrimalPoint, readings: Array) -> Array:
    """The round-off in each reading: that of its products, and of adding them up."""
    sizes = form.reading_sizes(np.abs(model.products), np.abs(model.vector))
    errors = np.finfo(readings.dtype).eps * (sizes + np.abs(readings))
    return form.reading_sizes(model.error) + np.where(sizes, errors, 0).astype(float)  # 0 + w₀ is exact


def _square_error(form: Form, model: PrimalPoint, weights: Any = 1.0) -> Any:
    """The round-off of Σ weightsⱼ·wⱼ²."""
    return 0.0 if form.space.explicit else weights * np.abs(model.vector) @ model.error


def gap_growth(
    h: Callable[[Array], Array], readings: Array, values: Array, error: Array, beta: Array
) -> Array:
    """For each term, the most that an error in its reading adds to its share h(r) − βr + … of the gap."""
    up = h(readings + error) - values + beta * error
    down = h(readings - error) - values - beta * error
    return np.maximum(np.maximum(up, down), 0)


def _objective_size(form: Form, sizes: Unknowns, beta: Array, readings: Array) -> float:
    """The sum of the sizes of all that the objective adds up, which its round-off is a share of."""
    own = term_sizes(form, sizes)
    residuals = form.terms.target - readings
    # A term that is flat where the model is adds nothing, however steep it is elsewhere.
    slopes = np.abs([beta, *(form.terms.response(residuals + step * own) for step in (-_NEAR, _NEAR))])
    return largest_finite(slopes, axis=0) @ own + abs(form.costs) @ sizes.u


def _scale(form: Form, model: PrimalPoint, primal: float, penalty: float, beta: Array) -> float:
    """What the gap is relative to: |P| without constants, or a floor where that is 0 to round-off."""
    space = form.space
    scale = max(abs(primal), penalty) - _square_error(form, model)
    length = space.lengths.max() or 1e-100
    if form.terms.can_vanish and not scale > EPS * (
        form.regulariser.at_length(form.target_size / length) or math.inf
    ):
        # Each term costs its value at w = 0, or the penalty of a w that meets its target, whichever is less.
        terms = form.terms.take(slice(form.samples))
        paid = np.where(terms.violations(terms.target) > 0, np.inf, np.abs(terms.values(terms.target)))
        fitted = form.regulariser.at_length(np.abs(terms.target) / length)
        floor = np.minimum(paid, fitted if fitted.any() else np.inf)
        scale = max(scale, EPS * largest_finite(floor))
    if form.has_costs and not model.vector.any() and primal == 0 and np.all(form.regulariser.ridge):
        # The bound is then −‖w‖²/2 for a w that cancels, and each feature must cancel at its own size.
        sizes = space.feature_sizes if space.explicit else np.ones(1)
        share = sizes.min(where=sizes > 0, initial=np.inf) / sizes.max() if sizes.any() else 1.0
        scale = max(scale, _COLLAPSE_FLOOR * (natural_length(form, beta) * share) ** 2)
    return max(scale, np.finfo(float).tiny)
