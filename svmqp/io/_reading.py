"""Reading a data file: the options, and telling LIBSVM text from a table."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any

from svmqp._inputs import as_count, as_flag
from svmqp.errors import InputError, SvmqpWarning, _cure
from svmqp.io._cells import look_alikes
from svmqp.io._csv_data import read_csv
from svmqp.io._files import Block, Fault, PathLike, naming, opened, plain_suffix, text_blocks
from svmqp.io._holders import model_of
from svmqp.io._libsvm_data import read_libsvm
from svmqp.io._limits import LARGEST_INDEX
from svmqp.io._record import DataFile

_PAIR_LINE = re.compile(r"\s*(?:(?:[-+.,0-9]+|[^\s:,;]+)\s+)?(?:qid|[-+]?[0-9]+):[^\s:;]*(?:\s|$)")
_LABEL_LINE = re.compile(r"\s*[-+.0-9eE]+\s*(?:#.*)?")
_CONTENT_LINE = re.compile(r"^[ \t]*+[^#\s].*", re.MULTILINE)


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
) -> tuple[Any, Any]:
    """X and y from LIBSVM text or from CSV, plain or compressed. Options left out are detected.

    X is sparse for LIBSVM text, a DataFrame for a table with a header, and otherwise an array.

    - `label`: a table's label column, by name or by position from 0; the last by default.
    - `zero_based`, `n_features`: the first index and the width of LIBSVM text.
    - `model`: read a test file as this model's training file was read. y is None if it has no labels.
    - `format`: "libsvm", "precomputed" (LIBSVM's kernel matrices) or "csv".
    - `ignore`: columns of a table to leave out, by name or position.
    - `separator`, `decimal`, `header`, `encoding`: for a file that is ambiguous.
    """
    data = read_file(
        path, label=label, zero_based=zero_based, n_features=n_features, model=model, format=format,
        ignore=ignore, separator=separator, decimal=decimal, header=header, encoding=encoding,
    )  # fmt: skip
    return data.X, data.y


def read_file(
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
) -> DataFile:
    """`read_data` with all that was learnt about the file, for the command line.

    After training, keep the layout with `dataclasses.replace(model, _origin=data.origin)`. With `model`,
    `model.predict(data.X)` is right whatever the file's width or order of columns.
    """
    model = None if model is None else model_of(model)
    zero_based = None if zero_based is None else as_flag(zero_based, "zero_based")
    header = None if header is None else as_flag(header, "header")
    n_features = None if n_features is None else as_count(n_features, "n_features")
    ignore = list(ignore) if isinstance(ignore, list | tuple | set) else [ignore]  # type: ignore[list-item]
    _check_options(format, separator, decimal, n_features, ignore if label is None else [label, *ignore])
    with naming(path) as file, opened(file) as stream:
        detected, blocks = _detect_format(file, text_blocks(stream, encoding))
        if (format or ("csv" if separator else detected)) != "csv":
            if label is not None or ignore or decimal == ",":
                raise Fault("label, ignore and decimal are for tables, but this is LIBSVM text.")
            precomputed = None if format is None else format == "precomputed"
            return read_libsvm(
                blocks, zero_based=zero_based, n_features=n_features, precomputed=precomputed, model=model
            )
        data = read_csv(
            blocks,
            label=label,
            ignore=ignore,
            separator=separator,
            decimal=decimal,
            header=header,
            model=model,
        )
        if n_features not in (None, data.X.shape[1]):
            raise Fault(f"the table has {data.X.shape[1]} features, but n_features is {n_features}.")
    if data.y is not None and data.y.dtype.kind == "U" and (pair := look_alikes(data.y)):
        message = (
            f"{path}: {pair[0]!r} and {pair[1]!r} are read as two classes. If they are one, spell them alike."
        )
        warnings.warn(message, SvmqpWarning, stacklevel=3)
    return data


def _check_options(format: Any, separator: Any, decimal: Any, n_features: int | None, columns: Any) -> None:
    if format not in (None, "libsvm", "precomputed", "csv"):
        raise InputError(f"format must be 'libsvm', 'precomputed' or 'csv', but it is {format!r}.")
    if separator is not None and (
        not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'
    ):
        raise InputError(
            _cure("separator") + f" must be one character, such as ';', but it is {separator!r}."
        )
    if decimal not in (None, ".", ","):
        raise InputError(_cure("decimal") + f" must be '.' or ',', but it is {decimal!r}.")
    if n_features is not None and n_features > LARGEST_INDEX + 1:
        raise InputError(f"n_features is {n_features:,}, but indices are limited to {LARGEST_INDEX:,}.")
    for column in columns:
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise InputError(f"A column is given by its name or position, and {column!r} is neither.")


def _detect_format(path: Path, blocks: Iterator[Block]) -> tuple[str, Iterator[Block]]:
    """The format, and the blocks again from the start: a pipe cannot be opened twice."""
    if plain_suffix(path) in (".csv", ".tsv"):
        return "csv", blocks
    seen = []
    for block in blocks:
        seen.append(block)
        lines = [line[:1000] for line in _CONTENT_LINE.findall(block[1])]
        lines = [line for line in lines if not _LABEL_LINE.fullmatch(line)]  # these fit either format
        if lines:
            has_pairs = any(map(_PAIR_LINE.match, lines[:20]))
            return "libsvm" if has_pairs else "csv", chain(seen, blocks)
    return "libsvm", iter(seen)
