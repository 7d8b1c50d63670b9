"""Losses, a regression fit, and two heat maps: the Gram matrix and cross-validated scores."""

from __future__ import annotations

from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle
from scipy.cluster.hierarchy import leaves_list, linkage

from svmqp._gram.matrix import Gram
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp._solving.optimum import Optimum
from svmqp._training.selection import RESULTS, shown
from svmqp.errors import InputError
from svmqp.kernels import RBF, Kernel, Laplacian
from svmqp.losses import Custom, Hinge, Logistic, Loss, SquaredHinge
from svmqp.plot import _scene, _style
from svmqp.plot._style import BLUE, DASHED, GREEN, GREY, INK, ORANGE, PURPLE, RED

_LINES = ((BLUE, "solid"), (RED, DASHED), (GREEN, "dashdot"), (PURPLE, (0, (1, 1))), (ORANGE, (0, (8, 2))))
_LARGEST_GRAM = 2000


def losses(*losses: Loss, ax: Any = None, legend: bool = True) -> Any:
    """Classification losses against yf, or regression losses against y − f. By default, the first kind."""
    losses = losses or (Hinge(), SquaredHinge(), Logistic())
    if not all(isinstance(loss, Loss) for loss in losses):
        raise InputError(
            "plot.losses takes losses one by one, as in plot.losses(losses.Hinge(), losses.Logistic())."
        )
    if len({loss.task for loss in losses}) > 1:
        raise InputError(
            "Classification and regression losses have different horizontal axes. Plot them apart."
        )
    is_regression = losses[0].task == "regression"
    t = np.linspace(-2.5, 2.5, 501)
    y, f = (t, np.zeros(len(t))) if is_regression else (np.ones(len(t)), t)
    ax = _style.axes(ax)
    if not is_regression:
        ax.plot([-2.5, 0, 0, 2.5], [1, 1, 0, 0], color=GREY, linewidth=1, label="0–1 error")
    for loss, (colour, dashes) in zip(losses, cycle(_LINES)):
        values = loss(y, f)
        if values.shape != t.shape:
            raise InputError("This custom loss returns one total. To plot it, return one value a row.")
        has_twin = sum(type(other) is type(loss) for other in losses) > 1 and not isinstance(loss, Custom)
        name = _style.literal(repr(loss)) if has_twin else type(loss).__name__
        ax.plot(t, values, color=colour, linestyle=dashes, linewidth=2.2, label=name)
    ax.set(
        xlim=(-2.5, 2.5),
        ylim=(-0.1, 4),
        xlabel="$y - f(x)$" if is_regression else "$y\\,f(x)$",
        ylabel="loss",
    )
    if legend:
        _style.legend(ax)
    return ax


def tube(solution: Any, *, ax: Any = None, legend: bool = True, X: Any = None, y: Any = None) -> Any:
    """A regression fit with its ε-tube and support vectors. With more features, y against f(x).

    It takes a solution, or with `X` and `y` an optimum, a `Model` or a fitted estimator.
    """
    if _scene.is_model(solution, X, y, "tube"):
        scene, y = _scene.of_regressor(solution, X, y)
        rows, names, support, predict = scene.X, scene.names, scene.support, scene.scores
        assert predict is not None
        scores, is_line = predict(rows), rows.shape[1] == 1
    else:
        problem = _style.checked_solution(solution, "tube", task="regression")
        rows, y, names = problem.X, problem.y, _style.axis_names(problem.feature_names, 1)
        support, predict, scores = _style.support_of(solution), solution.predict, solution._scores
        is_line = rows.shape[1:] == (1,) and not problem.kernel._is_precomputed
    ax = _style.axes(ax, size=(6.4, 4.2))
    if is_line:
        x = dense(rows)[:, 0]
        grid = np.linspace(x.min(), x.max(), 400)
        fit, name = predict(grid[:, None]), names[0]
    else:
        x, name = scores, "$f(x)$"
        grid = fit = np.array([x.min(), x.max()])
    ax.scatter(x, y, s=22, color=BLUE, label="data", zorder=4)
    ax.plot(grid, fit, color=INK, linewidth=1.8, label="fit, f")
    if epsilon := getattr(solution, "epsilon", 0.0):
        look = {"facecolor": to_rgba(ORANGE, 0.22), "edgecolor": GREY, "linestyle": "dashed"}
        ax.fill_between(grid, fit - epsilon, fit + epsilon, label=f"tube, f ± {epsilon:.3g}", **look)
    if epsilon or isinstance(solution, Optimum):
        _style.mark_support(ax, support, np.column_stack([x, y]))
    ax.set(xlabel=name, ylabel="$y$")
    if legend:
        _style.legend(ax)
    return ax


def gram(problem: Problem, *, ax: Any = None, legend: bool = True) -> Any:
    """The Gram matrix, sorted by class and then by likeness, or by target. The legend is the colour bar."""
    rows = len(_style.checked_problem(problem, "gram", task=None).y)
    if rows > _LARGEST_GRAM:
        raise InputError(
            f"plot.gram draws at most {_LARGEST_GRAM:,} rows, and there are {rows:,}. Pass a sample."
        )
    ax = _style.axes(ax, size=(5.2, 4.2))
    matrix = Gram(problem.kernel, problem.X).matrix
    order = np.argsort(problem.y, kind="stable")
    if problem.classes is not None:
        order = np.concatenate(
            [_alike_together(matrix, np.flatnonzero(problem.y == sign)) for sign in (-1, 1)]
        )
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="cividis")
    if problem.classes is None:
        ax.set(xlabel="rows, by target", ylabel="rows, by target")
    elif problem._kind == "one_class":
        ax.set(xlabel="rows, by likeness", ylabel="rows, by likeness")
    else:
        split = int((problem.y < 0).sum())
        middles, names = (
            [(split - 1) / 2, (split + rows - 1) / 2],
            [name for *_, name in _style.classes(problem)],
        )
        ax.axhline(split - 0.5, color="white", linewidth=1)
        ax.axvline(split - 0.5, color="white", linewidth=1)
        ax.set_xticks(middles, names)
        ax.set_yticks(middles, names, rotation=90, va="center")
        ax.tick_params(length=0)
    if legend:
        ax.figure.colorbar(image, ax=ax, label="$K(x_i, x_j)$", shrink=0.85)
    return ax


def _alike_together(matrix: Array, rows: Array) -> Array:
    """The rows in the order of a clustering in feature space, which brings out the matrix's blocks."""
    if len(rows) < 3:
        return rows
    first, second = (rows[side] for side in np.triu_indices(len(rows), 1))
    squares = matrix[first, first] + matrix[second, second] - 2 * matrix[first, second]
    tree = linkage(np.sqrt(np.maximum(squares, 0)), "average", optimal_ordering=len(rows) <= 300)
    return rows[leaves_list(tree)]


def selection(selection: Any, *, ax: Any = None, legend: bool = True) -> Any:
    """The cross-validated scores, with C or else a grid's last keyword across, and the others down.

    The best is framed, and × marks a fit that failed.
    """
    if not (hasattr(selection, "table") and hasattr(selection, "best")):
        raise InputError(
            f"plot.selection takes what svmqp.select returns, but got {type(selection).__name__}."
        )
    table, best = selection.table, selection.best
    *names, last = sorted((name for name in table if name not in RESULTS), key=lambda name: name == "C")
    points = [
        *table.to_dict("records"),
        getattr(best, "parameters", None) or {"kernel": best.kernel, "C": best.C},
    ]
    down = [", ".join(_label(point[name], f"{name} = ") for name in names) for point in points]
    across = [point[last] if isinstance(point[last], Real) else _label(point[last]) for point in points]
    rows, columns = list(dict.fromkeys(down)), list(dict.fromkeys(across))
    if table[last].dtype.kind in "if":
        columns.sort()
    *cells, (best_row, best_column) = zip(map(rows.index, down), map(columns.index, across), strict=True)
    scores = np.full((len(rows), len(columns)), np.nan)
    scores[tuple(np.transpose(cells))] = table["score"]
    ax = _style.axes(ax, size=(3.4 + 0.55 * len(columns), 1.6 + 0.34 * len(rows)))
    # The worst fits would use up the colours, and the choice is among the good ones.
    low, high = np.nanquantile(scores, [0.25, 1.0])
    image = ax.imshow(scores, cmap="cividis", aspect="auto", vmin=low, vmax=high)
    for row, column in cells:
        score = scores[row, column]
        colour = "white" if image.norm(score) < 0.55 else INK
        text = "×" if np.isnan(score) else f"{score:.3f}" if abs(score) < 10 else f"{score:.4g}"
        ax.text(column, row, text, ha="center", va="center", fontsize="x-small", color=colour)
    corner = best_column - 0.5, best_row - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=INK, linewidth=2.5, clip_on=False, zorder=3))
    ticks = [
        each if isinstance(each, str) else f"{each:.3g}" if each < 1000 else f"{each:.0f}" for each in columns
    ]
    ax.set_xticks(range(len(columns)), ticks, fontsize="small")
    ax.set_yticks(range(len(rows)), rows, fontsize="small")
    ax.set_xlabel("$C$" if last == "C" else _style.literal(last))
    if legend:
        ax.figure.colorbar(image, ax=ax, label="cross-validated score", extend="min")
    return ax


def _label(value: Any, lead: str = "") -> str:
    return _kernel_name(value) if isinstance(value, Kernel) else _style.literal(lead + shown(value))


def _kernel_name(kernel: Any) -> str:
    if isinstance(kernel, RBF | Laplacian) and kernel.gamma is not None:
        if getattr(kernel, "_is_by_width", False):
            return f"RBF, width {1 / kernel.gamma:.3g}"
        return f"{type(kernel).__name__}, gamma {kernel.gamma:.3g}"
    return _style.literal(repr(kernel).removesuffix("()"))
