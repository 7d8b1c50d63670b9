"""Problems for the engines, and judges of their answers that share no code with them."""

import math

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp import kernels, losses
from svmqp._arrays import dense
from svmqp._engines.kernel import solve_kernel
from svmqp._engines.linear import solve_linear
from svmqp._optimality.standard_form import standard_form
from svmqp._problem import Problem
from svmqp._watch import Watch
from svmqp.kernels._gram import Gram

EPSILON = 0.2
LOSSES = {
    "hinge": (losses.Hinge(), lambda y, f: cp.pos(1 - cp.multiply(y, f))),
    "squared hinge": (losses.SquaredHinge(), lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f)))),
    "logistic": (losses.Logistic(), lambda y, f: cp.logistic(-cp.multiply(y, f))),
    "squared": (losses.Squared(), lambda y, f: cp.square(y - f)),
    "absolute": (losses.Absolute(), lambda y, f: cp.abs(y - f)),
    "insensitive": (losses.EpsilonInsensitive(EPSILON), lambda y, f: cp.pos(cp.abs(y - f) - EPSILON)),
}


def make(loss="hinge", rows=80, columns=6, density=None, weighted=False, seed=0, **options):
    random = np.random.default_rng(seed)
    if density is None:
        X = random.normal(size=(rows, columns))
    else:
        X = sp.random_array((rows, columns), density=density, rng=random, format="csr")
    signal = X @ random.normal(size=columns)
    y = (signal - signal.mean()) / signal.std() + 0.3 + 0.5 * random.normal(size=rows)
    weights = random.choice([0.0, 0.5, 1.0, 3.0], rows) if weighted else None
    loss = LOSSES[loss][0]
    return Problem(
        X, y > 0 if loss.task == "classification" else y, loss=loss, sample_weight=weights, **options
    )


def by_kernel(problem, *, stored=False, watch=None, cache_mb=None, start=None):
    gram = Gram(problem.kernel, problem.X)
    if stored:
        assert gram.matrix.ndim == 2
    form = standard_form(problem)
    return solve_kernel(form, gram, tol=1e-9, watch=watch or Watch(), cache_mb=cache_mb, start=start)


def by_features(problem, *, watch=None, start=None):
    return solve_linear(standard_form(problem), problem.X, tol=1e-9, watch=watch or Watch(), start=start)


def clarabel_optimum(problem, loss):
    if isinstance(problem.kernel, kernels.Linear):
        features = dense(problem.X)
    else:
        values, vectors = np.linalg.eigh(problem.kernel(problem.X))
        features = vectors * np.sqrt(np.maximum(values, 0))
    w = cp.Variable(features.shape[1])
    f = features @ w + (cp.Variable() if problem.intercept else 0)
    program = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + problem._costs @ LOSSES[loss][1](problem.y, f)))
    return program.solve(cp.CLARABEL)


def bounds(problem, answer):
    """A primal value from the loss's formula and a dual value, after checking that β is feasible."""
    form, beta = standard_form(problem), answer.beta
    assert ((form.lower <= beta) & (beta <= form.upper)).all()
    if problem.intercept:
        assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    if answer.w is None:
        matrix = problem.kernel(problem.X).astype(np.longdouble)
        coefficients = beta if answer.coefficients is None else answer.coefficients
        scores = matrix @ coefficients
        square, dual_square = coefficients @ scores, beta @ matrix @ beta
    else:
        scores, image = problem.X @ answer.w, problem.X.T @ beta
        square, dual_square = answer.w @ answer.w, image @ image
    scores = scores + (_intercept(problem, form, beta, scores) if answer.w0 is None else answer.w0)
    if math.isinf(problem.C):
        primal = square / 2 / (problem.y * scores).min() ** 2
    else:
        # Margins a rounding short of 1 cost C each, and a slightly longer w is as good a witness.
        stretches = [1, *(1 + 10.0 ** np.arange(-15, -8.9, 0.5))]
        primal = min(
            t * t * square / 2 + problem._costs @ problem.loss(problem.y, t * scores) for t in stretches
        )
    return float(primal), float(form.dual_terms(beta).sum() - dual_square / 2)


def gap(problem, answer):
    primal, dual = bounds(problem, answer)
    return abs(primal - dual) / primal


def _intercept(problem, form, beta, scores):
    """The middle of the values that the optimality conditions allow."""
    if not problem.intercept:
        return 0.0
    slopes = problem.y - scores - form.kappa * beta
    at_least = (slopes - form.epsilon * np.where(beta >= 0, 1, -1))[beta < form.upper]
    at_most = (slopes - form.epsilon * np.where(beta > 0, 1, -1))[beta > form.lower]
    return (at_least.max() + at_most.min()) / 2
