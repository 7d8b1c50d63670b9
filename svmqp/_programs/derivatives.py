"""The Jacobians of one atom, and by the chain rule, the gradient of a Lagrangian in the parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._programs.cvxpy_internals import DivExpression, HuberAtom, NegExpression, Promote
from svmqp._programs.expressions import flat, shaped, value_of
from svmqp._programs.identity import Key, key_of

# Each entry of these is a multiple of one entry of an argument, plus what the other arguments give.
_ONE_ENTRY_EACH = (cp.AddExpression, NegExpression, cp.multiply, DivExpression, Promote)


def linearised(atom: Any, arguments: list[Any], at: dict[int, Array]) -> tuple[list[Matrix], Array]:
    """The atom's Jacobians in the arguments whose values are in `at`, and its value there."""
    if isinstance(atom, _ONE_ENTRY_EACH) or (isinstance(atom, cp.Sum) and atom.size == 1):
        values = [
            shaped(at[k], each.shape) if k in at else dense(each.value) for k, each in enumerate(arguments)
        ]
        return [_plain_jacobian(atom, values, k) for k in at], _entries(atom, values)
    stand_ins = {k: cp.Variable(arguments[k].shape) for k in at}
    for k, stand_in in stand_ins.items():
        stand_in.save_value(shaped(at[k], stand_in.shape))
    arguments = [stand_ins.get(k, each) for k, each in enumerate(arguments)]
    # CVXPY gets the gradient of a first power wrong.
    copy = arguments[0] if isinstance(atom, cp.Power) and atom.p.value == 1 else atom.copy(arguments)
    found = copy.grad
    jacobians = [
        sp.csr_array((found[x] if sp.issparse(found[x]) else np.reshape(found[x], (x.size, atom.size))).T)
        for x in stand_ins.values()
    ]
    return jacobians, flat(np.broadcast_to(dense(copy.value), atom.shape))


def _plain_jacobian(atom: Any, values: list[Any], k: int) -> Matrix:
    """Of the commonest atoms, for which CVXPY's general way takes most of the time of a small solve."""
    shape, size = np.shape(values[k]), np.size(values[k])
    if isinstance(atom, cp.Sum):
        return sp.csr_array(np.ones((1, size)))
    slopes = np.ones(atom.size)
    if not isinstance(atom, cp.AddExpression):
        slopes = _entries(atom, [*values[:k], np.ones(shape), *values[k + 1 :]])
    columns = flat(np.broadcast_to(shaped(np.arange(size), shape), atom.shape)).astype(int)
    return sp.csr_array((slopes, columns, np.arange(atom.size + 1)), (atom.size, size))


def _entries(atom: Any, values: list[Any]) -> Array:
    return flat(np.broadcast_to(atom.numeric(values), atom.shape))


@dataclass(eq=False)
class Gradient:
    """Of a sum of weighted expressions, in the parameters, with each variable fixed at its value by id.

    A convex atom of variables has terms of its own, whose multipliers carry its derivative past any kink.
    So only its constant arguments are followed. NaN marks a parameter in which there is no derivative.
    """

    values: Mapping[int, Any]
    by_key: dict[Key, Any] = field(default_factory=dict)

    def add(self, tree: Any, weights: Array, epigraphs: Mapping[int, Any]) -> None:
        """`epigraphs` has what stands in for an atom, by Python's id."""
        if not (tree.parameters() and weights.any()):
            return
        if isinstance(tree, cp.Parameter):
            self.by_key[key_of(tree)] = self.by_key.get(key_of(tree), 0.0) + shaped(weights, tree.shape)
        elif id(tree) in epigraphs and not isinstance(tree, cp.QuadForm):  # whose epigraph holds P as numbers
            self.add(epigraphs[id(tree)], weights, epigraphs)
        elif tree.args:
            is_followed = tree.is_constant() or tree.is_atom_affine()
            self.add_through(tree, weights, epigraphs, only_constants=not is_followed)

    def add_through(
        self, atom: Any, weights: Array, epigraphs: Mapping[int, Any], *, only_constants: bool
    ) -> None:
        if isinstance(atom, HuberAtom):
            excess = np.abs(self._value(atom.args[0])) - atom.M.value
            self.add(atom.M, 2 * weights[None] @ excess.clip(0), epigraphs)
        elif isinstance(atom, cp.Power):
            self.add(atom.p, np.full(1, np.nan), epigraphs)
        for k, argument in enumerate(atom.args):
            if argument.parameters() and (argument.is_constant() or not only_constants):
                self.add(argument, self._pulled_back(atom, k, weights), epigraphs)

    def _pulled_back(self, atom: Any, k: int, weights: Array) -> Array:
        """weightsᵀ times the Jacobian in argument k."""
        at = self._value(atom.args[k])
        if k == 1 and isinstance(atom, cp.QuadForm):
            return weights * np.kron(x := self._value(atom.args[0]), x)
        if k == 1 and isinstance(atom, DivExpression | cp.quad_over_lin):
            return -(weights * self._value(atom)).reshape(at.size, -1).sum(axis=1) / at
        arguments = [cp.Constant(value_of(each, self.values)) for each in atom.args]
        try:
            return weights @ linearised(atom, arguments, {k: at})[0][0]
        except (NotImplementedError, TypeError, ValueError):  # CVXPY has no gradient here, as of √0
            return np.full(at.size, np.nan)

    def _value(self, tree: Any) -> Array:
        return flat(value_of(tree, self.values))
