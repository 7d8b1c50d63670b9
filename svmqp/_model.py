"""What predicts: plain arrays and a kernel, with no solver and no training problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from svmqp._gram.expansion import expand
from svmqp._inputs import check_columns
from svmqp._linalg.arrays import EPS, Array, Matrix, dense, row_blocks, take_columns
from svmqp._preparation import Preparation
from svmqp._probability import LEAST, Calibration, coupled, log_odds, normalised, of_density
from svmqp._process import check_fits
from svmqp._stored import Stored
from svmqp.errors import InputError, _cure
from svmqp.kernels import Kernel

# Two forms of f are the same within this share of a score (at least the margin), or of a regression's range.
FAITHFUL = 1e-6
_PROBES = 64  # rows on which two forms of f are compared: cancellation shows on nearly every one
_BLOCK_SCORES = 1 << 21


@dataclass(frozen=True, eq=False)
class Weights(Stored, kind="Weights"):
    """Scores φ(x) @ w, one column of w for each. With `columns`, w covers only those features."""

    w: Array
    columns: Array | None = None

    def scores(self, kernel: Kernel, X: Matrix) -> Array:
        if self.columns is not None:
            return take_columns(widened(X, int(self.columns.max(initial=0)) + 1), self.columns) @ self.w
        if not kernel._enlarges(X):
            return kernel._checked_features(X) @ self.w
        scores = np.empty((X.shape[0], self.w.shape[1]))
        for rows in row_blocks(X.shape[0], len(self.w), 1 << 24):
            scores[rows] = kernel._checked_features(X[rows]) @ self.w
        return scores


@dataclass(frozen=True, eq=False)
class Expansion(Stored, kind="Expansion"):
    """Scores K(x, centres) @ coefficients, one column of coefficients (dense or CSR) for each.

    For a precomputed kernel the centres are indices of training rows.
    """

    centres: Matrix
    coefficients: Matrix

    def scores(self, kernel: Kernel, X: Matrix) -> Array:
        centres = self.centres
        if kernel._is_precomputed:
            if X.shape[1] <= centres.max(initial=-1):
                raise InputError(
                    f"The model uses training row {centres.max()}, but the precomputed kernel has only "
                    f"{X.shape[1]} columns. Pass kernel(X_test, X_train)."
                )
        elif X.ndim == centres.ndim == 2:
            X, centres = widened(X, centres.shape[1]), widened(centres, X.shape[1])
        return expand(kernel, X, centres, self.coefficients)


@dataclass(frozen=True, eq=False)
class Scaling(Stored, kind="Scaling"):
    """x ↦ (x − shift) · factor, before the kernel. Without a shift sparse rows stay sparse.

    With `columns`, the arrays cover those features and the rest, which training never set, become 0.
    """

    factor: Array
    shift: Array | None = None
    columns: Array | None = None

    def __call__(self, X: Matrix) -> Matrix:
        if self.shift is not None:
            return (dense(X) - self.shift) * self.factor
        X = sp.csr_array(X, copy=True)
        X.data *= self.factors_of(X.indices)
        return X

    def factors_of(self, features: Array) -> Array:
        if self.columns is None:
            return self.factor[features]
        place = np.searchsorted(self.columns, features)
        return np.append(self.factor, 0)[place] * (np.append(self.columns, -1)[place] == features)


@dataclass(frozen=True)
class Proof(Stored, kind="Proof"):
    """What a model remembers of the certificate of one of its problems."""

    primal: float
    dual: float
    gap: float
    ok: bool
    basis: str


@dataclass(frozen=True)
class Origin(Stored, kind="Origin"):
    """How the training file was laid out, so that a test file is read in the same way.

    `io.read_data` leaves it on a sparse X or a DataFrame, as `X._origin`.
    """

    index_base: int | None = None  # LIBSVM text: the index of column 0
    label_name: str | None = None  # CSV with a header
    label_position: int | None = None  # CSV: how many features stand before the label
    serials: tuple[int, ...] | None = None  # precomputed kernel: the file's number for each training row
    ignored: int = 0  # a table: how many columns the user left out


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Stored, kind="Model"):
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
    _breaks_ties: bool = False  # a tied vote goes by the pairs' scores, and not by the order of the classes
    _is_logistic: bool = False
    _scaling: Scaling | None = None
    _proofs: tuple[Proof, ...] = ()
    _expansion: Expansion | None = None  # the same function as Weights in `_terms`, kept only for export
    _origin: Origin | None = None
    _label_order: Array | None = None  # positions in `classes`, as a LIBSVM or LIBLINEAR file lists them
    _family: str | None = None  # the ν builder that it came from, which LIBSVM's files name
    _calibration: Calibration | None = None
    _preparation: Preparation | None = None  # with it, n_features and feature_names describe the raw table

    def decision_function(self, X: Any) -> Array:
        """f(x) for each row: one value, or with more than two classes one for each class or pair."""
        scores = self._in_blocks(X, lambda scores: scores)
        return scores[:, 0] if self._scheme == "single" else scores

    def predict(self, X: Any) -> Array:
        """The user's labels, or for regression f(x).

        A tied vote goes to the earliest class, or with `break_ties` to the most confident.
        """
        if self.classes is None:
            return self.decision_function(X)
        return self.classes[self._in_blocks(X, self._winners)]

    def predict_proba(self, X: Any) -> Array:
        """One column for each class, from a logistic model or one that was trained with probabilities."""
        if self.classes is None:
            raise InputError("A regression model has no classes, and so no probabilities. Use predict.")
        if not self._is_logistic and self._calibration is None:
            raise InputError(
                "This model was trained without probabilities. "
                + _cure("probabilities", "Train with estimators.SVC(probability=True), or losses.Logistic().")
            )
        return self._in_blocks(X, self._probabilities)

    def _scores(self, rows: Matrix) -> Array:
        """Of checked and scaled rows: a column for each problem."""
        return self._terms.scores(self.kernel, rows) + self._intercepts

    def _times(self, factor: float) -> Model:
        """The model of factor · f."""

        def scaled(part: Any) -> Any:
            if isinstance(part, Weights):
                return replace(part, w=factor * part.w)
            return part and replace(part, coefficients=factor * part.coefficients)

        terms, expansion = scaled(self._terms), scaled(self._expansion)
        return replace(self, _terms=terms, _expansion=expansion, _intercepts=factor * self._intercepts)

    def __repr__(self) -> str:
        task = "regression" if self.classes is None else f"{len(self.classes)} classes"
        return f"<Model: {task}, {self.kernel!r}>"

    @property
    def _order(self) -> Array:
        """The order that settles ties: a score of 0 goes to the later class, a vote to the earlier."""
        if self._label_order is not None:
            return self._label_order
        return np.array([1, 0]) if self._scheme == "single" else np.arange(np.size(self.classes))  # type: ignore[arg-type]

    def _winners(self, scores: Array) -> Array:
        order = self._order
        if self._method == "class_sigmoid":
            return self._probabilities(scores).argmax(axis=1)
        if self._scheme == "single":
            return np.where(scores[:, 0] == 0, order[1], scores[:, 0] > 0)
        if self._scheme == "ovo":
            scores = self._by_class(scores) if self._breaks_ties else _votes(scores, order)
        return order[scores[:, order].argmax(axis=1)]

    def _by_class(self, scores: Array) -> Array:
        """Pairs' scores become each class's votes, plus a confidence too small to outweigh a vote."""
        if self._scheme != "ovo":
            return scores
        count = len(self._order)
        confidence = (pair_sides(count) @ scores.T).T
        return _votes(scores, np.arange(count)) + confidence / (3 * (np.abs(confidence) + 1))

    @property
    def _method(self) -> str | None:
        return self._calibration.method if self._calibration else None

    def _probabilities(self, scores: Array) -> Array:
        if self._method == "class_sigmoid":
            scores = self._by_class(scores)
        if self._calibration:
            if self._method == "density":
                return of_density(scores, self._calibration.parameters)
            scores = log_odds(scores, self._calibration.parameters)
        if self._scheme == "ovo" and self._method != "class_sigmoid":
            return coupled(scores, self._order) if scores.shape[1] else np.ones((len(scores), 1))
        is_clipped = self._method == "sigmoid" and self._scheme == "single"
        return normalised(scores).clip(LEAST, 1 - LEAST) if is_clipped else normalised(scores)

    def _in_blocks(self, X: Any, summary: Callable[[Array], Array]) -> Array:
        """`summary` of each row's scores, of which many classes have too many to hold for all rows."""
        X = self._checked(X)
        count, scores = X.shape[0], len(self._intercepts)
        if count * scores <= _BLOCK_SCORES:
            return summary(self._scores(X))
        first = summary(self._scores(X[:1]))
        subject = f"{first.size:,} scores for each of {count:,} rows"
        check_fits(first.nbytes * count, subject, "Pass fewer rows at a time, or use predict.")
        result = first.repeat(count, axis=0)
        for rows in row_blocks(count, scores, _BLOCK_SCORES):
            result[rows] = summary(self._scores(X[rows]))
        return result

    def _drift(self, other: Expansion, X: Matrix) -> float:
        """How far `other` is from this model's f on some of these scaled rows, to compare with FAITHFUL."""
        if not X.shape[0]:
            return 0.0
        rows = X[:: -(-X.shape[0] // _PROBES)]
        scores = self._scores(rows)
        try:
            errors = np.abs(other.scores(self.kernel, rows) + self._intercepts - scores)
        except InputError:  # the kernel overflows where its features do not
            return np.inf
        if self.classes is not None:
            return float((errors / np.maximum(np.abs(scores), 1.0)).max())
        rounding = 64 * EPS * np.abs(scores).max()
        return float(errors.max() / (max(np.ptp(scores), rounding / FAITHFUL) or 1.0))

    def _checked(self, X: Any) -> Matrix:
        width = self.n_features
        if self._preparation:
            X, width = self._preparation(X, self.feature_names), None
        check_columns(X, self.feature_names)
        rows = self.kernel._rows(X, "X", copy=False, empty=True)
        # The reader marks a test file whose further features were all 0 in training, and so have a meaning.
        if width and rows.shape[1:] != (width,) and getattr(X, "_wider_than", None) != width:
            if self.kernel._is_precomputed:
                raise InputError(
                    f"A precomputed kernel must be n_test × n_train ({rows.shape[0]} × {width}) to "
                    f"predict, but it is {rows.shape[0]} × {rows.shape[1]}. Pass kernel(X_test, X_train)."
                )
            raise InputError(
                f"X has {rows.shape[1] if rows.ndim == 2 else 'no numeric'} columns, but the model was "
                f"trained on {width}. Pass the same features in the same order."
            )
        return self._scaling(rows) if self._scaling else rows


def class_scores(model: Model, X: Any) -> Array:
    """Scores with one column a class, or one score for two classes."""
    scores = model._in_blocks(X, model._by_class) if model._scheme == "ovo" else model.decision_function(X)
    return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores


def widened(X: Matrix, width: int) -> Matrix:
    """X with columns of zeros added, if it has fewer than `width`."""
    if X.shape[1] >= width:
        return X
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


@lru_cache(maxsize=4)
def pair_sides(count: int) -> Matrix:
    """A row for each class: +1 for the pairs in which it is first, and −1 for those in which it is second."""
    first, second = np.triu_indices(count, 1)
    identity = sp.eye_array(count, format="csr")
    return (identity[first] - identity[second]).T.tocsr()


def _votes(pair_scores: Array, order: Array) -> Array:
    """How many of its pairs each class wins. A score of 0 goes to the class that is later in `order`."""
    sides, signs = pair_sides(len(order)), np.sign(pair_scores)
    if not signs.all():
        signs = np.where(signs, signs, np.sign(order.argsort() @ sides))
    return ((sides @ signs.T).T + (len(order) - 1)) / 2
