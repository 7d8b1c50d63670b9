"""A table of any format, as a rectangle of delimited text from which pandas reads columns."""

from __future__ import annotations

import csv
import io
from array import array
from collections.abc import Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._preparation import GAPS, is_gap
from svmqp.errors import _cure
from svmqp.io._cells import is_number, numbers_of
from svmqp.io._csv_header import Row, columns_of
from svmqp.io._files import Fault, shown, spans_of

_SPANS_AT_ONCE = 48  # for one call of pandas
_THREADS, _FEW_ROWS, _MOST_LISTED = 4, 100, 200
_GAPS = [*GAPS, *map(str.upper, GAPS), "NaN"]
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass
class CsvTable:
    names: list[str]  # empty without a header
    sample: list[list[str]]  # the top of each column
    places: list[int]  # of the columns among the fields of a line
    lines: Array  # of each row
    text: bytes
    separator: str
    spans: list[slice]  # of whole rows in the text
    odd_ends: Set[str] = frozenset()  # a line whose last cell is one of these may be no row
    shortest: Row | None = None
    nominal: Sequence[int] = ()  # the columns that the file or the model declares to be categories
    as_text: dict[int, Array] = field(default_factory=dict)  # the columns whose cells have been read

    def title(self, j: int) -> str:
        return shown((self.names and self.names[j]) or j)

    def cells(self, *columns: int) -> list[Array]:
        if unread := [j for j in columns if j not in self.as_text]:
            self.read([], unread)
        return [self.as_text[j] for j in columns]

    def read(self, columns: list[int], texts: list[int], decimal: str = ".") -> Array:
        """The numbers in `columns`, with NaN for any other cell. The same pass keeps `texts` for `cells`."""
        import pandas as pd

        is_padded = b'"' in self.text or f"{self.separator} ".encode() in self.text[self.spans[0]]
        settings: Any = {"sep": self.separator, "decimal": decimal, "skipinitialspace": is_padded}
        settings |= {"dtype": {self.places[j]: object for j in texts}, "keep_default_na": False}
        if len(self.lines) > _FEW_ROWS:  # with fewer it does not pay; the last column keeps its `odd_ends`
            settings["na_values"] = {self.places[j]: _GAPS for j in columns if j < len(self.places) - 1}
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # later versions are always exact
            settings["float_precision"] = "round_trip"
        # Below a row of floats, pandas tries no integers, refuses a longer row, and pads a shorter one.
        zeros = self.separator.join(["0e0"] * (self.places[-1] + 1)).encode() + b"\n"

        def parsed(first: int) -> list[Array]:
            pieces = chain([zeros], (self.text[span] for span in self.spans[first : first + _SPANS_AT_ONCE]))
            stream: Any = SimpleNamespace(read=lambda _: next(pieces, b""), __iter__=pieces.__iter__)
            frame = pd.read_csv(stream, header=None, skip_blank_lines=False, low_memory=False, **settings)
            fields = [np.asarray(field)[1:] for _, field in frame.items()]
            if fields[-1].dtype == object and self.odd_ends & {str(cell).strip() for cell in set(fields[-1])}:
                raise pd.errors.ParserError("a line may be no row")
            return [fields[place] for place in self.places]

        with ThreadPoolExecutor(_THREADS) as pool:
            parts = list(zip(*pool.map(parsed, range(0, len(self.spans), _SPANS_AT_ONCE)), strict=True))
        if sum(map(len, parts[0])) != len(self.lines):
            raise pd.errors.ParserError("a row spans lines")
        for j, pieces in enumerate(parts):  # those left out too: the word often stands below names
            is_total = str(last := pieces[-1][-1]).strip().lower().rstrip(":") in _TOTALS
            if is_total and j not in self.nominal and last not in np.concatenate(pieces)[:-1]:
                raise Fault("the last row holds totals, not a sample. Remove it.", self.lines[-1])
        for j in texts:
            codes, spellings = pd.factorize(np.concatenate(parts[j]))
            self.as_text[j] = np.array([cell.strip() for cell in spellings], object)[codes]
        numbers, doubtful = np.empty((len(self.lines), len(columns)), order="F"), {}
        for j, column in zip(columns, numbers.T, strict=True):
            if np.result_type(*parts[j]).hasobject or np.isinf(np.concatenate(parts[j], out=column)).any():
                doubtful[j] = column
        # Only what pandas could not read as numbers and gaps is looked at cell by cell.
        for cells, column in zip(self.cells(*doubtful), doubtful.values(), strict=True):
            column[:] = numbers_of(cells, decimal)
        return numbers

    def fault(self, j: int, is_bad: Array, *, is_needed: bool) -> tuple[int, str]:
        """The line and the description of a column's first cell that is no number. A model may need it."""
        cells, name = self.cells(j)[0], self.title(j)
        is_text = is_bad & ~np.fromiter(map(is_gap, cells), bool)
        row = np.argmax(is_text if is_text.any() else is_bad)
        cell = shown(cells[row])
        if not is_text.any():
            fault = f"has no value ({cell}). Fill in its gaps in {is_bad.sum():,} of {len(cells):,} rows"
        elif is_bad.all() and not is_needed and not is_number(cells[row]):
            label = _cure("label", f"label={name}", name)
            fault = f"holds text, such as {cell}. Encode it as numbers, pass " + label + " if it is the label"
        else:
            style = (
                " with the others' decimal mark"
                if any(numbers_of(cells[[row]], m) < np.inf for m in ".,")
                else ""
            )
            fault = f"holds {cell}, which is not a finite number{style}. Correct it"
        return self.lines[row], f"column {name} " + fault + ("." if is_needed else or_ignore(name))


def or_ignore(column: str) -> str:
    return ", or pass " + _cure("ignore", f"ignore=[{column}]", column) + " to leave it out."


def joined(faults: list[tuple[int, str]], advice: str = "") -> Fault:
    """One error for all the faults, by line."""
    (first_line, message), *others = sorted(faults, key=lambda fault: fault[0])
    for line, text in others[:_MOST_LISTED]:
        message += f"\nline {line}: " + text
    if len(others) > _MOST_LISTED:
        message += f"\n{len(others) - _MOST_LISTED:,} more columns have faults."
    return Fault(message + (advice and ("\n" if others else " ") + advice), first_line)


def table_of(heading: Row | None, top: list[Row], rest: Iterable[Row], separator: str = "") -> CsvTable:
    """`top` and `rest` are the rows below the heading. Each is checked, and written in full."""
    names, sample = columns_of(heading, top, separator)
    width, shortest, lines = len(sample), top[0], array("q")
    unused = {j for j in range(width - 1) if not (names and names[j])}
    mark = ";" if separator == ";" else "\t"  # a semicolon tells of the file's numbers
    writer = csv.writer(stream := io.StringIO(), delimiter=mark)
    for row in chain(top, rest):
        if heading and row.cells == heading.cells:  # joined files repeat their header
            continue
        # Only a named column may be left out at the end, and the table must not be mostly such gaps.
        if len(row.cells) > width or row.length < (width // 2 if heading else width):
            count = f"the row has {len(row.cells)} values, but the table has {width} columns"
            raise Fault(count + (f" (separated by {separator!r})" if separator else "") + ".", row.line)
        writer.writerow(cells := row.cells + [""] * (width - len(row.cells)))
        unused = unused and {j for j in unused if not cells[j]}
        shortest = row if row.length < shortest.length else shortest
        lines.append(row.line)
    kept, text = [j for j in range(width) if j not in unused], stream.getvalue().encode()
    names, sample = names and [names[j] for j in kept], [sample[j] for j in kept]
    has_long_cells = text.count(b"\n") > len(lines)  # then a line's end need not be a row's
    spans = [slice(None)] if has_long_cells else list(spans_of(text, 0, len(text)))
    return CsvTable(names, sample, kept, np.array(lines), text, mark, spans, shortest=shortest)
