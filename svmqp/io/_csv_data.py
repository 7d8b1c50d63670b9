"""Tables: which columns are the features and the label, by the options or by a model."""

from __future__ import annotations

import unicodedata
import warnings

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._model import Model, Origin
from svmqp.errors import SvmqpWarning, _cure
from svmqp.io import _cells
from svmqp.io._files import Fault, shown
from svmqp.io._limits import MOST_CELLS
from svmqp.io._raw_features import known_categories, raw_features
from svmqp.io._record import DataFile, ReadOptions, whole_if_possible
from svmqp.io._table import CsvTable, joined, or_ignore


def read_table(table: CsvTable, options: ReadOptions) -> DataFile:
    import pandas as pd

    if len(table.lines) * len(table.places) > MOST_CELLS:
        raise Fault(f"the table has more than the limit of {MOST_CELLS:,} cells. Split it.")
    model = options.model
    features, target = _choose_columns(table, options)
    if options.n_features not in (None, len(features)):
        raise Fault(f"the table has {len(features)} features, but n_features is {options.n_features}.")
    fitted = model._preparation if model else None
    labels, texts = [] if target is None else [target], known_categories(features, fitted)
    table.nominal = texts if fitted else table.nominal
    numeric = [j for j in labels if _cells.are_numeric_labels(table.sample[j], model)]
    wanted = [j for j in features if j not in texts]
    decimal = options.decimal or _decimal_mark(table, wanted + numeric)
    # Classes are read as text, since 01 and 1 may be two of them.
    measured = [j for j in numeric if decimal in "".join(table.sample[j])]
    numbers = table.read(wanted + measured, texts if measured else texts + labels, decimal)
    X, y, origin = numbers[:, : len(wanted)], None, Origin()
    if target is not None:
        is_read = measured and not np.isnan(numbers[:, -1]).any()
        y = whole_if_possible(numbers[:, -1].copy()) if is_read else _labels(table, target, model, decimal)
        if y is not None:
            name = (table.names and table.names[target]) or None
            origin = Origin(label_name=name, label_position=sum(j < target for j in features))
    # Taken by position, a faulty column may be an extra one, which is rightly ignored.
    are_needed = bool(model and model.feature_names and table.names)
    if options.prepare or fitted:
        columns = dict(zip(wanted, X.T, strict=True))
        X = raw_features(table, features, columns, fitted, has_labels=y is not None, are_needed=are_needed)
    elif faulty := np.flatnonzero(np.isnan(X).any(axis=0)).tolist():
        cure = _cure("prepare", "Or read it with pandas, and prepare it in a scikit-learn pipeline.")
        table.cells(*(features[k] for k in faulty))  # in one pass, not one for each fault
        faults = [table.fault(features[k], np.isnan(X[:, k]), is_needed=are_needed) for k in faulty]
        raise joined(faults, cure)
    elif not table.names:
        X = np.ascontiguousarray(X)
    if names := tuple(table.names[j] or f"column {j}" for j in features) if table.names else None:
        X = pd.DataFrame(X, copy=False)
        X.columns = list(names)
        object.__setattr__(X, "_origin", origin)
    return DataFile(X, y, table.lines, origin, largest_index=len(features), feature_names=names)


def _decimal_mark(table: CsvTable, columns: list[int]) -> str:
    """The mark under which the numbers make sense. 1,234 alone is never guessed."""
    # A semicolon suggests a country where 1.234 is a whole number.
    signs = {",": "", ";": ",."}.get(table.separator, ",")
    if not any(table.text.find(sign.encode(), table.spans[0].start) >= 0 for sign in signs):
        return "."
    mark = _cells.decimal_mark(table.sample[j] for j in columns)
    if mark := mark or _cells.decimal_mark(map(dict.fromkeys, table.cells(*columns))):
        return mark
    point, comma = (_cure("decimal", f"decimal={mark!r}", repr(mark)) for mark in ".,")
    for cells in table.cells(*columns):
        for cell, line in zip(cells, table.lines, strict=True):
            if any(sign in cell for sign in signs) and _cells.is_number(cell):
                doubt = f"{shown(cell)} may have a decimal mark or a thousands mark. Pass "
                raise Fault(doubt + point + " or " + comma + ".", line)
    return "."


def _labels(table: CsvTable, target: int, model: Model | None, decimal: str) -> Array | None:
    import pandas as pd

    codes, spellings = pd.factorize(table.cells(target)[0])
    firsts = table.lines[np.searchsorted(np.maximum.accumulate(codes), np.arange(len(spellings)))]
    classes = [] if model is None or model.classes is None else model.classes.tolist()
    if model is not None and all(_cells.is_gap(cell) and cell not in classes for cell in spellings):
        return None  # the column only holds the place of what is to be predicted
    if table.names and not any(spellings):
        name = table.title(target)
        raise Fault(f"the label column {name} is empty. Fill it in" + or_ignore(name))
    are_regions = all(len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in spellings)  # EU, NA
    for cell, line in zip(spellings, firsts, strict=True):
        if _cells.is_gap(cell) and not are_regions:
            raise Fault(f"the label is missing ({shown(cell)}). Fill it in, or remove the row.", line)
        if "\n" in cell or len(cell) > 1000:
            raise Fault(f"the label {shown(cell)} runs on. Look for a quotation mark that is open.", line)
    if not _cells.are_numeric_labels(spellings, model):
        return _as_classes(spellings, classes)[codes]
    numbers = _cells.numbers_of(spellings, decimal)
    if (bad := np.flatnonzero(np.isnan(numbers))).size:
        reason = " like the others" if len(bad) < len(numbers) else ""
        raise Fault(f"the label {shown(spellings[bad[0]])} is not a number{reason}.", firsts[bad[0]])
    return whole_if_possible(numbers)[codes]


def _as_classes(spellings: Array, classes: list[object]) -> Array:
    """A label that the model knows in another spelling is that class. In training it is only doubted."""
    composed = [unicodedata.normalize("NFC", cell) for cell in spellings]  # é as one character, or as two
    labels = list(map(_cells.from_text, composed if len(set(composed)) < len(spellings) else spellings))
    for label, first in _cells.look_alikes(labels, set(map(str, classes))).items():
        message = f"{first!r} and {label!r} are read as two classes. If they are one, spell them alike."
        if first in classes:
            labels = [first if each == label else each for each in labels]
            message = f"The label {label!r} is read as the model's class {first!r}."
        if first in classes or len(first.rstrip(".")) > 1:  # single letters may be meant so
            warnings.warn(message, SvmqpWarning, stacklevel=7)
    return np.array(labels)


def _choose_columns(table: CsvTable, options: ReadOptions) -> tuple[list[int], int | None]:
    """The positions of the features, and of the label if there is one."""
    model, known = options.model, options.known_names
    # A name takes its expected spelling, if that differs only in case or in how accents are stored.
    meant = _cells.look_alikes(set(table.names) - known, known - set(table.names))
    names = [meant[name] if meant.get(name) in known else name for name in table.names]
    names = table.names = names if len(set(names)) == len(set(table.names)) else table.names
    target = None if options.label is None else _position(table, options.label)
    left_out = {target}
    for entry in options.ignore:
        is_list = isinstance(entry, str) and "," in entry and entry not in names
        parts = map(str.strip, entry.split(",")) if is_list else [entry]
        left_out |= {_position(table, part) for part in parts}
    if names and names[0] in ("", "Unnamed: 0") and _cells.are_row_names(table.sample[0]):
        left_out.add(0)  # the index that pandas and R write
    rest = [j for j in range(len(table.places)) if j not in left_out]
    origin = (model and model._origin) or Origin()
    if model is not None and model.feature_names is not None and names:
        places = {names[j] or f"column {j}": j for j in rest}
        if absent := [name for name in model.feature_names if name not in places]:
            if absent[0] in names:
                raise Fault(f"the model needs the column {absent[0]!r}, so it cannot be ignored or a label.")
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
        cure = (
            " Columns that were ignored in training must be ignored here too." if len(rest) > needed else ""
        )
        raise Fault(f"there are {len(rest)} columns beside the label, but the model needs {needed}.{cure}")
    if not rest:
        cure = " If the file has several, pass their " + _cure("separator") + "."
        raise Fault("there is no column beside the label." + cure)
    return rest, target


def _position(table: CsvTable, column: str | int) -> int:
    count, names = len(table.places), table.names
    if column not in names and str(column).removeprefix("-").isdecimal() and -count <= int(column) < count:
        return int(column) % count
    if str(column) in names:  # a number beyond the positions may be a year
        return names.index(str(column))
    named = f"The names are {names[:30]}" if names else "There is no header"
    raise Fault(f"there is no column {column!r}. {named}, and the positions run from 0 to {count - 1}.")
