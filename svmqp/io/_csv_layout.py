"""From delimited text to a rectangle of cells: the separator, titles, the header and empty rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from svmqp.io._cells import from_text, is_missing, is_number
from svmqp.io._files import Fault

_SEPARATORS = "\t;|, "  # ties go to the earlier, since commas and spaces also occur inside cells
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 100_000
_LABEL_NAMES = {"label", "class", "target", "y"}


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty ones at the end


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
    heading, body = _split_heading(rows, header, known_names)
    if heading is not None:
        body = [row for row in body if row.cells != heading.cells]  # joined files repeat their header
    if not body:
        raise Fault("there are no rows of data below the header.")
    width = max(len(heading.cells) if heading else 0, _usual_width(body[:_SAMPLE_ROWS]))
    if heading is not None and len(heading.cells) < width:
        message = f"the header names {len(heading.cells)} columns, but rows have {width}. Name every column."
        raise Fault(message, heading.line)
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
            is_comment = len(cells) == 1 and cells[0].startswith("#") and not is_missing(cells[0])
            if cells and not is_comment:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Fault(f"a quotation mark is not closed, or a cell is too long ({error}).", line) from None


def _merit(text: str, separator: str) -> tuple[float, bool]:
    """How far this separator turns the first lines into numbers. Any split at all beats none."""
    sample = list(islice(_rows(text[:_SAMPLE_CHARACTERS].lstrip(), separator, strict=False), _SAMPLE_ROWS))
    split = [row.cells for row in sample if len(row.cells) > 1]
    return sum(sum(map(is_number, cells)) / len(cells) for cells in split), bool(split) and separator != " "


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _split_heading(
    rows: list[Row], header: bool | None, known_names: Collection[str]
) -> tuple[Row | None, list[Row]]:
    """The header, if any, and the rows below it. A row is passed over only if it cannot be data."""
    sample = rows[:_SAMPLE_ROWS]
    lower = [row for row in sample if any(map(is_number, row.cells))] or sample
    lower = lower[len(lower) // 2 :]
    width = _usual_width(lower)
    lower = [row for row in lower if len(row.cells) == width]
    numeric = [j for j in range(width) if 2 * sum(is_number(row.cells[j]) for row in lower) > len(lower)]
    textual = sorted(set(range(width)) - set(numeric))
    texts = {j: Counter(row.cells[j] for row in rows if len(row.cells) == width) for j in textual}

    def numbers_in(row: Row) -> int:
        return sum(is_number(row.cells[j]) for j in numeric if j < len(row.cells))

    def has_a_label(row: Row) -> bool:
        return len(row.cells) == width and any(row.cells[j] and texts[j][row.cells[j]] > 1 for j in textual)

    def is_full(row: Row) -> bool:
        return len(row.cells) >= width and sum(map(bool, row.cells)) >= max(len(numeric), min(width, 2))

    def is_names(row: Row) -> bool:
        gaps = any(cell and is_missing(cell) for cell in row.cells)
        is_data = numbers_in(row) or (gaps and (has_a_label(row) or all(map(is_missing, row.cells))))
        return not is_data and (is_full(row) or len(row.cells) >= max(width - 1, 2))

    first = next((i for i, row in enumerate(sample) if is_full(row) and (numbers_in(row) or not numeric)), 0)
    candidates = [i for i in range(first) if is_names(rows[i])]
    if candidates and header is not False:
        best = max(candidates, key=lambda i: (len(rows[i].cells) >= width, not has_a_label(rows[i]), i))
        if is_full(rows[best]) or best == first - 1:
            return rows[best], rows[best + 1 :]
    top = rows[first]
    if header is None and not has_a_label(top):
        odd = [top.cells[j] for j in numeric if j < len(top.cells) and not is_number(top.cells[j])]
        odd = [cell for cell in odd if not is_missing(cell)]
        # A text that occurs once, above texts that all recur, may name the column.
        odd += [top.cells[j] for j in textual if j < len(top.cells) and _stands_alone(texts[j], top.cells[j])]
        counts_up = width > 2 and top.cells == [str(j) for j in range(width)]  # pandas' default names
        words = [cell for cell in top.cells if not is_number(cell)]
        header = not numbers_in(top) or any(cell.lower() in _LABEL_NAMES for cell in words)
        header = header or any(cell in known_names for cell in words)
        header = header or (len(known_names) > 2 and set(known_names) == set(top.cells))
        if not header and (odd or counts_up):
            raise Fault(
                "this line may be a header or a row of data"
                + (f" (it has both numbers and {odd[0][:40]!r})" if odd else "")
                + ". Correct it, or pass header=True or header=False.",
                top.line,
            )
    if header:
        return top, rows[first + 1 :]
    start = next((i for i in range(first) if numbers_in(rows[i]) or is_full(rows[i])), first)
    start = next((i for i in range(start) if has_a_label(rows[i])), start)
    return None, rows[start:]


def _stands_alone(counts: Counter[str], cell: str) -> bool:
    return counts.total() > 20 and all(count > 4 for text, count in counts.items() if text != cell)


def _names(heading: Row) -> list[str]:
    names = [from_text(" ".join(cell.split("\n"))) for cell in heading.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise Fault(f"two columns are named {repeated[0][:40]!r}. Rename one.", heading.line)
    return names
