"""Small data sets for teaching and trying things. Each function returns `X, y`, and none needs a network."""

from __future__ import annotations

import numpy as np

from svmqp._inputs import as_count, as_number
from svmqp._linalg.arrays import Array

__all__ = ["blobs", "breast_cancer", "circles", "diabetes", "moons", "xor"]


def breast_cancer(*, standardize: bool = True) -> tuple[Array, Array]:
    """569 tumours with 30 measurements, labelled "benign" or "malignant" (the class +1).

    The Wisconsin diagnostic data of Wolberg, Street and Mangasarian, as scikit-learn ships it.
    """
    from sklearn.datasets import load_breast_cancer
    from sklearn.preprocessing import scale

    data = load_breast_cancer()
    return scale(data.data) if standardize else data.data, data.target_names[data.target]


def diabetes(*, standardize: bool = True) -> tuple[Array, Array]:
    """442 patients with 10 measurements, and the progress of their disease a year later.

    The regression data of Efron, Hastie, Johnstone and Tibshirani, as scikit-learn ships it.
    """
    from sklearn.datasets import load_diabetes
    from sklearn.preprocessing import scale

    X, y = load_diabetes(return_X_y=True, scaled=False)
    return scale(X) if standardize else X, y


def blobs(n: int = 100, *, noise: float = 0.5, seed: int = 0) -> tuple[Array, Array]:
    """Two round clouds about (−1, −1) and (1, 1), with labels −1 and +1."""
    y = _labels(n)
    return _jittered(np.column_stack([y, y]), noise, seed), y


def moons(n: int = 100, *, noise: float = 0.15, seed: int = 0) -> tuple[Array, Array]:
    """Two interlocking half circles."""
    y = _labels(n)
    return _jittered(-y[:, None] * (_on_arc(y, np.pi) - [0.5, 0.25]), noise, seed), y


def circles(n: int = 100, *, noise: float = 0.1, seed: int = 0) -> tuple[Array, Array]:
    """A ring of radius 0.4 (class +1) inside a ring of radius 1."""
    y = _labels(n)
    radius = np.where(y > 0, 0.4, 1.0)
    return _jittered(radius[:, None] * _on_arc(y, 2 * np.pi), noise, seed), y


def xor(n: int = 100, *, noise: float = 0.3, seed: int = 0) -> tuple[Array, Array]:
    """Four clouds about (±1, ±1), labelled by the product of the signs."""
    y = _labels(n)
    first = np.where(np.arange(len(y)) % 4 < 2, 1, -1)
    return _jittered(np.column_stack([first, first * y]), noise, seed), y


def _labels(n: int) -> Array:
    """They alternate, so that any run of rows is balanced."""
    return 2 * (np.arange(as_count(n, "n", at_least=2)) % 2) - 1


def _on_arc(y: Array, length: float) -> Array:
    """Points of the unit circle, placed by the golden ratio so that any run of rows covers the whole arc."""
    angle = length * (np.arange(len(y)) // 2 * (np.sqrt(5) - 1) / 2 % 1)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _jittered(points: Array, noise: float, seed: int) -> Array:
    generator = np.random.default_rng(as_count(seed, "seed", at_least=0))
    return points + as_number(noise, "noise", at_least=0) * generator.standard_normal(points.shape)
