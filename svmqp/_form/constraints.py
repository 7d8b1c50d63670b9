"""A form's constraints on their own, as a small form that is feasible if and only if they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form, Regulariser
from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import EPS, dense
from svmqp.kernels import Linear

FEW_CONSTRAINTS = 500


def constraints_alone(form: Form) -> Form | None:
    """None if the zero model meets them. Blocks with more than a few hundred terms are left out."""
    terms, space = form.terms, form.space
    blocks = [
        block
        for block in form.blocks
        if block.title
        and 0 < len(is_hard := terms.is_constraint[block.rows]) <= FEW_CONSTRAINTS
        and is_hard.all()
    ]
    if not blocks or form.on_scores is None:
        return None
    rows = np.concatenate([np.arange(len(terms))[block.rows] for block in blocks])
    terms, S = terms.take(rows), form.on_scores[rows]
    beyond = np.where(terms.side == 0, np.abs(terms.target), terms.side * terms.target) - terms.epsilon
    if len(rows) > 2 * FEW_CONSTRAINTS or (beyond <= 0).all():
        return None
    if space.explicit:
        matrix = sp.csr_array(S @ space.features) + (0 if form.on_w is None else form.on_w[rows])
        products = dense(matrix @ matrix.T)
    else:
        products = S @ space.gram.images(S)
    # Only the span of the terms matters, so its basis may as well be orthonormal.
    lengths = np.sqrt(np.where(np.diagonal(products) > 0, np.diagonal(products), 1.0))
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    basis = lengths[:, None] * vectors * (values > 100 * EPS * max(values[-1], 1.0))
    ends = np.cumsum([0, *(block.rows.stop - block.rows.start for block in blocks)])
    return replace(
        form,
        space=Space(Gram(Linear(), basis), explicit=True, keep_columns=True),
        regulariser=Regulariser(),
        terms=terms,
        on_scores=None,
        on_w=None,
        on_free=form.on_free[rows],
        blocks=tuple(replace(block, rows=slice(*ends[k : k + 2])) for k, block in enumerate(blocks)),
        samples=len(rows),
    )
