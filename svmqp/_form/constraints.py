"""Relaxations of a form's constraints: programs that are feasible if they are, and easier to judge."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form, Regulariser
from svmqp._form.implied import rows_of
from svmqp._form.space import linear_space
from svmqp._linalg.arrays import runs, stored_width
from svmqp._linalg.factor import Factor

# Entries of a linear program that costs little beside an engine: these, and a few for each of its unknowns.
_CHEAP_ENTRIES = 10_000
_CHEAP_ROWS = 6
_FEW_VARIABLES = 64
_CLEAR = 1e-7
_ROOM = 1e-3  # beside ‖φ(x)‖: a length that a solver resolves, and that hides few clashes


def all_constraints(form: Form) -> Form | None:
    """Feasible if they are, and apart from the norms only then. None if the zero model meets them."""
    return _alone(form, _hard_blocks(form), exact=True)


def cheap_constraints(form: Form) -> Form | None:
    """As many as cost little, with any scores in place of a kernel's."""
    room = _CHEAP_ENTRIES + _CHEAP_ROWS * form.space.dimension
    blocks = []
    sizes = {block: (_entries(form, block), _variables(form, block)) for block in _hard_blocks(form)}
    for block, (entries, variables) in sorted(sizes.items(), key=lambda item: sum(item[1])):
        # Where the user gave each row a slack of its own, that can meet it.
        has_slacks = block.title and entries and min(variables, _count(block)) > _FEW_VARIABLES
        if not has_slacks and (room := room - entries - variables) >= 0:
            blocks.append(block)
    return _alone(form, [block for block in form.blocks if block in blocks], exact=False)


def with_room(form: Form) -> Form:
    """With the norms, over a factor that has a short column for each direction that float64 may have lost."""
    if form.space.explicit or not (extra := sp.csc_array(form.space.gram.unresolved())).nnz:
        return form
    factor = form.space.gram.factor
    extra = extra[:, np.flatnonzero(np.diff(extra.indptr))]
    columns = sp.hstack([sp.csc_array(factor.L), _ROOM * extra], format="csr")
    points = extra.indices[extra.indptr[:-1]]  # one for each column, to tell whose function it is
    space = copy(form.space)
    space.gram = copy(space.gram)
    space.gram.__dict__["factor"] = Factor(columns, np.concatenate([factor.pivots, points]))
    return replace(form, space=space)


def _hard_blocks(form: Form) -> list[Block]:
    return [block for block in form.blocks if form.terms.is_hard[block.rows].any()]


def _count(block: Block) -> int:
    return block.rows.stop - block.rows.start


def _variables(form: Form, block: Block) -> Any:
    return np.count_nonzero(abs(form.on_free[block.rows]).sum(axis=0))


def _entries(form: Form, block: Block) -> int:
    space = form.space
    read = form.scores_read[block.rows].sum()
    on_scores = (
        min(read * stored_width(space.features), _count(block) * space.dimension) if space.explicit else read
    )
    return on_scores + (0 if form.on_w is None else form.on_w[block.rows].nnz)


def _alone(form: Form, blocks: list[Block], *, exact: bool) -> Form | None:
    rows = rows_of(blocks)
    terms = form.terms.take(rows)
    space = form.space
    if not exact and len(rows):  # a solver may yet meet, within its tolerance, what clashes only by rounding
        sizes = np.abs(terms.target)
        terms = replace(terms, epsilon=terms.epsilon + _CLEAR * (sizes + np.median(sizes)) * terms.is_box)
    if not terms.violations(terms.target).any():
        return None
    if not space.explicit:
        space = linear_space(space.gram.span(exact=exact))
    places = runs(map(_count, blocks))
    return replace(
        form,
        space=space,
        terms=terms,
        on_scores=form.score_matrix[rows],
        on_w=None if form.on_w is None else form.on_w[rows],
        on_free=form.on_free[rows],
        blocks=tuple(replace(block, rows=at) for block, at in zip(blocks, places, strict=True)),
        samples=len(rows),
        regulariser=Regulariser(),
        norms=(),
    )
