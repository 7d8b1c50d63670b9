"""The primal and the representer form: two ways to write f, under the same objective."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array, Matrix
from svmqp._optimality.standard_form import Candidate
from svmqp._programs.custom import of_norm
from svmqp._programs.setup import Setup
from svmqp._programs.statement import Statement, Unknowns, intercept_variable, minimise_over
from svmqp._programs.units import Units, column_units, times
from svmqp.penalties import OfNorm


def primal(setup: Setup, units: Units) -> Statement:
    """f = Φw + w₀, where Φ is X, the explicit features, or else L in G = LLᵀ."""
    space = setup.instance.space
    # The twin of a wide ridge problem is smaller over L, and has the same solution.
    is_wide = space.explicit and not sp.issparse(space.features) and space.dimension > 2 * space.gram.size
    if space.explicit and not (units.is_twin and is_wide and "representer" in setup.forms):
        features, over = space.features, "X" if space.features is setup.problem.X else "the features"
        if space.columns is not None and not units.is_twin and setup.problem.X.shape[1] <= 10_000_000:
            features = space.gram.points  # the user's w has an entry for the empty columns too
        unknowns = _linear_in(setup, features, units, over, lambda answer, w: replace(answer, w=w))
    else:
        unknowns = _over_factor(setup, units)
    return minimise_over(setup, unknowns, units)


def representer(setup: Setup, units: Units) -> Statement:
    """f = Gβ + w₀ and ‖w‖² = βᵀGβ. The twin substitutes u = Lᵀβ, as solvers fail on a singular G."""
    if units.is_twin:
        return minimise_over(setup, _over_factor(setup, units), units)
    gram = setup.instance.space.gram
    G = gram.psd_matrix
    beta, intercept = cp.Variable(gram.size, name="beta"), intercept_variable(setup)
    scores = G @ beta + intercept["w0"] if intercept else G @ beta
    if isinstance(setup.problem.penalty, OfNorm):
        penalty = of_norm(setup.problem, cp.norm(_at_least_one_column(gram.factor.L).T @ beta))
    else:
        penalty = cp.quad_form(beta, cp.psd_wrap(G)) / 2

    def read(answer: Candidate) -> Candidate:
        return replace(answer, coefficients=beta.value)

    w0 = intercept.get("w0", cp.Constant(0.0))
    unknowns = Unknowns({"beta": beta} | intercept, scores, penalty, None, w0, read, "the Gram matrix")
    return minimise_over(setup, unknowns, units)


def _over_factor(setup: Setup, units: Units) -> Unknowns:
    gram = setup.instance.space.gram
    factor = gram.factor

    def read(answer: Candidate, u: Array) -> Candidate:
        return replace(answer, coefficients=factor.coefficients(u[: len(factor.pivots)]))

    return _linear_in(setup, _at_least_one_column(factor.L), units, "a factor of the Gram matrix", read)


def _linear_in(
    setup: Setup, features: Matrix, units: Units, over: str, read: Callable[[Candidate, Array], Candidate]
) -> Unknowns:
    variable, intercept = cp.Variable(features.shape[1], name="w"), intercept_variable(setup)
    w, w0 = variable, intercept.get("w0", cp.Constant(0.0))
    if units.is_twin:
        features, centre, unit = column_units(features, setup, units)
        w = cp.multiply(unit, variable)
        w0 = units.score * w0 + units.origin - centre @ w if intercept else w0
    scores = features @ variable + intercept["w0"] if intercept else features @ variable
    penalty = _penalty(setup, w, units)
    return Unknowns({"w": variable} | intercept, scores, penalty, w, w0, lambda c: read(c, w.value), over)


def _penalty(setup: Setup, w: Any, units: Units) -> Any:
    if isinstance(setup.problem.penalty, OfNorm):
        return times(1 / units.objective, of_norm(setup.problem, cp.norm(w)))
    l1 = setup.problem.penalty._l1
    if not (l1 or units.is_twin):
        return cp.sum_squares(w) / 2
    # The factors go inside the atoms, so that the variables that CVXPY adds for them are scaled too.
    terms = [cp.norm1(l1 / units.objective * w)] if l1 else []
    if l1 < 1:
        terms.append(cp.sum_squares(np.sqrt((1 - l1) / units.objective) * w) / 2)
    return sum(terms[1:], terms[0])


def _at_least_one_column(L: Array) -> Array:
    return L if L.shape[1] else np.zeros((len(L), 1))
