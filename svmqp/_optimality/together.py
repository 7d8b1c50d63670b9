"""The certificates of many row forms in one pass, which costs a small problem far less than one of its own.

It knows only float64, and improves nothing. Whatever it cannot certify goes to `verdict.conclude`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import EPS, Array
from svmqp._optimality.certificate import Certificate, gap_growth
from svmqp._optimality.equalities import UNBALANCED


def certificates_of(
    form: RowForm,
    ends: Array,
    losses: Callable[[Array], Array],
    beta: Array,
    offsets: Array,
    sums: Array,
    products: Array,
    lengths: Array,
    norms: Sequence[Array] | None,
    tol: float,
) -> list[Certificate | None]:
    """One for each problem that is optimal within `tol`. Problem k has the terms ends[k] to ends[k + 1].

    `products` is Gβ within each problem, `lengths` is ‖φ(xᵢ)‖, and `losses` is Cᵢ·loss of the scores.
    `offsets` has what a problem adds to the scores of its terms with β ≥ 0, and to those of the others. It
    pays for each by the `sums` that their β must have. With one intercept, only the whole sum counts.
    Over explicit features the products are those of w, and `norms` has each ‖w‖ and ‖Σβᵢφ(xᵢ)‖.
    """
    starts = ends[:-1]
    counts = np.diff(ends)
    sizes = np.abs(beta)

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    is_second = (form.lower < 0) & (form.intercept == 2)
    scores = products + np.where(is_second, *np.repeat(offsets.T[::-1], counts, axis=1))
    natural, second = total(sizes * lengths), total(beta * is_second)
    reach, pull = natural, 0.0
    penalty = conjugate = np.maximum(total(beta * products), 0) / 2
    if norms:
        reach, pull = np.transpose(norms)
        penalty, conjugate = reach**2 / 2, pull**2 / 2
    error = 2 * EPS * lengths * np.repeat(reach, counts) + EPS * np.abs(scores)
    values = losses(scores)
    primal = penalty + total(values) + np.vecdot(offsets, sums)
    dual = total(form.dual_terms(beta)) - conjugate
    imbalance = (
        (np.abs(total(beta) - second - sums[:, 0]) + np.abs(second - sums[:, 1])) if form.intercept else 0.0
    )
    roundoff = total(gap_growth(losses, scores, values, error, beta))
    roundoff += (imbalance + EPS * total(sizes)) * np.abs(offsets).max(axis=1)
    roundoff += 2 * EPS * (total(np.abs(form.target) * sizes) + penalty + natural * (pull + EPS * natural))
    scale = np.maximum(np.abs(primal), penalty) - 2 * EPS * reach**2
    gap = (np.abs(primal - dual) + roundoff) / scale
    is_inside = np.logical_and.reduceat((form.lower <= beta) & (beta <= form.upper), starts)
    ok = is_inside & (imbalance <= UNBALANCED * total(sizes)) & (scale > 0) & (gap <= tol)
    residuals = dict.fromkeys(["dual box", "dual balance"][: 1 + form.intercept], 0.0)
    figures = np.array([primal, dual, gap, roundoff / scale]).T.tolist()
    return [
        Certificate(P, D, relative, residuals | {"round-off": share}, True, "independent") if is_ok else None
        for (P, D, relative, share), is_ok in zip(figures, ok.tolist(), strict=True)
    ]
