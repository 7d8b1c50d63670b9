"""The copies that scikit-learn's own classes hold, and ONNX models made from them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp.estimators import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

ROWS, CODES = make_blobs(160, 3, centers=3, cluster_std=4, random_state=1)
X, NEW = np.split(ROWS / 5, [60])
NAMES, SIGNS, T = np.array(["ash", "elm", "oak"])[CODES[:60]], CODES[:60] % 2, X[:, 0] * X[:, 1]
CASES = [
    *((each, y) for y in (SIGNS, NAMES) for each in (SVC(), NuSVC(nu=0.55), LinearSVC())),
    (SVC(kernel="poly", degree=2, coef0=1), NAMES),
    (SVC(kernel=kernels.RBF(width=2), loss=losses.SquaredHinge()), SIGNS),
    (SVC(kernel="linear"), SIGNS),
    *((each, T) for each in (SVR(), NuSVR(), LinearSVR(), OneClassSVM(nu=0.3))),
]
each_case = pytest.mark.parametrize(("estimator", "y"), CASES, ids=lambda each: type(each).__name__)


def assert_alike(theirs, ours):
    if ours.dtype.kind == "f":
        assert np.ravel(theirs) == pytest.approx(np.ravel(ours), abs=1e-4)
    else:
        assert np.ravel(theirs).tolist() == ours.tolist()


@each_case
@pytest.mark.parametrize(
    "holder", [np.asarray, sp.csr_matrix, lambda X: pd.DataFrame(X, columns=list("abc"))]
)
def test_the_copy_is_scikit_learns_and_predicts_alike(estimator, y, holder):
    stored = pickle.dumps(estimator.fit(holder(X), y).to_sklearn())
    twin = pickle.loads(stored)
    assert type(twin) is getattr(svm, type(estimator).__name__) and b"svmqp" not in stored
    assert_alike(twin.predict(holder(NEW)), estimator.predict(holder(NEW)))


@pytest.mark.parametrize("y", [SIGNS, NAMES])
def test_the_copy_keeps_probabilities_and_a_precomputed_kernel(y):
    ours = SVC(kernel="precomputed", probability=True).fit(X @ X.T, y)
    # LIBSVM couples the pairs by an iteration that stops at 0.005 / classes.
    assert ours.to_sklearn().predict_proba(NEW @ X.T) == pytest.approx(
        ours.predict_proba(NEW @ X.T), abs=0.005
    )


@each_case
@pytest.mark.filterwarnings("ignore::FutureWarning:skl2onnx", "ignore::FutureWarning:sklearn")
def test_onnxruntime_gives_our_labels(estimator, y):
    skl2onnx, onnxruntime = map(pytest.importorskip, ("skl2onnx", "onnxruntime"))
    rows = NEW.astype(np.float32)
    graph = skl2onnx.to_onnx(estimator.fit(X, y).to_sklearn(), rows[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    assert_alike(session.run(None, {"X": rows})[0], estimator.predict(rows))


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (SVC(kernel="laplacian"), "the kernel Laplacian"),
        (SVC(kernel=lambda A, B: A @ B.T), "the kernel"),
        (SVC(multi_class="ovr"), "one-against-one"),
        (SVC(kernel="linear", penalty=penalties.Lasso()), "does not rebuild"),
        (SVR(epsilon=99), "no support vectors"),
    ],
)
def test_what_it_cannot_hold_is_refused(estimator, words):
    with pytest.raises(NotFittedError):
        estimator.to_sklearn()
    with pytest.raises(sq.InputError, match=words):
        estimator.fit(X, CODES[:60]).to_sklearn()


def test_a_copy_that_predicts_otherwise_is_refused():
    estimator = SVC().fit(X, SIGNS)
    estimator.intercept_ += 1
    with pytest.raises(sq.InputError, match="other scores"):
        estimator.to_sklearn()


@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"kernel": "poly", "C": 100}])
def test_a_tube_that_holds_every_target_is_exactly_flat_and_can_be_copied(options):
    rng = np.random.default_rng(0)
    rows, signs = rng.normal(size=(90, 2)), np.sign(rng.normal(size=90))
    model = NuSVR(nu=0.1, **options).fit(rows, signs)
    assert not model.predict(rows).any()
    assert model.to_sklearn().predict(rows) == pytest.approx(0, abs=1e-6)
