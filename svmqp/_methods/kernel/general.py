"""The kernel engine on any ridge form: its terms stand for rows, and its free variables for w₀."""

from __future__ import annotations

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.rows import RowForm
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, Matrix, dense, or_one, scaled_rows
from svmqp._linalg.repeats import representatives
from svmqp._methods.kernel.columns import DEFAULT_CACHE_MB, Columns, block_limit_for
from svmqp._methods.kernel.copies import Copies
from svmqp._methods.kernel.engine import Ascent
from svmqp._methods.kernel.equalities import Equalities
from svmqp._methods.kernel.term_columns import TermColumns
from svmqp._methods.kernel.vertex import vertex
from svmqp._watch import Watch

_FEW_POINTS = 8  # a term that reads more has its column stored
_STORED_TERMS = 512  # up to this many constraints are stored too, and stay in every block
# Of a stored term, beside the sum of its parts. Scaling up a shorter one magnifies round-off.
_SHORTEST = 1e-6
# An excess of this many rows' bounds moves the free variables by a target, if the kernel's diagonal allows.
_EXCESS_ROWS, _STIFFEST = 100, 1e6


def solve_terms(
    form: Form, *, tol: float, watch: Watch, cache_mb: float | None, start: Array | None
) -> Candidate:
    gram, typical = form.space.gram, float(form.space.gram.diagonal.mean()) or 1.0
    is_stored = _is_stored(form.terms, form.scores_read)
    order, count = np.argsort(is_stored, kind="stable"), int(np.count_nonzero(~is_stored))
    rows, B = form.score_matrix[order], dense(form.on_free[order])
    stored = gram.images(rows[count:])
    # One unit for all residuals: a plain term reads its point once, and a stored one has a typical length.
    units = np.append(rows.data, 1.0)[rows.indptr[:-1]]
    units[:count] = np.where(np.diff(rows.indptr[: count + 1]) == 1, units[:count], np.abs(units[:count]))
    units[count:] = _lengths(rows[count:], stored, B[count:], form.space.lengths, typical)
    rows, B = scaled_rows(rows, 1 / units), scaled_rows(B, 1 / units)
    rows.data[rows.indptr[:count][np.diff(rows.indptr[: count + 1]) == 1]] = 1.0
    terms = RowForm.of_terms(form.terms.take(order).in_units(units))
    beta = terms.nearest((vertex(form) if start is None else start)[order] * units)

    if (copies := Copies.of(terms, _alike(rows, B, gram.source, count))) is not None:
        terms, beta, rows, B = copies.merged_form, copies.merge(beta), rows[copies.kept], B[copies.kept]
        count = int(np.searchsorted(copies.kept, count))
    # A last term reads nothing. A step of a pair that includes it moves one β alone.
    whole = Terms.stack([terms, Terms.of(0.0, -np.inf, np.inf)])
    border = np.pad(rows @ (stored / units[len(units) - stored.shape[1] :]), ((0, 1), (0, 1)))
    share = (DEFAULT_CACHE_MB if cache_mb is None else cache_mb) / 2
    columns = TermColumns(Columns(gram, share), rows[:count], border, block_limit_for(len(whole), share))
    equalities = Equalities(np.pad(B, ((0, 1), (0, 0))), form.costs, _stiffness(whole, typical))
    diagonal = np.append((abs(rows[:count]) @ form.space.lengths) ** 2, np.diagonal(border[count:]))
    beta, grounded = np.append(beta, 0.0), RowForm.of_terms(whole, intercept=True)
    kept = np.arange(max(count, len(whole) - 1 - _STORED_TERMS), len(whole))
    Ascent(grounded, columns, columns.in_single_precision(gram), diagonal, beta, watch, equalities, kept).run(
        tol
    )
    beta = beta[:-1] if copies is None else copies.split(beta[:-1])
    return Candidate((beta / units)[np.argsort(order)], u=equalities.u)


def _stiffness(terms: Terms, typical: float) -> float:
    """Of the equalities' penalty. Under a tiny C the diagonal's is too weak, and u only creeps."""
    is_bounded = (terms.limit > 0) & np.isfinite(terms.limit)
    if not is_bounded.any():
        return typical
    reach, bound = (float(np.median(np.abs(part[is_bounded]))) for part in (terms.target, terms.limit))
    return min(max(typical, reach / (_EXCESS_ROWS * bound)), _STIFFEST * typical)


def _is_stored(terms: Terms, reads: Array) -> Array:
    is_odd = (reads > _FEW_POINTS) | (reads == 0)
    # Constraints are often much alike, which only Newton steps cope with.
    is_constraint = terms.is_constraint & (reads > 1)
    return is_odd | is_constraint if np.count_nonzero(is_constraint) <= _STORED_TERMS else is_odd


def _lengths(rows: Matrix, images: Array, B: Array, lengths: Array, typical: float) -> Array:
    squares = np.maximum(rows.multiply(images.T).sum(axis=1), (_SHORTEST * (abs(rows) @ lengths)) ** 2)
    units = np.sqrt(squares / typical + (B**2).max(axis=1, initial=0.0))
    return or_one(units)


def _alike(rows: Matrix, B: Array, source: Array | None, count: int) -> Array | None:
    """For each term, one that reads the same. None if no point is repeated."""
    if source is None or not (np.diff(rows.indptr[: count + 1]) == 1).all():
        return None
    keys = np.append(source[rows.indices[:count]], -1 - np.arange(rows.shape[0] - count))
    return representatives(np.column_stack([keys, B]))
