"""One model of each kind, built by hand, with rows to predict and scores from the textbook formula."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp import kernels
from svmqp._model import Expansion, Model, Origin, Proof, Scaling, Weights

WIDE = 2_000_000_000


class Example(NamedTuple):
    model: Model
    rows: object
    scores: np.ndarray


def examples(seed=0):
    rng = np.random.default_rng(seed)
    X, centres = rng.normal(size=(12, 3)), rng.normal(size=(5, 3))
    c, w, b = rng.normal(size=(5, 1)), rng.normal(size=(3, 1)), rng.normal(size=1) / 4
    c3, w3, b3 = rng.normal(size=(5, 3)), rng.normal(size=(3, 3)), rng.normal(size=3) / 4
    shift, factor = rng.normal(size=3), rng.uniform(0.5, 2, 3)
    products, differences = X @ centres.T, X[:, None] - centres
    rbf = np.exp(-0.3 * (differences**2).sum(axis=2))
    laplacian = np.exp(-0.2 * np.abs(differences).sum(axis=2))
    scaled_rbf = np.exp(-0.3 * ((((X - shift) * factor)[:, None] - centres) ** 2).sum(axis=2))
    square = kernels.Polynomial(2, gamma=0.5)
    columns = np.array([0, 70_000, WIDE - 1])

    def wide(A):
        return sp.csr_array((A.ravel(), np.tile(columns, len(A)), np.arange(len(A) + 1) * 3), (len(A), WIDE))

    def example(kernel, terms, scores, rows=X, classes=(-1, 1), **fields):
        is_single = scores.shape[1] == 1
        model = Model(
            kernel=kernel,
            classes=None if classes is None else np.array(classes),
            n_features=rows.shape[1],
            _terms=terms,
            _intercepts=b if is_single else b3,
            **fields,
        )
        return Example(model, rows, (scores + b)[:, 0] if is_single else scores + b3)

    linear, gaussian, sum_of_c = kernels.Linear(), kernels.RBF(0.3), Expansion(centres, c)
    return {
        "linear": example(linear, Weights(w), X @ w, _proofs=(Proof(1.5, -np.inf, np.inf, False, "solver"),)),
        "linear-expansion": example(2 * linear, sum_of_c, 2 * products @ c, classes=(3, 7)),
        "logistic": example(linear, Weights(w), X @ w, classes=(0, 1), _is_logistic=True),
        "linear-regression": example(linear, Weights(w), X @ w, classes=None),
        "linear-scaled": example(
            linear, Weights(w), (X - shift) * factor @ w, _scaling=Scaling(factor, shift)
        ),
        "linear-factors": example(linear, Weights(w), X * factor @ w, _scaling=Scaling(factor)),
        "rbf": example(gaussian, sum_of_c, rbf @ c),
        "rbf-multiple": example(3 * gaussian, sum_of_c, 3 * rbf @ c),
        "rbf-regression": example(gaussian, sum_of_c, rbf @ c, classes=None),
        "rbf-scaled": example(gaussian, sum_of_c, scaled_rbf @ c, _scaling=Scaling(factor, shift)),
        "sigmoid": example(kernels.Sigmoid(0.4, coef0=-0.1), sum_of_c, np.tanh(0.4 * products - 0.1) @ c),
        "polynomial": example(
            square,
            Weights(square.features(centres).T @ c),
            (0.5 * products + 1) ** 2 @ c,
            _expansion=sum_of_c,
        ),
        "combined": example(
            gaussian * linear + 2 * kernels.Laplacian(0.2), sum_of_c, (rbf * products + 2 * laplacian) @ c
        ),
        "precomputed": example(
            kernels.Precomputed(),
            Expansion(np.array([0, 2, 4]), c[::2].copy()),
            rbf[:, ::2] @ c[::2],
            rows=rbf,
        ),
        "text-labels": example(
            linear,
            Weights(w),
            X @ w,
            classes=("bénin", "malin"),
            feature_names=("a", "größe", "c"),
            _origin=Origin(label_name="kind", label_position=0),
        ),
        "wide-linear": example(
            linear,
            Weights(w, columns),
            X * factor @ w,
            rows=wide(X),
            _scaling=Scaling(factor, columns=columns),
        ),
        "wide-rbf": example(gaussian, Expansion(wide(centres), c), rbf @ c, rows=wide(X)),
        "one-against-one": example(
            gaussian, Expansion(centres, sp.csr_array(c3)), rbf @ c3, classes=(2, 5, 9), _scheme="ovo"
        ),
        "linear-one-against-one": example(linear, Weights(w3), X @ w3, classes=(2, 5, 9), _scheme="ovo"),
        "one-against-rest": example(linear, Weights(w3), X @ w3, classes=(2, 5, 9), _scheme="ovr"),
    }
