"""The linear engine on any form: a term is a row of the data, and a free variable is a column."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._compiled.features import Features
from svmqp._form.form import Candidate, Form
from svmqp._form.rows import RowForm
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import (
    Array,
    Matrix,
    column_maxima,
    dense,
    scaled_rows,
    squared_norms,
    stack_rows,
    take_columns,
)
from svmqp._methods.flat import Flat
from svmqp._methods.linear.iterate import Anchor
from svmqp._methods.linear.proximal import solve_proximal
from svmqp._watch import Watch
from svmqp.kernels import Linear

# A free variable's column beside a row's length. Its proximal term is that much weaker, squared.
_LOOSE = 30.0
_FIRM = 1.0  # likewise for weights without a ridge, beside an entry of 1
_FEW_COLUMNS = 400  # up to here a working set is not worth choosing
_FIRST_ACCURACY = 1e-4  # the gap while columns are still coming in
_MOST_ROUNDS, _SHRINKING_ROUNDS = 100, 12
_NEAR = 0.9  # of the L1 ball's radius: an idle column that is pulled this hard may soon be used
_SAMPLE = 256  # rows that are enough to judge sizes by
_FAR_OFF = 16.0  # a column's mean, in units of its spread


def solve_terms(form: Form, *, tol: float, watch: Watch, start: Candidate | None) -> Candidate:
    """Under an L1 penalty, wide data is solved over a working set of its columns."""
    (ridge, l1), space = form.regulariser, form.space
    if space.dimension <= _FEW_COLUMNS or np.ndim(l1) or np.ndim(ridge) or not l1 or form.on_w is not None:
        return _solve(form, tol, watch, start)
    terms, w = form.terms, np.zeros(space.dimension) if start is None or start.w is None else start.w
    beta = (
        np.nan_to_num(terms.response(terms.target), posinf=0.0, neginf=0.0) if start is None else start.beta
    )
    columns, answer, accuracy = np.zeros(0, int), Candidate(beta, w), _FIRST_ACCURACY
    for count in range(_MOST_ROUNDS):
        pull = np.abs(form.pull(answer.beta, precise=False)[0]) / l1
        is_outside = np.ones(len(w), bool)
        is_outside[columns] = False
        wanted = np.flatnonzero(is_outside & (pull > 1))
        if count and (watch.expired or (accuracy == tol and not len(wanted))):
            break
        accuracy = accuracy if len(wanted) or not count else tol
        # Idle columns leave, but only in the first rounds, so that none can come and go for ever.
        is_kept = (w != 0) | (~is_outside & (pull > (_NEAR if count < _SHRINKING_ROUNDS else 0)))
        size = max(_FEW_COLUMNS // 2, np.count_nonzero(w))
        columns = np.union1d(
            np.flatnonzero(is_kept),
            np.argsort(-pull * is_outside, kind="stable")[: min(size, 2 * len(wanted) + 1)],
        )
        part = Space(Gram(Linear(), take_columns(space.features, columns)), explicit=True, keep_columns=True)
        answer, w = _solve(replace(form, space=part), max(accuracy, tol), watch, None), np.zeros(len(w))
        w[columns], accuracy = answer.w, max(accuracy, tol)
    return replace(answer, w=w)


def _solve(form: Form, tol: float, watch: Watch, start: Candidate | None) -> Candidate:
    space, count = form.space, len(form.terms)
    width, (ridge, l1) = (
        space.dimension,
        (np.broadcast_to(part, space.dimension) for part in form.regulariser),
    )
    data, rest = _rows(form)
    terms, B, shrunk = form.terms, dense(form.on_free), np.flatnonzero(l1)
    if len(shrunk):  # l1·|wⱼ| is one more term
        terms = Terms.stack([terms, Terms.of(0.0, -l1[shrunk], l1[shrunk])])
        rest, B = (
            stack_rows(rest, sp.eye_array(width, format="csr")[shrunk]),
            np.pad(B, ((0, len(shrunk)), (0, 0))),
        )
    first, centre = data.shape[0], _centre(form, data, B)
    if centre is not None:
        data, rest = data - B[:first] @ centre, dense(rest) - B[first:] @ centre
    sample = data[:: 1 + first // _SAMPLE]
    length = float(np.sqrt(squared_norms(sample).mean())) if first else 1.0
    length = length or 1.0
    # Every column is scaled to a ridge of 1. One that has none gets a proximal term in its place.
    has_ridge = ridge > 0
    sizes = np.append(np.where(has_ridge, 1.0, _typical(data)), column_maxima(B[:first]))
    loose = (_LOOSE * length if has_ridge.all() else _FIRM) / np.where(sizes > 0, sizes, 1.0)
    is_loose = np.append(~has_ridge, np.ones(B.shape[1], bool))
    columns = np.where(
        is_loose, loose, np.append(np.where(has_ridge, ridge, 1.0), np.ones(B.shape[1])) ** -0.5
    )
    data, rest = _joined(data, B[:first], columns), _joined(rest, B[first:], columns)
    # The other terms get the length of a row of the data, so that all residuals are alike.
    typical = np.sqrt(squared_norms(data[:: 1 + first // _SAMPLE]).mean()) if first else 1.0
    units = np.sqrt(squared_norms(rest)) / (typical or 1.0)
    if has_ridge.all():
        units = np.sqrt(
            squared_norms(rest[:, :width]) / length**2 / np.mean(columns[:width] ** 2)
            + squared_norms(B[first:])
        )
    units = np.append(np.ones(first), np.where(units > 0, units, 1.0))
    rest = scaled_rows(rest, 1 / units[first:])
    matrix = stack_rows(data, rest) if sp.issparse(data) else np.vstack([data, dense(rest)])
    flat = Flat.of(terms.in_units(units))
    matrix, units = flat.rows_of(matrix), units[flat.source]
    if sp.issparse(matrix):
        matrix.sort_indices()
    rows = RowForm(flat.terms.target, flat.terms.lower, flat.terms.upper, flat.terms.kappa)
    costs, radii = np.append(np.zeros(width), form.costs), np.append(l1, np.zeros(B.shape[1]))
    anchor = Anchor(np.flatnonzero(is_loose), (costs * columns)[is_loose], (radii * columns)[is_loose])
    flat = Flat(flat.terms, flat.source, units, len(terms))
    warm = None
    if start is not None and (start.w is not None or has_ridge.all()):
        beta, u = start.beta, np.zeros(B.shape[1]) if start.u is None else start.u
        pull = form.pull(beta, precise=False)[0]
        w = pull / np.where(has_ridge, ridge, 1.0) if start.w is None else start.w
        warm = flat.there(np.append(beta, (ridge * w - pull)[shrunk]))
        point = np.append(w, u if centre is None else u + centre @ w) / columns
        anchor = anchor._replace(start=point[is_loose])
    answer = solve_proximal(rows, Features(matrix), tol, watch, warm, anchor)
    assert answer.w is not None
    beta, (w, u) = flat.back(answer.beta, terms), np.split(answer.w * columns, [width])
    w = _on_bounds(form, w, beta[:count])
    w[shrunk[np.abs(beta[count:]) < l1[shrunk]]] = 0.0
    return Candidate(beta[:count], w=w, u=u if centre is None else u - centre @ w)


def _rows(form: Form) -> tuple[Matrix, Matrix]:
    """S·Φ + A: the rows of the data's terms, and those of the others."""
    features, S, first = form.space.features, form.on_scores, form.samples
    if S is None:
        return form.term_matrix(features), sp.csr_array((0, features.shape[1]))
    A = sp.csr_array((S.shape[0], features.shape[1])) if form.on_w is None else form.on_w
    # A formulation's constraints are among its samples, but those that read many scores are no rows of data.
    is_row = np.diff(S.indptr[: first + 1]) == 1
    first = first if is_row.all() or not is_row[: first // 2].all() else int(np.argmin(is_row))
    is_plain = np.array_equal(S.indices[: S.indptr[first]], np.arange(first)) and (S.data[:first] == 1).all()
    data = (
        (features if first == features.shape[0] else features[:first])
        if is_plain and is_row[:first].all()
        else S[:first] @ features
    )
    if A.indptr[first]:
        data = data + (A[:first] if sp.issparse(data) else dense(A[:first]))
    return data, sp.csr_array(S[first:] @ features) + A[first:]


def _typical(data: Matrix) -> Array:
    """The root mean square of each column's entries that are not 0."""
    if sp.issparse(data):
        squares, counts = (np.bincount(data.indices, each, data.shape[1]) for each in (data.data**2, None))
    else:
        squares, counts = squared_norms(data.T), np.count_nonzero(data, axis=0)
    return np.sqrt(squares / np.maximum(counts, 1))


def _joined(rows: Matrix, B: Array, columns: Array) -> Matrix:
    width = rows.shape[1]
    if (columns[:width] != 1).any():
        rows = rows @ sp.diags_array(columns[:width]) if sp.issparse(rows) else rows * columns[:width]
    if not sp.issparse(rows):
        return np.hstack([rows, B * columns[width:]])
    return sp.hstack([sp.csr_array(rows), sp.csr_array(B * columns[width:])], format="csr")


def _centre(form: Form, data: Matrix, B: Array) -> Array | None:
    """What each intercept absorbs of dense rows that are far from the origin, as timestamps are."""
    step, is_free = 1 + data.shape[0] // _SAMPLE, form.costs == 0
    if sp.issparse(data) or not is_free.any() or not data.shape[0]:
        return None
    sample, shifts = data[::step], B[: data.shape[0] : step] * is_free
    centre = np.linalg.lstsq(shifts, sample)[0]
    spread = np.maximum((sample - shifts @ centre).std(axis=0), 1.0)
    return centre if (np.abs(centre) > _FAR_OFF * spread).any() else None


def _on_bounds(form: Form, w: Array, beta: Array) -> Array:
    """Make exact each tight constraint on one weight, such as a sign."""
    if form.on_w is None or form.on_scores is None:
        return w
    A, terms = form.on_w, form.terms
    is_single = (np.diff(A.indptr) == 1) & (np.diff(form.on_scores.indptr) == 0) & terms.is_constraint
    rows = np.flatnonzero(is_single & (beta != 0))
    rows = rows[~dense(form.on_free[rows]).any(axis=1)]
    edges = terms.target[rows] - np.sign(beta[rows]) * np.broadcast_to(terms.epsilon, len(terms))[rows]
    w[A.indices[A.indptr[rows]]] = edges / A.data[A.indptr[rows]] + 0.0
    return w
