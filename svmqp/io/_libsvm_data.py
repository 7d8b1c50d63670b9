"""LIBSVM data files: the index base, the width, precomputed kernels, and fitting a test file to a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import Expansion, Model, Origin
from svmqp.errors import _cure
from svmqp.io._files import Fault, blocks_of
from svmqp.io._libsvm_text import ParsedRows, parse_rows
from svmqp.io._record import DataFile, ReadOptions, whole_if_possible


def read_libsvm(text: bytes, options: ReadOptions) -> DataFile:
    if options.label is not None or options.ignore or options.decimal == ",":
        raise Fault("label, ignore and decimal are for tables, but this is LIBSVM text.")
    model, zero_based, n_features = options.model, options.zero_based, options.n_features
    rows = parse_rows(blocks_of(text))
    if not rows.lines.size:
        raise Fault("there are no rows of data.")
    y = _labels(rows, are_optional=model is not None)
    largest = int(rows.indices.max(initial=0))
    may_be_kernel = options.format == "precomputed" or (options.format, zero_based, n_features) == (None,) * 3
    serials = _training_serials(rows, largest) if may_be_kernel and model is None else None
    precomputed = model.kernel._is_precomputed if model else options.format == "precomputed" or bool(serials)
    if precomputed:
        X, origin = _kernel_matrix(rows, largest, serials, model), Origin(serials=serials)
    else:
        base = _index_base(rows, zero_based, model)
        X, origin = _feature_matrix(rows, base, n_features, model), Origin(index_base=base)
    X._origin = origin
    return DataFile(X, y, rows.lines, origin, largest, is_precomputed=precomputed)


def _labels(rows: ParsedRows, *, are_optional: bool) -> Array | None:
    is_missing = np.isnan(rows.labels)
    if not is_missing.any():
        return whole_if_possible(rows.labels)
    if not (are_optional and is_missing.all()):
        raise Fault("the row has no label before its index:value pairs.", rows.lines[np.argmax(is_missing)])
    if (before_gaps := rows.lines[:-1][np.diff(rows.lines) > 1]).size:
        doubt = "in a file without labels, an empty line may be a row of zeros. Remove it, or write 1:0."
        raise Fault(doubt, before_gaps[0] + 1)
    return None


def _index_base(rows: ParsedRows, zero_based: bool | None, model: Model | None) -> int:
    has_zero, trained = rows.indices.min(initial=1) == 0, model and model._origin and model._origin.index_base
    if zero_based is None and trained is None:
        return int(not has_zero)
    base = trained if zero_based is None else not zero_based
    if base and has_zero:
        source = "the model's indices start at 1" if zero_based is None else "zero_based is False"
        cure = "If this file counts from 0, pass " + _cure("zero_based", "zero_based=True") + "."
        raise Fault(f"the row has index 0, but {source}. " + cure, rows.line_of(np.argmin(rows.indices)))
    return int(bool(base))


def _feature_matrix(rows: ParsedRows, base: int, n_features: int | None, model: Model | None) -> Matrix:
    width = max(int(rows.indices.max(initial=0)) + 1 - base, 1)
    if n_features is not None and width > n_features:
        entry = np.argmax(rows.indices - base >= n_features)
        fault = f"index {rows.indices[entry]} lies beyond n_features={n_features}. The file needs {width}."
        raise Fault(fault, rows.line_of(entry))
    wanted = (model and model.n_features) or n_features or width
    X = rows.matrix(base, max(width, wanted))
    if width > wanted and model and isinstance(model._terms, Expansion) and model._scaling is None:
        # The further features were 0 in training. They add to distances, as they do in LIBSVM.
        X._wider_than = wanted
    elif width > wanted:  # their weights are 0; and like svm-scale, a scaling has no range for them
        X = X[:, :wanted]
    return X


def _training_serials(rows: ParsedRows, largest: int) -> tuple[int, ...] | None:
    """The values at index 0, if they number the rows of a symmetric matrix that is written in full."""
    if len(rows.counts) < 2 or (rows.counts != largest + 1).any():
        return None
    table = rows.values.reshape(len(rows.counts), largest + 1)
    if len(np.intersect1d(table[:, 0], np.arange(1, largest + 1))) < len(table):
        return None
    serials = table[:, 0].astype(int)
    gram = table[:, serials] / 2  # halved, so that differences cannot overflow
    return tuple(serials.tolist()) if np.abs(gram - gram.T).max() <= 1e-4 * np.abs(gram).max() else None


def _kernel_matrix(rows: ParsedRows, largest: int, serials: Any, model: Model | None) -> Matrix:
    K, least = rows.matrix(0, largest + 1)[:, 1:], max(largest, 1)
    if (short := rows.lines[np.diff(K.indptr) < least]).size:
        raise Fault(f"a precomputed kernel's row needs every index from 1 to {least}, zeros too.", short[0])
    serials = model._origin.serials if model and model._origin else serials
    needed = max(serials) if serials else (model and model.n_features) or largest
    if needed > largest or (needed < largest and not serials):
        raise Fault(f"rows have {largest} kernel values, but the model needs {needed}.")
    return type(K)(dense(K)[:, np.array(serials) - 1]) if serials else K
