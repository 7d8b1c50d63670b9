"""The objects that each release records, and what is asked of them. Pickles name this module's functions."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp.estimators import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

ESTIMATOR = ("classes_", "support_", "n_support_", "dual_coef_", "intercept_", "coef_", "fit_status_")
PROBLEM = ("X", "y", "classes", "C", "budget", "intercept")
SOLUTION = (
    *("alpha", "beta", "mu", "w", "w0", "w0_interval", "slack", "support", "free", "bounded"),
    *("margin", "C", "objective", "multipliers", "rho", "epsilon"),
)


def signs(v):
    return v.w >= 0


def anchored(v):
    return [v.f(np.zeros((1, 3))) == 0.25, v.scores[:2] <= 0.5]


def little_slack(v):
    return v.slack <= 1.5


def ball(v):
    return cp.norm(v.w) <= 0.5


def huber(y, f):
    return cp.huber(y - f)


def quadratic(A, B):
    return (1 + A @ B.T) ** 2


def build():
    """Each object by name, with rows for it to predict."""
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(16, 3)), rng.normal(size=(6, 3))
    target = X @ [1.0, -1.0, 0.1] + 0.7 * rng.normal(size=16)
    y, three = np.where(target > 0, "yes", "no"), np.argsort(np.argsort(target)) // 6
    rbf, sparse = kernels.RBF(0.5), sp.csr_array(X * (np.abs(X) > 0.4))
    problems = {
        "soft": sq.soft_margin(X, y, C=2, sample_weight=1 + np.arange(16) % 3),
        "hard": sq.hard_margin(X, y, kernel=rbf),
        "budget": sq.slack_budget(X, y, budget=1, kernel=rbf),
        "polynomial": sq.soft_margin(X, y, kernel=kernels.Polynomial(2), intercept=False),
        "sparse": sq.Problem(sparse, y, loss=losses.SquaredHinge()),
        "lasso": sq.Problem(X, y, penalty=penalties.Lasso(), C=0.5),
        "logistic": sq.Problem(X, y, loss=losses.Logistic(), kernel=2 * rbf + kernels.Linear()),
        "regression": sq.Problem(X, target, loss=losses.EpsilonInsensitive(0.2), kernel=rbf),
        "squared": sq.Problem(X, target, loss=losses.Squared(), penalty=penalties.ElasticNet(0.5)),
        "constrained": sq.soft_margin(X, y).subject_to(signs=signs, anchored=anchored, little=little_slack),
        "cone": sq.soft_margin(X, y).subject_to(ball=ball),
        "custom": sq.Problem(X, target, loss=losses.Custom(huber, task="regression")),
        "nu": sq.nu_margin(X, y, nu=0.4, kernel=kernels.RBF(width=2)),
        "nu-regression": sq.nu_regression(X, target, kernel=rbf),
        "one-class": sq.one_class(X, nu=0.3, kernel=rbf),
        "quantile": sq.Problem(X, target, loss=losses.Quantile(0.8)),
        "lam": sq.soft_margin(X, y, lam=8),
    }
    solutions = {name: sq.solve(problem) for name, problem in problems.items()}
    estimators = {
        "svc": SVC().fit(X, y),
        "svc-pairs": SVC(kernel="poly", coef0=1).fit(X, three),
        "svc-rest": SVC(kernel="linear", loss=losses.Logistic(), multi_class="ovr").fit(X, three),
        "svc-sparse": SVC(kernel="linear").fit(sparse, three),
        "svc-constrained": SVC(kernel="linear", constraints={"signs": signs}).fit(X, y),
        "svc-function": SVC(kernel=quadratic).fit(X, y),
        "svr": SVR().fit(X, target),
        "svr-linear": SVR(kernel="linear", penalty=penalties.Lasso()).fit(X, target),
        "svc-probability": SVC(probability=True).fit(X, three),
        "nu-svc": NuSVC().fit(X, three),
        "nu-svr": NuSVR().fit(X, target),
        "one-class-svm": OneClassSVM().fit(X),
        "linear-svc": LinearSVC().fit(X, three),
        "linear-svr": LinearSVR().fit(X, target),
    }
    objects = {f"solution-{name}": solution for name, solution in solutions.items()} | estimators
    objects |= {f"problem-{name}": problems[name] for name in ("soft", "hard", "budget", "constrained")}
    objects |= {
        f"model-{name}": solutions[name].model
        for name in ("polynomial", "logistic", "regression", "one-class")
    }
    objects |= {
        f"model-{name}": estimators[f"svc-{name}"].model_
        for name in ("pairs", "rest", "sparse", "probability")
    }
    precomputed = SVC(kernel="precomputed").fit(X @ X.T, three)
    return {name: (each, new) for name, each in objects.items()} | {"svc-gram": (precomputed, new @ X.T)}


def report(thing, rows):
    """What a user can read from the object, in JSON's types."""
    if isinstance(thing, sq.Problem):
        return plain(_fields(thing, PROBLEM))
    found = {"predict": thing.predict(rows)}
    if hasattr(thing, "decision_function"):
        found["scores"] = thing.decision_function(rows)
    if isinstance(thing, sq.Solution):
        found |= _fields(thing, SOLUTION) | {
            "problem": report(thing.problem, rows),
            "certificate": _certificate(thing.certificate),
            "route": _fields(thing.route, ("form", "solver", "reason", "seconds")),
            "attempts": [_fields(each, ("form", "solver", "status", "gap")) for each in thing.route.attempts],
        }
        if not isinstance(thing.problem.loss, losses.Logistic | losses.Custom):
            found["kkt_table"] = thing.kkt_table().select_dtypes("number").to_dict("list")
    elif isinstance(thing, BaseEstimator):
        found |= _fields(thing, ESTIMATOR) | {"certificates": list(map(_certificate, thing.certificates_))}
        if hasattr(thing, "predict_proba"):
            found["probabilities"] = thing.predict_proba(rows)
    else:
        found |= _fields(thing, ("classes", "n_features", "feature_names"))
        with suppress(sq.InputError):
            found["probabilities"] = thing.predict_proba(rows)
    return plain(found)


def plain(value):
    if sp.issparse(value):
        value = value.toarray()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _fields(thing, names):
    return {name: getattr(thing, name) for name in names if hasattr(thing, name)}


def _certificate(certificate):
    return _fields(certificate, ("primal", "dual", "gap", "residuals", "ok", "basis"))
