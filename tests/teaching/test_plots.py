from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet

import svmqp as sq
from svmqp import kernels, losses, plot

X = np.array([[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]])
y = [0, 0, 0, 1, 1, 1]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def named(ax, label):
    (artist,) = [child for child in ax.get_children() if child.get_label() == label]
    return artist


def offsets(ax, label):
    return np.asarray(named(ax, label).get_offsets())


def test_the_boundary_and_margins_are_where_they_belong():
    ax = plt.subplots()[1]
    assert plot.boundary(sq.solve(sq.soft_margin(X, y)), ax=ax) is ax
    lines = [child for child in ax.get_children() if isinstance(child, ContourSet) and not child.filled]
    drawn = {level: path for each in lines for level, path in zip(each.levels, each.get_paths(), strict=True)}
    assert sorted(drawn) == [-1, 0, 1]
    for level, path in drawn.items():
        assert path.vertices @ [0.8, 0.4] - 1.8 == pytest.approx(level, abs=1e-9)
    assert offsets(ax, "free SV").tolist() == [[1, 0], [3, 1]]


def test_slack_runs_from_a_row_to_its_own_margin():
    ax = plot.boundary(sq.solve(sq.soft_margin([[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1], C=0.2)))
    assert np.allclose(named(ax, "slack, ξ/‖w‖").get_segments(), [[[-1, 0], [-2, 0]], [[1, 0], [2, 0]]])
    assert offsets(ax, "bounded SV").tolist() == [[-1, 0], [1, 0]]


def test_a_nu_margin_is_drawn_at_rho():
    # The inner rows have α = 1/4 and the outer ones 1/8, so w = (1, 0) and ρ = 2.
    solution = sq.solve(sq.nu_margin([[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1], nu=0.75))
    ax = plot.boundary(solution)
    lines = [child for child in ax.get_children() if isinstance(child, ContourSet) and not child.filled]
    assert sorted(level for each in lines for level in each.levels) == pytest.approx([-2, 0, 2])
    assert np.allclose(named(ax, "slack, ξ/‖w‖").get_segments(), [[[-1, 0], [-2, 0]], [[1, 0], [2, 0]]])
    assert named(plot.margins(solution), "margin: 2 with slack").get_xdata() == pytest.approx([2, 2])
    assert named(plot.complementarity(solution), "allowed by KKT").get_xdata()[1] == pytest.approx(2)


def test_one_class_has_a_boundary_and_no_margins():
    problem = sq.one_class(X, kernel=kernels.RBF(0.1))
    labels = plot.boundary(sq.solve(problem)).get_legend_handles_labels()[1]
    assert [label for label in labels if "SV" not in label] == ["data", "boundary, f = 0"]
    assert plot.gram(problem).get_xlabel() == "rows, by likeness"
    with pytest.raises(sq.InputError, match="has one"):
        plot.hulls(sq.one_class(X))


def test_a_tube_has_the_width_that_nu_chose():
    named(plot.tube(sq.solve(sq.nu_regression([[0], [0], [1], [1]], [1, 4, 1, 4]))), "tube, f ± 1.5")


def test_slack_is_not_drawn_on_axes_of_different_scales():
    solution = sq.solve(sq.soft_margin([[-2, 0], [-1, 0.1], [1, 0], [2, 0.1]], [0, 0, 1, 1], C=0.2))
    assert solution.slack.any()
    assert "slack, ξ/‖w‖" not in plot.boundary(solution).get_legend_handles_labels()[1]


def test_hulls_show_their_closest_points_or_the_witness():
    triangle, labels = [[0, 0], [4, 0], [2, 3]], [-1, -1, -1, 1]
    apart = plot.hulls(sq.hard_margin([*triangle, [1, -2]], labels))
    assert np.allclose(named(apart, "closest points").get_xydata(), [[1, 0], [1, -2]])
    meeting = plot.hulls(sq.hard_margin([*triangle, [2, 1]], labels))
    assert np.allclose(offsets(meeting, "a point in both hulls"), [[2, 1]])


def test_the_dual_pictures():
    solution = sq.solve(sq.soft_margin(X, y))
    titles = [ax.get_title() for ax in plot.primal_dual(solution)]
    assert titles == ["Primal objective 0.4", "Dual objective 0.4"]
    positives = offsets(plot.complementarity(solution), "y = +1: class 1")
    assert np.allclose(positives, [[1, 0.4], [2.6, 0], [1.4, 0]])
    bars = [bar for bar in plot.margins(solution).patches if bar.get_height()]
    assert sum(bar.get_height() for bar in bars) == 6
    assert min(bar.get_x() for bar in bars) == 1


def test_the_path_of_two_points():
    ax = plot.path(sq.regularization_path(sq.soft_margin([[0], [4]], [-1, 1])))
    C, share = named(ax, "y = +1").get_data()
    assert share == pytest.approx(np.minimum(1, 1 / (8 * C)))


def test_the_lifted_plane_is_the_boundary():
    solution = sq.solve(sq.hard_margin(*sq.datasets.circles(30), kernel=kernels.Polynomial(2, coef0=0)))
    ax = plot.lift(solution)
    ax.figure.canvas.draw()
    assert len(named(ax, "plane, f = 0").get_paths()[0].vertices) >= 3
    corners = plot._geometry._cut(np.zeros(3), np.ones(3), np.ones(3), -1.5)
    assert np.allclose(corners.sum(axis=1), 1.5)
    assert np.allclose(
        np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1), np.full(6, np.sqrt(0.5))
    )


def test_losses_the_tube_and_the_gram_matrix():
    t, values = named(plot.losses(losses.EpsilonInsensitive(0.5)), "EpsilonInsensitive").get_data()
    assert values == pytest.approx(np.maximum(0, np.abs(t) - 0.5))
    fit = sq.solve(sq.Problem([[0], [1], [2]], [0, 2, 4], loss=losses.EpsilonInsensitive(0.5), C=100))
    x, f = named(plot.tube(fit), "fit, f").get_data()
    assert f == pytest.approx(0.5 + 1.5 * x)
    image = plot.gram(sq.soft_margin([[1], [2], [3]], [1, 0, 1])).images[0].get_array()
    assert image.tolist() == [[4, 2, 6], [2, 1, 3], [6, 3, 9]]


def test_a_selection_with_a_gap_and_a_failure():
    linear, rbf = kernels.Linear(), kernels.RBF(0.5)
    table = pd.DataFrame({"kernel": [linear, rbf, rbf], "C": [1.0, 1.0, 10.0], "score": [0.7, np.nan, 0.9]})
    ax = plot.selection(SimpleNamespace(table=table, best=SimpleNamespace(kernel=rbf, C=10.0)))
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "0.700",
        (0, 1): "×",
        (1, 1): "0.900",
    }
    assert ax.patches[0].get_xy() == (0.5, 0.5)


def test_awkward_names_and_a_constant_model_still_draw():
    table = pd.DataFrame([[-1, 0], [0, 0], [1, 0]], columns=[r"$\bad$", "b"])
    solution = sq.solve(sq.soft_margin(table, [r"$\oops$", "_x", r"$\oops$"]))
    for picture in (plot.primal_dual, plot.margins):
        np.ravel(picture(solution))[0].figure.canvas.draw()


def test_refusals():
    problem = sq.soft_margin(X, y)
    solution, wide = sq.solve(problem), sq.solve(sq.soft_margin(np.eye(6), y))
    for call, message in [
        (lambda: plot.boundary(problem), "takes a solution"),
        (lambda: plot.hulls(solution), "takes a problem"),
        (lambda: plot.boundary(wide), "plot.margins"),
        (lambda: plot.tube(solution), "is for regression"),
        (lambda: plot.lift(solution), "coef0=0"),
        (lambda: plot.hulls(sq.hard_margin(X, y, kernel=kernels.RBF())), "linear kernel"),
        (lambda: plot.losses(losses.Hinge(), losses.Squared()), "apart"),
        (lambda: plot.boundary(solution, ax=plt.subplots(1, 2)[1]), "one matplotlib Axes"),
        (lambda: plot.primal_dual(solution, ax=plt.gca()), "pair of axes"),
        (lambda: plot.path(problem), "regularization_path"),
        (lambda: plot.selection(problem), "svmqp.select"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            call()
