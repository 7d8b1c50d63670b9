"""The kernel engine: solve a block of rows exactly, bring the others' scores up to date, choose again.

A block holds the free rows and the worst violators. Once every free row fits, the last round is exact.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp._arrays import EPS, Array
from svmqp._optimality.standard_form import Candidate, StandardForm
from svmqp._watch import Watch
from svmqp.kernels._gram import Gram

_WHOLE = 700  # rows up to which one block holds them all
_NEWCOMERS = 640
_MOST_ROUNDS = 100_000
DEBUG = False
SHARE=.65
SHRINK=.1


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
    from svmqp._engines.block import solve_block
    from svmqp._engines.cholesky import Cholesky
    from svmqp._engines.columns import Columns
    from svmqp._engines.terms import AIM, as_terms, relative, row_gaps, survey

    columns = Columns(gram, cache_mb)
    if form.entropy:
        from svmqp._engines.entropy import KernelSpace, solve_entropy

        space = KernelSpace(columns, gram.diagonal, form.intercept, watch)
        beta, coefficients, w0 = solve_entropy(form, space, tol, watch, start)
        return Candidate(beta, coefficients=coefficients, w0=w0)
    terms, size = as_terms(form), gram.size
    factor = Cholesky(columns.block_limit)
    beta = np.zeros(size) if start is None else np.array(start, dtype=float)
    residuals, violations = form.y.astype(float), np.empty(size)
    if len(used := np.flatnonzero(beta)):
        residuals -= columns.times(used, beta[used])
    resolution = 4 * EPS * float(np.abs(form.y).max())
    best_gap, best_dual, idle = math.inf, -math.inf, 0
    goal = 0.0
    for _ in range(_MOST_ROUNDS):
        slopes = residuals - form.kappa * beta
        level, worst = survey(terms, beta, slopes, violations)
        dual = float((beta * (form.y + slopes)).sum() / 2 - form.epsilon * np.abs(beta).sum())
        gap = relative(row_gaps(terms, beta, residuals - level), dual)
        watch.report(gap, tol)
        idle = 0 if gap < 0.9 * best_gap or dual > best_dual + 64 * EPS * abs(dual) else idle + 1
        best_gap, best_dual = min(gap, best_gap), max(dual, best_dual)
        if gap <= AIM * tol or worst <= resolution or idle > 3 or watch.expired:
            break
        exact_goal = max(worst * AIM * tol / gap / 16, resolution)
        if size <= min(_WHOLE, columns.block_limit):
            rows, goal = np.arange(size), exact_goal
        else:
            rows, holds_free = _choose(form, beta, slopes > level, violations, columns.block_limit)
            # An exact solve is wasted for as long as rows outside the block keep upsetting it.
            is_settled = holds_free and ((worst <= 1.5 * goal and gap < 0.02) or gap < 1e-5)
            goal = exact_goal if is_settled else max(exact_goal, worst * SHRINK)
        part = beta[rows]
        t0 = watch.seconds
        block_terms = terms if len(rows) == size else as_terms(form.rows(rows))
        matrix = columns.block(rows)
        t1 = watch.seconds
        solve_block(matrix, block_terms, part, slopes[rows], goal, factor, watch)
        t2 = watch.seconds
        change = part - beta[rows]
        beta[rows] = part
        moved = np.flatnonzero(change)
        if watch.expired or not len(moved):
            break
        residuals -= columns.times(rows[moved], change[moved])
        if DEBUG:
            print(f"gap {gap:.1e} worst {worst:.1e} goal {goal:.0e} viol {(violations>0).sum()} rows {len(rows)} moved {len(moved)} free {((beta>form.lower)&(beta<form.upper)).sum()} block {t1-t0:.3f} solve {t2-t1:.3f} times {watch.seconds-t2:.3f}")
    return Candidate(beta)


def _choose(form: StandardForm, beta: Array, rising: Array, violations: Array, limit: int) -> tuple[Array, bool]:
    """The next block, and whether it holds every free row."""
    free = (form.lower < beta) & (beta < form.upper) & ((beta != 0) | (form.epsilon == 0))
    kept = np.flatnonzero(free)
    wanted = min(max(_NEWCOMERS, len(kept) // 2), max(limit - len(kept), limit // 8))
    holds_free = len(kept) + wanted <= limit
    if not holds_free:
        free[:], kept, wanted = False, kept[:0], limit
    chosen = [kept]
    for side in (rising, ~rising):
        candidates = np.flatnonzero(side & ~free & (violations > -np.inf))
        urgency = violations[candidates]
        violators = candidates[urgency > 0]
        count = min(wanted // 2, 2 * len(violators) + _NEWCOMERS // 4)
        if len(violators) > 2 * count:
            # The worst violators are all alike, and overshoot together. An even sample steadies them.
            sample = int(count * SHARE)
            chosen.append(violators[np.arange(sample) * len(violators) // sample])
            candidates, urgency, count = violators, violations[violators], count - sample
        chosen.append(candidates[np.argpartition(-urgency, count)[:count]] if len(candidates) > count else candidates)
    return np.unique(np.concatenate(chosen)), holds_free
