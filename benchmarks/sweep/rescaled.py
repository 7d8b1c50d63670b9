"""Columns, variables and constraints in units from 1e-10 to 1e10, none of which may hide a wrong answer."""

import warnings

import cvxpy as cp
import numpy as np

import svmqp as sq
from benchmarks.sweep.problems import pick

WIDTH = 4


def units(rng, count):
    """Each is 1, or with even odds anything in twenty orders of magnitude."""
    return 10.0 ** (rng.uniform(-10, 10, count) * (rng.random(count) < 0.5))


def model(seed, X, y, scores, w, t):
    """An objective and constraints g ≤ 0 that a short enough w meets. Half of the models have cones."""
    rng = np.random.default_rng(seed)
    margins, has_cones = cp.multiply(y, scores), rng.random() < 0.5
    losses = [cp.sum(cp.pos(1 - margins)), cp.sum(cp.abs(y - scores)), cp.sum_squares(y - scores)]
    penalties = [cp.sum_squares(w), cp.norm1(w), 0]
    limits = [-w[0], w[1] - 0.1, cp.sum(scores[:5]) - t, cp.abs(w[2] + w[3]) - t, -t]
    if has_cones:
        losses += [cp.norm(y - scores), cp.norm(y - scores), cp.sum(cp.exp(-margins))]
        penalties += [cp.norm(w), cp.norm(w[:2]) + cp.norm(w[2:])]
        limits += [cp.norm(w) - 0.3, cp.norm(w[1:]) - t]
    price = pick(rng, cp.abs(t), cp.square(t), *[t - cp.log(t + 1) / 2] * has_cones)
    chosen = rng.choice(len(limits), rng.integers(4), replace=False)
    return pick(rng, *losses) + pick(rng, *penalties) + price, [limits[k] for k in chosen]


def rows(rng):
    X = rng.normal(size=(24, WIDTH))
    X[-4:] = X[:4]  # with opposite labels below, so that no loss falls for ever
    y = np.sign(X @ rng.normal(size=WIDTH) + rng.normal(size=len(X)))
    y[-4:] = -y[:4]
    return X, y


def solved(rng, outcome):
    """The same model in other units has the same optimum, which Clarabel finds in the natural ones."""
    (X, y), seed = rows(rng), rng.integers(2**32)
    w, t = cp.Variable(WIDTH), cp.Variable()
    objective, limits = model(seed, X, y, X @ w + cp.Variable(), w, t)
    plain = cp.Problem(cp.Minimize(objective), [g <= 0 for g in limits])
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = plain.solve("CLARABEL")
        except cp.SolverError:
            expected = plain.solve("ECOS")
    f, columns, (unit, weight) = sq.Function(), units(rng, WIDTH), units(rng, 2)
    objective, limits = model(seed, X, y, f(X * columns), cp.multiply(columns, f.w), unit * cp.Variable())
    stated = {f"g{k}": each * g <= 0 for k, (each, g) in enumerate(zip(units(rng, 3), limits, strict=False))}
    optimum = sq.solve(sq.minimize(weight * objective, **stated), solver=pick(rng, None, None, "newton"))
    outcome.detail = f"{optimum.objective / weight:.9g} for {expected:.9g}, gap {optimum.certificate.gap:.0e}"
    if not optimum.certificate.ok:
        return "AccuracyWarning"
    if max((optimum.value(g) for g in limits), default=0) > 1e-7:
        return "FAULT: certified, and infeasible"
    is_optimal = abs(optimum.objective / weight - expected) <= 1e-6 * expected
    return "certified" if is_optimal else "FAULT: certified, and not the optimum"


def judged(rng, outcome):
    """`certify` must refuse a model that breaks a constraint, or that a feasible model beats."""
    (X, y), columns, unit = rows(rng), units(rng, WIDTH), units(rng, 1)[0]
    free, k = sq.soft_margin(X * columns, y, C=10), rng.integers(WIDTH)
    w, w0 = (loose := sq.solve(free)).w, loose.w0
    # The weight's share of a score is halved, by a bound or by a cone.
    share = abs(w[k]) * columns[k]
    size = pick(rng, lambda v: cp.abs(v.w[k]), lambda v: cp.norm(cp.hstack([v.w[k], v.w[k]])) / np.sqrt(2))
    problem = free.subject_to(half=lambda v: unit * size(v) <= unit * abs(w[k]) / 2)
    outcome.detail = f"columns {columns}, weight {k}, unit {unit:.0e}"
    dual = pick(rng, {}, {"alpha": loose.alpha}, {"alpha": loose.alpha, "multipliers": {"half": 0.0}})
    if share > 1e-6 and sq.certify(problem, w=w, w0=w0, **dual).ok:
        return "FAULT: an infeasible model is certified"

    def objective(w, w0):
        return w @ w / 2 + 10 * np.maximum(1 - y * ((X * columns) @ w + w0), 0).sum()

    best = sq.solve(problem)
    near = best.w * (1 - 10 ** rng.uniform(-7, -2) * (np.arange(WIDTH) == rng.integers(WIDTH)))
    is_beaten = objective(near, best.w0) > objective(best.w, best.w0) * (1 + 1e-8)
    if is_beaten and best.certificate.ok and sq.certify(problem, w=near, w0=best.w0).ok:
        return "FAULT: a model that is not optimal is certified"
    return "certified" if best.certificate.ok else "AccuracyWarning"


def rescaled(rng, outcome):
    try:
        return pick(rng, solved, solved, judged)(rng, outcome)
    except sq.SolveError:
        return "SolveError"
