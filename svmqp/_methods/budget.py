"""The search for the C that spends a slack budget. Total slack is piecewise linear in C."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._methods.progress import is_hopeless
from svmqp._optimality.budget import at_own_price, priced
from svmqp._optimality.intercept import least_slacks
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._watch import Watch

_STEPS = 100
_POOR_GAP, _MOST_POOR_PROBES = 1e-6, 6
_MET = 1e-13  # of the budget: the round-off in a total of slacks
_STIFFEST, _RANGE = 1e15, 1e-45  # C · max K(x, x) at which no digit is left, and how far below that to look
_SAME_C = 1e-14
_LAST_STEP = 8  # a certified answer that has no bracket by then will get no better
_FIRST_REACH, _REACH_GROWTH, _OVERSHOOT = 1e-4, 30.0, 1.5  # of a step in log C, while there is no bracket


class _Probe(NamedTuple):
    C: float
    overspent: float
    answer: Candidate


def natural_C(form: Form) -> float:
    return 1 / (float(form.space.gram.diagonal.mean()) or 1.0)


def search_budget(
    form: Form,
    solve_soft: Callable[[Form, Candidate], Verdict],
    start: Candidate,
    C: float,
    tol: float,
    watch: Watch,
) -> Verdict:
    """Find C by safeguarded secants. `solve_soft` gets each soft form and a warm start for it."""
    assert form.budget is not None
    budget, largest = form.budget.limit, _STIFFEST / (float(form.space.gram.diagonal.max()) or 1.0)
    low = high = last = best = None
    poor_probes = 0
    for step in range(_STEPS):
        soft, start = priced(form, start, C)
        solved = solve_soft(soft, start)
        answer, model = form.carried(soft, solved.candidate), solved.model
        assert answer.u is not None
        spent = float(least_slacks(form, model.vector, model.products, answer.u)[form.slacks.columns].sum())
        probe = _Probe(C, spent - budget, answer)
        is_met = abs(probe.overspent) <= _MET * max(budget, 1.0)
        low, high = (probe, high) if probe.overspent > 0 else (low, probe)
        answer = _blend(low, high) if low and high and not is_met else answer
        latest = at_own_price(conclude, form, answer if form.space.explicit else replace(answer, w=None), tol)
        if is_hopeless(soft, latest):
            return latest
        best = better(best, latest)
        if (best.certificate.ok and (is_met or (low and high) or step > _LAST_STEP)) or watch.expired:
            break
        # A C that is too large to solve for may yet come down, but not below one that overspends.
        poor_probes += low is not None and solved.certificate.gap > max(_POOR_GAP, tol)
        if poor_probes > _MOST_POOR_PROBES:
            break
        C = _next_C(low, high, probe, last, step)
        if not _RANGE * largest < C < largest or (low and high and high.C - low.C <= _SAME_C * C):
            break
        last, start = probe, _rescaled(form, probe, C)
    assert best is not None
    return best


def _next_C(low: _Probe | None, high: _Probe | None, probe: _Probe, last: _Probe | None, step: int) -> float:
    secant = math.nan
    if last is not None and last.overspent != probe.overspent:
        secant = probe.C - probe.overspent * (probe.C - last.C) / (probe.overspent - last.overspent)
    if low and high:
        return secant if low.C < secant < high.C and step % 3 else math.sqrt(low.C) * math.sqrt(high.C)
    # No bracket yet. Overshoot the secant to get one, by more each time.
    sign, reach = (1 if low else -1), min(_FIRST_REACH * _REACH_GROWTH**step, math.log(10))
    if secant > 0 and sign * (secant - probe.C) > 0:
        reach = min(math.log(10), abs(math.log(secant / probe.C)) * _OVERSHOOT**step + 100 * _SAME_C)
    return probe.C * math.exp(sign * reach)


def _rescaled(form: Form, probe: _Probe, C: float) -> Candidate:
    """A feasible start at the new C, with the same rows on their bounds."""
    beta = probe.answer.beta
    if np.abs(beta[: form.samples]).max() < min(probe.C, C):
        return probe.answer
    return replace(
        probe.answer, beta=np.where(np.abs(beta) == probe.C, np.sign(beta) * C, beta * (C / probe.C))
    )


def _blend(low: _Probe, high: _Probe) -> Candidate:
    """The mixture that spends the budget. It is feasible by convexity, and exact within one linear piece."""
    share = high.overspent / (high.overspent - low.overspent)

    def mixed(name: str) -> Any:
        first, second = getattr(low.answer, name), getattr(high.answer, name)
        return None if first is None else second + share * (first - second)

    return Candidate(*map(mixed, ("beta", "w", "u")))
