"""From delimited text to a table. The top rows give the layout, and pandas parses the body."""

from __future__ import annotations

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, count, filterfalse, islice, zip_longest
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from svmqp._linalg.arrays import Array
from svmqp._preparation import GAPS
from svmqp.io._cells import decimal_mark, is_empty, is_number
from svmqp.io._files import Fault, spans_of
from svmqp.io._heading import SAMPLE_ROWS, Row, layout_of, row_of
from svmqp.io._record import ReadOptions
from svmqp.io._table import DataTable, check_cells, used_columns

_SEPARATORS = "\t;|, "  # ties go to the earlier, since commas and spaces also occur inside cells
_SAMPLE_BYTES = 100_000
_PIECE_BYTES = 4_000_000
_THREADS = 4
_LEFT_OVER = re.compile(r"[\t;|,]|\d +-?\d")  # in a cell, a sign that its line was not split rightly
# Cells that would merge with others as floats: codes, and numbers that may overflow.
_LOSSY = re.compile(r"0\d+|\d{16,}|.*[eE]\+?(?:[3-9]\d\d|\d{4,})")
# From 3.1 on pandas rounds floats rightly by itself.
_EXACTLY = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}


def csv_table(text: bytes, options: ReadOptions) -> DataTable:
    separator = options.separator
    if hint := re.match(rb'"?sep=([ -~\t])"?[^\w\n]*\n', text):  # Excel's way to state the separator
        separator = separator or hint[1].decode()
        text = text[hint.end() - 1 :]
    separator = separator or _separator(text[:_SAMPLE_BYTES].decode(errors="ignore"))
    if separator == " ":
        text = text.replace(b"\t", b" ")
    elif not separator.isascii():  # pandas splits at one byte
        text = text.replace(separator.encode(), b"\x1f")
        separator = "\x1f"
    mark = re.escape(separator)
    # A comment is one cell, and no spreadsheet's error such as #N/A.
    comment = "#(?: .*)?" if separator == " " else rf"#(?![A-Z/0]+[!?]|N/A)[^\n{mark}]*{mark}*"
    rows = (row for row in _rows(text, separator) if row.cells and not re.fullmatch(comment, row.source))
    names, top, sample = layout_of(list(islice(rows, SAMPLE_ROWS)), options)
    width = len(names)

    # Comments, and the header again where files were joined, become empty lines, so rows keep their numbers.
    header = f'[ "]*{mark}[ "]*'.join(map(re.escape, names)) if any(names) else comment
    text = re.sub(rf'\n(?: *{comment}|[ "]*{header}[ "{mark}]*)(?![^\n])'.encode(), b"\n", text)
    if separator == "\t" and b"\t\t" in text:  # a row that is too long has tabs that only align it
        too_long = rb"(?m)^(?:[^\t\n]*+\t){%d}[\t ]*\S.*" % width
        text = re.sub(too_long, lambda row: re.sub(rb"\t+", b"\t", row[0].strip()), text)

    # pandas parses the columns whose top holds only numbers, and keeps the text of the others.
    tops = zip_longest(*(row.cells for row in sample), fillvalue="")
    filled = ([cell for cell in cells if cell not in GAPS] for cells in tops)
    numeric = {j: cells for j, cells in enumerate(filled) if cells and all(map(is_number, cells))}
    decimal = options.decimal or decimal_mark(chain(*numeric.values()))
    known = options.known_texts
    plain = {
        j for j, cells in numeric.items() if known.isdisjoint(cells) and not any(map(_LOSSY.fullmatch, cells))
    }
    if all(map(str.isdigit, numeric.get(last := width - 1, ()))):
        plain.discard(last)  # classes such as 1 and 01, of which the second may come late

    start = sum(map(len, islice(io.BytesIO(text), top)))
    length = max(width, *(row.length for row in sample))
    parse = partial(_parsed, text, plain=plain, separator=separator, decimal=decimal)
    try:
        *columns, heights = parse(spans_of(text, start, _PIECE_BYTES), length)
    except pd.errors.ParserError:  # a row is longer than those at the top, or a span ends within quotes
        length = max(length, *map(len, _reader(io.BytesIO(text[start:]), separator)))
        try:
            *columns, heights = parse([slice(start, None)], length)
        except pd.errors.ParserError:
            raise Fault("a quotation mark is not closed.", deque(_rows(text, separator), 1)[0].line) from None
    lines = top + 1 + np.cumsum(heights) - heights
    used = used_columns(names, columns, lines, options)

    # pandas fills a short row with gaps, so a row that ends in one is looked up in the text.
    lengths = np.full(len(lines), length)
    is_blank = np.zeros(len(lines), bool)
    source = text.split(b"\n") if (suspects := np.flatnonzero(is_empty(columns[used[-1]]))).size else []
    for row in suspects:
        cells: list[str] = next(_reader(map(source.__getitem__, count(lines[row] - 1)), separator))
        lengths[row] = len(cells)
        is_blank[row] = not "".join(cells).strip()
    if not (kept := ~is_blank | (lengths >= width) | (width == 1)).all():
        lines, lengths, is_blank, *columns = (column[kept] for column in (lines, lengths, is_blank, *columns))
    return DataTable(
        [names[j] for j in used],
        [columns[j] for j in used],
        lines,
        is_blank,
        decimal,
        separator,
        shortest=(np.searchsorted(used, lengths.min()), lines[lengths.argmin()]),
    )


def _parsed(
    text: bytes, spans: Iterable[slice], length: int, plain: set[int], separator: str, decimal: str | None
) -> list[Array]:
    """The columns, and after them how many lines each row takes.

    Where pandas meets text among the `plain` numbers, it keeps that span's cells as text.
    """
    check_cells(text.count(b"\n") * length)
    # Below a row of floats, pandas tries no integers, refuses a longer row, and pads a shorter one.
    zeros = separator.join(["0e0"] * length).encode() + b"\n"

    def parsed(span: slice) -> list[Array]:
        frame = pd.read_csv(
            io.BytesIO(zeros + memoryview(text)[span]),
            sep=separator,
            decimal=decimal or "\2",  # while the mark is in doubt, no number with one is parsed
            header=None,
            dtype=dict.fromkeys(set(range(length)) - plain, object),
            na_values=dict.fromkeys(plain, GAPS),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **_EXACTLY,
        )
        columns = [np.asarray(column) for _, column in frame.items()]
        heights = np.ones(len(frame), int)
        for j in range(length):
            if columns[j].dtype == object:
                codes, cells = pd.factorize(columns[j])
                cells = [*cells, ""]  # for the code of a gap, which is -1
                heights += np.array([cell.count("\n") for cell in cells])[codes]
                columns[j] = np.array(list(map(str.strip, cells)), object)[codes]
        return [column[1:] for column in (*columns, heights)]

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(map(np.concatenate, zip(*pool.map(parsed, spans), strict=True)))


def _reader(lines: Iterable[bytes], separator: str) -> Any:
    return csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)


def _rows(text: bytes, separator: str) -> Iterator[Row]:
    line = 1
    start = 0
    stream = io.BytesIO(text)
    for cells in (reader := _reader(stream, separator)):
        yield row_of(line, list(map(str.strip, cells)), text[start : stream.tell()].decode().strip())
        line = reader.line_num + 1
        start = stream.tell()


def _separator(text: str) -> str:
    """Of those that split most lines, the one with the fewest cells left unsplit, then the most numbers."""
    lines = re.findall(r"(?m)^ *[^#\n].*", re.sub(r'"[^"]*"', "q", text))[:SAMPLE_ROWS]

    def demerit(separator: str) -> tuple[bool, int, int]:
        rows = [line.split(separator.strip(" ") or None) for line in lines]
        cells = list(map(str.strip, chain(*rows)))
        unsplit = list(filter(_LEFT_OVER.search, filterfalse(is_number, cells)))
        numbers = 0 if separator == " " else sum(map(is_number, cells))  # spaces find one in "Room 1"
        return median_high([0, *map(len, rows[len(rows) // 2 :])]) < 2, len(unsplit), -numbers

    return min(_SEPARATORS, key=demerit)
