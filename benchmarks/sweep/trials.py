"""One problem from its seed to a verdict."""

import time
import warnings
from dataclasses import dataclass

import numpy as np

import svmqp as sq
from benchmarks.sweep.families import FAMILIES

HANG_SECONDS = 60
MILD_STIFFNESS = 1e6  # of C · max K: below it docs/certificate.md promises a certified answer


@dataclass
class Outcome:
    verdict: str = ""
    mild: bool = False  # feasible, left to the dispatcher, and expected to be certified
    detail: str = ""


def trial(seed, family="general"):
    outcome = Outcome()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome.verdict = verdict_on(FAMILIES[family], np.random.default_rng(seed), outcome, caught)
        except Exception as error:
            outcome.verdict, outcome.detail = "FAULT: exception", f"{outcome.detail} {error!r}"
    if foreign := [item for item in caught if not issubclass(item.category, sq.SvmqpWarning)]:
        outcome.verdict, outcome.detail = "FAULT: foreign warning", f"{outcome.detail} {foreign[0]}"
    return outcome


def verdict_on(family, rng, outcome, caught):
    """Solve and judge a case, and describe it in `outcome` on the way."""
    if family.is_own_judge:
        return family.draw(rng, outcome)
    solution = None
    try:
        case = family.draw(rng)
        problem, form = case.problem, case.form
        is_gram = isinstance(problem.kernel, sq.kernels.Precomputed)
        size = float((problem.X if is_gram else problem.kernel(problem.X)).max())
        stiffness = float(problem._costs.max()) * size
        outcome.detail = (
            f"{form and form.__name__} {case.solver} {problem._kind} {problem.X.shape} {problem.loss} "
            f"{problem.penalty} {problem.kernel} C·K={stiffness:.0e} {case.note}"
        )
        started = time.perf_counter()
        solution, verdict = sq.solve(form(problem) if form else problem, solver=case.solver), None
    except sq.SolveError as error:
        solution, verdict = error.solution, "SolveError"
    except (sq.InfeasibleError, sq.InputError) as error:
        if family.is_solvable:
            raise
        outcome.detail += f" {error}"
        return "infeasible" if isinstance(error, sq.InfeasibleError) else "InputError"
    if time.perf_counter() - started > HANG_SECONDS:
        return "FAULT: hang"
    if np.isinf(problem.C):  # there is no C, so the largest multiplier stands in, if found
        stiffness = float(np.abs(solution.beta).max()) * size if solution else 0.0
    outcome.mild = family.is_mild and not form and not case.solver and stiffness <= MILD_STIFFNESS
    if solution is not None:
        outcome.detail += f" gap={solution.certificate.gap:.0e} by {solution.route.solver}"
    if verdict:
        return verdict
    if solution.certificate.ok:
        fault = case.judge(solution)
        return f"FAULT: {fault}" if fault else "certified"
    warned = any(issubclass(item.category, sq.AccuracyWarning) for item in caught)
    return "AccuracyWarning" if warned else "FAULT: not certified, and no warning"
