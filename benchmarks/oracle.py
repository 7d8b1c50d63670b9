"""The duality gap of a solution, recomputed in extended precision with none of svmqp's code."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import scipy.sparse as sp

Wide = np.longdouble


def wide(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=Wide)


def kernel_matrix(kernel, A, B):
    name = type(kernel).__name__
    if name == "Precomputed":
        return wide(A)[:, B]
    if name in ("Sum", "Product"):
        left, right = kernel_matrix(kernel.left, A, B), kernel_matrix(kernel.right, A, B)
        return left + right if name == "Sum" else left * right
    if name == "Scaled":
        return kernel.factor * kernel_matrix(kernel.kernel, A, B)
    if name == "Custom":
        return wide(kernel.function(A, B))
    A, B = wide(A), wide(B)
    if name in ("RBF", "Laplacian"):
        power = 2 if name == "RBF" else 1
        return np.exp(-Wide(kernel.gamma) * np.array([(np.abs(a - B) ** power).sum(axis=1) for a in A]))
    if name == "Linear":
        return A @ B.T
    base = Wide(kernel.gamma) * (A @ B.T) + Wide(kernel.coef0)
    return np.tanh(base) if name == "Sigmoid" else base**kernel.degree


def feature_matrix(kernel, X):
    name = type(kernel).__name__
    if name == "Sum":
        return np.hstack([feature_matrix(kernel.left, X), feature_matrix(kernel.right, X)])
    if name == "Product":
        pairs = zip(feature_matrix(kernel.left, X), feature_matrix(kernel.right, X), strict=True)
        return np.array([np.kron(a, b) for a, b in pairs])
    if name == "Scaled":
        return np.sqrt(Wide(kernel.factor)) * feature_matrix(kernel.kernel, X)
    if name == "Linear":
        return wide(X)
    columns = list(np.sqrt(Wide(kernel.gamma)) * wide(X).T)
    if kernel.coef0:
        columns.insert(0, np.full(X.shape[0], np.sqrt(Wide(kernel.coef0))))
    features = []
    for monomial in combinations_with_replacement(range(len(columns)), kernel.degree):
        ways = math.factorial(kernel.degree) // math.prod(map(math.factorial, Counter(monomial).values()))
        features.append(np.sqrt(Wide(ways)) * math.prod(columns[k] for k in monomial))
    return np.transpose(features)


def loss_values(loss, y, f):
    name = type(loss).__name__
    if name == "Logistic":
        return np.logaddexp(0, -y * f)
    error = (
        np.maximum(0, 1 - y * f)
        if "Hinge" in name
        else np.maximum(0, abs(y - f) - getattr(loss, "epsilon", 0))
    )
    return error**2 if "Squared" in name else error


def feasible_dual(problem, costs, beta):
    name, y = type(problem.loss).__name__, problem.y
    limit = np.where(costs > 0, np.inf, 0) if "Squared" in name else costs
    beta = np.clip(beta, -limit, limit)
    if problem.classes is not None:
        beta = y * np.maximum(y * beta, 0)
    up, down = beta[beta > 0].sum(), -beta[beta < 0].sum()
    if problem.intercept and up != down:
        beta = np.where((beta > 0) == (up > down), beta * (min(up, down) / max(up, down)), beta)
    return beta


def dual_gain(loss, y, costs, beta):
    name, counted = type(loss).__name__, costs > 0
    y, costs, beta = y[counted], costs[counted], beta[counted]
    if name == "Logistic":
        shares = np.array([abs(beta) / costs, 1 - abs(beta) / costs])
        logs = np.array(
            [np.log(np.where(shares[0] > 0, shares[0], 1)), np.log1p(-np.where(shares[1] > 0, shares[0], 0))]
        )
        return -(costs * shares * logs).sum()
    gain = y @ beta - getattr(loss, "epsilon", 0) * abs(beta).sum()
    return gain - (beta**2 / (4 * costs)).sum() if "Squared" in name else gain


def objectives(problem, f, penalty, beta, features=None, gram=None):
    """The primal objective of a model with these scores and this penalty, and the dual bound from β."""
    y, costs = wide(problem.y), wide(problem._costs)
    l1 = getattr(problem.penalty, "l1_ratio", float(type(problem.penalty).__name__ == "Lasso"))
    beta = feasible_dual(problem, costs, wide(beta))
    if features is None:
        conjugate = beta @ gram @ beta / 2
    elif l1 == 1:
        beta, conjugate = beta / max(1, abs(beta @ features).max()), 0
    else:
        conjugate = (np.maximum(abs(beta @ features) - l1, 0) ** 2).sum() / (2 * (1 - l1))
    dual = dual_gain(problem.loss, y, costs, beta) - conjugate
    if problem.budget is not None:
        overspent = np.maximum(0, 1 - y * f).sum() > problem.budget + 1e-8 * max(problem.budget, 1)
        return np.inf if overspent else penalty, dual - problem.budget * abs(beta).max()
    if np.isinf(problem.C):
        return penalty / min(1, (y * f).min()) ** 2 if (y * f).min() > 0 else np.inf, dual
    return penalty + costs @ loss_values(problem.loss, y, f), dual


def true_gap(solution):
    """For a problem with a built-in loss and penalty, and no side constraints."""
    problem, terms = solution.problem, solution.model._terms
    kernel, X = problem.kernel, problem.X
    if hasattr(terms, "w"):
        features, w = feature_matrix(kernel, X), wide(solution.w)
        l1 = getattr(problem.penalty, "l1_ratio", float(type(problem.penalty).__name__ == "Lasso"))
        penalty = l1 * abs(w).sum() + (1 - l1) * (w @ w) / 2
        primal, dual = objectives(problem, features @ w + solution.w0, penalty, solution.beta, features)
        longest = np.sqrt((features**2).sum(axis=1).max())
    else:
        precomputed, c = type(kernel).__name__ == "Precomputed", wide(terms.coefficients[:, 0])
        gram = wide(X) if precomputed else kernel_matrix(kernel, X, X)
        f = kernel_matrix(kernel, X, terms.centres) @ c + solution.w0
        penalty = (
            c
            @ kernel_matrix(kernel, X[terms.centres] if precomputed else terms.centres, terms.centres)
            @ c
            / 2
            if len(c)
            else 0
        )
        primal, dual = objectives(problem, f, penalty, solution.beta, gram=gram)
        longest, l1 = np.sqrt(gram.diagonal().max()), 0
    # The floor of docs/certificate.md, which matters only where the optimum is 0 to round-off.
    reach = (abs(problem.y).max() or 1) / (longest or 1e-100)
    floor = l1 * reach + (1 - l1) * reach**2 / 2
    if np.isfinite(problem.C):
        floor = min(floor, problem._costs @ loss_values(problem.loss, problem.y, 0 * problem.y))
    return (
        float(abs(primal - dual) / max(primal, np.finfo(float).eps * floor, 1e-300))
        if np.isfinite(primal)
        else np.inf
    )
