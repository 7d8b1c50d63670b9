"""Checks of feature matrices and numeric vectors."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix
from svmqp.errors import InputError


def column_names(X: Any) -> tuple[str, ...] | None:
    """A table's column names, if they are all text."""
    columns = getattr(X, "column_names", None)  # Arrow's `columns` are the values
    if not isinstance(columns, list):
        columns = getattr(X, "columns", None)
    if columns is None or not all(isinstance(name, str) for name in columns):
        return None
    return tuple(columns)


def as_matrix(X: Any, name: str = "X", *, copy: bool = True, empty: bool = False) -> Matrix:
    """X as a finite float64 matrix: C-ordered, or canonical CSR. `empty` allows it to have no rows."""
    raw = X if sp.issparse(X) else _as_array(X, name)
    if raw.ndim > 0 and raw.shape[0] == 0 and not (empty and raw.ndim == 2):
        raise InputError(f"{name} has no rows. Pass at least one row for each class.")
    if raw.ndim == 1 and isinstance(raw[0], str):
        raise InputError(
            f"{name} is one column of text. Encode it as a table of numbers, or compare the strings with "
            "kernels.Custom."
        )
    if raw.ndim != 2:
        raise InputError(
            f"{name} must be a table with one row for each sample, but its shape is {raw.shape}. Use "
            f"{name}.reshape(-1, 1) for a single feature, or {name}.reshape(1, -1) for a single sample."
        )
    if raw.shape[1] == 0:
        raise InputError(f"{name} has no columns. Pass at least one feature.")
    return _as_floats(raw, name, column_names(X), copy)


def as_objects(X: Any, name: str = "X") -> Matrix:
    """Rows for a custom kernel: a numeric matrix where X is one, and otherwise one object a row."""
    if sp.issparse(X):
        return as_matrix(X, name)
    if isinstance(X, str | bytes) or not hasattr(X, "__len__"):
        raise InputError(f"{name} must be a sequence with one object for each sample. Wrap one in a list.")
    refuse_masked(X, name)
    try:
        table = np.asarray(X)
    except ValueError:
        table = np.empty(0)
    is_numeric = table.ndim == 2 and table.dtype.kind in "biuf"
    has_long_ids = is_numeric and table.dtype.kind in "iu" and np.abs(table).max(initial=0) > 2**53
    if len(X) == 0 or (is_numeric and not has_long_ids):  # float64 would round those
        return as_matrix(X, name)
    items = table.tolist() if hasattr(X, "columns") else list(X)
    return np.fromiter(deepcopy(items), dtype=object, count=len(items))


def as_vector(values: Any, name: str, length: int, unit: str = "rows") -> Array:
    """One finite float for each of `length` things; a single column is accepted."""
    return _as_floats(one_a_row(_as_array(values, name), name, length, unit), name)


def one_a_row(values: Array, name: str, length: int, unit: str = "rows") -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"{name} must be one column of {length} values, but its shape is {values.shape}. "
            "Pass a list, a 1-D array or a single column."
        )
    if len(values) != length:
        raise InputError(
            f"{name} has {len(values)} values, but there are {length} {unit}. Pass one value for each."
        )
    return values


def check_columns(X: Any, expected: tuple[str, ...] | None) -> None:
    """Refuse a table whose column names are not those of the training data."""
    given = column_names(X)
    if expected is None or given is None or given == expected:
        return
    missing = [name for name in expected if name not in given]
    unknown = [name for name in given if name not in expected]
    faults = [f"{what} {names[:8]}" for what, names in (("missing", missing), ("unknown", unknown)) if names]
    raise InputError(
        f"The column names differ from the training data's: {'; '.join(faults) or 'their order differs'}. "
        "Select the training columns in their order, as in X[list(model.feature_names)]."
    )


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def refuse_masked(values: Any, name: str) -> None:
    """Conversion drops a mask, also those of a list's rows, and leaves the fill value behind."""
    is_list = isinstance(values, list | tuple)
    for row, part in enumerate(values if is_list else [values]):
        if isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part):
            index = np.argwhere(part.mask)[0].tolist()
            place = _place([row, *index] if is_list else index or [0])
            raise InputError(f"{name} has a masked value at {place}. Fill it in, or drop the row.")


def _as_array(values: Any, name: str) -> Array:
    refuse_masked(values, name)
    try:
        return np.asarray(values)
    except ValueError:
        lengths = [np.size(row) if np.isscalar(row) else len(row) for row in values]
        row = next((i for i, length in enumerate(lengths) if length != lengths[0]), 0)
        raise InputError(
            f"The rows of {name} differ in shape: row {row} has {lengths[row]} values and row 0 has "
            f"{lengths[0]}. Give every row one number for each column."
        ) from None


def _as_floats(raw: Matrix, name: str, names: tuple[str, ...] | None = None, copy: bool = True) -> Matrix:
    if raw.dtype.kind in "cmMV":
        kind = {"c": "complex numbers", "V": "records"}.get(raw.dtype.kind, "dates or durations")
        raise InputError(f"{name} holds {kind}. Convert them to real numbers first.")
    if sp.issparse(raw):
        floats = sp.csr_array(raw, dtype=float, copy=True)
        floats.sum_duplicates()
    elif raw.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            floats = np.array(raw, float, order="C", copy=copy or None)
    else:
        floats = np.empty(raw.shape)
        for index, value in np.ndenumerate(raw.astype(object)):
            try:
                floats[index] = np.nan if is_missing(value) else float(value)
            except (TypeError, ValueError, OverflowError):
                kind = "text" if isinstance(value, str | bytes) else "something other than a real number"
                raise InputError(
                    f"{name} holds {kind} at {_place(index, names)}: {value!r}. Encode it as numbers "
                    "(pandas.get_dummies does that for categories), or drop it."
                ) from None
    if np.isfinite(floats.data if sp.issparse(floats) else floats).all():
        return floats
    entries = sp.coo_array(floats)
    first = np.isfinite(entries.data).argmin()
    kind = "NaN (a missing value)" if np.isnan(entries.data[first]) else "infinity"
    place = _place([axis[first] for axis in entries.coords], names)
    raise InputError(f"{name} holds {kind} at {place}. Fill it in, or drop the row.")


def _place(index: Any, names: tuple[str, ...] | None = None) -> str:
    place = ", column ".join(map(str, index[:2]))
    return f"row {place} ({names[index[1]]!r})" if names else f"row {place}"
