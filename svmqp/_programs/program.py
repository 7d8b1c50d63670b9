"""One form of a problem, as a CVXPY problem that belongs to the user."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from svmqp._display.objects import ProgramDisplay
from svmqp._problem import Problem
from svmqp._programs.memory import check_features_fit, check_gram_fits
from svmqp._programs.setup import CVXPY_LOCK, Setup, prepare
from svmqp._programs.units import Units, twin_units
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp._programs.statement import Statement


@dataclass(frozen=True, eq=False, repr=False)
class Program(ProgramDisplay):
    """`cvxpy` is the textbook statement, and `variables` holds its variables by name.

    Solve or change it as you like: `solve(program)` builds its own twin, and neither reads nor fills this.
    """

    cvxpy: Any
    variables: dict[str, Any]
    form: str
    problem: Problem
    _setup: Setup


def primal(problem: Problem) -> Program:
    """The program in w, w₀ and the slacks: over X, the explicit features, or the rows of L in G = LLᵀ."""
    return program_of(prepare(problem), "primal")


def dual(problem: Problem) -> Program:
    """The box-constrained program in α (for regression, β), over the PSD-wrapped Gram matrix."""
    return program_of(prepare(problem), "dual")


def representer(problem: Problem) -> Program:
    """The program in β with w = Σ βᵢφ(xᵢ), over the PSD-wrapped Gram matrix."""
    return program_of(prepare(problem), "representer")


def twin(setup: Setup, form: str, solver: str) -> Statement:
    """The same form from the same builder, rescaled, and factored for a cone solver."""
    return _state(setup, form, twin_units(setup), factored=solver != "osqp")


def program_of(setup: Setup, form: str) -> Program:
    with CVXPY_LOCK:
        statement = _state(setup, form, Units(), factored=False)
    return Program(statement.cvxpy, statement.variables, form, setup.problem, setup)


def _state(setup: Setup, form: str, units: Units, *, factored: bool) -> Statement:
    if reason := setup.why_not(form):
        raise InputError(reason)
    space = setup.instance.space
    if not (setup.problem.penalty._l1 or (form == "primal" and space.explicit)):
        check_gram_fits(space.gram.size)  # before CVXPY is imported, which takes a second
    elif units.is_twin:  # the user's own program is not compiled here
        check_features_fit(space.gram.size, space.dimension, space.features.size)
    from svmqp._programs import dual, primal

    if form == "dual":
        return dual.dual(setup, units, factored=factored)
    return primal.primal(setup, units) if form == "primal" else primal.representer(setup, units)
