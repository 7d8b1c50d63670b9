"""The solve loop: follow the dispatcher's steps until one is certified."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._methods.polish import polished
from svmqp._methods.progress import is_final, is_rounded
from svmqp._optimality.certificate import FEASIBILITY
from svmqp._optimality.rays import falling_variables
from svmqp._optimality.repair import is_balanced, repaired
from svmqp._optimality.verdict import Verdict, as_given, better
from svmqp._process import cached_property, is_from_signal_handler
from svmqp._solving import outcome
from svmqp._solving.dispatch import FALLBACK_ROWS, NATIVE_KERNEL_ROWS, Facts, Step, dispatch, why_slow
from svmqp._solving.facts import facts_of
from svmqp._solving.feasibility import check_all, check_constraints, check_margins, unbounded, within_budget
from svmqp._solving.native import solve_natively
from svmqp._solving.options import Options
from svmqp._solving.route import Attempt, Route
from svmqp._solving.through_cvxpy import Answer, answer_of
from svmqp.errors import InputError, SvmqpError, _message_of


class Attempts:
    """At a form of terms alone. `name` and `solver` fix the program and the solver.

    A budget and cones each have a subclass, which replaces the public methods that do not suit them.
    """

    def __init__(self, form: Form, options: Options, name: str | None = None, solver: str | None = None):
        self.form, self.options, self.name, self.solver = form, options, name, solver
        self.tol, self.watch = options.tol, options.watch
        self.made: list[Attempt] = []
        self.best: Verdict | None = None
        self.is_over = False

    def run(self) -> tuple[Verdict, Route]:
        """The best answer of all steps, certified or not."""
        steps = dispatch(self.facts, self.name, self.solver)
        self.chosen = steps[0]
        if (verdict := within_budget(self.form, self.options)) is not None:
            reason = "the budget does not bind, so w = 0 and no solver ran"
            return verdict, Route(*self.chosen[:2], reason, (), self.watch.seconds)
        with np.errstate(all="ignore"):  # a failed attempt may hold anything, and its certificate says so
            self._check_first()
            self.follow(steps)
            if not (self.watch.expired or (self.best and self.best.certificate.ok)):
                self._raise_if_unsolvable()
            self.last_resort()
        if self.best is None:
            raise outcome.no_answer(self.form, tuple(self.made), self.options)
        return self.best, Route(*self.chosen[:3], tuple(self.made), self.watch.seconds)

    @cached_property
    def optimum(self) -> Verdict:
        return self.run()[0]

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.form, self.engine_form, self.options, self.solver)

    @property
    def engine_form(self) -> Form:
        """What the engines and the polish work on."""
        return self.form

    def follow(self, steps: list[Step]) -> None:
        for step in steps:
            if self.is_over or (self.made and self.watch.expired):
                return
            if reason := why_slow(self.facts, step, is_asked=bool(self.name or self.solver)):
                self.watch.announce(reason)
            started = self.watch.seconds
            status, verdict, note = self._take(step)
            gap = verdict.certificate.gap if verdict else math.inf
            self.made.append(Attempt(step.form, step.solver, status, gap, self.watch.seconds - started))
            if verdict:
                self._keep(verdict, step, note)
                self.is_over = not self.options.polish or self.is_final(verdict)
            elif step.solver == "native":
                if self.solver:
                    raise outcome.no_engine(status)
                rest = dispatch(replace(self.facts, not_native="any problem here", has_start=False))
                return self.follow(rest)
            if not self.is_over:
                self.watch.report(gap, self.tol)

    def last_resort(self) -> None:
        is_worth_it = self.best is None or not (self.watch.expired or self.facts.rows > FALLBACK_ROWS)
        if is_worth_it and self.options.polish and not self.is_over:
            note = "no solver gave a usable start, so the polish began at 0"
            self._keep(self.polished(self.form.zero), self.chosen, note)

    def on_engine(self) -> Verdict:
        return solve_natively(self.form, self.options, self.tol)

    def through_cvxpy(self, step: Step) -> tuple[str, Answer | None]:
        """Where the polish follows, a solver need only find which terms are on their bounds."""
        accuracy = 1e-9 if step.solver != "osqp" else 1e-5 if self.options.polish else 1e-7
        return answer_of(self.form, step, self.options, accuracy)

    def polished(self, candidate: Candidate) -> Verdict:
        return polished(self.form, candidate, self.tol, self.watch, self.options.cache_mb)

    def as_given(self, candidate: Candidate) -> Verdict:
        return as_given(self.form, candidate, self.tol)

    def better(self, verdict: Verdict) -> Verdict:
        return better(self.best, verdict)

    def is_final(self, verdict: Verdict) -> bool:
        """Whether no later step is worth its time."""
        first, last = self.made[0], self.made[-1]
        is_second_opinion = first.solver == "native" != last.solver and first.status == "solved"
        is_slow = is_second_opinion and self.facts.rows > NATIVE_KERNEL_ROWS
        return (
            is_final(self.engine_form, verdict, self.tol)
            or (is_slow and not last.gap < min(first.gap / 2, 1.0))
            or (self.options.prefers_native and is_rounded(verdict))
        )

    def check_feasible(self) -> None:
        check_all(self.form, self.watch)

    def falling(self) -> list[str]:
        """The variables that can lower the objective without limit."""
        if not self.form.has_costs:  # then it is never negative, whatever a solver says
            return []
        # The folded form first, as it has no slacks to take the blame.
        names = falling_variables(self.form) or falling_variables(self.form.stated)
        return names or ["w"] * self.is_called_unbounded

    @property
    def is_called_unbounded(self) -> bool:
        """A dual with no solution means a primal with no bound."""
        said = [each.status == ("infeasible" if each.form == "dual" else "unbounded") for each in self.made]
        return any(said) and not any(each.status in ("solved", "nearly solved") for each in self.made)

    def _check_first(self) -> None:
        """Without a solution the dual rises for ever, or has no point, and solvers are slow to tell."""
        check_margins(form := self.form, self.watch)
        check_constraints(form, self.watch)
        if form.has_costs and not is_balanced(form, repaired(form, form.zero.beta).beta):
            self._raise_if_unbounded()

    def _raise_if_unsolvable(self) -> None:
        if self.best is None or max(self.best.certificate.residuals.values()) > FEASIBILITY:
            self.check_feasible()
        self._raise_if_unbounded()

    def _raise_if_unbounded(self) -> None:
        if names := self.falling():
            raise unbounded(names)

    def _take(self, step: Step) -> tuple[str, Verdict | None, str]:
        """The solver's own status, the verdict if it gave an answer, and a note for the route."""
        if step.solver == "native":
            return *self._natively(), ""
        if step.solver == "polish":
            assert self.options.start is not None
            return "solved", self.polished(self.options.start), ""
        try:
            status, answer = self.through_cvxpy(step)
        except InputError as error:
            if self.made and self.made[0].solver == "native" and self.made[0].status.startswith("failed"):
                lead = f"The native engine {self.made[0].status}. A general solver cannot stand in: "
                error.args = (lead + _message_of(error),)
            raise
        if answer is None:
            return status, None, ""
        finish = self.polished if self.options.polish else self.as_given
        return status, finish(answer.candidate), answer.note

    def _natively(self) -> tuple[str, Verdict | None]:
        """No verdict if the engine broke, as it does where numba cannot be imported or cannot compile."""
        try:
            verdict = self.on_engine()
        except Exception as error:
            if isinstance(error, SvmqpError | MemoryError) or is_from_signal_handler(error):
                raise  # no other solver would help
            return f"failed: {type(error).__name__}: {error}".splitlines()[0][:200], None
        return "out of time" if self.watch.expired else "solved", verdict

    def _keep(self, verdict: Verdict, step: Step, note: str) -> None:
        if self.better(verdict) is verdict:
            self.best, self.chosen = verdict, step.noted(note)
