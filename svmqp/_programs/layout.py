"""Where each of a parser's variables goes in the form: among the scores, in w, or in u."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Free, Unknowns
from svmqp._linalg.arrays import Array, Matrix
from svmqp._process import cached_property
from svmqp._programs.placeholders import InterceptOf


class Layout:
    """One vector x of all unknowns: the score at each of the `points`, the weights that are read, and u."""

    def __init__(self, points: int, features: int) -> None:
        self.points = points
        self.model_size = self.size = points + features
        self.places: dict[Any, Array] = {}  # in x, of the entries of each placeholder and variable
        self.free: dict[str, Any] = {}
        self.intercepts = np.full(points, -1)  # the place in x of each point's, if it has one

    def add(self, name: str, variable: Any) -> Array:
        """A free variable."""
        self.free[name], self.places[variable] = variable, self.size + np.arange(variable.size)
        self.size += variable.size
        return self.places[variable]

    @cached_property
    def shifts(self) -> Matrix:
        """What u adds to the scores."""
        rows = np.flatnonzero(self.intercepts >= 0)
        entries = np.ones(len(rows)), (rows, self.intercepts[rows] - self.model_size)
        return sp.csr_array(entries, (self.points, self.size - self.model_size))

    def vector(self, unknowns: Unknowns) -> Array:
        products, w, u, _ = unknowns
        return np.concatenate([products + self.shifts @ u, w[: self.model_size - self.points], u])

    def names(self, kept: Array) -> tuple[Free, ...]:
        """The free variables, where u has only these places of x."""
        found = []
        for name, variable in self.free.items():
            places = self.places[variable]
            start, stop = np.searchsorted(kept, [places[0], places[-1] + 1]).tolist()
            shape = variable.shape if stop - start == variable.size else (stop - start,)
            if stop > start:
                found.append(Free(name, slice(start, stop), shape, isinstance(variable, InterceptOf)))
        return tuple(found)
