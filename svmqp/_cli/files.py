"""The files of a command: reading and scaling its data, and saving what it makes."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._display.table import counted
from svmqp._inputs import as_matrix
from svmqp._linalg.arrays import Array, Matrix, column_maxima, dense, take_columns
from svmqp._model import Model, Scaling
from svmqp._preparation import Preparation
from svmqp._problem import Problem
from svmqp.errors import InputError, SvmqpError, _message_of
from svmqp.io import load, save
from svmqp.io._files import naming, replacing, shown
from svmqp.io._reading import read_file
from svmqp.io._record import DataFile
from svmqp.kernels import Kernel

_CREATOR = "drawn by the svmqp command"  # in a picture's metadata, which shows that it may be drawn again


def note(arguments: Namespace, text: str) -> None:
    if not arguments.quiet:
        print(f"svmqp: {text}", file=sys.stderr)


def read(arguments: Namespace, model: Model | None = None) -> DataFile:
    def column(name: str) -> str | int:
        return int(name) if name.removeprefix("-").isdecimal() else name

    says_precomputed = getattr(arguments, "kernel_type", None) == 4
    return read_file(
        arguments.data,
        label=None if arguments.label is None else column(arguments.label),
        ignore=[column(name) for name in arguments.ignore],
        header=arguments.header,
        separator=arguments.separator and arguments.separator.replace("\\t", "\t"),
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        zero_based=arguments.zero_based,
        format=arguments.data_format or ("precomputed" if says_precomputed else None),
        sheet=arguments.sheet,
        prepare=getattr(arguments, "prepare", False),
        model=model,
    )


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`X` is the file's, after any preparation and scaling."""

    file: DataFile
    X: Matrix
    scaling: Scaling | None
    preparation: Preparation | None = None

    @classmethod
    def of(cls, arguments: Namespace) -> TrainingData:
        if arguments.prepare and getattr(arguments, "format", "svmqp") != "svmqp":
            raise InputError("Only svmqp's format can hold what --prepare does. Leave out --format.")
        file = read(arguments)
        changes = "--prepare" if arguments.prepare else "--scale" if arguments.scale else None
        if changes and (file.is_precomputed or getattr(arguments, "kernel", None) == "precomputed"):
            raise InputError(f"{changes} would spoil a precomputed kernel. Leave it out.")
        X, names, preparation, scaling = file.X, file.feature_names, None, None
        if arguments.prepare and sp.issparse(X):
            note(arguments, "LIBSVM text has neither text nor gaps, so --prepare changes nothing.")
        elif arguments.prepare:
            preparation = Preparation.fitted(X)
            note(arguments, "\n  ".join(["prepared the columns:", *_report(preparation, X)]))
            X, names = preparation(X, names), names and tuple(preparation.names(names))
            file = file._replace(largest_index=preparation.width)
        if arguments.scale:
            scaling = _to_unit_range(X := as_matrix(X))
            X = scaling(X)
        if changes and names is not None:
            X = type(file.X)(X, columns=names)
        return cls(file, X, scaling, preparation)

    @property
    def features_from(self) -> Callable[[Array], Matrix] | None:
        """For cross-validation, which must prepare the table anew in each fold."""
        return self.preparation and partial(_prepared_by, self.file.X, self.scaling is not None)

    def described(self, problem: Problem, kernel: Kernel, classes: Array | None, C: float) -> str:
        """What was read and what was asked. `problem` gives the loss and the penalty."""
        kind = "regression" if classes is None else f"{len(classes)} classes"
        if name := self.file.origin.label_name:
            kind += f" on {name!r}" if classes is None else f" in {name!r}"
        asked = f"{problem.loss!r}, {problem.penalty!r}, {kernel!r}, C = {C:g}"
        if problem._family is not None:
            asked = f"{problem._family}, {kernel!r}, nu = {problem.nu:g}"
        if problem._family == "nu_regression":
            asked += f", C = {C:g}"
        if problem._family == "one_class":
            kind = f"one class, without the labels in {name!r}" if name else "one class"
        return f"{self.X.shape[0]:,} rows × {self.X.shape[1]:,} features, {kind}: {asked}"

    def save(self, model: Model, path: str, format: str) -> None:
        model = replace(model, _scaling=self.scaling, _origin=self.file.origin)
        if self.preparation is not None:
            names, width = self.file.feature_names, self.file.X.shape[1]
            model = replace(model, _preparation=self.preparation, feature_names=names, n_features=width)
        try:
            save(model, path, format=format)
        except InputError as error:
            spare = f"{path}.svmqp"
            if format == "svmqp" or os.path.lexists(spare):
                raise
            save(model, spare)
            kept = f" The trained model is kept in svmqp's format as {spare}."
            raise InputError(_message_of(error) + kept) from None


def _prepared_by(table: Any, scale: bool, rows: Array) -> Matrix:
    X = Preparation.fitted(table.iloc[rows])(table, warn=False)
    return _to_unit_range(X[rows])(X) if scale else X


def _report(preparation: Preparation, table: Any) -> Iterator[str]:
    unchanged = []
    for (name, cells), column in zip(table.items(), preparation.columns, strict=True):
        if isinstance(column, tuple):
            listed = [shown(category) for category in column if category]
            listed = [*listed[:6], "…"] if len(listed) > 7 else listed
            gaps = f"; one more marks {counted((cells == '').sum(), 'gap')}" if "" in column else ""
            yield f"{name}: {counted(len(column) - bool(gaps), 'indicator')}, for {', '.join(listed)}{gaps}"
        elif cells.isna().any():
            yield f"{name}: {counted(cells.isna().sum(), 'gap')} filled with the median, {column:g}"
        else:
            unchanged.append(str(name))
    if unchanged:
        yield f"left as numbers: {', '.join(unchanged[:40])}" + (", …" if len(unchanged) > 40 else "")


def _to_unit_range(X: Matrix) -> Scaling:
    """To [−1, 1] as svm-scale does. Sparse data is only divided, since a shift would fill it."""
    if sp.issparse(X) and 10 * X.nnz < X.shape[0] * X.shape[1]:
        columns = np.unique(X.indices).astype(np.int64)
        sizes = column_maxima(take_columns(X, columns))
        return Scaling(1 / np.where(sizes > 0, sizes, np.inf), columns=columns)
    low, high = dense(X).min(axis=0), dense(X).max(axis=0)
    return Scaling(np.divide(2, high - low, out=np.zeros(len(low)), where=high > low), (low + high) / 2)


@contextmanager
def about(path: str, file: DataFile) -> Iterator[None]:
    """Name the file in an error about its data, and the lines of a witness."""
    try:
        yield
    except SvmqpError as error:
        witness, lines = getattr(error, "witness", None), ""
        if witness is not None and len(witness.weights) == len(file.lines):
            lines = f" Those rows are on lines {', '.join(map(str, file.lines[witness.rows[:12]]))}."
        error.args = (f"{path}: " + _message_of(error) + lines,)
        raise


def check_target(path: str | None, kind: str, is_of_kind: Callable[[Path], object], *inputs: str) -> None:
    """Before any long work: the file can be written, is none of the inputs, and holds nothing else.

    Only a file of the same kind is replaced, or `train train.csv test.csv` would destroy the test file.
    """
    if path is None:
        return
    with naming(path) as target:
        others = (Path(os.path.expanduser(other)) for other in inputs)
        if target.exists() and any(other.exists() and target.samefile(other) for other in others):
            raise InputError(
                f"{path} is an input of this command, and would be overwritten. Choose another name."
            )
        is_device = target.exists() and not target.is_file()
        if target.is_dir() or not (
            is_device or (target.parent.is_dir() and os.access(target.parent, os.W_OK))
        ):
            raise InputError(
                f"{path} cannot be written. Name a file in a folder that exists and is writable."
            )
        if not (target.is_file() and target.stat().st_size):
            return
    with suppress(InputError), naming(path):  # a file that cannot be read is not of the kind
        if is_of_kind(target):
            return
    raise InputError(f"{path} is not {kind}, and would be overwritten. Choose another name, or delete it.")


def check_model_target(path: str | None, *inputs: str) -> None:
    check_target(path, "a model", load, *inputs)


def is_picture(path: str) -> bool:
    return Path(path).suffix.lower() in (".png", ".svg", ".pdf")


def check_picture(path: str | None, *inputs: str) -> None:
    if path is not None and not is_picture(path):
        raise InputError(f"--plot needs a name that ends in .png, .svg or .pdf, but got {path}.")
    check_target(path, "a picture by svmqp", lambda file: _CREATOR.encode() in file.read_bytes(), *inputs)


@contextmanager
def picture(path: str, panels: int, size: tuple[float, float]) -> Iterator[Any]:
    """Axes to draw on, saved on leaving."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure.subplots(1, panels)
    with naming(path) as file, replacing(file) as stream:
        figure.savefig(stream, format=file.suffix[1:].lower(), dpi=150, metadata={"Creator": _CREATOR})
