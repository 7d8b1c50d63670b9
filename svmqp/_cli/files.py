"""The files of a command: reading and scaling its data, and saving what it makes."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._display.table import counted, first_few
from svmqp._inputs import as_matrix, column_names
from svmqp._linalg.arrays import Array, Matrix, column_maxima, dense, inverse, take_columns
from svmqp._model import Model, Scaling
from svmqp._preparation import Preparation
from svmqp.errors import InputError, SvmqpError
from svmqp.io import save
from svmqp.io._files import naming, replacing, shown
from svmqp.io._reading import read_file
from svmqp.io._record import DataFile, ReadOptions

_CREATOR = "drawn by the svmqp command"  # in a picture's metadata, which shows that it may be drawn again


def note(arguments: Namespace, text: str) -> None:
    if not arguments.quiet:
        print(f"svmqp: {text}", file=sys.stderr)


def read(arguments: Namespace, model: Model | None = None) -> DataFile:
    """The flags have the names of the options, but for these two."""
    given = vars(arguments)
    format = arguments.data_format or ("precomputed" if given.get("kernel_type") == 4 else None)
    options = {name: given[name] for name in ReadOptions._fields if name in given}
    return read_file(arguments.data, **options | {"format": format, "model": model})


class TrainingData:
    """`X` is the file's, after any preparation and scaling."""

    scaling: Scaling | None = None
    preparation: Preparation | None = None
    features_from: Callable[[Array], Matrix] | None = None  # a fold prepares the table anew, from these rows

    def __init__(self, arguments: Namespace) -> None:
        if arguments.prepare and getattr(arguments, "format", "svmqp") != "svmqp":
            raise InputError("Only svmqp's format can hold what --prepare does. Leave out --format.")
        self.file = file = read(arguments)
        changes = "--prepare" if arguments.prepare else "--scale" if arguments.scale else None
        if changes and (file.is_precomputed or arguments.kernel == ["precomputed"]):
            raise InputError(f"{changes} would spoil a precomputed kernel. Leave it out.")
        X = file.X
        if arguments.prepare and sp.issparse(X):
            note(arguments, "LIBSVM text has neither text nor gaps, so --prepare changes nothing.")
        elif arguments.prepare:
            self.preparation = preparation = Preparation.fitted(X)
            self.features_from = partial(_prepared_by, X, arguments.scale)
            self.file = file._replace(largest_index=preparation.width)
            note(arguments, "\n  ".join(["prepared the columns:", *_report(preparation, X)]))
            names = column_names(X)
            X = type(X)(preparation(X, names), columns=names and preparation.names(names))  # for messages
        if arguments.scale:
            self.scaling = _to_unit_range(X := as_matrix(X))
            X = self.scaling(X)
        self.X: Matrix = X

    def described(self, problem: Any, classes: Array | None) -> str:
        """What was read and what was asked. `problem` may be that of only two of the classes."""
        kind = "regression" if classes is None else f"{len(classes)} classes"
        name = self.file.origin.label_name
        if problem._family == "one_class":
            kind = f"one class, without the labels in {name!r}" if name else "one class"
        elif name:
            kind += f" {'on' if classes is None else 'in'} {name!r}"
        asked = f"{problem.loss!r}, {problem.penalty!r}, {problem.kernel!r}"
        if problem._family:
            asked = f"{problem._family}, {problem.kernel!r}, nu = {problem.nu:g}"
        if problem._family in (None, "nu_regression"):
            asked += f", C = {problem.C:g}"
        return f"{self.X.shape[0]:,} rows × {self.X.shape[1]:,} features, {kind}: {asked}"

    def save(self, model: Model, path: str, format: str) -> None:
        model = replace(
            model,
            n_features=self.file.X.shape[1],
            feature_names=column_names(self.file.X),
            _preparation=self.preparation,
            _scaling=self.scaling,
            _origin=self.file.origin,
        )
        try:
            save(model, path, format=format)
        except InputError as error:
            spare = f"{path}.svmqp"
            if format == "svmqp" or os.path.lexists(spare):
                raise
            save(model, spare)
            raise InputError(f"{error} The trained model is kept in svmqp's format as {spare}.") from None


def _prepared_by(table: Any, scale: bool, rows: Array) -> Matrix:
    X = Preparation.fitted(table.iloc[rows])(table, warn=False)
    return _to_unit_range(X[rows])(X) if scale else X


def _report(preparation: Preparation, table: Any) -> Iterator[str]:
    unchanged = []
    for (name, cells), column in zip(table.items(), preparation.columns, strict=True):
        if isinstance(column, tuple):
            named = list(map(shown, filter(None, column)))
            gaps = f"; one more marks {counted((cells == '').sum(), 'gap')}" if "" in column else ""
            yield f"{name}: {counted(len(named), 'indicator')}, for {first_few(named, 7)}{gaps}"
        elif count := cells.isna().sum():
            yield f"{name}: {counted(count, 'gap')} filled with the median, {column:g}"
        else:
            unchanged.append(name)
    if unchanged:
        yield f"left as numbers: {first_few(unchanged, 40)}"


def _to_unit_range(X: Matrix) -> Scaling:
    """To [−1, 1] as svm-scale does. Sparse data is only divided, since a shift would fill it."""
    if sp.issparse(X) and 10 * X.nnz < X.shape[0] * X.shape[1]:
        columns = np.unique(X.indices)
        return Scaling(inverse(column_maxima(take_columns(X, columns))), columns=columns)
    low = dense(X).min(axis=0)
    high = dense(X).max(axis=0)
    return Scaling(2 * inverse(high - low), (low + high) / 2)


@contextmanager
def about(path: str, file: DataFile) -> Iterator[None]:
    """Name the file in an error about its data, and the lines of a witness."""
    try:
        yield
    except SvmqpError as error:
        witness = getattr(error, "witness", None)
        lines = ""
        if witness and len(witness.weights) == len(file.lines):
            lines = f" Those rows are on lines {', '.join(map(str, file.lines[witness.rows[:12]]))}."
        error.args = (f"{path}: {error}{lines}",)
        raise


def check_target(path: str | None, kind: str, is_of_kind: Callable[[Path], object]) -> None:
    """Before any long work: the file can be written, and holds nothing else.

    Only a file of the same kind is replaced, or `train train.csv test.csv` would destroy the test file.
    """
    if path is None:
        return
    with naming(path) as target:
        is_device = target.exists() and not target.is_file()
        if target.is_dir() or not (is_device or os.access(f"{target.parent}/", os.W_OK)):
            raise InputError(
                f"{path} cannot be written. Name a file in a folder that exists and is writable."
            )
        if not (target.is_file() and target.stat().st_size):
            return
    with suppress(InputError), naming(path):  # a file that cannot be read is not of the kind
        if is_of_kind(target):
            return
    raise InputError(f"{path} is not {kind}, and would be overwritten. Choose another name, or delete it.")


def is_picture(path: str) -> bool:
    return Path(path).suffix.lower() in (".png", ".svg", ".pdf")


def check_picture(path: str | None) -> None:
    if path and not is_picture(path):
        raise InputError(f"--plot needs a name that ends in .png, .svg or .pdf, but got {path}.")
    check_target(path, "a picture by svmqp", lambda file: _CREATOR.encode() in file.read_bytes())


@contextmanager
def picture(path: str, panels: int, size: tuple[float, float]) -> Iterator[Any]:
    """Axes to draw on, saved on leaving."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure.subplots(1, panels)
    with naming(path) as file, replacing(file) as stream:
        figure.savefig(stream, format=file.suffix[1:].lower(), dpi=150, metadata={"Creator": _CREATOR})
