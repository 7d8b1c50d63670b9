"""A linear problem's current answer, on the active rows: those that shrinking has not set aside."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmqp._compiled.features import Features
from svmqp._form.rows import RowAnswer, RowForm
from svmqp._linalg.arrays import Array, inverse
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import box_of, relative, row_gaps, violations_at


class Anchor(NamedTuple):
    """Columns whose weights have a linear cost and no ridge. A step only keeps them near their last."""

    columns: Array
    costs: Array
    radii: Array  # of the L1 ball in which the certificate must bring each column's pull, or 0
    start: Array | float = 0.0  # their weights, where β has a start too


NO_ANCHOR = Anchor(np.zeros(0, int), np.zeros(0), np.zeros(0))


def residual_scale(form: RowForm) -> float:
    """The size of the residuals before anything is fitted."""
    y = form.target[form.lower < form.upper]
    return np.abs(y - y.mean() * form.intercept).max() or 1.0


class Iterate:
    """It is computed from the data with every row active. Solvers then update its arrays in place."""

    def __init__(
        self, form: RowForm, features: Features, start: RowAnswer, anchor: Anchor = NO_ANCHOR
    ) -> None:
        self.form, self.box, self.features, self.anchor = form, box_of(form), features, anchor
        beta, self.w, self.w0 = start
        self.rows: Array | slice = slice(None)
        self.beta = self._whole_beta = beta
        self.residuals = form.target - features.times(self.w, self.w0)
        self.image = features.combine(beta)  # Xᵀβ over all rows, which is w at the optimum
        self.imbalance = beta.sum() * form.intercept
        self._shrunk_dual = 0.0  # the dual terms of the shrunk rows

    @property
    def is_whole(self) -> bool:
        return self.beta is self._whole_beta

    def answer(self) -> RowAnswer:
        self._whole_beta[self.rows] = self.beta
        return RowAnswer(self._whole_beta.copy(), self.w.copy(), self.w0)

    def gap(self, scale: float) -> float:
        """The relative gap once the equalities are restored, if the shrunk rows meet their conditions."""
        (columns, costs, radii, _), w, square = self.anchor, self.w, self.features.typical_square
        image, mismatch = self.image.copy(), self.image - w
        excess, image[columns], mismatch[columns] = np.abs(image[columns] - costs), 0.0, 0.0
        penalty = dot(image, image) / 2
        dual = self._shrunk_dual + self.form.dual_terms(self.beta).sum() - penalty
        gap = row_gaps(self.box, self.beta, self.residuals) + dot(mismatch, mismatch) / 2
        gap += abs(self.imbalance) * scale + self.imbalance**2 * square
        gap += excess @ (np.abs(w[columns]) + scale / math.sqrt(square or 1.0))
        gap += abs(dual) * (excess * inverse(radii)).max(initial=0.0)
        return relative(gap, max(abs(dual), penalty) if len(columns) else dual)

    def violations(self) -> Array:
        out = np.empty(len(self.beta))
        violations_at(self.box, self.beta, self.residuals - self.form.kappa * self.beta, 0.0, 0.0, out)
        return out

    def shrink(self, is_kept: Array) -> None:
        kept = np.flatnonzero(is_kept)
        self._whole_beta[self.rows] = self.beta
        self._shrunk_dual += dot(self.form.dual_terms(self.beta), 1.0 - is_kept)
        self.rows = kept if isinstance(self.rows, slice) else self.rows[kept]
        self.form, self.features = self.form.take(kept), self.features.select(kept)
        self.box = box_of(self.form)
        self.beta, self.residuals = self.beta[kept], self.residuals[kept]
