"""Seeded random data, problems and routes."""

from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, losses, penalties


def random_rows(rng):
    n = int(rng.choice([2, 3, 5, 10, 30, 60, 120], p=[0.05, 0.05, 0.1, 0.2, 0.3, 0.2, 0.1]))
    d = int(rng.choice([1, 2, 3, 5, 10, 40, 150], p=[0.1, 0.25, 0.2, 0.2, 0.15, 0.07, 0.03]))
    X = rng.standard_normal((n, d))
    if rng.random() < 0.2:
        X = np.round(X)  # ties, zeros and repeated rows
    signal = X @ rng.standard_normal(d) / np.sqrt(d) + rng.choice([0, 0.1, 1, 10]) * rng.standard_normal(n)
    if rng.random() < 0.2:
        X[rng.integers(n, size=n // 3 + 1)] = X[rng.integers(n, size=n // 3 + 1)]
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = X[:, 0]
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = rng.choice([0, 1, 7.5])
    if rng.random() < 0.15:
        X += 10 ** rng.uniform(0, 3)
    if rng.random() < 0.2:
        X *= 10 ** rng.uniform(-3, 3, d)
    if rng.random() < 0.4:
        X *= 10 ** rng.uniform(-6, 6)
    return X, signal


def random_kernel(rng, X, explicit):
    spread = X.shape[1] * X.var() or 1.0
    gamma = 10 ** rng.uniform(-3, 2) / spread
    degree = int(rng.integers(2, 4)) if X.shape[1] <= 10 else 2 - (X.shape[1] > 40 and explicit)
    polynomial = kernels.Polynomial(degree, gamma=rng.choice([1, 1 / spread]), coef0=rng.choice([0, 1]))
    if explicit:
        return polynomial if rng.random() < 0.15 else kernels.Linear()
    choices = [
        *[kernels.Linear()] * 5,
        *[kernels.RBF(gamma=gamma)] * 3,
        *[polynomial] * 2,
        kernels.RBF(),
        kernels.Laplacian(gamma=np.sqrt(gamma)),
        kernels.Sigmoid(gamma=1e-3 * gamma),
        kernels.Precomputed(),
        kernels.Custom(lambda A, B: np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))),
        kernels.RBF(gamma=gamma) + 1 / spread * kernels.Linear(),
        kernels.RBF(gamma=gamma) * polynomial,
    ]
    return choices[rng.integers(len(choices))]


def random_problem(rng):
    """Awkward data under any loss, penalty and kernel. It may be infeasible or refused."""
    X, signal = random_rows(rng)
    n, kind = len(X), rng.choice(["hard", "budget", "soft"], p=[0.08, 0.08, 0.84])
    penalty = [penalties.Lasso(), penalties.ElasticNet(rng.uniform(0.05, 0.95)), *[penalties.Ridge()] * 3][
        rng.integers(5)
    ]
    kernel = random_kernel(rng, X, explicit=kind == "soft" and penalty != penalties.Ridge())
    if isinstance(kernel, kernels.Precomputed):
        X = [kernels.Linear(), kernels.RBF()][rng.integers(2)](X)
    elif not isinstance(kernel, kernels.Custom) and rng.random() < 0.1:
        X = sp.csr_array(X)
    positives = 1 if rng.random() < 0.15 else rng.integers(1, n)
    labels = np.argsort(np.argsort(signal)) < positives
    shared = {"kernel": kernel, "intercept": bool(rng.random() < 0.75)}
    if kind == "hard":
        return sq.hard_margin(X, labels, **shared)
    if kind == "budget":
        return sq.slack_budget(
            X, labels, budget=rng.uniform(0, 2.1) * min(positives, n - positives), **shared
        )
    scale = 10 ** rng.uniform(-6, 6) if rng.random() < 0.3 else 1.0
    choices = [losses.Hinge(), losses.SquaredHinge(), losses.Logistic(), losses.Squared(), losses.Absolute()]
    loss = [*choices, losses.EpsilonInsensitive(scale * 10 ** rng.uniform(-2, 0.3))][rng.integers(6)]
    y = labels if loss.task == "classification" else scale * (signal + rng.choice([0, 0, 100]))
    weights = None
    if rng.random() < 0.3:
        weights = 10 ** rng.uniform(-2, 2, n) * (rng.random(n) < 0.85)
        weights[[np.argmax(labels), np.argmin(labels)]] = 1.0
    return sq.Problem(
        X, y, loss=loss, penalty=penalty, C=10 ** rng.uniform(-4, 5), sample_weight=weights, **shared
    )


def random_route(rng):
    """A form and a solver; half of the problems leave both to the dispatcher."""
    if rng.random() < 0.5:
        return None, None
    solvers = [None, "osqp", "clarabel", "native", *["ecos"] * (find_spec("ecos") is not None)]
    solver = solvers[rng.integers(len(solvers))]
    return None if solver == "native" else [sq.primal, sq.dual, sq.representer][rng.integers(3)], solver


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def plain_rows(rng, sizes=(8, 20, 40, 80), widths=(1, 2, 3, 6)):
    """Rows of about unit size, some repeated, and a noisy signal. Any solver is accurate on these."""
    n, d = rng.choice(sizes), rng.choice(widths)
    X = rng.standard_normal((n, d))
    if rng.random() < 0.2:
        X[rng.integers(n, size=n // 4)] = X[rng.integers(n, size=n // 4)]
    signal = X @ rng.standard_normal(d) / np.sqrt(d) + rng.choice([0, 1]) * np.sin(2 * X[:, 0])
    return X, signal + rng.choice([0.05, 0.3, 1]) * rng.standard_normal(n)


def plain_kernel(rng, X):
    gamma = 10 ** rng.uniform(-1, 0.7) / X.shape[1]
    linear, rbf = kernels.Linear(), kernels.RBF(gamma=gamma)
    return pick(rng, linear, linear, rbf, rbf, kernels.Laplacian(gamma=gamma), kernels.Polynomial(2))


def has_features(kernel):
    return isinstance(kernel, kernels.Linear | kernels.Polynomial)


def labels_of(rng, signal):
    """±1, with at least a fifth of the rows in each class."""
    return np.where(signal > np.quantile(signal, rng.uniform(0.2, 0.8)), 1, -1)


def random_weights(rng, n):
    return 10 ** rng.uniform(-1, 1, n) if rng.random() < 0.3 else None


def random_loss(rng):
    tube = losses.EpsilonInsensitive(10 ** rng.uniform(-2, -0.3))
    margins = [losses.Hinge(), losses.Hinge(), losses.SquaredHinge(), losses.Logistic()]
    return pick(rng, *margins, losses.Squared(), losses.Absolute(), tube)


def robust_loss(rng, scale=1.0):
    return pick(rng, losses.Huber(scale * 10 ** rng.uniform(-2, 1)), losses.Quantile(rng.uniform(0.02, 0.98)))


def plain_problem(rng, X, signal, kernel, loss, *, l1_share=0.25):
    penalty = penalties.Ridge()
    if has_features(kernel) and rng.random() < l1_share:
        penalty = pick(rng, penalties.Lasso(), penalties.ElasticNet(rng.uniform(0.1, 0.9)))
    return sq.Problem(
        X,
        labels_of(rng, signal) if loss.task == "classification" else signal,
        loss=loss,
        penalty=penalty,
        C=10 ** rng.uniform(-2, 2),
        kernel=kernel,
        intercept=bool(rng.random() < 0.8),
        sample_weight=random_weights(rng, len(signal)),
    )


def nu_problem(rng, builder, X, signal, kernel):
    """A problem of the builder with this name, and its ν, which is now and then the largest that works."""
    weights, intercept = random_weights(rng, len(signal)), bool(rng.random() < 0.8)
    nu = 1.0 if rng.random() < 0.1 else rng.uniform(0.02, 1)
    shared = {"kernel": kernel, "sample_weight": weights}
    if builder == "one_class":
        return sq.one_class(X, nu=nu, **shared), nu
    if builder == "nu_regression":
        C = 10 ** rng.uniform(-2, 2)
        return sq.nu_regression(X, signal, nu=nu, C=C, intercept=intercept, **shared), nu
    y = labels_of(rng, signal)
    if intercept:
        sizes = np.bincount(y > 0, weights)
        nu *= 2 * sizes.min() / sizes.sum()
    return sq.nu_margin(X, y, nu=nu, intercept=intercept, **shared), nu
