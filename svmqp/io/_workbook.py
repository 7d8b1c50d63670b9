"""Excel workbooks, through openpyxl. A formula gives the value that was stored with it; nothing is run."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._process import own_warnings
from svmqp.errors import _cure
from svmqp.io._cells import Cell, is_number, text_of
from svmqp.io._files import DAMAGE, Fault, check_size, shown
from svmqp.io._heading import SAMPLE_ROWS, Row, layout_of, row_of
from svmqp.io._limits import MOST_SHEET_CELLS
from svmqp.io._record import ReadOptions
from svmqp.io._table import DataTable, check_cells, used_columns

_LAST_ROW = 1 << 20  # of a sheet in Excel
# When it streams a sheet, openpyxl tells neither which cells are merged nor which values are formulas'.
_MERGED = re.compile(rb'mergeCell ref="([A-Z0-9:]+)"')
_FORMULA = re.compile(
    rb'<(?:\w+:)?c(?: r="(\D+(\d+))")?([^<>]*+)>\s*'
    rb"<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</[\w:]*f>)?\s*(?:<[\w:]*v>([^<]*))?"
)
_TO_RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')


def sheet_table(data: bytes, options: ReadOptions) -> DataTable:
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_size(sum(member.file_size for member in archive.infolist()), len(data))  # zipfile reads no more
        with own_warnings("ignore"):  # of styles and extensions, which are not read
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sheet = _chosen({sheet.title: sheet for sheet in book.worksheets}, options.sheet)
            rows = list(_rows(sheet))
        source = archive.read(sheet._worksheet_path)
        merged = [range_boundaries(cells.decode()) for cells in _MERGED.findall(source)]
        # XlsxWriter stores 0 for every formula, and asks for a calculation on loading.
        stand_ins = (b"", b"0") if _TO_RECALCULATE.search(archive.read("xl/workbook.xml")) else (b"",)
    except DAMAGE as error:
        raise Fault(
            f"this is not an .xlsx workbook, or it is damaged ({shown(str(error))}). Unpack an archive, and "
            "save any other workbook as .xlsx or CSV, without a password."
        ) from None
    for cell, line, kind, value in _FORMULA.findall(source):
        if value in stand_ins and b'"str"' not in kind:  # a formula may well give an empty text
            cure = "Open the workbook in a spreadsheet program and save it."
            raise Fault(
                f"the formula in {cell.decode() or 'a cell'} has no stored value. {cure}", int(line or 1)
            )

    looks = list(islice(_looks(rows), SAMPLE_ROWS))
    names, top, _ = layout_of(looks, options)
    width = max(map(len, rows))
    check_cells(len(rows) * width)
    grid = np.array([cells + [""] * (width - len(cells)) for cells in rows], object)
    for left, first, right, last in merged:
        grid[first - 1 : last, left - 1 : right] = grid[first - 1 : first, left - 1 : left]
    is_blank = (grid == "").all(axis=1)
    lines = np.arange(top, np.flatnonzero(~is_blank)[-1] + 1) + 1
    lines = lines[
        [not _is_comment(rows[line - 1]) and rows[line - 1][: len(names)] != names for line in lines]
    ]
    names = names if any(names) else [""] * width
    columns = list(map(_typed, grid[lines - 1].T))
    used = used_columns(names, columns, lines, options)
    return DataTable(
        [names[j] for j in used], [columns[j] for j in used], lines, is_blank[lines - 1], options.decimal
    )


def _chosen(sheets: dict[str, Any], wanted: str | int | None) -> Any:
    names = list(sheets)
    if wanted is None:
        ranks = {name: _rank(sheet) for name, sheet in sheets.items()}
        wanted, *others = (name for name in names if ranks[name] == max(ranks.values()))
        if others:
            raise Fault(f"the sheets {[wanted, *others[:8]]} each hold a table. Pass " + _cure("sheet") + ".")
    if wanted not in sheets and str(wanted).isdecimal() and int(wanted) < len(names):
        wanted = names[int(wanted)]
    if str(wanted) not in sheets:
        raise Fault(f"there is no sheet {wanted!r}. The sheets are {names[:30]}.")
    return sheets[str(wanted)]


def _rank(sheet: Any) -> tuple[bool, int]:
    """Whether it is visible; and 2 for a table, 1 for notes and 0 for nothing."""
    rows = list(islice(_looks(_rows(sheet)), 30))
    filled = [row.cells for row in rows if sum(map(bool, row.cells)) > 1]
    with_numbers = sum(any(map(is_number, cells)) for cells in filled)
    return sheet.sheet_state == "visible", bool(rows) + (
        len(filled) > 10 or 2 * with_numbers >= len(filled) > 1
    )


def _rows(sheet: Any) -> Iterator[list[Cell]]:
    sheet.reset_dimensions()  # some writers state too small a range, which would lose rows
    width = 0
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if line * (width := max(width, len(row))) > MOST_SHEET_CELLS or line > _LAST_ROW:
            limits = f"{_LAST_ROW:,} rows or {MOST_SHEET_CELLS:,} cells"
            raise Fault(f"the sheet is larger than the limit of {limits}. Save it as CSV.")
        yield list(map(_cell, row))


def _cell(value: Any) -> Cell:
    if type(value) in (int, float):
        return float(value)
    return "" if value is None else str(value).replace("\r", "").strip().removesuffix(" 00:00:00")


def _is_comment(cells: list[Cell]) -> bool:
    return "".join(map(str, cells[:1])).startswith("# ") and set(cells[1:]) <= {""}


def _looks(rows: Iterable[list[Cell]]) -> Iterator[Row]:
    for line, cells in enumerate(rows, 1):
        # The further cell says that a sheet's rows are never short.
        if (row := row_of(line, [*map(text_of, cells), ""])).cells and not _is_comment(cells):
            yield row


def _typed(column: Array) -> Array:
    is_empty = column == ""
    return column if str in map(type, column[~is_empty]) else np.where(is_empty, np.nan, column).astype(float)
