"""Marking a derived dual: by strong duality, its optimum is the primal's on any data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from svmqp._analysis.mark import Marking
from svmqp._analysis.slips import broken_conditions
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp._process import is_from_signal_handler
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.setup import form_of
from svmqp._solving.options import checked_options
from svmqp._solving.solve import solved
from svmqp.errors import InfeasibleError, InputError, SvmqpError, UnboundedError

_TOLERANCE = 1e-6
_ROUNDING = 1e-5  # of an α that is shown to six decimals
_SHOWN_ENTRIES = 60


class Trial(NamedTuple):
    """Both optima on one data set. A primal with no feasible point has +∞, as its dual must."""

    name: str
    X: Any
    y: Any
    primal: float
    dual: float
    solution: Any
    program: Any

    @property
    def is_right(self) -> bool:
        return math.isclose(self.primal, self.dual, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE / 100)


def mark_dual(state: Callable[..., Any], dual: Callable[..., Any], data: Any = None) -> Marking:
    """Mark a dual that was derived by hand, by solving it beside its primal on several small data sets.

    `state(X, y)` gives a problem or formulation, and `dual(X, y)` a `cp.Problem`: a maximisation, or the
    minimisation of its negative. X has two columns and y is ±1, unless `data` is your own list of (X, y).
    """
    from svmqp._programs.given import dual_value

    if not (callable(state) and callable(dual)):
        raise InputError("mark_dual takes two functions of X and y, as in lambda X, y: soft_margin(X, y).")
    trials = []
    refusal = None
    for name, X, y in _usual_sets() if data is None else _own_sets(data):
        solution = None
        try:
            # Without its warning, since w = 0 is no slip here.
            solution, _ = solved(form_of(state(X.copy(), y.copy())), checked_options())
            primal = solution.objective
        except InfeasibleError:
            primal = math.inf
        except UnboundedError:
            primal = -math.inf
        except SvmqpError as error:  # such as a ν that is too large for these classes
            refusal = error
            continue
        try:
            with CVXPY_LOCK:
                program = dual(X.copy(), y.copy())
                trials.append(Trial(name, X, y, primal, dual_value(program), solution, program))
        except Exception as error:  # the function is the student's
            if is_from_signal_handler(error):
                raise
            reason = error if isinstance(error, InputError) else f"It raised {error!r}."
            return Marking(False, (f"Your dual fails on the {name}. {reason}",), ((name, False),), None)
    if not any(trial.solution for trial in trials):
        raise refusal or InputError("The primal has no optimum on any of the data sets. Pass others as data.")
    verdicts = tuple((trial.name, trial.is_right) for trial in trials)
    wrong = sorted((trial for trial in trials if not trial.is_right), key=lambda trial: len(trial.y))
    return Marking(not wrong, tuple(_notes(wrong[0], trials) if wrong else ()), verdicts, None)


def _usual_sets() -> Iterator[tuple[str, Array, Array]]:
    """No two have as many rows, so that C and C/n differ."""
    rng = np.random.default_rng(0)
    # Far rows put α on 0 even at a small C, and a row with both labels puts it on C even at a large one.
    for name, negatives, positives, distance, scale in (
        ("separable", 1, 2, 2.0, 1),
        ("overlapping", 3, 2, 0.2, 1),
        ("contradictory", 3, 3, 1.0, 1),
        ("unbalanced", 6, 2, 0.5, 1),
        ("spread out", 4, 5, 2.5, 10),
        ("separable", 7, 5, 2.5, 1),
        ("overlapping", 9, 12, 0.3, 1),
    ):
        y = np.repeat([-1.0, 1.0], [negatives, positives])
        X = np.round(scale * (rng.normal(size=(len(y), 2)) + distance * y[:, None] + 0.5), 1)
        if name == "contradictory":
            X[-1] = X[0]
        yield f"{len(y)} {name} rows", X, y


def _own_sets(data: Any) -> list[tuple[str, Array, Array]]:
    try:
        return [
            (f"{len(y)} rows of data[{k}]", np.array(dense(X)), np.array(y)) for k, (X, y) in enumerate(data)
        ]
    except (TypeError, ValueError):
        raise InputError("data must be a list of pairs, as in data=[(X, y)].") from None


def _notes(trial: Trial, trials: list[Trial]) -> Iterator[str]:
    """On one trial that failed."""
    yield f"On the {trial.name} the primal's optimum is {trial.primal:.6g}, and yours is {trial.dual:.6g}."
    ratios = [each.dual / each.primal for each in trials if each.solution and abs(each.primal) > _TOLERANCE]
    if (
        len(ratios) > 1
        and trial.solution
        and 0 < abs(ratios[0]) < math.inf
        and np.allclose(ratios, ratios[0], 100 * _TOLERANCE, 0)
    ):
        yield f"Yours is off by the factor {ratios[0]:.4g} on every set. Check its signs, and each ½."
    elif trial.dual == math.inf:
        yield "Yours is unbounded, so a constraint is missing, or a sign in the objective is wrong."
    elif trial.dual == -math.inf:
        yield "Yours is infeasible: its constraints contradict each other."
    elif trial.dual > trial.primal:
        yield "Yours is above the primal, so a constraint is missing or loose, or the objective too large."
    else:
        yield "Yours is below the primal, so a constraint is too tight, or the objective too small."
    if isinstance(problem := getattr(trial.solution, "problem", None), Problem):
        yield from _conditions(problem, trial)
    if trial.X.size <= _SHOWN_ENTRIES:
        yield f"That set is X = {trial.X.tolist()}, y = {trial.y.tolist()}."


def _conditions(problem: Problem, trial: Trial) -> list[str]:
    """What the student's own maximiser breaks, where one variable can be read as α or β."""
    from svmqp._programs.given import row_values

    with CVXPY_LOCK:
        values = row_values(trial.program, len(problem.y), 100 * max(np.abs(trial.solution.beta).max(), 1))
    if values is None:
        return []
    if problem.classes is not None and (values * problem.y >= 0).all():  # the signed β
        values = values * problem.y
    notes = [f"At your optimum, {note}" for note in broken_conditions(problem, values, _ROUNDING)]
    if problem._is_textbook and not notes:
        return ["Your α is feasible, so check its limits and the objective, in which Qᵢⱼ = yᵢyⱼK(xᵢ, xⱼ)."]
    return notes
