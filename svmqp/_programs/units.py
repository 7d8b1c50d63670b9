"""The units in which a twin is stated. They change the numbers that a solver sees, not the problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array, Matrix, column_maxima
from svmqp._programs.setup import Setup


@dataclass(frozen=True)
class Units:
    """A solver sees (f − origin) / score and β / beta. The defaults give the textbook statement."""

    score: float = 1.0
    origin: float = 0.0
    beta: float = 1.0
    is_twin: bool = False

    @property
    def objective(self) -> float:
        return self.beta * self.score

    def in_scores(self, scaled: Any) -> Any:
        """f, from what the solver sees."""
        return times(self.score, scaled) + self.origin if self.origin else times(self.score, scaled)


def times(factor: float | Array, expression: Any) -> Any:
    """The product, without the clutter of a factor of 1."""
    return expression if np.all(factor == 1) else factor * expression


def twin_units(setup: Setup) -> Units:
    problem, space = setup.problem, setup.instance.space
    score, origin = 1.0, 0.0
    if problem.classes is None:
        targets = problem.y[problem._weights > 0]
        origin = float(np.median(targets)) if problem.intercept else 0.0
        score = float(np.abs(targets - origin).mean()) or setup.instance.target_size
    if setup.objective_size:
        return Units(score, origin, setup.objective_size / score, is_twin=True)
    if not setup.is_built_in:
        return Units(is_twin=True)  # nothing is known yet of the size of a user's expression
    spread = float(space.gram.diagonal.mean())
    if space.explicit and problem.intercept and not sp.issparse(space.features):
        spread = float(space.features.var(axis=0).sum())
    l1, spread = problem.penalty._l1, spread or 1.0
    # β is about `separable` where the data can be fitted, and about `bounded` where it cannot.
    separable = (1 - l1) * score / spread + l1 / np.sqrt(spread)
    if problem._kind != "soft":
        return Units(score, origin, separable, is_twin=True)
    row = problem.loss._row
    bounded = problem._costs[problem._weights > 0].mean() * (score if row and row.curvature else 1.0)
    return Units(score, origin, float(min(bounded, np.sqrt(bounded * separable))), is_twin=True)


def column_units(coordinates: Matrix, setup: Setup, units: Units) -> tuple[Matrix, Array, Array]:
    """Centred and scaled coordinates, their centre, and the unit of each entry of w."""
    centre = np.zeros(coordinates.shape[1])
    if setup.problem.intercept and not sp.issparse(coordinates):
        centre = coordinates.mean(axis=0)
        coordinates = coordinates - centre
    sizes = column_maxima(coordinates) if sp.issparse(coordinates) else np.sqrt((coordinates**2).mean(axis=0))
    l1 = setup.problem.penalty._l1
    # A small column keeps a unit in which its penalty is at most 1.
    unit = 1 / (sizes / units.score + l1 / units.objective + np.sqrt((1 - l1) / units.objective))
    factors = unit / units.score
    scaled = coordinates @ sp.diags_array(factors) if sp.issparse(coordinates) else coordinates * factors
    return scaled, centre, unit
