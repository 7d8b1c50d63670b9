"""Models that no engine takes, through `minimize` with an RBF kernel. Every svmqp answer must be certified.

python -m benchmarks.formulations --data FOLDER [--set spam] [--rows 1000] [--only NAME ...] [--repeats 3]

Up to 1,500 rows the peer is the same model in plain CVXPY on Clarabel, over a factor of the Gram matrix, run
once. Above that it is LAPACK's Cholesky factorisation of that matrix.
"""

import argparse
import resource
import statistics
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import svmqp as sq

LARGEST_BY_HAND = 1500
SETS = {  # the general method was developed on the first two
    "spam": ("uci/spam.csv.gz", {"label": -1}),
    "letter": ("uci/letter.csv.gz", {"label": 0}),
    "svmguide3": ("libsvm/svmguide3.gz", {}),
    "a1a": ("libsvm/a1a.t.gz", {}),
}


def hinge(data, scores):
    return cp.pos(1 - cp.multiply(data.y, scores))


def one_of_each(function, data):
    """Three functions, their scores side by side, and the score of each row's own class."""
    functions = [function(intercept=False) for _ in range(3)]
    scores = cp.vstack([f.scores for f in functions]).T
    return sum(f.squared_norm for f in functions), scores, cp.sum(cp.multiply(data.own, scores))


# Each model gives its objective and a list of constraints.


def budget(function, data):
    f = function()
    return f.squared_norm / 2, [cp.sum(hinge(data, f.scores)) <= 0.08 * data.n]


def slack_caps(function, data):
    f, xi = function(), cp.Variable(data.n, nonneg=True)
    caps = [xi <= 1.5, cp.sum(xi[data.y > 0]) <= 0.02 * data.n]
    return f.squared_norm / 2 + cp.sum(xi), [cp.multiply(data.y, f.scores) >= 1 - xi, *caps]


def largest_losses(function, data):
    f = function()
    return f.squared_norm / 2 + 10 * cp.sum_largest(hinge(data, f.scores), data.n // 10), []


def worse_class(function, data):
    f = function()
    losses = hinge(data, f.scores)
    return f.squared_norm / 2 + 3 * data.n * cp.maximum(*(cp.mean(losses[data.y == k]) for k in (-1, 1))), []


def group_offsets(function, data):
    f, offsets = function(), cp.Variable(200)
    losses = hinge(data, f.scores + offsets[np.arange(data.n) % 200])
    return f.squared_norm / 2 + cp.sum_squares(offsets) + 3 * cp.sum(losses), []


def crammer_singer(function, data):
    squared_norm, scores, own = one_of_each(function, data)
    return squared_norm / 2 + 3 * (cp.sum(cp.max(1 - data.own + scores, axis=1)) - own), []


def unsquared_norm(function, data):
    f = function()
    return f.norm + 0.3 * cp.sum(hinge(data, f.scores)), []


def norm_bound(function, data):
    f = function()
    return cp.sum(hinge(data, f.scores)), [f.norm <= 0.3 * data.n**0.5]


def robust(function, data):
    f, radii = function(), np.where(data.y > 0, 0.03, 0.01)
    return f.squared_norm / 2 + 10 * cp.sum(cp.pos(1 - cp.multiply(data.y, f.scores) + radii * f.norm)), []


def distance_weighted(function, data):
    f, moves = function(), cp.Variable(data.n, nonneg=True)
    return cp.sum(cp.inv_pos(cp.multiply(data.y, f.scores) + moves) + 100 * moves), [f.norm <= 1]


def wasserstein(function, data):
    f, price = function(), cp.Variable()
    losses = cp.maximum(hinge(data, f.scores), hinge(data, -f.scores) - 0.5 * price)
    return 0.01 * price + cp.mean(losses), [f.norm <= price]


def exponential_loss(function, data):
    f = function()
    return f.squared_norm / 2 + 3 * cp.sum(cp.exp(-cp.multiply(data.y, f.scores))), []


def three_kernels(function, data):
    functions = [function(times, intercept=times == 1) for times in (1, 10, 0.1)]
    losses = hinge(data, sum(f.scores for f in functions))
    return cp.square(sum(f.norm for f in functions)) / 2 + 3 * cp.sum(losses), []


def softmax(function, data):
    squared_norm, scores, own = one_of_each(function, data)
    return squared_norm / 2 + 3 * (cp.sum(cp.log_sum_exp(scores, axis=1)) - own), []


SUITES = {
    "quadratic": [budget, slack_caps, largest_losses, worse_class, group_offsets, crammer_singer],
    "conic": [
        *(unsquared_norm, norm_bound, robust, distance_weighted),
        *(wasserstein, exponential_loss, three_kernels, softmax),
    ],
}


def sample(folder, name, rows):
    """Standardised rows, with two classes and with three."""
    file, options = SETS[name]
    X, labels = sq.io.read_data(folder / file, **options)
    X, labels = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X), np.asarray(labels)
    kept = np.random.default_rng(0).permutation(len(X))[:rows]
    X, codes = scale(X.astype(float))[kept], np.unique(labels, return_inverse=True)[1][kept]
    three = codes % 3 if codes.max() > 1 else codes * (1 + (X[:, -2] > np.median(X[codes == 1, -2])))
    y = np.where(codes > codes.max() / 2, 1.0, -1.0)
    return SimpleNamespace(X=X, y=y, own=np.eye(3)[three], n=len(y), gamma=1 / X.shape[1])


def written(model, data):
    def function(times=1, intercept=True):
        f = sq.Function(sq.kernels.RBF(times * data.gamma), intercept=intercept)
        return SimpleNamespace(scores=f(data.X), norm=f.norm, squared_norm=f.squared_norm)

    objective, constraints = model(function, data)
    return sq.minimize(objective, **{f"rule_{k}": each for k, each in enumerate(constraints)})


def by_svmqp(model, data):
    optimum = sq.solve(written(model, data), progress=False)
    assert optimum.certificate.ok, optimum.certificate
    return optimum.objective


def by_hand(model, data, limit):
    def function(times=1, intercept=True):
        packed, order, rank, _ = scipy.linalg.lapack.dpstrf(
            rbf_kernel(data.X, gamma=times * data.gamma), lower=1
        )
        w, factor = cp.Variable(rank), np.tril(packed)[np.argsort(order), :rank]
        scores = factor @ w + (cp.Variable() if intercept else 0)
        return SimpleNamespace(scores=scores, norm=cp.norm(w), squared_norm=cp.sum_squares(w))

    objective, constraints = model(function, data)
    with warnings.catch_warnings(action="ignore"):
        try:
            return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL", time_limit=limit)
        except cp.SolverError:
            return np.nan


def timed(repeats, run, *arguments):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        started, result = time.perf_counter(), run(*arguments)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", default="spam", choices=SETS)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=list(SUITES), help="suites or models")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--cap", type=float, default=30, help="seconds for Clarabel, which then counts as done"
    )
    parser.add_argument("--alone", action="store_true", help="with no peer, as for the peak memory")
    arguments = parser.parse_args()
    data = sample(arguments.data, arguments.set, arguments.rows)
    by_svmqp(budget, sample(arguments.data, arguments.set, 600))  # loads the libraries
    is_small = data.n <= LARGEST_BY_HAND
    for suite, models in SUITES.items():
        ratios = []
        for model in [each for each in models if {suite, each.__name__} & set(arguments.only)]:
            ours, objective = timed(arguments.repeats, by_svmqp, model, data)
            cells = [model.__name__.replace("_", " "), f"{objective:.9g}", f"{ours:.2f} s"]
            if arguments.alone:
                cells.append(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
            elif is_small:
                theirs, value = timed(1, by_hand, model, data, arguments.cap)
                ratios.append(theirs / ours)
                cells += [f"Clarabel {value:.9g} in {theirs:.1f} s", f"{ratios[-1]:.1f} times as fast"]
            else:
                gram = rbf_kernel(data.X, gamma=data.gamma) + 1e-6 * np.eye(data.n)
                ratios.append(ours / timed(3, scipy.linalg.lapack.dpotrf, gram.T)[0])
                cells.append(f"{ratios[-1]:.1f} factorisations")
            print("| " + " | ".join(cells) + " |", flush=True)
        if ratios:
            print(f"{suite}: geometric mean {statistics.geometric_mean(ratios):.1f}\n")


if __name__ == "__main__":
    main()
