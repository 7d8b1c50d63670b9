"""The attempts at a form with cones. No engine or polish takes it, and its lower bound is the solver's."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp._form.constraints import with_room
from svmqp._form.form import Candidate, Form, SolverBound
from svmqp._linalg.arrays import Array
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.rays import falling_variables
from svmqp._optimality.repair import DualPoint
from svmqp._optimality.verdict import Verdict, judged, model_vector
from svmqp._process import cached_property
from svmqp._solving.attempts import Attempts
from svmqp._solving.dispatch import SOLVERS, Facts, Step
from svmqp._solving.facts import facts_of
from svmqp._solving.feasibility import check_conflicts
from svmqp._solving.reduced import is_reducible, reduced_answer
from svmqp._solving.through_cvxpy import Answer, answer_of

_NEGLIGIBLE = 1e-6  # beside a typical residual: what a solver leaves of one that is 0
_NOISE = 1e-9  # beside the largest multiplier: what it leaves of one that is 0
# A weight's effect beside the largest, which counts as at least the second of a score.
_FAINT, _FAINTEST = 1e-8, 1e-3
_SAYS_NOTHING, _NEARLY_FEASIBLE = 0.5, 1e-6


class ConicAttempts(Attempts):
    objective_size = 0.0  # from the first round, to scale the twins of the second by

    @cached_property
    def facts(self) -> Facts:
        facts, name = facts_of(self.form, self.form, self.options, self.solver), self.form.cones.name
        reducible = is_reducible(self.form)
        return replace(facts, cones=name, not_native=name, reducible=reducible, l1=False, has_start=False)

    def follow(self, steps: list[Step]) -> None:
        super().follow(steps)
        if self.best and 0 < (size := abs(self.best.certificate.primal - self.form.constant)) < math.inf:
            self.objective_size = size
            super().follow(steps)

    def last_resort(self) -> None:
        self.chosen = self.chosen.noted(f"{self.form.cones.name} keeps it on the solver's basis")

    def through_cvxpy(self, step: Step) -> tuple[str, Answer | None]:
        answer = partial(self._answer, step)
        return reduced_answer(self.form, answer, self.watch) if step.reduced else answer(self.form)

    def polished(self, candidate: Candidate) -> Verdict:
        """Cones cannot be solved again, so only set the zeros and bounds that the solver made clear."""
        form, bound, trials = self.form, candidate.bound, []
        assert bound is not None
        vector, least = model_vector(form, candidate), form.cones.least
        if not form.has_costs and bound.value - bound.doubt <= least + _NEGLIGIBLE * form.target_size:
            # No solver has a small relative gap at an optimum of 0, but β = 0 proves it.
            idle = SolverBound(least, 0.0, tuple(0 * each for each in bound.multipliers))
            trials += [Candidate(0 * candidate.beta, w, candidate.u, idle) for w in (0 * vector, vector)]
        if np.any(form.regulariser.l1):
            sizes = np.abs(vector) * form.space.feature_sizes
            is_faint = sizes <= _FAINT * max(sizes.max(), _FAINTEST * form.target_size)
            trials.append(replace(candidate, w=np.where(is_faint, 0.0, vector)))
        for trial in [*trials, candidate]:
            if (verdict := self.as_given(trial)).certificate.ok:
                break
        return replace(verdict, beta=_complementary(form, verdict))

    def as_given(self, candidate: Candidate) -> Verdict:
        """Numbers that no solver gave are held to the bound of a solve."""
        candidate = replace(candidate, bound=candidate.bound or self.optimum.bound)
        return judged(self.form, candidate, DualPoint(candidate.beta, {}), self.tol, keeps_u=True)

    def better(self, verdict: Verdict) -> Verdict:
        return min(self.best or verdict, verdict, key=lambda each: _rank(each.certificate))

    def is_final(self, verdict: Verdict) -> bool:
        return verdict.certificate.ok

    def check_feasible(self) -> None:
        super().check_feasible()
        if self.form.cones.has_constraints:
            check_conflicts(self.form, with_room(self.form.stated), self.watch)

    def falling(self) -> list[str]:
        """A ray of the terms alone may leave the cones, so a solver must have found one first."""
        stated, has_objective = self.form.stated, self.form.cones.has_objective
        if not ((self.form.has_costs or has_objective) and self.is_called_unbounded):
            return []
        intercepts = [free.name for free in stated.free if free.is_intercept and has_objective]
        return falling_variables(stated) or intercepts or ["w"]

    def _answer(self, step: Step, form: Form) -> tuple[str, Answer | None]:
        # A twin that is scaled by an earlier objective needs less to spare.
        accuracy = min(1e-8, max(self.tol / (30 if self.objective_size else 1000), 1e-13))
        status, answer = answer_of(form, step, self.options, accuracy, self.objective_size)
        if answer is None or step.solver in SOLVERS:
            return status, answer
        # Only our own solvers give a lower bound.
        step, options = step._replace(solver="clarabel"), replace(self.options, solver_options={})
        ours = answer_of(form, step, options, accuracy, self.objective_size)[1] or answer
        return status, answer._replace(candidate=replace(answer.candidate, bound=ours.candidate.bound))


def _rank(certificate: Certificate) -> tuple[float, float]:
    """A gap near 1, as at an optimum of 0, says nothing. Then the objective decides."""
    if certificate._worst < _SAYS_NOTHING:
        return certificate._worst, 0.0
    violation = max(
        (size for name, size in certificate.residuals.items() if name != "round-off"), default=0.0
    )
    return _SAYS_NOTHING + violation * (violation > _NEARLY_FEASIBLE), certificate.primal


def _complementary(form: Form, verdict: Verdict) -> Array:
    """β on its bound wherever the term's residual clearly demands it."""
    terms, model = form.terms, verdict.model
    residuals = (terms.target - form.readings(model.products, model.vector, model.u)).astype(float)
    beta = np.clip(verdict.beta, terms.lower, terms.upper)
    is_free = np.isinf(terms.lower) & np.isinf(terms.upper)
    beta[is_free & (np.abs(beta) <= _NOISE * np.abs(beta).max(initial=0.0))] = 0.0
    clear = _NEGLIGIBLE * form.spread * np.maximum(form.gains, abs(form.on_free).sum(axis=1))
    below, above = terms.response(residuals - clear), terms.response(residuals + clear)
    return np.where((below == above) & np.isfinite(above) & ~np.asarray(terms.logistic), above, beta)
