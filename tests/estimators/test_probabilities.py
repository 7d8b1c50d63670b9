import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import svmqp as sq
from svmqp._probability import coupled
from svmqp._training.calibration import platt
from svmqp.estimators import SVC, LinearSVC, NuSVC

RAW, Y = load_wine(return_X_y=True)
X = scale(RAW)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 1, 50]))
def test_platts_sigmoid_is_a_logistic_regression_on_softened_labels(seed, size, distance):
    random = np.random.default_rng(seed)
    is_positive, weights = np.arange(30) < 10, random.integers(1, 4, 30).astype(float)
    scores = random.normal(size=30) + distance * is_positive
    positives, negatives = weights[:10].sum(), weights[10:].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    peer = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cholesky").fit(
        np.tile(scores, 2)[:, None], np.repeat([0, 1], 30), np.r_[weights * targets, weights * (1 - targets)]
    )
    found = platt(size * scores, is_positive, weights) * [size, 1]
    falls = peer.coef_[0, 0] > 0
    expected = [0, np.log(negatives / positives)] if falls else [peer.coef_[0, 0], peer.intercept_[0]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("estimator", [SVC(probability=True, C=10), NuSVC(probability=True)])
def test_where_the_folds_show_no_rise_the_probabilities_are_the_class_shares(estimator):
    corners, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    with pytest.warns(sq.SvmqpWarning, match="class shares"):
        estimator.fit(corners, y, sample_weight=[3, 3, 2, 2])
    assert estimator.predict(corners).tolist() == y
    np.testing.assert_allclose(estimator.predict_proba(corners), [[0.6, 0.4]] * 4)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_no_sigmoid_of_many_classes_falls(scheme):
    noise = np.random.default_rng(0).normal(size=(40, 5))
    with pytest.warns(sq.SvmqpWarning, match=r"in \d+ of the \d+ binary problems"):
        fitted = SVC(probability=True, multi_class=scheme).fit(noise, np.arange(40) % 5)
    assert (fitted.probA_ <= 0).all()


@pytest.mark.parametrize("count", [3, 8])
def test_coupling_recovers_probabilities_that_agree_with_every_pair(count):
    p = np.random.default_rng(0).dirichlet(np.full(count, 3), 50)
    first, second = np.triu_indices(count, 1)
    odds = logit(p[:, first] / (p[:, first] + p[:, second]))
    np.testing.assert_allclose(coupled(odds, np.arange(count)), p, atol=5e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(probability=True),
        NuSVC(probability=True, n_jobs=2),
        SVC(probability=True, multi_class="ovr", kernel="linear", penalty=sq.penalties.Lasso()),
        SVC(loss=sq.losses.Logistic(), C=10),
    ],
    ids=["pairs", "nu", "rest", "logistic pairs"],
)
def test_any_classifier_gives_probabilities_and_saves_them(estimator, tmp_path):
    found = estimator.fit(X[::2], Y[::2]).predict_proba(X[1::2])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert -np.log(found[np.arange(len(found)), Y[1::2]]).mean() < 0.3  # guessing gets 1.1
    sq.io.save(estimator, tmp_path / "m")
    np.testing.assert_array_equal(sq.io.load(tmp_path / "m").predict_proba(X[1::2]), found)


def test_the_folds_are_seeded_and_the_same_for_a_precomputed_kernel():
    first, again, other = (SVC(probability=True, gamma=0.1, random_state=s).fit(X, Y) for s in (None, 0, 1))
    assert first.probA_.tolist() == again.probA_.tolist() != other.probA_.tolist()
    gram = sq.kernels.RBF(0.1)(X)
    by_matrix = SVC(probability=True, kernel="precomputed").fit(gram, Y)
    np.testing.assert_allclose(by_matrix.predict_proba(gram), first.predict_proba(X), atol=1e-2)


def test_two_classes_have_scikit_learns_signs():
    fitted = SVC(probability=True).fit(X[:90], Y[:90])
    first = 1 / (1 + np.exp(-fitted.probA_ * fitted.decision_function(X) + fitted.probB_))
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 0], first)


def test_a_class_of_one_row():
    with pytest.warns(sq.SvmqpWarning, match="class shares"):
        found = SVC(probability=True).fit(X[:5], [0, 0, 1, 1, 2]).predict_proba(X)
    assert found.shape == (len(X), 3)
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_the_advice_about_probabilities_works():
    fitted = SVC().fit(X, Y)
    with pytest.raises(sq.InputError, match=r"SVC\(probability=True\)"):
        fitted.model_.predict_proba(X)
    with pytest.raises(NotFittedError, match="probability=False"):
        fitted.set_params(probability=True).predict_proba(X)
    assert fitted.fit(X, Y).model_.predict_proba(X).shape == (len(X), 3)


@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
@pytest.mark.parametrize("kind", ["inner scaler", "outer scaler", "frozen"])
def test_a_calibrated_classifier_is_saved(kind, y, tmp_path):
    if kind == "outer scaler":
        holder = make_pipeline(StandardScaler(), CalibratedClassifierCV(LinearSVC(), ensemble=False))
    else:
        inner = make_pipeline(StandardScaler(), SVC(C=0.03))
        inner = FrozenEstimator(inner.fit(RAW, y)) if kind == "frozen" else inner
        holder = CalibratedClassifierCV(inner, ensemble=False)
    sq.io.save(holder.fit(RAW, y), tmp_path / "m")
    loaded = sq.io.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(RAW), holder.predict_proba(RAW), atol=1e-12)
    assert (loaded.predict(RAW) == holder.predict(RAW)).all()


@pytest.mark.parametrize("options", [{"ensemble": True}, {"ensemble": False, "method": "isotonic"}])
def test_other_calibrations_are_refused(options, tmp_path):
    with pytest.raises(sq.InputError, match="ensemble=False"):
        sq.io.save(CalibratedClassifierCV(SVC(), cv=2, **options).fit(X, Y), tmp_path / "m")
