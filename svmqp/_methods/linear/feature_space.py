"""Newton's method for the logistic loss when w is held by its coordinates. The gap is ½‖w − Xᵀβ‖²."""

from __future__ import annotations

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.entropy import State
from svmqp._methods.linear.newton_system import NewtonSystem
from svmqp._watch import Watch


class FeatureSpace:
    """A `NewtonSpace`."""

    def __init__(self, form: RowForm, features: Features, watch: Watch) -> None:
        self.size, self._form, self._features = features.width, form, features
        self._system = NewtonSystem(features, form.intercept, watch, is_smooth=True)

    def model_of(self, beta: Array) -> tuple[Array, Array]:
        w = self._features.combine(beta)
        return w, self._features.times(w)

    def inner(self, a: Array, b: Array, products_of_b: Array) -> float:
        return dot(a, b)

    def judge(self, state: State) -> tuple[float, RowAnswer]:
        form, beta, curvatures = self._form, state.beta, state.curvatures
        self._rhs, self._rhs0 = self._features.combine(beta) - state.w, float(beta.sum()) * form.intercept
        beta = np.clip(beta - self._rhs0 * curvatures / (curvatures.sum() or 1.0), form.lower, form.upper)
        difference = dot(self._rhs, self._rhs) / 2 + abs(self._rhs0) * (1 + abs(state.w0))
        return difference, RowAnswer(beta, w=state.w, w0=state.w0)

    def step(self, state: State, accuracy: float) -> tuple[Array, float, Array]:
        step, step0 = self._system.solve(state.curvatures, self._rhs, self._rhs0, accuracy)
        return step, step0, self._features.times(step)
