"""The user's constraints: what they see, what they use, and their plain arrays where they are affine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from svmqp._arrays import Array, Matrix
from svmqp._inputs import check_columns
from svmqp._optimality.affine import Affine, Part
from svmqp._problem import Problem
from svmqp._programs.custom import call
from svmqp.errors import InputError

_QUOTIENT = type(cp.Constant(1) / 2)  # CVXPY does not export the class


class View:
    """The `v` of `subject_to`: `w`, `w0`, `slack`, `scores` and `f(Z)` as CVXPY expressions."""

    def __init__(self, get: Callable[[str], Any], f: Callable[[Any], Any]) -> None:
        self._get, self.f = get, f

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in ("w", "w0", "slack", "scores"):
            raise InputError(f"there is no v.{name}. Use v.w, v.w0, v.slack, v.scores or v.f(Z).")
        return self._get(name)


@dataclass(frozen=True, eq=False)
class Stated:
    """One constraint as the user wrote it, and the one or two CVXPY constraints that stand for it."""

    name: str
    in_list: bool
    shape: tuple[int, ...]
    lowered: tuple[Any, ...]


def state_constraints(problem: Problem, view: View) -> list[Stated]:
    stated = []
    for name, function in problem._constraints:
        result = call(f"the constraint {name!r}", function, view)
        in_list = isinstance(result, list | tuple)
        if in_list and not result:
            raise InputError(f"The constraint {name!r} is an empty list. Leave it out.")
        for constraint in result if in_list else [result]:
            _check(name, constraint)
            is_plain = isinstance(constraint, Inequality | Equality)
            stated.append(Stated(name, in_list, constraint.shape if is_plain else (1,), _lowered(constraint)))
    return stated


def parts_of(stated: list[Stated], size: Callable[[Any], int]) -> tuple[Part, ...]:
    parts, start = [], 0
    for item in stated:
        count = size(item.lowered[0])
        runs = tuple(slice(start + k * count, start + (k + 1) * count) for k in range(len(item.lowered)))
        parts.append(Part(item.name, item.shape, runs, item.in_list))
        start = runs[-1].stop
    return tuple(parts)


class Trace:
    """The constraints stated over independent placeholders, one for each thing that `v` offers."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.used: dict[str, Any] = {}
        self.points: list[Matrix] = []
        self.point_scores: list[Any] = []
        self.stated = state_constraints(problem, View(self._placeholder, self._at_points))

    @property
    def cones(self) -> str:
        for item in self.stated:
            for constraint in item.lowered:
                if not (isinstance(constraint, Inequality | Equality) and constraint.expr.is_pwl()):
                    return f"the constraint {item.name!r}"
        return ""

    @property
    def helpers(self) -> list[Any]:
        """The variables that the user made."""
        return own_variables(self.stated, [*self.used.values(), *self.point_scores])

    def affine(self) -> Affine | None:
        constraints = [constraint for item in self.stated for constraint in item.lowered]
        if self.cones or self.helpers or not all(constraint.expr.is_affine() for constraint in constraints):
            return None
        for placeholder in [*self.used.values(), *self.point_scores]:
            placeholder.value = np.zeros(placeholder.shape)
        gradients = [{v.id: g for v, g in constraint.expr.grad.items()} for constraint in constraints]

        def on(variable: Any, width: int = 0) -> Matrix:
            if variable is None:
                return sp.csr_array((sum(constraint.size for constraint in constraints), width))
            blocks = []
            for constraint, gradient in zip(constraints, gradients, strict=True):
                shape = variable.size, constraint.size
                block = gradient.get(variable.id, sp.csr_array(shape))
                blocks.append(sp.csr_array(block if sp.issparse(block) else np.reshape(block, shape)).T)
            return sp.vstack(blocks, format="csr")

        scores = [on(self.used.get("scores"), len(self._problem.y)), *map(on, self.point_scores)]
        return Affine(
            on_w=on(self.used["w"]) if "w" in self.used else None,
            on_scores=sp.hstack(scores, format="csr"),
            on_w0=on(self.used.get("w0"), 1).toarray()[:, 0],
            on_slack=on(self.used["slack"]) if "slack" in self.used else None,
            bound=-np.concatenate([flat(constraint.expr.value) for constraint in constraints]),
            equality=np.concatenate([np.full(c.size, isinstance(c, Equality)) for c in constraints]),
            parts=parts_of(self.stated, lambda constraint: constraint.size),
        )

    def _placeholder(self, name: str) -> Any:
        if name not in self.used:
            self.used[name] = cp.Variable(self._shape(name), name=name)
        return self.used[name]

    def _shape(self, name: str) -> tuple[int, ...]:
        problem = self._problem
        if name == "w":
            return (problem.kernel._checked_features(problem.X[:1]).shape[1],)
        if name == "slack" and (problem.loss._row is None or problem._kind == "hard"):
            subject = "a hard margin" if problem._kind == "hard" else type(problem.loss).__name__
            raise InputError(f"there is no v.slack for {subject}. Constrain v.scores instead.")
        return () if name == "w0" else (len(problem.y),)

    def _at_points(self, Z: Any) -> Any:
        problem = self._problem
        if problem.kernel._is_precomputed:
            raise InputError(
                "v.f(Z) needs the kernel between the new points, which a precomputed matrix lacks. Add them "
                "to the matrix with sample_weight 0, and constrain v.scores."
            )
        check_columns(Z, problem.feature_names)
        points = problem.kernel._rows(Z, "Z")
        if points.shape[1:] != problem.X.shape[1:]:
            raise InputError(f"Z has the shape {points.shape}, but X has {problem.X.shape}. Use X's columns.")
        self.points.append(points)
        self.point_scores.append(cp.Variable(points.shape[0], name="f(Z)"))
        return self.point_scores[-1]


def own_variables(stated: list[Stated], ours: list[Any]) -> list[Any]:
    known = {variable.id for variable in ours}
    found = {v.id: v for item in stated for constraint in item.lowered for v in constraint.variables()}
    return [variable for key, variable in found.items() if key not in known]


def flat(value: Any) -> Array:
    """CVXPY's values in its own order; a cone's come as a list."""
    parts = value if isinstance(value, list) else [value]
    return np.concatenate([np.ravel(np.asarray(part, dtype=float), order="F") for part in parts])


def _check(name: str, constraint: Any) -> None:
    if not isinstance(constraint, cp.Constraint):
        raise InputError(
            f"The constraint {name!r} returned {type(constraint).__name__}. Return a CVXPY constraint, such "
            "as v.w >= 0, or a list of them. Convert any pandas object with .to_numpy()."
        )
    is_discrete = any(v.attributes["boolean"] or v.attributes["integer"] for v in constraint.variables())
    if is_discrete or not constraint.is_dcp():
        raise InputError(
            f"The constraint {name!r} is not convex by CVXPY's rules (DCP). Write it as convex <= concave, "
            "or affine == affine, in continuous variables."
        )
    for constant in [*constraint.constants(), *constraint.parameters()]:
        value = constant.value
        if value is None or not np.isfinite(value.data if sp.issparse(value) else value).all():
            raise InputError(
                f"The constraint {name!r} holds NaN, infinity or a parameter with no value. Give finite "
                "numbers, and leave out the entries that have no limit."
            )


def _lowered(constraint: Any) -> tuple[Any, ...]:
    """|a| <= b is two affine constraints, and so earns the independent certificate."""
    if isinstance(constraint, Inequality) and constraint.args[1].is_affine():
        inside = _inside_abs(constraint.args[0])
        if inside is not None:
            return inside <= constraint.args[1], -inside <= constraint.args[1]
    return (constraint,)


def _inside_abs(expression: Any) -> Any:
    """The affine a, if the expression is |a| with any constant factors taken inside. Otherwise None."""
    if isinstance(expression, cp.abs):
        return expression.args[0] if expression.args[0].is_affine() else None
    if isinstance(expression, cp.multiply | _QUOTIENT):
        arguments = [part if part.is_constant() else _inside_abs(part) for part in expression.args]
        if not expression.is_constant() and all(part is not None for part in arguments):
            return expression.copy(arguments)
    return None
