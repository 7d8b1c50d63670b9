"""How a dual is written by hand: with multipliers that are positive, and without those that others imply."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form
from svmqp._linalg.arrays import Array


def implied_blocks(form: Form) -> list[Block]:
    """Blocks that bound one free variable a term, as ξ ≥ 0 does. Stationarity gives their multipliers."""
    implied = []
    is_taken = np.zeros(len(form.costs), bool)
    for block in form.blocks[1:]:
        terms = form.terms.take(block.rows)
        own = sp.csr_array(form.on_free[block.rows])
        is_bound = (
            terms.is_constraint.all() and not np.any(terms.epsilon) and (np.diff(own.indptr) == 1).all()
        )
        if is_bound and block.name != "C" and not _reads_model(form, block.rows):
            columns = np.unique(own.indices)
            if len(columns) == len(terms) and not is_taken[columns].any():
                is_taken[columns] = True
                implied.append(block)
    return implied


def rows_of(blocks: list[Block]) -> Array:
    return np.r_[:0, *(block.rows for block in blocks)]


def _reads_model(form: Form, rows: slice) -> bool:
    """Whether these terms read a score, w or its norm."""
    if form.on_scores is None and form.space.explicit and rows.start not in dict(form.norms):
        return bool(abs(form.space.features[rows]).sum())
    return bool(form.gains[rows].any())


def signs_of(form: Form) -> Array:
    """−1 for the terms of one-sided blocks whose β is negative, so that α = sign·β is positive."""
    signs = np.ones(len(form.terms))
    for block in form.blocks:
        side = form.terms.side[block.rows]
        if ((side != 0) | (form.terms.limit[block.rows] == 0)).all():
            signs[block.rows][side < 0] = -1.0
    return signs
