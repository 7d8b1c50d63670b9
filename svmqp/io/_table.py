"""A table of any format, as typed columns."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._process import check_fits
from svmqp.errors import _cure
from svmqp.io._cells import is_empty
from svmqp.io._files import Fault, shown
from svmqp.io._limits import MOST_CELLS
from svmqp.io._record import ReadOptions

_BYTES_PER_CELL = 24  # in its column and in X, with room for the text and the pieces that are being parsed


@dataclass
class DataTable:
    names: list[str]  # "" where a column has none
    columns: list[Array]  # floats with NaN for a gap, or cells with "" for an empty one
    lines: Array  # of each row
    is_blank: Array  # the rows that hold nothing at all
    decimal: Any  # the style of numbers in text cells, or None until it is known
    separator: str = ""  # a format without one declares what is text and what is a number
    nominal: Collection[int] = ()  # the columns that are declared to be categories
    shortest: tuple[float, int] = (np.inf, 0)  # how many cells the shortest row has, and its line

    def title(self, j: int) -> str:
        return shown(self.names[j] or j)

    def or_ignore(self, j: int) -> str:
        title = self.title(j)
        return f", or pass {_cure('ignore', f'ignore=[{title}]', title)} to leave it out."


def position_of(key: str | int, names: list[str], what: str) -> int:
    """Of a column or a sheet, by name or position. A number beyond the positions may be a year."""
    count = len(names)
    if key not in names and str(key).removeprefix("-").isdecimal() and -count <= int(key) < count:
        return int(key) % count
    if str(key) not in names:
        named = f"The names are {names[:30]}" if any(names) else "There is no header"
        raise Fault(f"there is no {what} {key!r}. {named}, and the positions run from 0 to {count - 1}.")
    return names.index(str(key))


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise Fault(
            f"the table has more than the limit of {MOST_CELLS:,} cells. Split it, or use LIBSVM text."
        )
    check_fits(_BYTES_PER_CELL * count, f"A table of {count:,} cells", "Split it, or use LIBSVM text.")


def used_columns(names: list[str], columns: Any, lines: Array, options: ReadOptions) -> list[int]:
    """The positions of the columns that have a name or a value. No value may stand beyond the names."""
    for count, column in enumerate(columns[len(names) :], len(names) + 1):
        for line in lines[~is_empty(column)]:
            raise Fault(f"the row has {count} values or more, but the table has {len(names)} columns.", line)
    if options.preparation and not any(names):  # columns go by position, and one may hold only gaps
        return list(range(len(names)))
    return [j for j, name in enumerate(names) if name or not is_empty(columns[j]).all()]
