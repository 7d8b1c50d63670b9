"""A problem with expressions of the user's is a formulation whose loss is already made of terms."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import Draft
from svmqp._form.fold import fold
from svmqp._form.form import Form, Unknowns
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
from svmqp._programs.lowering import Lowering
from svmqp._programs.parse import Parser
from svmqp._programs.trace import Trace

# The displays and the solution know the problem's own blocks and variables by these names.
_RESERVED = {"alpha", "alpha_star", "beta", "mu", "delta", "C", "loss", "linear", "rho", "epsilon", "slack"}


class ProblemLowering(Lowering):
    """`plain` is the form without the constraints. The stated form begins with its terms and variables."""

    def __init__(self, trace: Trace, space: Space) -> None:
        self.trace, self._variables = trace, {"w0": trace.function.w0, "slack": trace.slack}
        self._cost: Any = 0.0
        self.plain = drafted(trace.problem, space, self._add_loss)
        penalty = cp.Constant(0.0) if trace.penalty is None else trace.penalty
        super().__init__(
            Formulation(penalty, tuple(trace.constraints), (trace.function,), ()), wants_features=False
        )

    def _add_loss(self, problem: Problem, draft: Draft) -> None:
        if self.trace.loss is not None:
            return self._add_custom_loss(problem, draft)
        LOWERINGS[problem._kind](problem, draft)
        if self.trace.reads_slack and "slack" not in draft.free:
            unfold_slacks(problem, draft)

    def _add_custom_loss(self, problem: Problem, draft: Draft) -> None:
        """Folded on its own, so that each row has one multiplier, as under a built-in loss."""
        parser, scores, count = Parser(set()), self.trace.scores, len(problem.y)
        name = "beta" if problem.classes is None else "alpha"
        parser.minimise(self.trace.loss)
        system = parser.system(list(({scores.id: scores} | parser.variables).values()))[0]
        folded, is_gone = fold(system, np.arange(len(system.costs)) >= count)
        system, helpers = tidy(folded.system, count).system, np.flatnonzero(~is_gone)[count:]
        rows, free, self._cost = sp.eye_array(count, draft.points), {}, system.constant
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
        parser, plain, trace = super()._new_parser(), self.plain, self.trace
        parser.taken |= (
            _RESERVED | {block.name for block in plain.blocks} | {free.name for free in plain.free}
        )
        variables = [
            cp.vec(self._variables.get(free.name, cp.Variable(free.shape, name=free.name)), order="F")
            for free in plain.free
        ]
        x = cp.hstack([trace.scores, *variables])
        parser.minimise(np.append(np.zeros(trace.scores.size), plain.costs) @ x + self._cost)
        on_scores = sp.eye_array(len(plain.terms)) if plain.on_scores is None else plain.on_scores
        is_read = np.ones(len(plain.costs))
        is_read[plain.columns("w0")] = 0.0  # the scores include it
        on_free = sp.csr_array(scaled_columns(plain.on_free, is_read))
        matrix = sp.hstack([on_scores.tocsr()[:, : trace.scores.size], on_free], format="csr")
        for block in plain.blocks:
            parser.add_terms(block.name, block.shape, plain.terms.take(block.rows), matrix[block.rows], x)
        return parser

    def _functions(self, wants_features: bool) -> Functions:
        trace, space = self.trace, self.plain.space
        self.parser.taken -= {free.name for free in self.plain.free}  # they are named next, before the user's
        places = np.split(np.arange(space.gram.size), np.cumsum([each.size for each in trace.calls]))
        ridge = 1.0 if trace.penalty is None else 2 * sum(self.parser.squared_norms.values())
        calls = list(zip(trace.calls, places, strict=False))
        return Functions([Use(trace.function, space.gram.points, calls, ridge, trace.reads_w)], space=space)

    def _form(self, *arguments: Any, samples: int | None) -> Form:
        form, plain = super()._form(*arguments, samples=samples), self.plain
        if self.trace.penalty is None:
            form = replace(form, regulariser=plain.regulariser)
        if samples is None:  # the stated form, whose formulas `_as_written` checks
            blocks = tuple(replace(block, formula=None) for block in plain.blocks)
            form = replace(form, blocks=blocks + form.blocks[len(blocks) :], samples=plain.samples)
        return replace(form, source=plain.source)

    def _as_written(self, unknowns: Unknowns, *rest: Any) -> tuple[float, dict[str, float]]:
        """With the loss by its own formula."""
        (objective, residuals), plain, trace = super()._as_written(unknowns, *rest), self.plain, self.trace
        products, w, u = unknowns.products, unknowns.w, unknowns.u[: len(plain.costs)]
        readings = plain.readings(products, w, u)
        if trace.penalty is None:
            objective += float(plain.regulariser.value(plain.space, w, products))
        if trace.loss is None:
            objective += plain.costs @ u + term_values(plain, readings).sum()
        else:
            objective += np.sum(value_of(trace.loss, self._bound(unknowns)))
        return float(objective), residuals
