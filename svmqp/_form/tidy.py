"""Bring a folded system to its shortest spelling, so that a hand-written loss is the built-in one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.fold import Rewritten, System
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix


def tidy(system: System, scores: int) -> Rewritten:
    """With 1 as each term's first coefficient. The first `scores` unknowns are scores."""
    matrix = system.matrix.sorted_indices()
    units = np.where(system.sizes, np.append(matrix.data, 1.0)[matrix.indptr[:-1]], 1.0)
    units = np.where(system.terms.is_box, units, np.where(system.terms.logistic, np.sign(units), 1.0))
    matrix.data /= units.repeat(system.sizes)
    terms, down, up = _merged(matrix, system.terms.in_units(units))
    system, rows = _sorted(system._replace(matrix=matrix, terms=terms), scores)

    def beta_back(tidied: Array) -> Array:
        beta = np.bincount(rows, tidied, len(terms))[: len(terms)]
        beta[down], beta[up] = np.minimum(beta[up], 0), np.maximum(beta[up], 0)
        return beta / units

    return Rewritten(system.take(rows), beta_back)


def _merged(matrix: Matrix, terms: Terms) -> tuple[Terms, Array, Array]:
    """Two one-sided terms that face each other across one reading are one two-sided term.

    It takes the row of the one with β ≥ 0, and the other becomes 0. Also returns both rows.
    """
    rows = np.flatnonzero((terms.side != 0) & (terms.slope == 0) & terms.is_box)
    keys = _rounded(matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1]))
    rows = rows[np.lexsort((terms.side[rows], terms.kappa[rows], keys[rows]))]
    is_pair = (np.diff(terms.side[rows]) > 0) & (np.diff(keys[rows]) == 0) & (np.diff(terms.kappa[rows]) == 0)
    down = rows[:-1][is_pair]
    up = rows[1:][is_pair]
    if not len(up):
        return terms, down, up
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
    lower[down] = 0.0
    return replace(terms, target=target, lower=lower, epsilon=widths), down, up


def _sorted(system: System, scores: int) -> tuple[System, Array]:
    """The rows of the terms that are not 0, by the first unknown that each reads.

    If each reads one score of its own, the system is extended so that every score has a term.
    """
    terms = system.terms
    firsts = system.firsts
    for atom, rows, *_ in terms.atoms:
        if atom.width > 1:  # its rows must keep their order
            firsts[rows] = scores - 1 if (firsts[rows] < scores).any() else scores
    rows = np.flatnonzero(terms.limit > 0)
    firsts = firsts[rows]
    unread = np.flatnonzero(np.bincount(firsts, minlength=scores)[:scores] == 0)
    if len(unread) and len(rows) + len(unread) == scores and (system.sizes[rows] == 1).all():
        idle = Terms.of(np.zeros(len(unread)), 0.0, 0.0, 0.0, np.max(terms.take(rows).epsilon, initial=0.0))
        system = system.extended(sp.eye_array(len(system.costs), format="csr")[unread], idle)
        rows = np.r_[rows, len(terms) : len(system.terms)]
        firsts = np.append(firsts, unread)
    return system, rows[np.argsort(firsts, kind="stable")]


def _rounded(values: Array) -> Array:
    """Equal for values that differ by round-off, nearly always."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction, 12), exponent)
