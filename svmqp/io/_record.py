"""What reading a data file takes and gives."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svmqp._linalg.arrays import Array, Matrix
from svmqp._model import Model, Origin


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
    def known_names(self) -> set[str]:
        """The column names that the caller expects."""
        model = self.model
        trained = [*(model.feature_names or ()), model._origin and model._origin.label_name] if model else []
        return {name for name in (self.label, *self.ignore, *trained) if isinstance(name, str)}


class DataFile(NamedTuple):
    X: Matrix  # CSR from LIBSVM text; from CSV a DataFrame, or an array if there is no header
    y: Array | None  # None if a file read for a model has no labels
    lines: Array  # the line of each row, for messages
    origin: Origin  # index base and label column; belongs in `Model._origin` after training
    largest_index: int  # as written, or a table's feature count; svm-train's default gamma is 1 over it
    feature_names: tuple[str, ...] | None = None
    is_precomputed: bool = False


def whole_if_possible(labels: Array) -> Array:
    """Integers where every label is one, so that predictions read 1 and not 1.0."""
    is_whole = (labels == np.rint(labels)) & (np.abs(labels) <= 2**53)
    return labels.astype(np.int64) if is_whole.all() else labels
