"""Solving a problem that differs little from the last one."""

from __future__ import annotations

from importlib import import_module

import numpy as np

from svmqp._form.form import Candidate
from svmqp._methods.polish import polished
from svmqp._problem import Problem
from svmqp._programs.setup import prefers_features, prepare
from svmqp._solving.options import Options
from svmqp._solving.route import Route
from svmqp._solving.solution import Solution, solution_of
from svmqp._solving.solve import solved
from svmqp._watch import Watch

_TOLERANCE = 1e-9
_WARM_SECONDS, _COLD_SECONDS = 0.05, 2.0


def solve_again(problem: Problem, previous: Solution | None) -> Solution:
    """A drag or a slide changes few roles, so the polish alone usually gets there. If not, start afresh.

    No warning is issued, so the caller must read the certificate.
    """
    if (
        previous is not None
        and len(previous.beta) == len(problem.y)
        and previous.problem._kind == problem._kind
    ):
        start = previous.beta * (1.0 if problem._kind == "hard" else problem.C / previous.C)
        form, watch = prepare(problem), Watch(_WARM_SECONDS, False)
        with watch, np.errstate(all="ignore"):
            verdict = polished(form, Candidate(start), _TOLERANCE, watch)
        if verdict.certificate.ok:
            route = Route("dual", "polish", "started from the previous solution", (), watch.seconds)
            return solution_of(form, verdict, route)
    import_module("svmqp._programs.twin")  # before the clock starts: it can take longer than the limit
    return solved(
        prepare(problem, explicit=prefers_features(problem)), Options(Watch(_COLD_SECONDS), _TOLERANCE)
    )[0]
