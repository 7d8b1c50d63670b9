"""The equalities that a dual point must meet. Each is measured against the size of its own terms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.atoms import LogSumExp
from svmqp._form.form import Form
from svmqp._form.rows import RowForm
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, Wide, inverse, soft_threshold, stack_compactly

UNBALANCED = 1e-12  # relative to its parts, an equality that is further off than this is not round-off


class LinearEqualities(NamedTuple):
    """on_freeᵀβ = costs, for a β within the bounds of the terms. A form has those of u."""

    terms: Terms
    on_free: Matrix
    costs: Array

    def with_columns(self, columns: Matrix, costs: Array | float = 0.0) -> LinearEqualities:
        if not columns.shape[1]:
            return self
        on_free = stack_compactly(self.on_free.T, columns.T).T
        on_free = sp.csr_array(on_free) if sp.issparse(on_free) else on_free
        return LinearEqualities(
            self.terms, on_free, np.append(self.costs, np.broadcast_to(costs, columns.shape[1]))
        )


Balance = Form | RowForm | LinearEqualities


def imbalance(system: Balance, beta: Array) -> Array:
    """Bᵀβ − c, summed in extended precision."""
    # numpy's `@` has no fast loop for this precision, but `dot` has.
    return (system.on_free.T.dot(beta.astype(Wide)) - system.costs).astype(float)


def is_balanced(system: Balance, beta: Array) -> np.bool:
    sizes = system.terms.mixed(np.abs(beta), -1) @ abs(system.on_free) + np.abs(system.costs)
    return (np.abs(imbalance(system, beta)) <= UNBALANCED * sizes).all()


def column_each(rows: Array, entries: Array, count: int) -> Matrix:
    """A column for each term of an atom, with these entries in its rows."""
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    return sp.csc_array((entries.ravel(), rows.ravel(), starts), (count, len(rows)))


def equalities_at(form: Form, beta: Array) -> LinearEqualities:
    """Those of u and of softmax's probabilities, and those that β breaks where w has no ridge.

    There the pull on w must vanish, or stay within the L1 ball or a norm's. A ball gives its tangent plane.
    """
    space, (ridge, l1) = form.space, form.regulariser
    system = LinearEqualities(form.terms, form.on_free, form.costs)
    for atom, rows, inner, outer in form.terms.atoms:
        if isinstance(atom, LogSumExp):
            system = system.with_columns(column_each(rows, 1 / (inner * outer), len(beta)), 1.0)
    if np.all(ridge) or (np.all(l1) and not form.has_costs) or not beta.any():  # or else β can simply shrink
        return system
    is_flat = np.broadcast_to(ridge == 0, space.dimension).copy()
    pull = form.pull(beta, precise=space.is_small)[0].astype(float)
    for row, scales in form.norms:
        if is_flat[scales > 0].any() and beta[row] > 0:
            is_flat[scales > 0] = False
            beyond = soft_threshold(pull, l1)
            direction = inverse(scales) ** 2 * beyond
            products = space.scores(direction, precise=space.is_small)[0].astype(float)
            length = np.sqrt(np.maximum(beyond @ space.image(direction, products), 0.0))
            if length > beta[row]:
                tangent = form.readings(products, direction) / length
                tangent[row] = -1.0
                system = system.with_columns(tangent[:, None], (pull - beyond) @ direction / length)
    if space.explicit:
        broken = np.flatnonzero(is_flat & (np.abs(pull) > l1))
        return system.with_columns(form.term_matrix(space.features, broken), (np.sign(pull) * l1)[broken])
    if not pull[is_flat].any():
        return system
    span = space.gram.span(exact=True)
    return system.with_columns(form.term_matrix(span, np.flatnonzero(is_flat @ abs(span))))
