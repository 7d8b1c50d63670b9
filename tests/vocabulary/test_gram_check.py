import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV

import svmqp as sq
from svmqp._gram import validity
from svmqp.estimators import SVC, SVR, NuSVC
from svmqp.kernels import Custom, Precomputed

RANDOM = np.random.default_rng(0)
X = RANDOM.random((90, 5))
SCORE = X[:, 0] - X[:, 1] + 0.2 * RANDOM.normal(size=90)
Y = SCORE > 0
CHI2 = additive_chi2_kernel(X, X[:60])


@pytest.mark.parametrize("form", [lambda p: p, sq.dual, sq.primal, sq.representer])
@pytest.mark.parametrize("polish", [True, False])
def test_a_matrix_that_is_psd_only_on_balanced_beta(form, polish):
    assert np.linalg.eigvalsh(CHI2[:60])[0] < -10
    expected = svm.SVC(kernel="precomputed", C=3, tol=1e-10).fit(CHI2[:60], Y[:60]).decision_function(CHI2)
    problem = sq.soft_margin(CHI2[:60], Y[:60], C=3, kernel=Precomputed())
    solution = sq.solve(form(problem), polish=polish)
    assert solution.decision_function(CHI2) == pytest.approx(expected, abs=1e-5 if polish else 1e-3)
    if polish:
        assert CHI2[:, :60] @ solution.beta + solution.w0 == pytest.approx(expected, abs=1e-5)
        assert solution.certificate.ok and sq.certify(problem, beta=solution.beta, w0=solution.w0).ok
        assert not sq.certify(problem, beta=solution.beta, w0=solution.w0 + 0.01).ok


@pytest.mark.parametrize(("ours", "y"), [(SVC, np.digitize(SCORE, [-0.2, 0.2])), (NuSVC, Y), (SVR, SCORE)])
@pytest.mark.parametrize("kernel", ["precomputed", additive_chi2_kernel])
def test_estimators_take_it_too(ours, y, kernel):
    rows = CHI2 if kernel == "precomputed" else X
    fits = [
        kind(kernel=kernel, tol=1e-10).fit(rows[:60], y[:60]) for kind in (ours, getattr(svm, ours.__name__))
    ]
    found, expected = (getattr(fit, "decision_function", fit.predict)(rows) for fit in fits)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "build",
    [
        lambda K: sq.soft_margin(K, Y[:60], kernel=Precomputed(), intercept=False),
        lambda K: sq.one_class(K, kernel=Precomputed()),
        lambda K: sq.soft_margin(K, Y[:60], kernel=Precomputed()).subject_to(low=lambda v: v.w0 <= 0),
        lambda K: sq.soft_margin(-K, Y[:60], kernel=Precomputed()),
        lambda K: sq.soft_margin(X, Y, kernel=Custom(lambda A, B: -additive_chi2_kernel(A, B))),
    ],
)
def test_it_is_refused_wherever_beta_may_be_unbalanced(build):
    with pytest.raises(sq.InputError, match="indefinite"):
        build(CHI2[:60])


@pytest.mark.parametrize("form", ["%g", "%f", "%.5g", "%.5f"])
def test_a_matrix_that_was_printed_with_few_digits(form):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    exact, y = 0.4 * rows @ rows.T, rows[:, 0] + rows[:, 1] > 0.2
    printed = np.char.mod(form, exact).astype(float)
    assert np.linalg.eigvalsh(printed)[0] < -1e-6
    found, expected = (sq.solve(sq.soft_margin(K, y, C=0.1, kernel=Precomputed())) for K in (printed, exact))
    assert found.decision_function(printed) == pytest.approx(expected.decision_function(exact), abs=1e-3)


def test_the_same_noise_with_all_its_digits_is_refused():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    noise = np.random.default_rng(1).normal(size=(60, 60)) * 2e-6
    with pytest.raises(sq.InputError, match="indefinite"):
        sq.soft_margin(0.4 * rows @ rows.T + (noise + noise.T), rows[:, 0] > 0, kernel=Precomputed())


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize(("share", "passes"), [(0.9, True), (1.1, False)])
def test_the_limit_on_an_eigenvalue_is_two_float32_roundings_of_the_norm(share, passes, scale):
    vectors, values = np.linalg.qr(RANDOM.normal(size=(300, 300)))[0], np.geomspace(1, 1e-9, 300)
    values[-1] = -share * 2 * 2.0**-23 * np.linalg.norm(values)
    matrix = validity.checked_gram_matrix((vectors * values) @ vectors.T * scale)
    assert bool(validity._fault(matrix, 2 * 2.0**-23, Precomputed())) != passes


def test_a_search_checks_each_fold_once_and_notices_an_edit(monkeypatch):
    K, checked, fault = rbf_kernel(X, gamma=0.123), [], validity._fault
    monkeypatch.setattr(validity, "_fault", lambda *given, **more: checked.append(1) or fault(*given, **more))
    GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 2, 3, 4]}, cv=3).fit(K, np.arange(90) % 3)
    assert len(checked) == 4
    K[3, 70] = K[70, 3] = 1.5
    with pytest.raises(sq.InputError, match="indefinite"):
        SVC(kernel="precomputed").fit(K, Y)


def test_asymmetry_is_found_in_any_square_and_noise_is_averaged():
    K = np.eye(400) + RANDOM.normal(size=(400, 400)) * 1e-9
    found = validity.checked_gram_matrix(K)
    assert (found == found.T).all() and found == pytest.approx((K + K.T) / 2, abs=1e-20)
    K[390, 7] = 0.25
    with pytest.raises(sq.InputError, match=r"row 390, column 7 is 0\.25"):
        validity.checked_gram_matrix(K)
