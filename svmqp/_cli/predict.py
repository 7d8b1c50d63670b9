"""svmqp predict"""

from __future__ import annotations

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from svmqp._cli.files import about, check_target, note, read
from svmqp._cli.scores import scored
from svmqp.errors import InputError, SvmqpWarning
from svmqp.io import load
from svmqp.io._files import naming, plain_suffix, replacing_text
from svmqp.io._writing import format_cell, write_predictions


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    check_target(arguments.output, arguments.data, arguments.model)
    model = load(arguments.model)
    data = read(arguments, model)
    with about(arguments.data, data):
        columns = {"prediction": model.predict(data.X)}
    if arguments.probability == "1":
        if not model._is_logistic or model.classes is None:
            raise InputError("-b 1 needs a logistic model. Train with --loss logistic.")
        names = (f"probability of {label}" for label in model.classes.tolist())
        columns |= dict(zip(names, model.predict_proba(data.X).T, strict=True))
    text, record = "", {"rows": data.X.shape[0], "output": arguments.output}
    if data.y is None:
        name = model._origin and model._origin.label_name
        cure = f" If a column other than {name!r} holds them, pass --label." if name else ""
        note(arguments, f"{arguments.data} has no labels, so nothing is scored.{cure}")
    else:
        unknown = set() if model.classes is None else set(data.y.tolist()) - set(model.classes.tolist())
        if unknown:
            message = f"{arguments.data} has labels that the model never saw: {sorted(unknown)[:5]}."
            warnings.warn(f"{message} They count as wrong.", SvmqpWarning, stacklevel=1)
        text, score = scored(columns["prediction"], data.y, is_regression=model.classes is None)
        text, record = "" if arguments.quiet else text, record | score
    if arguments.output is None:
        record["predictions"] = columns["prediction"]
        if len(columns) > 1:
            record |= {"classes": model.classes, "probabilities": model.predict_proba(data.X)}
        return _lines(columns, model.classes) if data.y is None else text, record
    if plain_suffix(Path(arguments.output)) in (".csv", ".tsv"):
        write_predictions(arguments.output, columns)
    else:
        with naming(arguments.output) as file, replacing_text(file) as stream:
            stream.write(_lines(columns, model.classes) + "\n")
    return text, record


def _lines(columns: dict[str, Any], classes: Any) -> str:
    """As svm-predict writes them."""
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    header = [("labels", *classes.tolist())] if len(columns) > 1 else []
    return "\n".join(" ".join(map(format_cell, row)) for row in header + rows)
