"""Excel workbooks, through openpyxl. A formula gives the value that was stored with it; nothing is run."""

from __future__ import annotations

import io
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from svmqp._process import own_warnings
from svmqp.errors import SvmqpWarning, _cure
from svmqp.io._cells import is_number
from svmqp.io._csv_header import Row, split_heading
from svmqp.io._files import Fault, check_size, contents, shown
from svmqp.io._libsvm_text import format_number
from svmqp.io._limits import MOST_SHEET_CELLS
from svmqp.io._record import ReadOptions
from svmqp.io._table import CsvTable, table_of

_LAST_ROW = 1 << 20  # of a sheet in Excel
# openpyxl lets out whatever a damaged part causes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, SyntaxError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
)


def is_workbook(stream: Any) -> bool:
    return bool(stream.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")))


def sheet_table(stream: Any, options: ReadOptions) -> CsvTable:
    data = contents(stream)
    with _reporting_damage():
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            expanded = sum(member.file_size for member in archive.infolist())  # zipfile reads no more
        check_size(expanded, os.fstat(stream.fileno()).st_size or len(data))
        sheet, others = _chosen(_sheets(data, stored_values=True), options.sheet)
        gaps: dict[int, list[int]] = {}
        rows = _rows(sheet, options.decimal or ".", gaps)
        table = table_of(*split_heading(rows, options), rows)
        if gaps:
            _refuse_uncomputed(_sheets(data, stored_values=False)[sheet.title], gaps)
    if others:
        message = f"The sheet {sheet.title!r} is read. For one of {others[:8]}, pass " + _cure("sheet") + "."
        warnings.warn(SvmqpWarning(message), stacklevel=4)
    return table


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        with own_warnings("ignore"):  # of styles and extensions, which are not read
            yield
    except _DAMAGE as error:
        raise Fault(
            f"this is not an .xlsx workbook, or it is damaged ({shown(str(error))}). Unpack an archive, and "
            "save any other workbook as .xlsx or CSV, without a password."
        ) from None


def _sheets(data: bytes, *, stored_values: bool) -> dict[str, Any]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(data), read_only=True, data_only=stored_values, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state too small a range, which would lose rows
    return {sheet.title: sheet for sheet in book.worksheets}


def _chosen(sheets: dict[str, Any], wanted: str | int | None) -> tuple[Any, list[str]]:
    """The sheet, and the names of any others that could have been meant."""
    names = list(sheets)
    if wanted is None:
        visible = [name for name in names if sheets[name].sheet_state == "visible"] or names
        ranks = {name: _rank(sheets[name]) for name in visible}
        first, *others = (name for name in visible if ranks[name] == max(ranks.values()))
        return sheets[first], others
    if str(wanted) in sheets and isinstance(wanted, str):
        return sheets[wanted], []
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return sheets[names[int(wanted)]], []
    if str(wanted) not in sheets:
        raise Fault(f"there is no sheet {wanted!r}. The sheets are {names[:30]}.")
    return sheets[str(wanted)], []


def _rank(sheet: Any) -> int:
    """2 for a table, 1 for notes and 0 for nothing."""
    rows = list(islice(_rows(sheet, ".", {}), 30))
    filled = [row.cells for row in rows if sum(map(bool, row.cells)) > 1]
    with_numbers = sum(any(map(is_number, cells)) for cells in filled)
    return bool(rows) + (len(filled) > 10 or (with_numbers > 0 and 2 * with_numbers >= len(filled) > 1))


def _rows(sheet: Any, decimal: str, gaps: dict[int, list[int]]) -> Iterator[Row]:
    """The rows that hold anything. `gaps` gets the cells that are written in the file but have no value."""
    count = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        if (count := count + len(row)) > MOST_SHEET_CELLS or line > _LAST_ROW:
            limits = f"{_LAST_ROW:,} rows or {MOST_SHEET_CELLS:,} cells"
            raise Fault(f"the sheet is larger than the limit of {limits}. Save it as CSV.")
        # A formula that gave an empty text is marked as text, and so is a true gap.
        if empty := [
            j for j, c in enumerate(row) if c.value is None and c.data_type == "n" and hasattr(c, "row")
        ]:
            gaps[line] = empty
        cells = [_text(cell.value, decimal) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and cells[0].startswith("# ")):
            yield Row(line, cells, 1 << 14)  # a sheet's rows are never short


def _text(value: Any, decimal: str) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value).replace("\r", "").strip().removesuffix(" 00:00:00")
    text = format_number(value)
    # A further zero keeps 1.234 from being taken for thousands.
    if text[-4:-3] == "." and "e" not in text:
        text += "0"
    return text.replace(".", decimal)


def _refuse_uncomputed(sheet: Any, gaps: dict[int, list[int]]) -> None:
    for line, row in enumerate(sheet.iter_rows(max_row=max(gaps)), 1):
        for cell in (row[j] for j in gaps.get(line, ()) if row[j].data_type == "f"):
            raise Fault(
                f"the formula in {cell.coordinate} has no stored value. Open the workbook in a spreadsheet "
                "program and save it.",
                line,
            )
