"""The certificate: a model's objective and a lower bound, both recomputed from the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmqp._display.objects import CertificateDisplay
from svmqp._form.form import Form, SolverBound
from svmqp._linalg.arrays import EPS, Array, Wide
from svmqp._optimality.dual_bound import dual_value
from svmqp._optimality.repair import DualPoint
from svmqp._stored import Stored

FEASIBILITY = 1e-9
_LEAST_WEIGHT = 1e-6  # of a natural w: a constraint on a w that is smaller still is measured against this
_COLLAPSE_FLOOR = 1e-6  # of the objective's natural size, so that a gap of 1e-9 is a few rounding errors


@dataclass(frozen=True, repr=False)
class Certificate(Stored, CertificateDisplay, kind="Certificate"):
    """`primal` is the model's objective, and no model's is below `dual`.

    `gap` is their relative difference, round-off included. `residuals` holds the relative violation of each
    constraint, and the part of the gap that is round-off. `ok` means that the gap and every residual are
    within tolerance. `basis` is "independent", or "solver" where the lower bound is the solver's own.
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


def certificate_of(
    form: Form, model: PrimalPoint, dual: DualPoint, tol: float, bound: SolverBound | None = None
) -> Certificate:
    """Everything is ours, except that a form with cones takes its lower bound from the solver."""
    terms, beta = form.terms, dual.beta
    readings = form.readings(model.products, model.vector, model.u)
    penalty = form.regulariser.value(form.space, model.vector, model.products)
    values = term_values(form, readings)
    primal, residuals = penalty + form.costs @ model.u + values.sum(), dict(dual.residuals)
    error = _reading_errors(form, model, readings)
    roundoff = _roundoff(form, model, readings, values, error, beta)
    # An infeasible model can undercut the optimum, by at most its violations times their multipliers.
    undercut = 0.0
    if terms.is_constraint.any():
        violations = terms.violations(terms.target - readings).astype(float)
        residuals |= relative_violations(form, model, violations)
        if form.is_hard_margin:  # P is that of the model scaled up until it is feasible
            least = min((readings / terms.target).min(), 1)
            primal = primal / least**2 if least > 0 else np.array(math.inf)
        else:
            undercut = float(np.abs(beta - terms.slope) @ violations)
    basis = "solver" if form.cones else "independent"
    if basis == "independent":
        lower, doubt = dual_value(form, beta, model.vector, model.products, model.u, precise=model.is_precise)
    else:
        assert bound is not None
        unknowns = form.unknowns(model.products, model.vector, model.u)
        value, violated = form.cones.evaluate(unknowns, typical_sizes(form, model))
        primal, lower = primal + value, np.array(bound.value)
        # Cones read the scores in float64, at their full size.
        doubt = bound.doubt + EPS * float(np.abs(beta) @ abs(form.on_free) @ np.abs(form.origin))
        residuals = _worse(residuals, violated)
    difference = abs(float(primal - lower)) + undercut
    shown = form.weight * float(primal) + form.constant
    if form.original.evaluate is not None:
        unknowns = form.unknowns(model.products, model.vector, model.u)
        written, violated = form.original.evaluate(unknowns, typical_sizes(form, model))
        mismatch = _mismatch(form, replace(model, u=unknowns.u), written, shown, beta, readings)
        # Where the two agree, the form's figure has more digits.
        shown, difference = written if mismatch else shown, difference + mismatch
        residuals = _worse(residuals, violated)
    scale = _scale(form, model, float(primal), float(penalty), beta)
    parts = {
        **residuals,
        "round-off": (roundoff + doubt) / scale,
        "gap": (difference + roundoff + doubt) / scale,
    }
    parts = {name: math.inf if math.isnan(value) else float(value) for name, value in parts.items()}
    gap = parts.pop("gap")
    ok = gap <= tol and max(parts.values()) <= max(tol, FEASIBILITY)
    return Certificate(shown, form.weight * float(lower) + form.constant, gap, parts, ok, basis)


def typical_sizes(form: Form, model: PrimalPoint) -> tuple[float, float]:
    """The sizes of an entry of w and of a score, which make a violation relative."""
    score = float(np.abs(model.products).max(initial=0.0))
    for free in form.free:
        if free.is_intercept:
            score = max(score, float(np.abs(model.u[free.columns]).max()))
    if form.terms.target[: form.samples].any() or not score:
        score = max(score, form.target_size)
    natural = score / (float(form.space.lengths.max()) or 1.0)
    return float(np.abs(model.vector).max(initial=0)) + _LEAST_WEIGHT * natural, score


def natural_size(form: Form, beta: Array) -> float:
    """What ‖w‖² would be if nothing in Σ cᵢφ(xᵢ) cancelled."""
    return float(np.abs(form.coefficients(beta)) @ form.space.lengths) ** 2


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
    is_linear = terms.is_constraint | ((terms.lower == terms.upper) & (terms.upper != 0))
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


def relative_violations(form: Form, model: PrimalPoint, violations: Array) -> dict[str, float]:
    """The largest violation under each name, against the size of what its terms read."""
    residuals: dict[str, float] = {}
    sizes = None
    for block in form.blocks:
        if not block.residual:
            continue
        if sizes is None and not block.size:
            sizes = _term_sizes(form, model)
        relative = violations[block.rows] / (block.size or sizes[block.rows])  # type: ignore[index]
        residuals[block.residual] = max(residuals.get(block.residual, 0.0), float(relative.max(initial=0.0)))
    return residuals


def _term_sizes(form: Form, model: PrimalPoint) -> Array:
    weight, score = typical_sizes(form, model)
    on_scores = 1.0 if form.on_scores is None else abs(form.on_scores).sum(axis=1)
    sizes = np.abs(form.terms.target) + form.terms.epsilon + on_scores * score
    sizes = sizes + abs(form.on_free) @ np.maximum(np.abs(model.u).astype(float), score)
    if form.on_w is not None:
        sizes = sizes + abs(form.on_w).sum(axis=1) * weight
    return np.where(sizes > 0, sizes, 1.0)


def _worse(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return first | {name: max(size, first.get(name, 0.0)) for name, size in second.items()}


def _mismatch(
    form: Form, model: PrimalPoint, written: float, lowered: float, beta: Array, readings: Array
) -> float:
    """How much further the user's own objective is from the form's than float64 explains."""
    terms = form.terms
    slopes = np.abs([beta, terms.response(terms.target - readings), terms.limit])
    slopes = slopes.max(axis=0, where=np.isfinite(slopes), initial=0.0)
    parts = float(slopes @ _term_sizes(form, model) + np.abs(form.costs) @ np.abs(model.u))
    allowed = 16 * EPS * (parts + (abs(lowered) + abs(form.constant)) / form.weight)
    return max(abs(written - lowered) / form.weight - allowed, 0.0) if math.isfinite(written) else math.inf


def _scale(form: Form, model: PrimalPoint, primal: float, penalty: float, beta: Array) -> float:
    """What the gap is relative to: |P| without constants, or a floor where that is 0 to round-off."""
    space = form.space
    doubt = 0.0 if space.explicit else float(np.abs(model.vector) @ model.error)
    scale = max(abs(primal), penalty) - doubt
    length = float(space.lengths.max()) or 1e-100
    if not scale > EPS * (form.regulariser.at_length(form.target_size / length) or math.inf):
        # A term is either paid for or fitted, so no objective is far below the cheaper of the two.
        terms = form.terms.take(slice(form.samples))
        paid = np.where(terms.violations(terms.target) > 0, np.inf, np.abs(terms.values(terms.target)))
        fitted = form.regulariser.at_length(np.abs(terms.target) / length)
        floor = np.minimum(paid, fitted if fitted.any() else np.inf)
        scale = max(scale, EPS * float(floor.max(where=np.isfinite(floor), initial=0.0)))
    if form.has_costs and not model.vector.any():
        scale = max(scale, _COLLAPSE_FLOOR * natural_size(form, beta) * (primal == 0))
    return max(scale, np.finfo(float).tiny)
