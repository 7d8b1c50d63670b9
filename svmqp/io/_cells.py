"""What one cell of a table means: a number in either decimal style, a label, or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._preparation import is_gap
from svmqp.io._files import Fault, shown
from svmqp.io._record import whole_if_possible

_TRUTH = {"true": 1.0, "false": 0.0}
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} \xa0\u202f'’]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+−]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", ", \xa0\u202f'’"),
    ",": str.maketrans("−,", "-.", ". \xa0\u202f'’"),
}


def is_number(cell: str) -> bool:
    """Whether the cell is a number in either style."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell)) or cell.lower() in _TRUTH


def as_text(text: str) -> str:
    """Text with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way, as 1,234 cannot."""
    marks = ([mark for mark in ".," if _NUMBER[mark].fullmatch(cell)] for cell in cells)
    return next((found[0] for found in marks if len(found) == 1), None)


def numbers_of(column: Array, decimal: str) -> Array:
    """The column's numbers, with NaN for each cell that is not a finite number."""
    known = {cell: _number(cell, decimal) for cell in set(column)}
    numbers = np.fromiter(map(known.get, column), float, len(column))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _number(cell: str, decimal: str) -> float:
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PLAIN[decimal]))
    return _TRUTH.get(cell.lower(), math.nan)


def are_numeric_labels(column: Iterable[str]) -> bool:
    """Whether labels are numbers, perhaps with faults among them, and not names."""
    spellings = {cell for cell in set(column) if not is_gap(cell)}
    numeric = [cell for cell in spellings if is_number(cell) and cell.lower() not in _TRUTH]
    if len(numeric) < len(spellings):
        return len(numeric) > 10 * (len(spellings) - len(numeric))
    # Codes such as 01 and 001, or very long ones, would merge as numbers.
    are_codes = all(cell.isdigit() for cell in numeric)
    return not are_codes or len(set(map(float, numeric))) == len(numeric)


def plain_spelling(label: str) -> str:
    """The same for words that differ only in case, width or a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def refuse_totals(column: Array, lines: Array) -> None:
    if column[-1].lower().rstrip(":") in ("total", "totals", "sum") and column[-1] not in column[:-1]:
        raise Fault("the last row holds totals, not a sample. Remove it.", lines[-1])


def labels_of(column: Array, lines: Array, decimal: str | None) -> Array:
    """The distinct cells of a column, as numbers with the given decimal mark, or as text if there is none."""
    are_regions = all(len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in column)  # EU, NA
    for cell, line in zip(column, lines, strict=True):
        if is_gap(cell) and not are_regions:
            raise Fault(f"the label is missing ({shown(cell)}). Fill it in, or remove the row.", line)
        if "\n" in cell or len(cell) > 1000:
            raise Fault(f"the label {shown(cell)} runs on. Look for a quotation mark that is open.", line)
    if decimal is None:
        composed = [unicodedata.normalize("NFC", cell) for cell in column]  # é as one character, or as two
        return np.array(list(map(from_text, composed if len(set(composed)) < len(column) else column)))
    numbers = numbers_of(column, decimal)
    if np.isnan(numbers).any():
        row = int(np.argmax(np.isnan(numbers)))
        reason = "" if np.isnan(numbers).all() else " like the others"
        raise Fault(f"the label {shown(column[row])} is not a number{reason}.", lines[row])
    return whole_if_possible(numbers)
