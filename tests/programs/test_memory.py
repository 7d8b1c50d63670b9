"""What cannot fit is refused before it is allocated, and what can be done in blocks is."""

import tracemalloc
from contextlib import contextmanager

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, penalties
from svmqp._model import Weights, class_scores
from svmqp._programs.setup import form_of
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


SHARED = {
    "centred": lambda m: m - cp.mean(m),
    "running": cp.cumsum,
    "both": lambda m: cp.cumsum(cp.pos(cp.sum(m) / m.size - m)) / m.size,
    "low rank": lambda m: m - np.ones((m.size, 2)) @ (np.ones((2, m.size)) @ m) / m.size**2,
}


def with_shared(part, X, y, route):
    if route == "minimize":
        f = sq.Function()
        margins = cp.multiply(y, f(X))
        return sq.minimize(f.squared_norm / 2 + cp.sum_squares(1 - margins) + cp.sum_squares(part(margins)))

    def loss(y, f):
        return cp.square(1 - cp.multiply(y, f)) + cp.square(part(cp.multiply(y, f)))

    if route == "loss":
        return sq.Problem(X, y, loss=sq.losses.Custom(loss, task="classification"))
    return sq.soft_margin(X, y).subject_to(limit=lambda v: part(cp.multiply(v.y, v.scores)) <= 1)


@pytest.mark.parametrize("route", ["minimize", "loss", "constraint"])
@pytest.mark.parametrize("name", SHARED)
def test_what_all_rows_share_is_not_written_out_for_each(name, route):
    problem = with_shared(SHARED[name], *sq.datasets.blobs(5000), route)
    with within(30):  # a dense Jacobian has 200 MB
        form_of(problem)


@pytest.mark.parametrize("route", ["minimize", "loss"])
@pytest.mark.parametrize("name", SHARED)
def test_a_helper_for_what_rows_share_changes_no_answer(name, route, monkeypatch):
    monkeypatch.setattr("svmqp._programs.parse._SMALL_JACOBIAN", 0)
    (X, y), w = sq.datasets.blobs(40), cp.Variable(2)
    margins = cp.multiply(y, X @ w + cp.Variable())
    objective = cp.sum_squares(w) / 2 + cp.sum_squares(1 - margins) + cp.sum_squares(SHARED[name](margins))
    expected = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert sq.solve(with_shared(SHARED[name], X, y, route)).objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("kernel", "outputs", "penalty"),
    [
        (kernels.Polynomial(5), None, lambda f, scores: cp.norm1(f.w)),
        (kernels.Polynomial(4, coef0=1), None, lambda f, scores: cp.norm1(f.w)),
        (kernels.Polynomial(2), 100, lambda f, scores: cp.norm1(f.w)),
        (kernels.Linear(), 800, lambda f, scores: f.squared_norm),
        (kernels.RBF(), 10**6, lambda f, scores: f.squared_norm),
        (kernels.RBF(), None, lambda f, scores: cp.norm1(scores[:, None] - cp.Variable((1, 10**6)))),
    ],
)
def test_a_formulation_too_large_is_refused_before_it_is_lowered(kernel, outputs, penalty):
    f = sq.Function(kernel, outputs=outputs)
    scores = f(noise(200, 100)[0])
    objective = cp.sum(cp.pos(1 - scores)) + penalty(f, scores)
    with within(100), refused():
        sq.solve(sq.minimize(objective))


def test_many_intercepts_take_memory_in_step_with_the_scores():
    f = sq.Function(kernels.RBF(), outputs=1000)
    with within(30):  # a dense column for each has 160 MB
        form_of(sq.minimize(f.squared_norm + cp.sum_squares(1 - f(noise(20, 2)[0]))))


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
