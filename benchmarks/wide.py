"""The fits that people run every day, beside scikit-learn: many classes, many columns, small data, searches.

python -m benchmarks.wide --data FOLDER [--only suite small precomputed first loo grid]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg
from sklearn import datasets, kernel_ridge, svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedShuffleSplit, cross_val_score
from sklearn.preprocessing import scale

import svmqp as sq
from benchmarks.speed.report import duration, table
from benchmarks.speed.workloads import libsvm
from svmqp import estimators

_LEAST_SECONDS = 0.3  # a quicker fit is repeated for this long, and counts as its median
_SETTLE_SECONDS = 0.15  # BLAS threads spin for a while after a call, and would slow the next contender
_FIRST_FIT = """
import time
from sklearn import datasets
from svmqp.estimators import SVC, SVR
X, y = datasets.load_{data}(return_X_y=True)
started = time.perf_counter()
model = {estimator}.fit(X[:500], y[:500])
print(time.perf_counter() - started)
assert all(certificate.ok for certificate in model.certificates_)
"""


def race(*fits):
    """The last result and the median time of each, over three interleaved runs."""
    results, seconds = [fits[0](), *fits[1:]], [[] for _ in fits]  # the first call may compile
    for _ in range(3):
        for k, fit in enumerate(fits):
            time.sleep(_SETTLE_SECONDS)
            times = []
            while sum(times) < _LEAST_SECONDS:
                started = time.perf_counter()
                results[k] = fit()
                times.append(time.perf_counter() - started)
            seconds[k].append(statistics.median(times))
    return results, [statistics.median(each) for each in seconds]


def report(title, rows):
    """Rows of a name, our time, the peer's, and a check."""
    cells, ratios = [], []
    for name, ours, theirs, check in rows:
        cells.append([name, duration(ours), duration(theirs), f"{theirs / ours:.2f}×", check])
        ratios.append(theirs / ours)
        print(*cells[-1], sep=" | ", file=sys.stderr, flush=True)
    table(title, ["Work", "svmqp", "Peer", "Speed-up", "Check"], cells)
    if len(ratios) > 1:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}×, least {min(ratios):.2f}×.")


def fitted(name, kind, X, y, **options):
    fits = (partial(getattr(library, kind)(**options).fit, X, y) for library in (estimators, svm))
    (ours, theirs), seconds = race(*fits)
    assert all(certificate.ok for certificate in ours.certificates_)
    gap, rows = max(certificate.gap for certificate in ours.certificates_), X[:: 1 + X.shape[0] // 1000]
    alike = np.isclose(ours.predict(rows), theirs.predict(rows), rtol=0, atol=0.01)
    return name, *seconds, f"gap {gap:.0e}; {alike.mean():.1%} alike"


@cache
def read(folder, name):
    label = {"uci/spam": -1, "uci/letter": 0, "mnist/mnist_5k": -1}[name]
    frame = pd.read_csv(folder / f"{name}.csv.gz", header=0 if name.startswith("uci") else None)
    y = np.unique(frame.pop(frame.columns[label]), return_inverse=True)[1]
    X = frame.to_numpy(float)
    return np.ascontiguousarray(scale(X) if name.startswith("uci") else X / 255), y


def suite_fits(folder):
    """A name, an estimator, X, y and the estimator's options."""
    spam, letter, mnist = (read(folder, name) for name in ("uci/spam", "uci/letter", "mnist/mnist_5k"))
    dna = datasets.load_svmlight_file(str(folder / "libsvm/dna.scale.gz"))
    cubic, pixels = {"kernel": "poly", "coef0": 1}, {"C": 10, "gamma": 0.02}
    yield "spam, most rows free", "SVC", *spam, {"C": 10, "gamma": 0.5}
    yield "spam, cubic", "SVC", *spam, cubic | {"gamma": 1 / 57}
    yield "letter A to M, cubic", "SVC", letter[0], letter[1] < 13, cubic | {"gamma": 1 / 16}
    yield "MNIST, odd against even", "SVC", mnist[0], mnist[1] % 2, pixels
    yield "MNIST, 10 classes", "SVC", *mnist, pixels
    yield "digits, 10 classes", "SVC", *datasets.load_digits(return_X_y=True), {"C": 10}
    yield "dna, 3 classes", "SVC", dna[0].toarray(), dna[1], {"C": 10}
    yield "letter, 26 classes", "SVC", *letter, {"C": 10}
    yield "letter, SVR", "SVR", letter[0][:6000, 1:], letter[0][:6000, 0], {"C": 10, "gamma": 1 / 15}
    yield "rcv1, RBF", "SVC", *libsvm(folder, "rcv1_small", 47_236), {"C": 10, "gamma": 1}


def suite(folder):
    for name, kind, X, y, options in suite_fits(folder):
        yield fitted(name, kind, X, y, **options)
    X = read(folder, "uci/letter")[0][:6000]
    X, y, kernel = X[:, 1:], X[:, 0], sq.kernels.RBF(1 / 15)
    (ours, theirs), seconds = race(
        lambda: sq.solve(sq.Problem(X, y, loss=sq.losses.Squared(), C=5, kernel=kernel, intercept=False)),
        lambda: kernel_ridge.KernelRidge(alpha=0.1, kernel="rbf", gamma=kernel.gamma).fit(X, y),
    )
    assert ours.certificate.ok
    difference = np.abs(ours.predict(X) - theirs.predict(X)).max()
    yield "letter, kernel ridge", *seconds, f"gap {ours.certificate.gap:.0e}; scores within {difference:.0e}"


def small(folder):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield fitted("200 rows of breast cancer, RBF", "SVC", scale(X)[:200], y[:200])
    yield fitted("the same, linear", "SVC", scale(X)[:200], y[:200], kernel="linear")
    X, y = read(folder, "uci/spam")
    yield fitted("200 rows of spam, RBF", "SVC", X[1::23], y[1::23], C=10)


def precomputed(folder):
    for name, gamma in ("uci/spam", 1 / 57), ("mnist/mnist_5k", 0.02):
        X, y = read(folder, name)
        K = rbf_kernel(X, gamma=gamma)
        definite = K + np.eye(len(K))
        # Each fit gets a matrix that it has not seen, as svmqp remembers the last one that it checked.
        (ours, *_), (our_time, their_time, factor_time) = race(
            lambda K=K, y=y: estimators.SVC(C=10, kernel="precomputed").fit(_nudged(K), y),
            lambda K=K, y=y: svm.SVC(C=10, kernel="precomputed").fit(_nudged(K), y),
            partial(scipy.linalg.cholesky, definite, check_finite=False),
        )
        assert all(certificate.ok for certificate in ours.certificates_)
        check = f"SVC {duration(their_time)} and Cholesky {duration(factor_time)}"
        yield name.partition("/")[2], our_time, their_time + factor_time, check


def _nudged(K):
    K[0, 0] += 1e-9
    return K


def first(folder):
    fits = [("iris", "SVC()"), ("digits", "SVC()"), ("breast_cancer", "SVC(kernel='linear')")]
    for data, estimator in [*fits, ("diabetes", "SVR(C=100)")]:
        command, seconds = [sys.executable, "-c", _FIRST_FIT.format(data=data, estimator=estimator)], []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as empty:
                environment = os.environ | {"NUMBA_CACHE_DIR": empty}
                seconds.append(float(subprocess.check_output(command, env=environment)))
        yield f"{data}, {estimator}", statistics.median(seconds), 1.5, "the peer is the target of 1.5 s"


def loo(folder):
    X, y = read(folder, "uci/spam")
    rows = np.random.default_rng(0).permutation(len(y))[:2000]
    X, y, kernel = X[rows], y[rows], sq.kernels.RBF(1 / 57)
    (ours,), (our_time,) = race(lambda: sq.select(X, y, kernels=[kernel], C=[10], cv=LeaveOneOut()))
    started = time.perf_counter()  # once, as it takes minutes
    theirs = cross_val_score(svm.SVC(C=10, gamma=kernel.gamma), X, y, cv=LeaveOneOut())
    errors = (round(len(y) * (1 - score)) for score in (ours.best.score, theirs.mean()))
    yield "2,000 rows of spam", our_time, time.perf_counter() - started, "{} and {} errors".format(*errors)


def grid(folder):
    X, y = datasets.load_iris(return_X_y=True)
    X, values = scale(X), {"C": np.logspace(-2, 10, 13), "gamma": np.logspace(-9, 3, 13)}
    folds = StratifiedShuffleSplit(5, test_size=0.2, random_state=42)
    kernels = [sq.kernels.RBF(gamma) for gamma in values["gamma"]]
    (searched, selected, theirs), (*seconds, their_time) = race(
        lambda: GridSearchCV(estimators.SVC(), values, cv=folds).fit(X, y),
        lambda: sq.select(X, y, kernels=kernels, C=values["C"], cv=folds),
        lambda: GridSearchCV(svm.SVC(), values, cv=folds).fit(X, y),
    )
    scores = searched.best_score_, selected.best.score
    for name, ours, score in zip(("GridSearchCV", "select"), seconds, scores, strict=True):
        yield f"iris, 13 × 13, {name}", ours, their_time, f"best {score:.3f} and {theirs.best_score_:.3f}"


def main():
    parts = {part.__name__: part for part in (suite, small, precomputed, first, loo, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="a folder with uci/, libsvm/ and mnist/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the corners of a grid warn, and their scores show the effect
    for name in arguments.only:
        report(name, parts[name](arguments.data))


if __name__ == "__main__":
    main()
