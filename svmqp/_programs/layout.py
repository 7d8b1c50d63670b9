"""Where each of a parser's variables goes in the form: among the scores, in w, or in u."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import DENSE_COLUMNS
from svmqp._form.form import Free, Unknowns
from svmqp._linalg.arrays import Array, Matrix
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
        self.free[name] = variable
        self.places[variable] = self.size + np.arange(variable.size)
        self.size += variable.size
        return self.places[variable]

    def lift(self, kept: Array) -> Matrix:
        """What a u with these places adds to x: itself, and its intercepts to the scores."""
        shifted = np.flatnonzero(self.intercepts >= 0)
        rows = np.append(shifted, kept)
        columns = np.searchsorted(kept, np.append(self.intercepts[shifted], kept))
        lift = sp.csr_array((np.ones(len(rows)), (rows, columns)), (self.size, len(kept)))
        return lift.toarray() if len(kept) <= DENSE_COLUMNS else lift

    def vector(self, unknowns: Unknowns) -> Array:
        products, w, u, _ = unknowns
        x = np.concatenate([products, w[: self.model_size - self.points], u])
        x[: self.points] += np.where(self.intercepts >= 0, x[self.intercepts], 0.0)
        return x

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
