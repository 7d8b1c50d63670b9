"""Terms: convex functions of one residual each, stated by their conjugates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from svmqp._linalg.arrays import Array, soft_threshold
from svmqp._process import cached_property


@dataclass(frozen=True, eq=False)
class Terms:
    """h(r) = max over lower ≤ β ≤ upper of βr − ε|β| − κβ²/2, where r = target − what the term reads.

    An infinite bound with κ = 0 makes a constraint, and β is its multiplier. lower = upper makes a linear
    cost. Every other box holds 0, and is one-sided or symmetric unless κ = ε = 0. A `logistic` term is
    |c|·log(1 + e^(r·sign c)) instead, where its box runs from 0 to c.
    """

    target: Array
    lower: Array
    upper: Array
    kappa: Array
    epsilon: Any = 0.0  # one number, or one for each term
    logistic: Any = False  # likewise

    @classmethod
    def of(
        cls, target: Any, lower: Any, upper: Any, kappa: Any = 0.0, epsilon: Any = 0.0, logistic: Any = False
    ) -> Terms:
        """Numbers stand for every term."""
        parts = np.broadcast_arrays(*map(np.atleast_1d, (target, lower, upper, kappa)))
        target, lower, upper, kappa = (np.array(part, float) for part in parts)
        return Terms(target, lower, upper, kappa, epsilon, logistic)

    @classmethod
    def at_least(cls, target: Any) -> Terms:
        """The constraint that what is read is at least `target`."""
        return cls.of(target, 0.0, np.inf)

    @classmethod
    def stack(cls, parts: Sequence[Terms]) -> Terms:
        if len(parts) <= 1:
            return parts[0] if parts else cls.at_least(np.zeros(0))
        columns = (
            np.concatenate([np.broadcast_to(getattr(part, field.name), len(part)) for part in parts])
            for field in fields(Terms)
        )
        return Terms(*columns)

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Array | slice) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(Terms)}
        return replace(self, **{name: value[rows] for name, value in values.items() if np.ndim(value)})

    def weighted(self, factor: float | Array) -> Self:
        """Each term counted `factor` times."""
        return replace(self, lower=self.lower * factor, upper=self.upper * factor, kappa=self.kappa / factor)

    def in_units(self, unit: float | Array) -> Terms:
        """The same functions of r / unit, whose multipliers are β · unit. A logistic unit must be ±1."""
        ends = self.lower * unit + 0.0, self.upper * unit + 0.0
        box = np.minimum(*ends), np.maximum(*ends)
        return Terms(self.target / unit, *box, self.kappa / unit**2, self.epsilon / abs(unit), self.logistic)

    @cached_property
    def is_constraint(self) -> Array:
        return (np.isinf(self.lower) | np.isinf(self.upper)) & (self.kappa == 0)

    @cached_property
    def is_curved(self) -> Array:
        return (self.kappa > 0) | self.logistic

    @cached_property
    def side(self) -> Array:
        """The sign that β must have: 1 or −1, or 0 where it may have both or neither."""
        return 1.0 * (self.upper > 0) - (self.lower < 0)

    @property
    def limit(self) -> Array:
        """The largest |β|."""
        return np.maximum(self.upper, -self.lower)

    @cached_property
    def slope(self) -> Array:
        """The linear part of each term. Without it, every box is one-sided or symmetric."""
        is_skewed = (self.lower != 0) & (self.upper != 0) & (self.lower != -self.upper)
        ends = np.array([self.lower[is_skewed], self.upper[is_skewed]])
        slope = np.zeros(len(self))
        slope[is_skewed] = ends.mean(axis=0, where=np.isfinite(ends))
        return slope

    def response(self, residuals: Array) -> Array:
        """The best β for these residuals. For a violated constraint it is infinite."""
        if self.logistic is True:
            return self._logistic_response(residuals)
        excess = self._excess(residuals)
        flat = np.where(excess > 0, self.upper, np.where(excess < 0, self.lower, self.slope))
        beta = np.divide(excess, self.kappa, out=flat.astype(excess.dtype), where=self.kappa > 0)
        beta = np.clip(beta, self.lower, self.upper)
        return (
            np.where(self.logistic, self._logistic_response(residuals), beta)
            if np.any(self.logistic)
            else beta
        )

    def values(self, residuals: Array) -> Array:
        """h(r). The violation of a constraint is left out: see `violations`."""
        beta = self.response(residuals)
        beta = np.where(np.isinf(beta), self.slope, beta)
        values = beta * (self._excess(residuals) - self.kappa * beta / 2)
        if np.any(self.logistic):
            softplus = np.where(self.logistic, self.limit, 0.0) * np.logaddexp(0, self.side * residuals)
            values = np.where(self.logistic, softplus, values)
        return values

    def violations(self, residuals: Array) -> Array:
        excess = self._excess(residuals)
        is_barred = np.isinf(np.where(excess > 0, self.upper, self.lower)) & self.is_constraint
        return np.where(is_barred, np.abs(excess), 0.0)

    def dual_terms(self, beta: Array) -> Array:
        """The parts of the dual objective: tβ − ε|β| − κβ²/2, or tβ + |c|·H(β/c), with H the entropy."""
        gains = self.target * beta - self.epsilon * np.abs(beta) - self.kappa * beta**2 / 2
        if np.any(self.logistic):
            inside = self.logistic & (beta != 0) & (np.abs(beta) < self.limit)
            costs = self.limit[inside]
            share = np.abs(beta[inside]) / costs
            gains[inside] -= costs * (share * np.log(share) + (1 - share) * np.log1p(-share))
        return gains

    def snapped(self, beta: Array, residuals: Array, spread: float) -> Array:
        """Put on its bound each β that is near it and pushed towards it. `spread` is a typical residual."""
        beta = np.clip(beta, self.lower, self.upper)
        size = np.minimum(np.abs(beta).max(initial=0.0), self.upper - self.lower)

        def reach(push: Array) -> Array:
            return size * np.clip(push / spread, _LEAST_REACH, _MOST_REACH)

        outward = np.sign(beta) * (residuals - self.kappa * beta) - self.epsilon
        limit = np.where(beta > 0, self.upper, self.lower)
        stops_at_zero = (self.epsilon > 0) | (self.lower == 0) | (self.upper == 0)
        moved = np.where(np.abs(limit - beta) <= reach(outward), limit, beta)
        moved = np.where(stops_at_zero & (np.abs(moved) <= reach(-outward)), 0.0, moved)
        return np.where(self.logistic, beta, moved)

    def _logistic_response(self, residuals: Array) -> Array:
        margins = self.side * residuals
        small = np.exp(-np.abs(margins))
        return np.add(self.upper, self.lower, out=np.zeros(len(self)), where=self.logistic) * (
            np.where(margins > 0, 1.0, small) / (1 + small)
        )

    def _excess(self, residuals: Array) -> Array:
        return soft_threshold(residuals, self.epsilon) if np.any(self.epsilon) else residuals


# As shares of the box: below the first a solver's β is noise, and above the second it is really free.
_LEAST_REACH, _MOST_REACH = 1e-11, 1e-2
