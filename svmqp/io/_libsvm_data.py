"""LIBSVM data files: the index base, the width, precomputed kernels, and fitting a test file to a model."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import Expansion, Model, Origin
from svmqp.errors import _cure
from svmqp.io._files import Block, Fault
from svmqp.io._libsvm_text import ParsedRows, parse_rows
from svmqp.io._record import DataFile, Options, whole_if_possible


def read_libsvm(blocks: Iterable[Block], options: Options) -> DataFile:
    if options.label is not None or options.ignore or options.decimal == ",":
        raise Fault("label, ignore and decimal are for tables, but this is LIBSVM text.")
    model, zero_based, n_features = options.model, options.zero_based, options.n_features
    precomputed = None if options.format is None else options.format == "precomputed"
    rows = parse_rows(blocks)
    if not len(rows.lines):
        raise Fault("there are no rows of data.")
    y = _labels(rows, are_optional=model is not None)
    largest = int(rows.indices.max(initial=0))
    if model is not None:
        precomputed = model.kernel._is_precomputed
    elif precomputed is None and (zero_based is not None or n_features is not None):
        precomputed = False
    serials = None if precomputed is False or model is not None else _training_serials(rows, largest)
    precomputed = precomputed or serials is not None
    if precomputed:
        X, origin = _kernel_matrix(rows, largest, serials, model), Origin(serials=serials)
    else:
        base = _index_base(rows, zero_based, model)
        X, origin = _feature_matrix(rows, base, largest, n_features, model), Origin(index_base=base)
    X._origin = origin
    return DataFile(
        X=X, y=y, lines=rows.lines, origin=origin, is_precomputed=precomputed, largest_index=largest
    )


def _labels(rows: ParsedRows, *, are_optional: bool) -> Array | None:
    is_missing = np.isnan(rows.labels)
    if not is_missing.any():
        return whole_if_possible(rows.labels)
    if not (are_optional and is_missing.all()):
        raise Fault("the row has no label before its index:value pairs.", rows.lines[np.argmax(is_missing)])
    before_gaps = rows.lines[:-1][np.diff(rows.lines) > 1]
    if len(before_gaps):
        raise Fault(
            "in a file without labels, an empty line may be a row of zeros. Remove it, or write 1:0.",
            before_gaps[0] + 1,
        )
    return None


def _index_base(rows: ParsedRows, zero_based: bool | None, model: Model | None) -> int:
    has_zero = rows.indices.min(initial=1) == 0
    if zero_based is not None:
        base, source = int(not zero_based), "zero_based is False"
    elif model is not None and model._origin is not None and model._origin.index_base is not None:
        base, source = model._origin.index_base, "the model's indices start at 1"
    else:
        return int(not has_zero)
    if base == 1 and has_zero:
        raise Fault(
            f"the row has index 0, but {source}. If this file counts from 0, pass "
            + _cure("zero_based", "zero_based=True")
            + ".",
            rows.line_of(np.argmin(rows.indices)),
        )
    return base


def _feature_matrix(
    rows: ParsedRows, base: int, largest: int, n_features: int | None, model: Model | None
) -> Matrix:
    width = max(largest + 1 - base, 1)
    if n_features is not None and width > n_features:
        entry = np.argmax(rows.indices - base >= n_features)
        raise Fault(
            f"index {rows.indices[entry]} lies beyond n_features={n_features}. The file needs {width}.",
            rows.line_of(entry),
        )
    if model is None or model.n_features is None:
        return rows.matrix(base, n_features or width)
    if width <= model.n_features:
        return rows.matrix(base, model.n_features)
    if isinstance(model._terms, Expansion) and model._scaling is None:
        # The further features were 0 in training. They add to distances, as they do in LIBSVM.
        X = rows.matrix(base, width)
        X._wider_than = model.n_features
        return X
    # Their weights are 0; and like svm-scale, a scaling has no range for them.
    return _only(rows, rows.indices - base < model.n_features).matrix(base, model.n_features)


def _only(rows: ParsedRows, kept: Array) -> ParsedRows:
    owners = np.repeat(np.arange(len(rows.counts)), rows.counts)
    counts = np.bincount(owners[kept], minlength=len(rows.counts))
    return rows._replace(counts=counts, indices=rows.indices[kept], values=rows.values[kept])


def _training_serials(rows: ParsedRows, largest: int) -> tuple[int, ...] | None:
    """The values at index 0, if they number the rows of a symmetric matrix that is written in full."""
    if len(rows.counts) < 2 or (rows.counts != largest + 1).any():
        return None
    table = rows.values.reshape(len(rows.counts), largest + 1)
    if not np.isin(table[:, 0], np.arange(1, largest + 1)).all():
        return None
    serials = table[:, 0].astype(int)
    if len(np.unique(serials)) < len(serials):
        return None
    gram = table[:, serials] / 2  # halved, so that differences cannot overflow
    return tuple(serials.tolist()) if np.abs(gram - gram.T).max() <= 1e-4 * np.abs(gram).max() else None


def _kernel_matrix(
    rows: ParsedRows, largest: int, serials: tuple[int, ...] | None, model: Model | None
) -> Matrix:
    rows = _only(rows, rows.indices > 0)
    is_short = rows.counts < max(largest, 1)
    if is_short.any():
        raise Fault(
            f"a row of a precomputed kernel must give every index from 1 to {max(largest, 1)}, zeros too.",
            rows.lines[np.argmax(is_short)],
        )
    K = rows.matrix(1, largest)
    if model is not None and model._origin is not None:
        serials = model._origin.serials
    if serials is None:
        if model is not None and model.n_features not in (None, largest):
            raise Fault(f"rows have {largest} kernel values, but the model needs {model.n_features}.")
        return K
    if max(serials) > largest:
        raise Fault(f"rows have {largest} kernel values, but the model needs {max(serials)}.")
    return type(K)(dense(K)[:, np.array(serials) - 1])
