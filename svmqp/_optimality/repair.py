"""From any β to a feasible dual point: inside its box, with Bᵀβ = c."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._form.form import Form
from svmqp._form.implied import implied_blocks
from svmqp._linalg.arrays import (
    EPS,
    Array,
    Matrix,
    column_maxima,
    dense,
    inverse,
    scaled_columns,
    scaled_rows,
)
from svmqp._optimality.equalities import (
    UNBALANCED,
    Balance,
    column_each,
    equalities_at,
    imbalance,
    is_balanced,
)

_ROUNDS = 12  # of one stage. Each round fixes more terms on their bounds, and a few are enough
_DENSE_EQUALITIES = 64
_AMPLE = 1e6  # a term with this many times the room that it needs can take a remainder unnoticed
_TANGENT_ROUNDS = 5  # each squares the distance from a curved set, once the right sets are known
_VANISHED = 1e-9  # of what it was: a multiplier that one step leaves so small was meant to be 0


@dataclass(frozen=True, eq=False)
class DualPoint:
    """A β, feasible unless there is none nearby, and how far from feasible it was when it arrived."""

    beta: Array
    residuals: dict[str, float]
    is_feasible: bool = True


def repaired(form: Form, beta: Array) -> DualPoint:
    """Project on the boxes and cones, and restore the equalities. Free terms move first, to keep zeros."""
    if soft := form.soft_margin:
        return _at_least_price(soft, beta[: len(soft.terms)])
    terms = form.terms
    residuals = {}
    inside = terms.nearest(beta)
    moved = np.abs(beta - inside)
    is_side = np.zeros(len(beta), bool)
    for block in form.blocks:
        is_side[block.rows] = block.residual.startswith("constraint")
    if is_side.any():
        residuals["dual sign"] = moved[is_side].max() / (np.abs(beta[is_side]).max() or 1.0)
    residuals["dual box"] = moved.max(where=~is_side, initial=0.0) / (np.abs(beta).max() or 1.0)
    system = equalities_at(form, inside)
    if not len(system.costs):
        return DualPoint(inside, residuals)
    residuals["dual balance"] = (np.abs(imbalance(system, beta)) / _largest_parts(system, beta)).max()
    normals: list[Matrix] = []
    for _ in range(_TANGENT_ROUNDS):
        for normal in normals:
            system = system.with_columns(normal, inside @ normal)
        beta = balanced(system, inside)
        inside = terms.nearest(beta)
        if is_balanced(system := equalities_at(form, inside), inside):
            return DualPoint(inside, residuals)
        # A cone that the last step left is held to its tangent plane from now on.
        for atom, rows, inner, outer in terms.atoms:
            if atom.is_cone:
                outward = (beta - inside)[rows]
                has_left = np.abs(outward).max(axis=1) > 16 * EPS * np.abs(beta[rows]).max(axis=1)
                normals.append(column_each(rows, outward / (outer * inner) ** 2, len(beta))[:, has_left])
    return DualPoint(inside, residuals, False) if form.has_costs else DualPoint(0 * inside, residuals)


def _at_least_price(soft: Form, beta: Array) -> DualPoint:
    """A budget's dual point: the soft margin's at C = max α, then C − α for ξ ≥ 0, and C."""
    C = np.abs(beta).max()
    beta = np.where(np.abs(beta) >= C * (1 - UNBALANCED), np.sign(beta) * C, beta)
    point = repaired(replace(soft, terms=soft.terms.weighted(C or 1.0)), beta)
    return replace(point, beta=np.concatenate([point.beta, C - np.abs(point.beta), [C]]))


def balanced(form: Balance, beta: Array) -> Array:
    """A β near the given one, inside the same box, with Bᵀβ = c if that can be reached."""
    terms = form.terms
    beta = without_remainder(form, beta)
    for stage in ("free terms", "support", "all terms"):
        if _is_noise(form, beta, 1 if stage == "free terms" else 16):
            break
        lower, upper = terms.lower, terms.upper
        if stage == "all terms":
            room = np.minimum(upper - lower, np.abs(beta).max() or 1.0)
        else:  # no term crosses 0, where many have a kink
            lower = np.where(beta > 0, lower.clip(0), lower)
            upper = np.where(beta < 0, upper.clip(None, 0), upper)
            room = _room(form, beta) if stage == "free terms" else np.abs(beta)
        beta = without_remainder(form, _projected(form, beta, lower, upper, room))
    return beta


def without_remainder(form: Balance, beta: Array) -> Array:
    """Take a tiny imbalance from a few free terms. Spread over many, it would be rounded away."""
    if (
        sp.issparse(form.on_free)
        or len(form.costs) > _DENSE_EQUALITIES
        or not (excess := imbalance(form, beta)).any()
    ):
        return beta
    room = _room(form, beta)
    rows = np.flatnonzero(room > _AMPLE * np.abs(excess).min(where=excess != 0, initial=np.inf))
    # Pivoting picks the terms with the most room that are independent of each other.
    columns = (form.on_free[rows] * room[rows, None]).T
    rows = rows[scipy.linalg.qr(columns, mode="r", pivoting=True, check_finite=False)[1][: len(excess)]]
    step = np.linalg.lstsq(form.on_free[rows].T, excess)[0]
    if (room[rows] > _AMPLE * np.abs(step)).all():
        beta = beta.copy()
        beta[rows] -= step
    return beta


def _fill(form: Form, beta: Array, rows: slice) -> None:
    """Set these terms, each of which reads one free variable alone, so that their equalities hold."""
    own = sp.csr_array(form.on_free[rows])
    beta[rows] = 0.0
    needed = -imbalance(form, beta)[own.indices] / own.data
    lower, upper = form.terms.lower[rows], form.terms.upper[rows]
    noise = 4 * EPS * _largest_parts(form, beta)[own.indices] / np.abs(own.data)
    beta[rows] = np.where(needed <= lower + noise, lower, np.where(needed >= upper - noise, upper, needed))


def with_implied(form: Form, beta: Array) -> Array:
    """β with the multipliers that others imply: of a slack's own cost, and of bounds such as ξ ≥ 0."""
    beta = beta.copy()
    implied = [block.rows for block in implied_blocks(form)]
    for rows in implied:
        beta[rows] = 0.0
    for rows in filter(None, [form.rows_by_name.get("loss"), *implied]):
        _fill(form, beta, rows)
    return beta


def _room(form: Balance, beta: Array) -> Array:
    """How far each term is from its bounds and from 0."""
    return np.minimum(np.minimum(beta - form.terms.lower, form.terms.upper - beta), np.abs(beta))


def _largest_parts(form: Balance, beta: Array) -> Array:
    sizes = np.maximum(column_maxima(scaled_rows(form.on_free, beta)), np.abs(form.costs))
    return np.maximum(sizes, np.finfo(float).tiny)


def _is_noise(form: Balance, beta: Array, ulps: float) -> np.bool:
    return (np.abs(imbalance(form, beta)) <= ulps * EPS * _largest_parts(form, beta)).all()


def _projected(form: Balance, beta: Array, lower: Array, upper: Array, room: Array) -> Array:
    """Newton steps towards Bᵀβ = c that move each term in proportion to its room."""
    weights, repeats = room, 0
    for _ in range(_ROUNDS if room.any() else 0):
        push = -(form.on_free @ _multipliers(form.on_free, weights, imbalance(form, beta)))
        moved = np.clip(beta + weights * push, lower, upper)
        beta = np.where(np.abs(moved) < _VANISHED * np.abs(beta), np.clip(0.0, lower, upper), moved)
        if _is_noise(form, beta, 4):
            break
        is_stuck = np.where(push > 0, beta >= upper, (push < 0) & (beta <= lower))
        weights, before = np.where(is_stuck, 0.0, room), weights
        if (repeats := repeats + np.array_equal(weights, before)) > 2:  # the same system gives nothing new
            break
    return beta


def _multipliers(on_free: Matrix, weights: Array, excess: Array) -> Array:
    """A solution of BᵀWBλ = excess, in the least-squares sense where that is singular."""
    rows = np.flatnonzero(weights)
    root = scaled_rows(on_free[rows], np.sqrt(weights[rows]))
    units = inverse(column_maxima(root))
    root = scaled_columns(root, units)
    if len(excess) <= _DENSE_EQUALITIES:
        normal = dense(root.T @ root)
        return units * np.linalg.lstsq(normal, units * excess)[0] if np.isfinite(normal).all() else 0 * units
    from scipy.sparse.linalg import splu

    # One term that reads every slack would make BᵀWB dense, so it is never formed.
    damping = sp.eye_array(len(excess)) * -UNBALANCED
    system = sp.block_array([[sp.eye_array(len(rows)), root], [root.T, damping]], format="csc")
    try:
        factor = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=1e-6)  # few swaps, which would fill it
        return -units * factor.solve(np.append(np.zeros(len(rows)), units * excess))[len(rows) :]
    except RuntimeError:  # singular, as with NaN from a failed solver
        return 0 * units
