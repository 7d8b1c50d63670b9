"""How a dual is written by hand: with multipliers that are positive, and without those that others imply."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form
from svmqp._linalg.arrays import Array


def implied_blocks(form: Form) -> list[Block]:
    """Blocks that bound one free variable a term, as ξ ≥ 0 does. Stationarity gives their multipliers."""
    implied, is_taken = [], np.zeros(len(form.costs), bool)
    for block in form.blocks[1:]:
        terms, own = form.terms.take(block.rows), sp.csr_array(form.on_free[block.rows])
        is_bound = (
            terms.is_constraint.all() and not np.any(terms.epsilon) and (np.diff(own.indptr) == 1).all()
        )
        if (
            not is_bound
            or reads_model(form, block)
            or block.name == "C"
            or block.rows.start in dict(form.norms)
        ):
            continue
        if not is_taken[own.indices].any() and len(np.unique(own.indices)) == len(terms):
            is_taken[own.indices] = True
            implied.append(block)
    return implied


def reads_model(form: Form, block: Block) -> bool:
    """Whether the block reads a score or w."""
    if form.on_scores is None:
        return bool(abs(form.space.features[block.rows]).sum()) if form.space.explicit else True
    return bool(form.on_scores[block.rows].nnz or (form.on_w is not None and form.on_w[block.rows].nnz))


def signs_of(form: Form) -> Array:
    """−1 for the terms of one-sided blocks whose β is negative, so that α = sign·β is positive."""
    signs, terms = np.ones(len(form.terms)), form.terms
    for block in form.blocks:
        side = terms.side[block.rows]
        if ((side != 0) | (terms.limit[block.rows] == 0)).all():
            signs[block.rows] = np.where(side < 0, -1.0, 1.0)
    return signs
