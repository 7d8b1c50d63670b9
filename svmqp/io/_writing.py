"""Writing data and predictions."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from operator import add
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from svmqp._inputs import as_flag, as_labels, as_matrix, check_choice, column_names
from svmqp._linalg.arrays import Array, Matrix, dense, row_blocks
from svmqp.errors import InputError
from svmqp.io._files import (
    PathLike,
    as_text,
    format_number,
    naming,
    plain_suffix,
    replacing_text,
    write_lines,
)
from svmqp.io._libsvm_text import format_pairs
from svmqp.io._limits import LARGEST_INDEX, LONGEST_LINE


def write_data(
    path: PathLike, X: Any, y: Any, *, format: str | None = None, zero_based: bool = False
) -> None:
    """Write X and y with every digit, so that `read_data` gives them back.

    `format` is "libsvm", "precomputed" or "csv". By default a name ending in .csv or .tsv means a table,
    and any other LIBSVM text. A further .gz, .bz2 or .xz compresses the file.
    """
    check_choice(format, "format", ("libsvm", "precomputed", "csv", None))
    base = int(not as_flag(zero_based, "zero_based"))
    with naming(path) as file:
        rows = as_matrix(X, copy=False)
        classes, codes = as_labels(y, rows.shape[0])
        suffix = plain_suffix(file)
        if suffix in (".arff", ".xlsx", ".xlsm", ".xls", ".ods"):
            raise InputError(
                f"svmqp writes no {suffix} files. Use .csv or .tsv, or any other name for LIBSVM text."
            )
        format = format or ("csv" if suffix in (".csv", ".tsv") else "libsvm")
        if format == "csv":
            write_rows(file, _table(rows, classes[codes], _header(X, y, rows.shape[1])))
            return
        if classes.dtype.kind not in "biuf":
            raise InputError("LIBSVM text takes only numbers as labels. Write a .csv file, or number them.")
        points = _kernel_points(rows) if format == "precomputed" else _points(sp.csr_array(rows), base)
        write_lines(file, map(add, map(format_number, classes[codes]), points))


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """CSV, or TSV by the suffix, in which a spreadsheet runs no text as a formula."""
    with replacing_text(path) as stream:
        writer = csv.writer(stream, "excel-tab" if plain_suffix(path) == ".tsv" else "excel")
        writer.writerows(map(format_cell, row) for row in rows)


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value)
    return str(value) if isinstance(value, int) else as_text(str(value))


def _header(X: Any, y: Any, width: int) -> list[str]:
    if 2 * width > LONGEST_LINE:
        raise InputError(f"X has {width:,} columns, too many for a table. Write LIBSVM text instead.")
    names = column_names(X) or [f"x{j + 1}" for j in range(width)]
    label = y.name if isinstance(getattr(y, "name", None), str) else "label"
    while label in names:
        label += "_"
    return [*names, label]


def _table(X: Matrix, y: Array, header: list[str]) -> Iterator[Iterable[Any]]:
    yield header
    for block in row_blocks(*X.shape):
        yield from zip(*dense(X[block]).T.tolist(), y[block].tolist(), strict=True)


def _kernel_points(K: Matrix) -> Iterator[str]:
    for row in range(K.shape[0]):
        values = enumerate([row + 1, *dense(K[[row]])[0]])  # index 0 holds the serial
        yield "".join(f" {index}:{format_number(value)}" for index, value in values)


def _points(X: Matrix, base: int) -> Iterator[str]:
    last = X.shape[1] - 1
    if last + base > LARGEST_INDEX:
        raise InputError(f"X has {X.shape[1]:,} columns, but indices are limited to {LARGEST_INDEX:,}.")
    # The format states neither base nor width, so explicit zeros in the first row mark them if need be.
    before = " 0:0" if base == 0 and last > 0 and 0 not in X.indices else ""
    after = "" if last in X.indices else f" {last + base}:0"
    for row in range(X.shape[0]):
        yield before + format_pairs(X, row, base) + after
        before = after = ""
