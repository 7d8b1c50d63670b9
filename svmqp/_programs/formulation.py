"""Any convex objective of functions and variables, with named constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from svmqp._display.objects import ProblemDisplay
from svmqp._programs.function import Function


@dataclass(frozen=True, eq=False, repr=False)
class Formulation(ProblemDisplay):
    """What `minimize` gives. `constraints` has each constraint, or list of them, by its name."""

    objective: Any
    _constraints: tuple[tuple[str, Any], ...]
    _functions: tuple[Function, ...]
    _variables: tuple[Any, ...]  # the user's own

    @property
    def constraints(self) -> Mapping[str, Any]:
        return MappingProxyType(dict(self._constraints))


def minimize(objective: Any, /, **constraints: Any) -> Formulation:
    """Minimise a convex CVXPY expression of any `Function`s and variables, under named constraints.

    A constraint may be a list. Parameters are read at each solve.
    """
    from svmqp._programs.checks import checked_constraints, checked_objective, functions_in, variables_in

    objective = checked_objective(objective)
    lists = {name: checked_constraints(name, given, values=False) for name, given in constraints.items()}
    kept = tuple(
        (name, tuple(each) if isinstance(constraints[name], list | tuple) else each[0])
        for name, each in lists.items()
    )
    trees = [objective, *(constraint for each in lists.values() for constraint in each)]
    return Formulation(objective, kept, functions_in(trees), variables_in(trees))
