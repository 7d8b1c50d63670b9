"""From delimited text to a table: the separator, quoting, and lines that are no rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from svmqp.io._cells import is_gap, is_number
from svmqp.io._csv_data import read_table
from svmqp.io._csv_header import SAMPLE_ROWS, Row, columns_of, split_heading
from svmqp.io._files import Fault, spans_of
from svmqp.io._record import DataFile, ReadOptions
from svmqp.io._table import CsvTable, table_of

_SEPARATORS = "\t;|, "  # ties go to the earlier, since commas and spaces also occur inside cells
_SAMPLE_BYTES = 100_000


def read_csv(text: bytes, options: ReadOptions) -> DataFile:
    from pandas.errors import ParserError

    separator = options.separator
    if hint := re.match(rb'"?sep=([ -~\t])"?[^\w\n]*\n', text):  # Excel's way to state the separator
        separator, text = separator or hint[1].decode(), text[hint.end() - 1 :]
    separator = separator or _separator(text[:_SAMPLE_BYTES].lstrip())
    heading, top = split_heading(rows := _rows(text, separator), options)
    if table := _as_it_stands(text, separator, heading, top):
        with suppress(ParserError):
            return read_table(table, options)
    return read_table(table_of(heading, top, rows, separator), options)


def _as_it_stands(text: bytes, separator: str, heading: Row | None, top: list[Row]) -> CsvTable | None:
    """The table, on the guess that each line of its body is one whole row. Reading it tests the guess."""
    names, sample = columns_of(heading, top, separator)
    width, last_name = len(sample), heading.cells[-1] if heading else ""
    has_unused = not all(any(cells) or (names and names[j]) for j, cells in enumerate(sample))
    if separator not in "\t;|," or width == 1 or has_unused or is_number(last_name):
        return None
    start = sum(map(len, islice(io.BytesIO(text), top[0].line - 1)))
    end = len(text) - len(text[-99:]) + len(text[-99:].rstrip(b"\n"))
    spans, codes = list(spans_of(text, start, end)), np.frombuffer(text, np.uint8)
    counts = (sum(np.count_nonzero(codes[span] == ord(c)) for span in spans) for c in ("\n", separator))
    lines = top[0].line + np.arange(next(counts) + 1)
    if (marks := len(lines) * (width - 1)) > end - start or (b'"' in text and next(counts) != marks):
        return None  # rows are short, or a separator is quoted
    # An empty row and a comment end in an empty cell, and the header again in its last name.
    return CsvTable(names, sample, list(range(width)), lines, text, separator, spans, {"", last_name})


def _rows(text: bytes, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """All but empty lines and comments."""
    padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
    stream = io.BytesIO(text.replace(b"\t", b" ") if separator == " " else text)
    # A sample can end within a character.
    lines = (source := padding.sub('"', raw.decode(errors="ignore")) for raw in stream)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            while cells and not cells[-1]:
                cells.pop()
            is_one_text = len(cells) == 1 or (separator == " " and cells[:1] == ["#"])
            if cells and not (is_one_text and cells[0].startswith("#") and not is_gap(cells[0])):
                length = len(cells if separator == " " else raw)
                yield Row(line, cells, length, source[0] == '"', f"{separator} " in source)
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
        merits[separator] = share, 0 if separator == " " else len(split)
        lower = rows[len(rows) // 2 :]
        texts = (cell for row in lower for cell in row.cells if not is_number(cell))
        is_marked = all(row.length > 1 and (separator != "," or row.is_spaced) for row in lower)
        has_unsplit = any('"' in text or sum(map(is_number, text.split())) > 1 for text in texts)
        if lower and is_marked and not has_unsplit:
            regular.append(separator)
    best = max(merits, key=merits.__getitem__)
    # Spaces also stand inside names and cells, as in `size 1`, so they give way to what splits every row.
    return regular[0] if best == " " and regular else best
