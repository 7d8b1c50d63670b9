"""The kernel engine on any ridge form: its terms stand for rows, and its free variables for w₀."""

from __future__ import annotations

import numpy as np

from svmqp._form.form import Candidate, Form
from svmqp._form.rows import RowForm
from svmqp._form.terms import Terms
from svmqp._gram.matrix import DEFAULT_CACHE_MB, FEW_POINTS
from svmqp._linalg.arrays import Array, Matrix, dense, or_one, scaled_rows
from svmqp._linalg.repeats import representatives
from svmqp._methods.kernel.columns import Columns, block_limit_for
from svmqp._methods.kernel.copies import Copies
from svmqp._methods.kernel.engine import Ascent
from svmqp._methods.kernel.equalities import Equalities
from svmqp._methods.kernel.term_columns import TermColumns
from svmqp._methods.kernel.vertex import vertex
from svmqp._watch import Watch

_STORED_TERMS = 512  # up to this many constraints are stored too, and stay in every block
# Of a stored term, beside the sum of its parts. Scaling up a shorter one magnifies round-off.
_SHORTEST = 1e-6
# An excess of this many rows' bounds moves the free variables by a target, if the kernel's diagonal allows.
_EXCESS_ROWS, _STIFFEST = 100, 1e6


def solve_terms(
    form: Form, *, tol: float, watch: Watch, cache_mb: float | None, start: Array | None
) -> Candidate:
    gram, typical = form.space.gram, form.space.gram.diagonal.mean() or 1.0
    is_stored = _is_stored(form.terms, form.scores_read)
    order, count = np.argsort(is_stored, kind="stable"), int(np.count_nonzero(~is_stored))
    rows, B = form.score_matrix[order], dense(form.on_free[order])
    stored = gram.images(rows[count:])
    # One unit for all residuals: a plain term reads its point once, and a stored one has a typical length.
    units, is_single = np.append(rows.data, 1.0)[rows.indptr[:-1]], np.diff(rows.indptr[: count + 1]) == 1
    units[:count] = np.where(is_single, units[:count], np.abs(units[:count]))
    units[count:] = _lengths(rows[count:], stored, B[count:], form.space.lengths, typical)
    rows, B = scaled_rows(rows, 1 / units), scaled_rows(B, 1 / units)
    rows.data[rows.indptr[:count][is_single]] = 1.0
    terms = RowForm.of_terms(form.terms.take(order).in_units(units))
    beta = terms.nearest((vertex(form) if start is None else start)[order] * units)

    copies = None
    if is_single.all() and gram.source is not None:
        copies = Copies.of(terms, _alike(rows, B, gram.source, count))
    if copies:
        terms, beta, rows, B = copies.merged_form, copies.merge(beta), rows[copies.kept], B[copies.kept]
        count = int(np.searchsorted(copies.kept, count))
    # A last term reads nothing. A step of a pair that includes it moves one β alone.
    whole = Terms.stack([terms, Terms.of(0.0, -np.inf, np.inf)])
    border = np.pad(rows @ (stored / units[len(units) - stored.shape[1] :]), ((0, 1), (0, 1)))
    share = (cache_mb or DEFAULT_CACHE_MB) / 2
    columns = TermColumns(Columns(gram, share), rows[:count], border, block_limit_for(len(whole), share))
    kept = np.arange(max(count, len(terms) - _STORED_TERMS), len(whole))
    equalities = Equalities(np.pad(B, ((0, 1), (0, 0))), form.costs, _stiffness(whole, typical), kept)
    diagonal = np.append((abs(rows[:count]) @ form.space.lengths) ** 2, np.diagonal(border[count:]))
    beta, grounded = np.append(beta, 0.0), RowForm.of_terms(whole, intercept=True)
    Ascent(grounded, columns, columns.in_single_precision(), diagonal, beta, watch, equalities).run(tol)
    beta = copies.split(beta[:-1]) if copies else beta[:-1]
    return Candidate((beta / units)[np.argsort(order)], u=equalities.v * equalities.units)


def _stiffness(terms: Terms, typical: float) -> float:
    """Of the equalities' penalty. Under a tiny C the diagonal's is too weak, and u only creeps."""
    is_bounded = (terms.limit > 0) & np.isfinite(terms.limit)
    if not is_bounded.any():
        return typical
    reach, bound = (np.median(np.abs(part[is_bounded])) for part in (terms.target, terms.limit))
    return min(max(typical, reach / (_EXCESS_ROWS * bound)), _STIFFEST * typical)


def _is_stored(terms: Terms, reads: Array) -> Array:
    is_odd = (reads > FEW_POINTS) | (reads == 0)
    # Constraints are often much alike, which only Newton steps cope with.
    is_constraint = terms.is_constraint & (reads > 1)
    return is_odd | is_constraint if np.count_nonzero(is_constraint) <= _STORED_TERMS else is_odd


def _lengths(rows: Matrix, images: Array, B: Array, lengths: Array, typical: float) -> Array:
    squares = np.maximum(rows.multiply(images.T).sum(axis=1), (_SHORTEST * (abs(rows) @ lengths)) ** 2)
    return or_one(np.sqrt(squares / typical + (B**2).max(axis=1, initial=0.0)))


def _alike(rows: Matrix, B: Array, source: Array, count: int) -> Array:
    """For each term, one that reads the same."""
    keys = np.append(source[rows.indices[:count]], -1 - np.arange(rows.shape[0] - count))
    return representatives(np.column_stack([keys, B]))
