"""The estimators and `select` beside scikit-learn's own.

python -m benchmarks.estimators --data FOLDER [PART ...]
"""

import argparse
import statistics
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import MinMaxScaler

import svmqp as sq
from benchmarks.speed.workloads import rbf_works, words
from svmqp.estimators import SVC, LinearSVC


def timed(function, repeats=1):
    """The result, and the median time of several runs."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return result, statistics.median(seconds)


def row(work, ours, theirs, check):
    print(f"| {work} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.2f}× | {check} |", flush=True)


def fit(work, X, y, test, repeats, **options):
    ours, our_time = timed(lambda: SVC(**options).fit(X, y), repeats)
    theirs, their_time = timed(lambda: svm.SVC(**options).fit(X, y), repeats)
    row(work, our_time, their_time, agreement(ours, theirs, test))


def agreement(ours, theirs, test):
    gap = max(certificate.gap for certificate in ours.certificates_)
    return f"gap {gap:.0e}; {np.mean(ours.predict(test) == theirs.predict(test)):.2%} alike"


def probabilities(folder):
    spam = next(rbf_works(folder))
    options = {"probability": True, "random_state": 0}
    fit("spam, `probability=True`", spam.X, spam.y, spam.X, 5, **options)


def linear(folder):
    """Both at their defaults, which here is a certified gap of 1e-9."""
    ratios = []
    for work in rbf_works(folder):
        ours, our_time = timed(partial(LinearSVC().fit, work.X, work.y), 5)
        theirs, their_time = timed(partial(svm.LinearSVC().fit, work.X, work.y), 5)
        row(f"{work.name}, `LinearSVC`", our_time, their_time, agreement(ours, theirs, work.X))
        ratios.append(their_time / our_time)
    print(f"| `LinearSVC`, geometric mean | | | {statistics.geometric_mean(ratios):.2f}× | |")


def crammer_singer(folder):
    X, y = load_digits(return_X_y=True)
    text = words(4000, 20_000, 40)[0]
    topics = (text @ np.random.default_rng(0).normal(size=(20_000, 5))).argmax(axis=1)
    for name, data in (("digits", (X / 16, y)), ("4,000 generated texts, 5 classes", (text, topics))):
        (ours, our_time), (theirs, their_time) = (
            timed(partial(make(multi_class="crammer_singer").fit, *data), 3)
            for make in (LinearSVC, svm.LinearSVC)
        )
        row(f"{name}, Crammer–Singer", our_time, their_time, agreement(ours, theirs, data[0]))


def log_losses(folder):
    """On held-out rows, as the mean over five shuffles of the calibration's folds."""
    from libsvm import svmutil

    print("\n| Data | svmqp | LIBSVM | Ratio |\n|---|---|---|---|")
    for name, label in (("uci/spam.csv", -1), ("libsvm/svmguide1", None), ("libsvm/dna.scale", None)):
        X, y = sq.io.read_data(folder / f"{name}.gz", label=label)
        X = MinMaxScaler((-1, 1)).fit_transform(X.toarray() if hasattr(X, "toarray") else X)
        X, test, y, answers = train_test_split(X, y, test_size=0.4, random_state=0, stratify=y)
        gamma, codes, losses = 1 / (X.shape[1] * X.var()), np.unique(y, return_inverse=True)[1], []
        for seed in range(5):
            fitted = SVC(gamma=gamma, probability=True, random_state=seed).fit(X, y)
            peer = svmutil.svm_train(codes, X, f"-q -b 1 -g {gamma}")
            expected = np.array(svmutil.svm_predict([], test, peer, "-q -b 1")[2])
            found = fitted.predict_proba(test), expected[:, np.argsort(peer.get_labels())]
            losses.append([log_loss(answers, each) for each in found])
        ours, theirs = np.mean(losses, axis=0)
        print(
            f"| {Path(name).stem}, {len(set(y))} classes | {ours:.4f} | {theirs:.4f} | {ours / theirs:.3f} |"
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
    parts = {part.__name__: part for part in (probabilities, linear, crammer_singer, search, log_losses)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="the folder that holds uci/ and libsvm/")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"among {', '.join(parts)} (all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    warnings.simplefilter("ignore", sq.SvmqpWarning)
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "The `probability` parameter", FutureWarning)
    print("| Work | svmqp | scikit-learn | Speed-up | Check |\n|---|---|---|---|---|")
    for name in arguments.parts or parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
