"""Tables: which columns are the features and the label, by the options or by a model."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from svmqp._linalg.arrays import Array
from svmqp._model import Origin
from svmqp._preparation import GAPS, folded
from svmqp.errors import _cure
from svmqp.io._cells import are_row_names, decimal_mark, is_number, numbers_of
from svmqp.io._features import feature_matrix, look_alikes
from svmqp.io._files import Fault, from_text, shown, text_of, warn
from svmqp.io._heading import LABEL_NAMES, SAMPLE_ROWS
from svmqp.io._record import DataFile, ReadOptions, whole_if_possible, width_in_use
from svmqp.io._table import DataTable, position_of

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|idx|row|no\.?|nr\.?|#)|.*[a-z]I[dD]")
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average|avg|median):?")
_SUMMARY_ROWS = 4
_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,14})")


def read_table(table: DataTable, options: ReadOptions) -> DataFile:
    if repeated := [name for name, count in Counter(table.names).items() if name and count > 1]:
        raise Fault(f"two columns are named {shown(repeated[0])}. Rename one.", table.lines[0] - 1)
    features, target, ignored = _choose_columns(table, options)
    if options.n_features not in (None, len(features)):
        raise Fault(f"the table has {len(features)} features, but n_features is {options.n_features}.")
    # A column of gaps only holds the place of what is to be predicted.
    if (
        options.model
        and target is not None
        and (GAPS - options.known_texts).issuperset(map(text_of, table.columns[target]))
    ):
        target = None
    # To a model that fills gaps, a row of nothing else is one more to predict.
    if table.is_blank.any() and not (options.preparation and target is None):
        table.lines, *table.columns = (column[~table.is_blank] for column in (table.lines, *table.columns))
    length, line = table.shortest
    if length <= max(features):
        raise Fault(
            f"the row has only {length} values, so it is unclear which are missing. "
            "Give it a separator for each gap.",
            line,
        )
    _refuse_summaries(table, options)
    table.decimal = table.decimal or _decimal_mark(table, {*features, target})
    y = None
    origin = Origin()
    if target is not None:
        y = _labels(table, target, options)
        position = sum(j < target for j in features)
        origin = Origin(label_name=table.names[target] or None, label_position=position, ignored=ignored)
    X = feature_matrix(table, features, options)
    if any(table.names):
        X.columns = [table.names[j] or f"column {j}" for j in features]
        object.__setattr__(X, "_origin", origin)
    # Row numbers pass for a feature, and in a sorted file they even predict well.
    for j in features:
        if not options.model and _ID_NAME.fullmatch(table.names[j]) and are_row_names(table.columns[j]):
            raise Fault(
                f"column {table.title(j)} looks like an identifier. Rename it if it is a feature"
                f"{table.or_ignore(j)}"
            )
    return DataFile(X, y, table.lines, origin, len(features))


def _refuse_summaries(table: DataTable, options: ReadOptions) -> None:
    """Columns that are left out count too: the word often stands below names."""
    for j, column in enumerate(table.columns):
        for cell, line in zip(column[-_SUMMARY_ROWS:], table.lines[-_SUMMARY_ROWS:], strict=True):
            is_word = (
                j not in table.nominal and _SUMMARY.fullmatch(str(cell)) and cell not in options.known_texts
            )
            if is_word and (column == cell).sum() == 1:
                raise Fault(
                    "the last row holds totals or means, by its looks. Remove it, or if it is a sample, "
                    f"write another word for {cell!r}.",
                    line,
                )


def _decimal_mark(table: DataTable, used: set[int | None]) -> str:
    """The mark under which the numbers among the text make sense. 1,234 alone is never guessed."""
    texts = (column for j, column in enumerate(table.columns) if j in used and column.dtype == object)
    numbers = {
        cell: column
        for column in texts
        for cell in pd.unique(column)
        if isinstance(cell, str) and is_number(cell)
    }
    if mark := decimal_mark(numbers):
        return mark
    # A semicolon, like a workbook, may come from a country where 1.234 is a whole number.
    for cell in filter(set(",." if table.separator in ";" else ",").intersection, numbers):
        point = _cure("decimal", "decimal='.'", "'.'")
        comma = _cure("decimal", "decimal=','", "','")
        raise Fault(
            f"{shown(cell)} may have a decimal mark or a thousands mark. Pass {point} or {comma}.",
            table.lines[np.argmax(numbers[cell] == cell)],
        )
    return "."


def _labels(table: DataTable, target: int, options: ReadOptions) -> Array:
    column = table.columns[target]
    model = options.model
    classes = options.classes & options.known_texts
    if column.dtype != object and np.isfinite(column).all() and not classes:
        return whole_if_possible(column)
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = list(map(text_of, cells))

    def fault(k: int, message: str) -> Fault:
        return Fault(message, table.lines[np.argmax(codes == k)])

    if texts == [""]:
        raise Fault(f"the label column {table.title(target)} is empty. Fill it in{table.or_ignore(target)}")
    are_declared = target in table.nominal or all(re.fullmatch("[A-Z]{2}", text) for text in texts)  # EU, NA
    for k, text in enumerate(texts):
        if not text or (text in GAPS - classes and not are_declared):
            raise fault(k, f"the label is missing ({shown(text)}). Fill it in, or remove the row.")
        if "\n" in text or len(text) > 1000:
            raise fault(k, f"the label {shown(text)} runs on. Look for a quotation mark that is open.")
    numbers = numbers_of(cells, table.decimal)
    if (
        not classes
        if model
        else _are_numbers(texts, numbers, not table.separator and set(map(type, cells)) == {str})
    ):
        for k in np.flatnonzero(~np.isfinite(numbers)).tolist():
            raise fault(k, f"the label {shown(texts[k])} is not a number. Correct it.")
        return whole_if_possible(numbers)[codes]
    composed = [unicodedata.normalize("NFC", text) for text in texts]  # é as one character, or as two
    labels = list(map(from_text, composed if len(set(composed)) < len(texts) else texts))
    if not model and not are_declared and (doubt := look_alikes(labels)):
        raise fault(labels.index(doubt[0]), f"the label column {doubt[1]}.")
    known = {folded(each): each for each in classes}
    for k, label in enumerate(labels):
        if label not in classes and folded(label) in known:
            labels[k] = known[folded(label)]
            warn(f"The label {label!r} is read as the model's class {labels[k]!r}.")
    return np.array(labels)[codes]


def _are_numbers(texts: list[str], numbers: Array, are_declared_text: bool) -> bool:
    """Whether labels are numbers, perhaps with faults among them, and not names."""
    are_distinct = len(set(numbers)) == len(numbers)
    if are_declared_text:  # it changes only where nothing is lost
        return are_distinct and all(map(_WHOLE.fullmatch, texts))
    if names := sum(text.isalpha() or not is_number(text) for text in texts):
        return len(texts) > 11 * names
    return are_distinct or not all(map(str.isdigit, texts))  # codes such as 01 and 001 would merge


def _choose_columns(table: DataTable, options: ReadOptions) -> tuple[list[int], int | None, int]:
    """The positions of the features and of any label, and how many columns are ignored."""
    model = options.model
    origin = options.origin
    known = options.known_names
    # A name takes its expected spelling, if that differs only in case or in how accents are stored.
    meant = {folded(name): name for name in known.difference(table.names)}
    names = table.names = [name if name in known else meant.pop(folded(name), name) for name in table.names]
    target = None if options.label is None else position_of(options.label, names, "column")
    ignored = {
        position_of(part, names, "column")
        for entry in options.ignore
        for part in (re.split(" *, *", entry) if isinstance(entry, str) and entry not in names else [entry])
    }
    rest = sorted(set(range(len(names))) - ignored - {target})
    if (
        any(names)
        and 0 in rest
        and names[0] in ("", "Unnamed: 0")
        and are_row_names(table.columns[0][:SAMPLE_ROWS])
    ):
        rest.remove(0)  # the index that pandas and R write
    if model and model.feature_names and any(names):
        places = {names[j] or f"column {j}": j for j in rest}
        if absent := [name for name in model.feature_names if name not in places]:
            if absent[0] in names:
                raise Fault(f"the model needs the column {absent[0]!r}, so it cannot be ignored or a label.")
            raise Fault(f"the model needs the columns {absent[:8]}, but the file has {names[:12]}.")
        features = [places.pop(name) for name in model.feature_names]
        if target is None and origin.label_name:
            target = places.get(origin.label_name)
        elif target is None and (len(places) == 1 or rest[-1] not in features):
            target = max(places.values())
        return features, target, len(ignored)
    if model:
        needed = model.n_features or width_in_use(model)
        if target is None and len(rest) == needed + 1:
            position = origin.label_position if origin.ignored <= len(ignored) else None
            target = rest.pop(_evident_label(table, rest, options) if position is None else position)
        # An exported model does not state its width, so with the label named, more features are fine.
        if len(rest) < needed or (len(rest) > needed and (model.n_features or options.label is None)):
            raise Fault(
                f"there are {len(rest)} columns beside the label, but the model needs {needed}. "
                "Give it the columns that it was trained on, and ignore any others."
            )
    elif target is None and rest:
        target = rest.pop()
    if not rest:
        raise Fault(
            f"there is no column beside the label. If the file has several, pass their {_cure('separator')}."
        )
    return rest, target, len(ignored)


def _evident_label(table: DataTable, rest: list[int], options: ReadOptions) -> int:
    """0 or -1: the one end of the table that is named as a label, or holds only the model's classes."""
    classes = set() if options.origin.ignored else options.classes
    columns = {k: table.columns[rest[k]][~table.is_blank] for k in (0, -1)}
    ends = [k for k in columns if table.names[rest[k]].lower() in LABEL_NAMES]
    ends = ends or [
        k for k, cells in columns.items() if classes >= set(cells) or classes >= set(numbers_of(cells, "."))
    ]
    if len(ends) != 1:
        raise Fault(
            f"the model takes {len(rest) - 1} of these {len(rest)} columns, and cannot tell which. Pass "
            f"{_cure('label', 'label=COLUMN', 'COLUMN')} if the other is the label, and "
            f"{_cure('ignore', 'ignore=[COLUMN]', 'COLUMN')} if it is not."
        )
    return ends[0]
