"""What one cell of a table means: a number in either decimal style, a word, or nothing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._preparation import is_gap

_TRUTH = {"true": 1.0, "false": 0.0}
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")
_GROUPS = " \xa0\u202f'’"  # these mark thousands in either style
_PATTERN = r"[-+−]?(?:(?:\d+|[1-9]\d?\d?(?:[{1}]\d\d\d)+)(?:[{0}]\d*)?|[{0}]\d+)(?:[eE][-+−]?\d+)?"
_NUMBER = {point: re.compile(_PATTERN.format(point, group + _GROUPS)) for point, group in (".,", ",.")}
_TO_PLAIN = {point: str.maketrans(f"−{point}", "-.", group + _GROUPS) for point, group in (".,", ",.")}


def is_number(cell: str) -> bool:
    """Whether the cell is a number in either style."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell)) or cell.lower() in _TRUTH


def as_text(text: str) -> str:
    """Text with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decimal_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """The mark of the first number that can be read in only one way, as 1,234 cannot."""
    marks = ([mark for mark in ".," if _NUMBER[mark].fullmatch(cell)] for cells in columns for cell in cells)
    return next((found[0] for found in marks if len(found) == 1), None)


def numbers_of(column: Array, decimal: str) -> Array:
    """The column's numbers, with NaN for each cell that is not a finite number."""
    is_proper, to_plain = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal]
    known = {c: float(c.translate(to_plain)) if is_proper(c) else _TRUTH.get(c.lower()) for c in set(column)}
    numbers = np.array(list(map(known.get, column)), float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def are_numeric_labels(labels: Iterable[str], model: Model | None) -> bool:
    """Whether labels are numbers, perhaps with faults among them, and not names."""
    if model is not None and (model.classes is None or model.classes.dtype.kind in "bUO"):
        return model.classes is None or model.classes.dtype.kind == "b"  # TRUE and FALSE read as 1 and 0
    spellings = {cell for cell in set(labels) if not is_gap(cell)}
    numeric = [cell for cell in spellings if is_number(cell) and cell.lower() not in _TRUTH]
    if len(numeric) < len(spellings):
        return len(numeric) > 10 * (len(spellings) - len(numeric))
    # Codes such as 01 and 001, or very long ones, would merge as numbers.
    return not all(map(str.isdigit, numeric)) or len(set(map(float, numeric))) == len(numeric)


def are_row_names(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)


def look_alikes(words: Iterable[str], known: Collection[str] = ()) -> dict[str, str]:
    """For each other word, the known or earlier one that differs only in case, width or a final stop."""
    seen: dict[str, str] = {}
    every = [*sorted(known), *sorted(set(words).difference(known))]
    firsts = {w: seen.setdefault(unicodedata.normalize("NFKC", w).casefold().rstrip("."), w) for w in every}
    return {word: first for word, first in firsts.items() if first != word and word not in known}
