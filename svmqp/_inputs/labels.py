"""Checks of labels, targets and weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmqp._inputs.options import as_number
from svmqp._inputs.rows import as_vector, is_missing, one_a_row, refuse_masked
from svmqp._linalg.arrays import Array, dense
from svmqp.errors import InputError


def as_labels(y: Any, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    # A list goes through objects, or numpy would turn a NaN among strings into the label "nan".
    refuse_masked(y, "y")
    labels = one_a_row(np.asarray(dense(y), object if isinstance(y, list | tuple) else None), "y", rows)
    if labels.dtype.kind == "O":
        missing = np.fromiter(map(is_missing, labels), bool)
    else:
        missing = ~np.isfinite(labels) if labels.dtype.kind in "fmM" else np.zeros(rows, bool)
    if missing.any():
        raise InputError(
            f"The label of row {np.argmax(missing)} is missing or not finite. Label the row, or drop it."
        )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise InputError(f"y mixes labels of the types {kinds}. Convert them to one type.") from None
    if classes.dtype.kind == "O" and all(map(np.isscalar, classes)):
        classes = np.array(classes.tolist())
    return classes, codes


def weighted_classes(classes: Array, codes: Array, weights: Array) -> Array:
    """The positions of the classes that have any weight. There must be two or more."""
    present = np.flatnonzero(np.bincount(codes, weights, len(classes)))
    if len(present) < 2:
        cause = "is present" if len(classes) <= 1 else "has rows of positive weight"
        found = f"Only one class ({classes[present].tolist()[0]!r})" if len(present) else "No class"
        raise InputError(f"{found} {cause}. A classifier needs weighted rows of two classes.")
    return present


def as_targets(y: Any, rows: int) -> Array:
    return as_vector(dense(y), "y", rows)


def as_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights = as_vector(sample_weight, "sample_weight", rows)
    for row in np.flatnonzero(weights < 0):
        raise InputError(
            f"sample_weight is negative at row {row} ({weights[row]:g}). Use 0 to leave a row out."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero, so no rows are left. Give some a positive weight.")
    return weights


def class_factors(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """One factor for each class. "balanced" gives every class the same total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f'class_weight must be "balanced" or a dict from label to weight, but it is {class_weight!r}.'
        )
    labels = classes.tolist()
    if unknown := [label for label in class_weight if label not in labels]:
        raise InputError(f"class_weight names {unknown}, but the labels are {labels}. Use those as keys.")
    return np.array(
        [
            as_number(
                class_weight.get(label, 1.0),
                f"class_weight[{label!r}]",
                at_least=0,
                cure="Weights cannot be negative.",
            )
            for label in labels
        ]
    )
