"""Bring a folded system to its shortest spelling, so that a hand-written loss is the built-in one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.fold import Rewritten, System
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array


def tidy(system: System, scores: int) -> Rewritten:
    """The first `scores` unknowns are scores. The terms that read them come first."""
    result = _normalised(system)
    result = result.then(_merged(result.system))
    return result.then(_sorted(result.system, scores))


def _normalised(system: System) -> Rewritten:
    """Without the terms that are 0, and with 1 as each term's first coefficient."""
    rows = np.flatnonzero(system.terms.limit > 0)
    kept = system.take(rows)
    matrix, terms, *_ = kept
    matrix.sort_indices()
    units = np.where(kept.sizes, np.append(matrix.data, 1.0)[matrix.indptr[:-1]], 1.0)
    units = np.where(terms.is_box, units, np.where(terms.logistic, np.sign(units), 1.0))
    matrix.data /= units.repeat(kept.sizes)
    return Rewritten(
        kept._replace(terms=terms.in_units(units)),
        lambda beta: np.bincount(rows, beta / units, len(system.terms)),
    )


def _merged(system: System) -> Rewritten:
    """Two one-sided terms that face each other across one reading are one two-sided term."""
    matrix, terms, *_ = system
    rows = np.flatnonzero((terms.side != 0) & (terms.slope == 0) & terms.is_box)
    keys = _rounded(matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1]))
    rows = rows[np.lexsort((terms.side[rows], terms.kappa[rows], keys[rows]))]
    is_pair = (np.diff(terms.side[rows]) > 0) & (np.diff(keys[rows]) == 0) & (np.diff(terms.kappa[rows]) == 0)
    if not is_pair.any():
        return Rewritten(system)
    down = rows[:-1][is_pair]
    up = rows[1:][is_pair]
    epsilon = (terms.target[down] - terms.target[up]) / 2
    epsilon[np.abs(epsilon) <= 2 * EPS * np.abs(terms.target[up])] = 0.0
    is_same = abs(matrix[up] - matrix[down]).sum(axis=1) <= 4 * EPS * abs(matrix[up]).sum(axis=1)
    is_even = (terms.upper[up] == -terms.lower[down]) | ((epsilon == 0) & (terms.kappa[up] == 0))
    fits = is_same & is_even & (epsilon >= 0)
    down = down[fits]
    up = up[fits]
    target = terms.target.copy()
    lower = terms.lower.copy()
    widths = terms.epsilon + np.zeros(len(terms))
    target[up] = (target[up] + target[down]) / 2
    lower[up] = lower[down]
    widths[up] = epsilon[fits]
    kept = np.delete(np.arange(len(terms)), down)

    def beta_back(merged: Array) -> Array:
        beta = np.bincount(kept, merged, len(terms))
        beta[down], beta[up] = np.minimum(beta[up], 0), np.maximum(beta[up], 0)
        return beta

    terms = replace(terms, target=target, lower=lower, epsilon=widths)
    return Rewritten(system._replace(terms=terms).take(kept), beta_back)


def _sorted(system: System, scores: int) -> Rewritten:
    """By the first unknown that each term reads. If each reads one score of its own, every score gets one."""
    terms = system.terms
    firsts = system.firsts
    for atom, rows, *_ in terms.atoms:
        if atom.width > 1:  # its rows must keep their order
            firsts[rows] = scores - 1 if (firsts[rows] < scores).any() else scores
    if (
        (system.sizes == 1).all()
        and (firsts < scores).all()
        and len(np.unique(firsts)) == len(terms) < scores
    ):
        unread = np.setdiff1d(np.arange(scores), firsts)
        idle = Terms.of(np.zeros(len(unread)), 0.0, 0.0, 0.0, np.max(terms.epsilon, initial=0.0))
        system = system.extended(sp.eye_array(len(system.costs), format="csr")[unread], idle)
        firsts = np.append(firsts, unread)
    order = np.argsort(firsts, kind="stable")
    return Rewritten(system.take(order), lambda beta: np.bincount(order, beta)[: len(terms)])


def _rounded(values: Array) -> Array:
    """Equal for values that differ by round-off, nearly always."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction, 12), exponent)
