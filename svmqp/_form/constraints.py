"""A form's constraints on their own, as a small form that is feasible if and only if they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form, Regulariser
from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import EPS, Array, Matrix, dense
from svmqp.kernels import Linear

FEW_CONSTRAINTS = 500


def constraints_alone(form: Form) -> Form | None:
    """None if the zero model meets them. Blocks with more than a few hundred terms are left out."""
    space, blocks = form.space, _hard_blocks(form, FEW_CONSTRAINTS)
    if form.on_scores is None or not 0 < len(rows := _rows_to_meet(form, blocks)) <= 2 * FEW_CONSTRAINTS:
        return None
    S = form.on_scores[rows]
    if space.explicit:
        matrix = sp.csr_array(S @ space.features) + (0 if form.on_w is None else form.on_w[rows])
        products = dense(matrix @ matrix.T)
    else:
        products = S @ space.gram.images(S)
    # Only the span of the terms matters, so its basis may as well be orthonormal.
    lengths = np.sqrt(np.where(np.diagonal(products) > 0, np.diagonal(products), 1.0))
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    basis = lengths[:, None] * vectors * (values > 100 * EPS * max(values[-1], 1.0))
    return _with_rows(form, blocks, rows, basis)


def constraints_on_any_scores(form: Form) -> Form | None:
    """For many constraints on a kernel's scores: a sparse form in which each distinct point has any score.

    It is feasible if they are. Blocks with a slack for each row are left out, as the slacks can meet them.
    """
    gram, blocks = form.space.gram, _hard_blocks(form, len(form.terms))
    if form.space.explicit or form.on_scores is None:
        return None
    blocks = [b for b in blocks if np.count_nonzero(abs(form.on_free[b.rows]).sum(axis=0)) <= FEW_CONSTRAINTS]
    if len(rows := _rows_to_meet(form, blocks)) <= FEW_CONSTRAINTS:
        return None
    return _with_rows(form, blocks, rows, sp.csr_array(form.on_scores[rows] @ _any_scores(gram)))


def at_full_rank(form: Form) -> Form:
    """As feasible as the form. Under RBF any scores can be reached, which a factor of G in float64 hides."""
    if form.space.explicit or not form.space.gram.kernel._separates_all:
        return form
    gram = Gram(Linear(), _any_scores(form.space.gram))
    return replace(form, space=Space(gram, explicit=True, keep_columns=True))


def _any_scores(gram: Gram) -> Matrix:
    """A feature of its own for each distinct point."""
    points = sp.eye_array(gram.size, format="csr")
    return points if gram.source is None else points[gram.source]


def _hard_blocks(form: Form, most: int) -> list[Block]:
    is_hard = form.terms.is_constraint
    return [b for b in form.blocks if b.title and 0 < len(is_hard[b.rows]) <= most and is_hard[b.rows].all()]


def _rows_to_meet(form: Form, blocks: list[Block]) -> Array:
    """The blocks' terms, or none if the zero model meets them all."""
    rows = np.concatenate([np.zeros(0, int), *(np.arange(len(form.terms))[block.rows] for block in blocks)])
    terms = form.terms.take(rows)
    beyond = np.where(terms.side == 0, np.abs(terms.target), terms.side * terms.target) - terms.epsilon
    return rows if (beyond > 0).any() else rows[:0]


def _with_rows(form: Form, blocks: list[Block], rows: Array, basis: Matrix) -> Form:
    ends = np.cumsum([0, *(block.rows.stop - block.rows.start for block in blocks)])
    return replace(
        form,
        space=Space(Gram(Linear(), basis), explicit=True, keep_columns=True),
        regulariser=Regulariser(),
        terms=form.terms.take(rows),
        on_scores=None,
        on_w=None,
        on_free=form.on_free[rows],
        blocks=tuple(replace(block, rows=slice(*ends[k : k + 2])) for k, block in enumerate(blocks)),
        samples=len(rows),
    )
