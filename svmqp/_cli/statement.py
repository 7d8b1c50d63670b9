"""From flags to a loss, a penalty, a kernel and class weights."""

from __future__ import annotations

from argparse import Namespace
from typing import Any, Literal

from svmqp import losses, penalties
from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.io._record import DataFile
from svmqp.kernels._named import NAMES, named_kernel

LOSSES = {
    "hinge": losses.Hinge,
    "squared-hinge": losses.SquaredHinge,
    "logistic": losses.Logistic,
    "squared": losses.Squared,
    "absolute": losses.Absolute,
    "epsilon-insensitive": losses.EpsilonInsensitive,
}
PENALTIES = {"ridge": penalties.Ridge, "lasso": penalties.Lasso, "elastic-net": penalties.ElasticNet}
_OTHER_TYPES = {1: "nu-SVC", 2: "one-class SVM", 4: "nu-SVR"}


def loss_of(arguments: Namespace) -> losses.Loss:
    kind = arguments.svm_type
    if kind not in (None, 0, 3):
        name = _OTHER_TYPES.get(kind, "no such type")
        raise InputError(f"-s {kind} ({name}) is not supported. Use -s 0 (C-SVC) or -s 3 (epsilon-SVR).")
    make = LOSSES[arguments.loss or ("epsilon-insensitive" if kind == 3 else "hinge")]
    loss = losses.EpsilonInsensitive(arguments.epsilon) if make is losses.EpsilonInsensitive else make()
    if kind is not None and (kind == 3) != (loss.task == "regression"):
        raise InputError(f"--loss {arguments.loss} is for {loss.task}, and -s {kind} is not. Leave -s out.")
    if getattr(arguments, "hard", False) and loss != losses.Hinge():
        raise InputError("--hard is a hard margin, which only the hinge loss has. Leave one of them out.")
    return loss


def scheme_of(arguments: Namespace) -> Literal["ovo", "ovr"]:
    """LIBLINEAR's files and probabilities both need a score for each class."""
    needs_scores = arguments.format == "liblinear" or arguments.loss == "logistic"
    return "ovr" if needs_scores and arguments.format != "libsvm" else "ovo"


def check_labels(data: DataFile, loss: losses.Loss) -> None:
    """A column of measurements taken as classes would be thousands of meaningless problems."""
    assert data.y is not None
    if loss.task == "regression" and data.y.dtype.kind == "U":
        raise InputError(
            f"regression needs numbers as labels, and these are text, such as {str(data.y[0])!r}. Choose "
            "another column with --label, or a loss for classification."
        )
    count = len(set(data.y.tolist()))
    is_fractional = data.y.dtype.kind == "f" and count > 2
    if loss.task == "classification" and count > 10 and (is_fractional or 2 * count > len(data.y)):
        raise InputError(
            f"the labels take {count} different values in {len(data.y)} rows, so they are not classes. For "
            "regression use -s 3, or choose another column with --label."
        )


def statement_of(arguments: Namespace, data: DataFile, loss: losses.Loss) -> dict[str, Any]:
    """The keywords of `Problem`, but for C."""
    check_labels(data, loss)
    is_mixed = arguments.penalty == "elastic-net"
    name = arguments.kernel if arguments.kernel_type is None else NAMES[arguments.kernel_type]
    if data.is_precomputed and name not in (None, "precomputed"):
        raise InputError(
            "this is a precomputed kernel. Use -t 4, or --data-format libsvm if it holds features."
        )
    if name is None:
        name = "precomputed" if data.is_precomputed else arguments.default_kernel
        name = name if arguments.penalty == "ridge" else "linear"  # only ridge works with any kernel
    gamma = arguments.gamma or 1 / max(data.largest_index, 1)
    assert data.y is not None
    return {
        "loss": loss,
        "penalty": penalties.ElasticNet(arguments.l1_ratio) if is_mixed else PENALTIES[arguments.penalty](),
        "kernel": named_kernel(name, degree=arguments.degree, gamma=gamma, coef0=arguments.coef0),
        "class_weight": dict(_class_weight(pair, data.y) for pair in arguments.weight) or None,
    }


def _class_weight(pair: str, y: Array) -> tuple[Any, float]:
    label, _, weight = pair.rpartition("=")
    try:
        return label if y.dtype.kind == "U" else float(label), float(weight)
    except ValueError:
        raise InputError(f"a class weight is a label and a number, as in -w1 5, but got {pair!r}.") from None
