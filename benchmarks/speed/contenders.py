"""How each library is called. A contender prepares its input, untimed, and returns the timed part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.speed.workloads import Work

CACHE_MB = 2000
NORM_LIMIT = 2.0


@dataclass
class Answer:
    beta: Any = None  # y·α, one a row
    w: Any = None
    w0: float = 0.0
    certified: bool | None = None
    predict: Callable[[Any], Any] | None = None


Fit = Callable[[], Answer]


def svmqp(work: Work, *, constrained: bool = False, cache_mb: float = CACHE_MB) -> Fit:
    import svmqp as sq

    def fit() -> Answer:
        solution = sq.solve(_problem(work, constrained), cache_mb=cache_mb, progress=False)
        w = solution.w if work.gamma is None else None
        return Answer(solution.beta, w, solution.w0, solution.certificate.ok, solution.predict)

    return fit


def full_program(work: Work, *, solver: str) -> Fit:
    import svmqp as sq

    def fit() -> Answer:
        program = sq.primal(_problem(work, constrained=True))
        program.cvxpy.solve(solver=solver)
        return Answer(w=program.variables["w"].value, w0=float(program.variables["w0"].value))

    return fit


def svc(work: Work, *, dense: bool = False, intel: bool = False) -> Fit:
    if intel:
        from sklearnex.svm import SVC
    else:
        from sklearn.svm import SVC

    def layout(X: Any) -> Any:
        return X.toarray() if dense and sp.issparse(X) else X

    X = layout(work.X)

    def fit() -> Answer:
        model = SVC(C=work.C, gamma=work.gamma, cache_size=CACHE_MB).fit(X, work.y)
        coefficients = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
        beta = np.zeros(len(work.y))
        beta[model.support_] = coefficients[0]
        return Answer(beta, w0=float(model.intercept_[0]), predict=lambda test: model.predict(layout(test)))

    return fit


def libsvm(work: Work) -> Fit:
    from libsvm import svmutil

    problem = svmutil.svm_problem(work.y, sp.csr_matrix(work.X))

    def fit() -> Answer:
        model = svmutil.svm_train(problem, f"-q -c {work.C} -g {work.gamma} -m {CACHE_MB}")
        sign, beta = model.get_labels()[0], np.zeros(len(work.y))
        beta[np.array(model.get_sv_indices()) - 1] = sign * np.array(model.sv_coef[0][: model.l])
        return Answer(beta, w0=-sign * model.rho[0])

    return fit


def linear_svc(work: Work, **options: Any) -> Fit:
    from sklearn.svm import LinearSVC

    def fit() -> Answer:
        model = LinearSVC(loss="hinge", C=work.C, fit_intercept=work.intercept, random_state=0, **options)
        model.fit(work.X, work.y)
        return Answer(w=model.coef_[0], w0=float(np.ravel(model.intercept_)[0]))

    return fit


def liblinear(work: Work, *, tol: float = 0.1) -> Fit:
    from liblinear import liblinearutil

    bias = 1 if work.intercept else -1
    problem = liblinearutil.problem(work.y, sp.csr_matrix(work.X), bias)

    def fit() -> Answer:
        model = liblinearutil.train(problem, f"-q -s 3 -c {work.C} -B {bias} -e {tol}")
        used = model.get_nr_feature()
        values = model.get_labels()[0] * np.ctypeslib.as_array(model.w, (used + work.intercept,))
        w = np.zeros(work.X.shape[1])
        w[:used] = values[:used]
        return Answer(w=w, w0=float(values[-1]) if work.intercept else 0.0)

    return fit


def rehline(work: Work) -> Fit:
    from rehline import plqERM_Ridge

    X = np.column_stack([work.X.toarray() if sp.issparse(work.X) else work.X, np.ones(len(work.y))])

    def fit() -> Answer:
        model = plqERM_Ridge(loss={"name": "svm"}, C=work.C)
        model.fit(X, work.y)
        return Answer(w=model.coef_[:-1], w0=float(model.coef_[-1]))

    return fit


def cvxpy(work: Work) -> Fit:
    """The textbook primal on Clarabel, or with a kernel the dual on OSQP."""
    import cvxpy as cp
    from sklearn.metrics.pairwise import rbf_kernel

    def primal() -> Answer:
        w, w0 = cp.Variable(work.X.shape[1]), cp.Variable()
        loss = cp.sum(cp.pos(1 - cp.multiply(work.y, work.X @ w + w0)))
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + work.C * loss)).solve(cp.CLARABEL)
        return Answer(w=w.value, w0=float(w0.value))

    def dual() -> Answer:
        beta, gram = cp.Variable(len(work.y)), cp.psd_wrap(rbf_kernel(work.X, gamma=work.gamma))
        alpha, balance = cp.multiply(work.y, beta), cp.sum(beta) == 0
        objective = cp.Maximize(work.y @ beta - cp.quad_form(beta, gram) / 2)
        cp.Problem(objective, [balance, alpha >= 0, alpha <= work.C]).solve(cp.OSQP)
        return Answer(beta.value, w0=float(balance.dual_value))

    return primal if work.gamma is None else dual


def _problem(work: Work, constrained: bool) -> Any:
    import svmqp as sq

    kernel = sq.kernels.Linear() if work.gamma is None else sq.kernels.RBF(work.gamma)
    problem = sq.soft_margin(work.X, work.y, C=work.C, kernel=kernel, intercept=work.intercept)
    if not constrained:
        return problem
    import cvxpy as cp

    return problem.subject_to(signs=lambda v: v.w[1:4] >= 0, norm=lambda v: cp.norm(v.w) <= NORM_LIMIT)
