"""Programs, paths and the other results that a release records beside its solutions."""

import cvxpy as cp
import numpy as np

import svmqp as sq
from svmqp import kernels, losses, penalties


def anchored(v):
    return v.f(np.ones((1, 2))) <= -0.5


def ball(v):
    return cp.norm(v.w) <= 0.5


def build():
    X = np.array([[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4], [1, 2], [2, 2]], float)
    y = np.array([-1, -1, -1, 1, 1, 1, 1, -1])
    soft = sq.soft_margin(X, y)
    objects = {
        "program-dual": sq.dual(soft),
        "program-budget": sq.primal(sq.slack_budget(X, y, budget=4)),
        "program-representer": sq.representer(sq.hard_margin(X, y, kernel=kernels.RBF(0.5))),
        "program-lasso": sq.primal(sq.Problem(X, y, loss=losses.SquaredHinge(), penalty=penalties.Lasso())),
        "program-constrained": sq.primal(soft.subject_to(anchored=anchored)),
        "program-cone": sq.primal(soft.subject_to(ball=ball)),
        "path": sq.regularization_path(soft),
        "derivation-dual": sq.derivation(soft),
        "derivation-representer": sq.derivation(sq.representer(soft)),
        "comparison": sq.compare(soft),
        "key": sq.exact(sq.solve(soft)),
        "selection": sq.select(X, y, C=[1], kernels=[kernels.Linear()], cv=2),
    }
    sq.solve(objects["program-representer"])  # which fills its caches
    if hasattr(sq, "minimize"):
        f, xi = sq.Function(kernels.RBF(0.5)), cp.Variable(8, name="xi")
        written = sq.minimize(
            f.squared_norm / 2 + cp.sum(xi), margin=cp.multiply(y, f(X)) >= 1 - xi, floor=xi >= 0
        )
        objects |= {"program-written": sq.dual(written), "optimum": sq.solve(written)}
        objects |= {"marking": sq.mark(soft, w=[1, 1], w0=-3)}
    return objects


def report(name, thing):
    """What a user can read from the object or compute with it, in JSON's types."""
    assert repr(thing)
    kind = name.partition("-")[0]
    if kind == "program":
        plain = cp.Problem(thing.cvxpy.objective, thing.cvxpy.constraints)
        values = sq.solve(thing).objective, plain.solve(solver="CLARABEL")
        return [thing.form, sorted(thing.variables), *(f"{value:.4g}" for value in values)]
    if kind == "path":
        return [thing.breakpoints.tolist(), [each.row for each in thing.events], thing.at(0.3).w.tolist()]
    if kind == "derivation":
        return thing.latex
    if kind == "comparison":
        return [thing.agree, [each.objective for each in thing.solutions]]
    if kind == "key":
        return list(map(str, [*thing.alpha, *thing.w, thing.w0, thing.objective, thing.unique]))
    if kind == "selection":
        return [
            thing.table.select_dtypes("number").iloc[:, :2].to_numpy().tolist(),
            thing.model.predict([[0, 0], [4, 4]]).tolist(),
        ]
    if kind == "optimum":
        again = sq.solve(thing.formulation, start=thing).objective
        return [thing.value(thing.formulation.objective), thing.multipliers["margin"].tolist(), again]
    return [thing.correct, list(thing.notes)]
