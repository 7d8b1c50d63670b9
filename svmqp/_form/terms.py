"""Terms: convex functions of one residual each, stated by their conjugates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import scipy  # loads scipy.special on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._form.atoms import KINDS, Atom, Jacobian, Softplus
from svmqp._linalg.arrays import Array, Matrix, soft_threshold
from svmqp._process import cached_property

LOGISTIC = KINDS.index(Softplus)
# β, and a way to get its derivative in r as Lᵀ·diag(weights)·L.
Response = tuple[Array, Callable[[], tuple[Matrix, Array]]]


@dataclass(frozen=True, eq=False)
class Terms:
    """Convex functions h of residuals r = target − what the term reads. Each row has a multiplier β.

    A box term is h(r) = max over lower ≤ β ≤ upper of βr − ε|β| − κβ²/2. An infinite bound with κ = 0 makes a
    constraint, and lower = upper a linear cost. Every other box holds 0, and is one-sided or symmetric unless
    κ = ε = 0.

    Any other term is h(r) = outer · f(inner · r), for the `Atom` f of its `kind` and `order`. It may own
    several rows, which keep their order. Its box is the range of β = outer · inner · z.
    """

    target: Array
    lower: Array
    upper: Array
    kappa: Array
    epsilon: Any = 0.0  # one number, or one for each row, as are the rest
    kind: Any = 0
    order: Any = 1.0
    inner: Any = 1.0
    outer: Any = 1.0

    @classmethod
    def of(cls, target: Any, lower: Any, upper: Any, kappa: Any = 0.0, epsilon: Any = 0.0) -> Terms:
        """Numbers stand for every term."""
        parts = np.array(np.broadcast_arrays(np.atleast_1d(target), lower, upper, kappa), float)
        return Terms(*parts, epsilon=epsilon)  # type: ignore[misc]

    @classmethod
    def of_atom(cls, atom: Atom, target: Array, outer: Any = 1.0) -> Terms:
        """outer · f(r). Where that factor is 0, the term is an empty box."""
        is_used = np.broadcast_to(outer > 0, len(target))
        ends = (outer * np.where(is_used, end, 0.0) for end in atom.bounds)
        kind = np.where(is_used, KINDS.index(type(atom)), 0)
        return replace(cls.of(target, *ends), kind=kind, order=atom.order, outer=outer)

    @classmethod
    def at_least(cls, target: Any) -> Terms:
        """The constraint that what is read is at least `target`."""
        return cls.of(target, 0.0, np.inf)

    @classmethod
    def stack(cls, parts: Sequence[Terms]) -> Terms:
        if len(parts) <= 1:
            return parts[0] if parts else cls.at_least(np.zeros(0))

        def joined(name: str) -> Any:
            values = [getattr(part, name) for part in parts]
            if not any(map(np.ndim, values)) and len(set(values)) == 1:
                return values[0]
            return np.concatenate(list(map(np.broadcast_to, values, map(len, parts))))

        return Terms(*map(joined, FIELDS))

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Array | slice) -> Self:
        arrays = {name: value[rows] for name in FIELDS if np.ndim(value := getattr(self, name))}
        return replace(self, **arrays)

    def weighted(self, factor: float | Array) -> Self:
        """Each term counted `factor` times."""
        return replace(
            self,
            lower=self.lower * factor,
            upper=self.upper * factor,
            kappa=self.kappa / factor,
            outer=self.outer * factor,
        )

    def in_units(self, unit: float | Array) -> Terms:
        """The same functions of r / unit, whose multipliers are β · unit."""
        ends = self.lower * unit + 0.0, self.upper * unit + 0.0
        box = np.minimum(*ends), np.maximum(*ends), self.kappa / unit**2, self.epsilon / abs(unit)
        return Terms(self.target / unit, *box, self.kind, self.order, self.inner * unit, self.outer)

    @cached_property
    def atoms(self) -> list[tuple[Atom, Array, Array, Array]]:
        """Each atom in use, with its terms' rows, `inner` and `outer`, in arrays of terms × width."""
        if not np.count_nonzero(self.kind):
            return []
        kind, order, inner, outer = np.broadcast_arrays(
            self.kind, self.order, self.inner, self.outer, self.target
        )[:4]
        found = []
        for code in np.flatnonzero(np.bincount(kind)[1:]) + 1:
            for value in np.unique(order[kind == code]).tolist():
                atom = KINDS[code](value)
                rows = np.flatnonzero((kind == code) & (order == value)).reshape(-1, atom.width)
                found.append((atom, rows, inner[rows], outer[rows]))
        return found

    @cached_property
    def is_box(self) -> Array:
        return np.full(len(self), self.kind == 0)

    @property
    def logistic(self) -> Array:
        return np.full(len(self), self.kind == LOGISTIC)

    @cached_property
    def is_constraint(self) -> Array:
        """Whether it is an affine constraint."""
        return (np.isinf(self.lower) | np.isinf(self.upper)) & ~self.is_curved

    @cached_property
    def is_hard(self) -> Array:
        """Whether it is an affine constraint, or a row of a cone."""
        return self.is_constraint | np.array([kind.is_cone for kind in KINDS])[self.kind]

    @cached_property
    def is_curved(self) -> Array:
        return (self.kappa > 0) | ~self.is_box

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

    @property
    def can_vanish(self) -> bool:
        """False if a term only tends to 0, as eˣ does, so that an optimum of 0 is never attained."""
        return all(atom.is_cone or atom.order > 1 for atom, *_ in self.atoms)

    def response(self, residuals: Array) -> Array:
        """The best β for these residuals, of box and logistic terms. For a violated constraint it is ±∞."""
        beta = self._box_response(residuals)
        for atom, rows, inner, outer in self.atoms:
            if isinstance(atom, Softplus):
                beta[rows] = outer * inner * scipy.special.expit(inner * residuals[rows])
        return beta

    def values(self, residuals: Array) -> Array:
        """h(r). The violation of a constraint is left out: see `violations`."""
        beta = self._box_response(residuals)
        beta = np.where(np.isinf(beta), self.slope, beta)
        values = beta * (self._excess(residuals) - self.kappa * beta / 2)
        for atom, rows, inner, outer in self.atoms:
            values[rows] = outer * atom.value(inner * residuals[rows])
        return values

    def violations(self, residuals: Array) -> Array:
        """How far each residual must move to meet its constraint."""
        excess = self._excess(residuals)
        is_barred = np.isinf(np.where(excess > 0, self.upper, self.lower)) & self.is_constraint
        violations = np.where(is_barred, np.abs(excess), 0.0)
        for atom, rows, inner, _ in self.atoms:
            if atom.is_cone:  # by Moreau's decomposition, what is outside is the projection on the dual cone
                violations[rows] = np.abs(atom.nearest(inner * residuals[rows]) / inner)
        return violations

    def dual_terms(self, beta: Array) -> Array:
        """The parts of the dual objective, tβ − h*(β), for a β that `nearest` would leave as it is."""
        gains = self.target * beta - self.epsilon * np.abs(beta) - self.kappa * beta**2 / 2
        for atom, rows, inner, outer in self.atoms:
            gains[rows] -= outer * atom.conjugate(beta[rows].astype(float) / (outer * inner))
        return gains

    def nearest(self, beta: Array) -> Array:
        """β, moved into its box or dual cone."""
        beta = np.clip(beta, self.lower, self.upper)
        for atom, rows, inner, outer in self.atoms:
            if atom.is_cone:
                beta[rows] = outer * inner * atom.nearest(beta[rows] / (outer * inner))
        return beta

    def proximal(self, centre: Array, residuals: Array, sigma: Array) -> Callable[[Array], Response]:
        """The β that maximises βr − h*(β) − (β − centre)²/2σ, as a function of how far the readings move.

        That rounds off each corner of h. Off the corners, β is exactly on its bound or 0.
        """
        gains = 1 / (self.kappa + 1 / sigma)
        # These cancel, so they are taken once, in the precision of the residuals.
        above, below = (
            (residuals - self.kappa * centre + side * self.epsilon).astype(float) for side in (-1, 1)
        )
        has_tubes = np.count_nonzero(self.epsilon)

        def respond(moved: Array) -> Response:
            beta = centre + gains * (above - moved)
            if has_tubes:
                beta = np.maximum(beta, 0) + np.minimum(centre + gains * (below - moved), 0)
            beta = beta.clip(self.lower, self.upper)
            jacobians = []
            for atom, rows, inner, outer in self.atoms:
                unit = outer * inner
                own = (sigma[rows] / (unit * inner)).min(axis=1, keepdims=True)
                z, jacobian = atom.proximal(centre[rows] / unit, inner * (above[rows] - moved[rows]), own)
                beta[rows] = unit * z
                jacobians.append(jacobian)
            return beta, lambda: self._factored(np.where(self.is_free(beta), gains, 0.0), jacobians)

        return respond

    def mixed(self, sizes: Array, power: int = 1) -> Array:
        """Sizes of residuals, or with power −1 of multipliers, once a projection has mixed a term's rows."""
        sizes = sizes.copy()
        for _, rows, inner, _ in self.atoms:
            units = np.abs(inner) ** power
            sizes[rows] = (sizes[rows] * units).max(axis=1, keepdims=True) / units
        return sizes

    def is_free(self, beta: Array) -> Array:
        """Whether β is strictly inside its box, and off the kink of ε|β|."""
        return (self.lower < beta) & (beta < self.upper) & ((beta != 0) | (self.epsilon == 0))

    def _factored(self, diagonal: Array, jacobians: list[Callable[[], Jacobian]]) -> tuple[Matrix, Array]:
        parts = []  # of L: its entries and their columns, in arrays of rows × width, and the rows' weights
        for (_, rows, inner, outer), jacobian in zip(self.atoms, jacobians, strict=True):
            own, vectors, weights = jacobian()
            diagonal[rows] = outer * inner**2 * own
            if vectors is not None:
                k, j = np.nonzero(weights)
                parts.append((inner[k] * vectors[k, j], rows[k], outer[k, 0] * weights[k, j]))
        rows = np.flatnonzero(diagonal > 0)
        parts.append((np.ones((len(rows), 1)), rows[:, None], diagonal[rows]))
        entries, columns, weights = (np.concatenate(each, axis=None) for each in zip(*parts, strict=True))
        starts = np.cumsum(np.concatenate([[0], *(np.full(*part[0].shape) for part in parts)]))
        return sp.csr_array((entries, columns, starts), shape=(len(weights), len(self))), weights

    def _box_response(self, residuals: Array) -> Array:
        excess = self._excess(residuals)
        flat = np.where(excess > 0, self.upper, np.where(excess < 0, self.lower, self.slope))
        beta = np.divide(excess, self.kappa, out=flat.astype(excess.dtype), where=self.kappa > 0)
        return np.clip(beta, self.lower, self.upper)

    def _excess(self, residuals: Array) -> Array:
        return soft_threshold(residuals, self.epsilon) if np.count_nonzero(self.epsilon) else residuals


FIELDS = [field.name for field in fields(Terms)]
