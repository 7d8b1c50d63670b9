"""The ν problems' answers in the scale of LIBSVM and scikit-learn."""

from __future__ import annotations

from dataclasses import replace

from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._solving.solution import Solution

# Of ρ: above round-off and below any gap. Rows on a one-class boundary then count as inside, in any batch.
_BOUNDARY = 1e-11


def in_libsvm_scale(solution: Solution, beta: Array) -> tuple[Model, Array]:
    """A classifier's margin becomes 1, and so does the bound on a one-class model's multipliers."""
    problem, model, factor = solution.problem, solution.model, 1.0
    if problem._family == "nu_margin" and solution.rho > 0:
        factor = 1 / solution.rho
    elif problem._family == "one_class":
        factor = 1 / problem.C
        model = replace(model, _intercepts=model._intercepts + _BOUNDARY * abs(solution.rho))
    return model._times(factor), factor * beta
