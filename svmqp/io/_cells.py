"""What one cell of a table means: a number in either decimal style, a label, or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp.errors import _cure
from svmqp.io._files import Fault, shown
from svmqp.io._record import whole_if_possible

_MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "#value!", "#div/0!", "#ref!", "#num!"}
_TRUTH = {"true": 1.0, "false": 0.0}
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} \xa0\u202f'’][0-9]{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+−]?[0-9]+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", ", \xa0\u202f'’"),
    ",": str.maketrans("−,", "-.", ". \xa0\u202f'’"),
}


def is_number(cell: str) -> bool:
    """Whether the cell is a number in either style."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell)) or cell.lower() in _TRUTH


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def as_text(text: str) -> str:
    """Text with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decimal_mark(columns: Iterable[Sequence[str]], lines: Sequence[int], separator: str) -> str:
    """The mark under which the numbers make sense. 1,234 alone is never guessed."""
    columns = list(columns)
    # A semicolon suggests a country where 1.234 is a whole number.
    if separator != ";" and not any("," in "".join(column) for column in columns):
        return "."
    doubtful = None
    for column in columns:
        for cell, line in zip(column, lines, strict=True):
            if "," in cell or "." in cell:
                marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks and doubtful is None:
                    doubtful = cell, line
    if doubtful is None:
        return "."
    point, comma = (_cure("decimal", f"decimal={mark!r}", repr(mark)) for mark in ".,")
    raise Fault(
        f"{shown(doubtful[0])} may have a decimal mark or a thousands mark. Pass "
        + point
        + " or "
        + comma
        + ".",
        doubtful[1],
    )


def numbers_of(column: Sequence[str], decimal: str) -> Array:
    """The column's numbers, with NaN for each cell that is not a finite number."""
    joined = "".join(column)
    try:
        if "_" in joined or (decimal == "," and "." in joined):
            raise ValueError
        plain = column if decimal == "." else (cell.replace(",", ".") for cell in column)
        numbers = np.fromiter(map(float, plain), float, len(column))
    except ValueError:
        numbers = np.array([_number(cell, decimal) for cell in column])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _number(cell: str, decimal: str) -> float:
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PLAIN[decimal]))
    return _TRUTH.get(cell.lower(), math.nan)


def are_numeric_labels(column: Sequence[str]) -> bool:
    """Whether labels are numbers, perhaps with faults among them, and not names."""
    spellings = {cell for cell in column if not is_missing(cell)}
    numeric = [cell for cell in spellings if is_number(cell) and cell.lower() not in _TRUTH]
    if len(numeric) < len(spellings):
        return len(numeric) > 10 * (len(spellings) - len(numeric))
    # Codes such as 01 and 001, or very long ones, would merge as numbers.
    are_codes = all(cell.isdigit() for cell in numeric)
    return not are_codes or len(set(map(float, numeric))) == len(numeric)


def look_alikes(labels: Array) -> tuple[str, str] | None:
    """Two words that differ only in case, width or a final full stop. Single letters may be meant so."""
    seen: dict[str, str] = {}
    for label in sorted(set(labels.tolist())):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if len(plain) > 1 and seen.setdefault(plain, label) != label:
            return seen[plain], label
    return None


def labels_of(column: Sequence[str], lines: Sequence[int], decimal: str | None) -> Array:
    """Numbers with the given decimal mark, or text if there is none."""
    spellings = set(column)
    are_regions = all(len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in spellings)  # EU, NA
    for cell in sorted(spellings, key=len):
        if is_missing(cell) and not are_regions:
            message = f"the label is missing ({shown(cell)}). Fill it in, or remove the row."
            raise Fault(message, lines[column.index(cell)])
        if "\n" in cell or len(cell) > 1000:
            message = f"the label {shown(cell)} runs on. Look for a quotation mark that is not closed."
            raise Fault(message, lines[column.index(cell)])
    if decimal is None:
        if column[-1].lower().rstrip(":") in ("total", "totals", "sum") and column.count(column[-1]) == 1:
            raise Fault("the last row holds totals, not a sample. Remove it.", lines[-1])
        composed = {cell: unicodedata.normalize("NFC", cell) for cell in spellings}
        if len(set(composed.values())) < len(spellings):  # é as one character, and as e with an accent
            column = [composed[cell] for cell in column]
        return np.array([from_text(cell) for cell in column])
    numbers = numbers_of(column, decimal)
    if np.isnan(numbers).any():
        row = int(np.argmax(np.isnan(numbers)))
        reason = "" if np.isnan(numbers).all() else " like the others"
        raise Fault(f"the label {shown(column[row])} is not a number{reason}.", lines[row])
    return whole_if_possible(numbers)
