"""Refuse an expression that is not convex, not meant or too large, and say which part of it is at fault."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp._inputs import check_type
from svmqp._linalg.arrays import dense
from svmqp._process import check_fits
from svmqp._programs.cvxpy_internals import (
    Concatenate,
    DivExpression,
    Elementwise,
    Hstack,
    HuberAtom,
    PartialProblem,
    Perspective,
    Promote,
    SuppFuncAtom,
    Vstack,
)
from svmqp._programs.expressions import constant_value, described, jacobian_size, parts_of, stored
from svmqp._programs.placeholders import NormOf, Placeholder, ScoresOf, WeightsOf
from svmqp.errors import InputError

_BYTES_AN_ENTRY = 100  # of each part of an expression, while it is lowered
_ENTRYWISE = (Elementwise, cp.AddExpression, cp.multiply, DivExpression, Inequality, Equality)
_STACKS = (Hstack, Vstack, Concatenate, cp.reshape, cp.transpose)
_EVEN = (cp.Pnorm, cp.norm1, cp.norm_inf, cp.quad_over_lin, cp.abs, HuberAtom)  # as is a square

_INTEGER = (
    "An integer variable makes the problem not convex. Use a continuous one with bounds, or solve once for "
    "each of its values."
)
_REFUSED_ATTRIBUTES = {
    **dict.fromkeys(("boolean", "integer"), _INTEGER),
    **dict.fromkeys(("complex", "imag", "hermitian"), "Use a real variable for each of its two parts."),
    **dict.fromkeys(("diag", "sparsity"), "Use a plain variable for the entries that are not 0."),
}
_REFUSED_KINDS = {
    **dict.fromkeys((cp.real, cp.imag), "Every value here is real, so leave it out."),
    cp.constraints.SvecPSD: "Write the matrix out, and state it as A >> 0.",
    cp.OpRelEntrConeQuad: "Use cp.quantum_rel_entr.",
    cp.FiniteSet: "A choice among values is not convex. Use bounds, or solve once for each value.",
    cp.transforms.indicator: "State its constraints by name instead.",
    PartialProblem: "Write its objective and constraints out, and its variables are minimised over too.",
    Perspective: "Use an atom that is one, such as cp.quad_over_lin or cp.rel_entr.",
    SuppFuncAtom: "Write the function out, as a norm or as a maximum over the set's corners.",
}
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
    check_type(
        objective,
        cp.Expression,
        "The objective must be a CVXPY expression, such as f.squared_norm / 2",
        "Build it from CVXPY's functions, not numpy's.",
    )
    if objective.size != 1:
        raise InputError(
            f"The objective has the shape {objective.shape}. Make it one number, as with cp.sum."
        )
    check_leaves("The objective", objective, values=False)
    objective = in_magnitudes(objective)
    if not objective.is_convex():
        part = _culprit(objective)
        cure = "Add up convex atoms such as cp.pos, cp.abs, cp.square and cp.huber, with positive weights."
        cure = _SQUARE if _is_own_product(part) else _NORM if _holds_norm(part) else cure
        raise InputError(
            f"The objective is not convex by CVXPY's rules (DCP), because of {described(part)}. "
            f"{cure}{_parameter_hint(part)}"
        )
    return objective


def checked_constraints(name: str, given: Any, *, values: bool = True) -> Any:
    """A user's constraint, or their list as a tuple."""
    subject = f"The constraint {name!r}"

    def checked(constraint: Any) -> Any:
        if not isinstance(constraint, cp.Constraint):
            verb, example = ("returned", "v.w >= 0") if values else ("is", "f(X) >= 0")
            raise InputError(
                f"{subject} {verb} {type(constraint).__name__}. Give a CVXPY constraint, such "
                f"as {example}, or a list of them. Convert any pandas object with .to_numpy()."
            )
        check_leaves(subject, constraint, values=values)
        if not all(side.size for side in constraint.args):
            raise InputError(f"{subject} has no entries. Check what it selects, or leave it out.")
        constraint = in_magnitudes(constraint)
        if not constraint.is_dcp():
            cure = _NORM if _holds_norm(constraint) else "Write it as convex <= concave, or affine == affine."
            raise InputError(
                f"{subject} is not convex by CVXPY's rules (DCP): {described(constraint)}. "
                f"{cure}{_parameter_hint(constraint)}"
            )
        return constraint

    if not isinstance(given, list | tuple):
        return checked(given)
    if not given:
        raise InputError(f"{subject} is an empty list. Leave it out.")
    return tuple(map(checked, given))


def check_leaves(subject: str, tree: Any, *, values: bool = True) -> None:
    """Refuse parts that cannot be solved for, or are slips. With `values`, parameters and sizes count too."""
    parts = parts_of(tree, _REFUSED_KINDS)
    for part in parts:
        if cure := _REFUSED_KINDS.get(type(part)):
            raise InputError(
                f"{subject} holds CVXPY's {type(part).__name__}, which svmqp does not take. {cure}"
            )
        if isinstance(part, cp.Variable):
            for kind in filter(part.attributes.get, _REFUSED_ATTRIBUTES):
                raise InputError(
                    f"{subject} holds the {kind} variable {part.name()!r}. {_REFUSED_ATTRIBUTES[kind]}"
                )
        if isinstance(part, _ENTRYWISE):
            _check_broadcast(subject, part)
    if values:
        entries = sum(
            jacobian_size(part)
            for part in parts
            if isinstance(part, cp.Expression) and not part.is_constant()
        )
        cure = "Use fewer rows, outputs or features."
        check_fits(_BYTES_AN_ENTRY * entries, f"{subject}, whose parts have {entries:,} entries,", cure)
        for parameter in tree.parameters():
            if parameter.value is None:
                raise InputError(
                    f"{subject} holds the parameter {parameter.name()!r}, which has no value. "
                    "Set its .value first."
                )
    for part in parts:
        if isinstance(part, DivExpression | cp.quad_over_lin) and _is_known(part.args[1], values):
            _check_divisor(subject, part)
        # A broadcast only repeats numbers that were checked.
        if _is_known(part, values) and not isinstance(part, Promote | cp.broadcast_to):
            numbers = stored(constant_value(part))
            if np.iscomplexobj(numbers) or not np.isfinite(numbers).all():
                raise InputError(
                    f"{subject} holds NaN, infinity or a complex number. Give finite real numbers, and leave "
                    "out the entries that have no limit."
                )


def in_magnitudes(tree: Any) -> Any:
    """The same value, with |a| for each part a of a stack under a norm, where CVXPY's rules need that.

    They take a norm of affine parts or of convex ones that are not negative, but not of both together, as in
    norm(hstack([f(X), f.norm])).
    """

    def magnitudes(part: Any) -> Any:
        if isinstance(part, _STACKS) and not cp.abs(part).is_dcp():
            return part.copy(list(map(magnitudes, part.args)))
        return part if part.is_nonneg() else cp.abs(part)

    if tree.is_dcp():
        return tree
    arguments = list(map(in_magnitudes, tree.args))
    if isinstance(tree, _EVEN) or (isinstance(tree, cp.Power) and tree.p.value == 2):
        rewritten = tree.copy([magnitudes(arguments[0]), *arguments[1:]])
        if rewritten.is_convex():
            return rewritten
    return tree.copy(arguments)


def functions_in(leaves: list[Any]) -> tuple[Any, ...]:
    """In the order in which they were made."""
    placeholders = [each for each in leaves if isinstance(each, Placeholder)]
    functions = sorted({each.function for each in placeholders}, key=attrgetter("_number"))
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


def variables_in(leaves: list[Any]) -> tuple[Any, ...]:
    return tuple(each for each in leaves if not isinstance(each, Placeholder | cp.Parameter))


def _check_broadcast(subject: str, part: Any) -> None:
    """A column against a vector of its length is a slip, unless both are scores: that is a table of pairs."""
    operands = [each.args[0] if isinstance(each, cp.broadcast_to) else each for each in part.args]
    vectors = {each.size: each for each in operands if each.ndim == 1 and each.size > 1}
    for column in operands:
        n = column.size
        if column.shape == (n, 1) and n in vectors and not all(map(_holds_scores, (column, vectors[n]))):
            raise InputError(
                f"{subject} combines the shapes ({n}, 1) and ({n},), which makes a table of all pairs: "
                f"{described(column)} is a column. For one value a row, give both the shape ({n},), as with "
                f"y.ravel() or cp.Variable({n}). If you mean the table, index the vector with [None, :]."
            )


def _holds_scores(tree: Any) -> bool:
    return any(isinstance(each, ScoresOf) and each.ndim == 1 for each in tree.variables())


def _is_known(part: Any, values: bool) -> bool:
    return isinstance(part, cp.Expression) and part.is_constant() and (values or not part.parameters())


def _check_divisor(subject: str, part: Any) -> None:
    numbers = constant_value(part.args[1])
    is_square = isinstance(part, cp.quad_over_lin)
    if not np.all(dense(numbers > 0 if is_square else numbers != 0)):
        raise InputError(
            f"{subject} divides by {described(part.args[1])}, which must be "
            f"{'positive' if is_square else 'other than 0'}. Give it another value."
        )


def _culprit(expression: Any) -> Any:
    """The smallest part that keeps the expression from being convex."""
    for part in expression.args:
        if not part.is_dcp():
            return _culprit(part)
    if isinstance(expression, cp.AddExpression):
        return _culprit(next(part for part in expression.args if not part.is_convex()))
    return expression


def _is_own_product(expression: Any) -> bool:
    return isinstance(expression, cp.MulExpression) and len(set(map(described, expression.args))) == 1


def _holds_norm(tree: Any) -> bool:
    return any(isinstance(variable, NormOf) for variable in tree.variables())


def _parameter_hint(tree: Any) -> str:
    unsigned = [each.name() for each in tree.parameters() if not (each.is_nonneg() or each.is_nonpos())]
    return f" If {unsigned[0]!r} is never negative, declare it with nonneg=True." if unsigned else ""
