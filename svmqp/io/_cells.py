"""What a table's cells mean. A cell is a number that its format declared or pandas parsed, or else text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from svmqp._linalg.arrays import Array
from svmqp._preparation import GAPS
from svmqp.io._files import text_of

Cell: TypeAlias = str | float

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(GAPS, np.nan)
# Each style's decimal mark and thousands marks. No text holds \0, so "plain" has none of the latter.
_STYLES = {".": (".", ", \xa0\u202f'’"), ",": (",", ". \xa0\u202f'’"), "plain": (".", "\0")}
_PATTERN = r"[-+−]?(?:(?:\d+|[1-9]\d?\d?(?:[{1}]\d\d\d)+)(?:[{0}]\d*)?|[{0}]\d+)(?:[eE][-+−]?\d+)?"
NUMBER = {style: re.compile(_PATTERN.format(*marks)).fullmatch for style, marks in _STYLES.items()}


def is_number(text: str) -> bool:
    """Whether the text is a number in either decimal style, or a truth value."""
    return bool(NUMBER["."](text) or NUMBER[","](text) or text.lower() in ("true", "false"))


def is_empty(column: Array) -> Array:
    return column == "" if column.dtype == object else np.isnan(column)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way, as 1,234 cannot."""
    marks = ([mark for mark in ".," if NUMBER[mark](text)] for text in texts)
    return next((found[0] for found in marks if len(found) == 1), None)


def numbers_of(column: Array, style: str) -> Array:
    """The column's numbers, with NaN for a gap and infinity for any other text."""
    if column.dtype != object:
        return column
    point, groups = _STYLES[style]
    to_plain = str.maketrans(f"−{point}", "-.", groups)

    def number(cell: Cell) -> float:
        if not isinstance(cell, str):
            return cell
        if NUMBER[style](cell):
            return float(cell.translate(to_plain))
        return _WORDS.get(cell, _WORDS.get(cell.lower(), np.inf))

    codes, cells = pd.factorize(column)
    return np.fromiter(map(number, cells), float)[codes]


def are_row_names(cells: Iterable[Cell]) -> bool:
    texts = list(map(text_of, cells))
    return len(set(texts)) == len(texts) and all(text.isdigit() or not is_number(text) for text in texts)
