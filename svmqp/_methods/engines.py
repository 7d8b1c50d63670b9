"""Which engine takes a form. Importing this loads numba."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from svmqp._form.form import Candidate, Form
from svmqp._methods.kernel import general as kernel_terms
from svmqp._methods.kernel.engine import solve_kernel
from svmqp._methods.kernel.vertex import vertex
from svmqp._methods.linear import general as linear_terms
from svmqp._methods.linear.engine import solve_linear
from svmqp._methods.norm_as_ridge import norm_as_ridge
from svmqp._optimality.repair import balanced
from svmqp._watch import Watch

_ROUGH_GAP = 1e-6


def run_engine(
    form: Form, start: Candidate | None, *, tol: float, watch: Watch, cache_mb: float | None
) -> Candidate:
    """One term a row needs no copy of the data, and keeps the intercept's equality exactly."""
    if form.norms:
        solve = partial(kernel_terms.solve_terms, tol=_ROUGH_GAP, watch=watch, cache_mb=cache_mb)
        return start or norm_as_ridge(form, solve, watch)
    rows, space, beta = form.unpenalised_rows, form.space, None if start is None else start.beta
    if rows is not None and not space.explicit:
        beta = vertex(form) if beta is None and rows.total else beta
        return Candidate(solve_kernel(rows, space.gram, tol=tol, watch=watch, cache_mb=cache_mb, start=beta))
    if rows is not None and not rows.total and (form.regulariser.is_ridge or form.is_smooth_fit):
        return solve_linear(
            rows, space.features, tol=tol, watch=watch, start=start, regulariser=form.regulariser
        )
    if space.explicit:
        found = linear_terms.solve_terms(form, tol=tol, watch=watch, start=start)
    else:
        found = kernel_terms.solve_terms(form, tol=tol, watch=watch, cache_mb=cache_mb, start=beta)
    return replace(found, beta=balanced(form, found.beta))
