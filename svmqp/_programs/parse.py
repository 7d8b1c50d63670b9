"""From CVXPY expressions to terms over one vector of unknowns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from svmqp._form import atoms
from svmqp._form.atoms import Atom
from svmqp._form.fold import System
from svmqp._form.form import Block, Part
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, dense, inverse, runs
from svmqp._linalg.factor import pivoted_cholesky
from svmqp._programs.cones import as_cone, in_simpler_cones
from svmqp._programs.cvxpy_internals import (
    CONE_PROGRAMS,
    LINEAR_PROGRAMS,
    AffAtom,
    Concatenate,
    DivExpression,
    Hstack,
    HuberAtom,
    Vstack,
    coefficients,
    graph_of,
)
from svmqp._programs.expressions import constant_value, copied, flat, jacobian_size, parts_of, shaped, vector
from svmqp._programs.memory import check_weights_fit, largest_gram
from svmqp._programs.placeholders import NormOf, WeightsOf

# A Jacobian is written out up to this many entries, or this many times those of its factors.
_SMALL_JACOBIAN = 250_000
_MOST_FILL = 8
_READ_ONCE = (cp.Sum, Hstack, Vstack, Concatenate)  # each entry of their arguments


class Affine(NamedTuple):
    """CVXPY's operator for an affine expression, and about how many entries its matrix has."""

    graph: Any
    entries: float = 0.0


class Residuals(NamedTuple):
    """Terms of one affine expression, which is their residual. `owner` is the constraint that they serve."""

    name: str
    shape: tuple[int, ...]
    graph: Any
    terms: Callable[[Array], Terms]  # from their targets
    owner: str | None = None
    expression: Any = None  # that `graph` was read from


class Parser:
    """Gives each atom that is not affine its terms or a helper variable. CVXPY makes a matrix of the rest."""

    def __init__(self) -> None:
        self.taken = {"w", "beta", "linear", "outside"}  # names that variables and blocks may not get
        self.variables: dict[int, Any] = {}  # the user's, the placeholders and our helpers
        self.rows: list[Residuals] = []
        self.parts: list[Part] = []
        self.squared_norms: dict[int, float] = {}  # the weight of each, by its NormOf
        self.norms: dict[int, Any] = {}  # the helper that bounds each from above, likewise
        self.epigraphs: dict[Any, Any] = {}  # what stands in for an atom
        self.smooth: set[Any] = set()  # the atoms of the objective that are terms
        self.scaled_squares: list[tuple[Any, Array]] = []  # each c·e of a weight·(c·e)²
        self._costs: list[Array] = []  # each over the part of x that was known by then
        self._constant = 0.0
        self._starts: dict[int, int] = {}  # of each variable in x
        self._width = 0
        self._seen: dict[Any, Affine] = {}
        self._owner: str | None = None
        self._unit = 1.0  # of what the current constraint squares

    def name(self, wanted: str) -> str:
        """A name like this one that nothing else has."""
        name = wanted
        number = 1
        while name in self.taken:
            name = f"{wanted}_{(number := number + 1)}"
        self.taken.add(name)
        return name

    def minimise(self, objective: Any) -> None:
        curved = []
        paid = []

        def outermost(expression: Any) -> Affine:
            """Each curved atom gets columns that are left out later. Their costs are its weights."""
            if _is_piecewise_linear(expression):
                return self._linear(expression)
            if _is_linear_map(expression):
                return self._mapped(expression, outermost)
            if isinstance(expression, cp.Power) and expression.p.value == 1:
                return outermost(expression.args[0])
            curved.append((expression, self._width))
            return self._placed(cp.Variable(expression.shape))

        costs = self._pay(outermost(objective))
        for atom, start in curved:
            weights = costs[start : start + atom.size]
            if not weights.any():
                self._keep_domain(atom)
            elif self._add_smooth(atom, weights):
                self.smooth.add(atom)
            else:
                paid.append(weights @ vector(atom))
            # Even at no cost, each must get a value.
            self.register(*(each for each in atom.variables() if not isinstance(each, WeightsOf)))
        if paid:
            self._pay(self._linear(cp.sum(paid)))

    def require(self, name: str, constraint: Any, *, in_list: bool) -> None:
        self._owner = name
        self._unit = _unit_of_squares(constraint)
        sides = self._state(constraint, name, name)
        self.parts.append(Part(name, sides[0].shape, in_list, tuple(side.name for side in sides)))

    def add(
        self, name: str, residual: Any, terms: Callable[[Array], Terms], owner: str | None = None
    ) -> Residuals:
        graph = self._linear(residual).graph
        self.rows.append(Residuals(self.name(name), residual.shape, graph, terms, owner, residual))
        return self.rows[-1]

    def system(self, places: Mapping[Any, Array], size: int) -> tuple[System, list[Block]]:
        """The terms over a vector in which the entries of each variable have these places."""
        self.register(*places)
        place = np.full(self._width, size)  # a column that is left out goes past the end
        for variable, own in places.items():
            place[self._starts[variable.id] :][: variable.size] = own
        spans = runs(math.prod(each.shape) for each in self.rows)
        height = spans[-1].stop if spans else 0
        entries = coefficients([each.graph for each in self.rows], self._starts, height, self._width)
        columns, rows = np.divmod(entries.indices, height)
        in_A = columns < self._width
        targets = np.bincount(rows[~in_A], entries.data[~in_A], height)
        matrix = sp.csr_array((-entries.data[in_A], (rows[in_A], place[columns[in_A]])), (height, size))
        matrix.eliminate_zeros()
        blocks = []
        terms = []
        for (name, shape, _, terms_of, owner, _), at in zip(self.rows, spans, strict=True):
            terms.append(terms_of(targets[at]))
            if owner:
                blocks.append(Block(name, at, shape, f"constraint {owner}", repr(owner)))
            else:
                blocks.append(
                    Block(name, at, shape, "variable bounds" if terms[-1].is_constraint.any() else "")
                )
        costs = sum(np.bincount(place[: len(each)], each, size)[:size] for each in self._costs)
        return System(matrix, Terms.stack(terms), np.asarray(costs, float), self._constant), blocks

    def _pay(self, cost: Affine) -> Array:
        row = flat(coefficients([cost.graph], self._starts, 1, self._width))
        self._costs.append(row[:-1])
        self._constant += row.item(-1)
        return row

    def _placed(self, variable: Any) -> Affine:
        self._starts[variable.id] = self._width
        self._width += variable.size
        return Affine(graph_of(variable), variable.size)

    def register(self, *variables: Any) -> None:
        """Give each new variable its place in x, and state its attributes as constraints."""
        for variable in variables:
            if variable.id in self.variables:
                continue
            if isinstance(variable, WeightsOf):
                check_weights_fit(variable.function.kernel, variable.function._first.rows, variable.size)
            self.variables[variable.id] = variable
            self._placed(variable)
            implied = list(variable.domain)
            if variable.ndim > 1 and variable.shape[-1] > 1 and variable.is_symmetric():
                rows, columns = np.triu_indices(variable.shape[-1], 1)
                implied.append(variable[..., rows, columns] == variable[..., columns, rows])
            for constraint in implied:
                self._state(constraint, f"{variable.name()}_bound")

    def _keep_domain(self, expression: Any) -> None:
        """An expression whose value does not count still confines its variables, as 0 · log(v) does."""
        for constraint in expression.domain:
            # CVXPY takes a convex argument of such an atom only where its sign already puts it in the domain.
            if constraint.variables() and constraint.is_dcp():
                self._state(constraint, "domain")

    def _state(self, constraint: Any, name: str, owner: str | None = None) -> list[Residuals]:
        """Add a constraint, and return the blocks that hold its multipliers."""
        if sides := _sides(constraint):
            return [self.add(name, *side, owner) for side in sides]
        if cone := as_cone(constraint):
            atom, points = cone
            if isinstance(constraint, cp.PSD) and constraint.ndim == 2:
                points = shaped(points, constraint.shape)
            elif points.size == atom.width:
                points = vector(points)
            return [self.add(name, -points, partial(Terms.of_atom, atom), owner)]
        first, *rest = in_simpler_cones(constraint)
        self._define(rest, owner)
        return self._state(first, name, owner)

    def _define(self, constraints: list[Any], owner: str | None) -> None:
        """Add the constraints on the helpers that stand in for an atom or a cone."""
        for constraint in constraints:
            self._state(constraint, f"{owner}_bound" if owner else "bound", owner)

    def _linear(self, expression: Any) -> Affine:
        """The expression over x, with a helper for each atom that is not affine."""
        if expression not in self._seen:
            self._seen[expression] = self._rebuilt(expression)
        return self._seen[expression]

    def _rebuilt(self, expression: Any) -> Affine:
        if expression.is_constant():
            # CVXPY takes a zeroth power or an empty selection for a constant, though it holds variables.
            self.register(*expression.variables())
            self._keep_domain(expression)
            return Affine(graph_of(cp.Constant(constant_value(expression))))
        if isinstance(norm := _without(cp.abs, expression), NormOf):
            expression = self.norms.setdefault(norm.id, cp.Variable(name=norm.name().replace(".", "_")))
        if isinstance(expression, cp.Variable):
            self.register(expression)
            return Affine(graph_of(expression), expression.size)
        if _is_linear_map(expression):
            return self._mapped(expression, self._linear)
        self.epigraphs[expression], constraints = _epigraph(expression, self._stand_in, self._unit)
        self._define(constraints, self._owner)
        return self._linear(self.epigraphs[expression])

    def _mapped(self, atom: Any, read: Callable[[Any], Affine]) -> Affine:
        """An affine atom. Where it would fill in, as m − mean(m) does, the shared part gets a helper."""
        graphs = []
        total = 0.0
        for argument in atom.args:
            (graph, entries) = read(argument)
            size = argument.size or 1
            readers = 1 if isinstance(atom, _READ_ONCE) else jacobian_size(atom) / size
            if readers * entries > max(_SMALL_JACOBIAN, _MOST_FILL * (readers * size + entries)):
                graph, entries = self._linear(helper := cp.Variable(argument.shape, name="shared"))
                difference = self._linear(argument - helper).graph
                self.rows.append(Residuals(self.name("definition"), helper.shape, difference, _equal))
            graphs.append(graph)
            total += readers * entries
        return Affine(graph_of(atom, *graphs), total)

    def _stand_in(self, expression: Any) -> Any:
        """The expression with its atoms replaced by their helpers, as CVXPY's cones take only affine ones."""
        if expression.is_affine():
            return expression
        self._linear(expression)
        if expression in self.epigraphs:
            return self._stand_in(self.epigraphs[expression])
        return expression.copy(list(map(self._stand_in, expression.args)))

    def _add_smooth(self, atom: Any, weights: Array) -> bool:
        """Add Σ weights·atom as terms, if it is a square, Huber's function or a smooth atom."""
        if squares := _as_squares(atom, weights):
            self._add_squares(*squares)
        elif isinstance(atom, HuberAtom):
            self.add("huber", atom.args[0], _rounded(weights, 2 * weights * float(atom.M.value)))
        elif smooth := _smooth(atom):
            name, kind, argument = smooth
            if not weights.all():
                self._keep_domain(atom)
            self.add(name, argument, partial(Terms.of_atom, kind, outer=np.abs(weights).repeat(kind.width)))
        else:
            return False
        return True

    def _add_squares(self, argument: Any, weights: Array) -> None:
        argument = _without(cp.abs, argument)
        if isinstance(whole := _without(cp.reshape, argument), WeightsOf) and np.ptp(weights) == 0:
            argument = whole.function._norm
        if norms := _norms_in(argument):
            for norm, weight in zip(norms, weights.tolist(), strict=False):
                self.squared_norms[norm.id] = self.squared_norms.get(norm.id, 0.0) + weight
        elif isinstance(argument, cp.Pnorm) and argument.p == 2:
            self._add_squares(argument.args[0], _along(argument, weights))
        elif _is_product(argument) and argument.size == 1 and not _is_piecewise_linear(argument):
            (inner,) = (part for part in argument.args if not part.is_constant())
            factor = argument.numeric(
                [np.ones(part.shape) if part is inner else part.value for part in argument.args]
            )
            self.scaled_squares.append((argument, weights))
            self._add_squares(inner, weights * np.sum(factor) ** 2)
        else:
            self.add("square", argument, _rounded(weights, np.where(weights > 0, np.inf, 0.0)))


def _without(kind: Any, expression: Any) -> Any:
    return expression.args[0] if isinstance(expression, kind) else expression


def _is_linear_map(atom: Any) -> bool:
    """A running sum is left out. It has a dense Jacobian, and a short recurrence."""
    return isinstance(atom, AffAtom) and not isinstance(atom, cp.cumsum)


def _as_squares(atom: Any, weights: Array) -> tuple[Any, Array] | None:
    """e and c, if Σ weights·atom is Σ c·e²."""
    argument = atom.args[0]
    if not _is_square(atom):
        return None
    match atom:
        case cp.Power():
            return argument, weights
        case cp.quad_over_lin(args=[_, divisor]):
            return argument, _along(atom, weights) / np.sum(divisor.value)
    matrix = weights[0] * atom.args[1].value
    if matrix.trace() == abs(matrix).sum():
        return argument, matrix.diagonal()
    if sp.issparse(matrix) and argument.size > largest_gram():  # its factor would be dense
        return None
    root = pivoted_cholesky(dense(matrix + matrix.T) / 2).columns
    return root.T @ vector(argument), np.ones(root.shape[1])


def _rounded(weights: Array, limit: Array) -> Callable[[Array], Terms]:
    """weight·r², which is the largest βr − κβ²/2, as far as its slope is within the limit."""
    return partial(Terms.of, lower=-limit, upper=limit, kappa=inverse(2 * weights))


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
    return list(chain(*parts)) if all(parts) else []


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
        p = float(atom.p.value)
        if p > 1 and not argument.is_nonneg():
            if p % 2:
                return None
            argument = cp.abs(argument)
        match argument:
            case cp.maximum(args=[inside, floor]) if (
                p > 1 and floor.is_zero() and inside.shape == argument.shape
            ):
                argument = inside  # the atom has its own pos
        return "power", atoms.Power(p), argument
    table = {cp.logistic: atoms.Softplus(), cp.exp: atoms.Exponential(), cp.log: atoms.Power(0)}
    return (type(atom).__name__, table[type(atom)], argument) if type(atom) in table else None


def _is_square(atom: Any) -> bool:
    if isinstance(atom, cp.Power):
        return atom.p.value == 2
    return isinstance(atom, cp.quad_over_lin | cp.QuadForm) and atom.args[1].is_constant()


def _unit_of_squares(constraint: Any) -> float:
    """The root of the size at which its squares make it tight. CVXPY's cone for a square suits the size 1."""
    squares = [*filter(_is_square, parts_of(constraint))]
    if not (squares and isinstance(constraint, Inequality)):
        return 1.0
    fixed = [
        copied(constraint.expr, {id(each): cp.Constant(np.full(each.shape, size)) for each in squares})
        for size in (0, 1)
    ]
    if fixed[0].variables():  # then its constants say nothing of that size
        return 1.0
    at_0, at_1 = (flat(constant_value(each)) for each in fixed)
    with np.errstate(all="ignore"):
        unit = np.sqrt(np.abs(at_0).sum() / np.abs(at_1 - at_0).sum())
    return unit if 0 < unit < np.inf else 1.0


def _epigraph(atom: Any, stand_in: Callable[[Any], Any], unit: float) -> tuple[Any, list[Any]]:
    """A helper that bounds the atom, from the side from which a convex program presses on it."""
    helper = cp.Variable(atom.shape, name="s")
    match atom:
        case cp.norm1(args=[inside]):
            return cp.sum(cp.abs(inside), axis=atom.axis, keepdims=atom.keepdims), []
        case cp.max(args=[cp.abs(args=[inside])]):  # a helper for each entry could not be folded
            return cp.norm_inf(inside, axis=atom.axis, keepdims=atom.keepdims), []
        case cp.abs(args=[inside]):
            return helper, [inside <= helper, -inside <= helper]
        case cp.maximum(args=arguments):
            return helper, [each <= helper for each in arguments]
        case cp.minimum(args=arguments):
            return helper, [helper <= each for each in arguments]
    rewrite = (CONE_PROGRAMS | LINEAR_PROGRAMS)[type(atom)]
    first, *rest = map(stand_in, atom.args)
    if not _is_square(atom):
        return rewrite(atom, [first, *rest])
    value, constraints = rewrite(atom, [first / unit, *rest])
    return unit**2 * value, constraints


def _sides(constraint: Any) -> list[tuple[Any, Callable[[Array], Terms]]] | None:
    """Expressions that must be at most 0, or be 0, with their terms. `|a| <= b` is two, with no helper."""
    match constraint:
        case Equality() | cp.Zero():
            return [(constraint.expr, _equal)]
        case cp.NonNeg():
            return [(-constraint.expr, Terms.at_least)]
        case Inequality(args=[left, right]) if (
            inside := _inside_abs(left)
        ) is not None and right.is_affine():
            return [(inside - right, Terms.at_least), (-inside - right, Terms.at_least)]
        case Inequality():
            return [(constraint.expr, Terms.at_least)]
    return None


def _inside_abs(expression: Any) -> Any:
    """The affine a, if the expression is |a| with any constant factors taken inside. Otherwise None."""
    match expression:
        case cp.abs(args=[inside]) if inside.is_affine() and not isinstance(inside, NormOf):
            return inside
    if _is_product(expression):
        arguments = [part if part.is_constant() else _inside_abs(part) for part in expression.args]
        if all(part is not None for part in arguments):
            return expression.copy(arguments)
    return None


def _is_product(expression: Any) -> bool:
    return isinstance(expression, cp.multiply | DivExpression) and not expression.is_constant()


def _along(atom: Any, weights: Array) -> Array:
    """The weights of an atom that sums along an axis, for each entry of its argument."""
    shape = atom.args[0].shape
    summed = np.zeros(shape).sum(axis=getattr(atom, "axis", None), keepdims=True).shape
    return flat(np.broadcast_to(weights.reshape(summed, order="F"), shape))
