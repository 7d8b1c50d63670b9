"""svmqp demo"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from svmqp import datasets, kernels
from svmqp._analysis.compare import compare
from svmqp._cli.compare import record_of
from svmqp._problem import soft_margin


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    X, y = datasets.breast_cancer(standardize=False)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [400])
    X = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
    sections = [
        f"Breast cancer: {X.shape[1]} features, {len(train)} rows to train on and {len(test)} held out."
    ]
    record = {}
    for name, kernel, C in (("linear", kernels.Linear(), 1), ("rbf", kernels.RBF(gamma=0.03), 10)):
        comparison = compare(soft_margin(X[train], y[train], C=C, kernel=kernel))
        right = int((comparison.solutions[0].predict(X[test]) == y[test]).sum())
        accuracy = right / len(test)
        sections.append(
            f"Soft margin, {kernel!r}, C = {C}\n{comparison}\n"
            f"Held-out accuracy: {accuracy:.1%} ({right} of {len(test)})"
        )
        record[name] = record_of(comparison) | {"accuracy": accuracy}
    return "\n\n".join(sections), record
