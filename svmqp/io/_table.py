"""A table of any format, as typed columns."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._process import check_fits
from svmqp.errors import _cure
from svmqp.io._cells import is_empty
from svmqp.io._files import Fault, shown
from svmqp.io._limits import MOST_CELLS
from svmqp.io._record import ReadOptions

_BYTES_PER_CELL = 16  # once in its column, and once in X


@dataclass
class DataTable:
    names: list[str]  # "" where a column has none
    columns: list[Array]  # floats with NaN for a gap, or cells with "" for an empty one
    lines: Array  # of each row
    is_blank: Array  # the rows that hold nothing at all
    decimal: str | None  # the style of numbers in text cells, if it is known
    doubtful_marks: str = ",."  # those that may mark thousands as well as decimals
    is_typed: bool = True  # whether the format tells text from numbers
    nominal: Collection[int] = ()  # the columns that are declared to be categories
    shortest: tuple[float, int] = (np.inf, 0)  # how many cells the shortest row has, and its line

    def title(self, j: int) -> str:
        return shown(self.names[j] or j)

    def or_ignore(self, j: int) -> str:
        return (
            ", or pass " + _cure("ignore", f"ignore=[{self.title(j)}]", self.title(j)) + " to leave it out."
        )


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise Fault(
            f"the table has more than the limit of {MOST_CELLS:,} cells. Split it, or use LIBSVM text."
        )
    check_fits(_BYTES_PER_CELL * count, f"A table of {count:,} cells", "Split it, or use LIBSVM text.")


def used_columns(names: list[str], columns: list[Array], lines: Array, options: ReadOptions) -> list[int]:
    """The positions of the columns that have a name or a value. No value may stand beyond the names."""
    for count, column in reversed(list(enumerate(columns, 1))[len(names) :]):
        for line in lines[~is_empty(column)]:
            raise Fault(f"the row has {count} values, but the table has {len(names)} columns.", line)
    if options.preparation and not any(names):  # columns go by position, and one may hold only gaps
        return list(range(len(names)))
    return [j for j, name in enumerate(names) if name or not is_empty(columns[j]).all()]
