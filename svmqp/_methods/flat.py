"""Any form in the shape that the engines' loops read: no ε, and every term in units of a score."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp._form.form import Form
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, dense, scaled_rows
from svmqp._linalg.repeats import representatives
from svmqp._optimality.repair import balanced

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


@dataclass(frozen=True, eq=False)
class Flat:
    """Term k is the form's term `source[k]` over `units[k]`, or one side of it if it had an ε."""

    terms: Terms
    source: Array
    units: Array
    count: int  # of the form's terms

    @classmethod
    def of(cls, terms: Terms) -> Flat:
        source, count = np.arange(len(terms)), len(terms)
        if np.any(terms.epsilon):
            epsilon = np.broadcast_to(terms.epsilon, count)
            split = np.flatnonzero(epsilon)
            above = Terms(
                terms.target - epsilon, np.where(epsilon, 0.0, terms.lower), terms.upper, terms.kappa
            )
            below = Terms.of((terms.target + epsilon)[split], terms.lower[split], 0.0, terms.kappa[split])
            terms, source = Terms.stack([above, below]), np.append(source, split)
        return cls(replace(terms, epsilon=0.0), source, np.ones(len(source)), count)

    def take(self, rows: Array) -> Flat:
        return Flat(self.terms.take(rows), self.source[rows], self.units[rows], self.count)

    def in_units(self, units: Array) -> Flat:
        return Flat(
            replace(self.terms.in_units(units), epsilon=0.0), self.source, self.units * units, self.count
        )

    def rows_of(self, matrix: Matrix) -> Matrix:
        """A matrix with a row for each of the form's terms, for these terms."""
        if not np.array_equal(self.source, np.arange(matrix.shape[0])):
            matrix = matrix[self.source]
        return matrix if (self.units == 1).all() else scaled_rows(matrix, 1 / self.units)

    def there(self, beta: Array) -> Array:
        return np.clip(beta[self.source] * self.units, self.terms.lower, self.terms.upper)

    def back(self, beta: Array, terms: Terms) -> Array:
        """The form's β, exactly on its bound where this one is."""
        own, ends = beta / self.units, (terms.lower[self.source], terms.upper[self.source])
        is_bounded = ((beta == self.terms.lower) | (beta == self.terms.upper)) & (beta != 0)
        return np.bincount(self.source, np.where(is_bounded, np.where(own < 0, *ends), own), self.count)


def vertex(form: Form) -> Array:
    """A feasible β with few terms off their bounds, so that an engine starts with few free ones."""
    terms = form.terms
    beta = np.clip(0.0, terms.lower, terms.upper)
    if not form.has_costs:
        return beta
    # Bounds such as ρ ≥ 0 seldom bind, so the data's terms take the costs if they can.
    is_idle = (form.gains == 0) & terms.is_constraint
    held = replace(
        terms, lower=np.where(is_idle, beta, terms.lower), upper=np.where(is_idle, beta, terms.upper)
    )
    beta = balanced(form, balanced(replace(form, terms=held), beta))
    # Among terms that enter the equalities alike, the total may sit on any of them: here, evenly spaced ones.
    ends = np.where(beta > 0, terms.upper, terms.lower)
    rows = np.flatnonzero((beta != 0) & np.isfinite(ends) & (terms.lower < terms.upper))
    groups = representatives(np.column_stack([dense(form.on_free[rows]), np.sign(beta[rows])]))
    for group in np.flatnonzero(np.bincount(groups, minlength=1) > 1):
        members = rows[groups == group]
        members = members[np.argsort(np.arange(len(members)) * _GOLDEN % 1)]
        sizes = np.abs(ends[members])
        filled = np.clip(np.abs(beta[members]).sum() - (sizes.cumsum() - sizes), 0, sizes)
        beta[members] = np.sign(ends[members]) * filled
    return beta
