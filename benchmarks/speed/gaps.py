"""How far each answer is from optimal, by plain numpy that shares nothing with svmqp."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.speed.timing import Run
from benchmarks.speed.workloads import Work


def fill_gaps(work: Work, runs: Iterable[Run], *, constrained: bool = False) -> None:
    """Set each run's gap to (its primal objective − the best dual bound of any run) / its primal objective.

    Under side constraints there is no bound here, and the lowest objective stands in for one.
    """
    answered = [(run, run.answer) for run in runs if run.answer is not None]
    if not answered:
        return
    betas = [answer.beta for _, answer in answered if answer.beta is not None]
    feasible = [_feasible(work, beta) for beta in betas]
    if work.gamma is None:
        squares = [answer.w @ answer.w for _, answer in answered]
        scores = [work.X @ answer.w for _, answer in answered]
        duals = [work.y @ beta - np.sum((work.X.T @ beta) ** 2) / 2 for beta in feasible]
    else:
        products = _rbf_times(work, np.column_stack(betas + feasible)).T
        scores = list(products[: len(betas)])
        squares = [beta @ score for beta, score in zip(betas, scores, strict=True)]
        duals = [
            (work.y - image / 2) @ beta for beta, image in zip(feasible, products[len(betas) :], strict=True)
        ]
    primals = [
        square / 2 + work.C * np.maximum(0, 1 - work.y * (score + answer.w0)).sum()
        for square, score, (_, answer) in zip(squares, scores, answered, strict=True)
    ]
    bound = min(primals) if constrained else max(duals, default=np.nan)
    for (run, _), primal in zip(answered, primals, strict=True):
        run.gap = (primal - bound) / primal


def _feasible(work: Work, beta: Any) -> Any:
    alpha = np.clip(work.y * beta, 0, work.C)
    if work.intercept and (excess := work.y @ alpha):
        heavier = work.y * excess > 0
        alpha[heavier] *= 1 - abs(excess) / alpha[heavier].sum()
    return work.y * alpha


def _rbf_times(work: Work, coefficients: Any) -> Any:
    X = work.X.toarray() if sp.issparse(work.X) else work.X
    used = np.flatnonzero(coefficients.any(axis=1))
    exponents, ones = -work.gamma * np.einsum("ij,ij->i", X, X), np.ones(len(X))
    left = np.column_stack([2 * work.gamma * X, exponents, ones])
    right, weights = np.column_stack([X, ones, exponents])[used].T, coefficients[used]
    return np.concatenate(
        [np.exp(left[first : first + 128] @ right) @ weights for first in range(0, len(X), 128)]
    )
