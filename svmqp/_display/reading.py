"""A form, read into symbols: its unknowns, and its blocks of terms with the maps by which they read them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._display import latex
from svmqp._display.algebra import Map, joined
from svmqp._display.symbols import Symbols
from svmqp._display.vocabulary import (
    is_formulation,
    is_nameless,
    know_formulation,
    know_problem,
    own,
    usual_names,
    variable_names,
)
from svmqp._linalg.arrays import Array, Matrix
from svmqp.kernels import Linear

_FEW = 8  # namesakes that still read better one by one


class Points(NamedTuple):
    """What a matrix of features stands for: these rows of `outputs` copies of the points. Or their G."""

    gram: Any
    outputs: int
    rows: slice | None


@dataclass(eq=False)
class Unknown:
    """It costs ridge·x²/2 + l1·|x| an entry. The weights of a function have `points`, and no `size`."""

    symbol: str
    size: int | None
    ridge: Any = 0.0
    l1: float = 0.0
    points: Points | None = None
    is_model: bool = False
    views: list[Operand] = field(default_factory=list)
    gram: str = ""
    features: list[str] = field(default_factory=list)  # the matrices whose rows `gram` covers

    @property
    def is_flat(self) -> bool:
        return not (np.any(self.ridge) or self.l1)


@dataclass(eq=False)
class Operand:
    """What terms read of an unknown: its scores through a matrix of `features`, or else itself."""

    unknown: Unknown
    cost: Array
    features: str = ""
    role: str = "cost"

    def __post_init__(self) -> None:
        self.unknown.views.append(self)

    @property
    def text(self) -> str:
        return joined(self.features, self.unknown.symbol)


@dataclass(eq=False)
class Group:
    """Terms of one kind, with signs such that a multiplier of one sign is positive."""

    name: str
    terms: Any
    maps: dict[Operand, Map]
    is_given: bool  # by the user, under this name
    role: str  # of its numbers
    symbol: str = ""  # of its multiplier

    @property
    def is_signed(self) -> bool:
        return bool((self.terms.lower < 0).any())

    @property
    def bounded(self) -> Unknown | None:
        """The variable x, if this only says x ≥ 0 or x ≤ 0."""
        if len(self.maps) != 1 or self.is_signed or self.terms.target.any():
            return None
        ((view, how),) = self.maps.items()
        is_bound = self.terms.is_constraint.all() and not np.any(self.terms.epsilon)
        return view.unknown if is_bound and how[1:] == Map()[1:] and view.unknown.size else None


class Reading:
    """The stated form in the user's own units, with every linear cost taken out of its terms."""

    def __init__(self, form: Any) -> None:
        form = form.stated.moved_to(0 * form.stated.origin)
        self.source, self.symbols, self.constant = form.source, Symbols(), form.constant
        self.unknowns: list[Unknown] = []
        self.groups: list[Group] = []
        self.is_written = is_formulation(form.source)
        if not self.is_written:
            know_problem(self.symbols, form.source)
        parts = self._variables(form)
        if self.is_written:  # after its variables, so that they keep the user's names
            know_formulation(self.symbols, form.source)
        variables, self.unknowns = self.unknowns, []
        parts = self._functions(form) | parts
        self.unknowns += sorted(variables, key=lambda each: not each.is_model)
        given = {block: part.name for part in form.original.parts for block in part.blocks}
        for name, at in _stacked({block.name: block.rows for block in form.blocks}).items():
            matrices = {view: matrix[at] for view, matrix in parts.items()}
            terms = self._without_slope(form.terms.take(at).weighted(form.weight), matrices)
            for rows, signs in _kinds(terms, None if self.is_written else form.source):
                signed = {view: sp.diags_array(signs) @ matrix[rows] for view, matrix in matrices.items()}
                self._add(given.get(name), name, terms.take(rows).in_units(signs), signed)
        self._settle_helpers()
        read = {view for group in self.groups for view in group.maps}
        for unknown in self.unknowns:
            unknown.views = [view for view in unknown.views if view in read or view.cost.any()]

    def name_multipliers(self) -> Reading:
        """As textbooks do: α for the margins, α* for their mirror image, μ for ξ ≥ 0."""
        first: Group | None = None
        for group in self.groups:
            scores = {view: how for view, how in group.maps.items() if view.features}
            if group.name in latex.GREEK or (not self.is_written and group.name in ("C", "alpha_star")):
                wanted = [latex.symbol(group.name)] + ([r"\mu^*"] if group.name == "mu" else [])
            elif group.bounded and not group.bounded.is_model:
                wanted = [r"\mu", r"\mu^*"] if len(group.terms) > 1 else [r"\delta"]
            elif scores and first is None:
                wanted = [r"\beta" if group.is_signed else r"\alpha"]
            elif (
                scores
                and first
                and self.is_written
                and all(first.maps.get(v) == -m for v, m in scores.items())
            ):
                wanted = [r"\alpha^*", r"\lambda"]
            elif group.is_given:
                wanted = [
                    rf"\lambda_{{{latex.text(group.name)}}}",
                    rf"\lambda^*_{{{latex.text(group.name)}}}",
                ]
            else:
                wanted = [r"\eta", r"\zeta", r"\theta"]
            group.symbol = self.symbols.new(*wanted)
            first = first or (group if scores else None)
        return self

    def with_slacks(self) -> Reading:
        """Turn each loss into constraints on new variables, so that only constraints have multipliers."""
        groups, self.groups, bounds = self.groups, [], []
        for group in groups:
            terms = group.terms
            is_equality = not np.any(terms.epsilon) and (terms.kappa.any() or terms.is_constraint.all())
            if group.is_signed and is_equality:
                sides = [(group, -np.inf, [(1, terms.upper, "upper"), (-1, -terms.lower, "lower")])]
            else:
                name = "alpha" if group.name == "beta" else group.name
                sides = [(replace(group, name=name), 0.0, [(1, terms.upper, "upper")])]
                if group.is_signed:
                    maps = {view: -how for view, how in group.maps.items()}
                    name = "alpha_star" if name == "alpha" else name
                    mirror = replace(group, name=name, terms=terms.in_units(-1.0), maps=maps)
                    sides.append((mirror, 0.0, [(1, -terms.lower, "lower")]))
            for side, lower, limits in sides:
                maps, size = dict(side.maps), len(terms)
                if terms.kappa.any():
                    letters = (
                        (r"\xi", r"\xi^*") if lower == 0 and np.isinf(limits[0][1]).any() else ("e", "e^*")
                    )
                    maps[self._new(letters, np.zeros(size), ridge=stiffness(terms))] = Map()
                for sign, limit, role in limits:
                    if np.isfinite(limit).all():
                        slack = self._new((r"\xi", r"\xi^*"), limit)
                        slack.role, maps[slack] = role, Map(sign)
                        bounds.append(Group("mu", terms.at_least(np.zeros(size)), {slack: Map()}, False, ""))
                constraint = terms.of(side.terms.target - side.terms.epsilon, lower, np.inf)
                self.groups.append(replace(side, terms=constraint, maps=maps))
        margins = max(
            (at + 1 for at, each in enumerate(self.groups) if each.name.startswith("alpha")), default=0
        )
        place = margins or len(self.groups)
        self.groups[place:place] = bounds
        return self

    def _new(self, wanted: tuple[str, ...], cost: Array, **details: Any) -> Operand:
        self.unknowns.append(Unknown(self.symbols.new(*wanted) if wanted else "", len(cost), **details))
        return Operand(self.unknowns[-1], cost)

    def _variables(self, form: Any) -> dict[Operand, Matrix]:
        names, parts, on_free = {"w0": "w_0"}, {}, sp.csc_array(form.on_free)
        users = {variable.name() for variable in getattr(form.source, "_variables", ())}
        if not self.is_written:
            names["slack"] = r"\xi"
        for function in (functions := getattr(form.source, "_functions", ())):
            names |= {
                f"{function._name}_{key}": own(w, function, functions)
                for key, w in (("w", "w"), ("w0", "w_0"))
            }
            if len(functions) > 1 and [use.function for use in form.original.lowering.functions.uses] == [
                function
            ]:
                names["w0"] = own("w_0", function, functions)
        intercepts = {free.name for free in form.free if free.is_intercept}
        columns = _stacked({free.name: free.columns for free in form.free})
        for name in sorted(columns, key=is_nameless):
            cost = form.weight * form.costs[columns[name]]
            wanted = (names[name],) if name in names else variable_names(name, len(cost))
            is_helper = name not in users and (is_nameless(name) or re.fullmatch(r"s(_\d+)?", name))
            view = self._new(() if is_helper else wanted, cost, is_model=name in intercepts)
            view.role = "upper" if name == "slack" else "level" if name in intercepts else "cost"
            parts[view] = on_free[:, columns[name]].tocsr()
        return dict(sorted(parts.items(), key=lambda pair: not pair[0].unknown.is_model))

    def _functions(self, form: Any) -> dict[Operand, Matrix]:
        space, parts, new = form.space, {}, self.symbols.new
        on_scores = sp.eye_array(len(form.terms), format="csr") if form.on_scores is None else form.on_scores
        uses = form.original.lowering.functions.uses if self.is_written else [None]
        for use, points, columns in zip(uses, space.point_groups, space.groups, strict=True):
            if use is None:
                gram, outputs, first = space.gram, 1, len(form.source.y)
                ridge, names = (
                    form.weight * form.regulariser.ridge,
                    ["w", "X", "Z", r"\Phi", r"\Phi_Z", "G", "K", r"\phi"],
                )
            else:
                function, first = use.function, use.calls[0][1].max() + 1
                gram, outputs, ridge = use, function._outputs, use.ridge / use.scale**2
                names = [
                    own(name, function, self.source._functions)
                    for name in ("w", "X", "Z", r"\Phi", r"\Phi_Z", "G", "K", r"\phi")
                ]
            kernel = gram.kernel if use is None else use.function.kernel
            matrix, is_linear = on_scores[:, points], isinstance(kernel, Linear) and outputs == 1
            unknown = Unknown(
                new(names[0]), None, ridge, form.regulariser.l1, Points(gram, outputs, None), True
            )
            self.unknowns.append(unknown)
            runs = (
                [slice(first), slice(first, None)]
                if outputs == 1 and first < matrix.shape[1]
                else [slice(None)]
            )
            for run, wanted, x in zip(runs, names[1:3] if is_linear else names[3:5], "xz", strict=False):
                row = f"{x}_i" if isinstance(kernel, Linear) else f"{names[7]}({x}_i)"
                told = rf"@ \text{{ has the rows }} {row}"
                if outputs > 1:
                    told += rf"\text{{, in a diagonal block for each of the {outputs} outputs}}"
                view = Operand(
                    unknown,
                    np.zeros(matrix[:, run].shape[1]),
                    new(wanted, value=Points(gram, outputs, run), definition=told),
                )
                parts[view] = matrix[:, run]
                unknown.features.append(view.features)
            entry = r"x_i^\top x_j" if isinstance(kernel, Linear) else f"{names[6]}(x_i, x_j)"
            told = f"{{@}}_{{ij}} = {entry}" if "_" in names[5] else f"@_{{ij}} = {entry}"
            if len(runs) > 1:
                told += r"\text{, over the points } x \text{ and then } z"
            if outputs > 1:
                told += r"\text{, in a diagonal block for each output}"
            unknown.gram = new(names[5], value=unknown.points, definition=told)
            if form.on_w is not None:
                matrix = form.on_w[:, columns]
                parts[Operand(unknown, np.zeros(matrix.shape[1]))] = matrix
        return parts

    def _settle_helpers(self) -> None:
        """Drop each helper that only links constraints, as s does in |e| ≤ s ≤ ε + ξ. Name the others."""
        for helper in [each for each in self.unknowns if not each.symbol]:
            (view,) = helper.views
            readers = [group for group in self.groups if view in group.maps]
            floors = [group for group in readers if group.maps[view] == Map()]
            ceilings = [group for group in readers if group.maps[view] == -Map()]
            is_link = (
                helper.is_flat
                and not view.cost.any()
                and len(ceilings) == 1
                and not ceilings[0].is_given
                and len(readers) == len(floors) + 1
            )
            is_link &= all(
                each.terms.is_constraint.all() and not (each.is_signed or np.any(each.terms.epsilon))
                for each in readers
            )
            if not (
                is_link
                and floors
                and all(each.maps.keys() & ceilings[0].maps.keys() == {view} for each in floors)
            ):
                helper.symbol = self.symbols.new(*usual_names(len(view.cost)))
                continue
            (ceiling,) = ceilings
            for floor in floors:
                floor.terms = floor.terms.at_least(floor.terms.target + ceiling.terms.target)
                floor.maps = {key: how for key, how in (floor.maps | ceiling.maps).items() if key is not view}
            self.groups.remove(ceiling)
            self.unknowns.remove(helper)

    def _without_slope(self, terms: Any, matrices: dict[Operand, Matrix]) -> Any:
        """A box of one point is a linear cost. So is the end of a half-line, with a constraint beside it."""
        is_linear = (terms.lower == terms.upper) | terms.is_constraint
        slope = np.where(is_linear, terms.slope, 0.0)
        if not slope.any():
            return terms
        for view, matrix in matrices.items():
            view.cost = view.cost - slope @ matrix
        self.constant += float(slope @ terms.target)
        return replace(terms, lower=terms.lower - slope, upper=terms.upper - slope)

    def _add(self, given: str | None, name: str, terms: Any, matrices: dict[Operand, Matrix]) -> None:
        matrices = {view: matrix for view, matrix in matrices.items() if matrix.count_nonzero()}
        if len(matrices) == 1 and terms.kappa.any() and not (terms.target.any() or np.any(terms.epsilon)):
            # A square of one variable is that variable's own cost. A loss's slack is never negative.
            ((view, matrix),) = matrices.items()
            is_square = np.isinf(terms.upper).any() and (name == "loss" or np.isinf(terms.lower).any())
            if is_square and view.unknown.size and np.diff(sp.csr_array(matrix).indptr).max() == 1:
                ridge = view.unknown.ridge + stiffness(terms) @ matrix.power(2)
                if ridge.all() or name == "loss":
                    view.unknown.ridge = ridge
                    return
        role = "given" if given or self.is_written else "level"
        maps = {view: self.symbols.map(matrix, "given") for view, matrix in matrices.items()}
        self.groups.append(Group(given or name, terms, maps, given is not None, role))


def _stacked(places: dict[str, slice]) -> dict[str, Array]:
    """Many namesakes, such as a loop makes, are one vector under the first name."""
    families: dict[str, list[str]] = {}
    for name in places:
        families.setdefault(re.sub(r"_?\d+$", "", name), []).append(name)
    stacked = {}
    for name in places:
        family = families[re.sub(r"_?\d+$", "", name)]
        if len(family) <= _FEW or name == family[0]:
            stacked[name] = np.r_[tuple(places[each] for each in ([name] if len(family) <= _FEW else family))]
    return stacked


def stiffness(terms: Any) -> Array:
    """1/κ, which is 0 for a row of zero weight."""
    return np.divide(1.0, terms.kappa, out=np.zeros(len(terms)), where=terms.kappa > 0)


def _kinds(terms: Any, problem: Any) -> Iterator[tuple[Array, Array]]:
    """The rows of each kind of term, and their signs. Rows of zero weight stay in a loss of one kind."""
    signs, is_live = np.where(terms.side < 0, -1.0, 1.0), terms.limit > 0
    turned = terms.in_units(signs)
    marks = turned.lower < 0, np.isinf(turned.lower), np.isinf(turned.upper), terms.kappa > 0, terms.logistic
    codes = 2 ** np.arange(len(marks)) @ np.array(np.broadcast_arrays(*marks))
    kinds = np.unique(codes[is_live])
    if len(kinds) == 1 and not terms.is_constraint.any():
        has_labels = problem is not None and problem.classes is not None and len(problem.y) == len(terms)
        yield np.arange(len(terms)), np.where(is_live, signs, problem.y if has_labels else signs[is_live][0])
        return
    for kind in kinds:
        rows = np.flatnonzero(is_live & (codes == kind))
        yield rows, signs[rows]
