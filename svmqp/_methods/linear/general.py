"""The linear engine on any form: a term is a row of the data, and a free variable is a column."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.features import Features
from svmqp._form.form import Candidate, Form
from svmqp._form.rows import RowForm
from svmqp._form.space import linear_space
from svmqp._linalg.arrays import (
    dense,
    inverse,
    lengths,
    or_one,
    scaled_columns,
    take_columns,
)
from svmqp._methods.general.smooth_twin import SmoothTwin
from svmqp._methods.kernel.working_set import worst_rows
from svmqp._methods.linear.iterate import Anchor
from svmqp._methods.linear.proximal import solve_proximal
from svmqp._watch import Watch

# A free variable's column beside a row's length. Its proximal term is that much weaker, squared.
_LOOSE = 30.0
_FEW_COLUMNS = 400  # up to here a working set is not worth choosing
_FIRST_ACCURACY = 1e-4  # the gap while columns are still coming in
_MOST_ROUNDS, _SHRINKING_ROUNDS = 100, 12
_NEAR = 0.9  # of the L1 ball's radius: an idle column that is pulled this hard may soon be used
_SAMPLE = 256  # rows that are enough to judge sizes by


def solve_terms(form: Form, *, tol: float, watch: Watch, start: Candidate | None) -> Candidate:
    """Under an L1 penalty, wide data is solved over a working set of its columns."""
    (ridge, l1), space = form.regulariser, form.space
    if space.dimension <= _FEW_COLUMNS or np.ndim(l1) or np.ndim(ridge) or not l1 or form.on_w is not None:
        return _solve(form, tol, watch, start)
    w, columns, accuracy = np.zeros(space.dimension), np.zeros(0, int), max(_FIRST_ACCURACY, tol)
    answer = start or Candidate(np.nan_to_num(form.terms.response(form.terms.target), posinf=0.0, neginf=0.0))
    for count in range(_MOST_ROUNDS):
        pull = np.abs(form.pull(answer.beta, precise=False)[0]) / l1
        outside = np.delete(np.arange(len(w)), columns)
        wanted = np.count_nonzero(pull[outside] > 1)
        if count and (watch.expired or (accuracy == tol and not wanted)):
            break
        accuracy = tol if count and not wanted else accuracy
        # Idle columns leave, but only in the first rounds, so that none can come and go for ever.
        kept = columns[(w[columns] != 0) | (pull[columns] > _NEAR) | (count >= _SHRINKING_ROUNDS)]
        newcomers = np.clip(np.count_nonzero(w), _FEW_COLUMNS // 2, 2 * wanted + 1)
        columns = np.union1d(kept, worst_rows(outside, pull, int(newcomers)))
        part = linear_space(take_columns(space.features, columns))
        answer, w = _solve(replace(form, space=part), accuracy, watch, None), np.zeros(len(w))
        w[columns] = answer.w
    return replace(answer, w=w)


def _solve(form: Form, tol: float, watch: Watch, start: Candidate | None) -> Candidate:
    """Every column is scaled to a ridge of 1. One that has none gets a proximal term in its place."""
    twin = SmoothTwin(form)
    Z, B, (ridge, l1) = twin.form.space.features, twin.form.on_free, twin.form.regulariser
    scales = or_one(ridge) ** -0.5
    length = lengths(scaled_columns(Z[:: 1 + Z.shape[0] // _SAMPLE], scales)).mean() or 1.0
    scales = np.append(scales, np.full(B.shape[1], _LOOSE * length if ridge.all() else 1.0))
    matrix = sp.hstack([Z, sp.csr_array(B)], format="csr") if sp.issparse(Z) else np.hstack([Z, dense(B)])
    costs, radii = np.append(0 * l1, twin.form.costs), np.append(l1, np.zeros(B.shape[1]))
    is_loose = np.append(ridge, np.zeros(B.shape[1])) == 0
    anchor, beta = Anchor(is_loose, costs * scales, is_loose * inverse(radii * scales)), None
    if start is not None and (start.w is not None or ridge.all()):
        beta, w, u = twin.apply(start)
        anchor = anchor._replace(start=np.append(w, u) / scales)
    rows, features = RowForm.of_terms(twin.form.terms), Features(scaled_columns(matrix, scales))
    answer = solve_proximal(rows, features, tol, watch, beta, anchor)
    return twin.invert(answer.beta, *np.split(answer.w * scales, [len(ridge)]))
