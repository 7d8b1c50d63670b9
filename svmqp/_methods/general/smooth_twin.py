"""The twin that Newton steps are taken on: in numbers of size 1, and with each l1·|wⱼ| as one more term."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form
from svmqp._form.scaling import twin_of
from svmqp._form.space import linear_space
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, stack_compactly
from svmqp._optimality.verdict import primal_point

TIE = 1e-12  # of its natural size: a number that is nearer to 0 or to its bound belongs there


class SmoothTwin:
    def __init__(self, form: Form) -> None:
        self._twin = twin_of(form, "features" if form.space.explicit else "gram")
        self.form = scaled = self._twin.form
        space, l1 = scaled.space, scaled.regulariser.l1
        self._shrunk = shrunk = np.flatnonzero(l1)
        if len(shrunk):
            features = stack_compactly(space.features, sp.eye_array(space.dimension, format="csr")[shrunk])
            self.form = replace(
                scaled,
                terms=Terms.stack([scaled.terms, Terms.of(0.0, -l1[shrunk], l1[shrunk])]),
                space=linear_space(features),
                on_free=stack_compactly(scaled.on_free, sp.csr_array((len(shrunk), len(form.costs)))),
            )

    def apply(self, start: Candidate) -> tuple[Array, Array, Array]:
        """The twin's β, w and u."""
        model, scaled = (
            primal_point(self._twin.original, start, precise=False, keeps_u=True)[0],
            self._twin.form,
        )
        beta, w, u = self._twin.apply(start.beta, model.vector, model.u.astype(float))
        if len(self._shrunk):  # their multipliers follow from stationarity
            beta = np.append(
                beta, (scaled.regulariser.ridge * w - beta @ scaled.space.features)[self._shrunk]
            )
        return self.form.terms.nearest(beta), w, u

    def invert(self, beta: Array, w: Array, u: Array) -> Candidate:
        """A weight is exactly 0 where its multiplier is inside the L1 ball."""
        count, shrunk, w = len(self._twin.form.terms), self._shrunk, w.copy()
        w[shrunk[self.form.terms.is_free(beta)[count:] | (np.abs(w[shrunk]) < TIE)]] = 0.0
        return self._twin.invert(Candidate(beta[:count], w, u))
