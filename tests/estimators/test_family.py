"""The ν, one-class and linear estimators beside scikit-learn's."""

from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import svmqp as sq
from svmqp import estimators
from svmqp._linalg.arrays import dense
from svmqp.estimators import SVR, LinearSVC, NuSVC, OneClassSVM
from tests.references import optimum

X, THREE = scale(load_wine().data)[::2], np.array(["c", "a", "b"])[load_wine().target[::2]]
TARGETS = {"two": THREE == "a", "three": THREE, "numbers": X[:, 0] * X[:, 1] + 2}
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
HEAVY = {"class_weight": {"a": 3, "b": 0.1}, "C": 0.05}


def scores(fitted, rows):
    return getattr(fitted, "decision_function", fitted.predict)(rows)


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    "options", [{"gamma": 0.1}, {"kernel": "poly", "gamma": 0.2, "coef0": 1, "degree": 2}]
)
@pytest.mark.parametrize(
    ("name", "task"), [("NuSVC", "two"), ("NuSVC", "three"), ("NuSVR", "numbers"), ("OneClassSVM", "numbers")]
)
def test_the_nu_family_has_scikit_learns_answers(name, task, options, container):
    data = container(X), TARGETS[task], WEIGHTS
    ours, theirs = (
        getattr(each, name)(nu=0.4, tol=1e-10, **options).fit(*data) for each in (estimators, svm)
    )
    assert all(certificate.ok for certificate in ours.certificates_)
    size = np.abs(theirs.intercept_).max() + 1  # LIBSVM's kernel values are single precision
    np.testing.assert_allclose(scores(ours, data[0]), scores(theirs, data[0]), atol=2e-6 * size)
    for field in ("support_", "n_support_", "dual_coef_", "intercept_", "support_vectors_"):
        np.testing.assert_allclose(dense(getattr(ours, field)), dense(getattr(theirs, field)), atol=1e-4)


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("two", {}),
        ("two", {"loss": "hinge", "intercept_scaling": 0.2, "class_weight": "balanced"}),
        ("two", {"multi_class": "crammer_singer", "C": 0.05}),
        ("three", {"fit_intercept": False}),
        ("three", HEAVY),
        ("three", {"penalty": "l1", **HEAVY}),
        ("three", {"multi_class": "crammer_singer", **HEAVY}),
        ("numbers", {"epsilon": 0.3, "intercept_scaling": 3}),
        ("numbers", {"epsilon": 0.3, "loss": "squared_epsilon_insensitive"}),
    ],
    ids=str,
)
def test_the_linear_two_have_scikit_learns_answers(task, options, container):
    name, data = "LinearSVR" if task == "numbers" else "LinearSVC", (container(X), TARGETS[task], WEIGHTS)
    ours = getattr(estimators, name)(**options).fit(*data)
    if options.get("class_weight") == "balanced":  # scikit-learn 1.6 leaves the sample weights out of it
        shares = {label: WEIGHTS[data[1] == label].sum() / WEIGHTS.sum() for label in set(data[1])}
        options = options | {"class_weight": {label: 0.5 / share for label, share in shares.items()}}
    theirs = getattr(svm, name)(**options, tol=1e-10, max_iter=10**6, random_state=0).fit(*data)
    assert all(certificate.ok for certificate in ours.certificates_)
    for found, expected in (
        (ours.coef_, theirs.coef_),
        (ours.intercept_, theirs.intercept_),
        (scores(ours, data[0]), scores(theirs, data[0])),
        (ours.model_.decision_function(data[0]), scores(theirs, data[0])),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


@settings(max_examples=12)
@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 30]),
    st.sampled_from([0.01, 1, 100]),
    st.sampled_from([-1, 25]),
)
def test_crammer_singer_has_cvxpys_optimum(seed, width, C, patience):
    random, y = np.random.default_rng(seed), np.arange(20) % 4
    rows, W = random.normal(size=(20, width)).round(), cp.Variable((width, 4))
    slack = cp.max(rows @ W + 1 - np.eye(4)[y], axis=1) - (rows @ W)[np.arange(20), y]
    objective = cp.sum_squares(W) / 2 + C * cp.sum(slack)
    expected = optimum(objective, [])
    with mock.patch("svmqp._methods.linear.simplex_ascent._PATIENCE", patience):
        fitted = LinearSVC(multi_class="crammer_singer", C=C, fit_intercept=False).fit(rows, y)
    W.value = fitted.coef_.T
    assert [objective.value, fitted.certificates_[0].dual] == pytest.approx([expected] * 2, rel=1e-6)


def test_crammer_singer_on_wide_data_needs_no_newton_step(monkeypatch):
    monkeypatch.setattr("svmqp._training.crammer_singer.polished", lambda *_: pytest.fail("it was polished"))
    rows = np.random.default_rng(0).normal(size=(40, 400))
    assert LinearSVC(multi_class="crammer_singer").fit(rows, np.arange(40) % 4).certificates_[0].ok


def test_crammer_singer_does_not_trust_its_method(monkeypatch):
    expected = LinearSVC(multi_class="crammer_singer").fit(X, THREE).coef_
    monkeypatch.setattr("svmqp._methods.linear.simplex_ascent._sweep", lambda *_: 0.0)  # claims a gap of 0
    np.testing.assert_allclose(
        LinearSVC(multi_class="crammer_singer").fit(X, THREE).coef_, expected, atol=1e-4
    )


def test_the_hinge_with_an_l1_penalty():
    y, w = 2.0 * TARGETS["two"] - 1, cp.Variable(X.shape[1] + 1)
    expected = optimum(cp.norm1(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w[:-1] + w[-1]))), [])
    (certificate,) = LinearSVC("l1", "hinge").fit(X, y).certificates_
    assert certificate.primal == pytest.approx(expected, rel=1e-6)


def test_a_changed_linear_model_predicts_and_saves_as_changed():
    fitted = LinearSVC().fit(X, TARGETS["two"]).sparsify()
    assert fitted.model_._proofs
    fitted.densify().coef_[:] = 0
    fitted.intercept_ = np.array([2.0])
    assert fitted.decision_function(X[:1]) == fitted.model_.decision_function(X[:1]) == [2]
    assert not fitted.model_._proofs


@pytest.mark.parametrize("nu", [0.05, 0.5])
def test_at_most_the_share_nu_is_outside(nu):
    fitted = OneClassSVM(nu=nu).fit(X)
    assert np.mean(fitted.predict(X) < 0) <= nu <= len(fitted.support_) / len(X)


def test_nu_names_the_pair_that_limits_it():
    with pytest.raises(sq.InputError, match=r"For 'a' against 'b'.*largest nu that works is 0\.81"):
        NuSVC(nu=0.95).fit(X, THREE)
    with pytest.warns(sq.SvmqpWarning, match="class_weight has no effect"):
        NuSVC(class_weight="balanced").fit(X, THREE)


def test_an_infinite_C_is_a_hard_tube():
    fitted = SVR(kernel="linear", C=np.inf, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    assert fitted.predict([[0], [2]]) == pytest.approx([0.5, 3.5])
    with pytest.raises(sq.SolveError, match="finite C, or a larger epsilon"):
        SVR(kernel="linear", C=np.inf).fit([[0], [1], [2]], [0, 2, 0])


def test_small_sparse_rows_give_the_dense_answer_to_the_last_bit(monkeypatch):
    monkeypatch.undo()
    rows = X.round()[:, :2]  # repeated rows, so the dual has many optima
    plain, sparse = (estimators.SVC(kernel="linear").fit(each, THREE) for each in (rows, sp.csr_array(rows)))
    np.testing.assert_array_equal(sparse.dual_coef_.toarray(), plain.dual_coef_)
    np.testing.assert_array_equal(sparse.coef_.toarray(), plain.coef_)


def test_the_polish_leaves_exact_zeros_at_the_least_useful_C():
    statement = {"loss": sq.losses.SquaredHinge(), "penalty": sq.penalties.Lasso(), "intercept": False}
    for rows in np.random.default_rng(0).integers(-2, 3, (6, 5, 2)):
        y = np.array([1, -1, 1, 1, -1])
        C = 1 / (2 * np.abs(y @ rows).max())  # where the loss's slope at 0 just reaches the penalty's
        assert not sq.solve(sq.Problem(rows, y, C=C, **statement)).w.any()
