import subprocess
import sys

import numpy as np
import pytest

import svmqp as sq

pytest.importorskip("anywidget")
from svmqp.widgets import Playground


def in_data(playground, shares):
    *corner, side = playground._frame
    return corner + side * np.array(shares)


def test_the_solution_follows_the_points_and_the_options():
    playground = Playground([[0, 0], [4, 0]], ["a", "b"])
    assert playground.solution.w == pytest.approx([0.5, 0])
    playground.points = [[0, 0, -1], [0, 2, 1]]
    assert playground.solution.w == pytest.approx([0, 1])
    playground.C = 0.1
    assert playground._drawn["alpha"] == [0.1, 0.1]
    assert playground._drawn["roles"] == ["bounded", "bounded"]
    playground.hard, playground.kernel, playground.gamma = True, "rbf", 0.25
    assert playground.solution.alpha == pytest.approx([1 / (1 - np.exp(-1))] * 2)


def test_the_drawn_boundary_is_the_bisector():
    playground = Playground([[0, 0], [4, 2]], [-1, 1])
    vertices = np.array(playground._drawn["paths"]["boundary"].removeprefix("M").split(), float)
    assert in_data(playground, vertices.reshape(-1, 2)) @ [2, 1] == pytest.approx(5, abs=1e-5)


@pytest.mark.parametrize("settings", [{"C": 100}, {"kernel": "rbf", "hard": True}, {"kernel": "polynomial"}])
def test_warm_starts_end_where_fresh_solves_do(settings):
    playground, rng = Playground(*sq.datasets.moons(30, noise=0.3), **settings), np.random.default_rng(0)
    for row in range(6):
        points = np.array(playground.points)
        points[row] = [*rng.normal(size=2), rng.choice([-1, 1])]
        playground.points = points
        playground.C *= 2
        fresh = sq.solve(playground.solution.problem)
        assert playground.solution.objective == pytest.approx(fresh.objective, rel=1e-8)


def test_trouble_is_shown_and_not_raised():
    playground = Playground([[0, 0], [4, 0], [2, 3], [2, -1]], [-1, -1, -1, 1], hard=True)
    playground.points = [*playground.points[:3], [2, 1, 1]]
    assert playground.solution is None
    assert in_data(playground, playground._drawn["shared"]) == pytest.approx([2, 1])
    assert playground._drawn["roles"] == ["witness"] * 4
    for points in ([[0, 0, 1]], []):
        playground.points = points
        assert playground._drawn == {"message": "Add a point of each class."}


@pytest.mark.parametrize(
    ("rows", "scale", "settings", "advice"),
    [
        (100, 1, {"hard": True, "kernel": "rbf", "gamma": 0.01}, "Choose the soft margin, or raise gamma."),
        (30, 1, {"kernel": "polynomial", "degree": 400}, "Lower C, or lower the degree."),
        (30, 1e60, {"kernel": "polynomial", "degree": 6}, "degree, or assign standardised points."),
    ],
)
def test_a_failed_solve_draws_no_model_and_advises_the_controls(rows, scale, settings, advice):
    X, y = sq.datasets.blobs(rows, noise=2)
    playground = Playground(scale * X, y, **settings)
    assert playground.solution is None
    assert list(playground._drawn) == ["message"]
    assert playground._drawn["message"].endswith(advice)


SLOW_IMPORT = """
import sys, time

def lose_a_minute(event, arguments, clock=time.perf_counter):
    if event == "import" and arguments[0] == "cvxpy":
        time.perf_counter = lambda: clock() + 60

sys.addaudithook(lose_a_minute)
import svmqp as sq
from svmqp.widgets import Playground

assert Playground(*sq.datasets.moons(60, noise=0.2), kernel="rbf", C=10).solution is not None
"""


def test_loading_the_solver_does_not_use_up_the_first_solve():
    subprocess.run([sys.executable, "-c", SLOW_IMPORT], check=True)


def test_the_key_and_the_message_fit_the_mode():
    playground = Playground([[-1, 0], [0, 0], [1, 0]], [1, -1, 1])
    assert playground._drawn["key"] == ["boundary", "margin", "free", "bounded"]
    playground.hard = True
    assert playground._drawn["key"] == ["witness", "shared"]
    assert "of the marked ● equals a weighted mean of the marked ▲." in playground._drawn["message"]
    playground.kernel = "polynomial"
    assert playground._drawn["key"] == ["boundary", "margin", "support"]
    assert playground._drawn["facts"]["support"] == "3"
    playground.degree = 1
    assert playground._drawn["key"] == ["witness"]
    assert "in this kernel's features" in playground._drawn["message"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (0.2, 0), (1e3, 0), (1, 1e6)])
def test_the_view_fits_assigned_points(scale, shift):
    playground = Playground([[-1, -1], [1, 1]], [-1, 1], hard=True)
    playground.points = [[shift + scale * y, shift + scale * y, y] for y in (-1, 1)]
    assert (in_data(playground, [[0, 0], [1, 1]]) - shift) / scale == pytest.approx(
        np.outer([-1.3, 1.3], [1, 1])
    )
    vertices = np.array(playground._drawn["paths"]["boundary"].replace("M", " ").split(), float)
    assert vertices.reshape(-1, 2).sum(axis=1) == pytest.approx(1, abs=1e-6)


def test_the_view_stays_still_under_the_hand():
    playground = Playground([[-1, -1], [1, 1]], [-1, 1])
    frame = playground._frame
    playground.set_state({"points": [[0, 0, -1], [0.1, 0, 1]], "_asked": 7})
    playground.C = 2
    assert (playground._frame, playground._answered) == (frame, 7)


def test_refusals():
    playground = Playground()
    for call, message in [
        (lambda: Playground(np.eye(3), [0, 1, 1]), "two features"),
        (lambda: Playground(np.eye(2)), "both X and y"),
        (lambda: Playground(*sq.datasets.blobs(301)), "at most 300"),
        (lambda: setattr(playground, "kernel", "cubic"), "one of"),
        (lambda: setattr(playground, "C", 0), "greater than 0"),
        (lambda: setattr(playground, "points", [[0, 0, 2]]), "label of"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            call()
