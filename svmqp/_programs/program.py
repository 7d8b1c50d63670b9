"""One form of a problem, as a CVXPY problem that belongs to the user."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp._display.objects import ProgramDisplay
from svmqp._form.form import Candidate, Form
from svmqp._linalg.arrays import Matrix
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation, with_parameters
from svmqp._programs.identity import renumber
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.memory import check_features_fit, check_gram_fits
from svmqp._programs.setup import form_of
from svmqp._stored import Stored
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp._programs.primal import Statement

FORMS = ("primal", "dual", "representer")
_WIDEST_W = 10_000_000  # up to here the user's w has an entry for the empty columns too


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Program(Stored, ProgramDisplay, kind="Program"):
    """`cvxpy` is the textbook statement, and `variables` holds its variables by name.

    `solve(program)` gives this very problem to its solver, which fills in the variables.
    """

    cvxpy: Any
    variables: dict[str, Any]
    form: str
    problem: Problem | Formulation
    _caches = ("_built",)

    def __init__(self, form: Form, name: str) -> None:
        with CVXPY_LOCK:
            statement = built(form, name)
        vars(self).update(
            cvxpy=statement.cvxpy, variables=statement.variables, form=name, problem=form.source
        )
        if isinstance(form.source, Problem) or not form.source._parameters:  # which may move
            vars(self)["_built"] = form, statement

    def _current(self, parameters: Mapping[Any, Any] | None = None) -> tuple[Form, Statement | None]:
        """Its form and how to read `cvxpy`. After a pickle, or with parameters, the program is built anew."""
        source = with_parameters(self.problem, parameters)
        return vars(self).get("_built") or (form_of(source, for_program=True), None)

    @property
    def _form(self) -> Form:
        return self._current()[0]

    def __getstate__(self) -> dict[str, Any]:
        from svmqp._programs.cvxpy_internals import without_cache

        return super().__getstate__() | {"cvxpy": without_cache(self.cvxpy)}

    def __setstate__(self, data: Any) -> None:
        from svmqp._programs.cvxpy_internals import without_cache

        super().__setstate__(data)
        vars(self)["cvxpy"] = without_cache(self.cvxpy)  # a cache would hold the old ids
        renumber([self.cvxpy.objective, *self.cvxpy.constraints])


def primal(problem: Problem | Formulation, *, parameters: Mapping[Any, Any] | None = None) -> Program:
    """The program in w, w₀ and the slacks: over X, the explicit features, or the rows of L in G = LLᵀ."""
    return Program(form_of(with_parameters(problem, parameters), for_program=True), "primal")


def dual(problem: Problem | Formulation, *, parameters: Mapping[Any, Any] | None = None) -> Program:
    """The box-constrained program in α (for regression, β), over the PSD-wrapped Gram matrix."""
    return Program(form_of(with_parameters(problem, parameters), for_program=True), "dual")


def representer(problem: Problem | Formulation, *, parameters: Mapping[Any, Any] | None = None) -> Program:
    """The program in β with w = Σ βᵢφ(xᵢ), over the PSD-wrapped Gram matrix."""
    return Program(form_of(with_parameters(problem, parameters), for_program=True), "representer")


def built(form: Form, name: str) -> Statement:
    """The program as a user sees it: a textbook's if there is one, and otherwise read off the form."""
    check_program(form, name)
    from svmqp._programs import dual, primal

    space = form.space
    origin = form.origin
    coordinates = _coordinates(form) if name == "primal" else None
    if name == "dual" and not form.is_in_span:
        coordinates = space.coordinates
    if (statement := _textbook(form, name, coordinates)) is None:
        form = form.moved_to(0 * origin)
        if name == "primal":
            statement = primal.primal(form, coordinates)
        else:
            statement = dual.dual(form) if name == "dual" else primal.representer(form)

    def read() -> Candidate:
        answer: Any = statement.read()
        w = None if answer.w is None else space.vector_of(answer.w, coordinates)
        return Candidate(answer.beta, w, answer.u - origin)

    return statement._replace(read=read)


def check_program(form: Form, name: str) -> None:
    """Before CVXPY is imported, which takes a second."""
    space = form.space
    if name == "representer" and not form.is_radial:
        cause = "a penalty on the entries of w"
        if form.on_w is not None:
            cause = "a constraint on v.w" if isinstance(form.source, Problem) else "a term that reads f.w"
        raise InputError(
            f"The representer theorem does not hold under {cause}, which can move w out of the span of "
            "the data. Use primal(problem) or dual(problem)."
        )
    if not space.explicit or name == "representer" or (name == "dual" and form.is_in_span):
        check_gram_fits(space.gram.size)
    else:  # about as many entries as S·Φ has
        entries = np.minimum(
            form.scores_read * (space.features.size / space.gram.size), space.dimension
        ).sum()
        check_features_fit(len(form.terms), space.dimension, entries)


def _coordinates(form: Form) -> Matrix:
    space = form.space
    is_whole = space.columns is None or space.gram.points.shape[1] > _WIDEST_W
    return space.coordinates if is_whole else space.gram.points


def _textbook(form: Form, name: str, coordinates: Matrix) -> Statement | None:
    """The program as a textbook has it, if one does."""
    from svmqp._programs import textbook
    from svmqp._programs.primal import Statement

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
    matrix = coordinates if name == "primal" else form.space.gram.psd_matrix
    y = problem.y
    program = builder(np.outer(y, y) * matrix if name == "dual" else matrix, y, *numbers, problem.intercept)

    def read() -> Candidate:
        """In the primal α is the multiplier of the margins, and in the dual w₀ is that of yᵀα = 0."""
        values = {each: np.ravel(variable.value) for each, variable in program.var_dict.items()}
        beta = form.zero.beta
        u = np.zeros_like(form.costs)
        beta[: len(y)] = y * values.get("alpha", program.constraints[0].dual_value)
        if problem.intercept:
            u[0] = np.sum(values.get("w0", program.constraints[-1].dual_value))
        return Candidate(beta, values.get("w", values.get("beta")), u)

    return Statement(program, program.var_dict, read)
