"""The user's own expressions, read at a model: to state the cones in a program, and to check any answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp._form.form import Cones, Unknowns
from svmqp._programs.expressions import flat, substituted, value_of, vector
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.parse import Parser

Bind = Callable[[Unknowns], Mapping[int, Any]]  # each variable's value or expression, by its id


class ConicPart(Cones):
    """`weights` are the ids of the placeholders for w."""

    noise = 1e-9

    def __init__(
        self,
        name: str,
        objective: Any,
        constraints: list[tuple[str | None, Any]],
        bind: Bind,
        weights: frozenset[int],
        least: float,
    ) -> None:
        self.name, self.objective, self.constraints = name, objective, constraints
        self.bind, self.weights, self.least = bind, weights, least
        self.has_objective, self.has_constraints = objective is not None, bool(constraints)
        trees = [constraint for _, constraint in constraints] + [objective] * self.has_objective
        self.reads_w = any(variable.id in weights for tree in trees for variable in tree.variables())

    def state(self, view: Callable[[], Unknowns]) -> tuple[Any, list[tuple[str, Any]]]:
        bound, links = dict(self.bind(view())), {}

        def replacement(variable: Any) -> Any:
            if not (variable.is_nonneg() or variable.is_nonpos()):
                return cp.Expression.cast_to_const(bound[variable.id])
            if variable.id not in links:  # CVXPY's rules may need to know the sign
                links[variable.id] = cp.Variable(variable.shape, **{_sign(variable): True})
            return links[variable.id]

        objective = substituted(self.objective, replacement) if self.has_objective else None
        stated = [
            (repr(name) if name else "", substituted(each, replacement)) for name, each in self.constraints
        ]
        return objective, stated + [("", copy == bound[key]) for key, copy in links.items()]

    def evaluate(self, unknowns: Unknowns, sizes: tuple[float, float]) -> tuple[float, dict[str, float]]:
        return evaluate(self.objective, self.constraints, self.bind(unknowns), self.weights, sizes)


def conic_objective(parsers: list[Parser]) -> Any:
    costs = [weights @ vector(atom) for parser in parsers for weights, atom in parser.cone_costs]
    return sum(costs[1:], costs[0]) if costs else None


def evaluate(
    objective: Any,
    constraints: list[tuple[str | None, Any]],
    values: Mapping[int, Any],
    weights: frozenset[int],
    sizes: tuple[float, float],
) -> tuple[float, dict[str, float]]:
    """The objective at these values, and each constraint's violation against the size of what it reads."""
    residuals: dict[str, float] = {}
    for name, constraint in constraints:
        sides = [flat(value_of(side, values)) for side in constraint.args]
        size = [sizes[variable.id not in weights] for variable in constraint.variables()]
        violation = _violation(constraint, values) / (
            max(*size, *(np.abs(side).max() for side in sides)) or 1.0
        )
        key = f"constraint {name}" if name else "variable bounds"
        residuals[key] = max(residuals.get(key, 0.0), math.inf if math.isnan(violation) else violation)
    return 0.0 if objective is None else float(np.sum(value_of(objective, values))), residuals


def _violation(constraint: Any, values: Mapping[int, Any]) -> float:
    if isinstance(constraint, Inequality | Equality):
        excess = flat(value_of(constraint.expr, values))
        return float(
            np.abs(excess).max() if isinstance(constraint, Equality) else np.maximum(excess, 0).max()
        )
    if not all(np.isfinite(values[variable.id]).all() for variable in constraint.variables()):
        return math.inf
    with CVXPY_LOCK:
        return float(np.max(substituted(constraint, lambda each: cp.Constant(values[each.id])).violation()))


def _sign(variable: Any) -> str:
    return "nonneg" if variable.is_nonneg() else "nonpos"
