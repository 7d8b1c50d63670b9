"""Whether the free variables alone can lower the objective without limit."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._form.atoms import Power
from svmqp._form.form import Form

_CLEAR = 1e-7  # of the costs: a smaller fall along a ray may be the linear program's own tolerance
_FOLLOWER = 100.0


def falling_variables(form: Form) -> list[str]:
    """Their names. By Farkas' lemma there is such a ray exactly if no β in the box has Bᵀβ = c.

    A logarithm's or a root's multiplier cannot be 0. So it is at least 1, and box and costs may grow by τ.
    """
    from scipy.optimize import linprog

    count = len(form.costs)
    terms = form.terms
    if not count:
        return []
    size = max(np.abs(form.costs).max(), np.abs(terms.slope).max()) or 1.0
    excess = sp.eye_array(count)
    prices = np.ones(count)
    least = np.zeros(len(terms))
    for free in form.free:  # slacks only follow a ray, so a scalar takes the blame if it can
        prices[free.columns] = _FOLLOWER if free.shape else 1.0
    for atom, rows, *_ in terms.atoms:
        least[rows] = isinstance(atom, Power) and atom.can_be_negative
    # The unknowns are β, τ, and the excess of each equality in each direction.
    signs = sp.kron([[-1], [1]], sp.eye_array(len(terms)))
    ends = np.append(-terms.lower, terms.upper)
    is_finite = np.isfinite(ends)
    no_excess = sp.csr_array((len(ends), 2 * count))
    box = sp.hstack([signs, -ends[:, None] / size, no_excess], format="csr")[is_finite]
    result = linprog(
        np.concatenate([np.zeros(len(terms) + 1), prices, prices]),
        A_ub=box,
        b_ub=-np.tile(least, 2)[is_finite],
        A_eq=sp.hstack([sp.csr_array(form.on_free.T), -form.costs[:, None] / size, excess, -excess]),
        b_eq=np.zeros(count),
        bounds=[(None, None)] * len(terms) + [(1, None)] + [(0, None)] * (2 * count),
    )
    if result.status != 0 or result.fun <= _CLEAR:
        return []
    falls = prices * result.x[-2 * count :].reshape(2, -1).sum(axis=0)
    return [free.name for free in form.free if falls[free.columns].max() > _CLEAR * falls.max()]
