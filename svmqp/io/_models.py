"""Saving and loading models, in any of the three formats."""

from __future__ import annotations

from typing import Any

from svmqp._inputs import check_choice
from svmqp._model import Model
from svmqp.errors import InputError
from svmqp.io._files import Fault, PathLike, contents, naming, read_text, write_lines
from svmqp.io._holders import model_of
from svmqp.io._liblinear_model import liblinear_lines, read_liblinear_model
from svmqp.io._libsvm_model import libsvm_lines, read_libsvm_model
from svmqp.io._model_text import ModelText
from svmqp.io._own_model import read_own_model, write_own_model

MODEL_FORMATS = ("svmqp", "libsvm", "liblinear")


def save(model: Any, path: PathLike, *, format: str = "svmqp") -> None:
    """Save a model, or the model of a solution, a selection or a fitted estimator.

    A scikit-learn search gives its winner, and a pipeline of a scaler and an estimator keeps its scaling.
    A `CalibratedClassifierCV(..., ensemble=False)` keeps its sigmoids.

    `format` is "svmqp", which loses nothing, or "libsvm" or "liblinear", for those tools. If saving fails,
    a file already at `path` is left whole.
    """
    model = model_of(model)
    check_choice(format, "format", MODEL_FORMATS)
    if format != "svmqp" and model._preparation:
        raise InputError(f"The {format} format cannot hold how a table was prepared. Use svmqp's format.")
    with naming(path) as file:
        if format == "svmqp":
            write_own_model(model, file)
        else:
            write_lines(file, libsvm_lines(model) if format == "libsvm" else liblinear_lines(model))


def load(path: PathLike) -> Model:
    """The model in a file of svmqp's, LIBSVM's or LIBLINEAR's. No code from the file is run."""
    with naming(path) as file:
        data = contents(file)
        if data.startswith(b"PK"):
            return read_own_model(data)
        if data.startswith(b"\x80"):
            raise Fault("this looks like a pickle, which could run code. Save models with svmqp.io.save.")
        text = ModelText(read_text(data))
        return read_libsvm_model(text) if "svm_type" in text else read_liblinear_model(text)
