"""What a page of sliders holds. tests/notebooks/test_site.py moves them in a browser."""

import json
import re

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import svmqp as sq
from svmqp import plot
from svmqp.errors import InputError

X, y = sq.datasets.moons(20, noise=0.3)


def contents(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def libsvm(**options):
    """Its α and objective."""
    fit, alpha = SVC(tol=1e-10, **options).fit(X, y), np.zeros(len(y))
    alpha[fit.support_] = np.abs(fit.dual_coef_[0])
    return alpha, alpha.sum() - (alpha * y) @ (fit.decision_function(X) - fit.intercept_) / 2


def written(C, penalty=lambda f: f.squared_norm / 2):
    f = sq.Function()
    return sq.minimize(C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))) + penalty(f))


def test_each_position_is_its_own_solve(tmp_path):
    def state(C, gamma):
        return sq.soft_margin(X, y, C=C, kernel=sq.kernels.RBF(gamma))

    path = plot.sliders(state, tmp_path / "page.html", C=np.array([0.5, 20]), gamma=(1, 3))
    page = contents(path)
    assert page["sliders"] == [["C", ["0.5", "20"]], ["gamma", ["1", "3"]]]
    for position, (C, gamma) in zip(page["positions"], [(0.5, 1), (0.5, 3), (20, 1), (20, 3)], strict=True):
        alpha, objective = libsvm(C=C, gamma=gamma)
        assert position["alpha"] == pytest.approx(alpha, abs=1e-4)
        assert [position["primal"], position["dual"]] == pytest.approx([objective] * 2, rel=1e-6)
    assert len({position["picture"] for position in page["positions"]}) == 4
    assert "http" not in re.sub(r'"picture": "[^"]*"', "", path.read_text("utf-8"))


@pytest.mark.parametrize(
    "state",
    [written, lambda C: (written(C), y), (written(cp.Parameter(name="C", nonneg=True)), y)],
    ids=["unlabelled", "labelled", "parameter"],
)
def test_a_formulation(state, tmp_path):
    (position,) = contents(plot.sliders(state, tmp_path / "page.html", C=[2]))["positions"]
    alpha, objective = libsvm(C=2, kernel="linear")
    assert position["alpha"] == pytest.approx(alpha, abs=1e-4)
    assert position["dual"] == pytest.approx(objective, rel=1e-6)
    assert not position["is_alpha"]  # under another penalty the coefficients are only a multiple of α


def test_other_kinds_of_model_are_drawn(tmp_path):
    f, g, grade = sq.Function(), sq.Function(outputs=3), np.arange(20) % 3
    models = {
        "lasso": written(1, lambda f: cp.norm1(f.w)),
        "regression": sq.nu_regression(X[:, :1], X[:, 1]),
        "ridge": (sq.minimize(f.squared_norm + cp.sum_squares(f(X[:, :1]) - X[:, 1])), X[:, 1]),
        "classes": (sq.minimize(g.squared_norm + cp.sum_squares(g(X) - np.eye(3)[grade])), grade),
        "one class": sq.one_class(X),
    }
    page = contents(plot.sliders(lambda model: models[model], tmp_path / "page.html", model=models))
    assert all(position["picture"] for position in page["positions"])


def test_a_position_with_no_solution_says_why(tmp_path):
    def state(budget):
        return sq.slack_budget(X, y, budget=budget)

    page = contents(plot.sliders(state, tmp_path / "page.html", budget=[-1, 0.01, 15]))
    refused, infeasible, solved = page["positions"]
    assert "budget" in refused["message"] and "budget" in infeasible["message"]
    assert "picture" not in infeasible and "message" not in solved


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"C": range(40), "gamma": range(40)}, "1,000 positions.*1,600"),
        ({}, "needs values"),
        ({"C": 1}, "needs a list"),
        ({"C": []}, "needs a list"),
        ({"C": "123"}, "needs a list"),
    ],
)
def test_bad_values_are_refused_before_any_solve(values, words, tmp_path):
    with pytest.raises(InputError, match=words):
        plot.sliders(lambda **_: pytest.fail("It began."), tmp_path / "page.html", **values)


def test_a_call_that_fails_everywhere_raises_and_keeps_the_old_page(tmp_path):
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(InputError, match="gamma"):
        plot.sliders(written(cp.Parameter(name="C", nonneg=True, value=1)), path, gamma=[1, 2])
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
