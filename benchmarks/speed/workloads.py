"""The data of the benchmark: public sets from a folder, or generated ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Work:
    """A soft-margin problem with labels ±1. Without a gamma the kernel is linear."""

    name: str
    X: Any
    y: Any
    C: float = 1.0
    gamma: float | None = None
    intercept: bool = True
    test: Any = None  # rows on which prediction is timed


def rbf_works(folder: Path | None) -> Iterator[Work]:
    if folder is None:
        yield Work("clusters", *clusters(10_000, 20), C=10, gamma=1 / 20)
        yield Work("narrow clusters", *clusters(30_000, 6), C=10, gamma=1 / 6)
        X, y = words(25_000, 200, 12, normalise=False)
        yield Work("binary", X[:15_000], y[:15_000], gamma=0.05, test=X[15_000:])
        return
    yield Work("spam", *_table(folder, "spam", -1, ["spam"]), C=10, gamma=1 / 57)
    yield Work("letter", *_table(folder, "letter", 0, list("ABCDEFGHIJKLM")), C=10, gamma=1 / 4)
    yield Work("shuttle", *shuttle(folder), C=10, gamma=1 / 9)
    yield Work("phishing", *libsvm(folder, "phishing", 68), C=10, gamma=0.5)
    yield Work("w8a", *libsvm(folder, "w8a", 300), C=10, gamma=0.05)
    yield Work("a9a", *libsvm(folder, "a9a", 123), gamma=0.05, test=libsvm(folder, "a9a.t", 123)[0])


def linear_works(folder: Path | None) -> Iterator[Work]:
    for work in rbf_works(folder):
        for C in (1, 100):
            yield Work(f"{work.name}, C = {C}", work.X, work.y, C=C)


def shuttle(folder: Path) -> tuple[Any, Any]:
    return _table(folder, "shuttle", -1, ["Rad.Flow"])


def clusters(rows: int, columns: int) -> tuple[Any, Any]:
    """Four overlapping Gaussian clusters a class. More rows are more of the same."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(8, columns)) * 3 / np.sqrt(columns)
    cluster = random.integers(8, size=rows)
    X = random.normal(size=(rows, columns))
    for index, centre in enumerate(centres):
        X[cluster == index] += centre
    return X, np.where(cluster % 2, 1.0, -1.0)


def words(rows: int, columns: int, length: int, *, normalise: bool = True) -> tuple[Any, Any]:
    """Rows of `length` distinct words with Zipf's frequencies, labelled by a noisy linear rule.

    `normalise` weights them by inverse frequency and gives them unit length. Without it they are 0 or 1.
    """
    random = np.random.default_rng(0)
    draws = np.sort((10 * (columns / 10 + 1) ** random.random((rows, length)) - 10).astype(np.int32), axis=1)
    steps = np.arange(length, dtype=np.int32)  # a repeated word becomes the next one
    draws = np.minimum(np.maximum.accumulate(draws - steps, axis=1), columns - length) + steps
    values = np.log(2.0 + draws) if normalise else np.ones(draws.shape)
    if normalise:
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    starts = np.arange(rows + 1, dtype=np.int32) * length
    X = sp.csr_matrix((values.ravel(), draws.ravel(), starts), shape=(rows, columns))
    signal = X @ random.normal(size=columns)
    return X, np.where(
        signal - np.median(signal) + 0.3 * signal.std() * random.normal(size=rows) > 0, 1.0, -1.0
    )


def _path(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).exists() else folder / f"{name}.gz"


def _table(folder: Path, name: str, label: int, positive: list[str]) -> tuple[Any, Any]:
    import pandas as pd

    table = pd.read_csv(_path(folder, f"uci/{name}.csv"))
    labels = table.pop(table.columns[label])
    X = table.to_numpy(float)
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), np.where(
        labels.isin(positive), 1.0, -1.0
    )


def libsvm(folder: Path, name: str, columns: int) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(_path(folder, f"libsvm/{name}")), n_features=columns)
    X = sp.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    return X, np.where(y > 0, 1.0, -1.0)
