"""The Newton system of the general method, for the step (dw, du):

    (diag(D, ρ) + [Z B]ᵀ·LᵀWL·[Z B]) (dw, du) = right

Only the terms on a rounded corner have a row in L. The local variables are eliminated first, which leaves a
system in dw and the few shared variables, over the rows [Y E] that still bend the objective. That is factored
over those rows or over w, whichever are fewer. Where both are many, conjugate gradients go first.

Over a Gram matrix, dw holds coefficients, and Z and Y read its image G·dw.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form
from svmqp._linalg.arrays import (
    Array,
    Matrix,
    dense,
    scaled_columns,
    scaled_rows,
    squared_norms,
    stack_compactly,
    stack_rows,
)
from svmqp._linalg.conjugate import conjugate_gradients
from svmqp._methods.general.elimination import PIVOT_FLOOR, schur_complement
from svmqp._watch import Watch

_DROPPED = 0.01  # of D: the most that the rows which are left out add to the Hessian together
_SMALL_SIDE = 300  # up to here a factor costs less than anything else in a step
_NARROW = 32  # weights and shared variables
_CG_ACCURACY = 0.05
_FLOPS_AN_ENTRY = 40  # that LAPACK does while a product reads one entry of a matrix
_CALL_ENTRIES = 30_000  # that a product reads in the time of an iteration's calls


class Hessian(NamedTuple):
    """L has a column for each term, and then one for each of the `directions`, which read w alone."""

    L: Matrix
    weights: Array
    D: Array
    directions: Array

    def linearised(self, beta: Array, moved: Array) -> Array:
        """β once the readings have moved so, where there are no `directions`."""
        return beta - (self.weights * (self.L @ moved)) @ self.L


class Direction(NamedTuple):
    w: Array
    image: Array
    u: Array
    readings: Array


class Reduced(NamedTuple):
    """The matrix diag(ridge) + [Y E]ᵀ·diag(weights)·[Y E], and the diagonal of its second part."""

    Y: Matrix
    E: Array
    weights: Array
    ridge: Array
    diagonal: Array


class LinearSolver:
    """For a twin, whose Z is its features, or over a Gram matrix its S."""

    def __init__(self, form: Form, watch: Watch, cache_mb: float) -> None:
        space, B = form.space, form.on_free
        Z: Matrix = space.features if space.explicit else form.on_scores
        gram = None if space.explicit else space.gram
        self.Z, self.magnitudes, self._B, self._gram, self._watch = Z, abs(Z), B, gram, watch
        # A quarter of the budget is for three matrices of this side, and the rest for G.
        self._largest_side = max(_SMALL_SIDE, math.isqrt(int(cache_mb * 2**20 / 96)))
        if gram is not None:
            gram.store(0.75 * cache_mb * 2**20)
        self._many = max(8, 2 * math.isqrt(Z.shape[0]))  # entries, from which on a row or column is dense
        self._is_shared = (B != 0).sum(axis=0) > (self._many if sp.issparse(B) else -1)
        for atom, rows, *_ in form.terms.atoms:
            if atom.is_semidefinite:  # its Jacobian is dense, so none of its variables has a pivot of its own
                self._is_shared |= abs(B[rows.ravel()]).sum(axis=0) > 0
        self._shared, self._local = dense(B[:, self._is_shared]), sp.csr_array(B[:, ~self._is_shared])
        self._unit = 1.0 if gram is None else gram.diagonal.max()
        self._too_few_steps = 0
        self.inexactness = 0.0  # the share of its descent that the last step may have missed

    def image(self, w: Array) -> Array:
        return w.copy() if self._gram is None else self._gram.times(w)

    def solve(self, hessian: Hessian, rho: float, right_w: Array, right_u: Array) -> Direction:
        (L, weights, D, directions), count, is_shared = hessian, self.Z.shape[0], self._is_shared
        terms = np.flatnonzero(np.bincount(L.indices, minlength=count)[:count])
        Z, B, L = self.Z[terms], self._shared[terms], L[:, np.append(terms, np.arange(count, L.shape[1]))]
        if len(directions):
            Z, B = stack_rows(Z, directions), np.pad(B, ((0, len(directions)), (0, 0)))
        if not is_shared.all():
            local, width = L[:, : len(terms)] @ self._local[terms], Z.shape[1]
            if self._gram is None and (size := width + B.shape[1]) <= min(_NARROW, self._many // 2):
                # A chain of variables, as of a cumsum, would couple all terms. The weights are fewer.
                L, (Z, B) = L @ np.hstack([dense(Z), B]), np.hsplit(np.eye(size), [width])
            L = sp.hstack([sp.csr_array(L), local], format="csr")
        rows, weights, right, is_left, recover = schur_complement(
            L, weights, right_u[~is_shared], rho, self._many
        )
        # What could not be eliminated joins the shared variables.
        read, left = Z.shape[0], np.flatnonzero(is_left)[Z.shape[0] :]
        on_left = dense(rows[:, left])
        rows.resize(len(weights), read)
        Y, E = rows @ Z, np.hstack([rows @ B, on_left])
        ridge = np.append(D, np.full(E.shape[1], rho))

        is_kept = np.abs(weights) * squared_norms(Y) * self._unit > _DROPPED * D.min() / max(len(weights), 1)
        is_kept |= np.abs(weights) * squared_norms(E) > rho / _DROPPED
        if self._gram is None and sp.issparse(Y):  # a row of one weight only adds to the diagonal
            is_single = (np.diff(Y.indptr) == 1) & ~E.any(axis=1) & (weights > 0)
            at, is_kept = Y.indptr[:-1][is_single], is_kept & ~is_single
            ridge += np.bincount(Y.indices[at], weights[is_single] * Y.data[at] ** 2, len(ridge))
        if not is_kept.all():
            Y, E, weights = Y[is_kept], E[is_kept], weights[is_kept]
        Y = stack_compactly(Y) if self._gram is None else Y
        diagonal = np.append(
            np.abs(weights) @ (Y * Y) if self._gram is None else 0 * D, np.abs(weights) @ E**2
        )
        right = np.concatenate(
            [right_w + right[:read] @ Z, right_u[is_shared] + right[:read] @ B, right[left]]
        )
        x, image = self._solved(Reduced(Y, E, weights, ridge, diagonal), right)
        du = np.empty(len(right_u))
        du[is_shared], rest = np.split(x[len(D) :], [B.shape[1]])
        du[~is_shared] = recover(np.append(Z @ image + B @ du[is_shared], rest))[read:]
        return Direction(x[: len(D)], image, du, self.Z @ image + self._B @ du)

    def _solved(self, system: Reduced, right: Array) -> tuple[Array, Array]:
        """(dw, du), and the image of dw."""
        Y, (count, width) = system.Y, system.Y.shape
        side, self.inexactness = min(count, width), _CG_ACCURACY
        if side > self._largest_side:
            return self._iteratively(system, right, None)[:2]
        if side > _SMALL_SIDE:
            # Conjugate gradients get the time of one factorisation. They are not given the same again.
            entries, building = side * width, 10 * side**2
            if self._gram is None:
                entries, building = 2 * Y.size, side * Y.size / (1 if sp.issparse(Y) else _FLOPS_AN_ENTRY / 2)
            steps = int((side**3 / _FLOPS_AN_ENTRY + building) / (entries + 10 * width + _CALL_ENTRIES))
            if steps > 1.5 * self._too_few_steps:
                x, image, is_met = self._iteratively(system, right, steps)
                if is_met:
                    return x, image
                self._too_few_steps = steps
        self.inexactness = _CG_ACCURACY**4
        # Over a Gram matrix the columns also cost a product with it.
        is_narrow = count > 1.5 * width if self._gram else width <= max(count, _SMALL_SIDE)
        x = self._over_columns(system, right) if is_narrow else self._over_rows(system, right)
        return x, self.image(x[:width])

    def _over_columns(self, system: Reduced, right: Array) -> Array:
        Y, E, weights, ridge, diagonal = system
        weighted = E * weights[:, None]
        matrix = np.block(
            [[dense(Y.T @ scaled_rows(Y, weights)), Y.T @ weighted], [weighted.T @ Y, E.T @ weighted]]
        )
        if self._gram is not None:
            matrix[:, : Y.shape[1]] = matrix[:, : Y.shape[1]] @ self._gram.matrix
        return _with_diagonal(matrix, ridge + PIVOT_FLOOR * diagonal, right)

    def _over_rows(self, system: Reduced, right: Array) -> Array:
        """For the change y in the rows' multipliers, as an active-set method on the dual would."""
        Y, E, weights, ridge, diagonal = system
        count, width = Y.shape
        D = (ridge + 8 * PIVOT_FLOOR * diagonal)[:width]
        root, matrix = scaled_columns(Y, D**-0.5), np.zeros((count + E.shape[1],) * 2)
        matrix[:count, :count] = dense(root @ root.T) if self._gram is None else self._gram.between(root)
        matrix[:count, count:], matrix[count:, :count] = -E, E.T
        own = np.append(Y @ self.image(right[:width] / D), right[width:])
        y, du = np.split(_with_diagonal(matrix, np.append(1 / weights, ridge[width:]), own), [count])
        return np.append((right[:width] - y @ Y) / D, du)

    def _iteratively(self, system: Reduced, right: Array, steps: int | None) -> tuple[Array, Array, bool]:
        """Over a Gram matrix a direction is (dw, its image, du), since the image gives its inner products."""
        Y, E, weights, ridge, diagonal = system
        (count, width), transposed = Y.shape, Y.T
        extra, scaling = 0 if self._gram is None else width, ridge + diagonal
        if count <= width:  # most eigenvalues are then equal, and full scaling would spread them
            scaling[:width] -= 0.99 * diagonal[:width]

        def times(x: Array) -> Array:
            image, du = x[extra : extra + width], x[extra + width :]
            y = weights * (Y @ image + E @ du)
            return np.append(
                np.zeros(extra), ridge * np.append(x[:width], du) + np.append(transposed @ y, y @ E)
            )

        def precondition(residual: Array) -> Array:
            x = residual[extra:] / scaling
            return np.concatenate([x[:width], self.image(x[:width]), x[width:]]) if extra else x

        right = np.append(np.zeros(extra), right)
        x, is_met = conjugate_gradients(times, right, precondition, _CG_ACCURACY, self._watch, steps)
        return np.append(x[:width], x[extra + width :]), x[extra : extra + width], is_met


def _with_diagonal(matrix: Array, diagonal: Array, right: Array) -> Array:
    """The solution with this diagonal added to the matrix, which is overwritten."""
    matrix[np.diag_indices(len(matrix))] += diagonal
    try:  # by numpy, since the idle threads of scipy's own BLAS would fight with those of numpy's
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(len(right), np.nan)
