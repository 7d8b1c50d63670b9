"""The attempts at a slack budget. The engines and the polish work on soft margins, in a search on C."""

from __future__ import annotations

from dataclasses import replace

from svmqp._form.form import Candidate, Form
from svmqp._methods.budget import natural_C, search_budget
from svmqp._methods.polish import polished
from svmqp._methods.progress import is_hopeless
from svmqp._optimality.budget import SPARE, at_own_price, least_price, priced
from svmqp._optimality.repair import repaired
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._process import cached_property
from svmqp._solving import outcome
from svmqp._solving.attempts import Attempts
from svmqp._solving.dispatch import dispatch
from svmqp._solving.native import solve_natively
from svmqp._solving.route import Route
from svmqp.errors import SvmqpWarning


class BudgetAttempts(Attempts):
    def run(self) -> tuple[Verdict, Route]:
        budget = self.form.budget
        assert budget is not None
        step, at_zero = dispatch(self.facts, self.name, self.solver)[0], self._concluded(self.form.zero)
        needed = float(at_zero.model.u[self.form.slacks.columns].sum())
        if needed > budget.limit or not at_zero.certificate.ok:
            return super().run()
        if self.options.polish:
            message = (
                f"The budget {budget.limit:g} does not bind: w = 0 needs a total slack of only "
                f"{needed:g}, so the model ignores its input. Choose a smaller budget."
            )
            outcome.warn(SvmqpWarning(message))
        reason = "the budget does not bind, so w = 0 and no solver ran"
        return at_zero, Route(step.form, step.solver, reason, (), self.watch.seconds)

    @cached_property
    def engine_form(self) -> Form:
        return priced(self.form, self.form.zero, 1.0)[0]

    def on_engine(self) -> Verdict:
        def solve(soft: Form, start: Candidate) -> Verdict:
            options = replace(self.options, start=Candidate(repaired(soft, start.beta).beta))
            return solve_natively(soft, options, self.tol / SPARE)

        return search_budget(self.form, solve, self.form.zero, natural_C(self.form), self.tol, self.watch)

    def polished(self, candidate: Candidate) -> Verdict:
        form, tol, watch = self.form, self.tol, self.watch
        if watch.expired:
            return self._concluded(candidate)
        C = least_price(form, candidate.beta) or natural_C(form)
        verdict = search_budget(
            form, lambda soft, start: polished(soft, start, tol, watch), candidate, C, tol, watch
        )
        if verdict.certificate.ok or is_hopeless(self.engine_form, verdict):
            return verdict
        if form.original.parts:  # under side constraints the budget may not bind, and then no C is right
            candidate = super().polished(candidate).candidate
        return better(verdict, self._concluded(candidate))

    def as_given(self, candidate: Candidate) -> Verdict:
        return at_own_price(as_given, self.form, candidate, self.tol)

    def _concluded(self, candidate: Candidate) -> Verdict:
        return at_own_price(conclude, self.form, candidate, self.tol)
