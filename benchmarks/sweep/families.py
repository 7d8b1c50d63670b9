"""The families of the sweep. Each draws a problem, a route to solve it by, and a judge for the answer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import svmqp as sq
from benchmarks.sweep import constraints, judges, problems
from benchmarks.sweep.problems import pick
from benchmarks.sweep.reference import Reference
from benchmarks.sweep.rescaled import rescaled
from svmqp import kernels, losses
from svmqp._programs.setup import form_of
from svmqp._solving.methods import Engine

NU_BUILDERS = ("nu_margin", "nu_regression", "one_class")


class Case(NamedTuple):
    problem: sq.Problem
    judge: Callable
    form: Callable | None = None
    solver: str | None = None
    note: str = ""


class Family(NamedTuple):
    draw: Callable
    count: int
    is_solvable: bool = True  # so that a refusal is a fault
    is_mild: bool = True  # a small C · max K is reason to expect a certificate
    is_own_judge: bool = False  # `draw` then solves too, and gives the verdict


def general(rng):
    form, solver = problems.random_route(rng)
    return Case(problems.random_problem(rng), judges.by_gap, form, solver)


def far(rng):
    """Targets, features or both with a mean of up to 1e15, and a spread of 1 to 1,000."""
    X, signal = problems.plain_rows(rng)
    loss, kernel = problems.random_loss(rng), problems.plain_kernel(rng, X)
    moved = pick(rng, "X", "y", "y", "Xy") if loss.task == "regression" else "X"
    x_mean, y_mean = (rng.choice([-1, 1]) * 10 ** rng.uniform(3, 15) * (name in moved) for name in "Xy")
    X = X + x_mean * pick(rng, 1, np.arange(X.shape[1]) == 0)
    problem = problems.plain_problem(rng, X, pick(rng, 1, 1, 1e3) * signal + y_mean, kernel, loss)
    form, solver = problems.random_route(rng)
    return Case(problem, judges.by_gap_and_predictions, form, solver, f"X+{x_mean:.0e} y+{y_mean:.0e}")


def constrained(rng, *, cones=False, loss=None, form=None):
    X, signal = problems.plain_rows(rng)
    kernel, Z = problems.plain_kernel(rng, X), rng.standard_normal((5, X.shape[1]))
    problem = problems.plain_problem(rng, X, signal, kernel, loss or problems.random_loss(rng))
    reference = Reference(problem, Z)
    anchor = constraints.random_anchor(rng, reference)
    if problem.loss == losses.Hinge() and rng.random() < 0.3:
        budget = anchor.slack.value.sum() * rng.uniform(1.01, 1.1)
        problem = sq.slack_budget(X, problem.y, budget=budget, kernel=kernel, intercept=problem.intercept)
        reference = Reference(problem, Z)
    rules = constraints.some(rng, constraints.affine_constraints(rng, reference, anchor), 1 if cones else 3)
    if cones:
        rules |= constraints.some(rng, constraints.cone_constraints(rng, reference, anchor), 2)
    judge = partial(reference.judge, constraints=list(rules.values()))
    return Case(problem.subject_to(**rules), judge, form, note=" ".join(rules))


def custom(rng):
    """A loss written in CVXPY, in a third of the cases under constraints."""
    a = rng.uniform(0.1, 0.9)
    name, task, function = pick(
        rng,
        ("pinball", "regression", lambda y, f: cp.maximum(a * (y - f), (a - 1) * (y - f))),
        ("huber", "regression", lambda y, f: cp.huber(y - f, a)),
        ("expectile", "regression", lambda y, f: a * cp.square(cp.pos(y - f)) + cp.square(cp.neg(y - f))),
        ("elastic", "regression", lambda y, f: a * cp.abs(y - f) + cp.square(y - f)),
        ("cubic", "regression", lambda y, f: cp.power(cp.abs(y - f), 3)),
        ("smooth hinge", "classification", lambda y, f: cp.huber(cp.pos(1 - cp.multiply(y, f)), a)),
        ("two hinges", "classification", lambda y, f: sum(cp.pos(m - cp.multiply(y, f)) for m in (1, -a))),
        ("exponential", "classification", lambda y, f: cp.exp(-cp.multiply(y, f))),
    )
    loss = losses.Custom(function, task=task)
    if rng.random() < 1 / 3:
        case = constrained(rng, loss=loss)
        return case._replace(note=f"{name} {case.note}")
    X, signal = problems.plain_rows(rng)
    problem = problems.plain_problem(rng, X, signal, problems.plain_kernel(rng, X), loss)
    return Case(problem, partial(Reference(problem, X[:0]).judge, constraints=[]), note=name)


def exports(rng):
    """A problem of another family, with labels that every format can hold."""
    case = pick(rng, general, general, far, constrained)(rng)
    if case.problem.classes is not None:
        case = case._replace(problem=case.problem._replace(classes=np.array(pick(rng, [-1, 1], [2, 7]))))
    return case._replace(judge=judges.by_exports, form=None, solver=None)


def large_rows(rng):
    X, signal = problems.plain_rows(rng, sizes=range(1000, 3001), widths=(2, 5, 12))
    return X, signal, problems.plain_kernel(rng, X)


def large(rng):
    X, signal, kernel = large_rows(rng)
    problem = problems.plain_problem(rng, X, signal, kernel, problems.random_loss(rng), l1_share=0)
    return Case(problem, judges.by_gap, solver="native")


def nu_case(rng, builder):
    """Mostly small problems, at several scales, and one in fifty large enough for the engines."""
    if is_large := rng.random() < 0.02:
        X, signal, kernel = large_rows(rng)
    else:
        X, signal = problems.plain_rows(rng)
        kernel = problems.plain_kernel(rng, X)
    if kernel == kernels.Linear():
        X = (X + pick(rng, 0, 0, 3)) * 10 ** pick(rng, 0, rng.uniform(-3, 3))
    problem, nu = problems.nu_problem(rng, builder, X, signal + pick(rng, 0, 0, 1e4), kernel)
    form = None if is_large else pick(rng, None, None, None, sq.primal, sq.dual, sq.representer)

    def judge(solution):
        return judges.by_gap(solution, builder, nu) or judges.by_exports(solution)

    return Case(problem, judge, form, note=f"nu={nu:.3g} intercept={problem.intercept}")


def robust(rng):
    """Huber and quantile losses: on awkward data by any route, or under constraints."""
    if rng.random() < 0.2:
        return constrained(rng, loss=problems.robust_loss(rng))
    X, signal = problems.random_rows(rng)
    scale, kernel = 10 ** pick(rng, 0, rng.uniform(-4, 4)), problems.random_kernel(rng, X, explicit=False)
    if isinstance(kernel, kernels.Precomputed):
        X = kernels.RBF()(X)
    problem = problems.plain_problem(rng, X, scale * signal, kernel, problems.robust_loss(rng, scale))
    return Case(problem, judges.by_gap, *problems.random_route(rng))


def native(rng):
    """A changed model of another family, on the engines. One that they cannot take is drawn again."""
    while True:
        case = pick(
            rng, constrained, constrained, custom, robust, partial(nu_case, builder=pick(rng, *NU_BUILDERS))
        )(rng)
        if not Engine("", "", "").refusal(form_of(case.problem)):
            return case._replace(form=None, solver="native")


FAMILIES = {
    "native": Family(native, 300, is_solvable=False),
    "general": Family(general, 2000, is_solvable=False),
    "far": Family(far, 300, is_solvable=False, is_mild=False),
    "affine": Family(constrained, 200),
    "cones": Family(partial(constrained, cones=True), 100, is_mild=False),
    "custom": Family(custom, 100, is_mild=False),
    "exports": Family(exports, 200, is_solvable=False, is_mild=False),
    "rescaled": Family(rescaled, 600, is_own_judge=True),
    "large": Family(large, 12),
    "affine_dual": Family(partial(constrained, form=sq.dual), 100),
    "robust": Family(robust, 200, is_solvable=False),
    **{builder: Family(partial(nu_case, builder=builder), 100) for builder in NU_BUILDERS},
}
