"""The ν problems as a batch takes them, and their answers in the scale of LIBSVM and scikit-learn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, filled_in_turn
from svmqp._model import Model
from svmqp._problem import Problem

# Rows on a one-class boundary score 0 only to the solver's accuracy. The intercept rises by a share of ρ
# between these two, so that they all count as inside, in any batch.
_ROUND_OFF, _ACCURACY = 1e-11, 1e-8


def two_sums(problem: Problem) -> tuple[Terms, Array, Array]:
    """Its terms, one or two for each row; what its β ≥ 0 and its β ≤ 0 must add up to; and such a β."""
    costs, sides, targets, sums = problem._costs, problem.y, 0 * problem.y, problem.nu * np.array([0.5, -0.5])
    if problem._family == "one_class":
        sums = np.array([1.0, 0.0])
    elif problem._family == "nu_regression":
        sides = np.repeat([1.0, -1.0], len(costs))
        sums = sums * costs.sum()
        costs, targets = np.tile(costs, 2), np.tile(problem.y, 2)
    above, below = limits = costs * [sides > 0, sides < 0]
    filled = filled_in_turn(np.abs(sums[:, None]), limits)
    return Terms.of(targets, -below, above), sums, filled[0] - filled[1]


def in_libsvm_scale(
    problem: Problem, model: Model, beta: Array, rho: float, free_scores: Array
) -> tuple[Model, Array]:
    """A classifier's margin ρ becomes 1, and so does the bound on a one-class model's multipliers."""
    factor = 1 / rho if problem._family == "nu_margin" and rho > 0 else 1.0
    if problem._family == "one_class":
        factor = 1 / problem.C
        size = abs(model._intercepts[0])
        rise = min(-free_scores.min(initial=0.0), _ACCURACY * size) + _ROUND_OFF * size
        model = replace(model, _intercepts=model._intercepts + rise)
    return model._times(factor), factor * beta
