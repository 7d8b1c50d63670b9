"""The kernel engine: solve a block of rows exactly, bring the others' scores up to date, choose again.

A block holds the free rows and the worst violators. Once every free row fits, the last round is exact.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._arrays import EPS, Array
from svmqp._engines.block import solve_block
from svmqp._engines.cholesky import Cholesky
from svmqp._engines.columns import Columns
from svmqp._engines.conjugate import dot
from svmqp._engines.entropy import solve_entropy
from svmqp._engines.kernel_space import KernelSpace
from svmqp._engines.terms import AIM, as_terms, free_rows, relative, row_gaps, survey
from svmqp._engines.working_set import choose_rows
from svmqp._optimality.dual_bound import without_remainder
from svmqp._optimality.standard_form import Candidate, StandardForm
from svmqp._watch import Watch
from svmqp.kernels._gram import Gram

_MOST_ROUNDS = 100_000
# Rounds without progress before giving up. Where the free rows do not fit in a block, progress is uneven.
_PATIENCE, _CROWDED_PATIENCE = 3, 100


def solve_kernel(
    form: StandardForm,
    gram: Gram,
    *,
    tol: float,
    watch: Watch,
    cache_mb: float | None,
    start: Array | None = None,
) -> Candidate:
    """Maximise the dual until the relative gap is below `tol`, round-off prevails, or time runs out."""
    columns = Columns(gram, cache_mb)
    if form.entropy:
        space = KernelSpace(gram, columns, form.intercept, watch)
        beta, coefficients, w0 = solve_entropy(form, space, tol, watch, start)
        return Candidate(beta, coefficients=coefficients, w0=w0)
    beta = np.zeros(gram.size) if start is None else np.array(start, dtype=float)
    _ascend(form, columns, gram.diagonal, beta, tol, watch)
    return Candidate(without_remainder(form, beta))


def _ascend(
    form: StandardForm, columns: Columns, diagonal: Array, beta: Array, tol: float, watch: Watch
) -> None:
    terms, size, factor = as_terms(form), len(beta), Cholesky(columns.block_limit)
    residuals, violations = form.y.astype(float), np.empty(size)
    if len(used := np.flatnonzero(beta)):
        residuals -= columns.times(used, beta[used])
    reach = float(np.abs(form.y).max())
    resolution = 4 * EPS * reach
    best_gap, best_dual, idle, patience, goal = math.inf, -math.inf, 0, _PATIENCE, 0.0
    for _ in range(_MOST_ROUNDS):
        slopes, sizes = residuals - form.kappa * beta, np.abs(beta)
        level, worst = survey(terms, beta, slopes, violations)
        dual = dot(beta, form.y + slopes) / 2 - form.epsilon * float(sizes.sum())
        gap = relative(row_gaps(terms, beta, residuals - level), dual)
        watch.report(gap, tol)
        idle = 0 if gap < 0.9 * best_gap or dual > best_dual + 64 * EPS * abs(dual) else idle + 1
        best_gap, best_dual = min(gap, best_gap), max(dual, best_dual)
        has_no_digits = EPS * dot(sizes, diagonal) > 1000 * reach  # as where no hard margin exists
        if gap <= AIM * tol or worst <= resolution or idle > patience or has_no_digits or watch.expired:
            return

        rows, holds_free = choose_rows(free_rows(form, beta), slopes > level, violations, columns.block_limit)
        patience = _PATIENCE if holds_free else _CROWDED_PATIENCE
        # An exact solve is wasted for as long as rows outside the block keep upsetting it.
        is_last = len(rows) == size or (holds_free and gap < (0.02 if worst <= 1.5 * goal else 1e-5))
        goal = max(worst * AIM * tol / gap / 8, resolution, 0.0 if is_last else worst / 10)
        part, part_terms = beta[rows], terms if len(rows) == size else as_terms(form.rows(rows))
        solve_block(columns.block(rows), part_terms, part, slopes[rows], goal, factor, watch)

        change = part - beta[rows]
        beta[rows] = part
        moved = np.flatnonzero(change)
        if watch.expired or not len(moved):
            return
        residuals -= columns.times(rows[moved], change[moved])
