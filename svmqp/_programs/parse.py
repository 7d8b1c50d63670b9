"""From CVXPY expressions to terms over one vector of unknowns. What no term can express is set aside."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from svmqp._form.fold import System
from svmqp._form.form import Part
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._programs.cvxpy_internals import linear_programs
from svmqp._programs.expressions import flat, vector
from svmqp._programs.placeholders import NormOf, WeightsOf
from svmqp.errors import InputError

_Power: Any = next(kind for kind in type(cp.square(1)).__mro__ if kind.__name__.lower() == "power")
_Hstack: Any = type(cp.hstack([0, 1]))
_HUBER = type(cp.huber(cp.Variable()))  # `cp.huber` itself is a class in some releases only
_ODD_ATTRIBUTES = ("complex", "imag", "hermitian", "diag", "sparsity")


@dataclass(frozen=True, eq=False)
class Residuals:
    """Terms of one affine expression, which is their residual. `owner` is the constraint that they serve."""

    name: str
    expression: Any
    terms: Callable[[Array], Terms]
    owner: str | None = None


@dataclass(eq=False)
class Parser:
    """`taken` holds the names that variables and blocks may not get."""

    taken: set[str]
    variables: dict[int, Any] = field(default_factory=dict)  # the user's, the placeholders and our helpers
    helpers: set[int] = field(default_factory=set)
    rows: list[Residuals] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    squared_norms: dict[int, float] = field(default_factory=dict)  # the weight of each, by its NormOf
    cone_costs: list[tuple[Array, Any]] = field(default_factory=list)  # weights and their atom
    cones: list[tuple[str | None, Any]] = field(default_factory=list)  # constraints and their owner
    implied: list[tuple[None, Any]] = field(default_factory=list)  # by the attributes of variables
    _cost: tuple[dict[int, Matrix], Array] = field(default_factory=lambda: ({}, np.zeros(1)))
    _copies: dict[int, Any] = field(default_factory=dict)
    _seen: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    _owner: str | None = None

    def name(self, wanted: str) -> str:
        """A name like this one that nothing else has."""
        name, number = wanted, 1
        while name in self.taken:
            name = f"{wanted}_{(number := number + 1)}"
        self.taken.add(name)
        return name

    def minimise(self, objective: Any) -> None:
        atoms: list[tuple[Any, Any]] = []

        def split(expression: Any) -> Any:
            if _is_piecewise_linear(expression):
                return self._linear(expression)
            if expression.is_atom_affine():
                return _applied(expression, [split(argument) for argument in expression.args])
            atoms.append((stand_in := _at_zero(expression.shape), expression))
            return stand_in

        self._owner = None
        jacobians, constant = _affine(split(objective))
        for stand_in, atom in atoms:
            weights = flat(jacobians.pop(stand_in.id, np.zeros(atom.size)))
            if weights.any() and not self._add_smooth(atom, weights):
                self.cone_costs.append((weights, atom))
                self._register(atom)
            for variable in atom.variables():  # even at no cost, each must get a value
                if not isinstance(variable, WeightsOf):
                    self._copy(variable)
        self._cost = jacobians, constant

    def require(self, name: str, constraint: Any, *, in_list: bool) -> None:
        self._owner = name
        sides = _sides(constraint)
        if sides is None or not all(_is_piecewise_linear(side) for side, _ in sides):
            self._register(constraint)
            self.parts.append(Part(name, constraint.shape if sides else (1,), in_list, cone=len(self.cones)))
            self.cones.append((name, constraint))
            return
        names = tuple(self.name(name) for _ in sides)
        for block, (side, terms) in zip(names, sides, strict=True):
            self.rows.append(Residuals(block, self._linear(side), terms, name))
        self.parts.append(Part(name, constraint.shape, in_list, names))

    def system(self, order: list[Any]) -> tuple[System, list[slice]]:
        """The terms over these variables, one after the other, and where each block of rows is."""
        ends = np.cumsum([0, *(variable.size for variable in order)])
        starts = {
            self._copies[v.id].id: start
            for v, start in zip(order, ends, strict=False)
            if v.id in self._copies
        }

        def spread(jacobians: dict[int, Matrix], count: int) -> Matrix:
            parts = [(part.tocoo(), starts[key]) for key, part in jacobians.items() if key in starts]
            if not parts:
                return sp.csr_array((count, ends[-1]))
            entries = zip(*((part.data, part.row, part.col + start) for part, start in parts), strict=True)
            values, rows, columns = map(np.concatenate, entries)
            return sp.csr_array((values, (rows, columns)), shape=(count, ends[-1]))

        matrices, terms = [sp.csr_array((0, ends[-1]))], []
        for rows in self.rows:
            jacobians, constants = _affine(rows.expression)
            matrices.append(-spread(jacobians, len(constants)))
            terms.append(rows.terms(constants))
        matrix, costs = sp.vstack(matrices, format="csr"), spread(self._cost[0], 1).toarray()[0]
        matrix.eliminate_zeros()
        stops = np.cumsum([0, *map(len, terms)]).tolist()
        system = System(matrix, Terms.stack(terms), costs, float(self._cost[1][0]))
        return system, [slice(*pair) for pair in itertools.pairwise(stops)]

    def _register(self, tree: Any) -> None:
        for variable in tree.variables():
            self._copy(variable)

    def _copy(self, variable: Any) -> Any:
        """A plain variable in its place, with its attributes as constraints."""
        if variable.id not in self._copies:
            self.variables[variable.id], self._copies[variable.id] = variable, _at_zero(variable.shape)
            if odd := [name for name in _ODD_ATTRIBUTES if variable.attributes.get(name)]:
                raise InputError(
                    f"The variable {variable.name()!r} has the attribute {odd[0]}. Use a plain real variable."
                )
            implied = list(variable.domain)
            if variable.ndim == 2 and variable.size > 1 and variable.is_symmetric():
                implied.append(cp.upper_tri(variable) == cp.upper_tri(variable.T))
            for constraint in implied:
                self.implied.append((None, constraint))
                self._imply(constraint, f"{variable.name()}_bound", None)
        return self._copies[variable.id]

    def _imply(self, constraint: Any, name: str, owner: str | None) -> None:
        """Add a constraint that has no name of the user's."""
        sides = _sides(constraint)
        if sides is None:
            self.cones.append((owner, constraint))
        for side, terms in sides or ():
            expression = self._linear(side)
            self.rows.append(Residuals(self.name(name), expression, terms, owner))

    def _linear(self, expression: Any) -> Any:
        """An affine expression in our own variables, with a helper for each piecewise linear atom."""
        if isinstance(expression, cp.Variable):
            return self._copy(expression)
        if expression.is_constant():
            return expression
        if id(expression) not in self._seen:
            self._seen[id(expression)] = expression, self._rebuilt(expression)
        return self._seen[id(expression)][1]

    def _rebuilt(self, expression: Any) -> Any:
        if expression.is_atom_affine():
            return _applied(expression, [self._linear(argument) for argument in expression.args])
        known = {variable.id for variable in expression.variables()}
        value, constraints = _epigraph(expression)
        for tree in (value, *constraints):
            self.helpers |= {variable.id for variable in tree.variables()} - known
        for constraint in constraints:
            self._imply(constraint, "bound" if self._owner is None else f"{self._owner}_bound", self._owner)
        return self._linear(value)

    def _add_smooth(self, atom: Any, weights: Array) -> bool:
        """Add Σ weights·atom as terms, if it is a square, Huber's function or the logistic one."""
        argument = atom.args[0]
        if isinstance(atom, _Power) and atom.p.value == 2:
            return self._add_squares(argument, weights)
        if isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant():
            return self._add_squares(argument, _along(atom, weights) / float(np.sum(atom.args[1].value)))
        if isinstance(atom, cp.QuadForm) and atom.args[1].is_constant():
            matrix = weights[0] * atom.args[1].value
            if (diagonal := matrix.diagonal()).sum() == abs(matrix).sum():
                return self._add_squares(argument, diagonal)
            root = pivoted_cholesky(dense(matrix + matrix.T) / 2).columns
            return self._add_squares(root.T @ vector(argument), np.ones(root.shape[1]))
        if isinstance(atom, _HUBER) and _is_piecewise_linear(argument):
            limit = 2 * weights * float(atom.M.value)
            self._add("huber", argument, lambda target: Terms.of(target, -limit, limit, _kappa(weights)))
        elif isinstance(atom, cp.logistic) and _is_piecewise_linear(argument):
            self._add("logistic", argument, lambda target: Terms.of(target, 0.0, weights, logistic=True))
        else:
            return False
        return True

    def _add_squares(self, argument: Any, weights: Array) -> bool:
        if isinstance(argument, cp.abs):
            argument = argument.args[0]
        whole = argument.args[0] if isinstance(argument, cp.reshape) else argument
        if isinstance(whole, WeightsOf) and np.ptp(weights) == 0:
            argument = whole.function._norm
        if norms := _norms_in(argument):
            for norm, weight in zip(norms, weights[: len(norms)].tolist(), strict=True):
                self.squared_norms[norm.id] = self.squared_norms.get(norm.id, 0.0) + weight
            return True
        if isinstance(argument, cp.Pnorm) and argument.p == 2:
            return self._add_squares(argument.args[0], _along(argument, weights))
        if _is_piecewise_linear(argument):
            limit = np.where(weights > 0, np.inf, 0.0)
            self._add("square", argument, lambda target: Terms.of(target, -limit, limit, _kappa(weights)))
            return True
        if (factor := _factor_of(argument)) is not None:
            return self._add_squares(factor[1], weights * factor[0] ** 2)
        return False

    def _add(self, name: str, argument: Any, terms: Callable[[Array], Terms]) -> None:
        expression = self._linear(argument)
        self.rows.append(Residuals(self.name(name), expression, terms))


def _at_zero(shape: tuple[int, ...]) -> Any:
    variable = cp.Variable(shape)
    variable.save_value(np.zeros(shape))
    return variable


def _applied(atom: Any, arguments: list[Any]) -> Any:
    """The same affine atom of other arguments. A first power is dropped, as CVXPY gets its gradient wrong."""
    return arguments[0] if isinstance(atom, _Power) else atom.copy(arguments)


def _norms_in(expression: Any) -> list[Any]:
    """The norms, if the expression is one or a vector of nothing else."""
    if isinstance(expression, NormOf):
        return [expression]
    is_stack = isinstance(expression, _Hstack) and expression.ndim == 1
    if not (is_stack or (isinstance(expression, cp.abs | cp.reshape) and expression.size == 1)):
        return []
    parts = [_norms_in(part) for part in expression.args]
    return list(itertools.chain(*parts)) if all(parts) else []


def _affine(expression: Any) -> tuple[dict[int, Matrix], Array]:
    """The Jacobian for each variable, and the value at 0."""
    jacobians = {}
    for variable, gradient in expression.grad.items():
        shape = variable.size, expression.size
        jacobians[variable.id] = sp.csr_array(
            gradient if sp.issparse(gradient) else np.reshape(gradient, shape)
        ).T
    return jacobians, flat(np.broadcast_to(dense(expression.value), expression.shape))


def _is_piecewise_linear(expression: Any) -> bool:
    if isinstance(expression, NormOf):
        return False
    if not expression.args or expression.is_constant():
        return True
    is_common = expression.is_atom_affine() or isinstance(
        expression, cp.abs | cp.maximum | cp.minimum | cp.norm1
    )
    is_known = is_common or type(expression) in linear_programs()
    return is_known and all(map(_is_piecewise_linear, expression.args))


def _epigraph(atom: Any) -> tuple[Any, list[Any]]:
    """A helper that bounds the atom, from the side from which a convex program presses on it."""
    if isinstance(atom, cp.norm1):
        return cp.sum(cp.abs(atom.args[0]), axis=atom.axis, keepdims=atom.keepdims), []
    if not isinstance(atom, cp.abs | cp.maximum | cp.minimum):
        return linear_programs()[type(atom)](atom, list(atom.args))
    helper = cp.Variable(atom.shape, name="s")
    if isinstance(atom, cp.minimum):
        return helper, [helper <= argument for argument in atom.args]
    bounds = [atom.args[0], -atom.args[0]] if isinstance(atom, cp.abs) else atom.args
    return helper, [bound <= helper for bound in bounds]


def _sides(constraint: Any) -> list[tuple[Any, Callable[[Array], Terms]]] | None:
    """Expressions that must be at most 0, or be 0, with their terms. `|a| <= b` is two, with no helper."""
    if isinstance(constraint, Equality | cp.Zero):
        return [(constraint.expr, lambda target: Terms.of(target, -np.inf, np.inf))]
    if isinstance(constraint, cp.NonNeg):
        return [(-constraint.expr, Terms.at_least)]
    if not isinstance(constraint, Inequality):
        return None
    left, right = constraint.args
    if (inside := _inside_abs(left)) is not None and right.is_affine():
        return [(inside - right, Terms.at_least), (-inside - right, Terms.at_least)]
    return [(constraint.expr, Terms.at_least)]


def _inside_abs(expression: Any) -> Any:
    """The affine a, if the expression is |a| with any constant factors taken inside. Otherwise None."""
    if isinstance(expression, cp.abs):
        inside = expression.args[0]
        return inside if inside.is_affine() and not isinstance(inside, NormOf) else None
    if _is_product(expression):
        arguments = [part if part.is_constant() else _inside_abs(part) for part in expression.args]
        if all(part is not None for part in arguments):
            return expression.copy(arguments)
    return None


def _factor_of(expression: Any) -> tuple[float, Any] | None:
    """c and e, if the expression is the number c times the single value e."""
    if not (_is_product(expression) and expression.size == 1):
        return None
    inner = next(part for part in expression.args if not part.is_constant())
    ones = [np.ones(part.shape) if part is inner else part.value for part in expression.args]
    return float(np.sum(expression.numeric(ones))), inner


def _is_product(expression: Any) -> bool:
    return isinstance(expression, cp.multiply | type(cp.Constant(1) / 2)) and not expression.is_constant()


def _along(atom: Any, weights: Array) -> Array:
    """The weights of an atom that sums along an axis, for each entry of its argument."""
    shape, axis = atom.args[0].shape, getattr(atom, "axis", None)
    if axis is None:
        return np.full(atom.args[0].size, weights[0])
    summed = np.zeros(shape).sum(axis=axis, keepdims=True).shape
    return flat(np.broadcast_to(weights.reshape(summed, order="F"), shape))


def _kappa(weights: Array) -> Array:
    """weight·r² is the largest βr − κβ²/2."""
    return np.divide(0.5, weights, out=np.zeros(len(weights)), where=weights > 0)
