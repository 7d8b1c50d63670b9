"""`solve(dual(problem))`, with its polish and certificate, beside the same program written by hand.

python -m benchmarks.overhead --data FOLDER

The last line is a soft margin of 100 rows through `minimize`, where the fixed costs are nearly all.
"""

import argparse
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import scale

import svmqp as sq
from benchmarks.changed import medians
from benchmarks.estimators import timed


def by_hand(X, y, C, gram):
    alpha, Q = cp.Variable(len(y)), cp.psd_wrap(np.outer(y, y) * gram(X))
    objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2)
    return cp.Problem(objective, [alpha >= 0, alpha <= C, y @ alpha == 0]).solve(solver="OSQP")


def by_svmqp(X, y, C, kernel):
    return sq.solve(sq.dual(sq.soft_margin(X, y, C=C, kernel=kernel)))


def by_minimize(X, y, kernel):
    f = sq.Function(kernel)
    assert sq.solve(sq.minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))).certificate.ok


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="the folder that holds uci/")
    X, labels = sq.io.read_data(parser.parse_args().data / "uci/spam.csv.gz")
    rows = np.random.default_rng(0).permutation(len(labels))[:1000]
    X, y = scale(X)[rows], np.where(labels[rows] == "spam", 1.0, -1.0)
    print("| Kernel | C | By hand | svmqp | Ratio | Gap |\n|---|---|---|---|---|---|")
    rbf = sq.kernels.RBF(gamma=1 / 57), partial(rbf_kernel, gamma=1 / 57)
    for C, kernel, gram in ((1, *rbf), (10, *rbf), (1, sq.kernels.Linear(), linear_kernel)):
        _, theirs = timed(partial(by_hand, X, y, C, gram), 3)
        solution, ours = timed(partial(by_svmqp, X, y, C, kernel), 3)
        cells = f"{theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f} | {solution.certificate.gap:.0e}"
        print(f"| {type(kernel).__name__} | {C} | {cells} |")
    few = X[:100], y[:100]
    ours, theirs = medians(21, partial(by_minimize, *few, rbf[0]), partial(by_hand, *few, 1, rbf[1]))
    print(f"\n100 rows: `minimize` {ours:.4f} s, by hand {theirs:.4f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
