"""Any convex objective of functions and variables, with named constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from svmqp._display.objects import ProblemDisplay
from svmqp._linalg.arrays import dense
from svmqp._programs.function import Function
from svmqp._programs.identity import Key, by_id, keep_apart, key_of, leaves_of, renumber
from svmqp._stored import Stored
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Formulation(Stored, ProblemDisplay, kind="Formulation"):
    """What `minimize` gives. `constraints` has each constraint, or list of them, by its name."""

    objective: Any
    _constraints: tuple[tuple[str, Any], ...]
    _functions: tuple[Function, ...] = ()
    _variables: tuple[Any, ...] = ()  # the user's own

    @property
    def constraints(self) -> Mapping[str, Any]:
        return MappingProxyType(dict(self._constraints))

    @property
    def _each_constraint(self) -> list[tuple[str, Any, bool]]:
        """With its name, and whether it is in a list."""
        return [
            (name, each, isinstance(given, tuple))
            for name, given in self._constraints
            for each in (given if isinstance(given, tuple) else [given])
        ]

    @property
    def _trees(self) -> list[Any]:
        placeholders = [each for function in self._functions for each in function._placeholders]
        return [self.objective, *(each for _, each, _ in self._each_constraint), *placeholders]

    @property
    def _leaves(self) -> dict[Key, Any]:
        """Every variable, placeholder and parameter."""
        return _by_key(self._trees)

    @property
    def _main(self) -> Function:
        """The function that predicts: the only one, or else the one named f."""
        found = [f for f in self._functions if f._name == "f" or len(self._functions) == 1]
        if len(found) != 1:
            raise InputError(
                f"The formulation has the functions {[f._name for f in self._functions]}, so it is not clear "
                "which one predicts. Name that one 'f', and the others otherwise."
            )
        return found[0]

    @property
    def _parameters(self) -> dict[str, Any]:
        """By name. A second parameter named C is "C'"."""
        found: dict[str, Any] = {}
        for leaf in by_id({each for tree in self._trees for each in tree.parameters()}):
            name = leaf.name()
            while name in found:
                name += "'"
            found[name] = leaf
        return found

    def _parameter(self, wanted: Any) -> Any:
        """Its own parameter that has this name, or of which this is a copy."""
        key = getattr(wanted, "_svmqp_key", None)
        for name, leaf in self._parameters.items():
            if key_of(leaf) == key or (isinstance(wanted, str) and name == wanted):
                return leaf
        raise InputError(
            f"The formulation has no parameter {str(wanted)!r}. Pass a cp.Parameter that it holds, or one of "
            f"the names {list(self._parameters)}."
        )

    def __setstate__(self, data: Any) -> None:
        super().__setstate__(data)
        _by_key(self._trees)  # a key ends in the first id that its leaf had
        renumber(self._trees)


def minimize(objective: Any, /, **constraints: Any) -> Formulation:
    """Minimise a convex CVXPY expression of any `Function`s and variables, under named constraints.

    A constraint may be a list. Parameters are read at each solve.
    """
    from svmqp._programs.checks import checked_constraints, checked_objective, functions_in, variables_in

    objective = checked_objective(objective)
    named = tuple(
        (name, checked_constraints(name, given, values=False)) for name, given in constraints.items()
    )
    leaves = by_id(Formulation(objective, named)._leaves.values())
    formulation = Formulation(objective, named, functions_in(leaves), variables_in(leaves))
    keep_apart(formulation._trees)
    return formulation


def with_parameters(source: Any, parameters: Mapping[Any, Any] | None) -> Any:
    """The formulation over copies of these parameters, so that other threads do not see their values."""
    if parameters is None:
        return source
    if not (isinstance(source, Formulation) and isinstance(parameters, Mapping)):
        raise InputError(
            "parameters takes a dict such as {C: 2.0}, for a formulation from minimize. For a built-in "
            "problem, state it again with the other value."
        )
    from svmqp._programs.expressions import copied

    values = {source._parameter(wanted): value for wanted, value in parameters.items()}
    if len(values) < len(parameters):
        raise InputError("parameters gives one parameter twice, by itself and by its name. Keep one of them.")
    twins = {id(leaf): leaf for leaf in source._parameters.values() if leaf not in values}
    parts = copied((source.objective, source._constraints, source._functions, source._variables), twins)
    for leaf, value in values.items():
        try:
            twins[id(leaf)].value = np.array(dense(value), float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The parameter {leaf.name()!r}, of the shape {leaf.shape}, cannot take that value: {error}"
            ) from None
    return Formulation(*parts)


def _by_key(trees: list[Any]) -> dict[Key, Any]:
    """Gives a key to each leaf that has none yet."""
    leaves: dict[Key, Any] = {}
    for leaf in leaves_of(trees):
        if leaves.setdefault(key_of(leaf), leaf) is not leaf:
            raise InputError(
                f"The formulation holds both {leaf.name()!r} and a copy of it from pickle or deepcopy. For "
                "one unknown, use one of them throughout. For two, make a new Function or variable."
            )
    return leaves
