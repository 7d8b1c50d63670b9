"""What to try when the user does not say, and when to doubt the result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._inputs import as_list, as_number
from svmqp._linalg.arrays import Array, Matrix, column_maxima, squared_norms, take_columns
from svmqp._problem import Problem
from svmqp.errors import InputError, _advice, _cure
from svmqp.kernels import RBF, Kernel, Linear

_STEP = 4.0
_WILD_RATIO = 100


def given_kernels(kernels: Any) -> list[Kernel]:
    listed = as_list(kernels)
    if not listed or not all(isinstance(kernel, Kernel) for kernel in listed):
        raise InputError(
            f"kernels must be a list such as [kernels.Linear(), kernels.RBF(gamma=1)], not {kernels!r}."
        )
    if len(listed) > 1 and any(kernel._is_precomputed for kernel in listed):
        raise InputError("With Precomputed(), X is the Gram matrix, so no other kernel can be tried on it.")
    return listed


def given_costs(C: Any) -> list[float]:
    values = as_list(C)
    if not values:
        raise InputError("C is empty. Give at least one value, or leave it out.")
    return sorted({as_number(value, "Each C", above=0) for value in values})


def default_kernels(problem: Problem) -> list[Kernel]:
    """Linear, and RBF unless the penalty needs explicit features."""
    gammas = [] if problem.penalty._l1 else default_gammas(problem.X, problem._weights)
    return [Linear(), *map(RBF, gammas)]


def default_gammas(X: Matrix, weights: Array) -> list[float]:
    """Around one over the mean squared distance from the centre."""
    X = take_columns(X, np.unique(X.indices)) if sp.issparse(X) else X - X[weights.argmax()]
    shares = weights / weights.sum()
    return around(1 / _on_grid(shares @ squared_norms(X) - np.sum((shares @ X) ** 2)))


def around(value: float, powers: range = range(-3, 4)) -> list[float]:
    return [_on_grid(value) * _STEP**power for power in powers]


def default_costs(problem: Problem, kernel: Kernel) -> list[float]:
    """Powers of 4, placed by the size of the kernel's values and of the targets."""
    size = kernel._diagonal(problem.X).mean()
    if isinstance(kernel, Linear) and not sp.issparse(problem.X):
        size = problem.X.var(axis=0).sum()
    is_squared = problem.loss._row is not None and problem.loss._row.curvature > 0
    if problem.classes is not None or is_squared:
        return around(1 / _on_grid(size), range(-2, 7))
    # Beyond this range an absolute error mostly interpolates, where C multiplies every rounding error.
    return around(_on_grid(problem.y.std()) / _on_grid(size), range(-3, 5))


def scale_warning(problem: Problem) -> str | None:
    X = problem.X
    if problem.kernel._is_precomputed or X.ndim != 2:
        return None
    columns = np.unique(X.indices) if sp.issparse(X) else np.arange(X.shape[1])
    ranges = column_maxima(take_columns(X, columns)) if sp.issparse(X) else np.ptp(X, axis=0)
    columns, ranges = columns[ranges > 0], ranges[ranges > 0]
    if not len(ranges) or ranges.max() <= _WILD_RATIO * ranges.min():
        return None
    names = problem.feature_names
    wide, narrow = (repr(names[k]) if names else k for k in columns[[ranges.argmax(), ranges.argmin()]])
    return (
        f"The features' scales differ wildly: column {wide} spans {ranges.max():.3g} and column {narrow} "
        f"spans {ranges.min():.3g}, so the small ones will be ignored. "
        + _advice(_cure("standardise", "standardise the features first"))
    )


def edges(kernel: Kernel, C: float, grid: dict[Kernel, list[float]]) -> list[str]:
    """The parameters of this point that are at an end of what was tried."""
    gammas = [getattr(other, "gamma", None) for other in grid if type(other) is type(kernel)]
    return at_ends([("C", C, grid[kernel]), ("gamma", getattr(kernel, "gamma", None), gammas)])


def at_ends(choices: Iterable[tuple[str, Any, list[Any]]]) -> list[str]:
    """Of each name, its value and those that were tried. Only numbers have ends."""
    found = []
    for name, value, tried in choices:
        values = sorted({each for each in tried if isinstance(each, Real) and not isinstance(each, bool)})
        if len(values) > 1 and isinstance(value, Real) and value in (values[0], values[-1]):
            found.append(f"{name} = {value:g} is the {'smallest' if value == values[0] else 'largest'} tried")
    return found


def _on_grid(value: float) -> float:
    return _STEP ** round(math.log(value, _STEP)) if value > 0 else 1.0
