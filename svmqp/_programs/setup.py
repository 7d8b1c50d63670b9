"""What must be known of a problem before a form or a solver is chosen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from svmqp._arrays import Array, stack_rows
from svmqp._optimality.instance import Instance, features_are_affordable
from svmqp._optimality.space import Space
from svmqp._optimality.standard_form import has_standard_form
from svmqp._problem import Problem
from svmqp._process import ProcessLock
from svmqp._programs.memory import check_features_fit
from svmqp.errors import InputError
from svmqp.kernels._gram import Gram
from svmqp.kernels._validity import check_kernel
from svmqp.penalties import OfNorm

if TYPE_CHECKING:
    from svmqp._programs.side_constraints import Trace

FORMS = ("primal", "dual", "representer")
# CVXPY numbers its objects with one counter, and OSQP and ECOS swap the process's Ctrl-C handler.
CVXPY_LOCK = ProcessLock()


@dataclass(frozen=True, eq=False)
class Setup:
    instance: Instance
    trace: Trace | None = None
    cones: str = ""  # the part of the problem that is not quadratic, if any
    objective_size: float = 0.0  # from an earlier attempt, to scale the next twin by

    @property
    def problem(self) -> Problem:
        return self.instance.problem

    @property
    def is_built_in(self) -> bool:
        return _is_built_in(self.problem)

    @property
    def has_own_bound(self) -> bool:
        """Whether the polish and the independent certificate apply."""
        return self.is_built_in and (self.trace is None or self.instance.affine is not None)

    def uses(self, name: str) -> bool:
        return self.trace is not None and name in self.trace.used

    def with_problem(self, problem: Problem) -> Setup:
        return replace(self, instance=replace(self.instance, problem=problem))

    def why_not(self, form: str) -> str | None:
        """Why this form does not exist for the problem, and what would work. None if it exists."""
        has_dual = self.is_built_in and self.trace is None
        has_representer = not (self.problem.penalty._l1 or self.uses("w"))
        if form == "dual" and not has_dual:
            cause = "side constraints" if self.trace else "a custom loss or penalty"
            other = " or representer(problem)" if has_representer else ""
            return f"There is no dual program for a problem with {cause}. Use primal(problem){other}."
        if form == "representer" and not has_representer:
            cause = "a constraint on v.w" if self.uses("w") else f"{self.problem.penalty!r}"
            other = " or dual(problem)" if has_dual else ""
            return (
                f"The representer theorem does not hold under {cause}, which can move w out of the span of "
                f"the data. Use primal(problem){other}."
            )
        return None

    @property
    def forms(self) -> tuple[str, ...]:
        return tuple(form for form in FORMS if self.why_not(form) is None)


def prepare(
    problem: Problem, *, explicit: bool | None = None, whole_w: bool = False, matrix: Array | None = None
) -> Setup:
    """Check the user's own expressions, and find the space and the affine constraints.

    `explicit` says whether to use the feature map; by default it is used where affordable. `whole_w` asks for
    the features with their empty columns. `matrix` is the Gram matrix, if that is already known.
    """
    check_problem(problem)
    cones = "the logistic loss" if has_standard_form(problem) and problem.loss._row is None else ""
    trace, affine, gram = None, None, Gram(problem.kernel, problem.X, matrix)
    if not _is_built_in(problem):
        from svmqp._programs.custom import check_custom_parts

        with CVXPY_LOCK:
            cones = check_custom_parts(problem) or cones
    if problem._constraints:
        from svmqp._programs.side_constraints import Trace

        with CVXPY_LOCK:
            trace = Trace(problem)
            if "w" in trace.used:
                check_features_fit(len(problem.y), trace.used["w"].size, 0)
            affine = trace.affine()
        cones, whole_w = cones or trace.cones, whole_w or "w" in trace.used
        if trace.points:
            gram = Gram(problem.kernel, stack_rows(problem.X, *trace.points))
            check_kernel(problem.kernel, gram.points)
    explicit = whole_w or (features_are_affordable(problem) if explicit is None else explicit)
    if explicit and (whole_w or problem.penalty._l1):
        # A feature map that only a program could use is refused before it is computed.
        rows, count = len(problem.y), problem.kernel._feature_count(problem.X.shape[1]) or 0
        if problem.kernel._enlarges(problem.X):
            check_features_fit(rows, count, rows * count)
    return Setup(
        Instance(problem, Space(gram, explicit=explicit, keep_columns=whole_w), affine), trace, cones
    )


def _is_built_in(problem: Problem) -> bool:
    return has_standard_form(problem) and not isinstance(problem.penalty, OfNorm)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        kind = type(problem)
        got = "a CVXPY object" if kind.__module__.startswith("cvxpy") else kind.__name__
        raise InputError(f"Expected a problem, such as svmqp.soft_margin(X, y), but got {got}.")
