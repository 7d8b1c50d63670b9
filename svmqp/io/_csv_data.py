"""CSV data files: which columns are the features and the label, by the options or by a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from svmqp._linalg.arrays import Array, Matrix
from svmqp._model import Model, Origin
from svmqp.errors import _cure
from svmqp.io import _cells
from svmqp.io._csv_layout import Grid, parse_grid
from svmqp.io._files import Block, Fault, shown
from svmqp.io._record import DataFile

_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def read_csv(
    blocks: Iterable[Block],
    *,
    label: str | int | None,
    ignore: Sequence[str | int],
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    model: Model | None,
) -> DataFile:
    known = [name for name in (label, *ignore) if isinstance(name, str)]
    if model is not None:
        known += model.feature_names or ()
        known += [model._origin.label_name] if model._origin and model._origin.label_name else []
    grid = parse_grid(_text(blocks), separator, header, set(known))
    grid = _spelt_as(grid, known)
    features, target = _choose_columns(grid, label, ignore, model)
    if target is not None and model is not None and _is_left_open(grid.columns[target], model):
        target = None
    elif target is not None and grid.names and not any(grid.columns[target]):
        last = shown(grid.names[target])
        raise Fault(
            f"the label column {last} is empty. Fill it in, or pass " + _ignoring(last) + " to leave it out."
        )

    numeric = [grid.columns[j] for j in features]
    is_numeric = target is not None and _has_numeric_labels(grid.columns[target], model)
    if target is not None and is_numeric:
        numeric.append(grid.columns[target])
    decimal = decimal or _cells.decimal_mark(numeric, grid.lines, grid.separator)
    X: Matrix = _feature_values(grid, features, decimal)
    y, origin, names = None, Origin(), None
    if target is not None:
        y = _cells.labels_of(grid.columns[target], grid.lines, decimal if is_numeric else None)
        name = grid.names[target] if grid.names else None
        origin = Origin(label_name=name, label_position=sum(j < target for j in features))
    if grid.names is not None:
        import pandas as pd

        names = tuple(grid.names[j] or f"column {j}" for j in features)
        X = pd.DataFrame(X, columns=list(names), copy=False)
        object.__setattr__(X, "_origin", origin)
    return DataFile(
        X=X, y=y, lines=np.array(grid.lines), origin=origin, feature_names=names, largest_index=len(features)
    )


def _is_left_open(labels: Sequence[str], model: Model) -> bool:
    """Whether the label column only holds the place of what is to be predicted."""
    classes = set() if model.classes is None else set(model.classes.tolist())
    return all(_cells.is_missing(cell) and cell not in classes for cell in set(labels))


def _has_numeric_labels(labels: Sequence[str], model: Model | None) -> bool:
    if model is not None and (model.classes is None or model.classes.dtype.kind == "b"):
        return True  # TRUE and FALSE read as 1 and 0, which equal them
    has_text_classes = model is not None and model.classes is not None and model.classes.dtype.kind in "UO"
    return not has_text_classes and _cells.are_numeric_labels(labels)


def _text(blocks: Iterable[Block]) -> str:
    text = "".join(block for _, block in blocks)
    if text.isascii() or not _NOT_UTF8.search(text):
        return text
    raw = text.encode("utf-8", "surrogateescape")
    try:
        return raw.decode("cp1252")  # what Windows saves in the Americas and western Europe
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Fault(
            "the text is neither UTF-8 nor Windows-1252. Pass its " + _cure("encoding") + ".", line
        ) from None


def _spelt_as(grid: Grid, known: list[str]) -> Grid:
    """The grid with the expected spelling for each name that differs from it only in case."""
    if grid.names is None:
        return grid
    exact = set(known)
    absent = {name.casefold(): name for name in sorted(exact - set(grid.names))}
    names = [name if name in exact else absent.get(name.casefold(), name) for name in grid.names]
    return grid._replace(names=names) if len(set(names)) == len(set(grid.names)) else grid


def _choose_columns(
    grid: Grid, label: str | int | None, ignore: Sequence[str | int], model: Model | None
) -> tuple[list[int], int | None]:
    """The positions of the features, and of the label if there is one."""
    target = None if label is None else _position(grid, label)
    left_out = {_position(grid, column) for column in ignore} | {target}
    if _starts_with_row_names(grid):
        left_out.add(0)
    rest = [j for j in range(len(grid.columns)) if j not in left_out]
    origin = (model and model._origin) or Origin()
    if model is not None and model.feature_names is not None and grid.names is not None:
        places = {grid.names[j] or f"column {j}": j for j in rest}
        absent = [name for name in model.feature_names if name not in places]
        if absent:
            raise Fault(f"the model needs the columns {absent[:8]}, but the file has {grid.names[:12]}.")
        features = [places.pop(name) for name in model.feature_names]
        if target is None and origin.label_name is not None:
            target = places.get(origin.label_name)
        elif target is None and (len(places) == 1 or rest[-1] in places.values()):
            target = max(places.values())
        return features, target
    needed = None if model is None else model.n_features
    if target is None and rest and len(rest) != needed:
        position = origin.label_position
        target = rest.pop(position if position is not None and position < len(rest) else -1)
    if needed is not None and len(rest) != needed:
        cure = " Columns that were ignored in training must be ignored here too." * (len(rest) > needed)
        raise Fault(f"there are {len(rest)} columns beside the label, but the model needs {needed}.{cure}")
    if not rest:
        raise Fault(
            "there is no column beside the label. If the file has several, pass their "
            + _cure("separator")
            + "."
        )
    return rest, target


def _position(grid: Grid, column: str | int) -> int:
    count = len(grid.columns)
    if not isinstance(column, str):
        if -count <= column < count:
            return int(column) % count
        if str(column) not in (grid.names or ()):  # such as a year
            raise Fault(f"there is no column {column}: the positions run from 0 to {count - 1}.")
        column = str(column)
    if grid.names is None:
        raise Fault(f"there is no header, so no column is named {column!r}. Give its position, from 0.")
    if column not in grid.names:
        raise Fault(f"no column is named {column!r}. The names are {grid.names[:30]}.")
    return grid.names.index(column)


def _starts_with_row_names(grid: Grid) -> bool:
    """Whether the first column is the unnamed index that pandas and R write."""
    if grid.names is None or grid.names[0] not in ("", "Unnamed: 0"):
        return False
    cells = grid.columns[0]
    return len(set(cells)) == len(cells) and all(c.isdigit() or not _cells.is_number(c) for c in cells)


def _ignoring(column: str) -> str:
    return _cure("ignore", f"ignore=[{column}]", column)


def _feature_values(grid: Grid, features: list[int], decimal: str) -> Array:
    X = np.column_stack([_cells.numbers_of(grid.columns[j], decimal) for j in features])
    is_bad = np.isnan(X)
    if not is_bad.any():
        return X
    row, feature = divmod(int(np.argmax(is_bad)), len(features))
    position = features[feature]
    cell, column = grid.columns[position][row], shown(grid.names[position] if grid.names else position)
    if _cells.is_missing(cell):
        gaps = sum(map(_cells.is_missing, grid.columns[position]))
        fault = f"has no value ({shown(cell)}). " + (
            "Fill it in, or remove the row."
            if gaps == 1
            else f"It has gaps in {gaps:,} of {len(X):,} rows. Fill them in, remove those rows, or pass "
            + _ignoring(column)
            + " to leave the column out."
        )
    elif _cells.is_number(cell):
        fault = f"holds {shown(cell)}, which is not a finite number with the decimal mark {decimal!r}."
    elif is_bad[:, feature].all():
        fault = (
            f"holds text, such as {shown(cell)}. Encode it as numbers, or pass "
            + _cure("label", f"label={column}", column)
            + " if it is the label, or "
            + _ignoring(column)
            + " to leave it out."
        )
    else:
        fault = f"holds {shown(cell)}, which is not a finite number."
    raise Fault(f"column {column} " + fault, grid.lines[row])
