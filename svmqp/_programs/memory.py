"""The limits on the size of a CVXPY program, checked before anything is allocated."""

from __future__ import annotations

import math
from typing import Any

from svmqp._process import check_fits, memory_limit
from svmqp.errors import InputError

LARGEST_GRAM_PROGRAM = 10_000
_ALWAYS_FITS = 300  # rows, for which it is not worth asking the system
_BYTES_AN_ENTRY = 160  # compiling a dense quadratic form takes up to 20 times the matrix
# Measured on lasso programs, compiled and factored. CVXPY aborts the process if it runs out.
_BYTES_A_FEATURE_ENTRY = 300
_BYTES_A_VARIABLE = 2000
_BYTES_A_COPIED_ENTRY = 80  # stacking takes half of it, and a solve keeps a scaled twin
_NATIVE = "solve(problem) with no form or solver needs no such program."


def largest_gram() -> int:
    return int(min(LARGEST_GRAM_PROGRAM, math.sqrt(memory_limit() / _BYTES_AN_ENTRY)))


def check_gram_fits(rows: int) -> None:
    if rows > _ALWAYS_FITS and rows > (limit := largest_gram()):
        raise InputError(
            f"A CVXPY program over the {rows:,} × {rows:,} Gram matrix needs about "
            f"{_BYTES_AN_ENTRY * rows**2 / 1e9:,.1f} GB of memory, and the limit here is {limit:,} rows. "
            f"Use fewer rows, or explicit features with the primal. {_NATIVE}"
        )


def check_features_fit(rows: int, features: int, stored: float) -> None:
    check_fits(
        _BYTES_A_FEATURE_ENTRY * stored + _BYTES_A_VARIABLE * (rows + features),
        f"A CVXPY program over {rows:,} rows of {features:,} features",
        f"Use fewer rows, fewer columns or a lower degree. {_NATIVE}",
    )


def check_outputs_fit(function: Any, points: Any) -> None:
    """Each output has a copy of the explicit features."""
    entries = points.size  # of a sparse matrix, those that it stores
    if function.kernel._enlarges(points):
        entries = points.shape[0] * function.w.shape[0]
    check_fits(
        _BYTES_A_COPIED_ENTRY * entries * function._outputs,
        f"The features of {points.shape[0]:,} rows, once for each of {function._outputs:,} outputs,",
        "Use fewer outputs, rows or columns.",
    )


def check_weights_fit(kernel: Any, points: Any, weights: int) -> None:
    """Reading w needs a feature of every point for each of its entries."""
    if kernel._enlarges(points):
        rows = points.shape[0]
        check_features_fit(rows, weights, rows * weights)
