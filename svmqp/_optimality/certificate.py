"""The certificate: a model's objective and a lower bound, both recomputed from the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from svmqp._arrays import EPS, Array, Wide
from svmqp._display.objects import CertificateDisplay
from svmqp._optimality.dual_bound import DualPoint, budget_price, dual_value, slack_prices
from svmqp._optimality.instance import Instance

FEASIBILITY = 1e-9


@dataclass(frozen=True, repr=False)
class Certificate(CertificateDisplay):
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
    w0: float
    products: Array
    error: Array
    given_slack: Array | None = None

    @property
    def scores(self) -> Array:
        return self.products + self.w0

    @property
    def is_precise(self) -> bool:
        return self.products.dtype.type is Wide


def independent_certificate(
    instance: Instance, model: PrimalPoint, dual: DualPoint, tol: float
) -> Certificate:
    problem, rows, scores = instance.problem, instance.rows, model.scores
    slack = instance.slack(scores, model.given_slack)
    primal = penalty_value(instance, model)
    residuals = dual.residuals | margin_residuals(instance, slack)
    in_sum = np.finfo(scores.dtype).eps * np.abs(scores) * (model.products != 0)  # 0 + w₀ is exact
    error = (model.error + in_sum)[:rows].astype(float)
    # An infeasible model can undercut the optimum, by at most its violations times their multipliers.
    undercut = 0.0
    if problem._kind == "soft":
        primal = primal + problem._costs @ loss_values(instance, scores, slack, model.given_slack)
        roundoff = _loss_roundoff(instance, problem._costs, scores[:rows], error, dual.beta)
    elif problem.budget is not None:
        price = budget_price(instance, dual)
        undercut = price * max(0.0, float(slack.sum() - problem.budget))
        roundoff = _loss_roundoff(instance, np.full(rows, price), scores[:rows], error, dual.beta)
    else:
        roundoff = float(np.abs(dual.beta) @ error)
        least = (problem.y * scores[:rows]).min()
        if instance.affine is not None:
            undercut = float(np.abs(dual.beta) @ slack)
        elif least < 1:
            primal = primal / least**2 if least > 0 else np.array(math.inf)
    if instance.affine is not None and dual.nu is not None:
        violations, relative = _violations(instance, model, slack)
        for name in dict.fromkeys(part.name for part in instance.affine.parts):
            residuals[f"constraint {name}"] = float(relative[instance.affine.rows_of(name)].max(initial=0))
        undercut += float(np.abs(dual.nu) @ violations)
        roundoff += float(np.abs(instance.affine.on_scores.T @ dual.nu) @ model.error)
        roundoff += float(np.abs(slack_prices(instance, dual.nu)) @ error)
    bound, bound_roundoff = dual_value(instance, dual, model.vector, model.products, precise=model.is_precise)
    roundoff += bound_roundoff + _imbalance(instance, dual) * abs(model.w0)
    doubt = 0.0 if instance.space.explicit else float(np.abs(model.vector) @ model.error)
    scale = max(float(primal) - doubt, objective_floor(instance))
    difference = abs(float(primal - bound)) + undercut
    return assemble(float(primal), float(bound), difference, roundoff, scale, residuals, tol, "independent")


def assemble(
    primal: float,
    dual: float,
    difference: float,
    roundoff: float,
    scale: float,
    residuals: dict[str, float],
    tol: float,
    basis: str,
) -> Certificate:
    """The one definition of `gap` and `ok`. Whatever is not a number counts as infinitely bad."""
    scale = max(scale, np.finfo(float).tiny)
    values = {**residuals, "round-off": roundoff / scale, "gap": (difference + roundoff) / scale}
    values = {name: math.inf if math.isnan(value) else float(value) for name, value in values.items()}
    gap = values.pop("gap")
    ok = gap <= tol and max(values.values()) <= max(tol, FEASIBILITY)
    return Certificate(primal, dual, gap, values, ok, basis)


def penalty_value(instance: Instance, model: PrimalPoint) -> Array:
    l1 = instance.problem.penalty._l1
    value = (1 - l1) * instance.space.squared_norm(model.vector, model.products) / 2
    return value + l1 * np.abs(model.vector).sum(dtype=model.products.dtype) if l1 else value


def loss_values(instance: Instance, scores: Array, slack: Array, given_slack: Array | None) -> Array:
    """The loss by its textbook formula, so that a wrong row of the table shows up as a gap."""
    problem, scores = instance.problem, scores[: instance.rows]
    if given_slack is not None:
        # Slack above the least possible costs what a score that much worse would.
        if problem.classes is None:
            scores = problem.y - np.where(slack > 0, slack + instance.form.epsilon, 0)
        else:
            scores = problem.y * (1 - slack)
    return problem.loss(problem.y, scores)


def margin_residuals(instance: Instance, slack: Array) -> dict[str, float]:
    budget = instance.problem.budget
    if budget is not None:
        return {"budget": max(0.0, float(slack.sum() - budget)) / max(budget, 1.0)}
    return {"margin": float(slack.max())} if instance.problem._kind == "hard" else {}


def objective_floor(instance: Instance) -> float:
    """Round-off in the cheaper of two costs: ignoring the data, and the least w that reaches the targets."""
    problem, l1 = instance.problem, instance.problem.penalty._l1
    reach = instance.target_size / (float(instance.space.lengths.max()) or 1e-100)
    cost = l1 * reach + (1 - l1) * reach * reach / 2
    if problem._kind == "soft":
        cost = min(cost, float(problem._costs @ problem.loss(problem.y, np.zeros(instance.rows))))
    return EPS * cost


def constraint_sizes(instance: Instance, model: PrimalPoint) -> tuple[float, float]:
    """The typical sizes of an entry of w and of a score, which make a violation relative."""
    natural = instance.target_size / (float(instance.space.lengths.max()) or 1.0)
    score_size = max(instance.target_size, float(np.abs(model.scores).max()), abs(model.w0))
    return float(np.abs(model.vector).max(initial=0)) + 1e-6 * natural, score_size


def _violations(instance: Instance, model: PrimalPoint, slack: Array) -> tuple[Array, Array]:
    affine = instance.affine
    assert affine is not None
    excess = affine.excess(model.vector, model.scores, model.w0, slack)
    violations = np.where(affine.equality, np.abs(excess), np.maximum(excess, 0))
    return violations, violations / affine.sizes(*constraint_sizes(instance, model))


def _loss_roundoff(instance: Instance, costs: Array, scores: Array, error: Array, beta: Array) -> float:
    """How much P − D = Σ Cᵢ·loss(fᵢ) + βᵢfᵢ + … can grow when each score is off by its error."""
    y, loss = instance.problem.y, instance.problem.loss
    at_scores = loss(y, scores)
    up = costs * (loss(y, scores + error) - at_scores) + beta * error
    down = costs * (loss(y, scores - error) - at_scores) - beta * error
    return float(np.maximum(np.maximum(up, down), 0).sum())


def _imbalance(instance: Instance, dual: DualPoint) -> float:
    """What rounding leaves of Σβ − aᵀν."""
    if not instance.problem.intercept:
        return 0.0
    total = dual.beta.sum(dtype=Wide)
    if instance.affine is not None and dual.nu is not None:
        total -= (instance.affine.on_w0 + instance.affine.on_scores.sum(axis=1)).astype(Wide) @ dual.nu
    return abs(float(total))
