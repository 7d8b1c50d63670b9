"""From a table with text and gaps to numbers: medians for gaps, and an indicator for each category."""

from __future__ import annotations

import re
import unicodedata
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._inputs import column_names
from svmqp._linalg.arrays import Array
from svmqp._process import check_fits
from svmqp._stored import Stored
from svmqp.errors import InputError, SvmqpWarning

_ERRORS = "#N/A #VALUE! #DIV/0! #REF! #NUM! #NAME? #NULL! #SPILL! #CALC!"  # a spreadsheet's
GAPS = {"", *f"? NA na N/A n/a <NA> NaN nan NAN NULL null Null {_ERRORS}".split()}  # but Na is sodium


def folded(text: str) -> str:
    """The same for words that differ only in case, width or a final stop, and empty for every gap."""
    return "" if text in GAPS else unicodedata.normalize("NFKC", text).casefold().rstrip(".") or text


def category_of(value: Any) -> str:
    """The same however the table was read: 2, 2.0, "2" and "2.0" are one category, and no value is empty."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return ""
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)


@dataclass(frozen=True)
class Preparation(Stored, kind="Preparation"):
    """For each column of a table either the number that fills its gaps, or its sorted categories.

    A column of categories becomes one indicator for each, in its place. The category "" is a gap.
    """

    columns: tuple[float | tuple[str, ...], ...]

    @classmethod
    def fitted(cls, table: Any) -> Preparation:
        """`table` is a DataFrame whose columns are floats with NaN for gaps, or else categories."""

        def learnt(cells: Any) -> float | tuple[str, ...]:
            if cells.dtype.kind != "f":
                return tuple(sorted(set(cells)))
            return float(cells.median()) if cells.count() else 0.0

        return cls(tuple(learnt(column) for _, column in table.items()))

    @property
    def width(self) -> int:
        return sum(len(column) if isinstance(column, tuple) else 1 for column in self.columns)

    def names(self, columns: Any) -> tuple[str, ...]:
        """Of the features that it makes from these columns."""
        names = []
        for name, column in zip(columns, self.columns, strict=True):
            names += [f"{name}={category}" for category in column] if isinstance(column, tuple) else [name]
        return tuple(names)

    def __call__(self, X: Any, names: tuple[str, ...] | None = None, *, warn: bool = True) -> Array:
        """The features. With `names`, a DataFrame's columns are taken by name."""
        table = self._table(X, names)
        size = f"{len(table):,} rows of {self.width:,} prepared features"
        check_fits(8 * len(table) * self.width, size, "Leave out the columns with the most categories.")
        blocks = [
            _indicators(cells, column, warn) if isinstance(column, tuple) else _numbers(cells, column)
            for (_, cells), column in zip(table.items(), self.columns, strict=True)
        ]
        return np.column_stack(blocks).astype(float, copy=False)

    def _table(self, X: Any, names: tuple[str, ...] | None) -> Any:
        import pandas as pd

        given = list(getattr(X, "columns", ()))
        if names and column_names(X):
            if faulty := [name for name in names if given.count(name) != 1]:
                raise InputError(f"X needs one column for each of {faulty[:8]}, but it has {given[:12]}.")
            return pd.DataFrame({name: np.asarray(X[name]) for name in names})
        cells = np.array(X.astype(object).filled(np.nan) if np.ma.is_masked(X) else X, object)
        if cells.shape[1:] != (len(self.columns),):
            raise InputError(
                f"X must be a table of {len(self.columns)} columns, as they were before preparation, but its "
                f"shape is {cells.shape}. Pass the same columns in the same order."
            )
        return pd.DataFrame(cells, columns=names)


def _indicators(cells: Any, categories: tuple[str, ...], warn: bool) -> Array:
    """A category is matched as it is spelt, and failing that as it is folded."""
    places = {folded(category): k for k, category in enumerate(categories) if category not in GAPS}
    places |= {category: k for k, category in enumerate(categories)}
    codes, values = cells.factorize(use_na_sentinel=False)
    found = np.array([places.get(each, places.get(folded(each), -1)) for each in map(category_of, values)])
    if warn and (count := (found[codes] < 0).sum()):
        unseen = ", ".join(repr(category_of(value)[:40] or "a gap") for value in values[found < 0][:5])
        warnings.warn(
            f"Column {cells.name!r} has categories that training never saw, in {count:,} of {len(cells):,} "
            f"rows: {unseen}. They count as none of the known ones.",
            SvmqpWarning,
            stacklevel=7,
        )
    return found[codes, None] == np.arange(len(categories))


def _numbers(cells: Any, median: float) -> Array:
    if cells.dtype.kind in "biuf":
        return cells.fillna(median).to_numpy(float)
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            numbers[row] = median if category_of(cell) in GAPS else float(cell)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"Column {cells.name!r} held numbers in training, but row {row} has {cell!r}. Correct it."
            ) from None
    return numbers
