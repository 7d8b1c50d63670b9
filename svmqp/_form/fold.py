"""Fold helper variables back into terms, so that only the few shared unknowns stay in u.

A slack bounds one expression from above, and otherwise has only costs of its own. At the optimum it equals
the largest of its bounds, so its costs can be charged to that expression directly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix, scaled_rows

_DEEPEST = 12  # helpers nested further than this stay in u, which is slower and just as right


@dataclass(frozen=True, eq=False)
class System:
    """constant + costs·x + Σ h(target − matrix·x), over one vector x of all unknowns."""

    matrix: Matrix
    terms: Terms
    costs: Array
    constant: float = 0.0


@dataclass(frozen=True, eq=False)
class Rewritten:
    """A system with the same minimum, and the way back to the multipliers and unknowns of the one before."""

    system: System
    beta_back: Callable[[Array], Array] = np.asarray
    x_back: Callable[[Array], Array] = np.asarray

    def then(self, step: Rewritten) -> Rewritten:
        return Rewritten(
            step.system,
            lambda beta: self.beta_back(step.beta_back(beta)),
            lambda x: self.x_back(step.x_back(x)),
        )


def fold(system: System, is_foldable: Array) -> tuple[Rewritten, Array]:
    """The system without its helpers, and which unknowns are gone."""
    result, is_gone = Rewritten(system), np.zeros(len(is_foldable), bool)
    for _ in range(_DEEPEST):
        helpers = _Helpers(result.system, _candidates(result.system, is_foldable & ~is_gone))
        if not len(chosen := helpers.independent()):
            break
        if len(chosen) < len(helpers.columns):
            helpers = _Helpers(result.system, chosen)
        result, is_gone[chosen] = result.then(helpers.folded()), True
    return result, is_gone


def _entries(system: System, columns: Array) -> tuple[Array, Array, Array, Array]:
    """Every entry in these columns, by column: its row, its place, its value, and if it is alone."""
    entries = sp.csc_array(system.matrix)[:, columns].tocoo()
    rows, places, terms = entries.row, entries.col, system.terms
    is_alone = np.diff(system.matrix.indptr)[rows] == 1
    # The slack of a constant, such as a row's margin over its own class, shares nothing: any bound will do.
    is_apart = np.bincount(places[~is_alone], minlength=len(columns)) == 0
    is_floor = (terms.is_constraint & (terms.slope == 0))[rows] & (terms.side[rows] * entries.data > 0)
    floors = np.flatnonzero(is_floor & is_apart[places])
    is_alone[floors[np.unique(places[floors], return_index=True)[1]]] = False
    return rows, places, entries.data, is_alone


def _candidates(system: System, is_foldable: Array) -> Array:
    """Unknowns that share only one equality, or one or two inequalities that bound them from one side."""
    columns, terms = np.flatnonzero(is_foldable), system.terms
    rows, places, values, is_alone = _entries(system, columns)
    is_plain = (terms.is_constraint & (terms.slope == 0))[rows]

    def count(where: Array) -> Array:
        return np.bincount(places[where], minlength=len(columns))

    shared, odd = count(~is_alone), count((~is_alone & ~is_plain) | ~terms.is_box[rows])
    sides = np.bincount(places[~is_alone], (terms.side[rows] * np.sign(values))[~is_alone], len(columns))
    return columns[(odd == 0) & ((shared == 1) | ((shared == 2) & (np.abs(sides) == 2)))]


class _Helpers:
    """Each is signed to be bounded from below, s ≥ aₖ = tₖ − mₖ·x, and has a convex cost g(s) of its own."""

    def __init__(self, system: System, columns: Array) -> None:
        self.system, self.columns, count = system, columns, len(columns)
        rows, places, values, is_alone = _entries(system, columns)
        self.bounds, self.bounded = rows[~is_alone], places[~is_alone]
        self.own, self.owner = rows[is_alone], places[is_alone]
        self.first = first = np.searchsorted(self.bounded, np.arange(count))
        self.last = last = np.searchsorted(self.bounded, np.arange(count), side="right") - 1
        side = (system.terms.side[self.bounds] * np.sign(values[~is_alone]))[first]
        self.sign = np.where(side == 0, 1.0, side)
        self.cost = self.sign * system.costs[columns]

        self.unit = values[~is_alone] * self.sign[self.bounded]
        itself = sp.csr_array(
            (values[~is_alone], (np.arange(len(self.bounds)), columns[self.bounded])),
            shape=(len(self.bounds), system.matrix.shape[1]),
        )
        self.m = scaled_rows(system.matrix[self.bounds] - itself, 1 / self.unit)
        self.t = system.terms.target[self.bounds] / self.unit
        self.own_unit = values[is_alone] * self.sign[self.owner]
        self.g = g = system.terms.take(self.own).in_units(self.own_unit)

        # Two bounds that face each other, as those of |e| do, are never both above where they cross.
        lengths = abs(self.m).sum(axis=1)
        both = lengths[first] + lengths[last]
        self.share = share = lengths[last] / np.where(both > 0, both, 1.0)
        mixture = scaled_rows(self.m[first], share) + scaled_rows(self.m[last], 1 - share)
        is_pair = last > first
        is_facing = is_pair & (abs(mixture).sum(axis=1) <= 8 * EPS * share * lengths[first])
        self.crossing = np.where(is_facing, share * self.t[first] + (1 - share) * self.t[last], -np.inf)

        is_bare = np.bincount(self.owner, minlength=count) == 0
        self.is_copied = (side == 0) | (is_bare & ~is_facing)  # s is simply a₁, or a₁ + max(0, a₂ − a₁)
        floor = np.maximum(
            self.crossing, self._largest(np.where(np.isinf(g.upper) & (g.kappa == 0), g.target, -np.inf))
        )
        self.floor = np.where(np.isfinite(floor), floor, -self._largest(-g.target))
        self.floor[self.is_copied] = -np.inf
        at = np.where(self.is_copied, 0.0, self.floor)[self.owner]
        self.slopes = -np.where((g.kappa == 0) & (at == g.target), g.lower, g.response(g.target - at))
        left = -np.where((g.kappa == 0) & (at == g.target), g.upper, -self.slopes)
        self.slope = self.cost + np.bincount(self.owner, self.slopes, count)
        is_least = np.isfinite(floor) | (self.cost + np.bincount(self.owner, left, count) <= 0)
        rises = np.isfinite(self.slope) & (self.slope >= 0) & is_least & (is_facing | ~is_pair)
        self.fits = np.where(self.is_copied, (side == 0) | (self.cost > 0), rises)

    def independent(self) -> Array:
        """Those that can be folded together, because no two of them share a term."""
        is_open = self.fits[self.bounded]
        winner = np.full(len(self.system.terms), -1)
        np.maximum.at(winner, self.bounds[is_open], self.bounded[is_open])
        losses = np.bincount(self.bounded, winner[self.bounds] != self.bounded, len(self.columns))
        return self.columns[self.fits & (losses == 0)]

    def folded(self) -> Rewritten:
        system, g, first, last = self.system, self.g, self.first, self.last
        new = _Growing(system)
        kept = np.ones(len(system.terms), bool)
        kept[self.bounds] = kept[self.own] = False
        rows = np.flatnonzero(kept)
        new.link(rows, new.add(system.matrix[rows], system.terms.take(rows)), 1.0)
        self._copy(new)
        is_slack = ~self.is_copied
        mine = np.flatnonzero(is_slack[self.owner])
        floor, slopes = self.floor[self.owner[mine]], self.slopes[mine]
        new.constant += (
            self.cost[is_slack] @ self.floor[is_slack] + g.take(mine).values(g.target[mine] - floor).sum()
        )
        new.offset[self.own[mine]] = -slopes / self.own_unit[mine]
        # What the bounds leave of the slope at the floor is the multiplier of whatever makes that floor.
        holders, shares = self._floor_holders(is_slack)
        for rows, share in zip(holders, shares, strict=True):
            np.add.at(new.offset, rows, share * np.where(is_slack, self.slope, 0.0))
        for bounds, has in (first, is_slack), (last, is_slack & (last > first)):
            # Above the floor, g is its tangent there, which is a hinge, plus what each of its terms adds.
            each = np.flatnonzero(has & (self.slope > 0))
            k = bounds[each]
            hinges = new.add(self.m[k], Terms.of(self.t[k] - self.floor[each], 0.0, self.slope[each]))
            new.link(self.bounds[k], hinges, 1 / self.unit[k])
            for rows, share in zip(holders, shares, strict=True):
                new.link(rows[each], hinges, -share[each])
            own = np.flatnonzero(has[self.owner] & (-g.lower > self.slopes))
            k, knots = bounds[self.owner[own]], g.target[own] + g.kappa[own] * self.slopes[own]
            extra = Terms.of(self.t[k] - knots, 0.0, -g.lower[own] - self.slopes[own], g.kappa[own])
            added = new.add(self.m[k], extra)
            new.link(self.bounds[k], added, 1 / self.unit[k])
            new.link(self.own[own], added, -1 / self.own_unit[own])
        new.costs[self.columns] = 0.0
        return new.rewritten(self._filled)

    def _copy(self, new: _Growing) -> None:
        """Put a₁ in the place of s."""
        each = np.flatnonzero(self.is_copied)
        k, cost = self.first[each], self.cost[each]
        new.costs -= cost @ self.m[k]
        new.constant += cost @ self.t[k]
        new.offset[self.bounds[k]] = cost / self.unit[k]
        own = np.flatnonzero(self.is_copied[self.owner])
        k, terms = self.first[self.owner[own]], self.g.take(own)
        added = new.add(-self.m[k], replace(terms, target=terms.target - self.t[k]))
        new.link(self.own[own], added, 1 / self.own_unit[own])
        new.link(self.bounds[k], added, -1 / self.unit[k])
        each = each[self.last[each] > self.first[each]]
        k, other = self.first[each], self.last[each]
        added = new.add(self.m[other] - self.m[k], Terms.of(self.t[other] - self.t[k], 0.0, self.cost[each]))
        new.link(self.bounds[other], added, 1 / self.unit[other])
        new.link(self.bounds[k], added, -1 / self.unit[k])

    def _floor_holders(self, is_slack: Array) -> tuple[list[Array], list[Array]]:
        """The terms whose multipliers take up a spare slope, and how much of it each takes."""
        g, count = self.g, len(self.columns)
        is_kink = (g.kappa == 0) & (g.target == self.floor[self.owner])
        kinks = np.flatnonzero(is_kink)[
            np.argsort(g.upper[is_kink], kind="stable")
        ]  # a constraint comes last
        rows, share = np.zeros(count, int), np.zeros(count)
        is_crossed = is_slack & (self.crossing == self.floor)
        rows[self.owner[kinks]], share[self.owner[kinks]] = self.own[kinks], 1 / self.own_unit[kinks]
        ends = self.first, self.last
        parts = (
            part * is_crossed / self.unit[k]
            for part, k in zip((self.share, 1 - self.share), ends, strict=True)
        )
        return [rows, *(self.bounds[k] for k in ends)], [share * (is_slack & ~is_crossed), *parts]

    def _largest(self, values: Array) -> Array:
        largest = np.full(len(self.columns), -np.inf)
        np.maximum.at(largest, self.owner, values)
        return largest

    def _filled(self, x: Array) -> Array:
        x, bounds = x.copy(), self.t - self.m @ x
        x[self.columns] = self.sign * np.maximum(
            np.maximum(bounds[self.first], bounds[self.last]), self.floor
        )
        return x


class _Growing:
    """A new system, with the affine map from its multipliers to those of the old one."""

    def __init__(self, old: System) -> None:
        self.costs, self.constant, self.offset = old.costs.copy(), old.constant, np.zeros(len(old.terms))
        self._matrices: list[Matrix] = []
        self._terms: list[Terms] = []
        self._links: list[tuple[Array, ...]] = []

    def add(self, matrix: Matrix, terms: Terms) -> Array:
        start = sum(map(len, self._terms))
        self._matrices.append(matrix)
        self._terms.append(terms)
        return np.arange(start, start + len(terms))

    def link(self, old: Array, new: Array, factor: float | Array) -> None:
        self._links.append((old, new, np.broadcast_to(factor, len(old))))

    def rewritten(self, x_back: Callable[[Array], Array]) -> Rewritten:
        matrix, terms = sp.vstack(self._matrices, format="csr"), Terms.stack(self._terms)
        matrix.eliminate_zeros()
        old, new, factors = map(np.concatenate, zip(*self._links, strict=True))
        offset, back = self.offset, sp.coo_array((factors, (old, new)), shape=(len(self.offset), len(terms)))
        system = System(matrix, terms, self.costs, float(self.constant))
        return Rewritten(system, lambda beta: back @ beta + offset, x_back)
