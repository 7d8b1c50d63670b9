"""One step through CVXPY: build the twin, run the solver, finish the answer."""

from __future__ import annotations

from dataclasses import dataclass

from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import SolverBound
from svmqp._programs.program import twin
from svmqp._programs.setup import CVXPY_LOCK, Setup
from svmqp._programs.solver_basis import solver_bound, solver_verdict
from svmqp._programs.solvers import run
from svmqp._solving.dispatch import Step
from svmqp._solving.finishing import finished
from svmqp._solving.options import Options, Result
from svmqp._watch import Watch


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's own numbers."""

    candidate: Candidate
    bound: SolverBound
    over: str


def answer_of(setup: Setup, step: Step, accuracy: float, watch: Watch) -> tuple[str, Answer | None]:
    with CVXPY_LOCK:
        statement = twin(setup, step.form, step.solver)
        outcome = run(statement.cvxpy, step.solver, accuracy, watch)
        if not outcome.has_answer:
            return outcome.status, None
        bound = solver_bound(statement, outcome)
        return outcome.status, Answer(statement.read(), bound, statement.over)


def solver_accuracy(setup: Setup, solver: str, options: Options) -> float:
    """Where the polish follows, a solver need only find which rows are on their bounds."""
    if not setup.has_own_bound:
        return min(1e-8, max(options.tol / (30 if setup.objective_size else 1000), 1e-13))
    if solver == "osqp":
        return 1e-5 if options.polish else 1e-7
    return 1e-9


def judged(setup: Setup, status: str, answer: Answer | None, options: Options, note: str) -> Result:
    if answer is None:
        return Result(status)
    if setup.has_own_bound:
        return Result(status, finished(setup.instance, answer.candidate, options), note)
    with CVXPY_LOCK:
        verdict = solver_verdict(setup, answer.candidate, answer.bound, options.tol, polish=options.polish)
    return Result(status, verdict, note)


def solve_program(setup: Setup, step: Step, options: Options) -> Result:
    status, answer = answer_of(setup, step, solver_accuracy(setup, step.solver, options), options.watch)
    return judged(setup, status, answer, options, f"ran a rescaled twin over {answer.over}" if answer else "")
