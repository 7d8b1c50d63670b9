"""When more work is useless. Work is counted and never timed, so the answer does not depend on the clock."""

from __future__ import annotations

import math

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array
from svmqp._optimality.verdict import Verdict

USABLE_GAP = 1e-3
_LUCK = 10.0  # how far below an estimate of its round-off an answer's gap may fall
SURELY_HOPELESS = 2.0  # a loop goes on to here, so that the repaired β is past the limit too


class Trend:
    """A loop has stalled once it spends `patience` units of work without halving any of its measures."""

    def __init__(self, patience: float) -> None:
        self._patience, self._idle = patience, 0.0
        self._marks: dict[str, float] = {}

    def spend(self, work: float) -> None:
        self._idle += work

    def note(self, **measures: float) -> None:
        """A measure that is not positive and finite says nothing."""
        for name, value in measures.items():
            if 0 < value < self._marks.get(name, math.inf) / 2:
                self._marks[name], self._idle = value, 0.0

    @property
    def has_stalled(self) -> bool:
        return self._idle > self._patience


def digits_lost(coefficients: Array, lengths: Array, reach: float) -> float:
    """Above 1, rounding this expansion moves a score so far that no gap in float64 is usable.

    `lengths` is ‖φ(xᵢ)‖, and `reach` is the size of the targets.
    """
    return (
        EPS * np.sqrt(np.square(coefficients * lengths).sum()) * lengths.max() / (_LUCK * USABLE_GAP * reach)
    )


def has_no_digits(form: Form, beta: Array, level: float = 1.0) -> bool:
    if form.space.explicit or not form.is_in_span:
        return False
    reach = form.target_size / np.median(form.gains[: form.samples])
    return digits_lost(form.coefficients(beta), form.space.lengths, reach) > level


def is_hopeless(form: Form, verdict: Verdict, level: float = 1.0) -> bool:
    return verdict.certificate._worst > USABLE_GAP and has_no_digits(form, verdict.beta, level)


def is_rounded(verdict: Verdict, luck: float = _LUCK) -> bool:
    """Whether the gap is about all round-off, so that only luck in the last digits could lower it."""
    certificate = verdict.certificate
    return verdict.model.is_precise and certificate._worst <= luck * min(
        certificate.residuals["round-off"], USABLE_GAP
    )


def is_final(form: Form, verdict: Verdict, tol: float, luck: float = _LUCK) -> bool:
    """Whether a polished answer is certified, or float64 would keep every other attempt from doing better."""
    certificate = verdict.certificate
    return (
        certificate.ok
        or (is_rounded(verdict, luck) and certificate.residuals["round-off"] > _LUCK * tol)
        or is_hopeless(form, verdict, 1 / _LUCK)  # with no allowance for luck, since the polish has run
    )
