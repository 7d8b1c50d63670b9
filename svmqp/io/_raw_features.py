"""A table's feature columns as a `Preparation` takes them: numbers with gaps, and categories."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._preparation import Preparation, category_of, is_gap
from svmqp.errors import SvmqpWarning
from svmqp.io._cells import is_number, look_alikes
from svmqp.io._files import Fault, shown
from svmqp.io._table import CsvTable, joined, or_ignore

_NEARLY_ALL = 0.7  # of a column's filled cells: with more distinct values it names rows, not kinds of rows
_FEW = 5  # distinct values, which even a tiny table may have
_MOST_CODES = 12  # whole numbers among text, as in 2, 4 and "more"; any more are measurements with a fault
_SIGNS = "%‰$¢£¥€₹₩₽₺₪"
_QUANTITY = re.compile(
    rf"[-+−(]?(?:([A-Z]{{0,2}}[{_SIGNS}])\s?[-−]?[\d.][\d.,'\s]*|[\d.][\d.,'\s]*+([{_SIGNS}]|[°/a-zA-Zµ²³]+))\)?"
)
_MONTH = r"(?:\d\d?|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DAY = r"(?:1[89]|2[01])\d\d[-/.]\d\d?(?:[-/.]\d\d?)?"
_DAY += rf"|(?:\d\d?[-/. ]{_MONTH}|{_MONTH}[-/. ]\d\d?,?)[-/. ]\d\d(?:\d\d)?"
_DATE = re.compile(rf"(?:{_DAY})|(?:(?:{_DAY}),?[ T])?\d\d?:\d\d.{{0,20}}", re.IGNORECASE)
# These only resemble quantities or dates: a rank, a version such as 2.0.10, and a slot such as 9:00-10:00.
_CODE = re.compile(r"\d+(?:st|nd|rd|th)|(?:0\.\d+|\d+\.0)\.\d+|\d\d?:\d\d ?[-–] ?\d\d?:\d\d")


def known_categories(features: list[int], preparation: Preparation | None) -> list[int]:
    columns = zip(features, preparation.columns, strict=True) if preparation else ()
    return [j for j, column in columns if isinstance(column, tuple)]


def raw_features(
    table: CsvTable,
    features: list[int],
    numbers: dict[int, Array],
    fitted: Preparation | None,
    *,
    has_labels: bool,
    are_needed: bool,
) -> Any:
    """A DataFrame. Without a `fitted` preparation, each column's kind is decided by what it holds."""
    import pandas as pd

    if (row := table.shortest) and row.length <= table.places[max(features)]:
        message = f"the row has only {row.length} values, so it is unclear which are missing."
        raise Fault(f"{message} Give it a separator for each gap.", row.line)
    if not has_labels and (skips := np.flatnonzero(np.diff(table.lines) > 1)).size:
        message = f"Line {table.lines[skips[0]] + 1} starts no row with a value, so it gets no prediction."
        warnings.warn(f"{message} If it is a row of gaps, write NA in it.", SvmqpWarning, stacklevel=5)
    declared = set(table.nominal)
    columns: dict[int, Any] = {j: numbers.get(j) for j in features}
    faults = []
    textual = [j for j in features if j in declared or _has_text(table, j, numbers[j])]
    gapped = {j: numbers[j] for j in set(features) - set(textual) if np.isnan(numbers[j]).any()}
    plain_gaps = cache(partial(_gaps_among_numbers, table, gapped))  # it takes a pass over the file
    empty = [j for j in sorted(gapped) if np.isnan(gapped[j]).all()]
    for j, written in zip(textual + empty, table.cells(*textual, *empty), strict=True):
        codes, spellings = pd.factorize(written)
        cells = np.array(list(map(category_of, spellings)), object)[codes]
        name = table.title(j)
        if fitted is None and not any(cells):
            faults.append((table.lines[0], f"column {name} is empty. Fill it in" + or_ignore(name)))
        elif j in declared or (is_text := np.isnan(numbers[j]) & (cells != "")).any():
            columns[j] = pd.Series(cells, dtype=object)
            if j not in declared and fitted:
                faults.append(table.fault(j, is_text, is_needed=are_needed))
            elif j not in declared and (fault := _why_no_categories(table, j, cells, is_text)):
                faults.append(fault)
            elif fitted is None:
                _doubt_spellings(name, set(cells))
                _doubt_gaps(name, Counter(written), plain_gaps)
    if faults:
        raise joined(faults)
    return pd.DataFrame(dict(enumerate(columns.values())))


def _has_text(table: CsvTable, j: int, numbers: Array) -> bool:
    """Whether some cell is neither a number nor a gap. Such a column has been read as text."""
    return j in table.as_text and any(map(category_of, set(table.as_text[j][np.isnan(numbers)])))


def _why_no_categories(table: CsvTable, j: int, cells: Array, is_text: Array) -> tuple[int, str] | None:
    """The line and the reason, if indicators would spoil this column."""
    name, filled = table.title(j), cells[cells != ""]
    kinds = set(filled)
    are_distinct = len(kinds) > max(_NEARLY_ALL * len(filled), _FEW)
    are_many = are_distinct or len(kinds) > _MOST_CODES
    words = {kind for kind in kinds if not is_number(kind)}
    suspects = set(filterfalse(_CODE.fullmatch, words))
    units = {word: found[1] or found[2] for word in suspects if (found := _QUANTITY.fullmatch(word))}
    # A few values with a unit, such as 36 and 60 months, are fair categories. So are seats such as 12A.
    if not are_many or max(Counter(units.values()).values(), default=0) < _NEARLY_ALL * len(units):
        units = {word: unit for word, unit in units.items() if unit[-1] in _SIGNS}
    dates, others = set(filter(_DATE.fullmatch, suspects)), len(words) - len(units)
    if units and (2 * others < len(kinds) if are_many else not others):  # milk is 1%, 2% or whole
        row = next(row for row, cell in enumerate(cells) if cell in units)
        fault = f"holds {shown(cells[row])}, a number with {units[cells[row]]!r}. Write the numbers alone"
    elif are_many and 2 * len(dates) > len(kinds):
        row = next(row for row, cell in enumerate(cells) if cell in dates)
        fault = f"holds dates or times, such as {shown(cells[row])}, and categories would lose their order. "
        fault += "Turn them into numbers, such as the year or a count of days"
    elif _are_measurements(kinds, is_text.sum() / len(filled)):
        return table.fault(j, is_text, is_needed=False)
    elif are_distinct:
        row = int(np.argmax(cells != ""))
        fault = f"has {len(kinds):,} different texts in {len(filled):,} cells, such as {shown(cells[row])}. "
        fault += "Names and ids tell nothing about other rows. Group them into a few kinds"
    else:
        return None
    return table.lines[row], f"column {name} {fault}" + or_ignore(name)


def _are_measurements(kinds: set[str], share_of_text: float) -> bool:
    """Whether text stands among numbers by mistake, where as a category it would hide them all."""
    numeric = [kind for kind in kinds if is_number(kind) or kind.lower().lstrip("+-") in ("inf", "infinity")]
    is_fractional = not all(kind.lstrip("+-").isalnum() for kind in numeric)
    if len(numeric) > _MOST_CODES:  # one word, such as "unknown", may fill most of the cells
        return share_of_text <= 0.5 or 2 * len(numeric) > len(kinds)
    return len(numeric) == len(kinds) or (share_of_text <= 0.5 and is_fractional)


def _doubt_spellings(name: str, kinds: set[str]) -> None:
    for kind, first in look_alikes(kind for kind in kinds if len(kind) > 1).items():
        message = f"In column {name}, {first!r} and {kind!r} are two categories."
        warnings.warn(f"{message} If they are one, spell them alike.", SvmqpWarning, stacklevel=2)
        return


def _gaps_among_numbers(table: CsvTable, numbers: dict[int, Array]) -> set[str]:
    """The spellings that this file uses for gaps beyond doubt."""
    columns = zip(table.cells(*numbers), numbers.values(), strict=True)
    return {cell for cells, column in columns for cell in cells[np.isnan(column)]}


def _doubt_gaps(name: str, counts: Counter[str], plain_gaps: Callable[[], set[str]]) -> None:
    """NA is also North America, and Na is sodium."""
    gaps = sorted(filter(is_gap, counts))
    are_codes = all(cell.isupper() and len(cell) <= 5 for cell in counts if cell not in gaps)
    for word in filter(str.isalpha, gaps):
        if len(gaps) > 1 or are_codes or word not in plain_gaps():
            message = f"In column {name}, {word!r} is read as a missing value in {counts[word]:,} of "
            message += f"{counts.total():,} rows. If it is a category, spell it otherwise, such as '{word}_'."
            warnings.warn(message, SvmqpWarning, stacklevel=2)
