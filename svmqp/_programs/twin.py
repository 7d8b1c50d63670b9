"""The program that a solver runs: the same form in numbers of size 1, and factored for a cone solver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form, SolverBound, Unknowns
from svmqp._form.scaling import Twin, twin_of
from svmqp._programs.dual import dual
from svmqp._programs.expressions import flat
from svmqp._programs.memory import check_features_fit
from svmqp._programs.primal import Statement, primal, unknowns_over
from svmqp._programs.program import check_program, needs_gram, why_not
from svmqp._programs.solvers import Run

_WIDE = 2  # features for each point, from which on a factor of the Gram matrix is the smaller program


@dataclass(frozen=True, eq=False)
class TwinProgram:
    statement: Statement
    twin: Twin
    over: str
    keeps_w: bool

    def answer(self, run: Run) -> Candidate:
        twin = self.twin
        candidate = twin.invert(self.statement.read())
        candidate = candidate if self.keeps_w else replace(candidate, w=None)
        unit = twin.objective_unit
        multipliers = tuple(unit * _multiplier(cone) for cone in self.statement.cones)
        bound = SolverBound(unit * run.bound + twin.objective_start, unit * run.doubt, multipliers)
        return replace(candidate, bound=bound)


def twin_program(form: Form, name: str, solver: str, objective_size: float = 0.0) -> TwinProgram:
    check_program(form, name)
    space, over = form.space, _over(form, name, solver)
    if not needs_gram(form, name):
        check_features_fit(len(form.terms), space.dimension, _stored_entries(form))
    twin = twin_of(form, over, objective_size)
    names = {"gram": "the Gram matrix", "factor": "a factor of the Gram matrix", "features": "the features"}
    words = "X" if over == "features" and space.features is getattr(form.source, "X", None) else names[over]
    if name == "dual":
        statement = dual(twin.form, factored=over != "gram", named=False)
        return TwinProgram(statement, twin, words, not form.regulariser.is_ridge)

    def view(theta: Any, v: Any) -> Unknowns:
        u = form.origin + twin.free(theta, v) if len(form.costs) else v
        return unknowns_over(form, twin.coordinates, twin.weights(theta), u)

    statement = primal(twin.form, twin.form.space.features, view, 1 / twin.objective_unit)
    return TwinProgram(statement, twin, words, True)


def _over(form: Form, name: str, solver: str) -> str:
    """The representer's twin substitutes u = Lᵀβ, because solvers fail on a singular G."""
    space = form.space
    if why_not(form, "representer") or (
        space.explicit and not np.any(form.regulariser.ridge) and name == "dual"
    ):
        return "features"
    if name == "dual" and solver == "osqp":
        return "gram"
    is_narrow = space.explicit and (sp.issparse(space.features) or space.dimension <= _WIDE * space.gram.size)
    return "features" if name == "primal" and is_narrow else "factor"


def _stored_entries(form: Form) -> int:
    """About how many entries S·Φ has."""
    features = form.space.features
    if form.on_scores is None:
        return int(features.size)
    reads = np.diff(form.on_scores.indptr) * (features.size / features.shape[0])
    return int(np.minimum(reads, features.shape[1]).sum())


def _multiplier(constraint: Any) -> Any:
    """In the constraint's shape. A cone's multiplier that has a size of its own is one vector."""
    if constraint.dual_value is None:
        return np.zeros(constraint.shape)
    values = flat(constraint.dual_value)
    is_shaped = not isinstance(constraint.dual_value, list) and values.size == np.prod(constraint.shape)
    return values.reshape(constraint.shape, order="F") if is_shaped else values
