"""All seven estimators beside scikit-learn's, from 300 to 20,000 rows: fitting, and predicting.

python -m benchmarks.every_fit --data FOLDER [--only ESTIMATOR ...]

A second table has RBF fits on data that nothing was tuned on, and their time in passes: products of the Gram
matrix with the answer, of which the certificate needs one.
"""

import argparse
import statistics
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets, svm
from sklearn.preprocessing import scale

from benchmarks.changed import medians
from benchmarks.speed.workloads import libsvm, words
from svmqp import estimators

KERNEL, LINEAR = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"), ("LinearSVC", "LinearSVR")
GUIDE = "svmguide1", "svmguide1.t"
OPTIONS = {"NuSVC": {"nu": 0.2}, "OneClassSVM": {"nu": 0.2}}


def generated(rows, columns, classes):
    X, y = datasets.make_classification(
        rows, columns, n_informative=10, n_classes=classes, class_sep=1.5, random_state=rows
    )
    return scale(X), y


def works(folder):
    X, y = libsvm(folder, "svmguide3", 22)
    yield "svmguide3, 300 × 22", scale(X.toarray())[::4][:300], y[::4][:300], KERNEL + LINEAR
    yield "generated, 850 × 18, 4 classes", *generated(850, 18, 4), KERNEL + LINEAR
    yield "generated, 6,000 × 36, 6 classes", *generated(6000, 36, 6), KERNEL + LINEAR
    yield "generated, 20,000 × 20", *generated(20_000, 20, 2), ("SVC", *LINEAR)
    yield "generated, 200 × 20,000", *generated(200, 20_000, 2), ("SVC", *LINEAR)
    text = words(12_000, 60_000, 60)[0]
    topics = (text @ np.random.default_rng(0).normal(size=(60_000, 20))).argmax(axis=1)
    yield "generated text, 12,000 × 60,000, 20 classes", text, topics, LINEAR


def untuned(folder):
    """With few free rows, and with thousands."""
    X, y = (
        np.concatenate(parts) for parts in zip(*(dense_set(folder, name, 4) for name in GUIDE), strict=True)
    )
    yield "svmguide1, 7,089 × 4", scale(X), y, {"C": 2}
    yield "mushrooms, 8,124 × 112", *dense_set(folder, "mushrooms", 112), {"C": 10}
    X, y = dense_set(folder, "a1a.t", 123)
    yield "a1a's test rows, 8,000 × 123", X[:8000], y[:8000], {"C": 30}
    X, y = datasets.make_hastie_10_2(n_samples=10_000, random_state=0)
    yield "Hastie's 10.2, 10,000 × 10", X, y, {"C": 1}
    X, y = datasets.make_friedman1(n_samples=6000, n_features=20, noise=2, random_state=0)
    yield "Friedman's 1, above its median, 6,000 × 20", scale(X), y > np.median(y), {"C": 30}


def dense_set(folder, name, width):
    X, y = libsvm(folder, name, width)
    return X.toarray(), y


def passes(folder):
    print("\n| Work | Free rows | svmqp | Speed-up | Passes |\n|---|---|---|---|---|")
    ratios = []
    for title, X, y, options in untuned(folder):
        fitted = estimators.SVC(**options).fit(X, y)
        assert fitted.certificates_[0].ok
        fits = (partial(home.SVC(**options).fit, X, y) for home in (estimators, svm))
        ours, theirs, one = medians(3, *fits, partial(fitted.decision_function, X))
        free = np.count_nonzero(np.abs(fitted.dual_coef_) < fitted.C)
        ratios.append(theirs / ours)
        print(
            f"| {title} | {free:,} | {1000 * ours:.0f} ms | {ratios[-1]:.1f}× | {ours / one:.1f} |",
            flush=True,
        )
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.1f}× | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=KERNEL + LINEAR)
    arguments, table = parser.parse_args(), []
    warnings.simplefilter("ignore")  # the peer may not converge
    estimators.SVC().fit(*generated(4000, 20, 3))  # compiles
    print("| Work | Estimator | Fit | Predict one row | Predict 3,000 rows |\n|---|---|---|---|---|")
    for title, X, y, names in works(arguments.data):
        for name in (each for each in names if each in arguments.only):
            pair = [getattr(home, name)(**OPTIONS.get(name, {})) for home in (estimators, svm)]
            assert all(each.ok for each in pair[0].fit(X, y).certificates_)
            times = [medians(3, *(partial(each.fit, X, y) for each in pair))]
            for rows in X[:1], X[np.arange(3000) % X.shape[0]]:
                times.append(medians(3, *(partial(each.predict, rows) for each in pair)))
            table.append([theirs / ours for ours, theirs in times])
            print(
                f"| {title} | `{name}` | " + " | ".join(f"{each:.2f}×" for each in table[-1]) + " |",
                flush=True,
            )
    for title, summary in ("geometric mean", statistics.geometric_mean), ("least", min):
        print(
            f"| {title} | | "
            + " | ".join(f"{summary(each):.2f}×" for each in zip(*table, strict=True))
            + " |"
        )
    if "SVC" in arguments.only:
        passes(arguments.data)


if __name__ == "__main__":
    main()
