"""One form of a problem, as a CVXPY problem that belongs to the user."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._display.objects import ProgramDisplay
from svmqp._form.form import Form
from svmqp._linalg.arrays import Matrix
from svmqp._problem import Problem
from svmqp._process import cached_property
from svmqp._programs.formulation import Formulation
from svmqp._programs.identity import renumber
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.memory import check_gram_fits
from svmqp._programs.setup import form_of
from svmqp._stored import Stored
from svmqp.errors import InputError

FORMS = ("primal", "dual", "representer")
_WIDEST_W = 10_000_000  # up to here the user's w has an entry for the empty columns too


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Program(Stored, ProgramDisplay, kind="Program"):
    """`cvxpy` is the textbook statement, and `variables` holds its variables by name.

    Solve or change it as you like: `solve(program)` builds its own twin, and neither reads nor fills this.
    """

    cvxpy: Any
    variables: dict[str, Any]
    form: str
    problem: Problem | Formulation
    _caches = ("_kept_form",)

    def __init__(self, form: Form, name: str, cvxpy: Any, variables: dict[str, Any]) -> None:
        vars(self).update(cvxpy=cvxpy, variables=variables, form=name, problem=form.source)
        if isinstance(form.source, Problem):
            vars(self)["_kept_form"] = form

    @property
    def _form(self) -> Form:
        """A formulation is lowered anew each time, since its parameters may have moved."""
        is_fixed = isinstance(self.problem, Problem)
        return self._kept_form if is_fixed else form_of(self.problem, for_program=True)

    @cached_property
    def _kept_form(self) -> Form:
        return form_of(self.problem, for_program=True)

    def __getstate__(self) -> dict[str, Any]:
        from svmqp._programs.cvxpy_internals import without_cache

        return super().__getstate__() | {"cvxpy": without_cache(self.cvxpy)}

    def __setstate__(self, data: Any) -> None:
        from svmqp._programs.cvxpy_internals import without_cache

        super().__setstate__(data)
        vars(self)["cvxpy"] = without_cache(self.cvxpy)  # a cache would hold the old ids
        renumber([self.cvxpy.objective, *self.cvxpy.constraints])


def primal(problem: Problem | Formulation) -> Program:
    """The program in w, w₀ and the slacks: over X, the explicit features, or the rows of L in G = LLᵀ."""
    return program_of(form_of(problem, for_program=True), "primal")


def dual(problem: Problem | Formulation) -> Program:
    """The box-constrained program in α (for regression, β), over the PSD-wrapped Gram matrix."""
    return program_of(form_of(problem, for_program=True), "dual")


def representer(problem: Problem | Formulation) -> Program:
    """The program in β with w = Σ βᵢφ(xᵢ), over the PSD-wrapped Gram matrix."""
    return program_of(form_of(problem, for_program=True), "representer")


def program_of(form: Form, name: str) -> Program:
    check_program(stated := form.stated, name)
    with CVXPY_LOCK:
        if (program := _textbook(form, name)) is not None:
            variables = {variable.name(): variable for variable in program.variables()}
        else:
            program, variables = _from_form(stated.moved_to(0 * stated.origin), name)
    return Program(form, name, program, variables)


def why_not(form: Form, name: str) -> str | None:
    """Why the form has no such program, and what would work. None if it has."""
    reads_w = form.on_w is not None or form.cones.reads_w
    has_representer = form.regulariser.is_radial and not reads_w
    if name == "dual" and form.cones:
        other = " or representer(problem)" if has_representer else ""
        return (
            f"There is no dual program, because {form.cones.name} needs cones. There is one for every "
            f"quadratic program, under any affine side constraints. Use primal(problem){other}."
        )
    if name == "representer" and not has_representer:
        is_problem = isinstance(form.source, Problem)
        cause = (
            ("a constraint on v.w" if is_problem else "a term that reads f.w")
            if reads_w
            else "a penalty on the entries of w"
        )
        other = "" if why_not(form, "dual") else " or dual(problem)"
        return (
            f"The representer theorem does not hold under {cause}, which can move w out of the span of "
            f"the data. Use primal(problem){other}."
        )
    return None


def needs_gram(form: Form, name: str) -> bool:
    return not form.space.explicit or (name != "primal" and form.regulariser.is_radial)


def check_program(form: Form, name: str) -> None:
    """Before CVXPY is imported, which takes a second."""
    if reason := why_not(form, name):
        raise InputError(reason)
    if needs_gram(form, name):
        check_gram_fits(form.space.gram.size if form.on_w is None else len(form.terms))


def _coordinates(form: Form) -> Matrix:
    space = form.space
    if not space.explicit:
        return space.gram.factor.columns
    is_whole = space.columns is None or space.gram.points.shape[1] > _WIDEST_W
    return space.features if is_whole else space.gram.points


def _textbook(form: Form, name: str) -> Any:
    """The program as a textbook has it, if one does."""
    from svmqp._programs import textbook

    problem = form.source
    if not (isinstance(problem, Problem) and problem._is_textbook):
        return None
    family, numbers = {
        "hard": ("hard_margin", ()),
        "soft": ("soft_margin", (problem._costs,)),
        "budget": ("slack_budget", (problem.budget,)),
    }[problem._kind]
    if (builder := getattr(textbook, f"{family}_{name}", None)) is None:
        return None
    matrix = _coordinates(form) if name == "primal" else form.space.gram.psd_matrix
    if name == "dual":
        matrix = np.outer(problem.y, problem.y) * matrix
    return builder(matrix, problem.y, *numbers, problem.intercept)


def _from_form(form: Form, name: str) -> tuple[Any, dict[str, Any]]:
    from svmqp._programs import dual, primal

    if name == "primal":
        statement = primal.primal(form, _coordinates(form))
    else:
        statement = dual.dual(form) if name == "dual" else primal.representer(form)
    return statement.cvxpy, statement.variables
