"""A formulation, lowered to the form: once as it was stated, and once with its helpers folded."""

from __future__ import annotations

from typing import Any

import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp._form.absorb import Absorbed
from svmqp._form.draft import cancelled_product
from svmqp._form.fold import Rewritten, System, fold
from svmqp._form.form import Block, Form, Norm, Regulariser, Unknowns
from svmqp._form.scaling import centred, natural_sizes
from svmqp._form.terms import Terms
from svmqp._form.tidy import tidy
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._optimality.sizes import relative_violations, term_sizes
from svmqp._process import cached_property
from svmqp._programs.derivatives import Gradient
from svmqp._programs.expressions import copied, flat, shaped, value_of
from svmqp._programs.formulation import Formulation
from svmqp._programs.functions import Functions, use_of
from svmqp._programs.identity import Key
from svmqp._programs.parse import Parser

_ROUNDING_SHARE = 1e-6  # of a size, so that a violation of 1e-9 of this is a few rounding errors
_CANCELLATION = 100  # how far one move can fall short of the worst, where entries of both signs are summed
_FEW_VARIABLES = 8  # up to this many scalar variables are each worth a line search of their own


class Lowering:
    """`form` is what the solvers get. `stated` keeps the user's own variables and constraints.

    A program's variables are the user's own, so for a program nothing is folded.
    """

    _samples = 0  # of the stated form, where not all its terms are
    _absorbed: Any = None  # where nothing was folded

    def __init__(self, formulation: Formulation, *, for_program: bool) -> None:
        self.formulation = formulation
        self.objective = formulation.objective
        self.constraints = formulation._each_constraint
        self._parse()
        self.functions = self._functions(for_program)
        if twins := self.functions.spelled_out():
            self._replace(twins)
            self.functions = self._functions(for_program)
        if self.functions.written_out:
            self._replace(self.functions.write_out(self.parser.variables.values()))
        self.layout = layout = self.functions.layout(self.parser)
        self._norms = {self.parser.name("tau"): pair for pair in self.parser.norms.items()}
        self._system, self._blocks = self._stated_system()
        self._free = self._kept = np.arange(layout.model_size, layout.size)  # the places of u in x
        self._rewritten = Rewritten(self._system)
        self.form = centred(self.stated if for_program else self._folded())

    @cached_property
    def stated(self) -> Form:
        return self._form(self._system, self._blocks, self._free, self.functions.ridge, samples=self._samples)

    def stated_beta(self, beta: Array, vector: Array) -> Array:
        """The multipliers of the stated form, in its own units, from those of the solved one."""
        if self._absorbed is None:
            return beta
        form = self.form
        stated = self.stated
        own = form.weight * beta[: len(self._absorbed.system.terms)]
        if self._absorbed.rows.any():
            pull = form.weight * form.pull(beta, precise=False)[0] - self.functions.ridge * vector
            own = self._absorbed.beta_back(own, vector, pull)
        own = self._rewritten.beta_back(own) / stated.weight
        # Then come the term of a linear cost on the model, if there is one, and the norms.
        linear = stated.terms.upper[len(own) : len(stated.terms) - len(self._norms)]
        return np.concatenate([own, linear, beta[[row for row, _ in form.norms]]])

    def stated_unknowns(self, unknowns: Unknowns) -> Unknowns:
        """A model of the solved form, with the variables that were folded."""
        x = np.zeros(self.layout.size)
        x[self._kept] = unknowns.u
        x = self.layout.vector(unknowns._replace(u=x[self._free]))
        return unknowns._replace(u=self._rewritten.x_back(x)[self._free])

    def values(self, unknowns: Unknowns) -> dict[int, Any]:
        """What each placeholder and variable is, for a model of the solved form."""
        return self._bound(self.stated_unknowns(unknowns), any_w=False)

    def sensitivities(self, values: dict[int, Any], stated_beta: Array) -> dict[Key, Any]:
        """The gradient of the Lagrangian in each parameter, at the optimum's values and multipliers."""
        parser = self.parser
        gradient = Gradient(values)
        paid = {atom: each for atom, each in parser.epigraphs.items() if atom not in parser.smooth}
        gradient.add(self.objective, np.ones(1), paid)
        for product, weights in parser.scaled_squares:
            gradient.add(product, 2 * weights * flat(value_of(product, values)), {}, only_constants=True)
        for rows, block in zip(parser.rows, self._blocks, strict=True):
            if rows.expression is not None:
                gradient.add(rows.expression, self.stated.weight * stated_beta[block.rows], parser.epigraphs)
        return gradient.by_key

    def _functions(self, wants_features: bool) -> Functions:
        uses = [use_of(function, self.parser) for function in self.formulation._functions]
        return Functions(uses, wants_features=wants_features)

    def _new_parser(self) -> Parser:
        return Parser()

    def _stated_system(self) -> tuple[System, list[Block]]:
        return self.parser.system(self.layout.places, self.layout.size)

    def _replace(self, twins: dict[int, Any]) -> None:
        self.objective, self.constraints = copied((self.objective, self.constraints), twins)
        self._parse()

    def _parse(self) -> None:
        self.parser = self._new_parser()
        self.parser.minimise(self.objective)
        for name, constraint, in_list in self.constraints:
            self.parser.require(name, constraint, in_list=in_list)

    def _folded(self) -> Form:
        layout = self.layout
        points = layout.points
        is_foldable = np.arange(layout.size) >= layout.model_size
        is_foldable[layout.intercepts[layout.intercepts >= 0]] = False
        for helper in self.parser.norms.values():
            is_foldable[layout.places[helper]] = False
        folded, is_gone = fold(self._system, is_foldable)
        self._rewritten = folded.then(tidy(folded.system, points))
        self._kept = self._free[~is_gone[self._free]]
        # A norm's conjugate is known only beside the same ridge on all its weights.
        self._absorbed = Absorbed(
            self._rewritten.system, points, points if self._norms else layout.model_size
        )
        system = self._absorbed.system
        samples = int(np.flatnonzero(system.firsts < points).max(initial=-1)) + 1
        for _, rows, *_ in system.terms.atoms:  # a term's rows stay in one block
            samples = int((rows[rows[:, 0] < samples] + 1).max(initial=samples))
        blocks = [
            Block(name, slice(start, stop), (stop - start,))
            for name, start, stop in (("beta", 0, samples), ("rest", samples, len(system.terms)))
            if stop > start
        ]
        ridge = self.functions.ridge + self._absorbed.ridge
        return self._form(system, blocks, self._kept, ridge, self._absorbed.l1, samples)

    def _form(
        self, system: System, blocks: list[Block], kept: Array, ridge: Any, l1: Any = 0.0, samples: int = 0
    ) -> Form:
        """`kept` has the places in x that make up u. By default all terms are `samples`."""
        layout = self.layout
        weight = float(np.max(ridge)) or 1.0
        norms = []

        def add(name: str, row: Array, term: Terms) -> None:
            nonlocal system, blocks
            blocks = [*blocks, Block(name, slice(len(system.terms), len(system.terms) + 1), ())]
            system = system.extended(row[None], term)

        # A cost on the scores or on w is one more term, and a form has at least one.
        on_model = np.where(np.arange(layout.size) < layout.model_size, system.costs, 0.0)
        if (slope := on_model.any()) or not blocks:
            add("linear", -on_model, Terms.of(0.0, slope, slope))
        samples = samples or len(system.terms)
        for name, (key, helper) in self._norms.items():
            norms.append(Norm(len(system.terms), self.functions.scales(key)))
            add(name, np.arange(layout.size) == layout.places[helper], Terms.at_least(0.0))
        S = system.matrix[:, : layout.points]
        A = system.matrix[:, layout.points : layout.model_size]
        free = layout.names(kept)
        scalars = [each for each in free if not each.shape]
        if norms or not (system.terms.is_box | system.terms.logistic).all():
            scalars = []
        elif len(scalars) > _FEW_VARIABLES:
            scalars = [each for each in scalars if each.is_intercept]
        return Form(
            source=self.formulation,
            space=self.functions.space,
            regulariser=Regulariser(_shortest(ridge / weight), _shortest(l1 / weight)),
            terms=system.terms.weighted(1 / weight),
            on_scores=None if len(blocks) == 1 and _is_identity(S) else S,
            on_w=A if A.nnz else None,
            on_free=cancelled_product(system.matrix, layout.lift(kept)),
            costs=system.costs[kept] / weight,
            blocks=tuple(blocks),
            free=free,
            samples=samples,
            origin=np.zeros(len(kept)),
            directions=np.equal.outer([each.columns.start for each in scalars], np.arange(len(kept))).astype(
                float
            ),
            constant=system.constant,
            weight=weight,
            norms=tuple(norms),
            parts=tuple(self.parser.parts),
            lowering=self,
        )

    def _bound(self, unknowns: Unknowns, *, any_w: bool = True) -> dict[int, Any]:
        """Where w appears only in ‖w‖², any w of the right length gives the same objective."""
        x = self.layout.vector(unknowns)
        bound = {each.id: shaped(x[at], each.shape) for each, at in self.layout.places.items()}
        return self.functions.values(unknowns.norms, any_w=any_w) | bound

    @cached_property
    def _sizes_per_score(self) -> Array:
        return natural_sizes(self.stated, 1.0)[1]

    def evaluate(self, unknowns: Unknowns, sizes: Unknowns) -> tuple[float, dict[str, float]]:
        """The user's own expressions, at a model of the solved form."""
        stated = self.stated
        unknowns = self.stated_unknowns(unknowns)
        values = self._bound(unknowns)
        kept = self._kept - self.layout.model_size
        # A folded variable is computed from the scores, and so is as exact as they are.
        u = np.abs(unknowns.u) + self._sizes_per_score * sizes.products.min()
        origin = stated.origin.copy()
        u[kept] = sizes.u
        origin[kept] = self.form.origin
        sizes = sizes._replace(u=u)
        violations = stated.terms.violations(stated.terms.target - stated.readings(*unknowns[:3]))
        # A far-off mean of the targets must not hide a violation, though float64 rounds at that size.
        own = term_sizes(stated.moved_to(origin), sizes) + _ROUNDING_SHARE * np.abs(stated.terms.target)
        for (_, constraint, _), part in zip(self.constraints, self.parser.parts, strict=True):
            if isinstance(constraint, Inequality | Equality):
                at = stated.rows_by_name[part.blocks[0]]
                excess = flat(value_of(constraint.expr, values))
                violations[at] = np.abs(excess) if isinstance(constraint, Equality) else excess.clip(0)
                if violations[at].any() and not constraint.expr.is_affine():
                    # A helper takes its size from its cone, whose constants ignore the user's units.
                    own[at] = np.fmin(own[at], self._written_size(constraint, unknowns, sizes))
        return self._objective(unknowns, values), relative_violations(stated, violations, own)

    def _objective(self, unknowns: Unknowns, values: dict[int, Any]) -> float:
        return float(np.sum(value_of(self.objective, values)))

    def _written_size(self, constraint: Any, unknowns: Unknowns, sizes: Unknowns) -> Array:
        """How large its two sides get when each unknown moves by its own size, in no regular pattern."""
        step = sizes.products.max() / (self.functions.space.lengths.max() or 1.0)
        products, w, u = (
            x + size * np.cos(np.arange(len(x))) for x, size in zip(unknowns[:3], sizes, strict=False)
        )
        values = self._bound(Unknowns(products, w, u, [norm + step for norm in unknowns.norms]))
        both = sum(np.abs(dense(value_of(side, values))) for side in constraint.args)
        return _CANCELLATION * flat(np.where(both > 0, both, np.inf))


def _is_identity(S: Matrix) -> bool:
    return S.shape == (S.nnz, S.nnz) and (S.diagonal() == 1).all()


def _shortest(values: Any) -> Any:
    """One number where all are the same."""
    return float(np.max(values)) if np.ptp(values) == 0 else values
