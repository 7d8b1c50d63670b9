"""Crammer and Singer's problem, in which all the classes of a row share one slack."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from svmqp._linalg.arrays import Array, Matrix
from svmqp._programs.formulation import Formulation, minimize
from svmqp._programs.function import Function


def stated(X: Matrix, codes: Array, costs: Array) -> tuple[Function, Formulation]:
    """Minimise ½Σ‖wₖ‖² + ΣCᵢξᵢ, where a row's own class outscores each other by 1 − ξᵢ."""
    count = int(codes.max()) + 1
    f = Function(outputs=count, intercept=False)
    scores = f(X)
    slack = cp.max(scores + 1 - np.eye(count)[codes], axis=1) - scores[np.arange(len(codes)), codes]
    return f, minimize(f.squared_norm / 2 + costs @ slack)
