"""Small tools for CVXPY's expression trees. They leave the user's variables untouched."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, dense
from svmqp._programs.placeholders import NormOf

_LONGEST_DESCRIPTION = 160


def flat(value: Any) -> Array:
    """CVXPY's values in its own order; a cone's come as a list."""
    parts = value if isinstance(value, list) else [value]
    return np.concatenate([np.ravel(np.asarray(dense(part), dtype=float), order="F") for part in parts])


def vector(expression: Any) -> Any:
    return expression if expression.ndim == 1 else cp.vec(expression, order="F")


def shaped(values: Any, shape: tuple[int, ...]) -> Any:
    """The inverse of `vector` and `flat`."""
    if values.shape == shape:
        return values
    return (cp.reshape if isinstance(values, cp.Expression) else np.reshape)(values, shape, order="F")


def some(variable: Any, rows: Array) -> Any:
    """These entries, in rising order."""
    return variable if len(rows) == variable.size else variable[rows]


def joined(variables: Iterable[Any]) -> Any:
    """As one vector. A single variable stays one, which spares a quadratic program a copy of it."""
    parts = [*map(vector, variables)] or [np.zeros(0)]
    return cp.hstack(parts) if len(parts) > 1 else parts[0]


def parts_of(tree: Any, closed: Container[type] = ()) -> dict[Any, None]:
    """Each part once, and after the parts inside it. Those of the `closed` kinds are not looked into."""
    found: dict[Any, None] = {}

    def visit(part: Any) -> None:
        if part not in found:
            for argument in () if type(part) in closed else part.args:
                visit(argument)
            found[part] = None

    visit(tree)
    return found


def copied(part: Any, twins: dict[int, Any]) -> Any:
    """A copy with the `twins`, by Python's id, in the place of their leaves. Shared parts stay shared.

    It follows attributes too, since the M of cp.huber and a variable's bounds are not among the `args`.
    """
    if isinstance(part, list | tuple):
        return type(part)(copied(each, twins) for each in part)
    if isinstance(part, dict):
        return {name: copied(each, twins) for name, each in part.copy().items()}
    is_tree = isinstance(part, cp.Expression | cp.Constraint)
    if is_tree and id(part) not in twins and (part.args or part.parameters()):
        twin = twins[id(part)] = object.__new__(type(part))
        vars(twin).update(copied(vars(part), twins))
    return twins.get(id(part), part)


def with_values(tree: Any, value: Callable[[Any], Any]) -> Any:
    """A copy with `value(leaf)` for each variable and parameter."""
    return copied(tree, {id(leaf): cp.Constant(value(leaf)) for leaf in tree.variables() + tree.parameters()})


def is_parameter(value: object) -> bool:
    return isinstance(value, cp.Parameter)


def is_expression(value: object) -> bool:
    return isinstance(value, cp.Expression)


def described(tree: Any) -> str:
    """An expression or constraint on one short line, with each array as its shape."""

    def shortened(part: Any) -> Any:
        if isinstance(part, cp.abs) and isinstance(part.args[0], NormOf):
            return part.args[0]
        if is_expression(part) and not (part.variables() or part.parameters()):
            if part.size and not sp.issparse(value := part.value) and np.ptp(value) == 0:
                name = f"{np.max(value):g}"
            else:
                name = f"[{'×'.join(map(str, part.shape))} numbers]"
            return cp.Parameter(part.shape, name=name)
        return part.copy(list(map(shortened, part.args))) if part.args else part

    try:
        text = str(shortened(tree))
    except (TypeError, ValueError):  # an atom or cone that insists on real constants
        text = str(tree)
    text = re.sub(r", None, False|Approx|\.0(?=\))", "", text).replace("+ -", "- ")
    return textwrap.shorten(text, _LONGEST_DESCRIPTION, placeholder=" …")


def value_of(expression: Any, values: Mapping[int, Any]) -> Any:
    """The expression's value, where `values` has each variable's under its id."""
    if isinstance(expression, cp.Variable):
        return values[expression.id]
    if not expression.args:
        return expression.value
    if isinstance(expression, cp.MulExpression) and not expression.is_constant():
        # 0 · log(v) is 0 on the edge of its domain too.
        factors = (value_of(each, values) for each in expression.args if not each.variables())
        if not all(np.any(stored(factor)) for factor in factors):
            return np.zeros(expression.shape)
    value = expression.numeric([value_of(argument, values) for argument in expression.args])
    return value if sp.issparse(value) else np.reshape(value, expression.shape)


def constant_value(expression: Any) -> Any:
    """The value of what CVXPY takes for a constant. It does not depend on any variable in there."""
    with np.errstate(all="ignore"):
        return value_of(expression, {each.id: np.zeros(each.shape) for each in expression.variables()})


def jacobian_size(atom: Any) -> int:
    """About how many entries its Jacobian has."""
    if isinstance(atom, cp.conv | cp.convolve | cp.dotsort):
        return atom.args[0].size * atom.args[1].size
    if type(atom) is cp.MulExpression:
        factor, other = sorted(atom.args, key=lambda each: not each.is_constant())
        count = np.size(stored(factor.value)) if isinstance(factor, cp.Constant) else factor.size
        return atom.size + count * other.size // atom.args[1].shape[-min(atom.args[1].ndim, 2)]
    return atom.size


def stored(value: Any) -> Any:
    """A value's numbers, without the zeros that a sparse one leaves out."""
    return value.data if sp.issparse(value) else value
