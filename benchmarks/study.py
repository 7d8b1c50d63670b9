"""A search over a formulation's keywords, beside hand-written CVXPY and beside scikit-learn's SVC.

python -m benchmarks.study --data FOLDER [--cpu]
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

import svmqp as sq
from svmqp.estimators import FormulationClassifier

TAU = 0.5
GRID = {"gamma": [4.0**k for k in range(-4, 1)], "C": [4.0**k for k in range(-1, 4)]}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def pinball(X, y, C=1.0, gamma=1.0):
    f = sq.Function(sq.kernels.RBF(gamma))
    shortfall = 1 - cp.multiply(y, f(X))
    return sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.maximum(shortfall, -TAU * shortfall)))


class ByHand(ClassifierMixin, BaseEstimator):
    """The same model on CVXPY's default solver: as it is stated, or by its dual."""

    def __init__(self, C=1.0, gamma=1.0, is_dual=False):
        self.C, self.gamma, self.is_dual = C, gamma, is_dual

    def fit(self, X, y):
        G, a, w0 = rbf_kernel(X, gamma=self.gamma), cp.Variable(len(y)), cp.Variable()
        penalty = cp.quad_form(a, cp.psd_wrap(G)) / 2
        if self.is_dual:
            alpha, balance = cp.multiply(y, a), cp.sum(a) == 0
            cp.Problem(
                cp.Maximize(y @ a - penalty), [balance, alpha >= -TAU * self.C, alpha <= self.C]
            ).solve()
            self.w0_ = balance.dual_value
        else:
            shortfall = 1 - cp.multiply(y, G @ a + w0)
            cp.Problem(
                cp.Minimize(penalty + self.C * cp.sum(cp.maximum(shortfall, -TAU * shortfall)))
            ).solve()
            self.w0_ = w0.value
        self.X_, self.a_, self.classes_ = X, a.value, np.unique(y)
        return self

    def predict(self, X):
        return np.where(rbf_kernel(X, self.X_, gamma=self.gamma) @ self.a_ + self.w0_ > 0, 1, -1)


def timed(function, clock, repeats):
    seconds = []
    for _ in range(repeats):
        started = clock()
        result = function()
        seconds.append(clock() - started)
    return result, statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    X, y = sq.io.read_data(next((arguments.data / "libsvm").glob("heart_scale*")))
    X, estimator = X.toarray(), FormulationClassifier(pinball)
    warnings.simplefilter("ignore")

    def select():
        return sq.select(X, y, estimator=estimator, grid=GRID, cv=FOLDS, progress=False).best.score

    def search(estimator):
        return lambda: GridSearchCV(estimator, GRID, cv=FOLDS).fit(X, y).best_score_

    select()  # compiles
    print("| 5 × 5 grid, 5 folds | Time | Over `select` | Best score |\n|---|---|---|---|")
    first = None
    for name, work, repeats in [
        ("`select`, pinball formulation", select, 5),
        ("`GridSearchCV`, pinball formulation", search(estimator), 3),
        ("`GridSearchCV`, pinball in CVXPY as stated", search(ByHand()), 1),
        ("`GridSearchCV`, its dual in CVXPY", search(ByHand(is_dual=True)), 1),
        ("`GridSearchCV(SVC())`, hinge", search(SVC()), 5),
    ]:
        score, seconds = timed(work, clock, repeats)
        first = first or seconds
        print(f"| {name} | {seconds:.3g} s | {seconds / first:.3g}× | {score:.4f} |", flush=True)


if __name__ == "__main__":
    main()
