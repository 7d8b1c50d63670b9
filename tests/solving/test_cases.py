"""Small inputs on which solvers go wrong. The expected numbers come from 80-digit arithmetic."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels
from tests.references import FORMS, SOLVERS

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())
KERNELS = {"linear": kernels.Linear, "rbf": kernels.RBF, "poly": kernels.Polynomial}
EVERY_ENGINE = [None, "native"]


def problem_of(name):
    case = CASES[name]
    X, kernel = case["X"], KERNELS[case["kernel"]["name"]](**case["kernel"]["params"])
    if name == "sparse-int64":
        X = sp.csr_matrix(np.array(X))
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    if case["problem"] == "hard":
        return sq.hard_margin(X, case["y"], kernel=kernel)
    return sq.soft_margin(X, case["y"], C=case["C"], kernel=kernel, sample_weight=case.get("sample_weight"))


def check(name, solution):
    assert solution.certificate.ok
    for field, expected in CASES[name]["expect"].items():
        found = (
            solution.decision_function(CASES[name]["X"]) if field == "decision" else getattr(solution, field)
        )
        np.testing.assert_allclose(
            found, expected, rtol=1e-9, atol=0 if field == "alpha" else 1e-10, err_msg=field
        )


@pytest.mark.parametrize("solver", EVERY_ENGINE)
@pytest.mark.parametrize("name", CASES)
def test_case(name, solver):
    check(name, sq.solve(problem_of(name), solver=solver))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_case_in_every_form(name, form, solver):
    check(name, sq.solve(form(problem_of(name)), solver=solver))


def test_an_interval_of_intercepts_gives_its_midpoint():
    solution = sq.solve(problem_of("no-free-sv"))
    assert solution.w0 == pytest.approx(-0.4)
    assert (solution.free.tolist(), solution.bounded.tolist()) == ([], [0, 1, 2, 3])
    assert solution.slack == pytest.approx([0.6, 0.7, 1.1, 0.6])
    assert solution.mu.tolist() == [0, 0, 0, 0]
    assert (solution.margin, solution.C) == pytest.approx((10, 0.01))


def test_repeated_rows_share_their_multiplier():
    alpha = sq.solve(problem_of("duplicate-rows-alpha")).alpha
    assert [alpha[:3].sum(), alpha[3], alpha[4]] == pytest.approx([0.5, 0.5, 0])


def test_an_indefinite_matrix_is_refused():
    gram = [[2, 3, 3, 2], [3, 2, 3, 2], [3, 3, 2, 3], [2, 2, 3, 2]]
    with pytest.raises(sq.InputError, match=r"indefinite.*-1\.4008"):
        sq.soft_margin(gram, [-1, -1, 1, 1], C=10, kernel=kernels.Precomputed())


def test_a_precomputed_kernel_must_be_test_by_train():
    X, y = np.array(CASES["labels-0-1"]["X"]), CASES["labels-0-1"]["y"]
    solution = sq.solve(sq.soft_margin(X @ X.T, y, kernel=kernels.Precomputed()))
    assert solution.decision_function(X[:2] @ X.T) == pytest.approx([-1.8, -1.0])
    with pytest.raises(sq.InputError, match=r"n_test × n_train \(2 × 6\).*2 × 2"):
        solution.predict([[2, 6], [6, 18]])


@pytest.mark.parametrize("solver", EVERY_ENGINE)
def test_a_point_inside_the_other_hull(solver):
    with pytest.raises(sq.NotSeparableError, match="rows 0, 1 and 2 .* row 3") as caught:
        sq.solve(sq.hard_margin([[0, 0], [4, 0], [2, 3], [2, 1]], [-1, -1, -1, 1]), solver=solver)
    witness = pickle.loads(pickle.dumps(caught.value)).witness
    assert witness.weights == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1], abs=1e-14)
    assert witness.rows.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_one_point_with_both_labels(container):
    problem = sq.hard_margin(
        container(np.array([[0], [1], [1], [2]])), [-1, -1, 1, 1], kernel=kernels.RBF(gamma=1)
    )
    with pytest.raises(sq.NotSeparableError, match="rows 1 and 2 are identical with opposite labels"):
        sq.solve(problem)


@pytest.mark.parametrize("solver", [*EVERY_ENGINE, *SOLVERS])
@pytest.mark.parametrize("precomputed", [False, True])
def test_a_row_on_the_margin_that_carries_no_weight_has_alpha_exactly_zero(precomputed, solver):
    X = np.array([[0, 0], [0, 1], [0, 2], [2, 0]]) + 0.5
    options = {"kernel": kernels.Precomputed()} if precomputed else {}
    solution = sq.solve(sq.hard_margin(X @ X.T if precomputed else X, [0, 0, 0, 1], **options), solver=solver)
    assert solution.support.tolist() == [0, 3]
