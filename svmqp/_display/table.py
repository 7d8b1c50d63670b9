"""A table of ready-made text, for a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import Any

from svmqp._stored import Stored


def _as_html(text: str) -> str:
    # Notebooks typeset whatever lies between two dollar signs or in \(…\), unless a tag interrupts it.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


@dataclass(frozen=True)
class Table(Stored, kind="Table"):
    """The last cell of a row that is shorter than the headers runs across the remaining columns."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 2

    def text(self) -> str:
        fitted = [row if len(row) == len(self.headers) else row[:-1] for row in (self.headers, *self.rows)]
        widths = [max(map(len, column)) for column in zip_longest(*fitted, fillvalue="")]

        def line(row: Sequence[str]) -> str:
            cells = (
                cell.ljust(widths[i]) if i < self.text_columns else cell.rjust(widths[i])
                for i, cell in enumerate(row)
            )
            return "  ".join(cells).rstrip()

        rule = ["".ljust(width, "-") for width in widths]
        return "\n".join([*map(line, (self.headers, rule, *self.rows)), *self.notes])

    def html(self) -> str:
        def line(row: Sequence[str], tag: str) -> str:
            cells = ""
            for i, cell in enumerate(row):
                span = len(self.headers) - i if i == len(row) - 1 else 1
                side = "left" if i < self.text_columns or span > 1 else "right"
                cells += f'<{tag} colspan="{span}" style="text-align:{side}">{_as_html(cell)}</{tag}>'
            return f"<tr>{cells}</tr>"

        body = "".join(line(row, "td") for row in self.rows)
        notes = "".join(f"<p>{_as_html(note)}</p>" for note in self.notes)
        return f"<table><thead>{line(self.headers, 'th')}</thead><tbody>{body}</tbody></table>{notes}"


class ShownAsTable:
    """For a class that has a `_table`."""

    def __repr__(self: Any) -> str:
        return self._table.text()

    def _repr_html_(self: Any) -> str:
        return self._table.html()


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def first_few(things: Sequence[object], most: int = 12) -> str:
    """As in "a, b and c", or "a, b and 3 more"."""
    words = [*map(str, things[:most]), f"{len(things) - most} more"][: len(things)]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
