"""A slack budget is the soft margin at one C, its multiplier. Total slack is piecewise linear in C."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from svmqp._optimality.instance import Instance
from svmqp._optimality.progress import is_hopeless
from svmqp._optimality.standard_form import Candidate
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._watch import Watch

_STEPS = 100
_POOR_GAP, _MOST_POOR_PROBES = 1e-6, 6


class _Probe(NamedTuple):
    C: float
    overspent: float
    answer: Candidate


def idle_budget(instance: Instance) -> float:
    """The total slack of w = 0. A budget this large does not bind."""
    y = instance.problem.y
    return 2.0 * min((y > 0).sum(), (y < 0).sum()) if instance.problem.intercept else float(len(y))


def search_budget(
    instance: Instance,
    solve_soft: Callable[[Instance, Candidate], Verdict],
    start: Candidate,
    C: float,
    tol: float,
    watch: Watch,
) -> Verdict:
    """Find C by safeguarded secants. `solve_soft` gets each soft problem and a warm start for it."""
    budget = instance.problem.budget
    assert budget is not None
    largest = 1e15 / (float(instance.space.gram.diagonal.max()) or 1.0)
    low = high = last = best = None
    poor_probes = 0
    for step in range(_STEPS):
        soft = instance.at(C)
        solved = solve_soft(soft, start)
        spent = float(soft.slack(solved.model.scores, solved.model.given_slack).sum())
        probe = _Probe(C, spent - budget, solved.as_candidate(soft))
        is_met = abs(probe.overspent) <= 1e-13 * max(budget, 1.0)
        low, high = (probe, high) if probe.overspent > 0 else (low, probe)
        answer = _blend(low, high) if low and high and not is_met else probe.answer
        latest = conclude(instance, replace(answer, coefficients=None), tol)
        if is_hopeless(instance, latest):
            return latest
        best = better(best, latest)
        if (best.certificate.ok and (is_met or (low and high) or step > 8)) or watch.expired:
            break
        # A C that is too large to solve for may yet come down, but not below one that overspends.
        poor_probes += low is not None and solved.certificate.gap > max(_POOR_GAP, tol)
        if poor_probes > _MOST_POOR_PROBES:
            break
        C = _next_C(low, high, probe, last, step)
        if not 1e-45 * largest < C < largest or (low and high and high.C - low.C <= 1e-14 * C):
            break
        last, start = probe, _rescaled(probe, C)
    assert best is not None
    return best


def _next_C(low: _Probe | None, high: _Probe | None, probe: _Probe, last: _Probe | None, step: int) -> float:
    secant = math.nan
    if last is not None and last.overspent != probe.overspent:
        secant = probe.C - probe.overspent * (probe.C - last.C) / (probe.overspent - last.overspent)
    if low and high:
        return secant if low.C < secant < high.C and step % 3 else math.sqrt(low.C) * math.sqrt(high.C)
    # No bracket yet. Overshoot the secant to get one, by more each time.
    sign, reach = (1 if low else -1), min(1e-4 * 30.0**step, math.log(10))
    if secant > 0 and sign * (secant - probe.C) > 0:
        reach = min(math.log(10), abs(math.log(secant / probe.C)) * 1.5**step + 1e-12)
    return probe.C * math.exp(sign * reach)


def _rescaled(probe: _Probe, C: float) -> Candidate:
    """A feasible start at the new C, with the same rows on their bounds."""
    beta = probe.answer.beta
    if not (np.abs(beta) >= probe.C).any() and np.abs(beta).max() <= C:
        return probe.answer
    return replace(
        probe.answer, beta=np.where(np.abs(beta) == probe.C, np.sign(beta) * C, beta * (C / probe.C))
    )


def _blend(low: _Probe, high: _Probe) -> Candidate:
    """The mixture that spends the budget. It is feasible by convexity, and exact within one linear piece."""
    share = high.overspent / (high.overspent - low.overspent)
    mixed = {}
    for field in fields(Candidate):
        first, second = getattr(low.answer, field.name), getattr(high.answer, field.name)
        mixed[field.name] = None if first is None or second is None else second + share * (first - second)
    return Candidate(**mixed)  # type: ignore[arg-type]
