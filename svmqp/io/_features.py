"""A table's feature columns as numbers, or one error for all that are not."""

from __future__ import annotations

from functools import reduce
from operator import add

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp.errors import _cure
from svmqp.io._cells import is_gap, is_number
from svmqp.io._files import Fault, shown
from svmqp.io._table import Table

_MOST_LISTED = 200


def ignoring(column: str) -> str:
    return "pass " + _cure("ignore", f"ignore=[{column}]", column) + " to leave it out"


def numeric_features(table: Table, features: list[int], block: Array, *, are_needed: bool) -> Array:
    faulty = {j: numbers for j, numbers in zip(features, block, strict=True) if np.isnan(numbers).any()}
    if faults := [
        fault_of(table, j, np.isnan(faulty[j]), is_needed=are_needed) for j in table.fetch(list(faulty))
    ]:
        raise joined(
            faults, _cure("prepare", "Or read it with pandas, and prepare it in a scikit-learn pipeline.")
        )
    return block.T if table.names else block.T.copy()


def fault_of(table: Table, j: int, is_bad: Array, *, is_needed: bool) -> tuple[int, str]:
    """The line and the description of a column's first cell that is no number. A model may need it."""
    cells, name = table.cells(j), table.title(j)
    is_text = is_bad & ~np.fromiter(map(is_gap, cells), bool)
    row = np.argmax(is_text if is_text.any() else is_bad)
    cell = shown(cells[row])
    if not is_text.any():
        fault = f"has no value ({cell}). It has gaps in {is_bad.sum():,} of {len(cells):,} rows. Fill them in"
    elif is_number(cells[row]):
        fault = f"holds {cell}, which is not a finite number with the others' decimal mark. Correct it"
    elif is_bad.all() and not is_needed:
        label = _cure("label", f"label={name}", name)
        fault = f"holds text, such as {cell}. Encode it as numbers, pass " + label + " if it is the label"
    else:
        fault = f"holds {cell}, which is not a finite number. Correct it"
    return table.lines[row], f"column {name} " + fault + (
        "." if is_needed else ", or " + ignoring(name) + "."
    )


def joined(faults: list[tuple[int, str]], advice: str = "") -> Fault:
    (line, first), *others = sorted(faults, key=lambda fault: fault[0])
    parts = [f"\nline {line}: " + text for line, text in others[:_MOST_LISTED]]
    parts += [f"\n{len(others) - len(parts):,} more columns have faults."] * (len(others) > _MOST_LISTED)
    parts += ["\n" if others else " ", advice] * bool(advice)
    return Fault(reduce(add, parts, first), line)  # `join` would forget the cures
