import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from svmqp._methods.linear import coordinate, newton_system, proximal
from svmqp._problem import Problem, hard_margin, soft_margin
from svmqp.losses import SquaredHinge
from tests.engines.problems import LOSSES, bounds, by_features, clarabel_optimum, gap, make
from tests.shared_data import data_path

SHAPES = {
    "tall": {"rows": 6000, "columns": 12},
    "tall and sparse": {"rows": 4000, "columns": 80, "density": 0.05},
    "wide": {"rows": 120, "columns": 700},
    "wide and sparse": {"rows": 400, "columns": 3000, "density": 0.01},
    "square and sparse": {"rows": 900, "columns": 600, "density": 0.01},
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("weighted", "density"), [(False, None), (True, None), (True, 0.2)])
def test_agrees_with_clarabel(loss, intercept, weighted, density):
    problem = make(loss, density=density, weighted=weighted, C=3, intercept=intercept)
    answer = by_features(problem)
    assert gap(problem, answer) <= 1e-9
    assert bounds(problem, answer)[0] == pytest.approx(clarabel_optimum(problem), rel=1e-6)
    assert not answer.beta[problem._weights == 0].any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("C", [0.01, 30])
def test_every_shape(loss, intercept, shape, C):
    problem = make(loss, weighted=True, C=C, intercept=intercept, **SHAPES[shape])
    assert gap(problem, by_features(problem)) <= 1e-9


@pytest.mark.parametrize("loss", ["hinge", "squared", "logistic"])
def test_systems_too_large_to_factor(loss, monkeypatch):
    monkeypatch.setattr(newton_system, "FACTORED", 50)
    problem = make(loss, rows=700, columns=450, C=0.1)
    assert gap(problem, by_features(problem)) <= 1e-9


@pytest.mark.parametrize("constant", [0.1, 1, -30])
def test_a_constant_column_costs_coordinate_descent_few_passes(constant, monkeypatch):
    data, sweep, passes = make(rows=1500, columns=8000, density=0.003), coordinate._sweep, []
    X = normalize(data.X)
    monkeypatch.setattr(coordinate, "_sweep", lambda *given: passes.append(1) or sweep(*given))
    counts = []
    for rows in X, sp.hstack([X, np.full((1500, 1), constant)]):
        problem = Problem(rows, data.y, loss=SquaredHinge(), intercept=False)
        passes.clear()
        assert gap(problem, by_features(problem)) <= 1e-9
        counts.append(len(passes))
    assert counts[1] <= 1.5 * counts[0]


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("shape", ["tall", "tall and sparse"])
def test_steps_on_threads_reach_the_same_optimum(loss, shape, monkeypatch):
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 0)
    problem = make(loss, weighted=True, **SHAPES[shape])
    assert gap(problem, by_features(problem)) <= 1e-9


def test_four_points_on_a_line():
    answer = by_features(hard_margin([[1], [2], [4], [5]], [-1, -1, 1, 1]))
    assert (*answer.w, answer.w0) == pytest.approx((1, -3))
    assert answer.beta == pytest.approx([0, -0.5, 0.5, 0])


@pytest.mark.parametrize("shape", SHAPES)
def test_hard_margin(shape):
    X = make(**SHAPES[shape]).X
    scores = X @ np.random.default_rng(1).normal(size=X.shape[1])
    kept = np.abs(scores) > 0.05
    for intercept in (True, False):
        problem = hard_margin(X[kept], scores[kept] > 0, intercept=intercept)
        assert gap(problem, by_features(problem)) <= 1e-9


def test_stops_where_no_hard_margin_exists():
    data = make(rows=40, columns=2)
    assert np.isfinite(by_features(hard_margin(data.X, data.y)).w).all()


def test_all_but_the_free_rows_are_exactly_on_a_bound():
    problem = make(rows=6000, columns=12)
    alpha = problem.y * by_features(problem).beta
    assert 0 < np.count_nonzero((alpha != 0) & (alpha != 1)) <= 2 * 13


def test_an_offset_moves_only_the_intercept():
    data, offset = make(rows=3000), 2.0**20
    X = np.round(data.X * 64) / 64  # so that adding the offset is exact
    answer = by_features(soft_margin(X + offset, data.y))
    moved_back = replace(answer, w0=answer.w0 + offset * math.fsum(answer.w))
    assert gap(soft_margin(X, data.y), moved_back) <= 1e-9


@pytest.mark.parametrize("C", [1e-9, 1e6])
def test_extreme_costs(C):
    problem = make(rows=3000, C=C)
    assert gap(problem, by_features(problem)) <= 1e-9


def test_rows_without_features():
    problem = soft_margin(sp.csr_array((30, 4)), np.arange(30) % 3 == 0, C=2)
    assert bounds(problem, by_features(problem)) == pytest.approx((40, 40))  # ten rows, each with slack 2


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("shape", ["tall", "wide and sparse"])
def test_warm_start(loss, shape):
    start = by_features(make(loss, C=1, **SHAPES[shape])).beta
    problem = make(loss, C=2, **SHAPES[shape])
    assert gap(problem, by_features(problem, start=start)) <= 1e-9


def test_hard_grid():
    import pandas as pd

    folder = data_path("hard-grid")
    for case in pd.read_csv(folder / "optima.csv").query("kernel == 'linear'").itertuples():
        table = np.loadtxt(folder / f"{case.data}.csv", delimiter=",", skiprows=1)
        problem = soft_margin(table[:, :-1], table[:, -1], C=case.C)
        answer = by_features(problem)
        assert gap(problem, answer) <= 1e-9, case
        # Further out, the table itself is off: for raw pima at C = 1e6 it is below an exact dual bound.
        if case.C * (problem.X**2).sum(axis=1).max() <= 1e9:
            assert bounds(problem, answer)[0] == pytest.approx(case.objective, rel=3e-9), case
