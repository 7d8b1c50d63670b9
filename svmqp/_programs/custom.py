"""The user's own loss, penalty and constraints: calling them, and refusing what is not convex."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._problem import Problem
from svmqp._process import is_from_signal_handler, own_warnings
from svmqp._programs.checks import check_leaves, in_magnitudes
from svmqp._programs.expressions import vector
from svmqp.errors import InputError, SvmqpError
from svmqp.losses import Custom
from svmqp.penalties import OfNorm

_STAR = re.compile(r"\s*This use of ``\*`` has resulted in matrix multiplication")
_CURES = (
    ("strict inequalit", "Write >= or <=."),
    ("truth value|chain", "Return a list of single comparisons, as in [v.w >= 0, v.w <= 1]."),
    ("incompatible dimensions|broadcast", "Check that the shapes of its arrays match."),
    ("numpy function", "Its arguments are CVXPY expressions, so use CVXPY's functions, not numpy's."),
    ("", "Build it from CVXPY's functions, and convert any pandas object with .to_numpy()."),
)


def call(description: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, and say whose it is if it fails."""
    try:
        with own_warnings("error", _STAR):
            return function(*arguments)
    except SvmqpError as error:
        raise InputError(f"In {description}: {error}") from None
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        if _STAR.search(str(error)):
            raise InputError(
                f"In {description}, * stands between two vectors or matrices, where CVXPY reads it as a "
                "matrix product. Write cp.multiply(a, b) for one product a row, or a @ b."
            ) from None
        cure = next(cure for sign, cure in _CURES if re.search(sign, str(error), re.IGNORECASE))
        raise InputError(f"Calling {description} raised {error!r}. {cure}") from error


def total_loss(problem: Problem, scores: Any) -> Any:
    """Σ Cᵢ·loss for a custom loss."""
    assert isinstance(problem.loss, Custom)
    values = _expression(_loss_name(problem), problem.loss.function, problem.y.copy(), scores)
    check_leaves("The custom loss", values)
    values = in_magnitudes(values)
    if not values.is_convex():
        raise InputError(
            f"By CVXPY's rules (DCP), {_loss_name(problem)} is not convex in f. Compose it "
            "from convex atoms such as cp.pos, cp.abs, cp.maximum, cp.huber and cp.square."
        )
    if [variable.id for variable in values.variables()] != [scores.id]:
        raise InputError("The custom loss must depend on the scores f, and on no other CVXPY variable.")
    if values.size == len(problem.y):
        counted = np.flatnonzero(problem._costs)
        return problem._costs[counted] @ (
            vector(values)[counted] if len(counted) < values.size else vector(values)
        )
    if values.size != 1:
        raise InputError(
            f"The custom loss has the shape {values.shape}. Return one value for each of the "
            f"{len(problem.y)} rows, or a scalar."
        )
    if (problem._weights != 1).any():
        raise InputError(
            "The custom loss returns a scalar, so weights cannot be applied to its rows. Return one value a "
            "row (with cp.multiply(y, f), not y @ f or a sum), or drop the weights."
        )
    return problem.C * cp.sum(values)


def of_norm(problem: Problem, norm: Any) -> Any:
    assert isinstance(problem.penalty, OfNorm)
    value = _expression("the penalty OfNorm", problem.penalty.function, norm)
    if value.size != 1:
        raise InputError(f"The penalty OfNorm has the shape {value.shape}. Return a scalar.")
    check_leaves("The penalty OfNorm", value)
    if not value.is_convex():
        raise InputError(
            "The penalty OfNorm is not convex and increasing in t ≥ 0 by CVXPY's rules (DCP). Use an "
            "expression such as t, cp.square(t), cp.power(t, 3) or cp.exp(t)."
        )
    return cp.sum(value)


def _loss_name(problem: Problem) -> str:
    name = getattr(getattr(problem.loss, "function", None), "__name__", "<lambda>")
    return "the custom loss" + ("" if name == "<lambda>" else f" {name}")


def _expression(description: str, function: Callable[..., Any], *arguments: Any) -> Any:
    value = call(description, function, *arguments)
    if not isinstance(value, cp.Expression):
        raise InputError(f"Expected a CVXPY expression from {description}, but got {type(value).__name__}.")
    return value
