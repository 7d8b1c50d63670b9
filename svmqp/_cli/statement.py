"""From flags to a loss, a penalty, a kernel and class weights."""

from __future__ import annotations

from argparse import Namespace
from inspect import signature
from typing import Any, Literal

import numpy as np

from svmqp import losses, penalties
from svmqp._inputs import as_labels, as_number, class_factors
from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.io._files import warn
from svmqp.io._record import DataFile
from svmqp.kernels._named import NAMES, named_kernel

LOSSES = {
    "hinge": losses.Hinge,
    "squared-hinge": losses.SquaredHinge,
    "logistic": losses.Logistic,
    "squared": losses.Squared,
    "absolute": losses.Absolute,
    "epsilon-insensitive": losses.EpsilonInsensitive,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
}
PENALTIES = {"ridge": penalties.Ridge, "lasso": penalties.Lasso, "elastic-net": penalties.ElasticNet}
FAMILIES = {1: "nu_margin", 2: "one_class", 4: "nu_regression"}  # by -s


def _built(kind: Any, arguments: Namespace) -> Any:
    """A loss or a penalty, whose parameters are the flags of the same names."""
    return kind(*(getattr(arguments, name) for name in signature(kind).parameters))


def loss_of(arguments: Namespace) -> losses.Loss:
    """For the ν types, the loss of the problem from which they are built."""
    kind = arguments.svm_type
    if kind in FAMILIES:
        if arguments.loss or arguments.penalty != "ridge" or getattr(arguments, "hard", False):
            raise InputError(f"-s {kind} is a problem of its own. Leave out --loss, --penalty and --hard.")
        return losses.Hinge() if kind == 1 else losses.Absolute()
    loss = _built(LOSSES[arguments.loss or ("epsilon-insensitive" if kind == 3 else "hinge")], arguments)
    if kind is not None and (kind == 3) != (loss.task == "regression"):
        raise InputError(f"--loss {arguments.loss} is for {loss.task}, and -s {kind} is not. Leave -s out.")
    if getattr(arguments, "hard", False) and loss != losses.Hinge():
        raise InputError("--hard is a hard margin, which only the hinge loss has. Leave one of them out.")
    return loss


def scheme_of(arguments: Namespace) -> Literal["ovo", "ovr"]:
    """LIBLINEAR's files have a score for each class, and the logistic loss follows them."""
    needs_scores = arguments.format == "liblinear" or arguments.loss == "logistic"
    return "ovr" if needs_scores and arguments.format != "libsvm" else "ovo"


def check_labels(data: DataFile, loss: losses.Loss) -> None:
    """A column of measurements taken as classes would be thousands of meaningless problems."""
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


def targets_of(arguments: Namespace, data: DataFile, loss: losses.Loss) -> Array:
    """A one-class problem reads no labels."""
    if arguments.svm_type != 2:
        check_labels(data, loss)
        return data.y
    is_guessed = arguments.label is None and data.origin.label_position is not None
    if is_guessed and data.y.dtype.kind in "iuf" and (count := len(np.unique(data.y))) > 2:
        raise InputError(
            f"-s 2 would leave out the label column, but its {count:,} different numbers look like a "
            "feature. Add a last column of 1s, or name the column to leave out with --label."
        )
    return np.ones(len(data.y))


def statement_of(arguments: Namespace, data: DataFile, loss: losses.Loss) -> dict[str, Any]:
    """The keywords of `Problem`, but for C."""
    default = arguments.default_kernel if arguments.penalty == "ridge" else "linear"  # L1 needs features
    (name,) = kernel_names(arguments, data) or [default]
    gamma = arguments.gamma or 1 / max(data.largest_index, 1)
    kernel = named_kernel(name, degree=arguments.degree, gamma=gamma, coef0=arguments.coef0)
    return {"kernel": kernel, **costs_of(arguments, data, loss)}


def kernel_names(arguments: Namespace, data: DataFile) -> list[str]:
    """Those that the flags or the file call for, if any."""
    names = arguments.kernel or ([] if arguments.kernel_type is None else [NAMES[arguments.kernel_type]])
    if not data.is_precomputed:
        return names
    if set(names) - {"precomputed"}:
        raise InputError(
            "this is a precomputed kernel. Use -t 4, or --data-format libsvm if it holds features."
        )
    return ["precomputed"]


def costs_of(arguments: Namespace, data: DataFile, loss: losses.Loss) -> dict[str, Any]:
    """The loss, the penalty and the class weights."""
    costs = {"loss": loss, "penalty": _built(PENALTIES[arguments.penalty], arguments)}
    if arguments.weight and (arguments.svm_type in FAMILIES or loss.task == "regression"):
        warn("class weights have no effect on regression, one class or nu-SVC, as in LIBSVM.")
    elif arguments.weight:
        costs["class_weight"] = _class_weights(arguments.weight, data.y)
    return costs


def _class_weights(words: list[str], y: Array) -> dict[Any, float]:
    """As in LIBSVM, a label's weights multiply, and one for an absent label draws a warning."""
    classes, codes = as_labels(y, len(y))
    labels = classes.tolist()
    factors = np.ones(len(classes))
    for word in words:
        if word == "balanced":
            factors *= class_factors(word, classes, codes, np.ones(len(y)))
            continue
        text, _, number = word.rpartition("=")
        try:
            label = text if y.dtype.kind == "U" and text else float(text)
            weight = float(number)
        except ValueError:
            raise InputError(
                f"a class weight is a label and a number, as in -w1 5, or balanced, but got {word!r}."
            ) from None
        if label in labels:
            factors[labels.index(label)] *= as_number(weight, f"the weight in {word}", at_least=0)
        else:
            warn(f"the weight {word} has no effect, since the labels are {labels[:20]}.")
    return dict(zip(labels, factors.tolist(), strict=True))
