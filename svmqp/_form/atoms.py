"""The convex functions that are not piecewise quadratic: a small table of smooth ones, and the cones.

Each is a function f of `width` numbers x, with the conjugate f*(z) = max of zᵀx − f(x). Arrays have a row for
each term. The method, the certificate and the programs know a function only through `Atom`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # loads scipy.special on first use, which keeps `import svmqp` quick

from svmqp._linalg.arrays import EPS, Array

_ROOT_STEPS = 40  # a backstop: Newton's method takes about five


class Jacobian(NamedTuple):
    """For each term, diag(diagonal) + Σⱼ weightsⱼ · vectorsⱼ vectorsⱼᵀ."""

    diagonal: Array
    vectors: Any = None  # terms × j × width
    weights: Any = None  # terms × j


Proximal = tuple[Array, Callable[[], Jacobian]]  # a line search needs no Jacobian, so it is put off


@dataclass(frozen=True)
class Atom:
    """`order` is a power's exponent, and otherwise the width."""

    order: float = 1

    is_cone = is_semidefinite = False
    can_be_negative = False  # and then z = 0 is not feasible
    bounds = -math.inf, math.inf  # of each entry of z

    @property
    def width(self) -> int:
        return int(self.order)

    def value(self, x: Array) -> Array:
        raise NotImplementedError

    def conjugate(self, z: Array) -> Array:
        raise NotImplementedError

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        """The z that maximises zᵀx − f*(z) − ‖z − centre‖²/2σ, and its derivative in x.

        A function that has two derivatives everywhere needs no such term, and gives its gradient.
        """
        raise NotImplementedError

    def nearest(self, z: Array) -> Array:
        """For a cone, the projection on its dual."""
        raise NotImplementedError


class Softplus(Atom):
    """log(1 + eˣ)"""

    bounds = 0.0, 1.0

    def value(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def conjugate(self, z: Array) -> Array:
        z = z.clip(0, 1)
        return scipy.special.xlogy(z, z) + scipy.special.xlog1py(1 - z, -z)

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        z = scipy.special.expit(x)
        return z, lambda: Jacobian(z * scipy.special.expit(-x))


class Exponential(Atom):
    """eˣ"""

    bounds = 0.0, math.inf

    def value(self, x: Array) -> Array:
        return np.exp(x)

    def conjugate(self, z: Array) -> Array:
        return -scipy.special.entr(z) - z

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        z = sigma * scipy.special.wrightomega(x + centre / sigma - np.log(sigma))
        return z, lambda: Jacobian(z * sigma / (z + sigma))


class Power(Atom):
    """max(x, 0)ᵖ for p > 1. Over x > 0, −xᵖ for 0 < p < 1, −log x for p = 0, and xᵖ for p < 0."""

    width = 1

    @property
    def bounds(self) -> tuple[float, float]:  # type: ignore[override]
        return (0.0, math.inf) if self.order > 1 else (-math.inf, 0.0)

    @property
    def can_be_negative(self) -> bool:  # type: ignore[override]
        return 0 <= self.order < 1

    @property
    def factor(self) -> float:
        """f′(x) = factor · xᵖ⁻¹"""
        return self.order if self.order > 1 else -abs(self.order) or -1.0

    def value(self, x: Array) -> Array:
        p = self.order
        positive = np.maximum(x, 0)
        values = self.factor / p * positive**p if p else -np.log(positive)
        return values if p > 1 else np.where(x < 0, np.inf, values)

    def conjugate(self, z: Array) -> Array:
        p = self.order
        ratio = np.abs(z / self.factor)
        return self.factor * (1 - 1 / p) * ratio ** (p / (p - 1)) if p else -1 - np.log(ratio)

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        # z = f′(s), where s + f′(s)/σ = v. With positive terms on each side, that is nearly linear in logs.
        q, v, k = self.order - 1, x + centre / sigma, self.factor / sigma
        is_flat = (v <= 0) & (q > 0)
        v = np.where(is_flat, 1.0, v)
        s = np.abs(v) + np.abs(k)
        for _ in range(_ROOT_STEPS):
            rising, falling = np.maximum(k, 0) * s**q, np.maximum(-k, 0) * s**q
            left, right = s + rising + np.maximum(-v, 0), falling + np.maximum(v, 0)
            step = np.log(left / right) / ((s + q * rising) / left - q * falling / right)
            s = np.maximum(s * np.exp(-step), np.finfo(float).tiny)
            if not np.abs(step).max() > EPS**0.5:
                break
        z = np.where(is_flat, 0.0, self.factor * s**q)
        return z, lambda: Jacobian(sigma * q * z / (sigma * s + q * z))


class LogSumExp(Atom):
    """log Σ exp xⱼ. Its z must also sum to 1."""

    bounds = 0.0, 1.0
    can_be_negative = True

    def value(self, x: Array) -> Array:
        return np.logaddexp.reduce(x, axis=1, keepdims=True) / self.width  # shared among its rows

    def conjugate(self, z: Array) -> Array:
        return -scipy.special.entr(z)

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        z = scipy.special.softmax(x, axis=1)
        return z, lambda: Jacobian(z, z[:, None], -np.ones((len(z), 1)))


class Cone(Atom):
    """The constraint that −x lies in a cone. Its multiplier z lies in the dual cone, where f* is 0."""

    is_cone = True

    def value(self, x: Array) -> Array:
        return np.zeros_like(x)

    def conjugate(self, z: Array) -> Array:
        return np.zeros_like(z)

    def proximal(self, centre: Array, x: Array, sigma: Array) -> Proximal:
        z, of_projection = self.projection(centre + sigma * x)

        def jacobian() -> Jacobian:
            diagonal, vectors, weights = of_projection()
            return Jacobian(sigma * diagonal, vectors, sigma * weights)

        return z, jacobian

    def nearest(self, z: Array) -> Array:
        return self.projection(z.astype(float))[0]

    def projection(self, v: Array) -> Proximal:
        """On the dual cone."""
        raise NotImplementedError


class SecondOrderCone(Cone):
    """‖(x₁, x₂, …)‖ ≤ x₀, which is its own dual."""

    def projection(self, v: Array) -> Proximal:
        head = v[:, :1]
        length = np.linalg.norm(v[:, 1:], axis=1, keepdims=True)
        is_edge = length > np.abs(head)
        is_inside = (head >= length) & (head > 0)
        unit = np.divide(v[:, 1:], length, out=np.zeros_like(v[:, 1:]), where=is_edge)
        share = np.divide(head + length, 2 * length, out=1.0 * is_inside, where=is_edge)
        along, across = (np.hstack([is_edge, sign * unit]) for sign in (1, -1))
        z = np.where(is_edge, along * (head + length) / 2, v * is_inside)
        return z, lambda: Jacobian(
            share, np.stack([along, across], axis=1), np.hstack([1 - share, -share]) * is_edge / 2
        )


class SemidefiniteCone(Cone):
    """The symmetric part of a square matrix is positive semidefinite. Its multiplier is symmetric too."""

    is_semidefinite = True

    def projection(self, v: Array) -> Proximal:
        side = math.isqrt(self.width)
        matrices = np.nan_to_num(v).reshape(-1, side, side)
        values, basis = np.linalg.eigh((matrices + matrices.mT) / 2)
        z = (basis * np.maximum(values, 0)[:, None]) @ basis.mT

        def jacobian() -> Jacobian:
            i, j = np.triu_indices(side)
            pairs = np.einsum("kap,kbp->kpab", basis[:, :, i], basis[:, :, j])
            sizes = np.abs(values[:, i]) + np.abs(values[:, j]) + np.finfo(float).tiny
            shares = (np.maximum(values[:, i], 0) + np.maximum(values[:, j], 0)) / sizes
            vectors = (pairs + pairs.mT).reshape(len(v), -1, self.width)
            return Jacobian(0 * v, vectors, shares / np.where(i == j, 4, 2))

        return (z + z.mT).reshape(v.shape) / 2, jacobian


class ExponentialCone(Cone):
    """y·exp(x/y) ≤ t, for (x, y, t)."""

    def projection(self, v: Array) -> Proximal:
        """By Friberg's one equation: −v = a·(ρ, 1, eᵖ) + b·(1, 1 − ρ, −e⁻ᵖ), and the second part is −z."""
        x, y, t = -v.T
        with np.errstate(all="ignore"):
            is_zero = (y > 0) & (y * np.exp(x / y) <= t)
            is_inside = (x > 0) & (x * np.exp(y / x - 1) <= -t)
            ends = np.where(x > 0, 1 - y / x, -np.inf), np.where(y > 0, x / y, np.inf)
            low, high = np.clip(ends, -300, 300)  # so that e²ᵖ is finite
            for _ in range(64):
                rho = (low + high) / 2
                a, b = (rho - 1) * x + y, x - rho * y
                is_above = a * np.exp(rho) - b * np.exp(-rho) > (rho * rho - rho + 1) * t
                low, high = np.where(is_above, low, rho), np.where(is_above, rho, high)
        ray, normal = _columns(rho, 1, np.exp(rho)), _columns(-1, rho - 1, np.exp(-rho))
        ray_turn, normal_turn = _columns(1, 0, np.exp(rho)), _columns(0, 1, -np.exp(-rho))
        a, b = (
            np.maximum(np.vecdot(u, each), 0) / np.vecdot(each, each) for u, each in ((-v, ray), (v, normal))
        )
        # Where x and y are negative the cone's nearest face is flat, and each entry is projected alone.
        is_corner = (x <= 0) & (y <= 0)
        diagonal = _columns(is_inside, is_inside | is_corner, is_inside | (is_corner & (t < 0)))
        is_edge = ~(is_zero | is_inside | is_corner)

        def jacobian() -> Jacobian:
            vectors = np.stack([normal, np.cross(ray, normal)], axis=1)
            vectors /= np.abs(vectors).max(axis=2, keepdims=True)
            vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
            # A move across both is shared between the two parts, by how fast each turns with ρ.
            ours, theirs = np.abs(np.vecdot([normal_turn, ray_turn], vectors[:, 1])) * [b, a]
            share = ours / (ours + theirs + np.finfo(float).tiny)
            return Jacobian(diagonal, vectors, _columns(is_edge, is_edge * share))

        return np.where(is_edge[:, None], b[:, None] * normal, diagonal * v), jacobian


def _columns(*parts: Any) -> Array:
    return np.column_stack(np.broadcast_arrays(*parts)).astype(float)


# A term's `kind` is its place here. The first is a box, which `Terms` computes itself.
KINDS = (Atom, Softplus, Exponential, Power, LogSumExp, SecondOrderCone, SemidefiniteCone, ExponentialCone)
