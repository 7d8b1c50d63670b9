"""From delimited text to a rectangle of cells: the separator, quoting, and empty rows and columns."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from svmqp.errors import _cure
from svmqp.io._cells import from_text, is_missing, is_number
from svmqp.io._csv_header import SAMPLE_ROWS, Row, split_heading, usual_width
from svmqp.io._files import Fault

_SEPARATORS = "\t;|, "  # ties go to the earlier, since commas and spaces also occur inside cells
_SAMPLE_CHARACTERS = 100_000


class Grid(NamedTuple):
    names: list[str] | None
    columns: list[tuple[str, ...]]
    lines: list[int]
    separator: str


def parse_grid(text: str, separator: str | None, header: bool | None, known_names: Collection[str]) -> Grid:
    """`known_names` are column names that the caller expects, which settle what is a header."""
    if hint := re.match(r'"?sep=(.)"?[^\w\n]*\n', text):  # Excel's way to state the separator
        separator, text = separator or hint[1], text[hint.end() - 1 :]
    separator = separator or max(_SEPARATORS, key=lambda candidate: _merit(text, candidate))
    try:
        rows = list(_rows(text, separator))
    except Fault:  # perhaps only stray spaces after closing quotes
        rows = list(_rows(re.sub(rf'" +(?={re.escape(separator)}|\n|$)', '"', text), separator))
    if not rows:
        raise Fault("there are no rows of data.")
    top = text[:_SAMPLE_CHARACTERS].split("\n")
    spaced = {line for line, content in enumerate(top, 1) if f"{separator} " in content}
    heading, body = split_heading(rows, header, known_names, spaced)
    if heading is not None:
        body = [row for row in body if row.cells != heading.cells]  # joined files repeat their header
    if not body:
        raise Fault("there are no rows of data below the header.")
    width = max(len(heading.cells) if heading else 0, usual_width(body[:SAMPLE_ROWS]))
    if heading is not None and len(heading.cells) < width:
        raise Fault(
            f"the header names {len(heading.cells)} columns, but rows have {width}. Name every column, and "
            "quote cells that hold the separator. If this line is a title, pass "
            + _cure("no header", "header=False")
            + ".",
            heading.line,
        )
    for row in body:
        # Only a named column may be left empty at the end, and the table must not be mostly such gaps.
        if len(row.cells) > width or len(row.cells) < (width // 2 if heading else width):
            raise Fault(
                f"the row has {len(row.cells)} values, but the table has {width} columns "
                f"(separated by {separator!r}).",
                row.line,
            )
    columns = list(zip_longest(*(row.cells for row in body), fillvalue=""))
    columns += [("",) * len(body)] * (width - len(columns))
    names = _names(heading) if heading else None
    kept = [j for j in range(width) if any(columns[j]) or (names and names[j])]
    return Grid(
        names and [names[j] for j in kept], [columns[j] for j in kept], [row.line for row in body], separator
    )


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            while cells and cells[-1] in ("", "\x1a"):  # \x1a ends DOS files
                cells.pop()
            is_one_text = len(cells) == 1 or (separator == " " and cells[:1] == ["#"])
            is_comment = is_one_text and cells[0].startswith("#") and not is_missing(cells[0])
            if cells and not is_comment:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Fault(f"a quotation mark is not closed, or a cell is too long ({error}).", line) from None


def _merit(text: str, separator: str) -> tuple[float, bool]:
    """How far this separator turns the first lines into numbers. Any split at all beats none."""
    sample = list(islice(_rows(text[:_SAMPLE_CHARACTERS].lstrip(), separator, strict=False), SAMPLE_ROWS))
    split = [row.cells for row in sample if len(row.cells) > 1]
    return sum(sum(map(is_number, cells)) / len(cells) for cells in split), bool(split) and separator != " "


def _names(heading: Row) -> list[str]:
    names = [from_text(" ".join(cell.split("\n"))) for cell in heading.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise Fault(f"two columns are named {repeated[0][:40]!r}. Rename one.", heading.line)
    return names
