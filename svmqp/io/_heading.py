"""A table's top: telling titles and the header from rows, without ever losing a row."""

from __future__ import annotations

import re
from collections import Counter
from itertools import dropwhile, zip_longest
from operator import not_
from statistics import mode, multimode
from typing import NamedTuple

from svmqp._model import Origin
from svmqp._preparation import GAPS
from svmqp.errors import _cure
from svmqp.io._cells import are_row_names, is_number
from svmqp.io._files import Fault, from_text
from svmqp.io._record import ReadOptions

SAMPLE_ROWS = 200
LABEL_NAMES = {"label", "class", "target"}


class Row(NamedTuple):
    """A row as it looks. Only the layout is taken from it, and no value."""

    line: int
    cells: list[str]  # without empty ones at the end
    length: int  # with them
    source: str = ""  # its text, in a delimited file


def row_of(line: int, cells: list[str], source: str = "") -> Row:
    return Row(line, list(dropwhile(not_, cells[::-1]))[::-1], len(cells), source)


def layout_of(rows: list[Row], options: ReadOptions) -> tuple[list[str], int, list[Row]]:
    """Each column's name or "", the last line before the data, and the rows of data among these top ones."""
    heading, body = _split(rows, options) if rows else (None, [])
    if not body:
        raise Fault("there are no rows of data.")
    if heading is None:
        return [""] * mode(row.length for row in body), body[0].line - 1, body
    names = [from_text(cell.replace("\n", " ")) for cell in heading.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    width = max(multimode(len(row.cells) for row in body))
    if len(names) == width - 1 and (j := _unnamed_column(heading, body, options)) is not None:
        names.insert(j, "")
    if len(names) < width:
        raise Fault(
            f"the header names {len(names)} columns, but rows have {width}. Name every column, and quote "
            "cells that hold the separator. If this line is a title, pass "
            f"{_cure('no header', 'header=False')}.",
            heading.line,
        )
    return names, heading.line + heading.source.count("\n"), body


def _split(rows: list[Row], options: ReadOptions) -> tuple[Row | None, list[Row]]:
    """The header, if any, and the rows below it."""
    # What rows of data look like is judged some way below the top.
    lower = [row.cells for row in rows]
    lower = [cells for cells in lower if any(map(is_number, cells))] or lower
    lower = lower[len(lower) // 2 :]
    width = max(multimode(map(len, lower)))
    typical = enumerate(zip_longest(*lower, fillvalue=""))
    numeric = {j for j, column in typical if 2 * sum(map(is_number, column)) > len(column)}
    counts = Counter(entry for row in rows for entry in enumerate(row.cells) if entry[0] not in numeric)
    known = options.known_names
    categories = options.known_texts - known

    def above_numbers(row: Row) -> list[str]:
        return [cell for j, cell in enumerate(row.cells) if j in numeric and cell not in GAPS]

    def has_a_category(row: Row) -> bool:
        return any(cell and (counts[j, cell] > 1 or cell in categories) for j, cell in enumerate(row.cells))

    def has_values(row: Row) -> bool:
        return any(map(is_number, cells)) if (cells := above_numbers(row)) else has_a_category(row)

    def is_full(row: Row) -> bool:
        return len(row.cells) >= width and sum(map(bool, row.cells)) >= max(len(numeric), min(width, 2))

    def is_prose(row: Row) -> bool:
        return (
            ", " in row.source and ", " not in rows[-1].source and not all(map(is_number, above_numbers(row)))
        )

    def may_be_names(row: Row) -> bool:
        # Too few names just above the data are no title: unquoted decimal commas look like that.
        is_wide = is_full(row) or (row is rows[first - 1] and len(row.cells) > 1 and not is_prose(row))
        return is_wide and not has_values(row) and not GAPS.issuperset(row.cells)

    def is_header(row: Row) -> bool:
        """Whether the first row is one although it may hold numbers, such as years or wavelengths."""
        if has_a_category(row):
            return False
        is_named = any(
            not is_number(c) and (c.lower() in {*LABEL_NAMES, "y"} or c in known) for c in row.cells
        )
        if not has_values(row) or is_named or known == set(row.cells):
            return True
        # Text above numbers is odd, and so is a text above others that all recur, and a row like years.
        rare = Counter(j for (j, _), count in counts.items() if count < 5)
        is_odd = (
            not all(map(is_number, above_numbers(row)))
            or (len(rows) > 20 and 1 in map(rare.get, range(width)))
            or (rows[1:] and list(filter(_counts_up, rows)) == [row])
        )
        if is_odd and len(row.cells) == width:
            raise Fault(
                "this line is unlike the rest, so it may be a header or a row of data. Correct it, or pass "
                f"{_cure('header', 'header=True')} or {_cure('no header', 'header=False')}.",
                row.line,
            )
        return False

    merits = [is_full(row) and 1 + (has_values(row) and not is_prose(row)) for row in rows]
    first = merits.index(max(merits))
    if options.header in (None, True) and (candidates := [i for i in range(first) if may_be_names(rows[i])]):
        # The earliest, so that a bad row below it is reported; but a title can have the table's width too.
        adjoining = (i for i in candidates if rows[i + 1].line == rows[i].line + 1)
        first = next((i for i in adjoining if not is_prose(rows[i])), candidates[-1])
    else:
        start = next((i for i in range(first) if has_values(rows[i]) or is_full(rows[i])), first)
        if not (is_header(rows[first]) if options.header is None and start == first else options.header):
            return None, rows[start:]
    return rows[first], [row for row in rows[first:] if row.cells != rows[first].cells]


def _counts_up(row: Row) -> bool:
    numbers = [float(cell) for cell in row.cells if cell.isdecimal()]
    return len(numbers) >= max(3, len(row.cells) - 1) and numbers == sorted(set(numbers))


def _unnamed_column(heading: Row, body: list[Row], options: ReadOptions) -> int | None:
    """A header that is one name short leaves out the row names, as R's does, or the label."""
    firsts = [row.cells[0] for row in body]
    if options.label == 0 or options.origin == Origin(label_position=0):
        return 0
    if all(re.search(r"(^|,)-?\d+,\d", row.source) and "." not in row.source for row in body):
        return None  # the further column may come from an unquoted decimal comma
    if heading.length > (named := len(heading.cells)):
        return named
    is_counted = firsts[:3] in (["0", "1", "2"], ["1", "2", "3"])
    is_no_chance = body[0].source[:1] == '"' or is_counted or len(firsts) >= 20 or not firsts[0].isdigit()
    if is_no_chance and are_row_names(firsts):
        return 0
    ends_in_label = list(map(is_number, body[0].cells)) == [True] * named + [False]
    return named if ends_in_label else None
