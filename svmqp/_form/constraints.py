"""A form's constraints on their own, as a linear program that is feasible if they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Cones, Form
from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, Matrix, stored_width
from svmqp.kernels import Linear

# Entries of a linear program that costs little beside an engine: these, and a few for each of its unknowns.
_CHEAP_ENTRIES, _CHEAP_ROWS = 10_000, 4
_FEW_VARIABLES = 64


def all_constraints(form: Form) -> Form | None:
    """Feasible only if they are, apart from the cones. None if the zero model meets them."""
    return _alone(form, _hard_blocks(form), exact=True)


def cheap_constraints(form: Form) -> Form | None:
    """As many as cost little, with any scores in place of a kernel's."""
    space, on_free = form.space, form.on_free
    room, blocks = _CHEAP_ENTRIES + _CHEAP_ROWS * space.dimension, []
    for block in sorted(_hard_blocks(form), key=lambda block: _entries(form, block)):
        variables = np.count_nonzero(abs(on_free[block.rows]).sum(axis=0))
        if block.title and min(variables, block.rows.stop - block.rows.start) > _FEW_VARIABLES:
            continue  # the user gave each row a slack, which can meet it
        if (room := room - _entries(form, block)) >= 0:
            blocks.append(block)
    return _alone(form, [block for block in form.blocks if block in blocks], exact=False)


def _hard_blocks(form: Form) -> list[Block]:
    is_hard = form.terms.is_constraint
    return [block for block in form.blocks if is_hard[block.rows].any()]


def _entries(form: Form, block: Block) -> int:
    space, count = form.space, block.rows.stop - block.rows.start
    read = count if form.on_scores is None else form.on_scores[block.rows].nnz
    on_scores = min(read * stored_width(space.features), count * space.dimension) if space.explicit else read
    return int(on_scores) + (0 if form.on_w is None else form.on_w[block.rows].nnz)


def _alone(form: Form, blocks: list[Block], *, exact: bool) -> Form | None:
    rows = np.concatenate([np.zeros(0, int), *(np.arange(len(form.terms))[block.rows] for block in blocks)])
    terms, space = form.terms.take(rows), form.space
    if not terms.violations(terms.target).any():
        return None
    if not space.explicit:
        space = Space(Gram(Linear(), space.gram.span(exact=exact)), explicit=True, keep_columns=True)
    ends = np.cumsum([0, *(block.rows.stop - block.rows.start for block in blocks)])
    return replace(
        form,
        space=space,
        terms=terms,
        on_scores=_rows(form.on_scores, rows, len(form.terms)),
        on_w=None if form.on_w is None else form.on_w[rows],
        on_free=form.on_free[rows],
        blocks=tuple(replace(block, rows=slice(*ends[k : k + 2])) for k, block in enumerate(blocks)),
        samples=len(rows),
        cones=Cones(),
    )


def _rows(on_scores: Matrix | None, rows: Array, size: int) -> Matrix:
    return (sp.eye_array(size, format="csr") if on_scores is None else on_scores)[rows]
