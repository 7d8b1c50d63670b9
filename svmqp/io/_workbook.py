"""Excel workbooks, through openpyxl. A formula gives the value that was stored with it; nothing is run."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from svmqp._process import own_warnings
from svmqp.errors import _cure
from svmqp.io._cells import Cell, is_number
from svmqp.io._files import DAMAGE, Fault, check_size, shown, text_of
from svmqp.io._heading import SAMPLE_ROWS, Row, layout_of, row_of
from svmqp.io._limits import MOST_SHEET_CELLS
from svmqp.io._record import ReadOptions
from svmqp.io._table import DataTable, position_of, used_columns

_LAST_ROW = 1_048_576  # of a sheet in Excel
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
            sheet = _chosen(book.worksheets, options.sheet)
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
            raise Fault(
                f"the formula in {cell.decode() or 'a cell'} has no stored value. Open the workbook in a "
                "spreadsheet program and save it.",
                int(line or 1),
            )

    names, top, _ = layout_of(list(islice(_looks(rows), SAMPLE_ROWS)), options)
    grid = np.array(list(zip_longest(*rows, fillvalue="")), object).T
    for left, first, right, last in merged:
        grid[first - 1 : last, left - 1 : right] = grid[first - 1 : first, left - 1 : left]
    is_blank = (grid == "").all(axis=1)
    names = names if any(names) else [""] * grid.shape[1]
    body = range(top, np.flatnonzero(~is_blank)[-1] + 1)
    kept = np.array(
        [i for i in body if rows[i][: len(names)] != names or is_blank[i]]
    )  # the header may recur
    columns = grid[kept].T
    lines = kept + 1
    used = used_columns(names, columns, lines, options)
    return DataTable([names[j] for j in used], list(columns[used]), lines, is_blank[kept], options.decimal)


def _chosen(sheets: list[Any], wanted: str | int | None) -> Any:
    names = [sheet.title for sheet in sheets]
    if wanted is None:
        ranks = list(map(_rank, sheets))
        wanted, *others = (name for name, rank in zip(names, ranks, strict=True) if rank == max(ranks))
        if others:
            raise Fault(f"the sheets {[wanted, *others[:8]]} may each hold the table. Pass {_cure('sheet')}.")
    return sheets[position_of(wanted, names, "sheet")]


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
            raise Fault(
                f"the sheet is larger than the limit of 1,048,576 rows or {MOST_SHEET_CELLS:,} cells. "
                "Save it as CSV."
            )
        is_comment = row and str(row[0]).startswith("# ") and not any(row[1:])
        yield [] if is_comment else list(map(_cell, row))


def _cell(value: Any) -> Cell:
    if type(value) in (int, float):
        return float(value)
    return "" if value is None else str(value).replace("\r", "").strip().removesuffix(" 00:00:00")


def _looks(rows: Iterable[list[Cell]]) -> Iterator[Row]:
    for line, cells in enumerate(rows, 1):
        # The further cell says that a sheet's rows are never short.
        if (row := row_of(line, [*map(text_of, cells), ""])).cells:
            yield row
