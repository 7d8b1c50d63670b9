"""What reading a data file takes and gives."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from svmqp._linalg.arrays import Array, Matrix
from svmqp._model import Model, Origin, Weights
from svmqp._preparation import Preparation


class ReadOptions(NamedTuple):
    """Those of `read_data`. With `prepare`, text and gaps are left in X for a `Preparation`."""

    label: str | int | None = None
    zero_based: bool | None = None
    n_features: int | None = None
    model: Model | None = None
    format: str | None = None
    ignore: Any = ()
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    prepare: bool = False

    @property
    def origin(self) -> Origin:
        return (self.model and self.model._origin) or Origin()

    @property
    def preparation(self) -> Preparation | None:
        return self.model._preparation if self.model else None

    @property
    def known_names(self) -> set[str]:
        """The column names that the caller expects."""
        trained = (self.model and self.model.feature_names) or ()
        return _texts([self.label, *self.ignore, *trained, self.origin.label_name])

    @property
    def classes(self) -> set[Any]:
        return set() if self.model is None or self.model.classes is None else set(self.model.classes.tolist())

    @property
    def known_texts(self) -> set[str]:
        """The model's classes and categories, which stay text even if they look like something else."""
        columns = self.preparation.columns if self.preparation else ()
        return _texts(chain(self.classes, *(column for column in columns if isinstance(column, tuple)))) - {
            ""
        }


def _texts(values: Iterable[Any]) -> set[str]:
    return {value for value in values if isinstance(value, str)}


class DataFile(NamedTuple):
    X: Matrix  # CSR from LIBSVM text; from CSV a DataFrame, or an array if there is no header
    y: Any  # an array, or None if a file read for a model has no labels
    lines: Array  # the line of each row, for messages
    origin: Origin  # index base and label column; belongs in `Model._origin` after training
    largest_index: int  # as written, or a table's feature count; svm-train's default gamma is 1 over it
    is_precomputed: bool = False


def width_in_use(model: Model) -> int:
    """How many features a model of LIBSVM or LIBLINEAR reads. Its training file may have had more."""
    terms = model._terms
    return len(terms.w) if isinstance(terms, Weights) else terms.centres.shape[-1]


def whole_if_possible(labels: Array) -> Array:
    """Integers where every label is one, so that predictions read 1 and not 1.0."""
    is_whole = labels == np.rint(labels).clip(-(2**53), 2**53)
    return labels.astype(np.int64) if is_whole.all() else labels
