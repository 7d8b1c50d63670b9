"""svmqp train"""

from __future__ import annotations

import math
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from svmqp._cli.files import TrainingData, about, check_target, note
from svmqp._cli.scores import scored
from svmqp._cli.statement import FAMILIES, loss_of, scheme_of, statement_of, targets_of
from svmqp._solving.options import Options, checked_options
from svmqp._solving.plan import KERNEL_ROWS
from svmqp._training.candidates import scale_warning
from svmqp._training.multiclass import Trained, train
from svmqp._training.training import Training
from svmqp.io import load
from svmqp.io._files import warn
from svmqp.kernels import RBF, Laplacian


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    if arguments.folds and arguments.model:
        note(arguments, f"-v saves no model, so {arguments.model} is not written.")
    loss = loss_of(arguments)
    path = arguments.model or f"{Path(arguments.data).name}.model"
    options = checked_options(
        arguments.tol, cache_mb=arguments.cache, progress=False if arguments.quiet else None
    )
    check_target(None if arguments.folds else path, "a model", load)
    data = TrainingData(arguments)
    with about(arguments.data, data.file):
        C = math.inf if arguments.hard else arguments.C
        y = targets_of(arguments, data.file, loss)
        family = FAMILIES.get(arguments.svm_type)
        statement = statement_of(arguments, data.file, loss)
        training = Training.of(data.X, y, C=C, family=family, nu=arguments.nu, **statement)
        training.features_from = data.features_from
        # A linear model can make up for a feature's scale, and a distance cannot.
        if isinstance(statement["kernel"], RBF | Laplacian) and (message := scale_warning(training.template)):
            warn(message)
        scheme = scheme_of(arguments)
        if arguments.folds:
            from svmqp._training.folds import held_out_predictions

            predictions = held_out_predictions(training, scheme, arguments.folds, options)
            return scored(
                predictions,
                data.file.y,
                is_regression=training.template.classes is None,
                is_cross_validated=True,
            )
        # Loading CVXPY or compiled code takes longer than numpy does to solve a small problem.
        options = replace(options, first="newton" if data.X.shape[0] <= KERNEL_ROWS else "native")
        trained = train(training, scheme, options)
        if arguments.probability == "1":
            trained = _with_probabilities(training, trained, options)
    data.save(trained.model, path, arguments.format)
    certificates = [fit.certificate for fit in trained.fits]
    support = len({row for fit in trained.fits for row in fit.support})
    gap = max(each.gap for each in certificates)
    ok = all(each.ok for each in certificates)
    lines = [
        f"Trained on {data.described(training.template, training.classes)}",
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
        "C": None if family in ("nu_margin", "one_class") else C,
        "nu": training.template.nu,
        "support_vectors": support,
        "gap": gap,
        "ok": ok,
        "certificates": list(map(asdict, certificates)),
    }
    return "" if arguments.quiet else "\n".join(lines), record


def _with_probabilities(training: Training, trained: Trained, options: Options) -> Trained:
    """Scripts read probabilities by position, so the classes take LIBSVM's order."""
    from svmqp._training.calibration import calibrated

    trained = calibrated(training, trained, 0, options)
    if training.classes is None or trained.model._is_logistic:
        return trained
    first_rows = np.unique(training.codes[training.codes >= 0], return_index=True)[1]
    order = np.array([1, 0]) if training.classes.tolist() == [-1, 1] else np.argsort(first_rows)
    return trained._replace(model=replace(trained.model, _label_order=order))
