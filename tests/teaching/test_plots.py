import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet

import svmqp as sq
from svmqp import estimators, kernels, losses, plot
from svmqp._training.selection import Best, Selection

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


def contours(ax):
    lines = [child for child in ax.get_children() if isinstance(child, ContourSet) and not child.filled]
    return [pair for each in lines for pair in zip(each.levels, each.get_paths(), strict=True)]


def in_space(ax, label):
    return np.transpose(named(ax, label)._offsets3d)


@pytest.fixture
def planes(monkeypatch):
    """The corners of each plane that is drawn, by its label."""
    found, draw = {}, plot._space._draw_planes

    def record(ax, polygons, label, *look):
        found[label] = np.vstack(polygons)
        return draw(ax, polygons, label, *look)

    monkeypatch.setattr(plot._space, "_draw_planes", record)
    return found


def test_the_boundary_and_margins_are_where_they_belong():
    ax = plt.subplots()[1]
    assert plot.boundary(sq.solve(sq.soft_margin(X, y)), ax=ax) is ax
    drawn = dict(contours(ax))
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
    assert [label for label in labels if "SV" not in label] == ["inside", "outside", "boundary, f = 0"]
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
    corners = (plot._space.cut(np.ones(3), 0) + 1) / 2
    assert np.allclose(corners.sum(axis=1), 1.5)
    assert np.allclose(
        np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1), np.full(6, np.sqrt(0.5))
    )


def test_one_feature_and_its_parabola():
    # f = 2x²/3 − 16x/3 + 9, which is 0 at 4 ± √2.5.
    rows, labels = [[1], [2], [4], [5], [6]], [1, 1, -1, -1, 1]
    solution = sq.solve(sq.soft_margin(rows, labels, C=100, kernel=kernels.Polynomial(2)))
    ax = plot.boundary(solution, w=[0, 0, 1], w0=-9)
    x, f = named(ax, "f(x)").get_data()
    assert f == pytest.approx(2 * x**2 / 3 - 16 * x / 3 + 9)
    assert named(ax, "given answer").get_ydata() == pytest.approx(x**2 - 9)
    roots = sorted({round(x, 9) for _, path in contours(ax) for x in path.vertices[:, 0]})
    assert roots == pytest.approx([4 - 2.5**0.5, 4 + 2.5**0.5], abs=1e-4)
    ax = plot.lift(solution)
    assert offsets(ax, "y = −1").tolist() == [[4, 16], [5, 25]]
    assert len(contours(ax)) == 3
    for level, path in contours(ax):
        assert path.vertices @ [-16 / 3, 2 / 3] + 9 == pytest.approx(level, abs=1e-8)


def test_three_features_have_a_plane(planes):
    rows = [[0, 0, 0], [2, 2, 2], [3, 2, 4]]
    plot.boundary(sq.solve(sq.hard_margin(rows, [0, 1, 1])), w=[0, 0, 1], w0=-1)
    assert planes["plane, f = 0"].sum(axis=1) == pytest.approx(3)
    assert planes["given answer"][:, 2] == pytest.approx(1)
    with pytest.raises(sq.InputError, match="curved"):
        plot.boundary(sq.solve(sq.hard_margin(rows, [0, 1, 1], kernel=kernels.RBF())))


@pytest.mark.parametrize(("coef0", "axis", "height"), [(0, 1, 2**0.5), (1, 2, 1)])
def test_the_lift_of_xor_fills_a_cube(planes, coef0, axis, height):
    rows, kernel = [[1, 1], [-1, -1], [1, -1], [-1, 1]], kernels.Polynomial(2, coef0=coef0)
    ax = plot.lift(sq.solve(sq.hard_margin(rows, [1, 1, -1, -1], kernel=kernel)), numbered=True)
    assert np.ptp(ax.get_box_aspect()) == 0
    assert np.ptp([ax.get_xlim(), ax.get_ylim(), ax.get_zlim()], axis=1).min() > 2
    assert in_space(ax, "y = +1")[:, axis].tolist() == pytest.approx([height] * 2)
    assert planes["plane, f = 0"][:, axis] == pytest.approx(0)
    assert sorted(text.get_text() for text in ax.texts) == ([*"0123"] if coef0 else ["0, 1", "2, 3"])


def test_the_raised_rows_keep_their_scores(planes):
    kernel = kernels.Polynomial(2, gamma=0.5, coef0=2)
    solution = sq.solve(sq.soft_margin(X - 2, [0, 1, 0, 1, 0, 0], kernel=kernel, intercept=False))
    ax = plot.lift(solution)
    first, second, third = planes["plane, f = 0"][:3]
    heights = (in_space(ax, "y = −1: class 0") - first) @ np.cross(second - first, third - first)
    ratios = heights / solution.decision_function(X[[0, 2, 4, 5]] - 2)
    assert ratios == pytest.approx(ratios[0])


def test_a_given_line_beside_the_optimum():
    solution = sq.solve(sq.hard_margin(X, y))
    ax = plot.boundary(solution, w=["1/2", 0], w0=-1, numbered=True)
    level, path = contours(ax)[3]
    assert (level, path.vertices[:, 0]) == (0, pytest.approx(2))
    assert {text.get_text(): list(text.get_position()) for text in ax.texts} == {
        str(row): point for row, point in enumerate(X.tolist())
    }
    named(plot.boundary(solution, w=[1, 0], w0=-100), "given answer: out of view")


def test_a_curved_loss_puts_no_row_on_the_margin():
    solution = sq.solve(
        sq.Problem([[-3, 0], [-1, 0], [1, 0], [3, 0]], [0, 0, 1, 1], loss=losses.SquaredHinge())
    )
    ax = plot.boundary(solution)
    assert [label for label in ax.get_legend_handles_labels()[1] if "SV" in label] == ["SV with slack"]
    assert offsets(ax, "SV with slack").tolist() == [[-1, 0], [1, 0]]
    labels = plot.boundary(sq.solve(sq.Problem(X, y, loss=losses.Logistic()))).get_legend_handles_labels()[1]
    assert labels[2:] == ["boundary, f = 0", "f = ±1"]


def test_a_fitted_model_with_its_data():
    table = pd.DataFrame(X, columns=["height", "weight"])
    fitted = estimators.SVC(kernel="linear").fit(table, y)
    for model in (fitted.model_, fitted):
        ax = plot.boundary(model, X=table, y=y)
        assert (ax.get_xlabel(), len(contours(ax))) == ("height", 3)
        for level, path in contours(ax):
            assert path.vertices @ [0.8, 0.4] - 1.8 == pytest.approx(level, abs=1e-8)
    assert offsets(ax, "support vector").tolist() == [[1, 0], [3, 1]]
    assert "support vector" not in plot.boundary(fitted, X=table + 1, y=y).get_legend_handles_labels()[1]
    line = [[0], [1], [2]], [0, 2, 4]
    ax = plot.tube(estimators.SVR(kernel="linear", epsilon=0.5, C=100).fit(*line), X=line[0], y=line[1])
    x, f = named(ax, "fit, f").get_data()
    assert f == pytest.approx(0.5 + 1.5 * x)


def test_several_classes_and_one():
    rows, labels = [[0, 0], [2, 0], [4, 0]], ["b", "c", "a"]
    ax = plot.boundary(estimators.SVC(kernel="linear", C=100).fit(rows, labels), X=rows, y=labels)
    assert offsets(ax, "a").tolist() == [[4, 0]]
    borders = np.concatenate([path.vertices[:, 0] for _, path in contours(ax)])
    assert set(borders.round(1)) == {1, 3}
    regions = [each for each in ax.get_children() if isinstance(each, ContourSet) and each.filled]
    assert len(regions) == 3
    for region, label in zip(regions, "abc", strict=True):
        assert region.get_paths()[0].contains_point(offsets(ax, label)[0])
        assert (region.get_facecolor()[0, :3] == named(ax, label).get_facecolor()[0, :3]).all()
    cluster = [[0, 0], [0, 0.1], [0.1, 0], [0.1, 0.1], [5, 5]]
    ax = plot.boundary(estimators.OneClassSVM(gamma=1, nu=0.6).fit(cluster), X=cluster)
    assert offsets(ax, "outside").tolist() == [[5, 5]]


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
    ax = plot.selection(Selection(table, Best(rbf, 10.0, 0.9), None, []))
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
        (lambda: plot.boundary(solution.model), "Pass them"),
        (lambda: plot.boundary(solution.model, X=X), "labels too"),
        (lambda: plot.boundary(solution.model, X=X, y=[0, 0, 0, 1, 1, 2]), "the label 2"),
        (lambda: plot.boundary(solution, X=X, y=y), "its own rows"),
        (lambda: plot.boundary(solution, w=[1, 1]), "both w and w0"),
        (lambda: plot.tube(solution.model, X=X, y=y), "is for regression"),
        (lambda: plot.points(sq.soft_margin(*sq.datasets.blobs(201)), numbered=True), "at most 200"),
        (lambda: plot.path(problem), "regularization_path"),
        (lambda: plot.selection(problem), "svmqp.select"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            call()
