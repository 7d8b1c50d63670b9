"""What predicts: plain arrays and a kernel, with no solver and no training problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array, Matrix, dense, row_blocks, take_columns
from svmqp._inputs import check_columns
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.kernels._expansion import expand


@dataclass(frozen=True, eq=False)
class Weights:
    """Scores φ(x) @ w, one column of w for each. With `columns`, w covers those features and the rest is 0."""

    w: Array
    columns: Array | None = None

    def scores(self, kernel: Kernel, X: Matrix) -> Array:
        if self.columns is not None:
            return take_columns(X, self.columns) @ self.w
        if len(self.w) == X.shape[1]:
            return kernel._checked_features(X) @ self.w
        scores = np.empty((X.shape[0], self.w.shape[1]))
        for rows in row_blocks(X.shape[0], len(self.w), 1 << 24):
            scores[rows] = kernel._checked_features(X[rows]) @ self.w
        return scores


@dataclass(frozen=True, eq=False)
class Expansion:
    """Scores K(x, centres) @ coefficients, one column of coefficients (dense or CSR) for each.

    For a precomputed kernel the centres are indices of training rows.
    """

    centres: Matrix
    coefficients: Matrix

    def scores(self, kernel: Kernel, X: Matrix) -> Array:
        return expand(kernel, X, self.centres, self.coefficients)


@dataclass(frozen=True, eq=False)
class Scaling:
    """x ↦ (x − shift) · factor, before the kernel. Without a shift sparse rows stay sparse.

    With `columns`, the arrays cover those features and the rest are left as they are.
    """

    factor: Array
    shift: Array | None = None
    columns: Array | None = None

    def __call__(self, X: Matrix) -> Matrix:
        if self.shift is not None:
            return (dense(X) - self.shift) * self.factor
        X = sp.csr_array(X, copy=True)
        if self.columns is None:
            X.data *= self.factor[X.indices]
        else:
            place = np.searchsorted(self.columns, X.indices)
            known = np.append(self.columns, -1)[place] == X.indices
            X.data[known] *= self.factor[place[known]]
        return X


@dataclass(frozen=True)
class Proof:
    """What a model remembers of the certificate of one of its problems."""

    primal: float
    dual: float
    gap: float
    ok: bool
    basis: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A trained predictor. Get one from `solution.model`, `select(...).model` or `io.load`.

    `classes` is None for regression. With two classes a positive score means `classes[1]`. With more there
    is a score for each class, or for each pair (0, 1), (0, 2), …, (1, 2), …, positive for its first class.
    """

    kernel: Kernel
    classes: Array | None
    n_features: int | None  # None where any width will do: a LIBSVM model file does not state one
    feature_names: tuple[str, ...] | None = None
    _terms: Weights | Expansion
    _intercepts: Array
    _scheme: Literal["single", "ovo", "ovr"] = "single"
    _is_logistic: bool = False
    _scaling: Scaling | None = None
    _proofs: tuple[Proof, ...] = ()

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row: one value, or with more than two classes one for each class or pair."""
        scores = self._terms.scores(self.kernel, self._checked(X)) + self._intercepts
        return scores[:, 0] if self._scheme == "single" else scores

    def predict(self, X: Any) -> Array:
        """The user's labels, or for regression f(x). A tied vote goes to the earliest class."""
        scores = self.decision_function(X)
        if self.classes is None:
            return scores
        if self._scheme == "single":
            return self.classes[(scores > 0).astype(int)]
        return self.classes[
            np.argmax(votes(scores, len(self.classes)) if self._scheme == "ovo" else scores, 1)
        ]

    def predict_proba(self, X: Any) -> Array:
        """One column of probabilities for each class, for a model trained with the logistic loss."""
        from scipy.special import expit, log_expit, softmax

        if not self._is_logistic or self._scheme == "ovo":
            raise InputError(
                "Only a logistic model, of two classes or one-against-rest, gives probabilities. Train with "
                "losses.Logistic(), or calibrate the scores with scikit-learn's CalibratedClassifierCV."
            )
        scores = self.decision_function(X)
        if self._scheme == "single":
            return np.column_stack([expit(-scores), expit(scores)])
        return softmax(log_expit(scores), axis=1)

    def __repr__(self) -> str:
        task = "regression" if self.classes is None else f"{len(self.classes)} classes"
        return f"<Model: {task}, {self.kernel!r}>"

    def _checked(self, X: Any) -> Matrix:
        check_columns(X, self.feature_names)
        rows = self.kernel._rows(X, "X", copy=False, empty=True)
        if self.n_features is not None and rows.shape[1:] != (self.n_features,):
            if self.kernel._is_precomputed:
                raise InputError(
                    f"A precomputed kernel must be n_test × n_train ({rows.shape[0]} × {self.n_features}) to "
                    f"predict, but it is {rows.shape[0]} × {rows.shape[1]}. Pass kernel(X_test, X_train)."
                )
            raise InputError(
                f"X has {rows.shape[1] if rows.ndim == 2 else 'no numeric'} columns, but the model was "
                f"trained on {self.n_features}. Pass the same features in the same order."
            )
        return rows if self._scaling is None else self._scaling(rows)


def votes(pair_scores: Array, class_count: int) -> Array:
    """How many of its pairs each class wins."""
    first, second = np.triu_indices(class_count, 1)
    winners = np.where(pair_scores > 0, first, second) + class_count * np.arange(len(pair_scores))[:, None]
    return np.bincount(winners.ravel(), minlength=len(pair_scores) * class_count).reshape(-1, class_count)
