import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import pairwise

import svmqp as sq
from svmqp import kernels
from tests.references import sample

A, B = sample(n=7)[0], sample(n=5, seed=1)[0]
RBF, SQUARE = kernels.RBF(gamma=0.3), kernels.Polynomial(2)
RBF_VALUES, SQUARE_VALUES = pairwise.rbf_kernel(A, B, gamma=0.3), (1 + A @ B.T) ** 2


@pytest.mark.parametrize("width", [3, 2000])
@pytest.mark.parametrize("first", [np.array, sp.csr_array])
@pytest.mark.parametrize("second", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (kernels.Linear(), A @ B.T),
        (kernels.Polynomial(3, gamma=0.5, coef0=2), pairwise.polynomial_kernel(A, B, 3, 0.5, 2)),
        (kernels.RBF(width=1 / 0.3), RBF_VALUES),
        (kernels.Laplacian(gamma=0.3), pairwise.laplacian_kernel(A, B, gamma=0.3)),
        (kernels.Sigmoid(gamma=0.3, coef0=1), pairwise.sigmoid_kernel(A, B, 0.3, 1)),
        (np.float64(2) * RBF + SQUARE * RBF * 3, 2 * RBF_VALUES + 3 * SQUARE_VALUES * RBF_VALUES),
        (sum([RBF, SQUARE]), RBF_VALUES + SQUARE_VALUES),
    ],
)
def test_values(kernel, expected, first, second, width):
    left, right = (np.pad(rows, ((0, 0), (0, width - 3))) for rows in (A, B))
    np.testing.assert_allclose(kernel(first(left), second(right)), expected, rtol=1e-12)


def test_the_textbook_feature_map():
    root = np.sqrt(2)
    assert sorted(SQUARE.features([[2, 3]])[0]) == pytest.approx(
        sorted([1, 2 * root, 3 * root, 4, 9, 6 * root])
    )


@pytest.mark.parametrize(
    "kernel", [kernels.Polynomial(4, gamma=0.3, coef0=0), 2 * SQUARE + SQUARE * kernels.Linear()]
)
def test_features_give_the_kernel(kernel):
    np.testing.assert_allclose(kernel.features(A) @ kernel.features(B).T, kernel(A, B), atol=1e-12)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_the_default_gamma_comes_from_the_weighted_variance(container):
    rows, counts = np.maximum(A, 0), np.arange(1, 8)
    problem = sq.soft_margin(container(rows), counts % 2, kernel=kernels.RBF(), sample_weight=counts)
    assert problem.kernel.gamma == pytest.approx(1 / (3 * rows.repeat(counts, axis=0).var()))


def test_large_blocks_keep_their_digits_far_from_the_centre():
    near = np.random.default_rng(0).integers(0, 3, (1500, 40))
    values = kernels.RBF(gamma=0.05)(np.vstack([near, near + 1e9]))
    np.testing.assert_allclose(values[1500:, 1500:], pairwise.rbf_kernel(near, gamma=0.05), rtol=1e-13)
    np.testing.assert_allclose(values[:1500, :1500], values[1500:, 1500:], rtol=1e-13)


def shared_letters(a, b):
    return sum(a.count(letter) * b.count(letter) for letter in "abc")


@pytest.mark.parametrize("solver", [None, "native"])
@pytest.mark.parametrize(
    "function", [shared_letters, lambda A, B: [[shared_letters(a, b) for b in B] for a in A]]
)
def test_a_kernel_on_strings(function, solver):
    words, y = ["aab", "aaac", "abb", "bbc", "a", "cb"], ["x", "x", "y", "y", "x", "y"]
    counts = [[word.count(letter) for letter in "abc"] for word in [*words, "abca"]]
    solution = sq.solve(sq.soft_margin(words, y, kernel=2 * kernels.Custom(function)), solver=solver)
    explicit = sq.solve(sq.soft_margin(np.sqrt(2) * np.array(counts[:-1]), y))
    assert solution.decision_function([*words, "abca"]) == pytest.approx(
        explicit.decision_function(np.sqrt(2) * np.array(counts))
    )


@pytest.mark.parametrize("form", [sq.primal, sq.dual, sq.representer])
def test_single_precision_round_off_is_accepted(form):
    X, y = sample(n=120)
    single = X.astype(np.float32) @ X.astype(np.float32).T
    assert np.linalg.eigvalsh(single.astype(float))[0] < -1e-7
    solution = sq.solve(form(sq.soft_margin(single, y, kernel=kernels.Precomputed())))
    assert solution.objective == pytest.approx(sq.solve(sq.soft_margin(X, y)).objective, rel=1e-5)


def test_a_sigmoid_trains_where_it_is_psd():
    assert sq.solve(sq.soft_margin(np.eye(4), [0, 0, 1, 1], kernel=kernels.Sigmoid(gamma=1))).certificate.ok


def test_a_large_matrix_is_checked_across_its_blocks():
    gram = np.eye(6100)
    gram[0, 1] = gram[1, 0] = 1.5
    with pytest.raises(sq.InputError, match=r"indefinite.*-0\.5"):
        sq.soft_margin(gram, np.arange(6100) % 2, kernel=kernels.Precomputed(), intercept=False)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kernels.RBF(gamma=1, width=1), "not both"),
        (lambda: kernels.RBF(gamma="scale"), "gamma must be"),
        (lambda: kernels.Polynomial(1.5), "whole number"),
        (lambda: -1 * RBF, "greater than 0"),
        (lambda: RBF + kernels.Precomputed(), "cannot be combined"),
        (lambda: RBF.features(A), "no finite feature map"),
        (lambda: kernels.Polynomial(30).features(np.ones((2, 30))), "limit"),
        (lambda: RBF(A, B[:, :2]), "same columns"),
        (lambda: kernels.Custom(lambda a, b: "one")(A), r"len\(A\) × len\(B\)"),
    ],
)
def test_bad_kernels(build, message):
    with pytest.raises(sq.InputError, match=message):
        build()
