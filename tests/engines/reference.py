"""Judges of an engine's answer, written from the textbook. They import nothing from svmqp."""

import math
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import entr

EPSILON = 0.2


def _positive(values):
    return np.maximum(values, 0)


# For each loss: its value, the same in CVXPY, the bound on |β| / C, and the dual term over C at b = β / C.
_LOSSES = {
    "hinge": (lambda y, f: _positive(1 - y * f), lambda y, f: cp.pos(1 - cp.multiply(y, f)), 1, np.multiply),
    "squared hinge": (
        lambda y, f: _positive(1 - y * f) ** 2,
        lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f))),
        math.inf,
        lambda y, b: y * b - b * b / 4,
    ),
    "logistic": (
        lambda y, f: np.logaddexp(0, -y * f),
        lambda y, f: cp.logistic(-cp.multiply(y, f)),
        1,
        lambda y, b: entr(y * b) + entr(1 - y * b),
    ),
    "squared": (
        lambda y, f: (y - f) ** 2,
        lambda y, f: cp.square(y - f),
        math.inf,
        lambda y, b: y * b - b * b / 4,
    ),
    "absolute": (lambda y, f: np.abs(y - f), lambda y, f: cp.abs(y - f), 1, np.multiply),
    "insensitive": (
        lambda y, f: _positive(np.abs(y - f) - EPSILON),
        lambda y, f: cp.pos(cp.abs(y - f) - EPSILON),
        1,
        lambda y, b: y * b - EPSILON * np.abs(b),
    ),
}


@dataclass
class Statement:
    """Minimise ½‖w‖² + Σ costs · loss. Infinite costs are a hard margin, and no kernel is the linear one."""

    X: Any
    y: Any
    costs: Any
    loss: str
    intercept: bool
    kernel: Any = None  # from dense rows to their Gram matrix

    @property
    def rows(self):
        return self.X.toarray() if sp.issparse(self.X) else np.asarray(self.X)

    @property
    def gram(self):
        return (self.kernel or inner_products)(self.rows)

    @property
    def box(self):
        limit = np.where(self.costs > 0, _LOSSES[self.loss][2], 0) * self.costs
        if self.loss in ("hinge", "squared hinge", "logistic"):
            return np.where(self.y < 0, -limit, 0), np.where(self.y > 0, limit, 0)
        return -limit, limit


@dataclass
class Answer:
    """Only β is needed."""

    beta: Any
    w: Any = None
    w0: Any = None
    coefficients: Any = None


def inner_products(X):
    return X @ X.T


def radial(X, gamma, power):
    return np.exp(-gamma * np.array([(np.abs(X - row) ** power).sum(axis=1) for row in X]))


def clarabel_optimum(statement):
    if statement.kernel is None:
        features = statement.rows
    else:
        values, vectors = np.linalg.eigh(statement.gram)
        features = vectors * np.sqrt(_positive(values))
    w = cp.Variable(features.shape[1])
    f = features @ w + (cp.Variable() if statement.intercept else 0)
    losses = _LOSSES[statement.loss][1](statement.y, f)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + statement.costs @ losses)).solve(cp.CLARABEL)


def bounds(statement, answer):
    """A primal value and a dual value, after checking that β is feasible."""
    y, costs, beta, (lower, upper) = statement.y, statement.costs, answer.beta, statement.box
    loss, _, _, dual_term = _LOSSES[statement.loss]
    assert ((lower <= beta) & (beta <= upper)).all()
    if statement.intercept:
        assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    if answer.w is None:
        matrix = statement.gram.astype(np.longdouble)
        coefficients = beta if answer.coefficients is None else answer.coefficients
        scores = matrix @ coefficients
        square, dual_square = coefficients @ scores, beta @ matrix @ beta
    else:
        scores, image = statement.X @ answer.w, statement.X.T @ beta
        square, dual_square = answer.w @ answer.w, image @ image
    scores = scores + (_intercept(statement, beta, scores) if answer.w0 is None else answer.w0)
    if np.isinf(costs).any():
        return float(square / 2 / (y * scores).min() ** 2), float(y @ beta - dual_square / 2)
    # Margins a rounding short of 1 cost C each, and a slightly longer w is as good a witness.
    stretches = [1, *(1 + 10.0 ** np.arange(-15, -8.9, 0.5))]
    primal = min(t * t * square / 2 + costs @ loss(y, t * scores) for t in stretches)
    return float(primal), float(costs @ dual_term(y, _shares(statement, beta)) - dual_square / 2)


def _shares(statement, beta):
    return beta / np.where(statement.costs > 0, statement.costs, 1)


def _intercept(statement, beta, scores):
    """The middle of the values that the optimality conditions allow."""
    if not statement.intercept:
        return 0.0
    (lower, upper), epsilon = statement.box, EPSILON * (statement.loss == "insensitive")
    slopes = statement.y - scores - _shares(statement, beta) / 2 * ("squared" in statement.loss)
    at_least = (slopes - epsilon * np.where(beta >= 0, 1, -1))[beta < upper]
    at_most = (slopes - epsilon * np.where(beta > 0, 1, -1))[beta > lower]
    return (at_least.max() + at_most.min()) / 2
