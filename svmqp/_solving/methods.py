"""The methods. Each says why it cannot take a form, or runs on it. None needs to be trusted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._methods.polish import finished, polished
from svmqp._methods.progress import is_hopeless, is_rounded
from svmqp._optimality.verdict import Verdict, as_given, better, conclude
from svmqp._process import is_from_signal_handler
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.program import built
from svmqp._solving.options import Options
from svmqp._watch import load_off_the_clock
from svmqp.errors import InputError, SvmqpError

OWN_SOLVERS = ("osqp", "ecos", "clarabel")
MOST_FREE_VARIABLES = 64  # of an engine, where each costs a pass over every block
_ROWS_FOR_A_NORM = 3000  # from here on, a start from the kernel engine saves the general method time
_EXACT_GAP = 1e-12
_POLISH_GAIN = 2  # the most by which the polish divides a gap that is all round-off


class Outcome(NamedTuple):
    """A method's own status, the verdict on its answer if it gave one, and a note for the route."""

    status: str
    verdict: Verdict | None = None
    note: str = ""


@dataclass(frozen=True)
class Method:
    """`program` and `solver` name it in a route, and `reason` says why it runs."""

    program: str
    solver: str
    reason: str

    def refusal(self, form: Form) -> str:
        """Why it cannot take the form, or nothing."""
        return ""

    def run(self, form: Form, options: Options) -> Outcome:
        raise NotImplementedError


class General(Method):
    """The general Newton method, which takes any form from any start."""

    def run(self, form: Form, options: Options) -> Outcome:
        verdict = _polished(form, options.start or form.zero, options)
        return Outcome(_status(options), verdict)


class Engine(Method):
    """The compiled engines, which are much faster on the forms that they take."""

    def refusal(self, form: Form) -> str:
        space, (ridge, l1) = form.space, form.regulariser
        if form.terms.atoms and not (form.is_smooth_fit and (l1 or ridge == 1)):
            return "it has terms that are not quadratic"
        if len(form.costs) > MOST_FREE_VARIABLES:
            return f"it has {len(form.costs):,} free variables, and their limit is {MOST_FREE_VARIABLES}"
        if form.norms:
            is_lone = len(form.norms) == 1 and (form.norms[0].scales == 1).all() and not space.explicit
            is_large = space.gram.size > _ROWS_FOR_A_NORM
            return "" if is_lone and is_large else "the general method is quicker with its unsquared norms"
        if not (space.explicit or form.regulariser.is_ridge):
            return "a kernel function has no cost on its squared norm"
        if form.on_w is not None and (np.any(l1) or not np.all(ridge)) and space.dimension > form.samples:
            return "it has constraints on wide features without a ridge"
        return ""

    def run(self, form: Form, options: Options) -> Outcome:
        tol, watch = options.tol, options.watch
        try:
            load_off_the_clock("svmqp._methods.engines")
            from svmqp._methods.engines import run_engine

            candidate = run_engine(form, options.start, tol=tol, watch=watch, cache_mb=options.cache_mb)
        except Exception as error:  # as where numba cannot be imported, or cannot compile
            if isinstance(error, SvmqpError | MemoryError) or is_from_signal_handler(error):
                raise  # no other method would help
            return Outcome(f"failed: {type(error).__name__}: {error}".splitlines()[0][:200])
        if not options.polish:
            return Outcome(_status(options), as_given(form, candidate, tol))
        verdict = finished(form, candidate, tol)
        is_final = verdict.certificate.ok or is_hopeless(form, verdict)
        is_final |= (
            bool(options.first) and is_rounded(verdict) and verdict.certificate.gap > _POLISH_GAIN * tol
        )
        if not is_final and watch.expired:  # an early dual iterate can imply a model that is worse than none
            verdict = min(verdict, conclude(form, form.zero, tol), key=lambda each: each.certificate.primal)
        elif not is_final:
            is_worse_than_none = verdict.certificate.dual < 0 < verdict.certificate.primal
            start = form.zero if is_worse_than_none else verdict.candidate
            verdict = better(verdict, _polished(form, start, options))
        return Outcome(_status(options), verdict)


@dataclass(frozen=True)
class Solver(Method):
    """A CVXPY program on one of its solvers: the builder's own, or else its rescaled twin."""

    on_twin: bool = False

    def refusal(self, form: Form) -> str:
        if self.solver == "ecos" and not has_ecos():
            return "it is not installed: run `pip install ecos`"
        if self.solver == "osqp" and not form.is_quadratic:
            return f"it solves only quadratic programs, and {form.curved_part} needs cones"
        if self.solver == "ecos" and any(atom.is_semidefinite for atom, *_ in form.terms.atoms):
            return "it has no semidefinite cone"
        has_gram = self.program != "primal" and form.regulariser.is_ridge
        if self.solver not in ("osqp", "clarabel") and has_gram and not self.on_twin:
            return "CVXPY would factor the Gram matrix for it, and fails on ordinary ones"
        return ""

    def run(self, form: Form, options: Options) -> Outcome:
        # Imported here so that a native solve never waits for CVXPY to load.
        from svmqp._programs.solvers import run
        from svmqp._programs.twin import twin_statement

        # Where the polish follows, a solver need only find which terms are on their bounds.
        accuracy = 1e-9 if self.solver != "osqp" else 1e-5 if options.polish else 1e-7
        given, note = options.solver_options, ""
        with CVXPY_LOCK:
            if self.on_twin:
                statement, over = twin_statement(form, self.program, self.solver)
                note = f"ran a rescaled twin over {over}"
            else:
                statement = options.statement or built(form, self.program)
            status, has_answer = run(statement.cvxpy, self.solver, accuracy, options.watch, given)
            if status.startswith("failed: ") and (given or self.solver not in OWN_SOLVERS):
                cure = (
                    "Check solver_options against its manual."
                    if given
                    else "Choose another, or leave it out."
                )
                raise InputError(f"The solver {self.solver!r} {status.rstrip('.')}. {cure}")
            if not has_answer:
                return Outcome(status)
            candidate = statement.read()
        if not options.polish:
            return Outcome(status, as_given(form, candidate, options.tol), note)
        if self.program == "representer" and form.is_in_span:  # a singular G lets coefficients be huge
            candidate = replace(candidate, w=None)
        # OSQP's own polish often finds the exact β. With a corner in every term, the gap shows any error.
        may_be_exact = (self.program, self.solver) == ("dual", "osqp") and not form.terms.is_curved.any()
        verdict = finished(form, candidate, options.tol) if may_be_exact else None
        if not (verdict and verdict.certificate._worst < min(_EXACT_GAP, options.tol)):
            verdict = _polished(form, candidate, options)
        return Outcome(status, verdict, note)


@cache
def has_ecos() -> bool:
    return find_spec("ecos") is not None


def _polished(form: Form, start: Candidate, options: Options) -> Verdict:
    return polished(form, start, options.tol, options.watch, options.cache_mb)


def _status(options: Options) -> str:
    return "out of time" if options.watch.expired else "solved"
