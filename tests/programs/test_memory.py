"""What cannot fit is refused before it is allocated, and what can be done in blocks is."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, penalties
from svmqp._model import Weights, class_scores
from svmqp.estimators import SVC

WIDEST = sp.csr_array(([1.0, -1.0], [0, 2**31 - 2], [0, 1, 2]), shape=(2, 2**31 - 1))


@pytest.fixture(autouse=True)
def one_gigabyte(monkeypatch):
    monkeypatch.setattr("svmqp._process.memory_limit", lambda: 1e9)


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def refused(match=r"GB of memory.*limit here is 1\.0 GB"):
    return pytest.raises(sq.InputError, match=match)


def noise(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % 2


def test_a_feature_map_too_large_for_a_program():
    data, kernel = noise(2000, 57), kernels.Polynomial(3)
    lasso = sq.Problem(*data, kernel=kernel, penalty=penalties.Lasso())
    signed = sq.Problem(*data, kernel=kernel).subject_to(signs=lambda v: v.w >= 0)
    for problem in (lasso, signed):
        with within(100), refused():
            sq.solve(problem)


def test_rows_too_many_for_a_program():
    with refused():
        sq.solve(sq.primal(sq.soft_margin(*noise(40_000, 100))))


def test_a_constraint_on_very_wide_weights():
    with within(100), refused():
        sq.solve(sq.soft_margin(WIDEST, [0, 1]).subject_to(signs=lambda v: v.w >= 0))


def test_very_wide_weights_are_not_spelt_out():
    for kernel in (kernels.Linear(), 2 * kernels.Linear()):
        with within(100):
            solution = sq.solve(sq.soft_margin(WIDEST, [0, 1], C=10, kernel=kernel))
            assert solution.decision_function(WIDEST) == pytest.approx([-1, 1])
            with refused("2,147,483,647 entries.*limit"):
                _ = solution.w


def nearest_whole_number(count):
    """One-against-one, with the class k at x = k."""
    first, second = np.triu_indices(count, 1)
    return sq.Model(
        kernel=kernels.Linear(),
        classes=np.arange(count),
        n_features=1,
        _terms=Weights(-np.ones((1, len(first)))),
        _intercepts=(first + second) / 2,
        _scheme="ovo",
    )


def test_many_classes_are_predicted_in_blocks():
    model, x = nearest_whole_number(120), np.random.default_rng(0).uniform(0, 119, (2000, 1))
    for predict in (model.predict, lambda x: class_scores(model, x).argmax(axis=1)):
        with within(100):  # all the scores are 114 MB
            assert np.array_equal(predict(x), np.rint(x[:, 0]))
    assert np.array_equal(model.decision_function(x[:700]), model._intercepts - x[:700])
    with within(100), refused("7,140 scores for each of 50,000 rows"):
        model.decision_function(np.zeros((50_000, 1)))


def test_too_many_pairs_of_classes():
    with within(100), refused("1,999,000 problems of 2,000 classes"):
        SVC().fit(noise(6000, 2)[0], np.arange(6000) // 3)
