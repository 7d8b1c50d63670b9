"""svmqp train"""

from __future__ import annotations

import math
import warnings
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from svmqp._cli.files import TrainingData, about, check_model_target
from svmqp._cli.scores import scored
from svmqp._cli.statement import loss_of, scheme_of, statement_of
from svmqp._solving.options import Options, checked_options
from svmqp._training.multiclass import train
from svmqp._training.training import Training
from svmqp.errors import InputError, SvmqpWarning
from svmqp.kernels import RBF, Laplacian

_MANY_PROBLEMS = 20


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    if arguments.probability == "1":
        raise InputError("-b 1 is not supported in training. For probabilities use --loss logistic.")
    if arguments.folds is not None and arguments.model is not None:
        raise InputError("-v saves no model. Leave out either -v or MODEL.")
    loss, path = loss_of(arguments), arguments.model or f"{Path(arguments.data).name}.model"
    options = checked_options(arguments.tol, True, None, arguments.cache, False if arguments.quiet else None)
    check_model_target(path if arguments.folds is None else None, arguments.data)
    data = TrainingData.of(arguments)
    with about(arguments.data, data.file):
        C = math.inf if arguments.hard else arguments.C
        training = Training.of(data.X, data.file.y, C=C, **statement_of(arguments, data.file, loss))
        training.features_from = data.features_from
        _doubt_scales(training)
        scheme = scheme_of(arguments)
        if arguments.folds is not None:
            return _cross_validated(training, data, scheme, arguments.folds, options)
        is_many = len(training.tasks(training.scheme(scheme))) > _MANY_PROBLEMS
        trained = train(training, scheme, replace(options, prefers_native=is_many))
    data.save(trained.model, path, arguments.format)
    certificates = [piece.certificate for piece in trained.pieces]
    support = len(np.unique(np.concatenate([piece.support for piece in trained.pieces])))
    gap, ok = max(each.gap for each in certificates), all(each.ok for each in certificates)
    lines = [
        f"Trained on {data.described(training.template, trained.model.kernel, training.classes, C)}",
        f"Objective = {certificates[0].primal:.10g}"
        if len(certificates) == 1
        else f"Problems = {len(certificates)}",
        f"Gap = {gap:.1e} ({'certified' if ok else 'not certified'})",
        f"Support vectors = {support:,}",
        f"Saved {path}",
    ]
    record = {
        "model": path,
        "rows": data.X.shape[0],
        "features": data.X.shape[1],
        "classes": training.classes,
        "kernel": trained.model.kernel,
        "C": C,
        "support_vectors": support,
        "gap": gap,
        "ok": ok,
        "certificates": [asdict(certificate) for certificate in certificates],
    }
    return "" if arguments.quiet else "\n".join(lines), record


def _doubt_scales(training: Training) -> None:
    """A linear model can make up for a feature's scale, and a distance cannot."""
    from svmqp._training.candidates import scale_warning

    template = training.template
    if isinstance(template.kernel, RBF | Laplacian) and (message := scale_warning(template)):
        warnings.warn(message, SvmqpWarning, stacklevel=1)


def _cross_validated(
    training: Training, data: TrainingData, scheme: Any, folds: int, options: Options
) -> tuple[str, dict[str, Any]]:
    from svmqp._training.folds import held_out_predictions

    predictions = held_out_predictions(training, scheme, folds, options)
    assert data.file.y is not None
    return scored(
        predictions, data.file.y, is_regression=training.classes is None, prefix="Cross Validation "
    )
