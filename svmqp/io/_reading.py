"""Reading a data file: the options, and telling the formats apart."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice
from numbers import Integral
from typing import Any

from svmqp._inputs import as_count, as_flag, as_list, check_choice
from svmqp.errors import InputError, _cure
from svmqp.io._files import Fault, PathLike, contents, naming, plain_suffix, read_text
from svmqp.io._holders import model_of
from svmqp.io._libsvm_data import read_libsvm
from svmqp.io._limits import LARGEST_INDEX
from svmqp.io._record import DataFile, ReadOptions

DATA_FORMATS = ("libsvm", "precomputed", "csv", "xlsx", "arff")
# Neither a comment nor a label alone, which fit either format.
_TELLING_LINE = re.compile(rb"^[ \t]*+(?![-+.0-9eE]++[ \t]*+(?:#|$))[^#\s].{0,999}", re.MULTILINE)
_ARFF = re.compile(rb"(?:\s++|%[^\n]*+)*+@relation\s", re.IGNORECASE)
_SOME_PAIRS = re.compile(r"\s*(?:(?:[-+.,0-9]+|[^\s:,;]+)\s+)?(?:qid|[-+]?[0-9]+) *:[^\s:;]*(?:\s|$)")
_ONLY_PAIRS = re.compile(
    r"\s*(?:(?:\d++ ?, ?)++\d++ ++|[-+.0-9eE]++[\s,;]++)?"
    r"(?:(?:qid|\d++) *: *[-+.0-9eE]*+[\s,;]*+)++(?:\d*|#.*)"
)


def read_data(
    path: PathLike,
    *,
    label: str | int | None = None,
    zero_based: bool | None = None,
    n_features: int | None = None,
    model: Any = None,
    format: str | None = None,
    ignore: Sequence[str | int] = (),
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> tuple[Any, Any]:
    """X and y from LIBSVM text, CSV, a workbook or ARFF. Options left out are detected.

    X is sparse for LIBSVM text, a DataFrame for a table with a header, and otherwise an array.

    - `label`: a table's label column, by name or by position from 0; the last by default.
    - `zero_based`, `n_features`: the first index and the width of LIBSVM text.
    - `model`: read a test file as this model's training file was read. y is None if it has no labels.
    - `format`: "libsvm", "precomputed" (LIBSVM's kernel matrices), "csv", "xlsx" or "arff".
    - `sheet`: a workbook's sheet, by name or position; by default the first that holds a table.
    - `ignore`: columns of a table to leave out, by name or position.
    - `separator`, `decimal`, `header`, `encoding`: for a file that is ambiguous.
    """
    return read_file(**locals())[:2]


def read_file(path: PathLike, **given: Any) -> DataFile:
    """`read_data` with all that was learnt about the file, for the command line.

    After training, keep the layout with `dataclasses.replace(model, _origin=data.origin)`. With `model`,
    `model.predict(data.X)` is right whatever the file's width or order of columns.
    """
    options = _checked(ReadOptions(**given))
    with naming(path) as file:
        data = contents(file)
        format = options.format
        if format == "xlsx" or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):  # or an .xls workbook
            format = "xlsx"
        elif options.sheet is not None:
            raise Fault("only a workbook has sheets, and this is text.")
        else:
            data = read_text(data, options.encoding)
            format = format or ("csv" if options.separator else _format_of(data, plain_suffix(file)))
        if format in ("libsvm", "precomputed"):
            return read_libsvm(data, options)
        # Only tables need pandas, which is slow to import.
        from svmqp.io._arff import arff_table
        from svmqp.io._columns import read_table
        from svmqp.io._csv import csv_table
        from svmqp.io._workbook import sheet_table

        table = (
            arff_table(data)
            if format == "arff"
            else (csv_table if format == "csv" else sheet_table)(data, options)
        )
        del data  # the text is as large as X
        return read_table(table, options)


def _checked(options: ReadOptions) -> ReadOptions:
    separator = options.separator
    width = options.n_features
    ignore = as_list(options.ignore)
    check_choice(options.format, "format", (*DATA_FORMATS, None))
    check_choice(options.decimal, _cure("decimal"), (".", ",", None))
    if separator is not None and not (isinstance(separator, str) and re.fullmatch(r'[^"\r\n]', separator)):
        raise InputError(f"{_cure('separator')} must be one character, such as ';', not {separator!r}.")
    if width is not None and (width := as_count(width, "n_features")) > LARGEST_INDEX + 1:
        raise InputError(f"n_features is {width:,}, but indices are limited to {LARGEST_INDEX:,}.")
    for place in *ignore, options.label, options.sheet:
        if isinstance(place, bool) or not isinstance(place, str | Integral | None):
            raise InputError(f"A column or sheet is given by its name or position, and {place!r} is neither.")
    for name in "zero_based", "header":
        if (flag := getattr(options, name)) is not None:
            as_flag(flag, name)
    return options._replace(
        model=None if options.model is None else model_of(options.model), n_features=width, ignore=ignore
    )


def _format_of(text: bytes, suffix: str) -> str:
    if suffix == ".arff" or _ARFF.match(text):
        return "arff"
    lines = [line[0].decode(errors="ignore") for line in islice(_TELLING_LINE.finditer(text), 20)]
    if suffix in (".csv", ".tsv"):
        return "libsvm" if lines and all(map(_ONLY_PAIRS.fullmatch, lines)) else "csv"
    # A time of day looks like a pair too, but stands below a header and among other cells.
    signs = [bool(_SOME_PAIRS.match(line)) + bool(_ONLY_PAIRS.fullmatch(line)) for line in lines]
    return "libsvm" if all(signs) or 2 in signs else "csv"
