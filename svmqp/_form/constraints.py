"""Relaxations of a form's constraints: programs that are feasible if they are, and easier to judge."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form, Regulariser
from svmqp._form.space import linear_space
from svmqp._linalg.arrays import stored_width
from svmqp._linalg.factor import Factor

# Entries of a linear program that costs little beside an engine: these, and a few for each of its unknowns.
_CHEAP_ENTRIES, _CHEAP_ROWS = 10_000, 6
_FEW_VARIABLES = 64
_CLEAR = 1e-7
_ROOM = 1e-3  # beside ‖φ(x)‖: a length that a solver resolves, and that hides few clashes


def all_constraints(form: Form) -> Form | None:
    """Feasible if they are, and apart from the norms only then. None if the zero model meets them."""
    return _alone(form, _hard_blocks(form), exact=True)


def cheap_constraints(form: Form) -> Form | None:
    """As many as cost little, with any scores in place of a kernel's."""
    room, blocks = _CHEAP_ENTRIES + _CHEAP_ROWS * form.space.dimension, []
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
    factor, extra = form.space.gram.factor, extra[:, np.flatnonzero(np.diff(extra.indptr))]
    columns = sp.hstack([sp.csc_array(factor.L), _ROOM * extra], format="csr")
    points = extra.indices[extra.indptr[:-1]]  # one for each column, to tell whose function it is
    space = copy(form.space)
    space.gram = copy(space.gram)
    space.gram.__dict__["factor"] = Factor(columns, np.concatenate([factor.pivots, points]))
    return replace(form, space=space)


def _hard_blocks(form: Form) -> list[Block]:
    is_hard = form.terms.is_hard
    return [block for block in form.blocks if is_hard[block.rows].any()]


def _count(block: Block) -> int:
    return int(block.rows.stop - block.rows.start)


def _variables(form: Form, block: Block) -> int:
    return int(np.count_nonzero(abs(form.on_free[block.rows]).sum(axis=0)))


def _entries(form: Form, block: Block) -> int:
    space, count = form.space, _count(block)
    read = form.scores_read[block.rows].sum()
    on_scores = min(read * stored_width(space.features), count * space.dimension) if space.explicit else read
    return int(on_scores) + (0 if form.on_w is None else form.on_w[block.rows].nnz)


def _alone(form: Form, blocks: list[Block], *, exact: bool) -> Form | None:
    rows = np.concatenate([np.zeros(0, int), *(np.arange(len(form.terms))[block.rows] for block in blocks)])
    terms, space = form.terms.take(rows), form.space
    if not exact and len(rows):  # a solver may yet meet, within its tolerance, what clashes only by rounding
        sizes = np.abs(terms.target)
        terms = replace(terms, epsilon=terms.epsilon + _CLEAR * (sizes + np.median(sizes)) * terms.is_box)
    if not terms.violations(terms.target).any():
        return None
    if not space.explicit:
        space = linear_space(space.gram.span(exact=exact))
    ends = np.cumsum([0, *map(_count, blocks)])
    return replace(
        form,
        space=space,
        terms=terms,
        on_scores=form.score_matrix[rows],
        on_w=None if form.on_w is None else form.on_w[rows],
        on_free=form.on_free[rows],
        blocks=tuple(replace(block, rows=slice(*ends[k : k + 2])) for k, block in enumerate(blocks)),
        samples=len(rows),
        regulariser=Regulariser(),
        norms=(),
    )
