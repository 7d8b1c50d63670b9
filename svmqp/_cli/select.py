"""svmqp select"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from svmqp._cli.files import TrainingData, about, check_model_target, check_picture, picture
from svmqp._cli.statement import check_labels, loss_of, scheme_of
from svmqp._training.search import search
from svmqp.kernels import Kernel, Linear, Precomputed


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    loss = loss_of(arguments)
    check_model_target(arguments.model, arguments.data)
    check_picture(arguments.plot, arguments.data)
    data = TrainingData.of(arguments)
    kernels: list[Kernel] | None = [Linear()] if arguments.format == "liblinear" else None
    kernels = [Precomputed()] if data.file.is_precomputed else kernels
    progress = False if arguments.quiet else None
    with about(arguments.data, data.file):
        check_labels(data.file, loss)
        selection = search(
            data.X,
            data.file.y,
            loss=loss,
            kernels=kernels,
            C=None,
            cv=arguments.folds,
            scoring=arguments.scoring,
            groups=None,
            n_jobs=arguments.jobs,
            progress=progress,
            multi_class=scheme_of(arguments),
            features_from=data.features_from,
        )
    if arguments.model is not None:
        data.save(selection.model, arguments.model, arguments.format)
    if arguments.plot is not None:
        from svmqp import plot

        with picture(arguments.plot, 1, (8, 5)) as ax:
            plot.selection(selection, ax=ax)
    saved = [f"Saved {path}" for path in (arguments.model, arguments.plot) if path]
    record = {
        "best": selection.best._asdict(),
        "table": selection.table.to_dict("records"),
        "certificates": [asdict(certificate) for certificate in selection.certificates],
        "model": arguments.model,
    }
    scoring = arguments.scoring or ("r2" if loss.task == "regression" else "accuracy")
    rows, features = data.X.shape
    heading = f"{rows:,} rows × {features:,} features. The score is {scoring} over {arguments.folds} folds."
    return "\n".join([heading, str(selection), *saved]), record
