"""The dual over a block of rows whose matrix is stored: SMO to find the free set, then Newton steps on it."""

from __future__ import annotations

import math

import numpy as np

from svmqp._compiled.cholesky import Cholesky
from svmqp._compiled.jit import loop
from svmqp._compiled.rows import constant
from svmqp._linalg.arrays import Array
from svmqp._methods.conditions import Box, kkt_violations
from svmqp._methods.kernel.active_set import finish
from svmqp._methods.kernel.equalities import BlockEqualities
from svmqp._methods.kernel.smo import smo
from svmqp._watch import Watch

_LONGEST_RUN = 1e8  # rows visited between looks at the clock
# In the time that SMO takes to visit one row, a factorisation gets through this much of free³.
_FACTOR_SPEED = 400
# SMO's rate is hard to predict, so it runs for between these multiples of the cost of Newton's method.
_LEAST_SMO, _MOST_SMO = 0.25, 8


def solve_block(
    matrix: Array,
    box: Box,
    beta: Array,
    gradient: Array,
    goal: float,
    factor: Cholesky,
    watch: Watch,
    equalities: BlockEqualities | None = None,
) -> bool:
    """Improve β and its gradient in place, until no violation is above `goal`, or Newton's method ends.

    False if that takes Newton steps and the matrix is in float32, which is too coarse to factor.
    """
    size = len(beta)
    matrix = constant(matrix, matrix.dtype)
    diagonal = matrix.diagonal() + box.kappa
    work = np.empty((3, size))
    steps, taken, worst = 16 + size // 4, 0, math.inf
    while not watch.expired:
        free, changed = smo(matrix, diagonal, box, beta, gradient, goal, steps, work)
        taken += steps
        previous, worst = worst, kkt_violations(box, beta, gradient, work[0])[1]
        if equalities:
            worst = max(worst, equalities.step(beta, gradient))
        if worst <= goal:
            break
        if newton_is_due(size, free, changed, steps, taken, previous, worst, goal):
            if matrix.dtype != np.float64:
                return False
            finish(matrix, box, beta, gradient, goal, factor, watch, equalities)
            break
        steps = int(min(max(steps, taken // 3), _LONGEST_RUN / size))
    return True


@loop
def newton_is_due(
    size: int,
    free: int,
    changed: int,
    steps: int,
    taken: int,
    before: float,
    worst: float,
    goal: float,
) -> bool:
    """After a run of SMO took the worst violation from `before` to `worst`, and `changed` rows' sets."""
    # Costs are counted in SMO steps. Newton's method pays for a factor, and then for each change of set.
    factoring = free**3 / _FACTOR_SPEED / size + 3 * free
    changing = changed * (free * free / size + 4) / 2
    rate = math.log(before / worst) / steps
    remaining = math.log(worst / goal) / rate if rate > 0 else math.inf
    is_quicker = taken >= _LEAST_SMO * factoring and changing <= steps and factoring + changing < remaining
    return is_quicker or taken > _MOST_SMO * (factoring + changing)
