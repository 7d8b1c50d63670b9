from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import svmqp as sq
from svmqp import kernels
from tests.shared_data import data_path

KERNELS = [kernels.Linear(), kernels.RBF(gamma=1.0)]


def check_against_fresh_solves(X, y, count, low=1e-2, high=1e3, **options):
    path = sq.regularization_path(sq.soft_margin(X, y, **options), C_min=low, C_max=high)
    for C in np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), count)):
        problem = sq.soft_margin(X, y, C=C, **options)
        found, fresh = path.at(C), sq.solve(problem)
        assert found.certificate.gap <= 1e-8
        assert found.objective == pytest.approx(fresh.objective, rel=1e-8)
        assert found.decision_function(X) == pytest.approx(fresh.decision_function(X), abs=1e-5)
        # The polish would repair a wrong path, so judge the bare interpolation too.
        assert sq.certify(problem, beta=path._candidate(C).beta).dual == pytest.approx(
            fresh.objective, rel=1e-9
        )
    return path


def test_two_points_have_one_breakpoint():
    # α = min(C, 2 / distance²) for both.
    path = sq.regularization_path(sq.soft_margin([[0], [4]], ["a", "b"]))
    assert path.breakpoints == pytest.approx([1 / 8])
    assert [event[1:] for event in path.events] == [(0, "bounded", "free"), (1, "bounded", "free")]
    assert path.at(0.05).alpha.tolist() == [0.05, 0.05]
    assert path.at(7).alpha == pytest.approx([1 / 8, 1 / 8])
    assert "1 breakpoint " in repr(path)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_events_are_exactly_the_changes_of_role(kernel):
    X, y = sq.datasets.moons(17, noise=0.4)
    path = sq.regularization_path(sq.soft_margin(X, y, kernel=kernel), C_min=0.01, C_max=100)
    middles = [np.sqrt(a * b) for a, b in pairwise([0.01, *path.breakpoints, 100])]
    roles = [sq.solve(sq.soft_margin(X, y, C=C, kernel=kernel)).kkt_table().role for C in middles]
    expected = [
        (C, row, before[row], after[row])
        for C, (before, after) in zip(path.breakpoints, pairwise(roles), strict=True)
        for row in np.flatnonzero(before != after)
    ]
    assert len(expected) > 10
    assert list(path.events) == expected


@pytest.mark.parametrize("kernel", [*KERNELS, kernels.Polynomial(2)], ids=repr)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_lattice_with_ties_repeats_and_unbalanced_classes(kernel, intercept, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (45, 2))
    y = X.sum(axis=1) + rng.integers(-2, 3, 45) > seed
    check_against_fresh_solves(X, y, 6, kernel=kernel, intercept=intercept)


def test_weights_and_rows_left_out():
    X, y = sq.datasets.moons(40, noise=0.3)
    weights = np.arange(40) % 4 * 0.7
    path = check_against_fresh_solves(X, y, 8, sample_weight=weights, class_weight={1: 3})
    assert all(weights[event.row] > 0 for event in path.events)


def test_a_path_along_which_w_is_zero():
    check_against_fresh_solves([[-1], [0], [1], [2], [-2]], [0, 1, 0, 0, 0], 5)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(gamma=1.0)], ids=repr)
@pytest.mark.parametrize("name", ["esl/mixture_train.csv", "uci/sonar.csv"])
@pytest.mark.parametrize("repeats", [0, 30])
def test_public_data(name, kernel, repeats):
    table = pd.read_csv(data_path(name))
    table = pd.concat([table, table.sample(repeats, random_state=0)])
    X, y = table.iloc[:, :-1].to_numpy(), table.iloc[:, -1].to_numpy()
    check_against_fresh_solves(X, y, 50, high=1e4, kernel=kernel)


def test_refusals():
    X, y = sq.datasets.blobs(10)
    problem = sq.soft_margin(X, y)
    for call, message in [
        (lambda: sq.regularization_path(sq.hard_margin(X, y)), "soft_margin"),
        (lambda: sq.regularization_path(problem, C_min=2, C_max=1), "exceed C_min"),
        (lambda: sq.regularization_path(problem, C_min=0), "C_min"),
        (lambda: sq.regularization_path(problem, C_max=5).at(6), "off the path"),
        (lambda: sq.regularization_path(sq.soft_margin(*sq.datasets.blobs(3001))), "3,000 rows"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            call()
