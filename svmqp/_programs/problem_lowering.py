"""A problem with expressions of the user's is a formulation whose loss is already made of terms."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import Draft
from svmqp._form.fold import System, fold
from svmqp._form.form import Block, Form, Unknowns
from svmqp._form.lower import LOWERINGS, drafted, unfold_slacks
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._form.tidy import tidy
from svmqp._linalg.arrays import scaled_columns
from svmqp._optimality.certificate import term_values
from svmqp._problem import Problem
from svmqp._programs.expressions import value_of
from svmqp._programs.formulation import Formulation
from svmqp._programs.functions import Functions, Use
from svmqp._programs.layout import Layout
from svmqp._programs.lowering import Lowering
from svmqp._programs.parse import Parser
from svmqp._programs.trace import Trace

# The displays and the solution know the problem's own blocks and variables by these names.
_RESERVED = {"alpha", "alpha_star", "beta", "mu", "delta", "C", "loss", "linear", "rho", "epsilon", "slack"}


class ProblemLowering(Lowering):
    """`plain` is the form without the constraints. The stated form begins with its terms and variables."""

    def __init__(self, trace: Trace, space: Space, for_program: bool) -> None:
        self.trace = trace
        self._cost = 0.0
        self.plain = drafted(trace.problem, space, self._add_loss)
        self._samples = self.plain.samples
        penalty = cp.Constant(0.0) if trace.penalty is None else trace.penalty
        super().__init__(Formulation(penalty, trace.constraints), for_program=for_program)

    def _add_loss(self, problem: Problem, draft: Draft) -> None:
        if self.trace.loss is not None:
            return self._add_custom_loss(problem, draft)
        LOWERINGS[problem._kind](problem, draft)
        if self.trace.reads_slack and "slack" not in draft.free:
            unfold_slacks(problem, draft)

    def _add_custom_loss(self, problem: Problem, draft: Draft) -> None:
        """Folded on its own, so that each row has one multiplier, as under a built-in loss."""
        parser = Parser()
        count = len(problem.y)
        name = "beta" if problem.classes is None else "alpha"
        parser.minimise(self.trace.loss)
        layout = Layout(0, 0)
        for variable in dict.fromkeys([self.trace.scores, *parser.variables.values()]):
            layout.add("", variable)
        system = parser.system(layout.places, layout.size)[0]
        folded, is_gone = fold(system, np.arange(layout.size) >= count)
        system = tidy(folded.system, count).system
        helpers = np.flatnonzero(~is_gone)[count:]
        rows = sp.eye_array(count, draft.points)
        free = {}
        self._cost = system.constant
        if len(helpers):
            draft.variable("s", helpers.shape, cost=system.costs[helpers])
            free["s"] = system.matrix[:, helpers]
        if len(system.terms):
            residual = "loss" if system.terms.is_hard.any() else ""
            draft.add(
                name, system.terms, scores=system.matrix[:, :count] @ rows, free=free, residual=residual
            )
        if system.costs[:count].any():
            draft.add("linear", Terms.of(0.0, 1.0, 1.0), scores=-system.costs[None, :count] @ rows)

    def _new_parser(self) -> Parser:
        parser = Parser()
        plain = self.plain
        trace = self.trace
        parser.taken.update(_RESERVED, plain.rows_by_name, (free.name for free in plain.free))
        known = {"w0": trace.function.w0, "slack": trace.slack}
        free = [known.get(each.name, cp.Variable(each.shape, name=each.name)) for each in plain.free]
        parser.register(trace.scores, *free)
        return parser

    def _functions(self, wants_features: bool) -> Functions:
        trace = self.trace
        space = self.plain.space
        self.parser.taken -= {free.name for free in self.plain.free}  # they are named next, before the user's
        places = np.split(np.arange(space.gram.size), np.cumsum([each.size for each in trace.calls]))
        ridge = 1.0 if trace.penalty is None else 2 * sum(self.parser.squared_norms.values())
        calls = list(zip(trace.calls, places, strict=False))
        return Functions([Use(trace.function, space.gram.points, calls, ridge, trace.reads_w)], space=space)

    def _stated_system(self) -> tuple[System, list[Block]]:
        """The terms of `plain` come first. `_objective` checks their formulas."""
        plain = self.plain
        layout = self.layout
        count = len(plain.terms)
        written, blocks = super()._stated_system()
        is_read = np.ones_like(plain.costs)
        is_read[plain.columns("w0")] = 0.0  # the scores include it
        parts = (
            plain.score_matrix,
            (count, layout.model_size - layout.points),
            scaled_columns(plain.on_free, is_read),
        )
        matrix = sp.hstack([*map(sp.csr_array, parts)])
        matrix.resize(count, layout.size)
        written.costs[layout.model_size :][: len(plain.costs)] += plain.costs
        system = System(matrix, plain.terms, written.costs, written.constant + self._cost)
        return system.extended(written.matrix, written.terms), [
            *(replace(each, formula=None) for each in plain.blocks),
            *(replace(each, rows=slice(count + each.rows.start, count + each.rows.stop)) for each in blocks),
        ]

    def _form(self, *arguments: Any, **options: Any) -> Form:
        form = super()._form(*arguments, **options)
        regulariser = self.plain.regulariser if self.trace.penalty is None else form.regulariser
        return replace(form, source=self.plain.source, regulariser=regulariser)

    def _objective(self, unknowns: Unknowns, values: dict[int, Any]) -> float:
        """With the loss by its own formula."""
        plain = self.plain
        trace = self.trace
        products, w, u, _ = unknowns
        u = u[: len(plain.costs)]
        if trace.loss is None:
            loss = plain.costs @ u + term_values(plain, plain.readings(products, w, u)).sum()
        else:
            loss = np.sum(value_of(trace.loss, values))
        if trace.penalty is None:
            return float(loss + plain.regulariser.value(plain.space, w, products))
        return float(loss) + super()._objective(unknowns, values)
