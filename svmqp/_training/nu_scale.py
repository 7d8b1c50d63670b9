"""The ν problems' answers in the scale of LIBSVM and scikit-learn."""

from __future__ import annotations

from dataclasses import replace

from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._solving.solution import Solution

# Rows on a one-class boundary score 0 only to the solver's accuracy. The intercept rises by a share of ρ
# between these two, so that they all count as inside, in any batch.
_ROUND_OFF, _ACCURACY = 1e-11, 1e-8


def in_libsvm_scale(solution: Solution, beta: Array) -> tuple[Model, Array]:
    """A classifier's margin becomes 1, and so does the bound on a one-class model's multipliers."""
    problem, model, factor = solution.problem, solution.model, 1.0
    if problem._family == "nu_margin" and solution.rho > 0:
        factor = 1 / solution.rho
    elif problem._family == "one_class":
        factor = 1 / problem.C
        size, missed = abs(solution.rho), -solution._scores[solution.free].min(initial=0.0)
        rise = min(missed, _ACCURACY * size) + _ROUND_OFF * size
        model = replace(model, _intercepts=model._intercepts + rise)
    return model._times(factor), factor * beta
