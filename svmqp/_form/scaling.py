"""The one scaling: the natural size of each residual and variable, and the twin of a form in those units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form, Norm, Regulariser
from svmqp._form.space import linear_space
from svmqp._linalg.arrays import (
    Array,
    Matrix,
    column_maxima,
    dense,
    inverse,
    largest_finite,
    lengths,
    or_one,
    scaled_columns,
    scaled_rows,
    squared_norms,
)

FAR_OFF = 16.0  # a median, in units of the spread around it, from which on the targets are centred
_CANCELLED = 1e-13  # of a column: all that centring leaves of a constant
_MOST_LINKS = 8  # along a chain of variables, after which the rest take their sizes from their targets


@dataclass(frozen=True, eq=False)
class Twin:
    """The same problem in numbers of size 1. Every unit is a power of 2, so that bounds stay exact.

    A method sees `form`, whose θ and v stand for w = w_units ∘ θ and u = u_units ∘ v − centre·θ.
    """

    form: Form
    original: Form
    objective_unit: float
    beta_units: Array
    u_units: Array
    w_units: Any
    coordinates: Matrix | None = None  # of the points, where the twin is stated over some
    centre: Matrix | None = None

    def _shift(self, theta: Any) -> Any:
        return 0.0 if self.centre is None else self.centre @ theta

    def apply(self, beta: Array, vector: Array, u: Array) -> tuple[Array, Array, Array]:
        """The twin's β, θ and v, for a twin over the form's own space."""
        theta = vector / self.w_units
        return beta / self.beta_units, theta, (u + self._shift(theta)) / self.u_units

    def invert(self, answer: Candidate) -> Candidate:
        """The twin's answer as one of the original form."""
        vector = (
            None
            if answer.w is None
            else self.original.space.vector_of(self.w_units * answer.w, self.coordinates)
        )
        return Candidate(
            self.beta_units * answer.beta, vector, self.u_units * answer.u - self._shift(answer.w)
        )


def natural_sizes(form: Form, score: float) -> tuple[Array, Array]:
    """The size of each residual and of each free variable, where a score has this size.

    A variable is as large as it can be without outweighing any term that reads it. So rescaling a variable
    or a constraint rescales its size alike.
    """
    terms, B = form.terms, form.on_free
    residuals = score * form.gains
    variables = np.zeros(len(form.costs))
    own = np.where(terms.is_box | terms.is_hard, np.abs(terms.target), 1 / np.abs(terms.inner))
    for fallback in 0.0, own, lengths(B), 1.0:  # for the terms that no chain of variables links to a score
        residuals = np.where(residuals > 0, residuals, fallback)
        for _ in range(_MOST_LINKS):
            residuals = terms.mixed(residuals)  # the rows of one cone are measured together
            reached = inverse(column_maxima(scaled_rows(B, inverse(residuals))))
            if not reached[variables == 0].any():
                break
            variables = np.where(variables > 0, variables, reached)
            residuals = np.where(residuals > 0, residuals, lengths(scaled_columns(B, variables)))
        if residuals.all():
            break
    return residuals, or_one(variables)


def twin_of(form: Form, over: str, objective_size: float = 0.0) -> Twin:
    """`over` is "features", "factor" (L in G = LLᵀ) or "gram". `objective_size` is from an earlier answer."""
    score = _score_unit(form)
    units, u_units = map(_power_of_two, natural_sizes(form, score))
    root = _power_of_two(
        np.sqrt(objective_size / form.weight or _objective_unit(form, units / score, score, u_units))
    )
    unit = root**2
    scaled = replace(
        form,
        terms=form.terms.in_units(units).weighted(1 / unit),
        on_free=scaled_columns(scaled_rows(form.on_free, 1 / units), u_units),
        costs=form.costs * u_units / unit,
        norms=tuple(Norm(row, scales * root / units[row]) for row, scales in form.norms),
        origin=0 * form.origin,
        constant=0.0,
        weight=1.0,
    )
    twin = Twin(scaled, form, unit, unit / units, u_units, root)
    if over == "gram":
        return replace(twin, form=replace(scaled, on_scores=scaled_rows(form.score_matrix, root / units)))
    return _over(twin, form.space.features if over == "features" else form.space.gram.factor.columns, units)


def outweighing(sizes: Array, samples: int) -> Array:
    """Each size over the usual one among the samples, where it is far larger, and otherwise 1."""
    ratios = sizes * inverse(np.median(sizes[: samples or None]))
    return np.where(ratios > FAR_OFF, ratios, 1.0)


def centred(form: Form) -> Form:
    """The form with its origin at any far-off mean of the targets that one variable absorbs."""
    shared = [free for free in form.free if free.is_intercept or not free.shape]
    for column in (k for free in shared for k in np.r_[free.columns]):
        if len(values := _absorbed_targets(form, column)):
            centre = np.median(values)
            if abs(centre) > FAR_OFF * np.median(np.abs(values - centre)):
                form = form.moved_to(form.origin + np.bincount([column], [centre], len(form.costs)))
    return form


def _over(twin: Twin, coordinates: Matrix, units: Array) -> Twin:
    """Each term becomes a point of its own, in centred and scaled coordinates."""
    form, scaled = twin.original, twin.form
    matrix = scaled_rows(form.term_matrix(coordinates), 1 / units)
    centre = None
    samples = slice(form.samples)
    if not sp.issparse(matrix) and (columns := _free_intercepts(form)):
        shifts = dense(scaled.on_free[:, columns])
        centre = np.zeros((len(form.costs), matrix.shape[1]))
        # A few huge rows would drag the mean far from all the others, which would lose their digits.
        near = np.flatnonzero(outweighing(lengths(matrix), form.samples)[samples] == 1)
        centre[columns] = np.linalg.lstsq(shifts[near], matrix[near])[0]
        before = column_maxima(matrix)
        matrix = matrix - shifts @ centre[columns]
        matrix *= column_maxima(matrix) > _CANCELLED * before  # or a constant's round-off would be scaled up
    if sp.issparse(matrix):
        sizes = column_maxima(matrix[samples])
    else:
        sizes = np.sqrt(squared_norms(matrix[samples].T) / max(form.samples, 1))
    regulariser, norms = form.penalties_over(coordinates)
    ridge, l1 = (part / twin.objective_unit for part in regulariser)
    norms = tuple(Norm(row, scales / units[row]) for row, scales in norms)
    # A small column keeps a unit in which its penalty is at most 1.
    penalty = l1 + np.sqrt(ridge) + sum(scales for _, scales in norms)
    w_units = 1 / _power_of_two(or_one(sizes + penalty))
    scaled = replace(
        scaled,
        space=linear_space(scaled_columns(matrix, w_units)),
        regulariser=Regulariser(ridge * w_units**2, l1 * w_units),
        norms=tuple(Norm(row, scales * w_units) for row, scales in norms),
        on_scores=None,
        on_w=None,
    )
    centre = None if centre is None else sp.csr_array(twin.u_units[:, None] * centre * w_units)
    return replace(twin, form=scaled, coordinates=coordinates, w_units=w_units, centre=centre)


def _free_intercepts(form: Form) -> list[int]:
    """The intercepts that cost nothing. They absorb a shift of the points."""
    return [k for free in form.free if free.is_intercept for k in np.r_[free.columns] if not form.costs[k]]


def _absorbed_targets(form: Form, column: int) -> Array:
    """The values at which this variable meets each target, unless those are the ±1 of a margin."""
    terms = form.terms.take(slice(form.samples))
    shift = dense(form.on_free[: form.samples, [column]])[:, 0]
    rows = (shift != 0) & (terms.lower < terms.upper)
    values = terms.target[rows] / shift[rows]
    is_margin = len(values) and terms.side[rows].all() and values.min() * values.max() <= 0
    return values[:0] if is_margin else values


def _score_unit(form: Form) -> float:
    terms, gains = form.terms, form.gains
    rows = np.flatnonzero(((terms.lower < terms.upper) & (gains > 0))[: form.samples])
    if not len(rows) or not (terms.is_box | terms.is_hard)[rows].all():
        return 1.0
    if terms.target[rows].any():
        return np.abs(terms.target[rows] / gains[rows]).mean()
    # With no target to reach, the scores are as large as the multipliers make them.
    limits = (terms.limit * gains)[rows]
    size = np.linalg.norm(limits[np.isfinite(limits)])
    return (size or np.abs(form.costs).max(initial=0.0)) * _spread(form) or 1.0


def _objective_unit(form: Form, gains: Array, score: float, u_units: Array) -> float:
    terms = form.terms
    # β is about `separable` where the data can be fitted, and about `bounded` where it cannot.
    separable = form.regulariser.at_length(2 * score / np.sqrt(_spread(form))) / (2 * score) or np.inf
    prices = largest_finite(np.abs([terms.lower, terms.upper]), axis=0)
    prices = np.where(terms.is_box | terms.is_hard, prices, terms.outer * np.abs(terms.inner))
    prices = np.divide(score * gains / 2, terms.kappa, out=prices, where=(terms.kappa > 0) & (prices == 0))
    prices = prices * gains if prices.any() else np.abs(form.costs) * u_units / score
    if not prices.any():
        return score * separable if np.isfinite(separable) else 1.0
    bounded = prices[prices > 0].mean()
    return score * min(bounded, np.sqrt(bounded * separable))


def _spread(form: Form) -> float:
    """The mean squared length of the points, around their centre where an intercept absorbs that."""
    space = form.space
    if space.explicit and not sp.issparse(space.features) and _free_intercepts(form):
        return space.features.var(axis=0).sum() or 1.0
    return space.gram.diagonal.mean() or 1.0


def _power_of_two(sizes: Any) -> Any:
    return np.exp2(np.rint(np.log2(sizes)))
