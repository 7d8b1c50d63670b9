"""The gradient of a Lagrangian in the parameters, by the chain rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._programs.cvxpy_internals import DivExpression, HuberAtom
from svmqp._programs.expressions import flat, shaped, value_of
from svmqp._programs.identity import Key, key_of


class Gradient:
    """Of a sum of weighted expressions, in the parameters, with each variable fixed at its value by id.

    A convex atom of variables has terms of its own, whose multipliers carry its derivative past any kink.
    So only its constant arguments are followed. NaN marks a parameter in which there is no derivative.
    """

    def __init__(self, values: Mapping[int, Any]) -> None:
        self.values = values
        self.by_key: dict[Key, Any] = defaultdict(float)

    def add(
        self, tree: Any, weights: Array, epigraphs: Mapping[Any, Any], *, only_constants: bool = False
    ) -> None:
        """`epigraphs` has what stands in for an atom."""
        if not (tree.parameters() and weights.any()):
            return
        if isinstance(tree, cp.Parameter):
            self.by_key[key_of(tree)] += shaped(weights, tree.shape)
        elif tree in epigraphs and not isinstance(tree, cp.QuadForm):  # whose epigraph holds P as numbers
            return self.add(epigraphs[tree], weights, epigraphs)
        elif isinstance(tree, HuberAtom):
            excess = np.abs(self._value(tree.args[0])) - tree.M.value
            self.add(tree.M, 2 * weights[None] @ excess.clip(0), epigraphs)
        elif isinstance(tree, cp.Power):
            self.add(tree.p, np.full(1, np.nan), epigraphs)
        for k, argument in enumerate(tree.args):
            if argument.parameters() and (
                argument.is_constant() or (tree.is_atom_affine() and not only_constants)
            ):
                self.add(argument, self._pulled_back(tree, k, weights), epigraphs)

    def _pulled_back(self, atom: Any, k: int, weights: Array) -> Array:
        """weightsᵀ times the Jacobian in argument k. CVXPY lacks the first three, or gets them wrong."""
        at = self._value(atom.args[k])
        match atom:
            case cp.QuadForm() if k == 1:
                return weights * np.kron(x := self._value(atom.args[0]), x)
            case DivExpression() | cp.quad_over_lin() if k == 1:
                return -(weights * self._value(atom)).reshape(at.size, -1).sum(axis=1) / at
            case cp.Power() if atom.p.value == 1:
                return weights
        arguments = [cp.Constant(value_of(each, self.values)) for each in atom.args]
        arguments[k] = x = cp.Variable(arguments[k].shape)
        x.save_value(shaped(at, x.shape))
        try:
            return np.reshape(atom.copy(arguments).grad[x], (x.size, -1)) @ weights
        except (NotImplementedError, TypeError, ValueError):  # CVXPY has no gradient here, as of √0
            return np.full(at.size, np.nan)

    def _value(self, tree: Any) -> Array:
        return flat(value_of(tree, self.values))
