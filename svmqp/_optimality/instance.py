"""A problem made ready for numerical work."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._arrays import Array
from svmqp._optimality.affine import Affine
from svmqp._optimality.space import Space
from svmqp._optimality.standard_form import StandardForm, standard_form
from svmqp._problem import Problem
from svmqp._process import cached_property
from svmqp.kernels._gram import Gram

_FEATURE_LIMIT, _FEATURE_ENTRIES, _FEW_FEATURES = 6000, 20_000_000, 300
STIFF = 1e6  # C · max K(x, x) beyond which a kernel expansion in float64 cannot reach a gap of 1e-9


def features_are_affordable(problem: Problem) -> bool:
    """Whether the explicit features are needed, or cost about as much as the Gram matrix would."""
    count = _feature_count(problem)
    if count is None:
        return False
    is_small = count <= _FEATURE_LIMIT and count * len(problem.y) <= _FEATURE_ENTRIES
    return is_small or problem.penalty._l1 > 0 or not problem.kernel._enlarges(problem.X)


def features_pay_off(problem: Problem) -> bool:
    """Many features are slower than the kernel, and worth it only for the digits that they keep."""
    if not features_are_affordable(problem):
        return False
    if problem.penalty._l1 or (_feature_count(problem) or 0) <= max(_FEW_FEATURES, problem.X.shape[1]):
        return True
    return float(problem._costs.max()) * float(problem.kernel._diagonal(problem.X).max()) > STIFF


def _feature_count(problem: Problem) -> int | None:
    return problem.kernel._feature_count(problem.X.shape[1]) if problem.X.ndim == 2 else None


@dataclass(frozen=True, eq=False)
class Instance:
    """The space's points are the training rows, and then those at which constraints evaluate f."""

    problem: Problem
    space: Space
    affine: Affine | None = None

    @classmethod
    def plain(cls, problem: Problem) -> Instance:
        """For a problem without side constraints."""
        return cls(problem, Space(Gram(problem.kernel, problem.X), explicit=features_are_affordable(problem)))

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
        if len(beta) < self.space.gram.size:
            beta = np.pad(beta, (0, self.space.gram.size - len(beta)))
        return beta if self.affine is None or nu is None else beta - self.affine.on_scores.T @ nu

    def dual_weights(self, beta: Array, nu: Array | None, *, precise: bool) -> tuple[Array, Array]:
        """Φᵀβ − Aᵀν in the explicit features, with its round-off. For ridge this is w."""
        values, error = self.space.combination(self.dual_coefficients(beta, nu), precise=precise)
        if self.affine is not None and self.affine.on_w is not None and nu is not None:
            values = values - self.affine.on_w.T @ nu.astype(values.dtype)
        return values, error
