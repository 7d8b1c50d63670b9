"""svmqp predict"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from svmqp._cli.files import about, check_target, note, read
from svmqp._cli.scores import scored
from svmqp._model import Model
from svmqp.errors import InputError
from svmqp.io import load
from svmqp.io._files import naming, plain_suffix, replacing_text, warn
from svmqp.io._writing import format_cell, write_rows

# A bare list of predictions looks just like a list of true labels, and svm-predict's layout has no room for a
# mark. So the mark is in the file's time, below a hundredth of a second. Any edit removes it.
_TICK, _MARK = 10_000_000, 7_319_300  # nanoseconds


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    model = load(arguments.model)
    check_target(arguments.output, "a file of predictions by svmqp", _is_marked)
    data = read(arguments, model)
    with about(arguments.data, data):
        columns = {"prediction": model.predict(data.X)}
    text, record = "", {"rows": data.X.shape[0], "output": arguments.output}
    if arguments.probability == "1" and model.classes is None:
        if model._calibration is None:
            raise InputError("This model was trained without an estimate of its errors. Train with -b 1.")
        record["laplace_scale"] = scale = model._calibration.parameters[0]
        text = (
            "Prob. model for test data: target value = predicted value + z,\n"
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}\n"
        )
    elif arguments.probability == "1" and model.classes is not None:
        probabilities, order = model.predict_proba(data.X), model._order
        if model._family != "one_class" and not model._is_logistic:  # as in LIBSVM, the likeliest class wins
            columns["prediction"] = model.classes[order[np.argmax(probabilities[:, order], axis=1)]]
        columns |= zip(map("probability of {}".format, model.classes.tolist()), probabilities.T, strict=True)
    if data.y is None:
        name = model._origin and model._origin.label_name
        cure = f" If a column other than {name!r} holds them, pass --label." if name else ""
        note(arguments, f"{arguments.data} has no labels, so nothing is scored.{cure}")
    else:
        if model.classes is not None and (unknown := set(data.y.tolist()) - set(model.classes.tolist())):
            never = f"{arguments.data} has labels that the model never saw: {sorted(unknown)[:5]}."
            warn(never + " They count as wrong.")
        summary, score = scored(columns["prediction"], data.y, is_regression=model.classes is None)
        text, record = text + summary, record | score
    text = "" if arguments.quiet else text.strip()
    if arguments.output is None:
        record["predictions"] = columns["prediction"]
        if len(columns) > 1:
            record |= {"classes": model.classes, "probabilities": probabilities}
        return _lines(columns, model) if data.y is None else text, record
    with naming(arguments.output) as file:
        with replacing_text(file) as stream:
            if (suffix := plain_suffix(file)) in (".csv", ".tsv"):
                rows = zip(*map(np.ndarray.tolist, columns.values()), strict=True)
                write_rows(stream, suffix, chain([columns], rows))
            else:
                stream.write(_lines(columns, model) + "\n")
        if file.is_file():
            os.utime(file, ns=(now := time.time_ns(), now - (now - _MARK) % _TICK))
    return text, record


def _is_marked(path: Path) -> bool:
    return path.stat().st_mtime_ns % _TICK == _MARK


def _lines(columns: dict[str, Any], model: Model) -> str:
    """As svm-predict writes them, with the classes in the model file's order."""
    predictions, *probabilities = map(np.ndarray.tolist, columns.values())
    if model.classes is None or not probabilities:
        return "\n".join(map(format_cell, predictions))
    order = np.arange(len(model.classes)) if model._label_order is None else model._label_order
    header = ("labels", *model.classes[order].tolist())
    if model._family == "one_class":
        order, header = model._order, ("label", "normal", "outlier")
    rows = zip(predictions, *(probabilities[k] for k in order), strict=True)
    return "\n".join(" ".join(map(format_cell, row)) for row in [header, *rows])
