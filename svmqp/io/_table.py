"""A table of any format, as a rectangle of delimited text from which pandas reads columns."""

from __future__ import annotations

import csv
import io
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import mode
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._preparation import GAPS
from svmqp.errors import _cure
from svmqp.io._cells import from_text, is_number, numbers_of
from svmqp.io._csv_header import SAMPLE_ROWS, Row, usual_width
from svmqp.io._files import Fault, shown
from svmqp.io._limits import MOST_CELLS

_GAP_SPELLINGS = [*GAPS, *map(str.upper, GAPS), "NaN"]
_MOST_THREADS = 8


@dataclass
class Table:
    names: list[str] | None
    sample: list[list[str]]  # the top of each column
    places: list[int]  # of the columns among the fields of a line
    lines: Array  # of each row
    text: bytes
    separator: str
    spans: list[slice]  # of whole rows in the text
    source: str  # the file's own separator
    shortest: Row | None = None
    nominal: Sequence[int] = ()  # the columns that the file declares to be categories
    _cells: dict[int, Array] = field(default_factory=dict)

    def title(self, j: int) -> str:
        return shown((self.names and self.names[j]) or j)

    def fetch(self, columns: list[int]) -> list[int]:
        """Read these columns as text in one pass, for `cells`."""
        self._read({}, columns, ".")
        return columns

    def cells(self, j: int) -> Array:
        return self._cells[self.fetch([j])[0]]

    def numbers(self, columns: list[int], decimal: str, texts: list[int]) -> Array:
        """A row for each column, with NaN for what is no finite number. The same pass fetches `texts`."""
        block = np.empty((len(columns), len(self.lines)))
        rows = dict(zip(columns, block, strict=True))
        plain = {j: rows[j] for j in rows if j not in self._cells and _are_plain(self.sample[j], decimal)}
        try:
            self._read(plain, list({*columns, *texts} - set(plain)), decimal)
        except ValueError:  # text further down
            plain = {}
        for j in self.fetch([j for j in columns if j not in plain or np.isinf(rows[j]).any()]):
            rows[j][:] = numbers_of(self._cells[j], decimal)
        return block

    def _read(self, numeric: dict[int, Array], texts: list[int], decimal: str) -> None:
        """Fill the `numeric` arrays, and keep the cells of `texts`."""
        import pandas as pd

        cells = {j: np.empty(len(self.lines), object) for j in texts if j not in self._cells}
        if not (arrays := {self.places[j]: column for j, column in (cells | numeric).items()}):
            return
        is_inexact = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)

        def parsed(span: slice) -> Any:
            return pd.read_csv(
                io.BytesIO(self.text[span]), sep=self.separator, decimal=decimal, skipinitialspace=True,
                header=None, usecols=list(arrays), dtype={place: a.dtype for place, a in arrays.items()},
                keep_default_na=False, na_values={self.places[j]: _GAP_SPELLINGS for j in numeric},
                **{"float_precision": "round_trip"} if is_inexact else {},
            )  # fmt: skip

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            end = 0
            for frame in pool.map(parsed, self.spans):
                start, end = end, end + len(frame)
                for place, column in frame.items():
                    arrays[place][start:end] = column.to_numpy()
        assert end == len(self.lines)
        for j, column in cells.items():
            codes, spellings = pd.factorize(column)
            self._cells[j] = np.array([cell.strip() for cell in spellings], object)[codes]


def _are_plain(cells: list[str], decimal: str) -> bool:
    try:
        return all(
            cell in _GAP_SPELLINGS or float(cell.replace(decimal, ".")) < np.inf for cell in set(cells)
        )
    except ValueError:
        return False


def columns_of(
    heading: Row | None, top: list[Row], separator: str
) -> tuple[list[str] | None, list[list[str]]]:
    """The names, and the first cells of each column."""
    if not top:
        raise Fault("there are no rows of data" + " below the header" * bool(heading) + ".")
    top = top[:SAMPLE_ROWS]
    # A last column that is mostly empty needs a name, or some row that fills it.
    length = mode(row.length for row in top)
    filled = [len(row.cells) for row in top if row.length == length]
    width = max(len(heading.cells), usual_width(top)) if heading else max(filled)
    sample = [[row.cells[j] if j < len(row.cells) else "" for row in top] for j in range(width)]
    if heading is None:
        return None, sample
    names = [from_text(" ".join(cell.split("\n"))) for cell in heading.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Fault(f"two columns are named {repeated[0][:40]!r}. Rename one.", heading.line)
    if len(names) == width - 1:
        names = _with_one_more(names, heading, top[0], sample, separator)
    if len(names) < width:
        raise Fault(
            f"the header names {len(names)} columns, but rows have {width}. Name every column, and quote "
            "cells that hold the separator. If this line is a title, pass "
            + _cure("no header", "header=False")
            + ".",
            heading.line,
        )
    return names, sample


def _with_one_more(
    names: list[str], heading: Row, first: Row, sample: list[list[str]], separator: str
) -> list[str]:
    """A header that is one name short leaves out the row names, as R's does, or the label."""
    is_whole = [all(cell.lstrip("-").isdigit() for cell in column) for column in sample]
    has_point = any("." in cell and is_number(cell) for column in sample for cell in column)
    if separator == "," and not has_point and any(map(all, pairwise(is_whole[first.is_quoted :]))):
        return names  # the further column may come from an unquoted decimal comma
    is_counted = sample[0] in ([str(i + base) for i in range(len(sample[0]))] for base in (0, 1))
    is_no_chance = first.is_quoted or is_counted or len(sample[0]) >= 20 or not is_whole[0]
    if heading.length == len(names) and is_no_chance and are_row_names(sample[0]):
        return ["", *names]
    ends_in_label = list(map(is_number, first.cells)) == [True] * len(names) + [False]
    return [*names, ""] if heading.length > len(names) or ends_in_label else names


def are_row_names(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)


def table_of(heading: Row | None, top: list[Row], rows: Iterable[Row], separator: str = "") -> Table:
    """`rows` are all below the heading, and `top` the first of them. Each is checked, and written in full."""
    names, sample = columns_of(heading, top, separator)
    width, shortest, lines = len(sample), top[0], array("q")
    unused = {j for j in range(width) if not (names and names[j])}
    least, buffer = width // 2 if heading else width, io.BytesIO()
    writer: Any = csv.writer(stream := io.TextIOWrapper(buffer, "utf-8", newline=""), delimiter="\t")
    for row in rows:
        if heading and row.cells == heading.cells:  # joined files repeat their header
            continue
        # Only a named column may be left out at the end, and the table must not be mostly such gaps.
        if len(row.cells) > width or row.length < least:
            count = f"the row has {len(row.cells)} values, but the table has {width} columns"
            raise Fault(count + f" (separated by {separator!r})" * bool(separator) + ".", row.line)
        if len(lines) * width > MOST_CELLS:
            raise Fault(f"the table has more than the limit of {MOST_CELLS:,} cells. Split it.", row.line)
        cells = row.cells + [""] * (width - len(row.cells))
        unused = unused and {j for j in unused if not cells[j]}
        shortest = row if row.length < shortest.length else shortest
        lines.append(row.line)
        writer.writerow(cells)
    stream.flush()
    kept = [j for j in range(width) if j not in unused]
    names, sample = names and [names[j] for j in kept], [sample[j] for j in kept]
    text, spans = buffer.getvalue(), [slice(None)]
    return Table(names, sample, kept, np.array(lines), text, "\t", spans, separator, shortest)
