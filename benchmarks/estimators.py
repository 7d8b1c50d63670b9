"""The estimators and `select` beside scikit-learn's SVC and GridSearchCV.

python -m benchmarks.estimators --data FOLDER
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import MinMaxScaler

import svmqp as sq
from svmqp.estimators import SVC


def timed(function, repeats=1):
    """The result, and the least time of several runs."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)


def row(work, ours, theirs, check):
    print(f"| {work} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.2f}× | {check} |", flush=True)


def fit(work, X, y, test, repeats, **options):
    ours, our_time = timed(lambda: SVC(**options).fit(X, y), repeats)
    theirs, their_time = timed(lambda: svm.SVC(**options).fit(X, y), repeats)
    gap = max(certificate.gap for certificate in ours.certificates_)
    row(
        work,
        our_time,
        their_time,
        f"gap {gap:.0e}; {np.mean(ours.predict(test) == theirs.predict(test)):.2%} alike",
    )


def search(folder):
    X, y = sq.io.read_data(folder / "libsvm/svmguide1.gz")
    X, folds = (
        MinMaxScaler((-1, 1)).fit_transform(X.toarray()),
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    costs, gammas = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)
    kernels = [sq.kernels.RBF(gamma) for gamma in gammas]
    ours, our_time = timed(
        lambda: sq.select(X, y, kernels=kernels, C=costs, cv=folds, n_jobs=2, progress=False)
    )
    theirs, their_time = timed(
        lambda: GridSearchCV(svm.SVC(), {"C": costs, "gamma": gammas}, cv=folds, n_jobs=2).fit(X, y)
    )
    difference = (
        ours.table["score"].to_numpy() - theirs.cv_results_["mean_test_score"].reshape(11, 10).T.ravel()
    )
    row(
        "svmguide1, 11 × 10 grid, 5 folds",
        our_time,
        their_time,
        f"scores within {100 * np.abs(difference).max():.2f} points",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="the folder that holds uci/ and libsvm/")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore", sq.SvmqpWarning)
    print("| Work | svmqp | scikit-learn | Speed-up | Check |\n|---|---|---|---|---|")
    X, y = sq.datasets.breast_cancer()
    fit("200 rows, RBF", X[:200], y[:200] == "benign", X[200:], 200)
    fit("200 rows, linear", X[:200], y[:200] == "benign", X[200:], 200, kernel="linear")
    X, y = sq.io.read_data(folder / "uci/letter.csv.gz", label=0)
    fit("letter, 16,000 rows, 26 classes", X[:16_000], y[:16_000], X[16_000:], 3)
    search(folder)


if __name__ == "__main__":
    main()
