"""svmqp select"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from svmqp._cli.files import TrainingData, about, check_picture, check_target, picture
from svmqp._cli.statement import check_labels, loss_of
from svmqp._selection import select
from svmqp.kernels import Precomputed


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    loss = loss_of(arguments)
    check_target(arguments.model, arguments.data)
    check_picture(arguments.plot, arguments.data)
    data = TrainingData.of(arguments)
    with about(arguments.data, data.file):
        check_labels(data.file, loss)
        selection = select(
            data.X,
            data.file.y,
            loss=loss,
            kernels=[Precomputed()] if data.file.is_precomputed else None,
            cv=arguments.folds,
            scoring=arguments.scoring,
            n_jobs=arguments.jobs,
            progress=False if arguments.quiet else None,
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
    return "\n".join([str(selection), *saved]), record
