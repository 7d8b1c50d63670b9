"""From CVXPY expressions to terms over one vector of unknowns."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from svmqp._form import atoms
from svmqp._form.atoms import Atom
from svmqp._form.fold import System
from svmqp._form.form import Part
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._programs.cones import as_cone, in_simpler_cones
from svmqp._programs.cvxpy_internals import CONE_PROGRAMS, LINEAR_PROGRAMS, DivExpression, Hstack, HuberAtom
from svmqp._programs.derivatives import linearised
from svmqp._programs.expressions import constant_value, flat, vector
from svmqp._programs.memory import check_weights_fit, largest_gram
from svmqp._programs.placeholders import NormOf, WeightsOf

# A Jacobian is written out up to this many entries, or this many times those of its factors.
_SMALL_JACOBIAN, _MOST_FILL = 250_000, 8


class Affine(NamedTuple):
    """matrix·x + constant, where x has the variables that the parser had met by then, in their order."""

    matrix: Matrix
    constant: Array


@dataclass(frozen=True, eq=False)
class Residuals:
    """Terms of one affine expression, which is their residual. `owner` is the constraint that they serve."""

    name: str
    shape: tuple[int, ...]
    affine: Affine
    terms: Callable[[Array], Terms]
    owner: str | None = None
    expression: Any = None  # that `affine` was read from


@dataclass(eq=False)
class Parser:
    """`taken` holds the names that variables and blocks may not get."""

    taken: set[str]
    variables: dict[int, Any] = field(default_factory=dict)  # the user's, the placeholders and our helpers
    helpers: set[int] = field(default_factory=set)
    rows: list[Residuals] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    squared_norms: dict[int, float] = field(default_factory=dict)  # the weight of each, by its NormOf
    norms: dict[int, Any] = field(default_factory=dict)  # the helper that bounds each from above, likewise
    implied: list[tuple[None, Any]] = field(default_factory=list)  # by attributes and domains
    epigraphs: dict[int, Any] = field(default_factory=dict)  # what stands in for an atom, by Python's id
    smooth: set[int] = field(default_factory=set)  # the atoms of the objective that are terms, likewise
    scaled_squares: list[tuple[Any, Array]] = field(default_factory=list)  # each c·e of a weight·(c·e)²
    _costs: list[Affine] = field(default_factory=list)
    _starts: dict[int, int] = field(default_factory=dict)  # of each variable in x
    _width: int = 0
    _seen: dict[int, tuple[Any, Affine]] = field(default_factory=dict)
    _owner: str | None = None

    def name(self, wanted: str) -> str:
        """A name like this one that nothing else has."""
        name, number = wanted, 1
        while name in self.taken:
            name = f"{wanted}_{(number := number + 1)}"
        self.taken.add(name)
        return name

    def minimise(self, objective: Any) -> None:
        self._owner, curved = None, []

        def pay(expression: Any, weights: Array) -> None:
            matrix, constant = self._linear(expression)
            self._costs.append(Affine(sp.csr_array(weights[None]) @ matrix, weights[None] @ constant))

        def charge(expression: Any, weights: Array) -> None:
            if _is_piecewise_linear(expression):
                pay(expression, weights)
            elif _has_jacobian(expression):
                zeros = [np.zeros(each.size) for each in expression.args if not each.is_constant()]
                jacobians, constant = self._derivative(expression, zeros)
                self._costs.append(Affine(sp.csr_array((1, 0)), weights[None] @ constant))
                for argument, jacobian in jacobians:
                    charge(argument, weights @ jacobian)
            else:
                curved.append((weights, expression))

        charge(objective, np.ones(1))
        for weights, atom in curved:
            if not weights.any():
                self._keep_domain(atom)
            elif self._add_smooth(atom, weights):
                self.smooth.add(id(atom))
            else:
                pay(atom, weights)
            # Even at no cost, each must get a value.
            self._register(*(each for each in atom.variables() if not isinstance(each, WeightsOf)))

    def require(self, name: str, constraint: Any, *, in_list: bool) -> None:
        self._owner = name
        blocks = self._state(constraint, name, name)
        shape = next(rows.shape for rows in reversed(self.rows) if rows.name == blocks[0])
        self.parts.append(Part(name, shape, in_list, blocks))

    def add_terms(self, name: str, shape: tuple[int, ...], terms: Terms, matrix: Matrix, x: Any) -> None:
        """Terms that are ready made, and read matrix @ x."""
        residuals = Affine(-matrix @ self._linear(x).matrix, terms.target)
        self.rows.append(Residuals(name, shape, residuals, lambda _: terms))

    def system(self, order: list[Any]) -> tuple[System, list[slice]]:
        """The terms over these variables, one after the other, and where each block of rows is."""
        # A variable that no expression reads takes its columns from beyond x, where all entries are 0.
        columns = np.concatenate(
            [
                np.zeros(0, int),
                *(self._starts.get(each.id, self._width) + np.arange(each.size) for each in order),
            ]
        )
        width = self._width + len(columns)
        matrix = -_stacked([rows.affine.matrix for rows in self.rows], width)[:, columns]
        matrix.eliminate_zeros()
        costs = _stacked([cost.matrix for cost in self._costs], width).sum(axis=0)[columns]
        terms = [rows.terms(rows.affine.constant) for rows in self.rows]
        stops = np.cumsum([0, *map(len, terms)]).tolist()
        constant = float(sum(cost.constant[0] for cost in self._costs))
        return System(matrix, Terms.stack(terms), costs, constant), list(map(slice, stops, stops[1:]))

    def _register(self, *variables: Any) -> None:
        """Give each new variable its place in x, and state its attributes as constraints."""
        for variable in variables:
            if variable.id in self.variables:
                continue
            if isinstance(variable, WeightsOf):
                check_weights_fit(variable.function, variable.function._first.rows)
            self.variables[variable.id], self._starts[variable.id] = variable, self._width
            self._width += variable.size
            implied = list(variable.domain)
            if variable.ndim > 1 and variable.shape[-1] > 1 and variable.is_symmetric():
                rows, columns = np.triu_indices(variable.shape[-1], 1)
                implied.append(variable[..., rows, columns] == variable[..., columns, rows])
            self._imply(implied, f"{variable.name()}_bound")

    def _keep_domain(self, expression: Any) -> None:
        """An expression whose value does not count still confines its variables, as 0 · log(v) does."""
        # CVXPY takes a convex argument of such an atom only where its sign already puts it in the domain.
        self._imply([each for each in expression.domain if each.variables() and each.is_dcp()], "domain")

    def _imply(self, constraints: list[Any], name: str) -> None:
        for constraint in constraints:
            self.implied.append((None, constraint))
            self._state(constraint, name, None)

    def _state(self, constraint: Any, name: str, owner: str | None) -> tuple[str, ...]:
        """Add a constraint, and return the names of the blocks that hold its multipliers."""
        if sides := _sides(constraint):
            return tuple(self._add(name, side, terms, owner) for side, terms in sides)
        if cone := as_cone(constraint):
            atom, points = cone
            shape = (
                constraint.shape
                if isinstance(constraint, cp.PSD) and constraint.ndim == 2
                else (atom.width, -1)
            )
            points = cp.reshape(
                points, shape if points.size > atom.width or min(shape) > 0 else atom.width, order="F"
            )
            return (self._add(name, -points, partial(Terms.of_atom, atom), owner),)
        first, *rest = in_simpler_cones(constraint)
        self._define(rest, constraint, owner)
        return self._state(first, name, owner)

    def _define(self, constraints: list[Any], tree: Any, owner: str | None) -> None:
        """Add the constraints on the helpers that stand in for an atom or a cone."""
        known = {variable.id for variable in tree.variables()}
        for constraint in constraints:
            self.helpers |= {variable.id for variable in constraint.variables()} - known
            self._state(constraint, "bound" if owner is None else f"{owner}_bound", owner)

    def _linear(self, expression: Any) -> Affine:
        """The expression over x, with a helper for each atom that is not affine."""
        if id(expression) not in self._seen:
            self._seen[id(expression)] = expression, self._rebuilt(expression)
        return self._seen[id(expression)][1]

    def _rebuilt(self, expression: Any) -> Affine:
        size = expression.size
        if expression.is_constant():
            return Affine(sp.csr_array((size, 0)), flat(self._constant(expression).value))
        if isinstance(expression, cp.abs) and isinstance(expression.args[0], NormOf):
            expression = expression.args[0]
        if isinstance(expression, NormOf):
            expression = self.norms.setdefault(
                expression.id, cp.Variable(name=expression.name().replace(".", "_"))
            )
        if isinstance(expression, cp.Variable):
            self._register(expression)
            start = self._starts[expression.id]
            return Affine(sp.eye_array(size, start + size, k=start, format="csr"), np.zeros(size))
        if _has_jacobian(expression):
            inner = [self._linear(each) for each in expression.args if not each.is_constant()]
            jacobians, constant = self._derivative(expression, [each.constant for each in inner])
            outer = sp.hstack([jacobian for _, jacobian in jacobians], format="csr")
            return Affine(
                self._product(outer, _stacked([each.matrix for each in inner], self._width)), constant
            )
        value, constraints = _epigraph(expression, self._stand_in)
        self.epigraphs[id(expression)] = value
        self._define(constraints, expression, self._owner)
        return self._linear(value)

    def _stand_in(self, expression: Any) -> Any:
        """The expression with its atoms replaced by their helpers, as CVXPY's cones take only affine ones."""
        if expression.is_affine():
            return expression
        self._linear(expression)
        if id(expression) in self.epigraphs:
            return self._stand_in(self.epigraphs[id(expression)])
        return expression.copy(list(map(self._stand_in, expression.args)))

    def _constant(self, expression: Any) -> Any:
        """CVXPY takes a zeroth power or an empty selection for a constant, though it holds variables."""
        if not expression.variables():
            return expression
        self._register(*expression.variables())
        self._keep_domain(expression)
        return cp.Constant(constant_value(expression))

    def _derivative(self, atom: Any, values: list[Array]) -> tuple[list[tuple[Any, Matrix]], Array]:
        """An affine atom's Jacobian for each argument that varies, and its value where they have these."""
        arguments = [self._constant(each) if each.is_constant() else each for each in atom.args]
        varying = [k for k, each in enumerate(atom.args) if not each.is_constant()]
        jacobians, value = linearised(atom, arguments, dict(zip(varying, values, strict=True)))
        return [(atom.args[k], jacobian) for k, jacobian in zip(varying, jacobians, strict=True)], value

    def _product(self, outer: Matrix, inner: Matrix) -> Matrix:
        """outer @ inner. If that fills in, as m − mean(m) does, each long row of `inner` gets a helper."""
        readers, lengths = np.bincount(outer.indices, minlength=inner.shape[0]), np.diff(inner.indptr)
        entries = min(readers @ lengths, outer.shape[0] * np.count_nonzero(np.bincount(inner.indices)))
        if entries <= max(_SMALL_JACOBIAN, _MOST_FILL * (outer.nnz + inner.nnz)):
            return outer @ inner
        is_cut = readers * lengths > _MOST_FILL * (readers + lengths)
        helper = cp.Variable(int(is_cut.sum()), name="shared")
        self.helpers.add(helper.id)
        own, zero = self._linear(helper)
        definition = Affine(_stacked([inner[is_cut]], self._width) - own, zero)
        self.rows.append(Residuals(self.name("definition"), helper.shape, definition, _equal))
        return _stacked([outer[:, ~is_cut] @ inner[~is_cut]], self._width) + outer[:, is_cut] @ own

    def _add_smooth(self, atom: Any, weights: Array) -> bool:
        """Add Σ weights·atom as terms, if it is a square, Huber's function or a smooth atom."""
        argument = atom.args[0]
        if isinstance(atom, cp.Power) and atom.p.value == 2:
            return self._add_squares(argument, weights)
        if isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant():
            return self._add_squares(argument, _along(atom, weights) / float(np.sum(atom.args[1].value)))
        if isinstance(atom, cp.QuadForm) and atom.args[1].is_constant():
            matrix = weights[0] * atom.args[1].value
            if (diagonal := matrix.diagonal()).sum() == abs(matrix).sum():
                return self._add_squares(argument, diagonal)
            if sp.issparse(matrix) and argument.size > largest_gram():  # its factor would be dense
                return False
            root = pivoted_cholesky(dense(matrix + matrix.T) / 2).columns
            return self._add_squares(root.T @ vector(argument), np.ones(root.shape[1]))
        if isinstance(atom, HuberAtom):
            limit = 2 * weights * float(atom.M.value)
            self._add("huber", argument, lambda target: Terms.of(target, -limit, limit, _kappa(weights)))
            return True
        if smooth := _smooth(atom):
            name, kind, argument = smooth
            if not weights.all():
                self._keep_domain(atom)
            self._add(
                name, argument, partial(Terms.of_atom, kind, outer=np.repeat(np.abs(weights), kind.width))
            )
        return smooth is not None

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
        if not _is_piecewise_linear(argument) and (factor := _factor_of(argument)) is not None:
            self.scaled_squares.append((argument, weights))
            return self._add_squares(factor[1], weights * factor[0] ** 2)
        limit = np.where(weights > 0, np.inf, 0.0)
        self._add("square", argument, lambda target: Terms.of(target, -limit, limit, _kappa(weights)))
        return True

    def _add(
        self, name: str, argument: Any, terms: Callable[[Array], Terms], owner: str | None = None
    ) -> str:
        affine, name = self._linear(argument), self.name(name)
        self.rows.append(Residuals(name, argument.shape, affine, terms, owner, argument))
        return name


def _stacked(matrices: list[Matrix], width: int) -> Matrix:
    """One above the other, each filled up with columns of zeros."""
    parts = [
        sp.csr_array((each.data, each.indices, each.indptr), (each.shape[0], width)) for each in matrices
    ]
    return sp.vstack(parts, format="csr") if parts else sp.csr_array((0, width))


def _has_jacobian(atom: Any) -> bool:
    """Whether it is affine, but for a long running sum. That has a dense Jacobian, and a short recurrence."""
    if isinstance(atom, cp.cumsum):
        return atom.size * (atom.size if atom.axis is None else atom.shape[atom.axis]) <= 2 * _SMALL_JACOBIAN
    return atom.is_atom_affine()


def _equal(target: Array) -> Terms:
    return Terms.of(target, -np.inf, np.inf)


def _norms_in(expression: Any) -> list[Any]:
    """The norms, if the expression is one or a vector of nothing else."""
    if isinstance(expression, NormOf):
        return [expression]
    is_stack = isinstance(expression, Hstack) and expression.ndim == 1
    if not (is_stack or (isinstance(expression, cp.abs | cp.reshape) and expression.size == 1)):
        return []
    parts = [_norms_in(part) for part in expression.args]
    return list(itertools.chain(*parts)) if all(parts) else []


def _is_piecewise_linear(expression: Any) -> bool:
    if isinstance(expression, NormOf):
        return False
    if not expression.args or expression.is_constant():
        return True
    is_known = expression.is_atom_affine() or type(expression) in LINEAR_PROGRAMS
    return is_known and all(map(_is_piecewise_linear, expression.args))


def _smooth(atom: Any) -> tuple[str, Atom, Any] | None:
    """The name and entry of an atom that is in the table, and its argument with a column for each term."""
    argument = atom.args[0]
    if isinstance(atom, cp.log_sum_exp):
        axes = np.atleast_1d(np.arange(argument.ndim) if atom.axis is None else atom.axis)
        argument = cp.moveaxis(argument, axes.tolist(), list(range(len(axes))))
        return "softmax", atoms.LogSumExp(argument.size // atom.size), argument
    if isinstance(atom, cp.Power):
        if (p := float(atom.p.value)) > 1 and p % 2 == 0 and not argument.is_nonneg():
            argument = cp.abs(argument)
        if p > 1 and not argument.is_nonneg():
            return None
        if p > 1 and isinstance(argument, cp.maximum) and len(argument.args) == 2:  # the atom has its own pos
            inside, floor = argument.args
            argument = inside if floor.is_zero() and inside.shape == argument.shape else argument
        return "power", atoms.Power(p), argument
    table = {cp.logistic: atoms.Softplus(), cp.exp: atoms.Exponential(), cp.log: atoms.Power(0)}
    return (type(atom).__name__, table[type(atom)], argument) if type(atom) in table else None


def _epigraph(atom: Any, stand_in: Callable[[Any], Any]) -> tuple[Any, list[Any]]:
    """A helper that bounds the atom, from the side from which a convex program presses on it."""
    if isinstance(atom, cp.norm1):
        return cp.sum(cp.abs(atom.args[0]), axis=atom.axis, keepdims=atom.keepdims), []
    if not isinstance(atom, cp.abs | cp.maximum | cp.minimum):
        return (CONE_PROGRAMS | LINEAR_PROGRAMS)[type(atom)](atom, list(map(stand_in, atom.args)))
    helper = cp.Variable(atom.shape, name="s")
    if isinstance(atom, cp.minimum):
        return helper, [helper <= argument for argument in atom.args]
    bounds = [atom.args[0], -atom.args[0]] if isinstance(atom, cp.abs) else atom.args
    return helper, [bound <= helper for bound in bounds]


def _sides(constraint: Any) -> list[tuple[Any, Callable[[Array], Terms]]] | None:
    """Expressions that must be at most 0, or be 0, with their terms. `|a| <= b` is two, with no helper."""
    if isinstance(constraint, Equality | cp.Zero):
        return [(constraint.expr, _equal)]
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
    return isinstance(expression, cp.multiply | DivExpression) and not expression.is_constant()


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
