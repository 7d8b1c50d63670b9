"""The kernel engine: solve a block of rows exactly, bring the others' scores up to date, choose again.

A block holds the free rows and the worst violators. Once every free row fits, the last round is exact.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp._compiled.cholesky import Cholesky
from svmqp._form.rows import RowForm
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import EPS, SINGLE_EPS, Array
from svmqp._linalg.conjugate import dot
from svmqp._methods.conditions import (
    AIM,
    PROGRESS,
    box_of,
    kkt_violations,
    relative,
    row_gaps,
    violations_at,
)
from svmqp._methods.kernel.block import solve_block
from svmqp._methods.kernel.columns import Columns
from svmqp._methods.kernel.copies import Copies
from svmqp._methods.kernel.equalities import BlockEqualities, Equalities
from svmqp._methods.kernel.residuals import TrackedResiduals
from svmqp._methods.kernel.single_precision import SingleColumns
from svmqp._methods.kernel.working_set import choose_rows
from svmqp._methods.progress import SURELY_HOPELESS, Trend, digits_lost
from svmqp._optimality.repair import without_remainder
from svmqp._watch import Watch

# Rounds without progress before giving up. Where the free rows do not fit in a block, progress is uneven.
_PATIENCE, _CROWDED_PATIENCE = 3, 100
# Rounds allowed for halving the gap or doubling the dual, for each block that it takes to cover the rows.
_TREND_ROUNDS = 500
_UNSOLVED_ROUNDS = 10  # what a block counts for if it missed its goal, as it then ran to its own limits
_LEAST_ERROR_SHARE = 0.003  # a residual's true error is taken to be at least this share of its estimate
_DUAL_ROUNDOFF = 64 * EPS  # a smaller relative gain in the dual is no progress
# An exact solve is wasted while rows outside the block keep upsetting it. So a block only divides the worst
# violation by `_REDUCTION`, until the gap is small. A larger gap will do if the last goal still holds.
_REDUCTION, _EXACT_GAP, _SETTLED_GAP, _SETTLED = 10, 1e-5, 0.02, 1.5
_OVERSHOOT = 8  # the gap is only about proportional to the worst violation, so blocks aim lower


def solve_kernel(
    form: RowForm,
    gram: Gram,
    *,
    tol: float,
    watch: Watch,
    cache_mb: float | None,
    start: Array | None = None,
) -> Array:
    """Maximise the dual until the relative gap is below `tol`, round-off prevails, or time runs out."""
    beta = np.zeros(gram.size) if start is None else np.array(start, dtype=float)
    merged = form
    if copies := Copies.of(form, None if gram.is_stored else gram.source):
        merged, gram, beta = (
            copies.merged_form,
            Gram(gram.kernel, gram.points[copies.kept]),
            copies.merge(beta),
        )
    columns = Columns(gram, cache_mb)
    Ascent(merged, columns, SingleColumns.of(columns), gram.diagonal, beta, watch).run(tol)
    return without_remainder(form, copies.split(beta) if copies else beta)


class Ascent:
    """The rounds of the engine, which improve `beta` in place.

    `columns` and `single` give the rows' Gram matrix in float64 and float32. With `equalities` the free
    variables are theirs.
    """

    def __init__(
        self,
        form: RowForm,
        columns: Any,
        single: Any,
        diagonal: Array,
        beta: Array,
        watch: Watch,
        equalities: Equalities | None = None,
    ) -> None:
        self.form, self.columns, self.beta, self.watch = form, columns, beta, watch
        self.equalities, self.lengths = equalities, np.sqrt(np.maximum(diagonal, 0.0))
        self.residuals = TrackedResiduals(columns, single, form.target, beta)
        self.factor = Cholesky(columns.block_limit)
        self.single_suffices = True
        self.trend = Trend(_TREND_ROUNDS * len(beta) / columns.block_limit)

    def run(self, tol: float) -> None:
        form, residuals, beta, watch = self.form, self.residuals, self.beta, self.watch
        box, violations = box_of(form), np.empty(len(beta))
        equalities, limit, resolution = self.equalities, self.columns.block_limit, 4 * EPS * residuals.scale
        best_gap, best_dual, idle, patience, goal, is_stuck = math.inf, -math.inf, 0, _PATIENCE, 0.0, False
        while True:
            gradient, sizes = residuals.values - form.kappa * beta, np.abs(beta)
            dual = dot(beta, form.target + gradient) / 2 - dot(box.epsilon, sizes)
            drift = 0.0
            if equalities:
                w0, excess = equalities.shifts(), equalities.excess(beta)
                drift = np.abs(excess).max(initial=0.0) * np.abs(equalities.B).max(initial=0.0)
                worst = max(violations_at(box, beta, gradient - w0, 0.0, 0.0, violations), drift)
            else:
                w0, worst = kkt_violations(box, beta, gradient, violations)
            difference = row_gaps(box, beta, residuals.values - w0) + drift * sizes.sum()
            # A linear cost can make the objective negative. ½‖w‖² then shows its size.
            gap = relative(
                difference,
                max(abs(dual), dot(beta, form.target - residuals.values) / 2) if dual < 0 else dual,
            )
            self.trend.note(difference=difference, worst=worst, inverse_dual=1 / dual if dual else 0.0)
            watch.report(gap, tol)
            idle = (
                0 if gap < PROGRESS * best_gap or dual > best_dual + _DUAL_ROUNDOFF * abs(dual) else idle + 1
            )
            best_gap, best_dual = min(gap, best_gap), max(dual, best_dual)
            # So it ends where no hard margin exists.
            has_no_digits = digits_lost(beta, self.lengths, residuals.scale) > SURELY_HOPELESS
            if has_no_digits or self.trend.has_stalled or watch.expired:
                return
            if gap <= AIM * tol or worst <= resolution or idle > patience or is_stuck:
                if not residuals.refresh(violations):
                    return
                best_gap, best_dual, is_stuck = math.inf, -math.inf, False
                continue

            is_free = form.is_free(beta)
            rising = (beta < form.upper) & ((beta <= form.lower) | (gradient > w0))
            if equalities:
                is_free[equalities.kept] = True
                is_free[equalities.counterweights(is_free, rising, violations)] = True
                moves = np.where(rising, form.upper, form.lower) - beta
                is_free[equalities.restorers(excess, moves, violations, limit // 4)] = True
            rows, holds_free = choose_rows(is_free, rising, violations, limit)
            if equalities and not holds_free:
                rows = np.union1d(rows[: limit - len(equalities.kept)], equalities.kept)
            patience = _PATIENCE if holds_free else _CROWDED_PATIENCE
            exact_gap = _SETTLED_GAP if worst <= _SETTLED * goal else _EXACT_GAP
            is_last = len(rows) == len(beta) or (holds_free and gap < exact_gap)
            goal = max(
                worst * AIM * tol / gap / _OVERSHOOT, resolution, 0.0 if is_last else worst / _REDUCTION
            )
            needs_double = is_last or goal < _LEAST_ERROR_SHARE * residuals.errors[rows].max()
            if is_refreshed := needs_double and residuals.refresh(violations, rows):
                best_gap, best_dual = math.inf, -math.inf
            is_stuck = not (self._improve(rows, goal, needs_double) or is_refreshed)

    def _improve(self, rows: Array, goal: float, needs_double: bool) -> bool:
        """Solve for these rows alone. False if none of them moved."""
        box = box_of(self.form if len(rows) == len(self.beta) else self.form.take(rows))
        beta, single = self.beta[rows], self.residuals.single
        gradient, worst = self.residuals.values[rows] - box.kappa * beta, math.inf
        own = BlockEqualities(self.equalities, rows, self.beta) if self.equalities else None

        def solve(matrix: Array) -> bool:
            nonlocal worst
            if own:
                own.open(matrix, beta, gradient)
            is_done = solve_block(matrix, box, beta, gradient, goal, self.factor, self.watch, own)
            worst = kkt_violations(box, beta, gradient, np.empty(len(rows)))[1]
            if own:
                own.close(beta, gradient)
            return is_done

        is_exact = single is None or needs_double or not self.single_suffices
        if not is_exact:
            before = beta.copy(), gradient.copy()
            single.fill(rows, matrix := self.columns.buffer.room(len(rows), np.float32))
            self.single_suffices = solve(matrix)
            # A float32 block may be indefinite, and then β runs away wherever no bound holds it.
            if not SINGLE_EPS * np.abs(beta).max() <= self.residuals.scale:
                (beta[:], gradient[:]), self.single_suffices = before, False
        if is_exact or not self.single_suffices:
            solve(self.columns.block(rows))
        self.trend.spend(1 if worst <= goal else _UNSOLVED_ROUNDS)
        if self.watch.expired:
            self.beta[rows] = beta
            return False
        return self.residuals.move(rows, beta, gradient + box.kappa * beta, is_exact=is_exact)
