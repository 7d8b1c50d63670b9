"""The duality gap of a solution, recomputed in extended precision with none of svmqp's code."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

Wide = np.longdouble
EPS = np.finfo(float).eps
_DUAL_ROUNDOFF = 1e-12  # of Σ|β|: what summing a few thousand float64 numbers can leave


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
    if name == "Quantile":
        return np.where(y > f, loss.tau, 1 - Wide(loss.tau)) * abs(y - f)
    if name == "Huber":
        inner = np.minimum(abs(y - f), loss.delta)
        return inner * (abs(y - f) - inner / 2)
    error = (
        np.maximum(0, 1 - y * f)
        if "Hinge" in name
        else np.maximum(0, abs(y - f) - getattr(loss, "epsilon", 0))
    )
    return error**2 if "Squared" in name else error


def feasible_dual(problem, costs, beta):
    name, y = type(problem.loss).__name__, problem.y
    limit = np.where(costs > 0, np.inf, 0) if "Squared" in name else costs
    if name == "Quantile":
        beta = np.clip(beta, (Wide(problem.loss.tau) - 1) * costs, problem.loss.tau * costs)
    limit = limit * getattr(problem.loss, "delta", 1)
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
    if name == "Huber":
        return gain - (beta**2 / (2 * costs)).sum()
    return gain - (beta**2 / (4 * costs)).sum() if "Squared" in name else gain


def l1_ratio(penalty):
    return getattr(penalty, "l1_ratio", float(type(penalty).__name__ == "Lasso"))


def target_origin(problem):
    """A level that the intercept absorbs. Targets and scores are measured from it, so no digit is lost."""
    return float(np.median(problem.y)) if problem.intercept and problem.classes is None else 0.0


def objectives(problem, f, penalty, beta, features=None, gram=None):
    """The primal objective for this penalty and scores f from the target origin, and the bound from β."""
    y, costs, l1 = wide(problem.y) - target_origin(problem), wide(problem._costs), l1_ratio(problem.penalty)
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


class Fit(NamedTuple):
    """A solution's model on its training rows. It has either features or a Gram matrix."""

    f: np.ndarray  # from the target origin
    penalty: float
    lengths: np.ndarray  # ‖φ(xᵢ)‖
    features: np.ndarray | None = None  # from the first row, where an intercept absorbs that
    gram: np.ndarray | None = None


def fit_of(solution):
    problem, terms = solution.problem, solution.model._terms
    kernel, X = problem.kernel, problem.X
    level = Fraction(solution.w0) - Fraction(target_origin(problem))
    if hasattr(terms, "w"):
        features, w, l1 = feature_matrix(kernel, X), wide(solution.w), l1_ratio(problem.penalty)
        lengths = np.sqrt((features**2).sum(axis=1))
        if problem.intercept:
            level += sum(exactly(a) * exactly(b) for a, b in zip(features[0], w, strict=True))
            features = features - features[0]
        penalty = l1 * abs(w).sum() + (1 - l1) * (w @ w) / 2
        return Fit(features @ w + rounded(level), penalty, lengths, features=features)
    precomputed, c = type(kernel).__name__ == "Precomputed", wide(terms.coefficients[:, 0])
    gram = wide(X) if precomputed else kernel_matrix(kernel, X, X)
    f = kernel_matrix(kernel, X, terms.centres) @ c + rounded(level)
    centres = X[terms.centres] if precomputed else terms.centres
    penalty = c @ kernel_matrix(kernel, centres, terms.centres) @ c / 2 if len(c) else 0
    return Fit(f, penalty, np.sqrt(abs(gram.diagonal())), gram=gram)


def exactly(number):
    return Fraction(*number.as_integer_ratio())


def rounded(fraction):
    return Wide(float(fraction)) + float(fraction - Fraction(float(fraction)))


def true_gap(solution):
    """For a problem with a built-in loss and penalty, and no side constraints."""
    problem, fit = solution.problem, fit_of(solution)
    primal, dual = objectives(problem, fit.f, fit.penalty, solution.beta, fit.features, fit.gram)
    # The floor of docs/certificate.md, which matters only where the optimum is 0 to round-off.
    y, l1 = problem.y - target_origin(problem), l1_ratio(problem.penalty)
    reach = (abs(y).max() or 1) / (fit.lengths.max() or 1e-100)
    floor = l1 * reach + (1 - l1) * reach**2 / 2
    if np.isfinite(problem.C):
        floor = min(floor, problem._costs @ loss_values(problem.loss, y, 0 * y))
    return float(abs(primal - dual) / max(primal, EPS * floor, 1e-300)) if np.isfinite(primal) else np.inf


def true_nu_gap(solution, builder, nu):
    """The same for `nu_margin`, `nu_regression` and `one_class`. It is ∞ if β is not dual feasible."""
    problem, fit, beta = solution.problem, fit_of(solution), wide(solution.beta)
    y, weights = wide(problem.y) - target_origin(problem), wide(problem._weights)
    n, mass, gain = weights.sum(), abs(beta).sum(), 0
    if builder == "nu_margin":
        costs, rho = weights / n, max(solution.rho, 0)
        primal = costs @ np.maximum(0, rho - y * fit.f) - nu * Wide(rho)
        misses = [nu - mass, -(y * beta).min(), problem.intercept * abs(beta.sum())]
    elif builder == "one_class":
        costs = weights / (nu * n)
        primal = costs @ np.maximum(0, -fit.f) + solution.w0
        misses = [abs(mass - 1), -beta.min()]
    else:
        costs, epsilon, gain = problem.C * weights, max(solution.epsilon, 0), y @ beta
        primal = costs @ np.maximum(0, abs(y - fit.f) - epsilon) + problem.C * nu * n * epsilon
        misses = [mass - problem.C * nu * n, problem.intercept * abs(beta.sum())]
    if max(*misses, (abs(beta) - costs).max()) > _DUAL_ROUNDOFF * mass:
        return np.inf
    if fit.gram is None:  # one_class has Σβ = 1, so its features may not be moved
        features = feature_matrix(problem.kernel, problem.X) if builder == "one_class" else fit.features
        squared_norm = ((beta @ features) ** 2).sum()
    else:
        squared_norm = beta @ fit.gram @ beta
    primal, dual = primal + fit.penalty, gain - squared_norm / 2
    # Where w collapses to 0 so does the optimum, and only the size of the terms that cancel is left.
    terms = (abs(beta) @ fit.lengths) ** 2
    miss = abs(primal - dual) - np.finfo(Wide).eps * terms
    return float(max(miss, 0) / max(abs(primal), EPS * terms, 1e-300))
