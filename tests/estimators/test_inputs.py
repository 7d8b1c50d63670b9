"""Every entry point checks its input alike, and a kernel function gets the user's own rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn import svm
from sklearn.metrics.pairwise import chi2_kernel

import svmqp as sq
from svmqp import estimators, kernels
from svmqp.estimators import SVC, SVR

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.1, 1, (20, 4)), np.arange(20) % 2
GRAM = kernels.RBF(2)(X)
WORDS = RANDOM.choice(["red", "green", "blue"], 20)
ESTIMATORS = [getattr(estimators, name) for name in estimators.__all__ if hasattr(svm, name)]


def same(a, b):
    return 1.0 * np.equal.outer(np.asarray(a, object), np.asarray(b, object))


ROWS = {
    "writable": (X, chi2_kernel),
    "table": (
        pd.DataFrame(
            {"size": X[:, 0], "colour": WORDS, "count": np.arange(20), "kind": pd.Categorical(WORDS)}
        ),
        lambda A, B: (
            np.outer(A["size"], B["size"])
            + same(A.colour.str[0], B.colour.str[0])
            + same(A.kind.cat.codes, B.kind.cat.codes)
            + same(A["count"] & 1, B["count"] & 1)
        ),
    ),
    "numeric table": (pd.DataFrame(X, columns=list("abcd")), lambda A, B: np.outer(A["b"], B["b"])),
    "ids": (np.arange(20)[:, None], lambda A, B: GRAM[np.ix_(A[:, 0], B[:, 0])]),
    "flat ids": (np.arange(20), lambda A, B: GRAM[np.ix_(A, B)]),
    "long ids": (2**60 + np.arange(20)[:, None], lambda A, B: GRAM[np.ix_(A[:, 0] - 2**60, B[:, 0] - 2**60)]),
    "listed ids": (
        [[k] for k in range(20)],
        lambda A, B: np.array([[GRAM[a[0], b[0]] for b in B] for a in A]),
    ),
    "images": (X.reshape(20, 2, 2), lambda A, B: np.einsum("aij,bij->ab", A, B)),
    "bits": (X > 0.5, lambda A, B: (A[:, None] & B).sum(axis=2)),
    "series": (pd.Series(WORDS), lambda A, B: same(A.str.len(), B.str.len())),
    "sparse": (sp.csc_matrix(X), lambda A, B: A * B.T),
}


@pytest.mark.parametrize("kind", ROWS)
def test_a_kernel_function_gets_the_users_rows(kind):
    rows, function = ROWS[kind]
    seen = set()

    def kernel(A, B):
        seen.update([type(A), type(B)])
        return function(A, B)

    expected = svm.SVC(kernel=function, tol=1e-6).fit(rows, Y).decision_function(rows)
    for fitted in (
        SVC(kernel=kernel).fit(rows, Y),
        sq.solve(sq.soft_margin(rows, Y, kernel=1 * kernels.Custom(kernel))),
    ):
        np.testing.assert_allclose(fitted.decision_function(rows), expected, atol=1e-5)
    assert sq.select(rows, Y, kernels=kernels.Custom(kernel), C=1, cv=2).certificates[0].ok
    assert seen == {type(rows)}


def test_later_rows_are_never_rounded_to_the_training_type():
    fitted = SVC(kernel=lambda A, B: A @ B.T, C=100).fit(np.array([[0], [2]]), [0, 1])
    assert fitted.decision_function([[1.5]]) == pytest.approx([0.5])


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sp.csr_array])
@pytest.mark.parametrize("rows", [X > 0.5, (X * 255).astype(np.uint8)], ids=["bits", "pixels"])
def test_a_narrow_type_does_not_overflow_in_a_kernel_function(rows, container):
    floats, scale = rows.astype(float), float(rows.max()) ** 2
    expected = svm.SVC(kernel="linear", C=1 / scale, tol=1e-9).fit(floats, Y).decision_function(floats)
    fitted = SVC(kernel=lambda A, B: A @ B.T / scale).fit(container(rows), Y)
    np.testing.assert_allclose(fitted.decision_function(container(rows)), expected, atol=1e-5)


def test_a_function_for_arrays_still_takes_lists():
    assert SVC(kernel=lambda A, B: A @ B.T).fit([[0], [2]], [0, 1]).predict([[3]]) == [1]


@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_masked_value_is_refused(make):
    masked = np.ma.masked_equal(np.where(X[3, 1] == X, -9999, X), -9999)
    for call in (
        lambda: make().fit(masked, Y),
        lambda: make().fit(list(masked), Y),
        lambda: make().fit(X, Y).predict(masked),
        lambda: make().fit(X, Y, masked[:, 1]),
        lambda: sq.soft_margin(list(masked), Y),
        lambda: SVR().fit(X, masked[:, 1]),
    ):
        with pytest.raises(sq.InputError, match="masked value at row 3"):
            call()


class Arrow:
    """A table whose `columns` are its values, as pyarrow's are."""

    def __init__(self, names):
        self.column_names, self.columns, self.shape = list(names), list(X.T), X.shape

    def __array__(self, dtype=None, copy=None):
        return X


@pytest.mark.parametrize(
    "fit", [SVC().fit, estimators.LinearSVR().fit, lambda *data: sq.solve(sq.soft_margin(*data))]
)
def test_any_librarys_column_names_are_checked(fit):
    fitted = fit(Arrow("abcd"), Y)
    assert len(fitted.predict(Arrow("abcd"))) == 20
    with pytest.raises(ValueError, match="order"):
        fitted.predict(Arrow("bacd"))


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_derived_weights_are_read_only(container):
    fitted = SVC(kernel="linear").fit(container(X), Y)
    with pytest.raises(ValueError, match="read-only"):
        fitted.coef_[0, 0] = 5


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="scikit-learn has it from 1.9")
def test_the_sparse_interface_is_followed():
    with sklearn.config_context(sparse_interface="sparray"):
        fitted = SVC(kernel="linear").fit(sp.csr_matrix(X), Y)
        assert {type(fitted.coef_), type(fitted.dual_coef_), type(fitted.support_vectors_)} == {sp.csr_array}
