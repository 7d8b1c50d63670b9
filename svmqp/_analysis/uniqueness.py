"""Whether a solution's α is the only optimal one."""

from __future__ import annotations

import numpy as np

from svmqp._optimality.instance import Instance
from svmqp._solving.solution import Solution
from svmqp.kernels._gram import pivoted_cholesky

_LARGEST = 2000


def dual_is_unique(solution: Solution) -> bool | None:
    """None where it is not known. β can move only on the margin, along a direction that leaves w alone."""
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    problem = solution.problem
    row = problem.loss._row
    if solution.certificate.basis != "independent" or problem._constraints or not solution.certificate.ok:
        return None
    if row is None or row.curvature or solution.C == 0:
        return True
    if problem.penalty._l1:
        return None
    residuals = problem.y - solution._scores
    on_margin = np.abs(np.abs(residuals) - row.epsilon) <= 1e-9 * np.abs(problem.y).max()
    on_margin[solution.free] = True
    rows = np.flatnonzero(on_margin & (problem._weights > 0))
    if not 0 < len(rows) <= _LARGEST:
        return None if len(rows) else True
    instance = Instance.plain(problem)
    block = instance.space.gram.block(rows, rows)
    factor = pivoted_cholesky(block + problem.intercept * (block.diagonal().mean() or 1.0))
    if len(factor.pivots) == len(rows):
        return True
    flat = null_space(factor.L.T, rcond=0) if len(factor.pivots) else np.eye(len(rows))
    beta, form = solution.beta[rows], instance.form
    is_kink = (beta == 0) & (row.epsilon > 0)
    side = np.where(is_kink, np.sign(residuals[rows]), 1.0 * (form.upper[rows] > 0) - (form.lower[rows] < 0))
    inward = np.where(np.abs(beta) >= solution._limits[rows], -np.sign(beta), np.where(beta == 0, side, 0))
    # Each row on a bound may move inwards only. Some direction survives if these limits leave room.
    limits = inward[inward != 0, None] * flat[inward != 0]
    if len(limits) < flat.shape[1] or np.linalg.matrix_rank(limits, tol=1e-8) < flat.shape[1]:
        return False
    room = linprog(-limits.sum(axis=0), A_ub=-limits, b_ub=np.zeros(len(limits)), bounds=(-1, 1))
    return bool(-room.fun <= 1e-6) if room.status == 0 else None
