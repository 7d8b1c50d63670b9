"""svmqp select"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import numpy as np

from svmqp._cli.files import TrainingData, about, check_picture, check_target, picture
from svmqp._cli.statement import FAMILIES, check_labels, costs_of, kernel_names, loss_of, scheme_of
from svmqp._inputs import as_matrix
from svmqp._training.candidates import around, default_gammas
from svmqp._training.search import Search
from svmqp.errors import InputError
from svmqp.io import load
from svmqp.kernels import Kernel
from svmqp.kernels._named import named_kernel


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    if (kind := arguments.svm_type) in FAMILIES:
        raise InputError(f"select tunes -s 0 and -s 3. Try values of nu with train -v 5 -s {kind} -n NU.")
    loss = loss_of(arguments)
    check_target(arguments.model, "a model", load)
    check_picture(arguments.plot)
    data = TrainingData(arguments)
    with about(arguments.data, data.file):
        check_labels(data.file, loss)
        search = Search(
            arguments.folds, arguments.scoring, arguments.jobs, False if arguments.quiet else None
        )
        selection = search.over_kernels(
            data.X,
            data.file.y,
            _kernels(arguments, data),
            arguments.C,
            scheme_of(arguments),
            data.features_from,
            **costs_of(arguments, data.file, loss),
        )
    if arguments.model:
        data.save(selection.model, arguments.model, arguments.format)
    if arguments.plot:
        from svmqp import plot

        with picture(arguments.plot, 1, (8, 5)) as ax:
            plot.selection(selection, ax=ax)
    saved = [f"Saved {path}" for path in (arguments.model, arguments.plot) if path]
    record = {
        "best": selection.best._asdict(),
        "table": selection.table.to_dict("records"),
        "certificates": list(map(asdict, selection.certificates)),
        "model": arguments.model,
    }
    scoring = arguments.scoring or ("r2" if loss.task == "regression" else "accuracy")
    rows, features = data.X.shape
    heading = f"{rows:,} rows × {features:,} features. The score is {scoring} over {arguments.folds} folds."
    return "\n".join([heading, str(selection), *saved]), record


def _kernels(arguments: Namespace, data: TrainingData) -> list[Kernel] | None:
    """Each kernel that is named, at each gamma. None leaves the choice to `select`."""
    names = kernel_names(arguments, data.file)
    if not names and arguments.format == "liblinear":
        names = ["linear"]
    if not names and arguments.gamma:
        names = ["rbf"]
    kernels = (
        named_kernel(name, degree=arguments.degree, gamma=gamma, coef0=arguments.coef0)
        for name in names
        for gamma in arguments.gamma or _gammas(name, data)
    )
    return list(dict.fromkeys(kernels)) or None


def _gammas(name: str, data: TrainingData) -> list[float]:
    if name == "rbf":
        return default_gammas(as_matrix(data.X), np.ones(data.X.shape[0]))
    return around(1 / data.X.shape[1]) if name == "laplacian" else [1 / max(data.file.largest_index, 1)]
