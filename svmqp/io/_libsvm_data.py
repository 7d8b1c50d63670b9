"""LIBSVM data files: the index base, the width, precomputed kernels, and fitting a test file to a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import Expansion, Model, Origin
from svmqp.errors import _cure
from svmqp.io._files import Fault
from svmqp.io._libsvm_text import ParsedRows, parse_rows
from svmqp.io._record import DataFile, ReadOptions, whole_if_possible, width_in_use


def read_libsvm(text: bytes, options: ReadOptions) -> DataFile:
    if options.label is not None or options.ignore or options.decimal == ",":
        raise Fault("label, ignore and decimal are for tables, but this is LIBSVM text.")
    model = options.model
    rows = parse_rows(text)
    if not rows.lines.size:
        raise Fault("there are no rows of data.")
    y = _labels(rows, model)
    largest = int(rows.indices.max(initial=0))
    is_declared = options.format == "precomputed"
    may_be_kernel = is_declared or {options.format, options.zero_based, options.n_features} == {None}
    serials = _training_serials(rows, largest) if may_be_kernel and not model else options.origin.serials
    precomputed = model.kernel._is_precomputed if model else is_declared or bool(serials)
    if precomputed:
        X = _kernel_matrix(rows, largest, serials, model)
        origin = Origin(serials=serials)
    else:
        base = _index_base(rows, largest, options)
        X = _feature_matrix(rows, base, options.n_features, model)
        origin = Origin(index_base=base)
    X._origin = origin
    return DataFile(X, y, rows.lines, origin, largest, is_precomputed=precomputed)


def _labels(rows: ParsedRows, model: Model | None) -> Array | None:
    is_missing = np.isnan(rows.labels)
    if not is_missing.any():
        return whole_if_possible(rows.labels)
    if not (model and is_missing.all()):
        raise Fault("the row has no label before its index:value pairs.", rows.lines[is_missing.argmax()])
    for line in rows.lines[:-1][np.diff(rows.lines) > 1] + 1:
        raise Fault(
            "in a file without labels, an empty line may be a row of zeros. Remove it, or write 1:0.", line
        )
    return None


def _index_base(rows: ParsedRows, largest: int, options: ReadOptions) -> int:
    model = options.model
    base = options.origin.index_base
    is_zero = rows.indices == 0
    if model and not model.n_features:
        if options.zero_based == base:
            raise Fault(
                f"a model of LIBSVM or LIBLINEAR takes indices as written. Leave out {_cure('zero_based')}."
            )
        if base:  # index 0 is then one more feature that training never set, so any unused index will do
            rows.indices[is_zero] = max(largest, width_in_use(model)) + 1
            return base
    if options.zero_based is not None:
        base = int(not options.zero_based)
    elif base is None:
        base = int(not is_zero.any())
        if base and model and largest < (model.n_features or 0):
            raise Fault(
                "the indices may start at 0 or at 1, and the model does not know which. Pass "
                f"{_cure('zero_based', 'zero_based=True')} or {_cure('one_based', 'zero_based=False')}."
            )
    if base and is_zero.any():
        raise Fault(
            "the row has index 0, but indices start at 1. If they start at 0, pass "
            f"{_cure('zero_based', 'zero_based=True')}.",
            rows.line_of(is_zero.argmax()),
        )
    return base


def _feature_matrix(rows: ParsedRows, base: int, n_features: int | None, model: Model | None) -> Matrix:
    width = rows.width(base)
    if n_features and width > n_features:
        entry = np.argmax(rows.indices - base >= n_features)
        fault = f"index {rows.indices[entry]} lies beyond n_features={n_features}. The file needs {width}."
        raise Fault(fault, rows.line_of(entry))
    wanted = (model and model.n_features) or n_features or width
    X = rows.matrix(base, max(width, wanted))
    X.sort_indices()
    if width > wanted and model and isinstance(model._terms, Expansion) and not model._scaling:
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
    K = rows.matrix(0, largest + 1)[:, 1:]
    least = max(largest, 1)
    for line in rows.lines[np.diff(K.indptr) < least]:
        raise Fault(f"a precomputed kernel's row needs every index from 1 to {least}, zeros too.", line)
    needed = max(serials) if serials else (model and model.n_features) or largest
    if needed > largest or (needed < largest and not serials):
        raise Fault(f"rows have {largest} kernel values, but the model needs {needed}.")
    return type(K)(dense(K)[:, np.array(serials) - 1]) if serials else K
