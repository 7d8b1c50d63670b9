"""The certificate: a model's objective and a lower bound, both recomputed from the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from svmqp._display.objects import CertificateDisplay
from svmqp._form.form import Form, Unknowns
from svmqp._linalg.arrays import EPS, Array, Wide
from svmqp._optimality.dual_bound import dual_value
from svmqp._optimality.repair import DualPoint
from svmqp._optimality.sizes import model_sizes, relative_violations, term_sizes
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


@dataclass(frozen=True, eq=False)
class PrimalPoint:
    """A model, with its products ⟨w, φ(x)⟩ at every point of the space and their round-off."""

    vector: Array
    u: Array
    products: Array
    error: Array

    @property
    def is_precise(self) -> bool:
        return self.products.dtype.type is Wide


def certificate_of(form: Form, model: PrimalPoint, dual: DualPoint, tol: float) -> Certificate:
    terms, beta, residuals = form.terms, dual.beta, dict(dual.residuals)
    readings = form.readings(model.products, model.vector, model.u)
    error = _reading_errors(form, model, readings)
    for row, scales in form.norms:
        length = form.space.length(scales, model.vector, model.products)
        doubt = 0.0 if form.space.explicit else float(scales**2 * np.abs(model.vector) @ model.error)
        readings[row] -= length
        error[row] += np.sqrt(length**2 + doubt) - length
    penalty = form.regulariser.value(form.space, model.vector, model.products)
    values = term_values(form, readings)
    primal = penalty + form.costs @ model.u + values.sum()
    roundoff = _roundoff(form, model, readings, values, error, beta)
    unknowns = form.unknowns(model.products, model.vector, model.u)

    @cache
    def sizes() -> Unknowns:
        return model_sizes(form, unknowns._replace(u=model.u), beta, abs(float(primal)))

    # An infeasible model can undercut the optimum, by at most its violations times their multipliers.
    undercut = 0.0
    if terms.is_hard.any():
        violations = terms.violations(terms.target - readings).astype(float)
        if form.original.evaluate is None:
            residuals |= relative_violations(
                form, violations, term_sizes(form, sizes()) if violations.any() else 1 + violations
            )
        if form.is_hard_margin:  # P is that of the model scaled up until it is feasible
            least = min((readings / terms.target).min(), 1)
            primal = primal / least**2 if least > 0 else np.array(math.inf)
        else:
            undercut = float(np.abs(beta - terms.slope) @ violations)
    lower, doubt = dual_value(form, beta, model.vector, model.products, model.u, precise=model.is_precise)
    lower = lower if dual.is_feasible else np.array(-math.inf)
    difference = abs(float(primal - lower)) + undercut
    shown, scale = (
        form.weight * float(primal) + form.constant,
        _scale(form, model, float(primal), float(penalty), beta),
    )
    if form.original.evaluate is not None:
        written, violated = form.original.evaluate(unknowns, sizes())
        size = _objective_size(form, sizes()._replace(u=sizes().u + np.abs(form.origin)), beta, readings)
        allowed = 16 * EPS * (size + (abs(shown) + abs(form.constant)) / form.weight)
        # Where the two agree, the form's figure has more digits.
        if not (mismatch := abs(written - shown) / form.weight - allowed) <= 0:
            shown, difference = written, difference + mismatch
        residuals |= violated
        if terms.can_vanish and not (penalty or form.coefficients(beta).any()):
            # w costs nothing, so an optimum of 0 is all round-off.
            scale = max(scale, _ZERO_FLOOR * _objective_size(form, sizes(), beta, readings))
    parts = {
        **residuals,
        "round-off": (roundoff + doubt) / scale,
        "gap": (difference + roundoff + doubt) / scale,
    }
    parts = {name: math.inf if math.isnan(value) else float(value) for name, value in parts.items()}
    gap = parts.pop("gap")
    ok = gap <= tol and max(parts.values()) <= max(tol, FEASIBILITY)
    return Certificate(shown, form.weight * float(lower) + form.constant, gap, parts, ok, "independent")


def natural_size(form: Form, beta: Array) -> float:
    """What ‖w‖² would be if nothing in Σ cᵢφ(xᵢ) cancelled."""
    return float(np.square(np.abs(form.coefficients(beta)) @ form.space.lengths))


def term_values(form: Form, readings: Array) -> Array:
    """Each term, by a loss's textbook formula where there is one, so that a wrong term shows up as a gap."""
    terms, formulas = form.terms, [block for block in form.blocks if block.formula is not None]
    is_covered = len(formulas) == len(form.blocks)
    values = np.empty_like(readings) if is_covered else terms.values(terms.target - readings)
    for block in formulas:
        assert block.formula is not None
        values[block.rows] = block.formula(terms.target[block.rows], readings[block.rows])
    return values


def _reading_errors(form: Form, model: PrimalPoint, readings: Array) -> Array:
    """The round-off of adding up each reading, apart from that of the products."""
    eps = np.finfo(readings.dtype).eps
    if form.on_scores is None and form.on_w is None:
        return (eps * np.abs(readings) * (model.products != 0)).astype(float)  # 0 + w₀ is exact
    sizes = np.abs(model.products) if form.on_scores is None else abs(form.on_scores) @ np.abs(model.products)
    if form.on_w is not None:
        sizes = sizes + abs(form.on_w) @ np.abs(model.vector)
    return (eps * (sizes + np.abs(readings)) * (sizes != 0)).astype(float)


def _roundoff(
    form: Form, model: PrimalPoint, readings: Array, values: Array, in_sum: Array, beta: Array
) -> float:
    """How much P − D = Σ h(r) − βr + … can grow when each reading is off by its error."""
    terms, total = form.terms, 0.0
    error = in_sum + (model.error if form.on_scores is None else abs(form.on_scores) @ model.error)
    is_linear = terms.is_hard | ((terms.lower == terms.upper) & (terms.upper != 0))
    if is_linear.any():  # errors in the same product cancel between such terms
        exposed = np.where(is_linear, beta - terms.slope, 0.0)
        total = float(np.abs(form.coefficients(exposed)) @ model.error + np.abs(exposed) @ in_sum)
        if is_linear.all():
            return total
        error = np.where(is_linear, 0.0, error)
    return total + float(gap_growth(partial(term_values, form), readings, values, error, beta).sum())


def gap_growth(
    h: Callable[[Array], Array], readings: Array, values: Array, error: Array, beta: Array
) -> Array:
    """For each term, the most that an error in its reading adds to its share of the gap."""
    up = h(readings + error) - values + beta * error
    down = h(readings - error) - values - beta * error
    return np.maximum(np.maximum(up, down), 0)


def _objective_size(form: Form, sizes: Unknowns, beta: Array, readings: Array) -> float:
    """The sum of the sizes of all that the objective adds up, which its round-off is a share of."""
    own, residuals = term_sizes(form, sizes), form.terms.target - readings
    # A term that is flat where the model is adds nothing, however steep it is elsewhere.
    slopes = np.abs([beta, *(form.terms.response(residuals + step * own) for step in (-_NEAR, _NEAR))])
    return float(slopes.max(axis=0, where=np.isfinite(slopes), initial=0) @ own + abs(form.costs) @ sizes.u)


def _scale(form: Form, model: PrimalPoint, primal: float, penalty: float, beta: Array) -> float:
    """What the gap is relative to: |P| without constants, or a floor where that is 0 to round-off."""
    space = form.space
    doubt = 0.0 if space.explicit else float(np.abs(model.vector) @ model.error)
    scale = max(abs(primal), penalty) - doubt
    length = float(space.lengths.max()) or 1e-100
    if form.terms.can_vanish and not scale > EPS * (
        form.regulariser.at_length(form.target_size / length) or math.inf
    ):
        # A term is either paid for or fitted, so no objective is far below the cheaper of the two.
        terms = form.terms.take(slice(form.samples))
        paid = np.where(terms.violations(terms.target) > 0, np.inf, np.abs(terms.values(terms.target)))
        fitted = form.regulariser.at_length(np.abs(terms.target) / length)
        floor = np.minimum(paid, fitted if fitted.any() else np.inf)
        scale = max(scale, EPS * float(floor.max(where=np.isfinite(floor), initial=0.0)))
    if form.has_costs and not model.vector.any() and primal == 0 and np.all(form.regulariser.ridge):
        # The bound is then −‖w‖²/2 for a w that cancels, and each feature must cancel at its own size.
        sizes = space.feature_sizes if space.explicit else np.ones(1)
        share = sizes.min(where=sizes > 0, initial=np.inf) / sizes.max() if sizes.any() else 1.0
        scale = max(scale, _COLLAPSE_FLOOR * natural_size(form, beta) * share**2)
    return max(scale, np.finfo(float).tiny)
