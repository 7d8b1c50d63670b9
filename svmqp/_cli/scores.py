"""How good predictions are, in the words of LIBSVM's tools."""

from __future__ import annotations

import math
from operator import eq
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array


def scored(
    predictions: Array, y: Array, *, is_regression: bool, is_cross_validated: bool = False
) -> tuple[str, dict[str, Any]]:
    prefix, suffix = ("Cross Validation ", "") if is_cross_validated else ("", " (regression)")
    rows = len(y)
    if not is_regression:
        right = sum(map(eq, predictions.tolist(), y.tolist()))
        text = f"{prefix}Accuracy = {100 * right / rows:g}%"
        text += "" if is_cross_validated else f" ({right}/{rows}) (classification)"
        return text, {"accuracy": right / rows, "correct": right, "rows": rows}
    error = np.mean((predictions - y) ** 2)
    varies = np.ptp(predictions) and np.ptp(y)
    correlation = np.corrcoef(predictions, y)[0, 1] ** 2 if varies else math.nan
    text = (
        f"{prefix}Mean squared error = {error:g}{suffix}\n"
        f"{prefix}Squared correlation coefficient = {correlation:g}{suffix}"
    )
    return text, {"mean_squared_error": error, "squared_correlation": correlation, "rows": rows}
