"""The Newton system where threads would not pay. Compiled code solves it, and spares a return to Python."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmqp._compiled.cholesky import Cholesky, backward, eliminate, fill, forward, least_ridge, panel_for
from svmqp._compiled.features import Features, add_products, times
from svmqp._compiled.jit import ZERO, inner
from svmqp._compiled.lanes import copy
from svmqp._compiled.threads import TASK_WORK
from svmqp._linalg.arrays import Array
from svmqp._methods.linear.iterate import Iterate
from svmqp._methods.linear.newton_system import FEW_COLUMNS
from svmqp._methods.linear.normal_matrix import stale_rows

_LIGHT_WORK = 4 * TASK_WORK  # of a Newton step


class LightSystem(NamedTuple):
    most_rows: float  # that are active
    normal: Array
    batch: Array
    order: Array
    L: Array
    panel: Array

    @classmethod
    def of(cls, features: Features) -> LightSystem:
        most = _LIGHT_WORK / (features.row_work + features.normal_work / 8)
        if features.width > FEW_COLUMNS:
            most, features = 0.0, Features(np.empty((0, 0)))
        size = features.width + 1
        factor = np.arange(size), Cholesky(size).entries, panel_for(size)
        return cls(most, features.no_normal_matrix(), features.batch(), *factor)


@inner
def solve_light(it: Iterate, light: LightSystem) -> bool:
    """Set the Newton `step` and its `scores`. False if round-off takes a pivot."""
    active, size = it.state[0].active, it.X.width + it.box.intercept
    count = stale_rows(it.curvatures[:active], it.held, 0.0, light.normal, it.moving, it.spare)
    for k in range(count):
        it.moving[k] = it.rows[it.moving[k]]
    add_products(it.X, it.moving[:count], it.spare, light.normal, light.batch)
    fill(light.L, light.normal, light.order, ZERO, size, 0.0, it.ridge, least_ridge(size))
    is_factored = eliminate(light.L, ZERO, size, ZERO, size, least_ridge(size), light.panel)
    copy(it.downhill, it.step)
    forward(light.L, size, it.step)
    backward(light.L, size, it.step)
    times(it.X, it.rows[:active], it.step, 0.0, it.scores)
    return is_factored
