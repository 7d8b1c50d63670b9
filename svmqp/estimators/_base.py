"""What all the estimators share: scikit-learn's parameters and validation, translated to svmqp's."""

from __future__ import annotations

from collections.abc import Collection
from copy import deepcopy
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config, svm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from svmqp import _inputs
from svmqp._linalg.arrays import Array, Matrix
from svmqp._model import FAITHFUL
from svmqp._process import own_warnings
from svmqp._solving.options import Options, checked_options
from svmqp._stored import Stored
from svmqp._training.fit import Fit
from svmqp.errors import InputError

NO_Y = "no_validation"
CANNOT_COPY = "scikit-learn cannot hold {}. Keep this estimator, or save it with svmqp.io.save."
_OURS = ("certificates_", "model_")


class BaseSVM(Stored, BaseEstimator):
    _names: tuple[str, ...] | None  # of the columns, from any library's table
    _takes_objects: Any = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def predict(self, X: Any) -> Array:
        """The class of each row, or for regression f(x)."""
        X = self._rows(X)
        predictions = self.model_.predict(X)
        return predictions.astype(self.classes_.dtype) if hasattr(self, "classes_") else predictions

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep the arguments of `__init__` untouched, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def _choice(self, name: str, choices: Collection[str]) -> Any:
        _inputs.check_choice(value := getattr(self, name), name, tuple(choices))
        return value

    def _flag(self, name: str) -> bool:
        value = getattr(self, name)
        return _inputs.as_flag(
            bool(value) if isinstance(value, Integral) and value in (0, 1) else value, name
        )

    def _options(self) -> Options:
        cache_mb = getattr(self, "cache_size", None)
        return checked_options(self.tol, cache_mb=cache_mb, progress=bool(self.verbose), first="native")

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array]:
        """X, y and the weights. Without targets, y is all 1."""
        self._names = _inputs.column_names(X)
        if y is NO_Y:
            X = self._validated(X, y, reset=True)
            y = np.ones(X.shape[0] if hasattr(X, "shape") else len(X))
        else:
            _inputs.refuse_masked(y, "y")
            X, y = self._validated(X, y, reset=True)
        if isinstance(self, ClassifierMixin) and not _are_plainly_classes(y):
            check_classification_targets(y)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        if sample_weight is not None:
            _inputs.refuse_masked(sample_weight, "sample_weight")
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        return X, y, _inputs.as_weights(sample_weight, len(y))

    def _rows(self, X: Any) -> Any:
        """Rows to predict."""
        check_is_fitted(self, "certificates_")
        rows = self._validated(X, NO_Y, reset=False)
        _inputs.check_columns(X, self._names)
        return rows

    def _validated(self, X: Any, y: Any, *, reset: bool) -> Any:
        _inputs.refuse_masked(X, "X")
        if self._takes_objects:
            if hasattr(X, "columns") or _inputs.as_objects(X).ndim == 2:
                validate_data(self, X, y, reset=reset, skip_check_array=True)
            return X if y is NO_Y else (X, column_or_1d(y, warn=True))
        if self._needs_no_conversion(X, y, reset):
            self.n_features_in_: int = X.shape[1]
            return X if y is NO_Y else (X, y)
        sparse = "csr" if self.__sklearn_tags__().input_tags.sparse else False
        return validate_data(self, X, y, reset=reset, accept_sparse=sparse, dtype=np.float64)

    def _needs_no_conversion(self, X: Any, y: Any, reset: bool) -> bool:
        """Whether `validate_data`, which takes a third of a small fit's time, would only note the width."""
        is_csr = sp.issparse(X) and X.format == "csr" and X.ndim == 2 and not reset
        is_clean = _is_clean(X.data, 1) if is_csr else _is_clean(X, 2)
        if not (is_clean and X.dtype == np.float64) or hasattr(self, "feature_names_in_"):
            return False
        fits = reset or X.shape[1] == getattr(self, "n_features_in_", None)
        return fits and (y is NO_Y or (_is_clean(y, 1) and len(y) == len(X)))

    def _class_weight(self, y: Array) -> Any:
        weights = self.class_weight
        if isinstance(weights, dict) and set(weights) > (labels := set(np.unique(y).tolist())):
            return {label: weights[label] for label in labels}  # a fold may lack a class
        return weights

    def _keep_classes(self, y: Array, weights: Array, trained: Any) -> Array:
        """Set `classes_` to those that were trained, in y's own type. Returns their weights."""
        classes, codes = _inputs.as_labels(y, len(y))
        kept = slice(None) if len(classes) == len(trained) else np.isin(classes, trained)
        self.classes_ = np.unique(y)[kept]
        return _inputs.class_factors(self._class_weight(y), classes, codes, weights)[kept]

    def _namesake(self, parameters: dict[str, Any], fitted: dict[str, Any], probes: Matrix) -> Any:
        """scikit-learn's class of this name, with our fitted attributes, checked on these rows."""
        twin = getattr(svm, self._stored_as.removeprefix("estimators."))()
        given = self.get_params(deep=False) | parameters
        twin.set_params(**{name: given[name] for name in twin.get_params() if name in given})
        own = {name: value for name, value in vars(self).items() if name.endswith("_") and name not in _OURS}
        vars(twin).update(deepcopy(own | fitted))
        with own_warnings("ignore"):  # that the probes have no column names
            ours, theirs = (getattr(each, "decision_function", each.predict)(probes) for each in (self, twin))
        if not np.allclose(theirs, ours, 0, FAITHFUL * max(np.abs(ours).max(), 1.0)):
            raise InputError(CANNOT_COPY.format("this model, as its copy gives other scores"))
        return twin

    def _keep_certificates(self, fits: list[Fit]) -> None:
        self.certificates_ = [fit.certificate for fit in fits]
        self.n_iter_: Any = max(fit.attempts for fit in fits)
        self.fit_status_ = int(not all(fit.certificate.ok for fit in fits))


def _are_plainly_classes(y: Array) -> Any:
    """A few whole numbers, which spares a small fit scikit-learn's slow check."""
    return y.dtype.kind in "biuf" and 2 * len(values := np.unique(y)) <= len(y) and not (values % 1).any()


def _is_clean(values: Any, dimensions: int) -> Any:
    is_plain = type(values) is np.ndarray and values.ndim == dimensions and values.dtype.kind in "biuf"
    return is_plain and values.size > 0 and np.isfinite(values).all()


def as_sparse(matrix: Any) -> Matrix:
    """In the sparse type that scikit-learn is set to give."""
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)
