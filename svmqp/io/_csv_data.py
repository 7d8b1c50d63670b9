"""Tables: which columns are the features and the label, by the options or by a model."""

from __future__ import annotations

import warnings
from itertools import chain
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._model import Model, Origin
from svmqp.errors import SvmqpWarning, _cure
from svmqp.io import _cells
from svmqp.io._features import ignoring, numeric_features
from svmqp.io._files import Fault, shown
from svmqp.io._raw_features import known_categories, raw_features
from svmqp.io._record import DataFile, Options, whole_if_possible
from svmqp.io._table import Table, are_row_names


def read_table(table: Table, options: Options) -> DataFile:
    import pandas as pd

    model, table.names = options.model, table.names and _spelt_as(table.names, options.known_names)
    features, target = _choose_columns(table, options)
    if options.n_features not in (None, len(features)):
        raise Fault(f"the table has {len(features)} features, but n_features is {options.n_features}.")
    fitted = model._preparation if model else None
    labels, texts = [] if target is None else [target], known_categories(features, fitted)
    numeric = [j for j in labels if _has_numeric_labels(table.sample[j], model)]
    wanted = [j for j in features if j not in texts]
    decimal = options.decimal or _decimal_mark(table, wanted + numeric)
    # Classes are read as text, since 01 and 1 may be two of them.
    measured = [j for j in numeric if decimal in "".join(table.sample[j])]
    block = table.numbers(wanted + measured, decimal, labels + texts)
    y, origin = None, Origin()
    if target is not None:
        is_read = measured and not np.isnan(block[-1]).any()
        y = whole_if_possible(block[-1].copy()) if is_read else _labels(table, target, model, decimal)
        if y is not None:
            name = (table.names and table.names[target]) or None
            origin = Origin(label_name=name, label_position=sum(j < target for j in features))
    # Taken by position, a faulty column may be an extra one, which is rightly ignored.
    are_needed = bool(model and model.feature_names and table.names)
    if options.prepare or fitted:
        numbers = dict(zip(wanted, block, strict=False))
        X = raw_features(table, features, numbers, fitted, has_labels=y is not None, are_needed=are_needed)
    else:
        X = numeric_features(table, features, block[: len(features)], are_needed=are_needed)
    names = tuple(table.names[j] or f"column {j}" for j in features) if table.names else None
    if names is not None:
        X = pd.DataFrame(X, copy=False)
        X.columns = list(names)
        object.__setattr__(X, "_origin", origin)
    return DataFile(
        X=X, y=y, lines=table.lines, origin=origin, feature_names=names, largest_index=len(features)
    )


def _decimal_mark(table: Table, columns: list[int]) -> str:
    """The mark under which the numbers make sense. 1,234 alone is never guessed."""
    # A semicolon suggests a country where 1.234 is a whole number.
    signs = "," * (table.separator != ",") + "." * (table.source == ";")
    if not any(table.text.find(sign.encode(), table.spans[0].start) >= 0 for sign in signs):
        return "."
    if mark := _cells.decimal_mark(chain(*(table.sample[j] for j in columns))):
        return mark
    cells = dict.fromkeys(chain(*map(table.cells, table.fetch(columns))))
    doubtful = [cell for cell in cells if set(cell) & set(signs) and _cells.is_number(cell)]
    if not doubtful or (mark := _cells.decimal_mark(cells)):
        return mark or "."
    row = min(np.argmax(found) for j in columns if (found := table.cells(j) == doubtful[0]).any())
    point, comma = (_cure("decimal", f"decimal={mark!r}", repr(mark)) for mark in ".,")
    doubt = f"{shown(doubtful[0])} may have a decimal mark or a thousands mark. Pass "
    raise Fault(doubt + point + " or " + comma + ".", table.lines[row])


def _labels(table: Table, target: int, model: Model | None, decimal: str) -> Array | None:
    import pandas as pd

    codes, spellings = pd.factorize(table.cells(target))
    firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(spellings)))
    classes = [] if model is None or model.classes is None else model.classes.tolist()
    if model is not None and all(_cells.is_gap(cell) and cell not in classes for cell in spellings):
        return None  # the column only holds the place of what is to be predicted
    if table.names and not any(spellings):
        name = table.title(target)
        raise Fault(f"the label column {name} is empty. Fill it in, or " + ignoring(name) + ".")
    _cells.refuse_totals(table.cells(target), table.lines)
    is_numeric = _has_numeric_labels(spellings, model)
    labels = _cells.labels_of(spellings, table.lines[firsts], decimal if is_numeric else None)
    return (labels if is_numeric else _as_classes(labels.tolist(), classes))[codes]


def _as_classes(labels: list[str], classes: list[Any]) -> Array:
    """A label that the model knows in another spelling is that class. In training it is only doubted."""
    seen: dict[str, str] = {}
    meant = {}
    for label in dict.fromkeys([*map(str, classes), *sorted(labels)]):
        first = seen.setdefault(plain := _cells.plain_spelling(label), label)
        if first == label or label in classes:
            continue
        message = f"{first!r} and {label!r} are read as two classes. If they are one, spell them alike."
        if first in classes:
            meant[label], message = first, f"The label {label!r} is read as the model's class {first!r}."
        if first in classes or len(plain) > 1:  # single letters may be meant so
            warnings.warn(message, SvmqpWarning, stacklevel=6)
    return np.array([meant.get(label, label) for label in labels])


def _has_numeric_labels(labels: Array | list[str], model: Model | None) -> bool:
    if model is not None and (model.classes is None or model.classes.dtype.kind == "b"):
        return True  # TRUE and FALSE read as 1 and 0, which equal them
    has_text_classes = model is not None and model.classes is not None and model.classes.dtype.kind in "UO"
    return not has_text_classes and _cells.are_numeric_labels(labels)


def _spelt_as(names: list[str], known: set[str]) -> list[str]:
    """The expected spelling for each name that differs from it only in case or in how accents are stored."""
    absent = {_cells.plain_spelling(name): name for name in sorted(known - set(names))}
    spelt = [name if name in known else absent.get(_cells.plain_spelling(name), name) for name in names]
    return spelt if len(set(spelt)) == len(set(names)) else names


def _choose_columns(table: Table, options: Options) -> tuple[list[int], int | None]:
    """The positions of the features, and of the label if there is one."""
    model, names = options.model, table.names
    target = None if options.label is None else _position(table, options.label)
    left_out = {target}
    for entry in options.ignore:
        is_list = isinstance(entry, str) and "," in entry and entry not in (names or ())
        left_out |= {
            _position(table, part) for part in (map(str.strip, entry.split(",")) if is_list else [entry])
        }
    if names and names[0] in ("", "Unnamed: 0") and are_row_names(table.sample[0]):
        left_out.add(0)  # the index that pandas and R write
    rest = [j for j in range(len(table.places)) if j not in left_out]
    origin = (model and model._origin) or Origin()
    if model is not None and model.feature_names is not None and names is not None:
        places = {names[j] or f"column {j}": j for j in rest}
        if absent := [name for name in model.feature_names if name not in places]:
            if absent[0] in names:
                raise Fault(
                    f"the model needs the column {absent[0]!r}, so it cannot be ignored or be the label."
                )
            raise Fault(f"the model needs the columns {absent[:8]}, but the file has {names[:12]}.")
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
        cure = " If the file has several, pass their " + _cure("separator") + "."
        raise Fault("there is no column beside the label." + cure)
    return rest, target


def _position(table: Table, column: str | int) -> int:
    count, names = len(table.places), table.names or []
    if isinstance(column, str) and column not in names and column.removeprefix("-").isdecimal():
        column = int(column)
    if not isinstance(column, str) and -count <= column < count:
        return int(column) % count
    if str(column) in names:  # a number beyond the positions may be a year
        return names.index(str(column))
    if not isinstance(column, str):
        raise Fault(f"there is no column {column}: the positions run from 0 to {count - 1}.")
    if not names:
        raise Fault(f"there is no header, so no column is named {column!r}. Give its position, from 0.")
    raise Fault(f"no column is named {column!r}. The names are {names[:30]}.")
