"""An earlier answer as the start of another solve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._linalg.arrays import Array, frozen
from svmqp._optimality.repair import repaired
from svmqp._optimality.verdict import Verdict
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False)
class Start:
    """The multipliers of the data's terms and of the rest, and which of the first were on a bound."""

    data: Array
    rest: Array
    is_bounded: Array
    points: int
    w: Array | None = None
    u: Array | None = None


def start_of(form: Form, verdict: Verdict) -> Start:
    data, limit = verdict.beta[: form.samples], form.terms.limit[: form.samples]
    w = verdict.model.vector if form.space.explicit else None
    rest, u = verdict.beta[form.samples :], (form.origin + verdict.model.u).astype(float)
    return Start(frozen(data.copy()), rest, np.abs(data) == limit, form.space.gram.size, w, u)


def candidate_from(earlier: Any, form: Form) -> Candidate | None:
    """A feasible β near the earlier one. None where the two share their rows, but not their terms."""
    if not hasattr(earlier, "_start"):
        raise InputError(f"start must be a Solution or an Optimum, but it is a {type(earlier).__name__}.")
    start = earlier._start or Start(earlier.beta, np.zeros(0), np.abs(earlier.beta) == earlier._limits, 0)
    if len(start.data) != form.samples:
        rows = len(earlier.beta) if hasattr(earlier, "beta") else start.points
        if rows != (len(form.source.y) if hasattr(form.source, "y") else form.space.gram.size):
            raise InputError(
                f"start is the answer for {rows:,} rows, and this problem has other rows. Start from an "
                "answer for the same rows, or leave start out."
            )
        return None
    # Terms on their bound mostly stay there. With none, the solution does not move at all.
    limit, data = form.terms.limit[: form.samples], start.data
    moved = start.is_bounded & np.isfinite(limit) & (data != 0)
    if moved.any():
        data = np.where(moved, np.sign(data) * limit, data * np.median(limit[moved] / np.abs(data[moved])))
    beta = np.zeros(len(form.terms))
    beta[: form.samples] = data
    if len(start.rest) == len(beta) - form.samples:
        beta[form.samples :] = start.rest
    has_w = start.w is not None and not form.regulariser.is_radial and len(start.w) == form.space.dimension
    u = start.u - form.origin if start.u is not None and len(start.u) == len(form.costs) else None
    return (
        Candidate(repaired(form, beta).beta, start.w if has_w else None, u=u)
        if np.isfinite(beta).all()
        else None
    )
