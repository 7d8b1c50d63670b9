"""When more work is useless. Work is counted and never timed, so the answer does not depend on the clock."""

from __future__ import annotations

import math

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import EPS, Array
from svmqp._optimality.verdict import Verdict

USABLE_GAP = 1e-3
_LUCK = 10.0  # how far below an estimate of its round-off an answer's gap may fall
SURELY_HOPELESS = 2.0  # a loop goes on to here, so that the certificate's own dual value will agree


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


def hopelessness(coefficients: Array, lengths: Array, dual: float, reach: float) -> float:
    """Above 1, this point's dual value shows that no kernel expansion in float64 has a usable gap.

    The optimum has reach · Σ|β| ≥ D, so a large D means large coefficients, and scores with few digits.
    `lengths` is ‖φ(xᵢ)‖, and `reach` is the size of the targets.
    """
    sizes = np.abs(coefficients) * lengths
    doubt = EPS * math.sqrt(np.square(sizes).sum()) * float(sizes.sum())
    if not (dual > 0 and 0 < doubt < math.inf and reach > 0):
        return 0.0
    # The dual is concave, so at t times the point it is at least t·dual − t²·doubt.
    t = min(1.0, dual / (2 * doubt))
    proved = t * (dual - t * doubt)
    least_gap = EPS * proved * (float(lengths.min()) / reach) ** 2 / math.sqrt(np.count_nonzero(sizes))
    return least_gap / (_LUCK * USABLE_GAP)


def has_no_digits(form: Form, beta: Array) -> bool:
    """Whether rounding the expansion that goes with β moves a score by a good part of its size."""
    if form.space.explicit or not form.is_in_span:
        return False
    lengths = form.space.lengths
    noise = EPS * np.linalg.norm(form.coefficients(beta) * lengths) * lengths.max()
    return bool(noise * np.median(form.gains[: form.samples]) > _LUCK * USABLE_GAP * form.target_size)


def is_hopeless(form: Form, verdict: Verdict, level: float = 1.0) -> bool:
    certificate, space = verdict.certificate, form.space
    if space.explicit or certificate._worst <= USABLE_GAP:
        return False
    if form.on_scores is not None:  # the argument from the dual value needs one term for each point
        return has_no_digits(form, verdict.beta)
    dual = (certificate.dual - form.constant) / form.weight
    return hopelessness(verdict.model.vector, space.lengths, dual, form.target_size) > level


def is_rounded(verdict: Verdict) -> bool:
    """Whether the gap is about all round-off, so that only luck in the last digits could lower it."""
    certificate = verdict.certificate
    return verdict.model.is_precise and certificate._worst <= _LUCK * min(
        certificate.residuals["round-off"], USABLE_GAP
    )


def is_final(form: Form, verdict: Verdict, tol: float) -> bool:
    """Whether a polished answer is certified, or float64 would keep every other attempt from doing better."""
    certificate = verdict.certificate
    if certificate.ok or (is_rounded(verdict) and certificate.residuals["round-off"] > _LUCK * tol):
        return True
    return is_hopeless(form, verdict, 1 / _LUCK)  # the polish had its chance of luck
