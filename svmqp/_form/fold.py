"""Fold helper variables back into terms, so that only the few shared unknowns stay in u.

A slack bounds one expression from above, and otherwise has only costs of its own. At the optimum it equals
the largest of its bounds, so its costs can be charged to that expression directly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix, scaled_rows, stack_rows

_DEEPEST = 12  # helpers nested further than this stay in u, which is slower and just as right
Combination = tuple[Array, Array]  # for each of some new terms, an old row and its factor


class System(NamedTuple):
    """constant + costs·x + Σ h(target − matrix·x), over one vector x of all unknowns."""

    matrix: Matrix
    terms: Terms
    costs: Array
    constant: float = 0.0

    @property
    def sizes(self) -> Array:
        """How many unknowns each term reads."""
        return np.diff(self.matrix.indptr)

    @property
    def firsts(self) -> Array:
        """The first unknown that each term reads, or the length of x. The rows must be sorted."""
        return np.where(
            self.sizes, np.append(self.matrix.indices, 0)[self.matrix.indptr[:-1]], len(self.costs)
        )

    def take(self, rows: Array) -> System:
        return self._replace(matrix=self.matrix[rows], terms=self.terms.take(rows))

    def extended(self, matrix: Matrix, terms: Terms) -> System:
        return self._replace(matrix=stack_rows(self.matrix, matrix), terms=Terms.stack([self.terms, terms]))


class Rewritten(NamedTuple):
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
    result = Rewritten(system)
    is_gone = np.zeros(len(is_foldable), bool)
    for _ in range(_DEEPEST):
        if not len(candidates := _candidates(result.system, is_foldable & ~is_gone)):
            break
        helpers = _Helpers(result.system, candidates)
        if not len(chosen := helpers.independent()):
            break
        if len(chosen) < len(candidates):
            helpers = _Helpers(result.system, chosen)
        result = result.then(helpers.folded())
        is_gone[chosen] = True
    return result, is_gone


def _entries(system: System, columns: Array) -> tuple[Array, Array, Array, Array]:
    """Every entry in these columns, by column: its row, its place, its value, and if it is alone."""
    entries = system.matrix[:, columns].tocsc()
    terms = system.terms
    rows = entries.indices
    places = np.arange(len(columns)).repeat(np.diff(entries.indptr))
    is_alone = system.sizes[rows] == 1
    # The slack of a constant, such as a row's margin over its own class, shares nothing: any bound will do.
    is_apart = np.bincount(places[~is_alone], minlength=len(columns)) == 0
    floors = np.flatnonzero(_is_plain(terms)[rows] & (terms.side[rows] * entries.data > 0) & is_apart[places])
    is_alone[floors[np.unique(places[floors], return_index=True)[1]]] = False
    return rows, places, entries.data, is_alone


def _is_plain(terms: Terms) -> Array:
    return terms.is_constraint & (terms.slope == 0)


def _candidates(system: System, is_foldable: Array) -> Array:
    """Unknowns that share only one equality, or one or two inequalities that bound them from one side."""
    columns = np.flatnonzero(is_foldable)
    terms = system.terms
    rows, places, values, is_alone = _entries(system, columns)
    is_odd = ~np.where(is_alone, terms.is_box[rows], _is_plain(terms)[rows])
    shared, odd, sides = (
        np.bincount(places, each, len(columns))
        for each in (~is_alone, is_odd, np.where(is_alone, 0, terms.side[rows] * np.sign(values)))
    )
    return columns[(odd == 0) & ((shared == 1) | ((shared == 2) & (np.abs(sides) == 2)))]


class _Helpers:
    """Each is signed to be bounded from below, s ≥ aₖ = tₖ − mₖ·x, and has a convex cost g(s) of its own."""

    def __init__(self, system: System, columns: Array) -> None:
        self.system = system
        self.columns = columns
        terms = system.terms
        rows, places, values, is_alone = _entries(system, columns)
        self.bounds = rows[~is_alone]
        self.bounded = places[~is_alone]
        entries = values[~is_alone]
        self.own = rows[is_alone]
        self.owner = places[is_alone]
        self.first, self.last = first, last = [
            np.searchsorted(self.bounded, np.arange(len(columns)) + k) - k for k in (0, 1)
        ]
        side = (terms.side[self.bounds] * np.sign(entries))[first]
        is_defined, is_pair = side == 0, last > first  # by an equality; by two bounds
        self.sign = np.where(is_defined, 1.0, side)
        self.cost = self.sign * system.costs[columns]

        # A bound's row times `unit` is s + mₖ·x. A term of g reads `own_unit` times s.
        self.unit = 1 / (entries * self.sign[self.bounded])
        self.own_unit = values[is_alone] * self.sign[self.owner]
        self.m = m = scaled_rows(system.matrix[self.bounds], self.unit)
        m.data[m.indices == columns[self.bounded].repeat(np.diff(m.indptr))] = 0.0
        self.t = terms.target[self.bounds] / entries * self.sign[self.bounded]
        self.g = g = terms.take(self.own).in_units(self.own_unit)

        # Two bounds that face each other, as those of |e| do, are never both above where they cross.
        lengths = abs(m).sum(axis=1)
        both = lengths[first] + lengths[last]
        self.share = share = lengths[last] / np.where(both > 0, both, 1.0)
        mixture = scaled_rows(m[first], share) + scaled_rows(m[last], 1 - share)
        is_facing = is_pair & (abs(mixture).sum(axis=1) <= 8 * EPS * share * lengths[first])
        self.crossing = np.where(is_facing, share * self.t[first] + (1 - share) * self.t[last], -np.inf)

        # Such an s is simply a₁, or a₁ + max(0, a₂ − a₁).
        self.is_copied = is_defined | ((self._total(None) == 0) & ~is_facing)
        floor = np.maximum(
            self.crossing, self._largest(np.where(np.isinf(g.upper) & (g.kappa == 0), g.target, -np.inf))
        )
        self.floor = np.where(np.isfinite(floor), floor, -self._largest(-g.target))
        self.floor[self.is_copied] = -np.inf
        at = np.where(self.is_copied, 0.0, self.floor)[self.owner]
        self.is_kink = (g.kappa == 0) & (at == g.target)
        self.slopes = -np.where(self.is_kink, g.lower, g.response(g.target - at))
        self.slope = self.cost + self._total(self.slopes)
        left = self.cost + self._total(np.where(self.is_kink, -g.upper, self.slopes))
        rises = np.isfinite(self.slope) & (self.slope >= 0) & (np.isfinite(floor) | (left <= 0))
        self.fits = np.where(self.is_copied, is_defined | (self.cost > 0), rises & (is_facing | ~is_pair))

    def independent(self) -> Array:
        """Those that can be folded together, because no two of them share a term."""
        is_open = self.fits[self.bounded]
        winner = np.full(len(self.system.terms), -1)
        np.maximum.at(winner, self.bounds[is_open], self.bounded[is_open])
        losses = np.bincount(self.bounded, winner[self.bounds] != self.bounded, len(self.columns))
        return self.columns[self.fits & (losses == 0)]

    def folded(self) -> Rewritten:
        new = _Growing(self.system)
        rows = np.delete(np.arange(len(self.system.terms)), np.append(self.bounds, self.own))
        new.add(self.system.terms.take(rows), (rows, np.ones(len(rows))))
        self._copy(new)
        self._charge(new)
        return new.rewritten(self.columns, self._filled)

    def _copy(self, new: _Growing) -> None:
        """Put a₁ in the place of s."""
        k = self.first[self.is_copied]
        cost = self.cost[self.is_copied]
        new.costs -= np.bincount(k, cost, len(self.t)) @ self.m
        new.constant += cost @ self.t[k]
        new.offset[self.bounds[k]] = cost * self.unit[k]
        own = self.is_copied[self.owner]
        k = self.first[self.owner[own]]
        terms = self.g.take(own)
        new.add(
            replace(terms, target=terms.target - self.t[k]),
            (self.own[own], 1 / self.own_unit[own]),
            self._bound(k, -1),
        )
        pairs = self.is_copied & (self.last > self.first)
        k = self.first[pairs]
        other = self.last[pairs]
        new.add(
            Terms.of(self.t[other] - self.t[k], 0.0, self.cost[pairs]), self._bound(other), self._bound(k, -1)
        )

    def _charge(self, new: _Growing) -> None:
        """Above the floor, g is its tangent there, which is a hinge, plus what each of its terms adds."""
        g = self.g
        is_slack = ~self.is_copied
        slopes = self.slopes
        own = is_slack[self.owner]
        new.constant += self.cost[is_slack] @ self.floor[is_slack]
        new.constant += g.take(own).values(g.target[own] - self.floor[self.owner[own]]).sum()
        new.offset[self.own[own]] = -slopes[own] / self.own_unit[own]
        # What the bounds leave of the slope at the floor is the multiplier of whatever makes that floor.
        holders = self._floor_holders()
        for rows, share in holders:
            np.add.at(new.offset, rows[is_slack], share[is_slack] * self.slope[is_slack])
        for bounds, has in (self.first, is_slack), (self.last, is_slack & (self.last > self.first)):
            k = bounds[each := has & (self.slope > 0)]
            hinges = new.add(Terms.of(self.t[k] - self.floor[each], 0.0, self.slope[each]), self._bound(k))
            new.paid += [(rows[each], hinges, -share[each]) for rows, share in holders]
            own = has[self.owner] & (-g.lower > slopes)
            k = bounds[self.owner[own]]
            knots = g.target[own] + g.kappa[own] * slopes[own]
            extra = Terms.of(self.t[k] - knots, 0.0, -g.lower[own] - slopes[own], g.kappa[own])
            new.add(extra, self._bound(k), (self.own[own], -1 / self.own_unit[own]))

    def _bound(self, k: Array, factor: float | Array = 1.0) -> Combination:
        return self.bounds[k], factor * self.unit[k]

    def _floor_holders(self) -> list[Combination]:
        """The terms whose multipliers take up a spare slope, and how much of it each takes."""
        is_crossed = self.crossing == self.floor
        kinks = np.flatnonzero(self.is_kink)
        kinks = kinks[np.argsort(self.g.upper[kinks], kind="stable")]  # a constraint comes last
        rows = np.zeros_like(self.columns)
        share = np.zeros_like(self.share)
        rows[self.owner[kinks]] = self.own[kinks]
        share[self.owner[kinks]] = 1 / self.own_unit[kinks]
        return [
            (rows, share * ~is_crossed),
            self._bound(self.first, self.share * is_crossed),
            self._bound(self.last, (1 - self.share) * is_crossed),
        ]

    def _total(self, values: Array | None) -> Array:
        """Over each helper's own terms. Without values, their number."""
        return np.bincount(self.owner, values, len(self.columns))

    def _largest(self, values: Array) -> Array:
        largest = np.full(len(self.columns), -np.inf)
        np.maximum.at(largest, self.owner, values)
        return largest

    def _filled(self, x: Array) -> Array:
        x, bounds = x.copy(), self.t - self.m @ x
        x[self.columns] = self.sign * np.max([bounds[self.first], bounds[self.last], self.floor], axis=0)
        return x


class _Growing:
    """A new system whose rows are combinations of the old ones. Its multipliers go back the same way."""

    def __init__(self, old: System) -> None:
        self.costs = old.costs.copy()
        self.constant = old.constant
        self.offset = np.zeros(len(old.terms))
        self.paid: list[tuple[Array, Array, Array]] = []  # links that only the multipliers follow
        self._links: list[tuple[Array, Array, Array]] = []  # old rows, new rows and factors
        self._matrix = old.matrix
        self._terms: list[Terms] = []

    def add(self, terms: Terms, *parts: Combination) -> Array:
        added = sum(map(len, self._terms)) + np.arange(len(terms))
        self._terms.append(terms)
        self._links += [(rows, added, factors) for rows, factors in parts]
        return added

    def rewritten(self, gone: Array, x_back: Callable[[Array], Array]) -> Rewritten:
        terms = Terms.stack(self._terms)

        def linked(links: list[tuple[Array, Array, Array]]) -> Matrix:
            old, new, factors = map(np.concatenate, zip(*links, strict=True))
            return sp.csr_array((factors, (new, old)), (len(terms), len(self.offset)))

        matrix = linked(self._links) @ self._matrix
        back = linked(self._links + self.paid)
        matrix.data[np.isin(matrix.indices, gone)] = self.costs[gone] = 0.0
        matrix.eliminate_zeros()
        return Rewritten(
            System(matrix, terms, self.costs, float(self.constant)),
            lambda beta: beta @ back + self.offset,
            x_back,
        )
