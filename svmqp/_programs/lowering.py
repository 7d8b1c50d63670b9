"""A formulation, lowered to the form: once as it was stated, and once with its helpers folded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp._form.absorb import absorbed
from svmqp._form.draft import Draft, Piece
from svmqp._form.fold import Rewritten, System, fold
from svmqp._form.form import Form, Norm, Original, Regulariser, Unknowns
from svmqp._form.scaling import centred, natural_sizes
from svmqp._form.terms import Terms
from svmqp._form.tidy import tidy
from svmqp._linalg.arrays import Array, dense
from svmqp._optimality.sizes import relative_violations, term_sizes
from svmqp._process import cached_property
from svmqp._programs.checks import check_leaves
from svmqp._programs.derivatives import Gradient
from svmqp._programs.expressions import flat, shaped, substituted, value_of
from svmqp._programs.formulation import Formulation
from svmqp._programs.functions import Functions, use_of
from svmqp._programs.identity import Key
from svmqp._programs.parse import Parser
from svmqp._programs.placeholders import Placeholder

_ROUNDING_SHARE = 1e-6  # of a size, so that a violation of 1e-9 of this is a few rounding errors
_CANCELLATION = 100  # how far one move can fall short of the worst, where entries of both signs are summed
_FEW_VARIABLES = 8  # up to this many scalar variables are each worth a line search of their own


class Lowering:
    """`form` is what the solvers get. `stated` keeps the user's own variables and constraints.

    Ask for one of `form` and `unfolded`. The answers that are passed in later belong to that one.
    """

    def __init__(self, formulation: Formulation, *, wants_features: bool) -> None:
        self.formulation, self.objective = formulation, formulation.objective
        self.constraints = [
            (name, each, isinstance(given, tuple))
            for name, given in formulation._constraints
            for each in (given if isinstance(given, tuple) else [given])
        ]
        check_leaves("The objective", self.objective)
        for name, constraint, _ in self.constraints:
            check_leaves(f"The constraint {name!r}", constraint)
        self._parse()
        self.functions = self._functions(wants_features)
        if self.functions.written_out:
            rewrite = partial(substituted, replacement=self.functions.write_out)
            self.objective = rewrite(self.objective)
            self.constraints = [(name, rewrite(each), in_list) for name, each, in_list in self.constraints]
            self._parse()
        self.layout = self.functions.layout(self.parser)
        for variable in self.parser.variables.values():
            if not isinstance(variable, Placeholder):
                self.layout.free[self.parser.name(variable.name())] = variable
        names = {variable.id: name for name, variable in self.layout.free.items()}
        self._norms = {names[helper.id]: key for key, helper in self.parser.norms.items()}
        self._norm_blocks = [self.parser.name("tau") for _ in self._norms]
        self.system, self._blocks = self.layout.system(self.parser)
        self._columns = {name: at - self.layout.model_size for name, at in self.layout.columns().items()}
        self._rewritten: Rewritten | None = None
        self._kept = np.arange(self.layout.size - self.layout.model_size)

    @cached_property
    def stated(self) -> Form:
        layout, system = self.layout, self.system
        pieces = layout.blocks(self.parser, system, self._blocks) + layout.linear_cost("linear", system)
        form = self._form(system, pieces, layout.columns(), self.functions.ridge, 0.0, samples=None)
        original = Original(tuple(self.parser.parts), self._as_written, self)
        return replace(form, original=original)

    @cached_property
    def unfolded(self) -> Form:
        """For a program, whose variables are the user's own."""
        return centred(self.stated)

    @cached_property
    def form(self) -> Form:
        layout = self.layout
        is_foldable = np.arange(layout.size) >= layout.model_size
        for name in [*self.functions.shifts, *self._norms]:
            is_foldable[layout.columns()[name]] = False
        rewritten, is_gone = fold(self.system, is_foldable)
        rewritten = rewritten.then(tidy(rewritten.system, layout.points))
        # A norm's conjugate is known only beside the same ridge on all its weights.
        self._absorbed = absorbed(
            rewritten.system, slice(layout.points, layout.points if self._norms else layout.model_size)
        )
        system = self._absorbed.system
        self._rewritten, self._kept = rewritten, np.flatnonzero(~is_gone[layout.model_size :])
        columns = {name: at[~is_gone[at]] for name, at in layout.columns().items() if not is_gone[at].all()}
        samples = int(np.flatnonzero(np.diff(system.matrix[:, : layout.points].indptr)).max(initial=-1)) + 1
        for _, rows, *_ in system.terms.atoms:  # a term's rows stay in one block
            samples = int((rows[rows[:, 0] < samples] + 1).max(initial=samples))
        pieces = [
            layout.piece(name, system.matrix[rows], system.terms.take(rows), columns)
            for name, rows in (("beta", slice(samples)), ("rest", slice(samples, None)))
            if len(system.terms.target[rows])
        ]
        ridge, l1 = self.functions.ridge + self._absorbed.ridge, self._absorbed.l1
        form = self._form(
            system, pieces + layout.linear_cost("linear", system), columns, ridge, l1, samples=samples
        )
        return centred(replace(form, original=Original(tuple(self.parser.parts), self._evaluate, self)))

    def stated_beta(self, beta: Array, vector: Array) -> Array:
        """The multipliers of the stated form, in its own units, from those of the solved one."""
        if self._rewritten is None:
            return beta
        form, count = self.form, len(self._absorbed.system.terms)
        pull = form.weight * form.pull(beta, precise=False)[0] if self._absorbed.rows.size else np.zeros(0)
        own = self._absorbed.beta_back(
            form.weight * beta[:count], vector, pull - self.functions.ridge * vector if pull.size else pull
        )
        stated, rest = self._rewritten.beta_back(own) / self.stated.weight, len(self._norms)
        # Then come the term of a linear cost on the model, if there is one, and the norms.
        return np.concatenate(
            [
                stated,
                self.stated.terms.upper[len(stated) : len(self.stated.terms) - rest],
                beta[len(beta) - rest :],
            ]
        )

    def stated_unknowns(self, unknowns: Unknowns) -> Unknowns:
        """A model of the solved form, with the variables that were folded."""
        if self._rewritten is None:
            return unknowns
        u = np.zeros(self.layout.size - self.layout.model_size)
        u[self._kept] = unknowns.u
        scores = self.functions.scores(unknowns.products, u, self._columns)
        x = np.concatenate([scores, unknowns.w[: self.layout.features], u])
        return unknowns._replace(u=self._rewritten.x_back(x)[self.layout.model_size :])

    def values(self, unknowns: Unknowns) -> dict[int, Any]:
        """What each placeholder and variable is, for a model of the solved form."""
        return self._bound(self.stated_unknowns(unknowns))

    def sensitivities(self, values: dict[int, Any], stated_beta: Array) -> dict[Key, Any]:
        """The gradient of the Lagrangian in each parameter, at the optimum's values and multipliers."""
        parser, gradient = self.parser, Gradient(values)
        paid = {key: each for key, each in parser.epigraphs.items() if key not in parser.smooth}
        gradient.add(self.objective, np.ones(1), paid)
        for product, weights in parser.scaled_squares:
            slope = 2 * weights * flat(value_of(product, values))
            gradient.add_through(product, slope, {}, only_constants=True)
        places = {block.name: block.rows for block in self.stated.blocks}
        for rows in parser.rows:
            if rows.expression is not None:
                gradient.add(
                    rows.expression, self.stated.weight * stated_beta[places[rows.name]], parser.epigraphs
                )
        return gradient.by_key

    def _bound(self, unknowns: Unknowns) -> dict[int, Any]:
        layout, u = self.layout, unknowns.u
        scores = self.functions.scores(unknowns.products, u, self._columns)
        bound = {each.id: shaped(scores[at], each.shape) for each, at in layout.scores}
        bound |= {each.id: shaped(unknowns.w[at], each.shape) for each, at in layout.weights}
        bound |= {each.id: shaped(u[self._columns[name]], each.shape) for name, each in layout.free.items()}
        return bound | self.functions.norms(unknowns.norms)

    @cached_property
    def _sizes_per_score(self) -> Array:
        return natural_sizes(self.stated, 1.0)[1]

    def _evaluate(self, unknowns: Unknowns, sizes: Unknowns) -> tuple[float, dict[str, float]]:
        unknowns = self.stated_unknowns(unknowns)
        # A folded variable is computed from the scores, and so is as exact as they are.
        u = np.abs(unknowns.u) + self._sizes_per_score * sizes.products.min()
        origin = np.zeros(len(u))
        u[self._kept], origin[self._kept] = sizes.u, self.form.origin
        return self._as_written(unknowns, sizes._replace(u=u), origin)

    def _as_written(
        self, unknowns: Unknowns, sizes: Unknowns, origin: Array | None = None
    ) -> tuple[float, dict[str, float]]:
        """The user's own expressions, at a model of the stated form."""
        stated, values = self.stated, self._bound(unknowns)
        values |= self.functions.unread_weights(unknowns, values)
        violations = stated.terms.violations(stated.terms.target - stated.readings(*unknowns[:3]))
        rows = {block.name: block.rows for block in stated.blocks}
        # A far-off mean of the targets must not hide a violation, though float64 rounds at that size.
        own = term_sizes(self.unfolded if origin is None else stated.moved_to(origin), sizes)
        own += _ROUNDING_SHARE * np.abs(stated.terms.target)
        for (_, constraint, _), part in zip(self.constraints, self.parser.parts, strict=True):
            if isinstance(constraint, Inequality | Equality):
                at, excess = rows[part.blocks[0]], flat(value_of(constraint.expr, values))
                violations[at] = np.abs(excess) if isinstance(constraint, Equality) else excess.clip(0)
                if violations[at].any() and not constraint.expr.is_affine():
                    # A helper takes its size from its cone, whose constants ignore the user's units.
                    own[at] = np.fmin(own[at], self._written_size(constraint, unknowns, sizes))
        return float(np.sum(value_of(self.objective, values))), relative_violations(stated, violations, own)

    def _written_size(self, constraint: Any, unknowns: Unknowns, sizes: Unknowns) -> Array:
        """How large its two sides get when each unknown moves by its own size, in no regular pattern."""
        step = sizes.products.max() / (self.functions.space.lengths.max() or 1.0)
        products, w, u = (
            x + size * np.cos(np.arange(len(x))) for x, size in zip(unknowns[:3], sizes[:3], strict=True)
        )
        moved = Unknowns(products, w, u, [norm + step for norm in unknowns.norms])
        values = self._bound(moved)
        values |= self.functions.unread_weights(moved, values)
        left, right = (np.abs(dense(value_of(side, values))) for side in constraint.args)
        return _CANCELLATION * flat(np.where(left + right > 0, left + right, np.inf))

    def _functions(self, wants_features: bool) -> Functions:
        uses = [use_of(function, self.parser) for function in self.formulation._functions]
        return Functions(uses, wants_features=wants_features)

    def _new_parser(self) -> Parser:
        return Parser({"w", "beta", "linear", "outside"})

    def _parse(self) -> None:
        self.parser = self._new_parser()
        self.parser.minimise(self.objective)
        for name, constraint, in_list in self.constraints:
            self.parser.require(name, constraint, in_list=in_list)

    def _form(
        self,
        system: System,
        pieces: list[Piece],
        columns: dict[str, Array],
        ridge: Any,
        l1: Any,
        *,
        samples: int | None,
    ) -> Form:
        weight = float(np.max(ridge)) or 1.0
        draft = Draft(self.layout.points)
        for name, at in columns.items():
            variable = self.layout.free[name]
            shape = variable.shape if len(at) == variable.size else at.shape  # some entries may be folded
            draft.variable(
                name, shape, cost=system.costs[at] / weight, shifts=self.functions.shifts.get(name)
            )
        pieces = pieces or [Piece("none", Terms.of(0.0, 0.0, 0.0))]  # a form has at least one term
        samples, count = (
            samples or sum(len(piece.terms) for piece in pieces),
            sum(len(piece.terms) for piece in pieces),
        )
        norms = tuple(
            Norm(count + k, self.functions.scales(key)) for k, key in enumerate(self._norms.values())
        )
        pieces += [
            Piece(block, Terms.at_least(0.0), free={name: 1.0})
            for block, name in zip(self._norm_blocks, self._norms, strict=True)
        ]
        is_conic = norms or not (system.terms.is_box | system.terms.logistic).all()
        draft.pieces = [replace(piece, terms=piece.terms.weighted(1 / weight)) for piece in pieces]
        scalars = [{name: 1.0} for name, free in draft.free.items() if not free.shape]
        return draft.form(
            source=self.formulation,
            space=self.functions.space,
            regulariser=Regulariser(_shortest(ridge / weight), _shortest(l1 / weight)),
            samples=samples,
            directions=[] if is_conic else scalars if len(scalars) <= _FEW_VARIABLES else None,
            constant=system.constant,
            weight=weight,
            norms=norms,
            original=Original(),
        )


def _shortest(values: Any) -> Any:
    """One number where all are the same."""
    return float(np.max(values)) if np.ptp(values) == 0 else values
