"""A table's feature columns: as numbers, or as a `Preparation` takes them, with gaps and categories."""

from __future__ import annotations

import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from svmqp._linalg.arrays import Array
from svmqp._preparation import GAPS, category_of, folded
from svmqp.errors import _cure
from svmqp.io._cells import decimal_mark, is_number, numbers_of
from svmqp.io._files import Fault, shown, text_of
from svmqp.io._record import ReadOptions
from svmqp.io._table import DataTable

_NEARLY_ALL = 0.7  # of a column's filled cells: with more distinct values it names rows, not kinds of rows
_FEW = 5  # distinct values, which even a tiny table may have
_MOST_CODES = 12  # whole numbers among text, as in 2, 4 and "more"; any more are measurements with a fault
_MOST_LISTED = 200
_SIGNS = "%‰$¢£¥€₹₩₽₺₪"
_DIGITS = r"[-−]?[\d.][\d.,'\s]*+"
_MONEY = re.compile(rf"[-+−(]?(?:[A-Z]{{0,2}}[{_SIGNS}]\s?{_DIGITS}[kKmMbB]?n?|{_DIGITS}[{_SIGNS}])\)?")
# A rank such as 4th and a seat such as 12A only resemble a number with a unit.
_QUANTITY = re.compile(
    rf"{_MONEY.pattern}|[A-Z]{{3}} {_DIGITS}"
    rf"|(?!\d+(?:st|nd|rd|th|[A-F])$)\+?{_DIGITS}(?:[^\W\d]|[°/. ])+[23]?"
)
_CODE = re.compile(r"[-+]?\d+|true|false")
_MONTH = r"(?:\d\d?|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DAY = (
    r"(?:1[89]|2[01])\d\d[-/.]\d\d?(?:[-/.]\d\d?)?"
    rf"|(?:\d\d?[-/. ]{_MONTH}|{_MONTH}[-/. ]\d\d?,?)[-/. ]\d\d(?:\d\d)?"
)
# A version such as 2.0.10 and a slot such as 9:00-10:00 only resemble dates.
_DATE = re.compile(
    r"(?!(?:0\.\d+|\d+\.0)\.\d+$|\d\d?:\d\d ?[-–] ?\d\d?:\d\d$)"
    rf"(?:{_DAY}|(?:(?:{_DAY}),?[ T])?\d\d?:\d\d.{{0,20}})",
    re.IGNORECASE,
)


def feature_matrix(table: DataTable, features: list[int], options: ReadOptions) -> Any:
    """A DataFrame, which for a preparation may hold categories; or without names an array."""
    fitted = options.preparation
    is_raw = options.prepare or fitted
    # Taken by position, a faulty column may be an extra one, which is rightly ignored.
    are_needed = bool(options.model and options.model.feature_names and any(table.names))
    columns = []
    faults = []
    for k, j in enumerate(features):
        cells = table.columns[j]
        column = numbers_of(cells, table.decimal)
        is_bad = np.isinf(column) if is_raw else ~np.isfinite(column)
        fault = None
        if isinstance(fitted.columns[k], tuple) if fitted else is_raw and j in table.nominal:
            column = _categories(cells)
        elif options.prepare and is_bad.any():
            column = _categories(cells)
            # Beside another spelling, a word such as NA is a category of its own.
            if len(gaps := GAPS.intersection(column)) == 1:
                column[column == min(gaps)] = ""
            fault = _why_no_categories(table, j, column, is_bad)
        elif options.prepare and np.isnan(column).all():
            fault = 0, "is empty. Fill it in"
        elif is_bad.any():
            fault = _why_no_numbers(table, j, column, are_needed)
        if not fault and j in table.nominal and len(pd.unique(column)) < len(set(cells)):
            fault = 0, "declares values that would be read as one, as 1 and 01 would. Spell them apart"
        columns.append(column)
        if fault:
            ending = "." if are_needed else table.or_ignore(j)
            faults.append((table.lines[fault[0]], f"column {table.title(j)} {fault[1]}{ending}"))
    if faults:
        (first, message), *others = sorted(faults, key=itemgetter(0))
        for line, text in others[:_MOST_LISTED]:
            message += f"\nline {line}: {text}"
        if not is_raw:
            cure = _cure("prepare", "Or read it with pandas, and prepare it in a scikit-learn pipeline.")
            message += ("\n" if others else " ") + cure
        raise Fault(message, first)
    if is_raw or any(table.names):
        return pd.DataFrame(dict(enumerate(columns)), copy=False)
    return np.column_stack(columns)


def look_alikes(words: Iterable[str]) -> tuple[str, str] | None:
    """The first word that differs from an earlier one only in case, width or a final stop, and what to do."""
    seen: dict[str, str] = {}
    for word in words:  # single letters may be meant so
        if len(word) > 1 and word not in GAPS and (first := seen.setdefault(folded(word), word)) != word:
            cure = "Spell them alike if they are the same, and further apart if they are not"
            return word, f"has both {shown(first)} and {shown(word)}. {cure}"
    return None


def _categories(column: Array) -> Array:
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return np.fromiter(map(category_of, cells), object)[codes]


def _why_no_numbers(table: DataTable, j: int, numbers: Array, is_needed: bool) -> tuple[Any, str]:
    """The row and the description of the first text, or else of the first gap."""
    is_text = np.isinf(numbers)
    is_gap = np.isnan(numbers)
    if not is_text.any():
        return is_gap.argmax(), f"has no value. Fill in its gaps in {is_gap.sum():,} of {len(is_gap):,} rows"
    cell = text_of(table.columns[j][row := is_text.argmax()])
    if (is_text | is_gap).all() and not is_needed and not is_number(cell):
        label = _cure("label", f"label={table.title(j)}", table.title(j))
        return (
            row,
            f"holds text, such as {shown(cell)}. Encode it as numbers, pass {label} if it is the label",
        )
    style = "" if decimal_mark([cell]) in (None, table.decimal) else " with the others' decimal mark"
    return row, f"holds {shown(cell)}, which is not a finite number{style}. Correct it"


def _why_no_categories(table: DataTable, j: int, cells: Array, is_text: Array) -> tuple[Any, str] | None:
    """The row and the reason, if indicators would spoil this column."""
    filled = cells[cells != ""]
    kinds = dict.fromkeys(filled)
    count = len(kinds)
    are_distinct = count > max(_NEARLY_ALL * len(filled), _FEW)
    are_many = are_distinct or count > _MOST_CODES
    numbers = [kind for kind in kinds if is_number(kind) or re.fullmatch(r"(?i)[-+]?inf(inity)?", kind)]
    # A few values with a unit, such as 36 and 60 months, are fair categories. So is milk: 1%, 2% or whole.
    quantities = list(filter((_QUANTITY if are_many else _MONEY).fullmatch, kinds))
    others = count - len(numbers) - len(quantities)
    dates = list(filter(_DATE.fullmatch, kinds))
    # Text among numbers is a mistake, where as a category it would hide them all.
    # One word, such as "unknown", may fill most of the cells.
    are_mostly_numbers = 2 * is_text.sum() <= len(filled) or 2 * len(numbers) > count
    are_codes = len(numbers) <= _MOST_CODES and all(map(_CODE.fullmatch, numbers))
    if are_many and 2 * len(dates) > count:
        cell = dates[0]
        fault = (
            f"holds dates or times, such as {cell!r}, and categories would lose their order. "
            "Turn them into numbers, such as the year or a count of days"
        )
    elif quantities and (2 * others < count if are_many else not others):
        cell = quantities[0]
        unit = re.sub(r"[-+−()\d.,]", "", cell).strip()
        fault = f"holds {shown(cell)}, a number with {unit!r}. Write the numbers alone"
    elif are_mostly_numbers and not are_codes:
        return _why_no_numbers(table, j, np.where(is_text, np.inf, 0), True)
    elif are_distinct:
        cell = filled[0]
        fault = (
            f"has {count:,} different texts in {len(filled):,} cells, such as {shown(cell)}. "
            "Names and ids tell nothing about other rows. Group them into a few kinds"
        )
    elif doubt := look_alikes(kinds):
        cell, fault = doubt
    else:
        return None
    return np.argmax(cells == cell), fault
