import numpy as np
import pytest

import svmqp as sq

pytest.importorskip("anywidget")
from svmqp.widgets import Playground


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
    path = Playground([[0, 0], [4, 2]], [-1, 1])._drawn["paths"]["boundary"]
    vertices = np.array(path.removeprefix("M").split(), float).reshape(-1, 2)
    assert vertices @ [2, 1] == pytest.approx(5, abs=1e-5)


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
    assert playground._drawn["shared"] == pytest.approx([2, 1])
    assert playground._drawn["roles"] == ["witness"] * 4
    for points in ([[0, 0, 1]], []):
        playground.points = points
        assert playground._drawn == {"message": "Add a point of each class."}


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
