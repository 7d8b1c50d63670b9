"""An earlier answer as the start of another solve."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._linalg.arrays import frozen
from svmqp._optimality.repair import repaired
from svmqp._optimality.verdict import Verdict
from svmqp.errors import InputError


def start_of(form: Form, verdict: Verdict) -> dict[str, Any]:
    """The multipliers of the data's terms and of the rest, and which of the first were on a bound."""
    data = frozen(verdict.beta[: form.samples].copy())
    return {
        "data": data,
        "rest": verdict.beta[form.samples :],
        "is_bounded": np.abs(data) == form.terms.limit[: form.samples],
        "points": form.space.gram.size,
        "w": verdict.model.vector if form.space.explicit else None,
        "u": (form.origin + verdict.model.u).astype(float),
    }


def candidate_from(earlier: Any, form: Form) -> Candidate | None:
    """A feasible β near the earlier one. None where the two share their rows, but not their terms."""
    if not hasattr(earlier, "_start"):
        raise InputError(f"start must be a Solution or an Optimum, but it is a {type(earlier).__name__}.")
    start = earlier._start or {"data": earlier.beta, "is_bounded": np.abs(earlier.beta) == earlier._limits}
    data, rest, w, u = start["data"], start.get("rest", ()), start.get("w"), start.get("u")
    if len(data) != form.samples:
        rows = len(earlier.beta) if hasattr(earlier, "beta") else start["points"]
        if rows != (len(form.source.y) if hasattr(form.source, "y") else form.space.gram.size):
            raise InputError(
                f"start is the answer for {rows:,} rows, and this problem has other rows. Start from an "
                "answer for the same rows, or leave start out."
            )
        return None
    # Terms on their bound mostly stay there. With none, the solution does not move at all.
    limit = form.terms.limit[: form.samples]
    moved = start["is_bounded"] & np.isfinite(limit) & (data != 0)
    if moved.any():
        data = np.where(moved, np.copysign(limit, data), data * np.median(limit[moved] / np.abs(data[moved])))
    count = len(form.terms) - form.samples
    beta = np.append(data, rest if len(rest) == count else np.zeros(count))
    has_w = w is not None and not form.regulariser.is_radial and len(w) == form.space.dimension
    u = u - form.origin if u is not None and len(u) == len(form.costs) else None
    return Candidate(repaired(form, beta).beta, w if has_w else None, u) if np.isfinite(beta).all() else None
