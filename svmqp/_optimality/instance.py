"""A problem made ready for numerical work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.affine import Affine
from svmqp._optimality.space import Space
from svmqp._optimality.standard_form import StandardForm, standard_form
from svmqp._problem import Problem
from svmqp.kernels._gram import Gram


@dataclass(frozen=True, eq=False)
class Instance:
    """The space's points are the training rows, and then those at which constraints evaluate f."""

    problem: Problem
    space: Space
    affine: Affine | None = None

    @classmethod
    def plain(cls, problem: Problem, gram: Gram | None = None) -> Instance:
        """For a problem without side constraints. `gram` may bring a matrix that is already computed."""
        gram = gram or Gram(problem.kernel, problem.X)
        return cls(problem, Space(gram, needs_features=problem.penalty._l1 > 0))

    @cached_property
    def form(self) -> StandardForm:
        return standard_form(self.problem)

    @property
    def rows(self) -> int:
        return len(self.problem.y)

    @cached_property
    def target_size(self) -> float:
        return float(np.abs(self.problem.y).max()) or 1.0

    def at(self, C: float) -> Instance:
        """The same data and constraints as a soft problem at this C."""
        return replace(self, problem=self.problem._replace(C=C, budget=None))

    def slack(self, scores: Array, given: Array | None = None) -> Array:
        """The least ξ that the scores allow. Only a constraint that rewards slack can make it `given`."""
        y, row = self.problem.y, self.problem.loss._row
        if self.problem.classes is not None:
            least = np.maximum(0, 1 - y * scores[: len(y)])
        else:
            least = np.maximum(0, np.abs(y - scores[: len(y)]) - (row.epsilon if row else 0.0))
        return least if given is None else np.maximum(least, given)

    def dual_coefficients(self, beta: Array, nu: Array | None) -> Array:
        """The coefficient of each point in w. Constraints on scores take their multipliers off β."""
        if self.affine is None or nu is None:
            return beta
        return (
            np.concatenate([beta, np.zeros(self.space.gram.size - len(beta))]) - self.affine.on_scores.T @ nu
        )

    def dual_weights(self, beta: Array, nu: Array | None, *, precise: bool) -> tuple[Array, Array]:
        """Φᵀβ − Aᵀν in the explicit features, with its round-off. For ridge this is w."""
        values, error = self.space.combination(self.dual_coefficients(beta, nu), precise=precise)
        if self.affine is not None and self.affine.on_w is not None and nu is not None:
            values = values - self.affine.on_w.T @ nu.astype(values.dtype)
        return values, error
