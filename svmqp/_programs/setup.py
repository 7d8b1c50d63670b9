"""From a problem to its form. CVXPY is loaded only if the problem holds expressions of the user's."""

from __future__ import annotations

from collections.abc import Sequence

from svmqp._form.form import Form
from svmqp._form.lower import lower
from svmqp._form.space import Space, features_are_affordable, features_pay_off
from svmqp._gram.matrix import CentredGram, Gram
from svmqp._gram.validity import check_kernel
from svmqp._linalg.arrays import Array, Matrix, stack_rows
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.memory import check_weights_fit
from svmqp.errors import InputError
from svmqp.losses import Custom, Logistic
from svmqp.penalties import OfNorm


def form_of(problem: Problem | Formulation, *, for_program: bool = False) -> Form:
    """A program uses the explicit features where they are affordable, and a solve where they pay off."""
    if isinstance(problem, Formulation):
        from svmqp._programs.checks import check_leaves
        from svmqp._programs.lowering import Lowering

        check_leaves("The objective", problem.objective)  # now with the values of its parameters
        for name, constraint, _ in problem._each_constraint:
            check_leaves(f"The constraint {name!r}", constraint)
        with CVXPY_LOCK:
            return Lowering(problem, for_program=for_program).form
    check_problem(problem)
    return prepare(problem, explicit=None if for_program else prefers_features(problem), unfolded=for_program)


def prepare(
    problem: Problem,
    *,
    explicit: bool | None = None,
    whole_w: bool = False,
    unfolded: bool = False,
    matrix: Array | None = None,
    space: Space | None = None,
) -> Form:
    """`explicit` says whether to use the feature map; by default it is used where affordable.

    `whole_w` asks for the features with their empty columns. `matrix` is the Gram matrix, if already known.
    `space` is that of another form of the same rows and constraints. `unfolded` keeps the user's variables.
    """
    if problem.loss._row is None and not isinstance(problem.loss, Logistic | Custom):
        raise InputError(f"{problem.loss!r} has no row in the loss table. Use losses.Custom for it.")

    def space_with(points: Sequence[Matrix], reads_w: bool) -> Space:
        """That of the training rows, and of the other `points` at which constraints read f."""
        kernel = problem.kernel
        keeps_columns = whole_w or reads_w
        gram = Gram(kernel, problem.X, matrix)
        if problem._is_centred:
            gram = CentredGram(gram)
        if points:
            gram = Gram(kernel, stack_rows(problem.X, *points))
            check_kernel(kernel, gram.points)
        if not (keeps_columns or problem.penalty._l1):
            has_features = features_are_affordable(kernel, problem.X) if explicit is None else explicit
            return Space(gram, explicit=has_features)
        # A feature map that only a program could use is refused first.
        check_weights_fit(kernel, problem.X, kernel._dimension(problem.X))
        return Space(gram, explicit=True, keep_columns=keeps_columns)

    if not (problem._constraints or isinstance(problem.loss, Custom) or isinstance(problem.penalty, OfNorm)):
        return lower(problem, space or space_with((), False))
    from svmqp._programs.problem_lowering import ProblemLowering
    from svmqp._programs.trace import Trace

    with CVXPY_LOCK:
        trace = Trace(problem)
        return ProblemLowering(trace, space or space_with(trace.points, trace.reads_w), unfolded).form


def prefers_features(problem: Problem) -> bool:
    return problem.penalty._l1 > 0 or features_pay_off(problem.kernel, problem.X, problem._costs.max())


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        kind = type(problem)
        got = "a CVXPY object" if kind.__module__.startswith("cvxpy") else kind.__name__
        raise InputError(f"Expected a problem, such as svmqp.soft_margin(X, y), but got {got}.")
