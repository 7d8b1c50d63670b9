"""Random side constraints. All hold at one random model, the anchor, so together they are feasible."""

import cvxpy as cp
import numpy as np

from benchmarks.sweep.problems import has_features

WITHOUT_SLACK = ("Logistic", "Custom", "Quantile")


def random_anchor(rng, reference):
    width = reference.features.shape[1]
    w = rng.uniform(0.1, 1) * rng.standard_normal(width) / np.sqrt(width)
    return reference.view(cp.Constant(w), cp.Constant(rng.normal() * reference.problem.intercept))


def affine_constraints(rng, reference, anchor):
    """By name, every affine constraint that the problem can take."""
    problem, Z, n = reference.problem, reference.Z, reference.n
    contrast, rows = rng.standard_normal(n) / n, rng.choice(n, 3, replace=False)

    def at_most(quantity):
        limit = quantity(anchor).value + rng.uniform(0.001, 0.2)
        return lambda v: quantity(v) <= limit

    def pinned(quantity):
        value = quantity(anchor).value
        return lambda v: quantity(v) == value

    found = {
        "parity": at_most(lambda v: cp.abs(contrast @ v.scores)),
        "floors": at_most(lambda v: -v.scores[rows]),
        "mean": pinned(lambda v: cp.sum(v.scores) / n),
        "slopes": at_most(lambda v: cp.diff(v.f(Z))),
        "point": pinned(lambda v: v.f(Z)[0]),
    }
    if problem.intercept:
        found |= {"low_w0": at_most(lambda v: v.w0), "fixed_w0": pinned(lambda v: v.w0)}
    if has_features(problem.kernel):
        A = rng.standard_normal((3, reference.features.shape[1]))
        found |= {
            "caps": at_most(lambda v: v.w),
            "box": at_most(lambda v: cp.abs(v.w)),
            "plane": pinned(lambda v: A[0] @ v.w),
            "mixed": at_most(lambda v: A @ v.w + v.w0 + v.scores[rows]),
        }
    if type(problem.loss).__name__ not in WITHOUT_SLACK:
        group = np.flatnonzero(np.arange(n) % 3 == 0)
        found |= {
            "slack_caps": at_most(lambda v: v.slack[rows]),
            "slack_sum": at_most(lambda v: cp.sum(v.slack[group])),
            "slack_and_scores": at_most(lambda v: v.slack[rows] + v.scores[rows[::-1]]),
        }
    return found


def cone_constraints(rng, reference, anchor):
    """By name, every constraint that is not affine and that the problem can take."""
    problem, Z = reference.problem, reference.Z
    quantities = {
        "spread": lambda v: cp.norm(v.scores),
        "energy": lambda v: cp.sum_squares(v.f(Z)),
        "soft_maximum": lambda v: cp.log_sum_exp(v.f(Z)),
    }
    if has_features(problem.kernel):
        quantities |= {"ball": lambda v: cp.norm(v.w), "diamond": lambda v: cp.norm1(v.w)}
    if type(problem.loss).__name__ not in WITHOUT_SLACK:
        quantities["slack_ball"] = lambda v: cp.norm(v.slack[::3])

    def at_most(quantity):
        limit = quantity(anchor).value + rng.uniform(0.01, 0.3)
        return lambda v: quantity(v) <= limit

    return {name: at_most(quantity) for name, quantity in quantities.items()}


def some(rng, constraints, most):
    names = rng.choice(list(constraints), rng.integers(1, most + 1), replace=False)
    return {str(name): constraints[name] for name in names}
