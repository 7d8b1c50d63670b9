"""Whether a solution's α is the only optimal one."""

from __future__ import annotations

import numpy as np

from svmqp._linalg.factor import pivoted_cholesky
from svmqp._programs.setup import prepare
from svmqp._solving.solution import Solution

_LARGEST = 2000


def dual_is_unique(solution: Solution) -> bool | None:
    """None where it is not known. β can move only on the margin, along a direction that leaves w alone."""
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    problem = solution.problem
    if not solution.certificate.ok or solution.C == 0:
        return solution.certificate.ok or None
    form = prepare(problem._replace(C=solution.C, budget=None))
    if not form.cones and (form.terms.is_curved | (form.terms.limit == 0)).all():
        return True
    if (terms := form.rows) is None:
        return None
    residuals = terms.target + form.origin.sum() - solution._scores
    on_margin = np.abs(np.abs(residuals) - terms.epsilon) <= 1e-9 * form.target_size
    on_margin[solution.free] = True
    rows = np.flatnonzero(on_margin & (problem._weights > 0))
    if not 0 < len(rows) <= _LARGEST:
        return None if len(rows) else True
    block = form.space.gram.block(rows, rows)
    factor = pivoted_cholesky(block + problem.intercept * (block.diagonal().mean() or 1.0))
    if len(factor.pivots) == len(rows):
        return True
    flat = null_space(factor.L.T, rcond=0) if len(factor.pivots) else np.eye(len(rows))
    beta = solution.beta[rows]
    is_kink = (beta == 0) & (terms.epsilon > 0)
    side = np.where(is_kink, np.sign(residuals[rows]), terms.side[rows])
    inward = np.where(np.abs(beta) >= solution._limits[rows], -np.sign(beta), np.where(beta == 0, side, 0))
    # Each row on a bound may move inwards only. Some direction survives if these limits leave room.
    limits = inward[inward != 0, None] * flat[inward != 0]
    if len(limits) < flat.shape[1] or np.linalg.matrix_rank(limits, tol=1e-8) < flat.shape[1]:
        return False
    room = linprog(-limits.sum(axis=0), A_ub=-limits, b_ub=np.zeros(len(limits)), bounds=(-1, 1))
    return bool(-room.fun <= 1e-6) if room.status == 0 else None
