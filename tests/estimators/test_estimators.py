import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._linalg.arrays import dense
from svmqp.estimators import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from tests.references import sample
from tests.shared_data import data_path

WINE = scale(load_wine().data), np.array(["c", "a", "b"])[load_wine().target]
ATTRIBUTES = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "shape_fit_"]


def expected_failures(estimator):
    """scikit-learn's own NuSVC fails these too."""
    if not isinstance(estimator, NuSVC):
        return {}
    kinds = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return {"check_class_weight_classifiers": "it is ignored"} | dict.fromkeys(kinds, "nu is infeasible")


@parametrize_with_checks(
    [
        SVC(),
        SVR(),
        SVC(kernel="linear"),
        SVR(kernel="linear"),
        NuSVC(),
        NuSVR(),
        OneClassSVM(),
        LinearSVC(),
        LinearSVR(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "C": 0.3},
        {"kernel": "poly", "gamma": "auto", "C": 5},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["two", "three", "regression"])
def test_the_same_attributes_as_scikit_learn(task, options, container):
    X, y = WINE
    y = {"two": y == "a", "three": y, "regression": X[:, 0] * X[:, 1]}[task]
    X, (ours, theirs) = container(X), (SVR, svm.SVR) if task == "regression" else (SVC, svm.SVC)
    if task != "regression":
        options = options | {"class_weight": "balanced"}
    ours, theirs = ours(**options).fit(X, y), theirs(**options, tol=1e-10).fit(X, y)
    for name in ATTRIBUTES + ["coef_"] * (options.get("kernel") == "linear"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert sp.issparse(found) == sp.issparse(expected), name
        np.testing.assert_allclose(dense(found), dense(expected), atol=1e-3, err_msg=name)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    assert [certificate.ok for certificate in ours.certificates_] == [True] * (3 if task == "three" else 1)
    if task == "regression":
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
        return
    np.testing.assert_allclose(ours.class_weight_, theirs.class_weight_)
    for shape in ("ovr", "ovo"):
        found, expected = (
            each.set_params(decision_function_shape=shape).decision_function(X) for each in (ours, theirs)
        )
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes_go_as_in_libsvm(break_ties):
    rng = np.random.default_rng(0)
    X, y, grid = rng.standard_normal((80, 2)), rng.integers(0, 4, 80), rng.uniform(-2, 2, (2000, 2))
    ours, theirs = (make(C=10, break_ties=break_ties, tol=1e-10).fit(X, y) for make in (SVC, svm.SVC))
    assert (ours.predict(grid) == theirs.predict(grid)).all()
    assert (ours.predict(grid) == np.argmax(ours.decision_function(grid), axis=1)).all() == break_ties


def test_one_against_rest():
    ours, theirs = (
        SVC(multi_class="ovr", n_jobs=2).fit(*WINE),
        OneVsRestClassifier(svm.SVC(tol=1e-10)).fit(*WINE),
    )
    np.testing.assert_allclose(ours.decision_function(WINE[0]), theirs.decision_function(WINE[0]), atol=1e-5)
    rebuilt = ours.model_.kernel(WINE[0], ours.support_vectors_) @ ours.dual_coef_.T + ours.intercept_
    np.testing.assert_allclose(rebuilt, ours.decision_function(WINE[0]), atol=1e-12)


def test_pipelines_searches_and_tables():
    X, y = load_wine(return_X_y=True, as_frame=True)
    scaler = StandardScaler().set_output(transform="pandas")
    ours, theirs = (
        GridSearchCV(
            make_pipeline(scaler, make()), {"svc__C": [0.1, 1], "svc__kernel": ["rbf", "linear"]}
        ).fit(X, y)
        for make in (SVC, svm.SVC)
    )
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_estimator_[-1].model_.feature_names == tuple(X.columns)


def test_a_fitted_estimator_is_small_and_pickles():
    X, y = sample(n=400, noise=0.1)
    gram = kernels.RBF(gamma=0.3)(X)
    fitted = clone(SVC(kernel="precomputed")).fit(gram, y)
    stored = pickle.dumps(fitted)
    assert len(stored) < gram.nbytes / 50
    assert b"cvxpy" not in stored
    np.testing.assert_allclose(
        pickle.loads(stored).decision_function(gram), SVC(gamma=0.3).fit(X, y).decision_function(X)
    )


def test_precomputed_kernels_with_many_classes_and_zero_weights():
    X, y = WINE
    weights = np.resize([1, 0, 2], len(y))
    gram, rows = SVC(kernel="precomputed").fit(X @ X.T, y, weights), SVC(kernel="linear").fit(X, y, weights)
    np.testing.assert_allclose(gram.decision_function(X @ X.T), rows.decision_function(X), atol=1e-8)
    assert weights[gram.support_].all()
    np.testing.assert_allclose(cross_val_score(gram, X @ X.T, y), cross_val_score(rows, X, y))


def test_an_infinite_C_is_a_hard_margin():
    fitted = SVC(C=np.inf, kernel="linear").fit([[0], [1e-4], [3e-4], [0]], [0, 0, 1, 1], [1, 5, 2, 0])
    assert (fitted.coef_[0, 0], fitted.intercept_[0]) == pytest.approx((1e4, -2))
    with pytest.raises(sq.NotSeparableError, match="For 'a' against 'c'"):
        SVC(C=np.inf, kernel="linear").fit([[0], [1], [2], [9]], ["a", "c", "a", "b"])


def test_our_own_kernels_losses_penalties_and_constraints():
    X, y = WINE
    signs = SVC(kernel="linear", constraints={"signs": lambda v: v.w >= 0}, penalty=penalties.Lasso()).fit(
        X, y
    )
    assert signs.coef_.min() == 0
    logistic = SVC(kernel=kernels.Laplacian(), loss=losses.Logistic(), multi_class="ovr").fit(X, y)
    assert logistic.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert not hasattr(SVC(), "predict_proba")
    origin = np.zeros((1, X.shape[1]))
    pinned = SVC(constraints={"origin": lambda v: v.f(origin) == 0.25}, decision_function_shape="ovo").fit(
        X, y
    )
    assert pinned.decision_function(origin)[0] == pytest.approx([0.25] * 3)
    words = pd.Series(["aa", "a", "bb", "b", "c", "cc"])
    first_letter = SVC(kernel=lambda A, B: [[float(a[0] == b[0]) for b in B] for a in A])
    assert first_letter.fit(words, [0, 0, 1, 1, 2, 2]).predict(["cab", "ax"]).tolist() == [2, 0]


def test_probabilities_come_through_calibration():
    calibrated = CalibratedClassifierCV(SVC(), ensemble=False).fit(*WINE)
    assert calibrated.predict_proba(WINE[0]).max(axis=1).mean() > 0.9


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(probability="yes"), "probability must be True or False"),
        (SVC(break_ties="no"), "break_ties must be True or False"),
        (NuSVC(nu=0), "nu is a share"),
        (OneClassSVM(nu=None), "nu must be"),
        (NuSVR(C=np.inf), "finite C"),
        (LinearSVC(loss="log"), "loss must be one of .'hinge', 'squared_hinge'"),
        (LinearSVC(dual="yes"), "dual must be"),
        (LinearSVR(intercept_scaling=0), "fit_intercept=False"),
        (SVC(kernel="sigmoid"), "indefinite"),
        (SVC(kernel="gauss"), "kernel must be one of"),
        (SVC(gamma="big"), "gamma must be"),
        (SVC(C=-1), "C must be"),
        (SVC(loss=losses.Squared()), "classification loss"),
        (SVC(break_ties=True, decision_function_shape="ovo"), "break_ties"),
        (SVC(multi_class="ovr", decision_function_shape="ovo"), "no score for a pair"),
        (SVC(constraints=[print]), "dict by name"),
        (SVR(C=np.inf, loss=losses.Squared()), "only the hinge loss"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(sq.InputError, match=message):
        estimator.fit(*sample()).predict(sample()[0])


def held_out(name):
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return X[::2], y[::2], X[1::2]
    if name == "letter":
        X, y = sq.io.read_data(data_path("uci/letter.csv"), label=0)
        return X[:16_000], y[:16_000], X[16_000:]
    X, y = sq.io.read_data(data_path("libsvm/dna.scale"))
    return X.toarray(), y, sq.io.read_data(data_path("libsvm/dna.scale.t"))[0].toarray()


@pytest.mark.parametrize("name", ["digits", "dna", "letter"])
def test_predictions_match_scikit_learn(name):
    X, y, test = held_out(name)
    assert np.mean(SVC().fit(X, y).predict(test) == svm.SVC().fit(X, y).predict(test)) >= 0.998
