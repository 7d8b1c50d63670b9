"""scikit-learn solves the same problems, less exactly."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC, SVR

import svmqp as sq
from svmqp import kernels, losses, penalties

X, Y = (part[:300] for part in sq.datasets.diabetes())
Y = (Y - Y.mean()) / Y.std()
C = 0.05
ALPHA, TIGHT = 1 / (2 * C * len(Y)), {"tol": 1e-12, "max_iter": 10**5}


@pytest.mark.parametrize(
    ("peer", "penalty"),
    [
        (Ridge(alpha=1 / (2 * C)), penalties.Ridge()),
        (Lasso(alpha=ALPHA, **TIGHT), penalties.Lasso()),
        (ElasticNet(alpha=ALPHA, l1_ratio=0.7, **TIGHT), penalties.ElasticNet(0.7)),
    ],
)
def test_linear_regression(peer, penalty):
    problem = sq.Problem(X, Y, loss=losses.Squared(), penalty=penalty, C=C)
    solution, peer = sq.solve(problem), peer.fit(X, Y)
    np.testing.assert_allclose(solution.predict(X), peer.predict(X), atol=1e-8)
    assert (solution.w == 0).tolist() == (peer.coef_ == 0).tolist()
    assert (solution.w == 0).any() == (penalty != penalties.Ridge())
    assert solution.objective <= sq.certify(problem, w=peer.coef_, w0=peer.intercept_).primal * (1 + 1e-15)


def test_logistic_regression():
    rows, labels = sq.datasets.breast_cancer()
    peer, problem = (
        LogisticRegression(C=C, **TIGHT).fit(rows, labels),
        sq.Problem(rows, labels, loss=losses.Logistic(), C=C),
    )
    solution = sq.solve(problem)
    np.testing.assert_allclose(solution.model.predict_proba(rows), peer.predict_proba(rows), atol=1e-5)
    assert solution.objective <= sq.certify(problem, w=peer.coef_, w0=peer.intercept_).primal


def test_kernel_ridge():
    peer = KernelRidge(alpha=1 / (2 * C), kernel="laplacian", gamma=0.1).fit(X, Y)
    problem = sq.Problem(
        X, Y, loss=losses.Squared(), C=C, kernel=kernels.Laplacian(gamma=0.1), intercept=False
    )
    solution = sq.solve(problem)
    np.testing.assert_allclose(solution.predict(X + 0.1), peer.predict(X + 0.1), atol=1e-10)
    assert solution.objective <= sq.certify(problem, beta=peer.dual_coef_).primal * (1 + 1e-14)


@pytest.mark.parametrize(
    ("peer", "loss", "y"), [(SVR, losses.EpsilonInsensitive(0.1), Y), (SVC, losses.Hinge(), Y > 0)]
)
def test_libsvm(peer, loss, y):
    peer = peer(C=C, tol=1e-9).fit(X, y)
    problem = sq.Problem(X, y, loss=loss, C=C, kernel=kernels.RBF())
    solution, beta = sq.solve(problem), np.zeros(len(y))
    beta[peer.support_] = peer.dual_coef_[0]
    np.testing.assert_allclose(solution.beta, beta, atol=1e-4)
    np.testing.assert_allclose(solution.predict(X), peer.predict(X), atol=1e-5)
    assert solution.objective <= sq.certify(problem, beta=beta, w0=peer.intercept_).primal
