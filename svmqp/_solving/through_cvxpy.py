"""One step through CVXPY: build the twin, run the solver, finish the answer."""

from __future__ import annotations

from typing import NamedTuple

from svmqp._form.form import Candidate, Form
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.solvers import OURS, run
from svmqp._programs.twin import twin_program
from svmqp._solving.dispatch import Step
from svmqp._solving.finishing import finished
from svmqp._solving.options import Options, Result
from svmqp.errors import InputError


class Answer(NamedTuple):
    """A solver's own numbers, and what its program was stated over."""

    candidate: Candidate
    over: str


def answer_of(form: Form, step: Step, options: Options) -> tuple[str, Answer | None]:
    accuracy, watch, given = _accuracy(form, step.solver, options), options.watch, options.solver_options
    with CVXPY_LOCK:
        program = twin_program(form, step.form, step.solver, options.objective_size)
        bound = None
        if form.cones is not None and step.solver not in OURS:  # only our solvers give a lower bound
            bound = run(program.statement.cvxpy, "clarabel", accuracy, watch)
        outcome = run(program.statement.cvxpy, step.solver, accuracy, watch, given)
        if outcome.status.startswith("failed: ") and (given or step.solver not in OURS):
            cure = "Check solver_options against its manual." if given else "Choose another, or leave it out."
            raise InputError(f"The solver {step.solver!r} {outcome.status.rstrip('.')}. {cure}")
        if not outcome.has_answer:
            return outcome.status, None
        return outcome.status, Answer(program.answer(bound or outcome), program.over)


def solve_program(form: Form, step: Step, options: Options) -> Result:
    status, answer = answer_of(form, step, options)
    if answer is None:
        return Result(status)
    return Result(
        status, finished(form, answer.candidate, options), f"ran a rescaled twin over {answer.over}"
    )


def _accuracy(form: Form, solver: str, options: Options) -> float:
    """Where the polish follows, a solver need only find which terms are on their bounds."""
    if form.cones is not None:  # a twin that is scaled by an earlier objective needs less to spare
        return min(1e-8, max(options.tol / (30 if options.objective_size else 1000), 1e-13))
    if solver == "osqp":
        return 1e-5 if options.polish else 1e-7
    return 1e-9
