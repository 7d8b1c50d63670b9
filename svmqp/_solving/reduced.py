"""A large linear problem with cones and a piecewise linear loss, solved through small programs.

A group of terms is replaced by its weighted mean, which by convexity can only lower the loss. The loss is
unchanged where the whole group lies on one linear piece, so groups that straddle a kink are split until
none does. The small program's dual solution, shared out within each group, is then optimal for all rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form, Original
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import Array, dense, stack_rows
from svmqp._solving.through_cvxpy import Answer
from svmqp._watch import Watch

_TALL = 10  # rows for each feature, from which on few rows are near the margin
_ROUNDS = 60
_FIRST_GROUPS = 200
_ON_THE_KINK = 1e-10  # relative to the spread of the targets
_SHELL_GROWTH = 8


def is_reducible(form: Form) -> bool:
    """Whether the data's terms are many, piecewise linear, and alike but for their weights."""
    space, terms = form.space, form.terms.take(slice(form.samples))
    if not space.explicit or _TALL * (space.dimension + len(form.costs)) >= form.samples:
        return False
    if form.blocks[0].rows.stop != form.samples or terms.is_curved.any() or np.ptp(terms.epsilon) > 0:
        return False
    is_two_sided = (terms.side == 0) & (terms.limit > 0)
    skews = terms.slope[is_two_sided] / terms.limit[is_two_sided]
    return bool(np.allclose(skews, skews[:1]) and len(np.unique(terms.is_constraint[terms.limit > 0])) == 1)


def reduced_answer(
    form: Form, answer_of: Callable[[Form], tuple[str, Answer | None]], watch: Watch
) -> tuple[str, Answer | None]:
    count = form.samples
    # The first round fits a sample, because the means of random groups all lie in one spot.
    sample = np.arange(count) % max(1, count // _FIRST_GROUPS) == 0
    groups = _numbered(np.where(sample, np.arange(count) + 2, form.terms.side[:count]))
    status, candidate, small = "out of time", None, form
    for _ in range(_ROUNDS):
        trial = _merged(form, groups)
        status, answer = answer_of(trial)
        if answer is None:
            break
        candidate, small, solved = answer.candidate, trial, groups
        groups = _split(form, solved, candidate)
        if groups.max() == solved.max() or watch.expired:
            break
        watch.show(0.5, f"{groups.max() + 1:,} groups")
    if candidate is None:
        return status, None
    candidate = replace(candidate, beta=_shared_out(form, small, solved, candidate.beta))
    return status, Answer(candidate, f"ran a reduced program of {small.samples:,} groups")


def _shared_out(form: Form, small: Form, groups: Array, beta: Array) -> Array:
    """Each term's share of its group's β, exactly on its bound where the group is."""
    terms, merged, own = form.terms.take(slice(form.samples)), small.terms.take(groups), beta[groups]
    shared = own * _shares(terms, groups)
    shared = np.where(own == merged.lower, terms.lower, np.where(own == merged.upper, terms.upper, shared))
    return np.append(shared, beta[small.samples :])


def _shares(terms: Terms, groups: Array) -> Array:
    """Each term's weight in its group. Constraints count equally."""
    weights = np.where(terms.is_constraint, 1.0, terms.limit)
    weights = np.where(np.bincount(groups, weights)[groups] > 0, weights, 1.0)
    return weights / np.bincount(groups, weights)[groups]


def _merged(form: Form, groups: Array) -> Form:
    data, rest = slice(form.samples), slice(form.samples, None)
    terms, count = form.terms.take(data), int(groups.max()) + 1
    mean = sp.csr_array((_shares(terms, groups), (groups, np.arange(form.samples))))

    def merged(matrix: Array) -> Array:
        return stack_rows(mean @ matrix[data], matrix[rest])

    lower, upper = (np.bincount(groups, end) for end in (terms.lower, terms.upper))
    means = Terms.of(
        mean @ terms.target, lower, upper, 0.0, mean @ np.broadcast_to(terms.epsilon, len(terms))
    )
    lost = form.samples - count
    first = replace(form.blocks[0], rows=slice(0, count), shape=(count,), formula=None)
    others = [
        replace(each, rows=slice(each.rows.start - lost, each.rows.stop - lost)) for each in form.blocks[1:]
    ]
    return replace(
        form,
        terms=Terms.stack([means, form.terms.take(rest)]),
        on_scores=merged(
            sp.eye_array(form.samples, format="csr") if form.on_scores is None else form.on_scores
        ),
        on_w=None if form.on_w is None else merged(form.on_w),
        on_free=merged(form.on_free) if sp.issparse(form.on_free) else dense(merged(form.on_free)),
        blocks=(first, *others),
        samples=count,
        original=Original(),
    )


def _split(form: Form, groups: Array, candidate: Candidate) -> Array:
    """Split the groups that straddle a kink, most finely near it."""
    terms, w = form.terms.take(slice(form.samples)), candidate.w
    assert w is not None
    residuals = terms.target - form.readings(form.space.features @ w, w, candidate.u)[: form.samples]
    distance = np.abs(np.abs(residuals) - terms.epsilon) / form.spread
    piece = np.sign(residuals) * np.where(np.abs(residuals) > terms.epsilon, 1, 0)
    clear = distance > _ON_THE_KINK
    pieces = sum(np.bincount(groups, clear & (piece == value)) > 0 for value in (-1, 0, 1))
    mixed = np.flatnonzero((np.asarray(pieces) > 1)[groups])
    # Shells that grow with the distance from the kink: the nearest rows are the likeliest to cross it.
    rank = np.empty(len(mixed))
    rank[np.argsort(distance[mixed], kind="stable")] = np.arange(len(mixed))
    alone = 3 * min(form.space.dimension, 100) + 20
    shell = np.zeros(form.samples, np.int64)
    outer = np.log(np.maximum(rank, 1) / alone) / np.log(_SHELL_GROWTH)
    shell[mixed] = 1 + np.where(rank < alone, rank + 20, outer)
    shell[mixed] = 3 * shell[mixed] + piece[mixed] + 1
    return _numbered(groups * (shell.max() + 1) + shell)


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]
