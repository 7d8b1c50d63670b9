"""From delimited text to a table: the separator, quoting, and lines that are no rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, islice

import numpy as np

from svmqp.io._cells import is_gap, is_number
from svmqp.io._csv_header import SAMPLE_ROWS, Row, split_heading
from svmqp.io._files import Fault, spans_of
from svmqp.io._limits import MOST_CELLS
from svmqp.io._record import Options
from svmqp.io._table import Table, columns_of, table_of

_SEPARATORS = "\t;|, "  # ties go to the earlier, since commas and spaces also occur inside cells
_SAMPLE_BYTES = 100_000
_SPAN_BYTES = 200_000  # of each column, for one call of pandas


def csv_table(text: bytes, options: Options) -> Table:
    separator = options.separator
    if hint := re.match(rb'"?sep=([ -~\t])"?[^\w\n]*\n', text):  # Excel's way to state the separator
        separator, text = separator or hint[1].decode(), text[hint.end() - 1 :]
    separator = separator or _separator(text[:_SAMPLE_BYTES].lstrip())
    heading, top = split_heading(_rows(text, separator), options)
    table = _as_it_stands(text, separator, heading, top)
    rows = dropwhile(lambda row: row.line < top[0].line, _rows(text, separator))
    return table or table_of(heading, top, rows, separator)


def _as_it_stands(text: bytes, separator: str, heading: Row | None, top: list[Row]) -> Table | None:
    """The table, if every line of its body is plainly one whole row. Then only pandas need parse it."""
    names, sample = columns_of(heading, top, separator)
    mark, width = separator.encode(), len(sample)
    start = sum(map(len, islice(io.BytesIO(text), top[0].line - 1)))
    blanks = len(text[-99:]) - len(text[-99:].rstrip(b"\n"))
    outline = text.translate(None, bytes(set(range(256)) - set(mark + b'"\n'))).replace(b'""', b"")
    outline = outline[: len(outline) - blanks].split(b"\n", top[0].line - 1)[-1] + b"\n"
    # An empty row, a comment or the header again. Some spaces lie outside ASCII.
    name = next(filter(None, heading.cells), "").encode().lstrip(bytes(range(128, 256))) if heading else b"#"
    no_row = re.compile(rb'\n[\t "%b\x80-\xff]*+(?:[#\n]|\Z|%b)' % (mark, re.escape(name)))
    if (
        separator not in "\t;|,"
        or len(outline) > MOST_CELLS
        or outline != (mark * (width - 1) + b"\n") * (len(outline) // width)
        or not all(any(cells) or (names and names[j]) for j, cells in enumerate(sample))
        or no_row.search(text, start, len(text) - blanks)
    ):
        return None
    lines = top[0].line + np.arange(len(outline) // width)
    spans = [span for span in spans_of(text, start, _SPAN_BYTES * width) if span.start < len(text) - blanks]
    return Table(names, sample, list(range(width)), lines, text, separator, spans, separator)


def _rows(text: bytes, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """All but empty lines and comments."""
    source, padding = [""], re.compile(rf'" +(?={re.escape(separator)}|$)')

    def lines() -> Iterator[str]:
        for raw in io.BytesIO(text):
            source[0] = line = raw.decode(errors="ignore")  # a sample can end within a character
            yield (
                line.replace("\t", " ")
                if separator == " "
                else padding.sub('"', line)
                if '" ' in line
                else line
            )

    reader, line = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            while cells and not cells[-1]:
                cells.pop()
            is_one_text = len(cells) == 1 or (separator == " " and cells[:1] == ["#"])
            if cells and not (is_one_text and cells[0].startswith("#") and not is_gap(cells[0])):
                length = len(cells if separator == " " else raw)
                yield Row(line, cells, length, source[0][0] == '"', f"{separator} " in source[0])
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Fault(f"a quotation mark is not closed, or a cell is too long ({error}).", line) from None


def _separator(text: bytes) -> str:
    """The one that best turns the first lines into numbers. Any split at all beats none."""
    merits, regular = {}, []
    for separator in _SEPARATORS:
        rows = list(islice(_rows(text, separator, strict=False), SAMPLE_ROWS))
        split = [row for row in rows if len(row.cells) > 1]
        share = sum(sum(map(is_number, row.cells)) / len(row.cells) for row in split)
        merits[separator] = share, len(split) * (separator != " ")
        lower = rows[len(rows) // 2 :]
        texts = (cell for row in lower for cell in row.cells if not is_number(cell))
        is_marked = all(row.length > 1 and (separator != "," or row.is_spaced) for row in lower)
        if is_marked and not any('"' in text or sum(map(is_number, text.split())) > 1 for text in texts):
            regular.append(separator)
    best = max(merits, key=merits.__getitem__)
    # Spaces also stand inside names and cells, as in `size 1`, so they give way to what splits every row.
    return regular[0] if best == " " and regular else best
