"""The polish for a `RowForm`: an active-set method on the dual, one index a step."""

from __future__ import annotations

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.rows import RowForm
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Wide, stored_width
from svmqp._methods.polish.working_set import Direction, WorkingSet
from svmqp._methods.progress import SURELY_HOPELESS, Trend, hopelessness
from svmqp._optimality.repair import balanced
from svmqp._optimality.verdict import model_vector
from svmqp._watch import Watch

LARGEST_WORKING_SET = 4000
_WORK_LIMIT = 1e12  # in floating-point operations, so that the answer does not depend on the clock
_PATIENCE = 2e11  # the work allowed for halving the violations, or doubling the dual
# Steps that add only round-off to the dual are going in circles, once they are many, or a few and costly.
_MANY_STEPS, _FEW_STEPS, _COSTLY = 300, 40, 2e10
_REFINEMENTS = 3


def polish_by_active_set(form: Form, candidate: Candidate, watch: Watch) -> Candidate:
    rows = form.rows
    assert rows is not None
    vector, beta = model_vector(form, candidate), candidate.beta
    products = form.space.scores(vector, precise=False)[0]
    residuals = rows.target - form.readings(products, vector, candidate.u)
    search = _Search(form, rows, rows.snapped(beta, residuals, form.spread))
    if 2 * search.dual < rows.dual_terms(beta).sum() - beta @ products / 2:
        # Among huge β a small one matters too. Snapping it away would lose most of the dual value.
        plain = _Search(form, rows, np.clip(beta, rows.lower, rows.upper))
        is_interior = len(plain.rows) > max(2 * len(search.rows), 0.9 * len(beta))
        if plain.dual > max(2 * search.dual, 0) and not is_interior:
            search = plain
    search.run(watch)
    return Candidate(search.beta, w=search.w.astype(float) if form.space.explicit else None)


def ties(form: Terms, beta: Array) -> tuple[Array, Array]:
    """The rows whose β is a rounding error away from 0 or a bound, as on a tie, and where each belongs."""
    bound = np.where(beta > 0, form.upper, form.lower)
    bound = np.where(np.abs(bound - beta) < np.abs(beta), bound, 0.0)
    size = np.minimum(np.abs(beta).max(), form.upper - form.lower)
    return np.abs(bound - beta) <= 1e-12 * size, bound


class _Search:
    """Keeps β feasible. A row outside the working set stays put until it is the worst violator."""

    def __init__(self, form: Form, rows: RowForm, beta: Array) -> None:
        beta = balanced(rows, beta)
        self.space, self.form, self.beta = form.space, rows, beta
        self.side = np.sign(beta)  # which linear piece of ε|β| each working row is on
        self.rows = np.flatnonzero((beta > self.form.lower) & (beta < self.form.upper) & (beta != 0))
        self.refused = np.zeros(len(beta), bool)
        self.settled = np.zeros(len(beta), bool)
        self.work, self.trend, self.reach = 0.0, Trend(_PATIENCE), form.target_size
        self.best_dual, self.idle, self.useful_work = -np.inf, 0, 0.0
        self._refresh()

    def run(self, watch: Watch) -> None:
        if len(self.rows) > LARGEST_WORKING_SET:
            return
        working = WorkingSet(self.space, self.form, self.rows)
        if len(working.dependent):
            self.rows = working.independent
            working = WorkingSet(self.space, self.form, self.rows)
        refinements, refreshes, entered = 0, 0, -1
        gram = self.space.gram
        is_computed = not (self.space.explicit or gram.is_stored) and gram.points.ndim == 2
        entry_work = 50.0 + (2 * stored_width(gram.points) if is_computed else 0)
        passes = 10 + (stored_width(self.space.features) if self.space.explicit else 0)  # over all rows
        for _ in range(200 + 30 * len(self.beta)):
            if watch.expired or not np.isfinite(self.products).all() or self._has_stalled():
                return
            before = self.rows
            if len(working.dependent):
                if not self._slide(working, entered):
                    return
            elif refinements < _REFINEMENTS and not self._is_level(strictly=refinements == 0):
                self._move(working.newton(self._gradient()), 1.0)
                refinements += 1
            elif (entered := self._enter()) < 0:
                if not self._settle_ties() and refreshes >= 2:
                    return
                self._refresh()
                refinements, refreshes = 0, refreshes + 1
            if self.rows is not before:
                working, refinements = WorkingSet(self.space, self.form, self.rows), 0
                work = len(self.rows) ** 3 / 3 + entry_work * len(self.beta) * (len(self.rows) + passes)
                self.work += work
                self.trend.spend(work)

    @property
    def dual(self) -> float:
        return float(self.form.dual_terms(self.beta).sum() - self.beta @ self.products / 2)

    def _has_stalled(self) -> bool:
        space, beta, dual = self.space, self.beta, self.dual
        if dual > self.best_dual + np.abs(beta) @ self._tolerance():
            self.best_dual, self.idle, self.useful_work = dual, 0, self.work
        self.idle += 1
        self.trend.note(inverse_dual=1 / dual if dual else 0.0, negative_dual=-dual)
        if not space.explicit and hopelessness(beta, space.lengths, dual, self.reach) > SURELY_HOPELESS:
            return True
        allowed = _FEW_STEPS if self.work - self.useful_work > _COSTLY else _MANY_STEPS
        return self.work > _WORK_LIMIT or self.trend.has_stalled or self.idle > allowed

    def _refresh(self) -> None:
        """Recompute from β in extended precision what the steps have been updating."""
        self.w = self.space.combination(self.beta, precise=True)[0] if self.space.explicit else self.beta
        self.products = self.space.scores(self.w, precise=True)[0]
        self.refused[:] = False

    def _settle_ties(self) -> bool:
        """Put the tied rows of the working set on their bounds, once each."""
        is_tied, bound = ties(self.form, self.beta)
        leaves = (is_tied & ~self.settled)[self.rows]
        if not leaves.any():
            return False
        tied, self.rows = self.rows[leaves], self.rows[~leaves]
        self.beta[tied], self.settled[tied] = bound[tied], True
        if self.form.intercept:
            self.beta = balanced(self.form, self.beta)
        return True

    def _gradient(self) -> Array:
        return self.form.y - self.products - self.form.kappa * self.beta - self.form.epsilon * self.side

    def _tolerance(self) -> Array:
        """How exactly a float64 model can place each score."""
        space = self.space
        if space.explicit:
            sizes = np.minimum(
                space.lengths * float(np.linalg.norm(self.w)), float(space.feature_sizes @ np.abs(self.w))
            )
        else:
            sizes = space.lengths * np.linalg.norm(space.lengths * self.beta)
        return EPS * (sizes + np.abs(self.form.y) + self.form.kappa * np.abs(self.beta))

    def _is_level(self, *, strictly: bool) -> bool:
        if len(self.rows) <= self.form.intercept:
            return True
        gradient = self._gradient()[self.rows]
        off = np.abs(gradient - (gradient.mean() if self.form.intercept else 0))
        return bool((off <= (0.0 if strictly else self._tolerance()[self.rows])).all())

    def _enter(self) -> int:
        """Add the worst violator to the working set and return it, or −1 where there is none."""
        form, beta = self.form, self.beta
        residuals = form.y - self.products - form.kappa * beta
        idle = ~self.refused
        idle[self.rows] = False
        up = np.where(
            idle & (beta < form.upper), residuals - form.epsilon * np.where(beta < 0, -1, 1), -np.inf
        )
        down = np.where(
            idle & (beta > form.lower), residuals + form.epsilon * np.where(beta > 0, -1, 1), np.inf
        )
        tolerance, w0 = self._tolerance(), 0.0
        if form.intercept and len(self.rows):
            anchor = self.rows[np.argmin(tolerance[self.rows])]
            w0, tolerance = self._gradient()[anchor], tolerance + tolerance[anchor]
        elif form.intercept:
            if np.isinf(up.max()) or np.isinf(down.min()):
                return -1
            w0 = (up.max() + down.min()) / 2
        violation = np.maximum(up - w0, w0 - down) - tolerance
        self.trend.note(violations=float(np.maximum(violation, 0).sum()))
        row = int(np.argmax(violation))
        if not violation[row] > 0:
            return -1
        self.side[row] = np.sign(beta[row]) or (1.0 if up[row] - w0 >= w0 - down[row] else -1.0)
        self.rows = np.append(self.rows, row)
        return row

    def _slide(self, working: WorkingSet, entered: int) -> bool:
        """Follow a flat direction uphill. False where it never ends: the margins cannot all be met."""
        direction = working.flat()
        slope = float(self._gradient()[direction.rows] @ direction.beta)
        if abs(slope) <= np.abs(direction.beta) @ self._tolerance()[direction.rows]:
            self._set_aside(entered if entered in self.rows else working.dependent[0])
            return True
        sign = np.sign(slope)
        direction = Direction(direction.rows, sign * direction.beta, direction.w, direction.curvature)
        before = self.rows
        if not self._move(direction, abs(slope) / direction.curvature if direction.curvature else np.inf):
            return False
        if self.rows is before:
            self._set_aside(working.dependent[0])
        return True

    def _set_aside(self, row: int) -> None:
        self.refused[row] = True
        self.rows = self.rows[self.rows != row]

    def _move(self, direction: Direction, length: float) -> bool:
        """Go `length` along the direction, or to the first bound, whose row then leaves the working set."""
        form, rows, step = self.form, direction.rows, direction.beta
        ends = np.where(step > 0, form.upper[rows], form.lower[rows])
        if form.epsilon:
            ends = np.where(step * self.side[rows] < 0, 0.0, ends)
        old = self.beta[rows]
        room = np.divide(ends - old, step, out=np.full(len(rows), np.inf), where=step != 0)
        first = int(np.argmin(room))
        is_blocked = room[first] <= length
        length = min(length, max(room[first], 0.0))
        if not np.isfinite(length):
            return False
        new = np.where(room <= length, ends, old + length * step)
        self.beta[rows] = new = np.clip(new, form.lower[rows], form.upper[rows])
        if self.space.explicit:
            change = self.space.features[rows].T @ step if direction.w is None else direction.w
            self.w = self.w + length * change.astype(Wide)
            self.products = self.products + length * (self.space.features @ change)
        else:
            self.products = self.products + self.space.gram.block(slice(None), rows) @ (new - old)
        if is_blocked:
            # The row that just entered and is pushed straight back was violating by round-off alone.
            self.refused[rows[first]] = length == 0 and rows[first] == self.rows[-1]
            self.rows = self.rows[self.rows != rows[first]]
        elif self.refused.any() and np.abs(new - old).max() > 1e-9 * np.abs(new).max():
            self.refused[:] = False
        return True
