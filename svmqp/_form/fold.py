"""Fold helper variables back into terms, so that only the few shared unknowns stay in u.

A slack bounds one expression from above, and otherwise has only costs of its own. At the optimum it equals
the largest of its bounds, so its costs can be charged to that expression directly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix, lengths, or_one, runs, scaled_rows, stack_rows

_DEEPEST = 12  # helpers nested further than this stay in u, which is slower and just as right
Combination = tuple[Array, Array]  # for each of some new terms, an old row and its factor
NewTerms = tuple[Terms, list[Combination]]  # they read the sum of these combinations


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
    matrix, terms, *_ = system
    place = np.full(matrix.shape[1], -1)
    place[columns] = np.arange(len(columns))
    at = np.flatnonzero(place[matrix.indices] >= 0)
    at = at[np.argsort(matrix.indices[at], kind="stable")]
    rows = np.arange(len(terms)).repeat(system.sizes)[at]
    places = place[matrix.indices[at]]
    values = matrix.data[at]
    is_alone = system.sizes[rows] == 1
    # The slack of a constant, such as a row's margin over its own class, shares nothing: any bound will do.
    is_apart = np.bincount(places[~is_alone], minlength=len(columns)) == 0
    floors = np.flatnonzero(_is_plain(terms)[rows] & (terms.side[rows] * values > 0) & is_apart[places])
    is_alone[floors[np.unique(places[floors], return_index=True)[1]]] = False
    return rows, places, values, is_alone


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
        starts = np.searchsorted(self.bounded, np.arange(len(columns) + 1))
        self.first = first = starts[:-1]
        self.last = last = starts[1:] - 1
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
        # There s is the mean of the two in these `shares`. Elsewhere the first bound has the whole share.
        k = np.arange(len(self.t))
        sizes = lengths(m)
        opposite = sizes[(first + last)[self.bounded] - k]
        shares = opposite / or_one(sizes + opposite)
        mean = sp.csr_array((shares, k, starts)) @ m
        is_facing = is_pair & (lengths(mean) <= 8 * EPS * (shares * sizes)[first])
        self.shares = np.where(is_facing[self.bounded], shares, k == first[self.bounded])
        self.crossing = np.where(is_facing, np.bincount(self.bounded, shares * self.t), -np.inf)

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
        self.slopes[self.is_copied[self.owner]] = 0.0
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
        """Each new term reads a combination of old rows, and its multiplier goes back the same way."""
        old = self.system
        is_slack = ~self.is_copied
        rest = np.delete(np.arange(len(old.terms)), np.append(self.bounds, self.own))
        # Above the floor, g is its tangent there, which is a hinge on each bound, plus its bends.
        k = np.flatnonzero((is_slack & (self.slope > 0))[self.bounded])
        hinged = self.bounded[k]
        hinges = Terms.of(self.t[k] - self.floor[hinged], 0.0, self.slope[hinged]), [self._bound(k)]
        untouched = old.terms.take(rest), [(rest, np.ones(len(rest)))]
        terms, links = _stacked([untouched, *self._copies(), *self._bends(), hinges], len(old.terms))

        matrix = links @ old.matrix
        costs = old.costs - (self.shares * (self.cost * self.is_copied)[self.bounded]) @ self.m
        matrix.data[np.isin(matrix.indices, self.columns)] = costs[self.columns] = 0.0
        matrix.eliminate_zeros()
        own = is_slack[self.owner]
        at_floor = self.g.take(own).values(self.g.target[own] - self.floor[self.owner[own]]).sum()
        constant = old.constant + at_floor + self.cost @ np.where(is_slack, self.floor, self.t[self.first])

        def beta_back(beta: Array) -> Array:
            spare = self.slope - np.bincount(hinged, beta[len(terms) - len(k) :], len(self.columns))
            return beta @ links + self._floor_multipliers(spare)

        return Rewritten(System(matrix, terms, costs, float(constant)), beta_back, self._filled)

    def _copies(self) -> Iterator[NewTerms]:
        """With a₁ in the place of s."""
        own = self.is_copied[self.owner]
        k = self.first[self.owner[own]]
        terms = self.g.take(own)
        yield replace(terms, target=terms.target - self.t[k]), [self._own(own), self._bound(k, -1)]
        pairs = self.is_copied & (self.last > self.first)
        k = self.first[pairs]
        excess = Terms.of(self.t[k + 1] - self.t[k], 0.0, self.cost[pairs])
        yield excess, [self._bound(k + 1), self._bound(k, -1)]

    def _bends(self) -> Iterator[NewTerms]:
        """What each term of g adds to the tangent, on each bound."""
        g = self.g
        knots = g.target + g.kappa * self.slopes
        limits = -g.lower - self.slopes
        for bounds, has in (self.first, True), (self.last, self.last > self.first):
            own = (has & ~self.is_copied)[self.owner] & (limits > 0)
            k = bounds[self.owner[own]]
            bend = Terms.of(self.t[k] - knots[own], 0.0, limits[own], g.kappa[own])
            yield bend, [self._bound(k), self._own(own, -1)]

    def _floor_multipliers(self, spare: Array) -> Array:
        """Those of g's tangent. The slope that the hinges leave `spare` goes to whatever makes the floor."""
        is_crossed = self.crossing == self.floor  # as for a copy, where both are −∞
        kinks = np.flatnonzero(self.is_kink & ~is_crossed[self.owner])
        kinks = kinks[np.argsort(self.g.upper[kinks], kind="stable")]  # a constraint comes last
        holder = np.full(len(spare), -1)
        holder[self.owner[kinks]] = self.own[kinks]
        beta = np.zeros(len(self.system.terms))
        beta[self.own] = (spare[self.owner] * (holder[self.owner] == self.own) - self.slopes) / self.own_unit
        beta[self.bounds] = (spare * is_crossed)[self.bounded] * self.shares * self.unit
        return beta

    def _own(self, rows: Array, factor: float = 1.0) -> Combination:
        return self.own[rows], factor / self.own_unit[rows]

    def _bound(self, k: Array, factor: float = 1.0) -> Combination:
        return self.bounds[k], factor * self.unit[k]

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


def _stacked(parts: list[NewTerms], width: int) -> tuple[Terms, Matrix]:
    """All terms, and the matrix of their combinations."""
    terms, combinations = zip(*parts, strict=True)
    links = [
        (np.r_[new], old, factors)
        for new, summed in zip(runs(map(len, terms)), combinations, strict=True)
        for old, factors in summed
    ]
    new, old, factors = map(np.concatenate, zip(*links, strict=True))
    stacked = Terms.stack([*filter(len, terms)])
    return stacked, sp.csr_array((factors, (new, old)), (len(stacked), width))
