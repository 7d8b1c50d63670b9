"""Call a problem's own loss, penalty and constraints on placeholders, and refuse what is not convex."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._inputs import check_columns, check_type
from svmqp._problem import Problem
from svmqp._process import is_from_signal_handler, own_warnings
from svmqp._programs.checks import check_leaves, checked_constraints, in_magnitudes
from svmqp._programs.expressions import some, vector
from svmqp._programs.formulation import Formulation
from svmqp._programs.function import Function
from svmqp._programs.identity import keep_apart, leaves_of
from svmqp._programs.placeholders import ScoresOf
from svmqp.errors import InputError, SvmqpError
from svmqp.losses import Custom
from svmqp.penalties import OfNorm

_STAR = re.compile(r"\s*This use of ``\*`` has resulted in matrix multiplication")
_CURES = (
    ("strict inequalit", "Write >= or <=."),
    ("truth value|chain", "Return a list of single comparisons, as in [v.w >= 0, v.w <= 1]."),
    ("incompatible dimensions|broadcast", "Check that the shapes of its arrays match."),
    ("numpy function", "Its arguments are CVXPY expressions, so use CVXPY's functions, not numpy's."),
    ("", "Build it from CVXPY's functions, and convert any pandas object with .to_numpy()."),
)


class Trace:
    """The user's expressions, over one `Function`. `loss` is Σ Cᵢ·loss if that is custom, and else None."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.calls: list[Any] = []
        self.function = f = Function(problem.kernel, intercept=problem.intercept, name="v")
        self.scores = f._first = self.scores_at(problem.X, "v.scores")
        self.slack = cp.Variable(len(problem.y), name="slack")
        self.constraints = tuple(
            (name, checked_constraints(name, call(f"the constraint {name!r}", function, ModelView(self))))
            for name, function in problem._constraints
        )
        trees = Formulation(self.scores, self.constraints)._trees
        # A worker gets the user's own variables with the ids that they had in another process.
        keep_apart([*f._placeholders, self.slack, *self.calls, *trees])
        read = set(leaves_of(trees))
        self.reads_w = f._w in read
        self.reads_slack = self.slack in read
        self.points = [each.rows for each in self.calls[1:]]  # besides the training rows
        self.loss = (
            total_loss(problem, problem.loss.function, self.scores)
            if isinstance(problem.loss, Custom)
            else None
        )
        self.penalty = (
            of_norm(problem.penalty.function, f.norm) if isinstance(problem.penalty, OfNorm) else None
        )

    def scores_at(self, rows: Any, name: str) -> Any:
        self.calls.append(scores := ScoresOf.of(self.function, rows.shape[:1], name))
        scores.rows = rows
        return scores


class ModelView:
    """The `v` of `subject_to`: the data, and the model as CVXPY expressions."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.X = trace.problem.X
        self.y = trace.problem.y
        self.scores = trace.scores
        self.w0 = trace.function.w0
        self.norm = trace.function.norm

    @property
    def w(self) -> Any:
        return self._trace.function.w

    @property
    def slack(self) -> Any:
        problem = self._trace.problem
        if problem.loss._row is None or problem._kind == "hard":
            subject = "a hard margin" if problem._kind == "hard" else type(problem.loss).__name__
            raise InputError(f"there is no v.slack for {subject}. Constrain v.scores instead.")
        return self._trace.slack

    def f(self, Z: Any) -> Any:
        problem = self._trace.problem
        if problem.kernel._is_precomputed:
            raise InputError(
                "v.f(Z) needs the kernel between the new points, which a precomputed matrix lacks. Add them "
                "to the matrix with sample_weight 0, and constrain v.scores."
            )
        check_columns(Z, problem.feature_names)
        points = problem.kernel._rows(Z, "Z")
        if points.shape[1:] != self.X.shape[1:]:
            raise InputError(f"Z has the shape {points.shape}, but X has {problem.X.shape}. Use X's columns.")
        return self._trace.scores_at(points, "v.f(Z)")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InputError(
            f"there is no v.{name}. Use v.w, v.w0, v.norm, v.slack, v.scores, v.f(Z), v.X or v.y."
        )


def call(description: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, and say whose it is if it fails."""
    try:
        with own_warnings("error", _STAR):
            return function(*arguments)
    except SvmqpError as error:
        raise InputError(f"In {description}: {error}") from None
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        if _STAR.search(str(error)):
            raise InputError(
                f"In {description}, * stands between two vectors or matrices, where CVXPY reads it as a "
                "matrix product. Write cp.multiply(a, b) for one product a row, or a @ b."
            ) from None
        cure = next(cure for sign, cure in _CURES if re.search(sign, str(error), re.IGNORECASE))
        raise InputError(f"Calling {description} raised {error!r}. {cure}") from error


def total_loss(problem: Problem, function: Callable[..., Any], scores: Any) -> Any:
    """Σ Cᵢ·loss for a custom loss."""
    name = getattr(function, "__name__", "<lambda>")
    subject = f"the custom loss {name}".removesuffix(" <lambda>")
    cure = "in f. Compose it from convex atoms such as cp.pos, cp.abs, cp.maximum, cp.huber and cp.square."
    values = _convex(subject, cure, function, problem.y.copy(), scores)
    if set(values.variables()) != {scores}:
        raise InputError("The custom loss must depend on the scores f, and on no other CVXPY variable.")
    if values.size == len(problem.y):
        counted = np.flatnonzero(problem._costs)
        return problem._costs[counted] @ some(vector(values), counted)
    if values.size != 1:
        raise InputError(
            f"The custom loss has the shape {values.shape}. Return one value for each of the "
            f"{len(problem.y)} rows, or a scalar."
        )
    if (problem._weights != 1).any():
        raise InputError(
            "The custom loss returns a scalar, so weights cannot be applied to its rows. Return one value a "
            "row (with cp.multiply(y, f), not y @ f or a sum), or drop the weights."
        )
    return problem.C * cp.sum(values)


def of_norm(function: Callable[..., Any], norm: Any) -> Any:
    cure = "and increasing in t ≥ 0. Use an expression such as t, cp.square(t), cp.power(t, 3) or cp.exp(t)."
    value = _convex("the penalty OfNorm", cure, function, norm)
    if value.size != 1:
        raise InputError(f"The penalty OfNorm has the shape {value.shape}. Return a scalar.")
    return cp.sum(value)


def _convex(subject: str, rest: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """What a user's function gives. `rest` ends the message that it is not convex."""
    value = call(subject, function, *arguments)
    check_type(value, cp.Expression, f"Expected a CVXPY expression from {subject}")
    check_leaves(f"The value of {subject}", value)
    if not (value := in_magnitudes(value)).is_convex():
        raise InputError(f"By CVXPY's rules (DCP), {subject} is not convex {rest}")
    return value
