"""The textbook's programs, each beside its formula. These are what `program.cvxpy` holds.

Rows of X are samples, or their features. y is ±1, G is the Gram matrix and Q = diag(y)·G·diag(y). C is one
number, or one for each row. Without an intercept, w₀ = 0 and the dual loses yᵀα = 0.
"""

from __future__ import annotations

import cvxpy as cp

from svmqp._linalg.arrays import Array, Matrix


def hard_margin_primal(X: Matrix, y: Array, intercept: bool = True) -> cp.Problem:
    """minimise ½‖w‖²  subject to  yᵢ(wᵀxᵢ + w₀) ≥ 1"""
    w = cp.Variable(X.shape[1], name="w")
    w0 = cp.Variable(name="w0") if intercept else 0
    margins = cp.multiply(y, X @ w + w0)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margins >= 1])


def soft_margin_primal(X: Matrix, y: Array, C: float | Array, intercept: bool = True) -> cp.Problem:
    """minimise ½‖w‖² + C·Σξᵢ  subject to  yᵢ(wᵀxᵢ + w₀) ≥ 1 − ξᵢ,  ξ ≥ 0"""
    w = cp.Variable(X.shape[1], name="w")
    w0 = cp.Variable(name="w0") if intercept else 0
    slack = cp.Variable(len(y), name="slack")
    margins = cp.multiply(y, X @ w + w0)
    objective = cp.sum_squares(w) / 2 + cp.sum(cp.multiply(C, slack))
    return cp.Problem(cp.Minimize(objective), [margins >= 1 - slack, slack >= 0])


def slack_budget_primal(X: Matrix, y: Array, B: float, intercept: bool = True) -> cp.Problem:
    """minimise ½‖w‖²  subject to  yᵢ(wᵀxᵢ + w₀) ≥ 1 − ξᵢ,  ξ ≥ 0,  Σξᵢ ≤ B"""
    w = cp.Variable(X.shape[1], name="w")
    w0 = cp.Variable(name="w0") if intercept else 0
    slack = cp.Variable(len(y), name="slack")
    margins = cp.multiply(y, X @ w + w0)
    constraints = [margins >= 1 - slack, slack >= 0, cp.sum(slack) <= B]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), constraints)


def hard_margin_dual(Q: Array, y: Array, intercept: bool = True) -> cp.Problem:
    """maximise Σαᵢ − ½αᵀQα  subject to  α ≥ 0,  yᵀα = 0"""
    alpha = cp.Variable(len(y), name="alpha")
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    balance = [y @ alpha == 0] if intercept else []
    return cp.Problem(cp.Maximize(objective), [alpha >= 0, *balance])


def soft_margin_dual(Q: Array, y: Array, C: float | Array, intercept: bool = True) -> cp.Problem:
    """maximise Σαᵢ − ½αᵀQα  subject to  0 ≤ α ≤ C,  yᵀα = 0"""
    alpha = cp.Variable(len(y), name="alpha")
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    balance = [y @ alpha == 0] if intercept else []
    return cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= C, *balance])


def slack_budget_dual(Q: Array, y: Array, B: float, intercept: bool = True) -> cp.Problem:
    """maximise Σαᵢ − B·C − ½αᵀQα over α and C  subject to  0 ≤ α ≤ C,  yᵀα = 0"""
    alpha = cp.Variable(len(y), name="alpha")
    C = cp.Variable(name="C")
    objective = cp.sum(alpha) - B * C - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    balance = [y @ alpha == 0] if intercept else []
    return cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= C, *balance])


def hard_margin_representer(G: Array, y: Array, intercept: bool = True) -> cp.Problem:
    """minimise ½βᵀGβ  subject to  yᵢ((Gβ)ᵢ + w₀) ≥ 1"""
    beta = cp.Variable(len(y), name="beta")
    w0 = cp.Variable(name="w0") if intercept else 0
    margins = cp.multiply(y, G @ beta + w0)
    return cp.Problem(cp.Minimize(cp.quad_form(beta, cp.psd_wrap(G)) / 2), [margins >= 1])


def soft_margin_representer(G: Array, y: Array, C: float | Array, intercept: bool = True) -> cp.Problem:
    """minimise ½βᵀGβ + C·Σξᵢ  subject to  yᵢ((Gβ)ᵢ + w₀) ≥ 1 − ξᵢ,  ξ ≥ 0"""
    beta = cp.Variable(len(y), name="beta")
    w0 = cp.Variable(name="w0") if intercept else 0
    slack = cp.Variable(len(y), name="slack")
    margins = cp.multiply(y, G @ beta + w0)
    objective = cp.quad_form(beta, cp.psd_wrap(G)) / 2 + cp.sum(cp.multiply(C, slack))
    return cp.Problem(cp.Minimize(objective), [margins >= 1 - slack, slack >= 0])
