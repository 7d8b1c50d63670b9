"""From any candidate to the exact answer, with exact zeros and exact bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Candidate, Form, PrimalPoint, Regulariser
from svmqp._form.space import linear_space
from svmqp._gram.matrix import DEFAULT_CACHE_MB
from svmqp._linalg.arrays import Array
from svmqp._methods.general.multipliers import candidates
from svmqp._methods.general.smooth_twin import TIE
from svmqp._methods.progress import is_final, is_rounded
from svmqp._optimality.verdict import Verdict, better, conclude
from svmqp._watch import Watch

_LUCK_AFTER_A_TRY = 100.0  # a start this near its round-off is seldom beaten by a second answer
_MOST_TRIES = 8  # from here on, answers that are all round-off only repeat their gap


def polished(
    form: Form, start: Candidate, tol: float, watch: Watch, cache_mb: float | None = None
) -> Verdict:
    """The general method's first certified answer, or else the best of its answers and the start."""
    best, given = None, cache(partial(conclude, form, start, tol))
    for tries, candidate in enumerate(candidates(form, start, tol, watch, cache_mb or DEFAULT_CACHE_MB)):
        best = better(best, finished(form, candidate, tol))
        if is_final(form, best, tol):
            return best
        if (tries >= _MOST_TRIES and is_rounded(best)) or (
            not given().certificate.ok and is_final(form, given(), tol, _LUCK_AFTER_A_TRY)
        ):
            break
    return better(best, given())


def best_free_variables(form: Form, model: PrimalPoint, is_open: Array, watch: Watch) -> Array:
    """The best values of some free variables, where the rest of the model is fixed."""
    terms, count = form.terms, len(form.terms)
    residuals = terms.target - form.readings(model.products, model.vector, np.where(is_open, 0.0, model.u))
    for row, scales in form.norms:
        residuals[row] += form.length(model, scales)
    is_fixed = terms.is_box & (abs(form.on_free) @ is_open == 0)  # left out, as the model may break it
    lower, upper = np.where(is_fixed, 0.0, [terms.lower, terms.upper])
    rest = replace(
        form,
        space=linear_space(np.zeros((count, 1))),
        regulariser=Regulariser(),
        terms=replace(terms, target=residuals.astype(float), lower=lower, upper=upper),
        on_scores=None,
        on_w=None,
        on_free=form.on_free[:, is_open],
        costs=form.costs[is_open],
        blocks=(Block("all", slice(0, count), (count,)),),
        free=(),
        origin=np.zeros(np.count_nonzero(is_open)),
        directions=np.zeros((0, np.count_nonzero(is_open))),
        norms=(),
        lowering=None,
    )
    return np.asarray(next(candidates(rest, rest.zero, 1e-9, watch, DEFAULT_CACHE_MB)).u)


def finished(form: Form, candidate: Candidate, tol: float) -> Verdict:
    """With what round-off left near a bound put on it, unless that costs the certificate."""
    beta = _without_ties(form, candidate.beta)
    exact = _on_simple_bounds(form, replace(candidate, beta=beta))
    verdict = conclude(form, exact, tol)
    is_same = all(
        np.array_equal(getattr(exact, name), getattr(candidate, name)) for name in ("beta", "w", "u")
    )
    return verdict if verdict.certificate.ok or is_same else better(verdict, conclude(form, candidate, tol))


def _without_ties(form: Form, beta: Array) -> Array:
    terms = form.terms
    bound = np.where(beta > 0, terms.upper, terms.lower)
    bound = np.where(np.abs(bound - beta) < np.abs(beta), bound, 0.0)
    size = np.minimum(np.abs(beta).max(), terms.upper - terms.lower)
    return np.where((np.abs(bound - beta) <= TIE * size) & (terms.is_box | terms.is_hard), bound, beta)


def _on_simple_bounds(form: Form, candidate: Candidate) -> Candidate:
    """Make exact each tight term on a single unknown, such as the sign of a weight or of a slack."""
    if form.on_scores is None or candidate.u is None:
        return candidate
    terms, reads, x = form.terms, sp.csr_array(form.on_free), candidate.u.copy()
    if has_w := form.on_w is not None and candidate.w is not None:
        reads, x = sp.hstack([reads, form.on_w], format="csr"), np.append(x, np.asarray(candidate.w))
    is_single = (np.diff(reads.indptr) == 1) & (form.scores_read == 0) & ~terms.is_curved
    rows = [row for row, _ in form.norms]  # a norm's variable is on its bound only where w is 0
    is_single[rows] &= np.abs(reads[rows] @ x) <= TIE * np.abs(candidate.u).max(initial=0.0)
    edges = terms.target - np.sign(candidate.beta) * terms.epsilon
    is_tight = terms.is_free(candidate.beta) | (terms.violations(terms.target - reads @ x) > 0)
    at = reads.indptr[:-1][rows := is_single & is_tight]
    x[reads.indices[at]] = edges[rows] / reads.data[at] + 0.0
    u, w = np.split(x, [len(candidate.u)])
    return replace(candidate, u=u, w=w if has_w else candidate.w)
