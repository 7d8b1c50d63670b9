"""One step through CVXPY: build the twin, and run the solver."""

from __future__ import annotations

from typing import NamedTuple

from svmqp._form.form import Candidate, Form
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._solving.dispatch import SOLVERS, Step
from svmqp._solving.options import Options
from svmqp.errors import InputError


class Answer(NamedTuple):
    """A solver's own numbers, and what it ran."""

    candidate: Candidate
    note: str


def answer_of(
    form: Form, step: Step, options: Options, accuracy: float, objective_size: float = 0.0
) -> tuple[str, Answer | None]:
    """The solver's status, and its answer if it gave one."""
    # Imported here so that a native solve never waits for CVXPY to load.
    from svmqp._programs.solvers import run
    from svmqp._programs.twin import twin_program

    given = options.solver_options
    with CVXPY_LOCK:
        program = twin_program(form, step.form, step.solver, objective_size)
        outcome = run(program.statement.cvxpy, step.solver, accuracy, options.watch, given)
        if outcome.status.startswith("failed: ") and (given or step.solver not in SOLVERS):
            cure = "Check solver_options against its manual." if given else "Choose another, or leave it out."
            raise InputError(f"The solver {step.solver!r} {outcome.status.rstrip('.')}. {cure}")
        if not outcome.has_answer:
            return outcome.status, None
        return outcome.status, Answer(program.answer(outcome), f"ran a rescaled twin over {program.over}")
