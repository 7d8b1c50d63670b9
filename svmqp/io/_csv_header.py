"""A table's top: telling titles and the header from rows, without ever losing a row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from statistics import mode, multimode
from typing import NamedTuple

from svmqp.errors import _cure
from svmqp.io._cells import are_row_names, from_text, is_gap, is_number
from svmqp.io._files import Fault, shown
from svmqp.io._record import ReadOptions

SAMPLE_ROWS = 200
_LABEL_NAMES = {"label", "class", "target", "y"}
_HEADER, _NO_HEADER = _cure("header", "header=True"), _cure("no header", "header=False")


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty ones at the end
    length: int  # with them
    is_quoted: bool = False  # its first cell
    is_spaced: bool = False  # a space follows a separator, as in prose


def split_heading(source: Iterator[Row], options: ReadOptions) -> tuple[Row | None, list[Row]]:
    """The header, if any, and those rows below it that were taken from `source`."""
    if not (rows := list(islice(source, 5 * SAMPLE_ROWS))):
        return None, []
    header, known, sample = options.header, options.known_names, rows[:SAMPLE_ROWS]
    if header is None and (model := options.model) and model._preparation and not model.feature_names:
        kinds = chain(*(column for column in model._preparation.columns if isinstance(column, tuple)))
        header = False if set(filter(None, kinds)).intersection(rows[0].cells) else None
    # What rows of data look like is judged some way below the top.
    lower = [row for row in sample if any(map(is_number, row.cells))] or sample
    lower = lower[len(lower) // 2 :]
    width = max(multimode(len(row.cells) for row in lower))
    typical = zip(*(row.cells for row in lower if len(row.cells) == width), strict=True)
    numeric = [j for j, column in enumerate(typical) if 2 * sum(map(is_number, column)) > len(column)]
    whole = [row.cells for row in rows if len(row.cells) == width]
    texts = {j: Counter(cells[j] for cells in whole) for j in set(range(width)) - set(numeric)}

    def above_numbers(row: Row) -> list[str]:
        return [row.cells[j] for j in numeric if j < len(row.cells)]

    def is_full(row: Row) -> bool:
        return len(row.cells) >= width and sum(map(bool, row.cells)) >= max(len(numeric), min(width, 2))

    def has_a_label(row: Row) -> bool:
        """Whether a text of this row occurs again in its column."""
        recurring = (cell and texts[j][cell] > 1 for j, cell in enumerate(row.cells) if j in texts)
        return len(row.cells) <= width <= row.length and any(recurring)

    def has_values(row: Row) -> bool:
        return any(map(is_number, above_numbers(row))) if numeric else has_a_label(row)

    def is_prose(row: Row) -> bool:
        return row.is_spaced and not sample[-1].is_spaced and not all(map(is_number, above_numbers(row)))

    def may_be_names(row: Row) -> bool:
        has_gaps = len(row.cells) < width or any(map(is_gap, row.cells[row.cells[0] == "" :]))
        is_data = has_values(row) or all(map(is_gap, row.cells)) or (has_gaps and has_a_label(row))
        # Too few names just above the data are no title: unquoted decimal commas look like that.
        is_wide = is_full(row) or (row is rows[first - 1] and not is_prose(row))
        return not is_data and is_wide and len(row.cells) >= min(width, 2)

    def is_header(row: Row) -> bool:
        """Whether the first row is one although it may hold numbers, such as years or wavelengths."""
        if has_a_label(row):
            return False
        is_named = any(not is_number(c) and (c.lower() in _LABEL_NAMES or c in known) for c in row.cells)
        if not has_values(row) or is_named or (len(known) > 2 and known == set(row.cells)):
            return True
        # Text above numbers is odd, and so is a text above others that all recur.
        odd = [cell for cell in above_numbers(row) if not is_number(cell)]
        for j, cell in enumerate(row.cells):
            if j in texts and len(whole) > 20 and all(n > 4 for text, n in texts[j].items() if text != cell):
                odd.append(cell)
        doubts = [f"it has both numbers and {shown(cell)}" for cell in odd if not is_gap(cell)]
        if width > 2 and row.cells == list(map(str, range(width))):  # as pandas names columns
            doubts.append("it counts up from 0")
        if doubts and len(row.cells) == width:
            doubt = f"this line may be a header or a row of data: {doubts[0]}. Correct it, or pass "
            raise Fault(doubt + _HEADER + " or " + _NO_HEADER + ".", row.line)
        return False

    are_data = (is_full(row) and has_values(row) and not is_prose(row) for row in sample)
    first = next((i for i, is_data in enumerate(are_data) if is_data), 0)
    if header is not False and (candidates := [i for i in range(first) if may_be_names(rows[i])]):
        # The earliest, so that a bad row below it is reported; but a title can have the table's width too.
        adjoining = (i for i in candidates if rows[i + 1].line == rows[i].line + 1)
        first = next((i for i in adjoining if not is_prose(rows[i])), candidates[-1])
    else:
        tests = has_values, is_full, has_a_label
        start = next((i for i in range(first) if any(test(rows[i]) for test in tests)), first)
        if not (is_header(rows[first]) if header is None and start == first else header):
            return None, rows[start:]
    return rows[first], [row for row in rows[first:] if row.cells != rows[first].cells]


def columns_of(heading: Row | None, top: list[Row], separator: str) -> tuple[list[str], list[list[str]]]:
    """The names, if any, and the first cells of each column."""
    if not (top := top[:SAMPLE_ROWS]):
        raise Fault("there are no rows of data" + (" below the header" if heading else "") + ".")
    # A last column that is mostly empty needs a name, or some row that fills it.
    length = mode(row.length for row in top)
    filled = [len(row.cells) for row in top if row.length == length]
    width = max([len(heading.cells), *multimode(len(row.cells) for row in top)] if heading else filled)
    sample = list(map(list, zip(*((row.cells + [""] * width)[:width] for row in top), strict=True)))
    if heading is None:
        return [], sample
    names = [from_text(cell.replace("\n", " ")) for cell in heading.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Fault(f"two columns are named {repeated[0][:40]!r}. Rename one.", heading.line)
    if len(names) == width - 1 and (j := _unnamed_column(heading, top[0], sample, separator)) is not None:
        names.insert(j, "")
    if len(names) < width:
        fault = f"the header names {len(names)} columns, but rows have {width}. Name every column, and quote "
        fault += "cells that hold the separator. If this line is a title, pass " + _NO_HEADER + "."
        raise Fault(fault, heading.line)
    return names, sample


def _unnamed_column(heading: Row, first: Row, sample: list[list[str]], separator: str) -> int | None:
    """A header that is one name short leaves out the row names, as R's does, or the label."""
    is_whole = [all(cell.lstrip("-").isdigit() for cell in column) for column in sample]
    has_point = any("." in cell and is_number(cell) for column in sample for cell in column)
    if separator == "," and not has_point and any(map(all, pairwise(is_whole[first.is_quoted :]))):
        return None  # the further column may come from an unquoted decimal comma
    is_counted = sample[0] in ([str(i + base) for i in range(len(sample[0]))] for base in (0, 1))
    is_no_chance = first.is_quoted or is_counted or len(sample[0]) >= 20 or not is_whole[0]
    if heading.length < len(sample) and is_no_chance and are_row_names(sample[0]):
        return 0
    ends_in_label = list(map(is_number, first.cells)) == [True] * len(heading.cells) + [False]
    return len(heading.cells) if heading.length >= len(sample) or ends_in_label else None
