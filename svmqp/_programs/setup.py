"""From a problem to its form. CVXPY is loaded only if the problem holds expressions of the user's."""

from __future__ import annotations

from svmqp._form.form import Form
from svmqp._form.lower import lower
from svmqp._form.space import Space, features_are_affordable, features_pay_off
from svmqp._form.written import Written
from svmqp._gram.matrix import CentredGram, Gram
from svmqp._gram.validity import check_kernel
from svmqp._linalg.arrays import Array, stack_rows
from svmqp._problem import Problem
from svmqp._programs.formulation import Formulation
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.memory import check_features_fit
from svmqp.errors import InputError
from svmqp.losses import Custom, Logistic
from svmqp.penalties import OfNorm


def form_of(problem: Problem | Formulation, *, for_program: bool = False) -> Form:
    """A program uses the explicit features where they are affordable, and a solve where they pay off."""
    if isinstance(problem, Formulation):
        from svmqp._programs.lowering import Lowering

        with CVXPY_LOCK:
            return Lowering(problem, wants_features=for_program).form
    check_problem(problem)
    return prepare(problem, explicit=None if for_program else prefers_features(problem))


def prepare(
    problem: Problem,
    *,
    explicit: bool | None = None,
    whole_w: bool = False,
    matrix: Array | None = None,
    space: Space | None = None,
) -> Form:
    """`explicit` says whether to use the feature map; by default it is used where affordable.

    `whole_w` asks for the features with their empty columns. `matrix` is the Gram matrix, if already known.
    `space` is that of another form of the same rows and constraints.
    """
    check_problem(problem)
    kernel, written = problem.kernel, _written(problem)
    if space is not None:
        return lower(problem, space, written)
    gram = Gram(kernel, problem.X, matrix)
    if problem._is_centred:
        gram = CentredGram(gram)
    if written.points:
        gram = Gram(kernel, stack_rows(problem.X, *written.points))
        check_kernel(kernel, gram.points)
    whole_w = whole_w or "w" in written.reads
    if whole_w or problem.penalty._l1:
        explicit = True
        if kernel._enlarges(problem.X):  # a feature map that only a program could use is refused first
            count = kernel._feature_count(problem.X.shape[1]) or 0
            check_features_fit(len(problem.y), count, len(problem.y) * count)
    elif explicit is None:
        explicit = features_are_affordable(kernel, problem.X)
    return lower(problem, Space(gram, explicit=explicit, keep_columns=whole_w), written)


def prefers_features(problem: Problem) -> bool:
    return problem.penalty._l1 > 0 or features_pay_off(problem.kernel, problem.X, float(problem._costs.max()))


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        kind = type(problem)
        got = "a CVXPY object" if kind.__module__.startswith("cvxpy") else kind.__name__
        raise InputError(f"Expected a problem, such as svmqp.soft_margin(X, y), but got {got}.")


def _written(problem: Problem) -> Written:
    if problem.loss._row is None and not isinstance(problem.loss, Logistic | Custom):
        raise InputError(f"{problem.loss!r} has no row in the loss table. Use losses.Custom for it.")
    if not (problem._constraints or isinstance(problem.loss, Custom) or isinstance(problem.penalty, OfNorm)):
        return Written()
    from svmqp._programs.trace import Trace

    with CVXPY_LOCK:
        return Trace(problem).written()
