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
    match constraint:
        case cp.PSD(args=[matrix]):
            # Only the symmetric part counts. Stated so, a step that mends an equality keeps z symmetric.
            symmetric = (matrix + cp.swapaxes(matrix, -1, -2)) / 2
            size = matrix.shape[-1] ** 2
            return atoms.SemidefiniteCone(size), cp.reshape(
                symmetric, (matrix.size // size, size), order="C"
            ).T
        case cp.ExpCone(args=parts):
            return atoms.ExponentialCone(3), cp.vstack(list(map(vector, parts)))
        case cp.SOC(args=[head, body]):
            body = shaped(body.T if constraint.axis else body, (body.size // head.size, head.size))
            return atoms.SecondOrderCone(1 + body.shape[0]), cp.vstack([vector(head), body])
    return None


def in_simpler_cones(constraint: Any) -> list[Any]:
    """The same constraint through affine ones and the cones of `as_cone`."""
    if isinstance(constraint, cp.PowCone3D):  # |z| ≤ t ≤ xᵅy¹⁻ᵅ, and the second part in logarithms
        (x, y, z) = map(vector, constraint.args)
        alpha = np.ravel(constraint.alpha.value, order="F")
        t = cp.Variable(z.size)
        return [
            cp.abs(z) <= t,
            cp.multiply(alpha, cp.rel_entr(t, x)) + cp.multiply(1 - alpha, cp.rel_entr(t, y)) <= 0,
        ]
    first, rest = CONE_CONVERSIONS[type(constraint)](constraint, constraint.args)
    return [first, *rest]


def function_of(atom: Atom, x: Any) -> tuple[Any, list[Any]]:
    """f for each row of x, or None for a cone, with its constraints."""
    first = x[:, 0]
    match atom:
        case atoms.SecondOrderCone():
            return None, [cp.SOC(-first, x[:, 1:], axis=1)]
        case atoms.SemidefiniteCone():
            return None, [-_square(row) >> 0 for row in x]
        case atoms.ExponentialCone():
            return None, [cp.ExpCone(-first, -x[:, 1], -x[:, 2])]
        case atoms.LogSumExp():
            return cp.log_sum_exp(x, axis=1), []
        case atoms.Softplus():
            return cp.logistic(first), []
        case atoms.Power(order=0):
            return -cp.log(first), []
        case atoms.Power(order=p):
            return atom.factor / p * cp.power(cp.pos(first) if p > 1 else first, p), []
    return cp.exp(first), []


def conjugate_of(atom: Atom, z: Any) -> tuple[Any, list[Any]]:
    """f* for each row of z, or None for a cone, with its constraints beyond the box."""
    first = z[:, 0]
    match atom:
        case atoms.SecondOrderCone():
            return function_of(atom, -z)
        case atoms.SemidefiniteCone():
            return None, [*function_of(atom, -z)[1], *(square == square.T for square in map(_square, z))]
        case atoms.ExponentialCone():
            return None, [cp.ExpCone(first - z[:, 1], -first, z[:, 2])]
        case atoms.LogSumExp():
            return -cp.sum(cp.entr(z), axis=1), [cp.sum(z, axis=1) == 1]
        case atoms.Power(order=0):
            return -1 - cp.log(-first), []
        case atoms.Power(order=p):
            return atom.factor * (1 - 1 / p) * cp.power(first / atom.factor, p / (p - 1)), []
    return -cp.entr(first) - (cp.entr(1 - first) if isinstance(atom, atoms.Softplus) else first), []


def by_term(values: Any, factors: Any) -> Any:
    """A vector times factors, which have a row for each term."""
    return cp.multiply(factors, cp.reshape(values, factors.shape, order="C"))


def _square(entries: Any) -> Any:
    return shaped(entries, (math.isqrt(entries.size),) * 2)
