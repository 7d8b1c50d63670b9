"""Whether the free variables alone can lower the objective without limit."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form

_CLEAR = 1e-7  # of the costs: a smaller fall along a ray may be the linear program's own tolerance
_FOLLOWER = 100.0


def falling_variables(form: Form) -> list[str]:
    """Their names. By Farkas' lemma there is such a ray exactly if no β in the box has Bᵀβ = c."""
    from scipy.optimize import linprog

    count, terms = len(form.costs), form.terms
    if not (count and form.has_costs):
        return []
    size = max(np.abs(form.costs).max(), np.abs(terms.slope).max())
    excess = sp.eye_array(count)
    prices = np.ones(count)
    for free in form.free:  # slacks only follow a ray, so a scalar takes the blame if it can
        prices[free.columns] = _FOLLOWER if free.shape else 1.0
    result = linprog(
        np.concatenate([np.zeros(len(terms)), prices, prices]),
        A_eq=sp.hstack([sp.csr_array(form.on_free.T), excess, -excess]),
        b_eq=form.costs / size,
        bounds=np.vstack([np.column_stack([terms.lower, terms.upper]) / size, [(0, np.inf)] * (2 * count)]),
    )
    if result.status != 0 or result.fun <= _CLEAR:
        return []
    falls = np.abs(result.eqlin.marginals * (result.x[-count:] + result.x[-2 * count : -count]))
    return [free.name for free in form.free if falls[free.columns].max() > _CLEAR * falls.max()]
