"""Known SVMs, each written once against whatever stands for a function: ours, or plain CVXPY variables."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels
from tests.references import GRAMS, optimum, root, sample

X, Y = sample(n=36)
T = sample("regression", n=36)[1]
CLASS = np.digitize(T, np.quantile(T, [1 / 3, 2 / 3]))
OTHER, NEW = sample(n=8, seed=1)[0], sample(n=7, seed=2)[0]
N, ROWS, RBF, LINEAR = len(X), np.arange(len(X)), kernels.RBF(gamma=0.7), kernels.Linear()
EVERY = np.vstack([X, OTHER, NEW])


class Plain:
    """A function over explicit coordinates of every point that a test uses. It has none of svmqp's code."""

    def __init__(self, kernel, intercept=True, outputs=None, name=""):
        self.coordinates = EVERY if kernel == LINEAR else root(GRAMS[kernel](EVERY, EVERY))
        shape = () if outputs is None else (outputs,)
        self.w = cp.Variable((self.coordinates.shape[1], *shape))
        self.w0 = cp.Variable(shape) if intercept else cp.Constant(np.zeros(shape))
        self.norm, self.squared_norm = cp.norm(cp.vec(self.w, order="F")), cp.sum_squares(self.w)

    def __call__(self, rows):
        rows = rows.toarray() if sp.issparse(rows) else rows
        at = [np.flatnonzero((row == EVERY).all(axis=1))[0] for row in rows]
        return self.coordinates[at] @ self.w + (cp.vstack([self.w0] * len(at)) if self.w0.ndim else self.w0)


def hinge(f):
    return cp.sum(cp.pos(1 - cp.multiply(Y, f(X))))


def soft(make, kernel):
    f, xi = make(kernel), cp.Variable(N, name="xi")
    return (
        f,
        f.squared_norm / 2 + 2 * cp.sum(xi),
        {"margin": cp.multiply(Y, f(X)) >= 1 - xi, "slack": xi >= 0},
    )


def nu(make, kernel):
    f, rho, xi = make(kernel), cp.Variable(name="rho"), cp.Variable(N, name="xi")
    objective = f.squared_norm / 2 - 0.6 * rho + cp.sum(xi) / N
    return f, objective, {"margin": cp.multiply(Y, f(X)) >= rho - xi, "slack": xi >= 0}


def svr(make, kernel):
    f, xi, star = make(kernel), cp.Variable(N, nonneg=True), cp.Variable(N, nonneg=True)
    return (
        f,
        f.squared_norm / 2 + cp.sum(xi + star),
        {"up": T - f(X) <= 0.3 + xi, "down": f(X) - T <= 0.3 + star},
    )


def nu_svr(make, kernel):
    f, epsilon = make(kernel), cp.Variable(nonneg=True)
    return f, f.squared_norm / 2 + 0.37 * N * epsilon + cp.sum(cp.pos(cp.abs(T - f(X)) - epsilon)), {}


def svdd(make, kernel):
    f, level = make(kernel, intercept=False), cp.Variable(name="level")
    lengths = np.diagonal(GRAMS[kernel](X, X))
    return f, f.squared_norm + level + 0.13 * cp.sum(cp.pos(lengths - 2 * f(X) - level)), {}


def least_squares(make, kernel):
    f, e = make(kernel), cp.Variable(N, name="e")
    return f, f.squared_norm / 2 + 3 * cp.sum_squares(e), {"fit": cp.multiply(Y, f(X)) == 1 - e}


def ranking(make, kernel):
    f = make(kernel, intercept=False)
    better, worse = np.nonzero(T[:, None] > T + 2.5)
    return f, f.squared_norm / 2 + cp.sum(cp.pos(1 - f(X[better]) + f(X[worse]))), {}


def ordinal(make, kernel):
    f, b = make(kernel, intercept=False), cp.Variable(2, name="b")
    loss = sum(cp.sum(cp.pos(1 - cp.multiply(np.where(k < CLASS, 1, -1), f(X) - b[k]))) for k in range(2))
    return f, f.squared_norm / 2 + loss, {"order": b[0] <= b[1]}


def universum(make, kernel):
    f = make(kernel)
    return f, f.squared_norm / 2 + hinge(f) + 0.7 * cp.sum(cp.pos(cp.abs(f(OTHER)) - 0.1)), {}


def privileged(make, kernel):
    f, g = make(kernel), make(RBF, name="g")
    objective = f.squared_norm / 2 + 0.4 * g.squared_norm + cp.sum(g(X))
    return f, objective, {"margin": cp.multiply(Y, f(X)) >= 1 - g(X), "slack": g(X) >= 0}


def weston_watkins(make, kernel):
    f = make(kernel, outputs=3)
    own, others = f(X)[ROWS, CLASS], 1 - np.eye(3)[CLASS]
    return f, f.squared_norm / 2 + cp.sum(cp.multiply(others, cp.pos(1 + f(X) - own[:, None]))), {}


def crammer_singer(make, kernel):
    f = make(kernel, outputs=3, intercept=False)
    worst = cp.max(f(X) + 1 - np.eye(3)[CLASS], axis=1)
    return f, f.squared_norm / 2 + cp.sum(worst - f(X)[ROWS, CLASS]), {}


def squared_tube(make, kernel):
    f = make(kernel)
    return f, 3 * f.norm**2 + cp.sum(cp.square(cp.pos(cp.abs(T - f(X)) - 0.2))) + 7, {}


def smooth_hinge(make, kernel):
    f = make(kernel)
    return f, f.squared_norm + cp.sum(cp.huber(cp.neg(cp.multiply(Y, f(X)) - 1), 0.5)) + hinge(f), {}


def top_errors(make, kernel):
    f = make(kernel)
    return f, f.squared_norm / 2 + cp.sum_largest(cp.abs(T - f(X)), 5), {"mean": cp.sum(f(X)) == T.sum()}


def manifold(make, kernel):
    f, steps = make(kernel), np.diff(np.eye(len(OTHER)), axis=0)
    return f, f.squared_norm / 2 + hinge(f) + cp.quad_form(f(OTHER), steps.T @ steps), {}


def semiparametric(make, kernel):
    f, g = make(kernel), make(LINEAR, intercept=False, name="g")
    return f, cp.sum_squares(T - f(X) - g(X)) + f.squared_norm + 0.5 * cp.norm1(g.w), {}


def elastic_net(make, _):
    f = make(LINEAR)
    return f, hinge(f) + 4 * cp.norm1(f.w) + cp.sum_squares(f.w), {"signs": f.w[0] <= 0.5}


def no_penalty(make, _):
    f = make(LINEAR)
    return f, cp.sum(cp.maximum(0.7 * (T - f(X)), 0.3 * (f(X) - T))), {}


def distance_weighted(make, kernel):
    f, xi = make(kernel), cp.Variable(N, nonneg=True)
    return f, cp.sum(cp.inv_pos(cp.multiply(Y, f(X)) + xi)) + 5 * cp.sum(xi), {"unit": f.norm <= 1}


def group_lasso(make, _):
    f = make(LINEAR)
    return f, hinge(f) + 3 * (cp.norm(f.w[:2]) + cp.norm(f.w[2:])), {}


def robust(make, kernel):
    f = make(kernel)
    return f, f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(Y, f(X)) + 0.05 * f.norm)), {}


def multiple_kernels(make, kernel):
    f, g = make(kernel), make(kernels.Polynomial(2), intercept=False, name="g")
    return f, cp.square(f.norm + 2 * g.norm) / 2 + hinge(lambda rows: f(rows) + g(rows)), {}


def unsquared_norm(make, kernel):
    f = make(kernel)
    return f, 1.5 * f.norm + hinge(f), {}


def bounded_norm(make, kernel):
    f = make(kernel)
    return f, hinge(f), {"ball": f.norm <= 1.2}


def exponential(make, kernel):
    f = make(kernel)
    return f, f.squared_norm / 2 + cp.sum(cp.exp(-cp.multiply(Y, f(X)))), {}


def wasserstein(make, kernel):
    f, price = make(kernel), cp.Variable(name="lambda")
    margins = cp.multiply(Y, f(X))
    worst = cp.maximum(1 - margins, 1 + margins - 0.9 * price, 0)
    return f, 0.03 * price + cp.sum(worst) / N, {"slope": f.norm <= price}


def minimax_probability(make, _):
    f = make(LINEAR, intercept=False)
    means = [cp.sum(f(X[side == Y])) / np.sum(side == Y) for side in (1, -1)]
    spreads = [cp.norm(f(X[side == Y]) - mean) for side, mean in zip((1, -1), means, strict=True)]
    return f, sum(spreads), {"apart": means[0] - means[1] == 1}


def top_k(make, kernel):
    f = make(kernel)
    return f, f.squared_norm / 2 + cp.sum_largest(cp.pos(1 - cp.multiply(Y, f(X))), 20), {}


def softmax(make, kernel):
    f = make(kernel, outputs=3)
    return f, f.squared_norm / 2 + cp.sum(cp.log_sum_exp(f(X), axis=1) - f(X)[ROWS, CLASS]), {}


def low_rank(make, _):
    f = make(LINEAR, outputs=3)
    signs = 2 * np.eye(3)[CLASS] - 1
    return f, f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(signs, f(X)))) + 2 * cp.normNuc(f.w), {}


QUADRATIC = [
    *(soft, nu, svr, nu_svr, svdd, least_squares, ranking, ordinal, universum, privileged, weston_watkins),
    *(
        crammer_singer,
        squared_tube,
        smooth_hinge,
        top_errors,
        manifold,
        semiparametric,
        elastic_net,
        no_penalty,
        top_k,
    ),
]
CONIC = [
    *(distance_weighted, group_lasso, robust, multiple_kernels, unsquared_norm, bounded_norm, exponential),
    *(wasserstein, minimax_probability, softmax, low_rank),
]
NOT_UNIQUE = [bounded_norm, wasserstein]


def both(entry, kernel):
    """Our function and formulation; the optimum by plain CVXPY, its function, and its constraints."""
    f, objective, constraints = entry(sq.Function, kernel)
    plain, their_objective, theirs = entry(Plain, kernel)
    return f, sq.minimize(objective, **constraints), optimum(their_objective, theirs.values()), plain, theirs
