"""svmqp predict"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from svmqp._cli.files import about, check_target, note, read
from svmqp._cli.scores import scored
from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.io import load
from svmqp.io._files import naming, plain_suffix, warn, write_lines
from svmqp.io._writing import format_cell, write_rows

# A bare list of predictions looks just like a list of true labels, and svm-predict's layout has no room for a
# mark. So the mark is in the file's time, below a hundredth of a second. Any edit removes it.
_TICK, _MARK = 10_000_000, 7_319_300  # nanoseconds


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    model: Any = load(arguments.model)
    check_target(arguments.output, "a file of predictions by svmqp", _is_marked)
    data = read(arguments, model)
    classes = model.classes
    with about(arguments.data, data):
        predictions = model.predict(data.X)
    probabilities = None
    text = ""
    record = {"rows": len(predictions), "output": arguments.output}
    if arguments.probability == "1" and classes is None:
        if not model._calibration:
            raise InputError("This model was trained without an estimate of its errors. Train with -b 1.")
        record["laplace_scale"] = scale = model._calibration.parameters[0]
        text = (
            "Prob. model for test data: target value = predicted value + z,\n"
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}\n"
        )
    elif arguments.probability == "1":
        probabilities = model.predict_proba(data.X)
        order = model._order
        if model._family != "one_class" and not model._is_logistic:  # as in LIBSVM, the likeliest class wins
            predictions = classes[order[probabilities[:, order].argmax(axis=1)]]
    if data.y is None:
        name = model._origin and model._origin.label_name
        cure = f" If a column other than {name!r} holds them, pass --label." if name else ""
        note(arguments, f"{arguments.data} has no labels, so nothing is scored.{cure}")
    else:
        if classes is not None and (unknown := set(data.y.tolist()) - set(classes.tolist())):
            warn(
                f"{arguments.data} has labels that the model never saw: {sorted(unknown)[:5]}. "
                "They count as wrong."
            )
        summary, score = scored(predictions, data.y, is_regression=classes is None)
        text += summary
        record |= score
    text = "" if arguments.quiet else text.strip()
    if arguments.output is None:
        record["predictions"] = predictions
        if probabilities is not None:
            record |= {"classes": classes, "probabilities": probabilities}
        return _lines(model, predictions, probabilities) if data.y is None else text, record
    with naming(arguments.output) as file:
        if plain_suffix(file) in (".csv", ".tsv"):
            columns = {"prediction": predictions.tolist()}
            if probabilities is not None:
                names = map("probability of {}".format, classes.tolist())
                columns |= zip(names, probabilities.T, strict=True)
            write_rows(file, [columns, *zip(*columns.values(), strict=True)])
        else:
            write_lines(file, [_lines(model, predictions, probabilities)])
        if file.is_file():
            os.utime(file, ns=(now := time.time_ns(), now - (now - _MARK) % _TICK))
    return text, record


def _is_marked(path: Path) -> bool:
    return path.stat().st_mtime_ns % _TICK == _MARK


def _lines(model: Any, predictions: Array, probabilities: Array | None) -> str:
    """As svm-predict writes them, with the classes in the model file's order."""
    if probabilities is None:
        return "\n".join(map(format_cell, predictions.tolist()))
    order = slice(None) if model._label_order is None else model._label_order
    header = ("labels", *model.classes[order].tolist())
    if model._family == "one_class":
        order = model._order
        header = ("label", "normal", "outlier")
    rows = zip(predictions.tolist(), *probabilities.T[order], strict=True)
    return "\n".join(" ".join(map(format_cell, row)) for row in [header, *rows])
