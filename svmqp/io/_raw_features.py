"""A table's feature columns as a `Preparation` takes them: numbers with gaps, and categories."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._preparation import Preparation, category_of
from svmqp.errors import SvmqpWarning
from svmqp.io._cells import is_number, look_alikes, refuse_totals
from svmqp.io._files import Fault, shown
from svmqp.io._table import Table, joined, or_ignore

_NEARLY_ALL = 0.7  # of a column's filled cells: with more distinct values it names rows, not kinds of rows
_FEW = 5  # distinct values, which even a tiny table may have
_MOST_CODES = 12  # whole numbers among text, as in 2, 4 and "more"; any more are measurements with a fault


def known_categories(features: list[int], preparation: Preparation | None) -> list[int]:
    columns = zip(features, preparation.columns, strict=True) if preparation else ()
    return [j for j, column in columns if isinstance(column, tuple)]


def raw_features(
    table: Table,
    features: list[int],
    numbers: dict[int, Array],
    fitted: Preparation | None,
    *,
    has_labels: bool,
    are_needed: bool,
) -> Any:
    """A DataFrame. Without a `fitted` preparation, each column's kind is decided by what it holds."""
    import pandas as pd

    if (row := table.shortest) and row.length <= table.places[max(features)]:
        message = f"the row has only {row.length} values, so it is unclear which are missing."
        raise Fault(f"{message} Give it a separator for each gap.", row.line)
    if not has_labels and (skips := np.flatnonzero(np.diff(table.lines) > 1)).size:
        message = f"Line {table.lines[skips[0]] + 1} starts no row with a value, so it gets no prediction."
        warnings.warn(f"{message} If it is a row of gaps, write NA in it.", SvmqpWarning, stacklevel=5)
    declared = set(known_categories(features, fitted) if fitted else table.nominal)
    columns: dict[int, Any] = {}
    faults = []
    doubtful = [j for j in features if j in declared or np.isnan(numbers[j]).any()]
    unread = dict(zip(doubtful, table.cells(*doubtful), strict=True))
    for j in features:
        columns[j] = numbers.get(j)
        if j not in unread:
            continue
        codes, spellings = pd.factorize(unread[j])
        cells = np.array(list(map(category_of, spellings)), object)[codes]
        name, filled = table.title(j), cells[cells != ""]
        kinds = set(filled)
        if fitted is None and not kinds:
            faults.append((table.lines[0], f"column {name} is empty. Fill it in" + or_ignore(name)))
        elif j in declared or (is_text := np.isnan(numbers[j]) & (cells != "")).any():
            columns[j] = pd.Series(cells, dtype=object)
            if j not in declared and (fitted or _are_measurements(kinds, is_text.sum() / len(filled))):
                faults.append(table.fault(j, is_text, is_needed=are_needed))
            elif j not in declared and len(kinds) > max(_NEARLY_ALL * len(filled), _FEW):
                fault = f"column {name} has {len(kinds):,} different texts in {len(filled):,} cells, such as "
                fault += f"{shown(filled[0])}. Names and ids tell nothing about other rows. Group them"
                faults.append((table.lines[np.argmax(cells != "")], fault + or_ignore(name)))
            elif fitted is None:
                refuse_totals(cells, table.lines)
                _doubt_spellings(name, kinds)
    if faults:
        raise joined(faults)
    return pd.DataFrame(dict(enumerate(columns.values())))


def _are_measurements(kinds: set[str], share_of_text: float) -> bool:
    """Whether text stands among numbers by mistake, where as a category it would hide them all."""
    numeric = [kind for kind in kinds if is_number(kind) or kind.lower().lstrip("+-") in ("inf", "infinity")]
    is_fractional = not all(kind.lstrip("+-").isalnum() for kind in numeric)
    if len(numeric) > _MOST_CODES:  # one word, such as "unknown", may fill most of the cells
        return share_of_text <= 0.5 or 2 * len(numeric) > len(kinds)
    return len(numeric) == len(kinds) or (share_of_text <= 0.5 and is_fractional)


def _doubt_spellings(name: str, kinds: set[str]) -> None:
    for kind, first in look_alikes(kind for kind in kinds if len(kind) > 1).items():
        message = f"In column {name}, {first!r} and {kind!r} are two categories."
        warnings.warn(f"{message} If they are one, spell them alike.", SvmqpWarning, stacklevel=2)
        return
