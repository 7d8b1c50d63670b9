"""Atoms in CVXPY's words: from its cone constraints to terms, and from terms to its expressions."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._form import atoms
from svmqp._form.atoms import Atom
from svmqp._programs.cvxpy_internals import CONE_CONVERSIONS
from svmqp._programs.expressions import shaped, vector


def as_cone(constraint: Any) -> tuple[Atom, Any] | None:
    """The cone, and an expression with a column for each point that must lie in it."""
    parts = constraint.args
    if isinstance(constraint, cp.PSD):
        # Only the symmetric part counts. Stated so, a step that mends an equality keeps z symmetric.
        size, symmetric = parts[0].shape[-1] ** 2, (parts[0] + cp.swapaxes(parts[0], -1, -2)) / 2
        points = cp.reshape(symmetric, (symmetric.size // size, size), order="C").T
        return atoms.SemidefiniteCone(size), points
    if isinstance(constraint, cp.ExpCone):
        return atoms.ExponentialCone(3), cp.vstack(list(map(vector, parts)))
    if isinstance(constraint, cp.SOC):
        head, count = vector(parts[0]), parts[0].size
        body = shaped(parts[1].T if constraint.axis else parts[1], (parts[1].size // count, count))
        return atoms.SecondOrderCone(1 + body.shape[0]), cp.vstack([head, body])
    return None


def in_simpler_cones(constraint: Any) -> list[Any]:
    """The same constraint through affine ones and the cones of `as_cone`."""
    if isinstance(constraint, cp.PowCone3D):  # |z| ≤ t ≤ xᵅy¹⁻ᵅ, and the second part in logarithms
        (x, y, z), alpha = map(vector, constraint.args), np.ravel(constraint.alpha.value, order="F")
        t = cp.Variable(z.size)
        return [
            cp.abs(z) <= t,
            cp.multiply(alpha, cp.rel_entr(t, x)) + cp.multiply(1 - alpha, cp.rel_entr(t, y)) <= 0,
        ]
    first, rest = CONE_CONVERSIONS[type(constraint)](constraint, constraint.args)
    return [first, *rest]


def function_of(atom: Atom, x: Any) -> tuple[Any, list[Any]]:
    """f for each row of x, or None for a cone, with its constraints."""
    if isinstance(atom, atoms.SecondOrderCone):
        return None, [cp.SOC(-x[:, 0], x[:, 1:], axis=1)]
    if isinstance(atom, atoms.SemidefiniteCone):
        return None, [-_square(row) >> 0 for row in x]
    if isinstance(atom, atoms.ExponentialCone):
        return None, [cp.ExpCone(-x[:, 0], -x[:, 1], -x[:, 2])]
    if isinstance(atom, atoms.LogSumExp):
        return cp.log_sum_exp(x, axis=1), []
    if not isinstance(atom, atoms.Power):
        return (cp.logistic if isinstance(atom, atoms.Softplus) else cp.exp)(x[:, 0]), []
    if p := atom.order:
        return atom.factor / p * cp.power(cp.pos(x[:, 0]) if p > 1 else x[:, 0], p), []
    return -cp.log(x[:, 0]), []


def conjugate_of(atom: Atom, z: Any) -> tuple[Any, list[Any]]:
    """f* for each row of z, or None for a cone, with its constraints beyond the box."""
    if isinstance(atom, atoms.SecondOrderCone):
        return function_of(atom, -z)
    if isinstance(atom, atoms.SemidefiniteCone):
        return None, [*function_of(atom, -z)[1], *(_square(row) == _square(row).T for row in z)]
    if isinstance(atom, atoms.ExponentialCone):
        return None, [cp.ExpCone(z[:, 0] - z[:, 1], -z[:, 0], z[:, 2])]
    if isinstance(atom, atoms.LogSumExp):
        return -cp.sum(cp.entr(z), axis=1), [cp.sum(z, axis=1) == 1]
    z = z[:, 0]
    if not isinstance(atom, atoms.Power):
        return -cp.entr(z) - (cp.entr(1 - z) if isinstance(atom, atoms.Softplus) else z), []
    if p := atom.order:
        return atom.factor * (1 - 1 / p) * cp.power(z / atom.factor, p / (p - 1)), []
    return -1 - cp.log(-z), []


def by_term(values: Any, factors: Any) -> Any:
    """A vector times factors, which have a row for each term."""
    return cp.multiply(factors, cp.reshape(values, factors.shape, order="C"))


def _square(entries: Any) -> Any:
    return shaped(entries, (math.isqrt(entries.size),) * 2)
