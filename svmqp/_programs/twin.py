"""The program of a form's twin, for a solver that cannot take the builder's own or fails on it."""

from __future__ import annotations

from dataclasses import replace

import scipy.sparse as sp

from svmqp._form.form import Candidate, Form
from svmqp._form.scaling import twin_of
from svmqp._programs.dual import dual
from svmqp._programs.primal import Statement, primal
from svmqp._programs.program import check_program

_WIDE = 2  # features for each point, from which on a factor of the Gram matrix is the smaller program
_WORDS = {"gram": "the Gram matrix", "factor": "a factor of the Gram matrix", "features": "the features"}


def twin_statement(form: Form, name: str, solver: str, objective_size: float = 0.0) -> tuple[Statement, str]:
    """It reads its answer in the form's own units. Also returns what it is stated over."""
    check_program(form, name)
    twin = twin_of(form, over := _over(form, name, solver), objective_size)
    if name == "dual":
        statement = dual(twin.form, factored=over != "gram", named=False)
    else:
        statement = primal(twin.form, twin.form.space.features)

    def read() -> Candidate:
        answer = twin.invert(statement.read())
        return replace(answer, w=None) if name == "dual" and form.is_in_span else answer

    return statement._replace(read=read), _WORDS[over]


def _over(form: Form, name: str, solver: str) -> str:
    """The representer's twin substitutes u = Lᵀβ, because solvers fail on a singular G."""
    space = form.space
    if name == "dual" and solver == "osqp" and form.is_in_span:
        return "gram"
    is_narrow = (
        name == "primal"
        and space.explicit
        and (sp.issparse(space.features) or space.dimension <= _WIDE * space.gram.size)
    )
    return "features" if is_narrow or (space.explicit and not form.is_in_span) else "factor"
