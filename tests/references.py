"""Problems written straight in CVXPY, with none of svmqp's code, and small data to try them on."""

import warnings
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import svmqp as sq
from svmqp import kernels, losses, penalties

needs_ecos = pytest.mark.skipif(find_spec("ecos") is None, reason="ECOS is not installed")
SOLVERS = ["osqp", pytest.param("ecos", marks=needs_ecos), "clarabel"]
FORMS = [sq.primal, sq.dual, sq.representer]

LOSSES = {
    losses.Hinge(): lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    losses.SquaredHinge(): lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f))),
    losses.Logistic(): lambda y, f: cp.logistic(-cp.multiply(y, f)),
    losses.Squared(): lambda y, f: cp.square(y - f),
    losses.Absolute(): lambda y, f: cp.abs(y - f),
    losses.EpsilonInsensitive(0.3): lambda y, f: cp.pos(cp.abs(y - f) - 0.3),
}
PENALTIES = {
    penalties.Ridge(): lambda w: cp.sum_squares(w) / 2,
    penalties.Lasso(): cp.norm1,
    penalties.ElasticNet(0.4): lambda w: 0.4 * cp.norm1(w) + 0.3 * cp.sum_squares(w),
}
GRAMS = {
    kernels.Linear(): lambda A, B: A @ B.T,
    kernels.Polynomial(2): lambda A, B: (1 + A @ B.T) ** 2,
    kernels.RBF(gamma=0.7): lambda A, B: np.exp(-0.7 * cdist(A, B) ** 2),
}


def sample(task="classification", n=40, d=3, seed=0, noise=0.6):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    signal = X[:, :2] @ [1.5, -1.0][:d] + 0.4 + noise * rng.standard_normal(n)
    return X, np.where(signal > 0, 1.0, -1.0) if task == "classification" else 3 + signal


def root(gram):
    """Rows whose inner products are the Gram matrix."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def optimum(objective, constraints=()):
    program = cp.Problem(cp.Minimize(objective), list(constraints))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tolerances = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
        try:
            program.solve(solver="CLARABEL", **tolerances)
        except cp.SolverError:  # its own rescaling can make a step break down
            program.solve(solver="CLARABEL", equilibrate_enable=False, warm_start=False, **tolerances)
    assert program.status.startswith("optimal")
    return program.value


def solved_alone(program):
    """The value of the user's CVXPY problem. Over a singular Gram matrix Clarabel may call it inaccurate."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return program.cvxpy.solve(solver="CLARABEL")


def fitted(features, y, loss, penalty, costs, intercept=True):
    """The optimum and the scores of penalty + Σ costs · loss."""
    w = cp.Variable(features.shape[1])
    f = features @ w + (cp.Variable() if intercept else 0)
    return optimum(PENALTIES[penalty](w) + cp.sum(cp.multiply(costs, LOSSES[loss](y, f)))), f.value


def margin_problem(kind, X, y, kernel, intercept=True, gram=None):
    """One of the three textbook problems, with its optimum and its scores."""
    features = root(GRAMS[kernel](X, X) if gram is None else gram)
    w = cp.Variable(features.shape[1])
    f = features @ w + (cp.Variable() if intercept else 0)
    norm, slack = cp.sum_squares(w) / 2, cp.sum(cp.pos(1 - cp.multiply(y, f)))
    options = {"kernel": kernel, "intercept": intercept}
    if kind == "hard":
        return sq.hard_margin(X, y, **options), optimum(norm, [cp.multiply(y, f) >= 1]), f.value
    if kind == "soft":
        return sq.soft_margin(X, y, C=2, **options), optimum(norm + 2 * slack), f.value
    return sq.slack_budget(X, y, budget=4.3, **options), optimum(norm, [slack <= 4.3]), f.value
