"""Where a table's data starts: telling titles and the header from rows, without ever losing a row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from svmqp._preparation import is_gap
from svmqp.errors import _cure
from svmqp.io._cells import is_number
from svmqp.io._files import Fault, shown
from svmqp.io._record import Options

SAMPLE_ROWS = 200
_LABEL_NAMES = {"label", "class", "target", "y"}


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty ones at the end
    length: int  # with them
    is_quoted: bool = False  # its first cell
    is_spaced: bool = False  # a space follows a separator, as in prose


def usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


class _Profile:
    """What rows of data look like in this table, judged some way below its top."""

    def __init__(self, rows: list[Row]) -> None:
        sample = rows[:SAMPLE_ROWS]
        lower = [row for row in sample if any(map(is_number, row.cells))] or sample
        lower = lower[len(lower) // 2 :]
        self.width = width = usual_width(lower)
        typical = [row.cells for row in lower if len(row.cells) == width]
        is_numeric = [2 * sum(map(is_number, column)) > len(column) for column in zip(*typical, strict=True)]
        self.numeric = [j for j in range(width) if is_numeric[j]]
        self.texts = {
            j: Counter(row.cells[j] for row in rows if len(row.cells) == width)
            for j in range(width)
            if not is_numeric[j]
        }

    def is_full(self, row: Row) -> bool:
        least = max(len(self.numeric), min(self.width, 2))
        return len(row.cells) >= self.width and sum(map(bool, row.cells)) >= least

    def has_numbers(self, row: Row) -> bool:
        if not self.numeric:  # in a table of text, rows are known by their recurring values
            return self.has_a_label(row)
        return any(is_number(row.cells[j]) for j in self.numeric if j < len(row.cells))

    def has_a_label(self, row: Row) -> bool:
        """Whether a text of this row occurs again in its column."""
        return len(row.cells) <= self.width <= row.length and any(
            cell and self.texts[j][cell] > 1 for j, cell in enumerate(row.cells) if j in self.texts
        )

    def may_be_names(self, row: Row) -> bool:
        if self.has_numbers(row) or all(map(is_gap, row.cells)):
            return False
        has_gaps = len(row.cells) < self.width or any(map(is_gap, row.cells[row.cells[0] == "" :]))
        return len(row.cells) >= min(self.width, 2) and not (has_gaps and self.has_a_label(row))

    def odd_texts(self, row: Row) -> list[str]:
        """Text above numbers, and text that occurs once above texts that all recur."""
        odd = [row.cells[j] for j in self.numeric if not is_number(row.cells[j])]
        for j, counts in self.texts.items():
            if counts.total() > 20 and all(n > 4 for text, n in counts.items() if text != row.cells[j]):
                odd.append(row.cells[j])
        return [cell for cell in odd if not is_gap(cell)]


def split_heading(source: Iterable[Row], options: Options) -> tuple[Row | None, list[Row]]:
    """The header, if any, and the first rows below it."""
    if not (rows := list(islice(source, 5 * SAMPLE_ROWS))):
        return None, []
    header, known = options.header, options.known_names
    model, profile = options.model, _Profile(rows)
    if header is None and model and model._preparation and not model.feature_names:
        kinds = {
            kind for column in model._preparation.columns if isinstance(column, tuple) for kind in column
        }
        header = False if kinds.intersection(filter(None, rows[0].cells)) else None
    sample = rows[:SAMPLE_ROWS]

    def is_prose(row: Row) -> bool:
        has_words = not all(is_number(row.cells[j]) for j in profile.numeric if j < len(row.cells))
        return has_words and row.is_spaced and not sample[-1].is_spaced

    is_data = (profile.is_full(row) and profile.has_numbers(row) and not is_prose(row) for row in sample)
    first = next((i for i, found in enumerate(is_data) if found), 0)
    candidates = [i for i in range(first) if profile.may_be_names(rows[i])]
    # Too few names just above the data are no title: unquoted decimal commas look like that.
    candidates = [
        i for i in candidates if profile.is_full(rows[i]) or (i == first - 1 and not is_prose(rows[i]))
    ]
    if candidates and header is not False:
        # The earliest, so that a bad row below it is reported; but a title can have the table's width too.
        adjoining = (i for i in candidates if rows[i + 1].line == rows[i].line + 1)
        first = next((i for i in adjoining if not is_prose(rows[i])), candidates[-1])
    else:
        tests = (profile.has_numbers, profile.is_full, profile.has_a_label)
        start = next((i for i in range(first) if any(test(rows[i]) for test in tests)), first)
        if not (_is_header(rows[first], profile, known) if header is None and start == first else header):
            return None, rows[start:]
    return rows[first], [row for row in rows[first:] if row.cells != rows[first].cells]


def _is_header(row: Row, profile: _Profile, known_names: Collection[str]) -> bool:
    """Whether the first row is a header although it may hold numbers, such as years or wavelengths."""
    if profile.has_a_label(row):
        return False
    words = [cell for cell in row.cells if not is_number(cell)]
    if not profile.has_numbers(row) or any(w.lower() in _LABEL_NAMES or w in known_names for w in words):
        return True
    if len(known_names) > 2 and set(known_names) == set(row.cells):
        return True
    odd = profile.odd_texts(row) if len(row.cells) == profile.width else []
    counts_up = profile.width > 2 and row.cells == [str(j) for j in range(profile.width)]  # as pandas names
    if odd or counts_up:
        why = f"it has both numbers and {shown(odd[0])}" if odd else "it counts up from 0"
        raise Fault(
            f"this line may be a header or a row of data: {why}. Correct it, or pass "
            + _cure("header", "header=True")
            + " or "
            + _cure("no header", "header=False")
            + ".",
            row.line,
        )
    return False
