import numpy as np
import pytest

from svmqp import kernels, losses
from svmqp._methods.kernel.single_precision import SingleColumns
from svmqp._problem import Problem, hard_margin, soft_margin
from tests.engines.problems import LOSSES, bounds, by_kernel, clarabel_optimum, gap, make
from tests.shared_data import data_path

RBF = kernels.RBF(0.2)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("weighted", "density"), [(False, None), (True, None), (True, 0.4)])
def test_agrees_with_clarabel(loss, intercept, weighted, density):
    problem = make(loss, rows=50, density=density, weighted=weighted, kernel=RBF, C=3, intercept=intercept)
    answer = by_kernel(problem)
    assert gap(problem, answer) <= 1e-9
    assert bounds(problem, answer)[0] == pytest.approx(clarabel_optimum(problem), rel=1e-6)
    assert not answer.beta[problem._weights == 0].any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
def test_more_rows_than_one_block(loss, intercept):
    problem = make(loss, rows=1100, weighted=True, kernel=RBF, C=100, intercept=intercept)
    assert gap(problem, by_kernel(problem)) <= 1e-9


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Linear(),
        kernels.Polynomial(3, gamma=0.3),
        kernels.Laplacian(0.3),
        2 * RBF + kernels.Linear(),
        kernels.Custom(lambda A, B: (A @ B.T) ** 2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("stored", [True, False])
def test_any_kernel(kernel, stored):
    problem = make(rows=1300, kernel=kernel)
    assert gap(problem, by_kernel(problem, stored=stored)) <= 1e-9


@pytest.mark.parametrize("loss", ["hinge", "squared", "logistic"])
@pytest.mark.parametrize(("kernel", "columns"), [(RBF, 6), (2 * RBF, 6), (kernels.RBF(0.005), 150)], ids=repr)
@pytest.mark.parametrize("cache_mb", [0.01, 2])
def test_a_cache_too_small_for_the_free_rows(loss, kernel, columns, cache_mb):
    problem = make(loss, rows=450, columns=columns, kernel=kernel, C=0.5)
    assert gap(problem, by_kernel(problem, cache_mb=cache_mb)) <= 1e-9


@pytest.mark.parametrize("error", [1e-5, 1e-3])
def test_errors_in_single_precision_products_do_not_reach_the_answer(error, monkeypatch):
    random, times, calls = np.random.default_rng(0), SingleColumns.times, []

    def spoiled(self, columns, coefficients, rows):
        calls.append(len(rows))
        return times(self, columns, coefficients, rows) + random.uniform(-error, error, len(rows))

    monkeypatch.setattr(SingleColumns, "times", spoiled)
    monkeypatch.setattr(SingleColumns, "error", lambda *_: 2 * error)
    problem = make(rows=2000, kernel=RBF, C=3)
    assert gap(problem, by_kernel(problem)) <= 1e-9
    assert len(calls) > 2


@pytest.mark.parametrize("loss", ["hinge", "squared hinge", "insensitive"])
def test_copies_of_a_row_act_as_its_weight(loss):
    few, random = make(loss, rows=60, kernel=RBF, C=0.02), np.random.default_rng(0)
    chosen, weights = random.integers(60, size=2100), random.choice([0.0, 1.0, 2.0], 2100)
    options = {"loss": few.loss, "kernel": RBF, "C": few.C}
    many = Problem(few.X[chosen], few.y[chosen], sample_weight=weights, **options)
    weighted = Problem(few.X, few.y, sample_weight=np.bincount(chosen, weights), **options)
    answer = by_kernel(many)
    assert gap(many, answer) <= 1e-9
    assert bounds(many, answer)[0] == pytest.approx(clarabel_optimum(weighted), rel=1e-6)
    assert gap(many, by_kernel(many, start=answer.beta / 2)) <= 1e-9


def test_one_copy_of_a_row_carries_a_hard_margin():
    answer = by_kernel(hard_margin(np.tile([[1], [2], [4], [5]], (600, 1)), np.tile([-1, -1, 1, 1], 600)))
    assert answer.beta[answer.beta != 0] == pytest.approx([-0.5, 0.5], abs=1e-12)


def test_four_points_on_a_line():
    # The margin runs from 2 to 4, so w = 1, and the two inner points carry it.
    answer = by_kernel(hard_margin([[1], [2], [4], [5]], [-1, -1, 1, 1]))
    assert answer.beta == pytest.approx([0, -0.5, 0.5, 0], abs=1e-12)
    assert answer.beta[0] == answer.beta[3] == 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [60, 900])
def test_hard_margin(intercept, rows):
    data = make(rows=rows)
    problem = hard_margin(data.X, data.y, kernel=kernels.RBF(0.5), intercept=intercept)
    assert gap(problem, by_kernel(problem)) <= 1e-9


@pytest.mark.parametrize("intercept", [True, False])
def test_stops_where_no_hard_margin_exists(intercept):
    data = make(rows=40, columns=2)
    assert np.isfinite(by_kernel(hard_margin(data.X, data.y, intercept=intercept)).beta).all()


def test_a_smooth_loss_on_separable_data_at_a_large_cost():
    X = make(rows=400).X
    problem = Problem(X, X[:, 0] > 0, loss=losses.Logistic(), kernel=RBF, C=1e6)
    assert gap(problem, by_kernel(problem)) <= 1e-9


def test_warm_starts_along_a_grid():
    data = make(rows=300)
    for gamma in (2.0**-15, 2.0**-5, 8.0):
        beta = None
        for C in 2.0 ** np.arange(-5, 16, 4):
            problem = soft_margin(data.X, data.y, C=C, kernel=kernels.RBF(gamma))
            answer = by_kernel(problem, stored=True, start=beta)
            assert gap(problem, answer) <= 1e-9
            beta = answer.beta


def test_hard_grid():
    import pandas as pd

    folder, checked = data_path("hard-grid"), 0
    for case in pd.read_csv(folder / "optima.csv").itertuples():
        table = np.loadtxt(folder / f"{case.data}.csv", delimiter=",", skiprows=1)
        named = {"linear": kernels.Linear(), "cubic": kernels.Polynomial(3)}
        kernel = named.get(case.kernel) or kernels.RBF(case.gamma)
        problem = soft_margin(table[:, :-1], table[:, -1], C=case.C, kernel=kernel)
        if case.C * kernel(problem.X).max() <= 1e6:
            answer = by_kernel(problem)
            assert gap(problem, answer) <= 1e-9, case
            assert bounds(problem, answer)[0] == pytest.approx(case.objective, rel=3e-9), case
            checked += 1
    assert checked > 100
