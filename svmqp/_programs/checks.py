"""Refuse an expression that is not convex, and say which part of it is not."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._programs.expressions import described
from svmqp._programs.placeholders import NormOf, Placeholder, ScoresOf, WeightsOf
from svmqp.errors import InputError

_Sum: Any = type(cp.Variable() + cp.Variable())
_Product: Any = type(cp.Constant([0]) @ cp.Constant([0]))

_NORM = (
    "A norm may only be pushed down: in the objective with a positive weight, or on the small side of <=. "
    "A program that rewards a long w is not convex, and the representer theorem fails for it."
)
_SQUARE = "Write a product of something with itself as cp.sum_squares, cp.square or f.squared_norm."


def checked_objective(objective: Any) -> Any:
    if isinstance(objective, cp.Minimize | cp.Maximize):
        raise InputError(
            "Pass the expression itself, not cp.Minimize. To maximise one, minimize its negative."
        )
    if not isinstance(objective, cp.Expression):
        raise InputError(
            f"The objective must be a CVXPY expression, such as f.squared_norm / 2, but it is a "
            f"{type(objective).__name__}. Build it from CVXPY's functions, not numpy's."
        )
    if objective.size != 1:
        raise InputError(
            f"The objective has the shape {objective.shape}. Make it one number, as with cp.sum."
        )
    check_leaves("The objective", objective, values=False)
    if not objective.is_convex():
        part = _culprit(objective)
        cure = "Add up convex atoms such as cp.pos, cp.abs, cp.square and cp.huber, with positive weights."
        cure = _SQUARE if _is_own_product(part) else _NORM if _holds_norm(part) else cure
        raise InputError(
            f"The objective is not convex by CVXPY's rules (DCP), because of {described(part)}. "
            f"{cure}{_parameter_hint(part)}"
        )
    return objective


def checked_constraints(name: str, given: Any, *, values: bool = True) -> list[Any]:
    """A user's constraint, or list of them, as a list."""
    constraints = list(given) if isinstance(given, list | tuple) else [given]
    if not constraints:
        raise InputError(f"The constraint {name!r} is an empty list. Leave it out.")
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            verb, example = ("returned", "v.w >= 0") if values else ("is", "f(X) >= 0")
            raise InputError(
                f"The constraint {name!r} {verb} {type(constraint).__name__}. Give a CVXPY constraint, such "
                f"as {example}, or a list of them. Convert any pandas object with .to_numpy()."
            )
        check_leaves(f"The constraint {name!r}", constraint, values=values)
        if not constraint.is_dcp():
            cure = _NORM if _holds_norm(constraint) else "Write it as convex <= concave, or affine == affine."
            raise InputError(
                f"The constraint {name!r} is not convex by CVXPY's rules (DCP): {described(constraint)}. "
                f"{cure}{_parameter_hint(constraint)}"
            )
    return constraints


def check_leaves(subject: str, tree: Any, *, values: bool = True) -> None:
    """Refuse integer variables, numbers that are not finite, and with `values` an unset parameter."""
    for variable in tree.variables():
        if kind := next((kind for kind in ("boolean", "integer") if variable.attributes[kind]), None):
            raise InputError(
                f"{subject} holds the {kind} variable {variable.name()!r}. An integer variable makes the "
                "problem not convex. Use a continuous one with bounds, or solve once for each of its values."
            )
    for leaf in [*tree.constants(), *tree.parameters() * values]:
        if leaf.value is None:
            raise InputError(
                f"{subject} holds the parameter {leaf.name()!r}, which has no value. Set its .value first."
            )
        numbers = leaf.value.data if sp.issparse(leaf.value) else leaf.value
        if np.iscomplexobj(numbers) or not np.isfinite(numbers).all():
            raise InputError(
                f"{subject} holds NaN, infinity or a complex number. Give finite real numbers, and leave out "
                "the entries that have no limit."
            )


def functions_in(trees: list[Any]) -> tuple[Any, ...]:
    """In the order in which they were made."""
    placeholders = [each for tree in trees for each in tree.variables() if isinstance(each, Placeholder)]
    functions = sorted({each.function for each in placeholders}, key=lambda function: function._number)
    if not functions:
        raise InputError(
            "The formulation uses no Function, so there is no model to find. Make one with "
            "f = svmqp.Function(kernel), and use f(X) in the objective or a constraint."
        )
    used = {each.function for each in placeholders if isinstance(each, ScoresOf | WeightsOf)}
    for function in functions:
        if function not in used:
            raise InputError(
                f"The function {function._name!r} is never used: only its norm or intercept appears. Use "
                f"{function._name}(X) in the objective or a constraint, or leave the function out."
            )
    return tuple(functions)


def variables_in(trees: list[Any]) -> tuple[Any, ...]:
    found = {
        each.id: each for tree in trees for each in tree.variables() if not isinstance(each, Placeholder)
    }
    return tuple(found[key] for key in sorted(found))


def _culprit(expression: Any) -> Any:
    """The smallest part that keeps the expression from being convex."""
    if not expression.is_dcp():
        broken = next((part for part in expression.args if not part.is_dcp()), None)
        if broken is not None:
            return _culprit(broken)
    if isinstance(expression, _Sum):
        return _culprit(next(part for part in expression.args if not part.is_convex()))
    return expression


def _is_own_product(expression: Any) -> bool:
    is_product = isinstance(expression, _Product)
    return is_product and described(expression.args[0]) == described(expression.args[1])


def _holds_norm(tree: Any) -> bool:
    return any(isinstance(variable, NormOf) for variable in tree.variables())


def _parameter_hint(tree: Any) -> str:
    unsigned = [each.name() for each in tree.parameters() if not (each.is_nonneg() or each.is_nonpos())]
    return f" If {unsigned[0]!r} is never negative, declare it with nonneg=True." if unsigned else ""
