"""Losses, a regression fit, and two heat maps: the Gram matrix and cross-validated scores."""

from __future__ import annotations

import re
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from scipy.cluster.hierarchy import leaves_list, linkage

from svmqp._gram.matrix import Gram
from svmqp._inputs import as_targets, check_limit, check_type
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp._solving.optimum import Optimum
from svmqp._training.selection import RESULTS, Selection, shown
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.losses import Custom, Hinge, Logistic, Loss, SquaredHinge
from svmqp.plot._scene import (
    Scene,
    axis_names,
    check_problem,
    classes_of,
    group,
    is_model,
    of_fitted,
    problem_of,
    support_of,
)
from svmqp.plot._style import (
    BLUE,
    BOUNDARY,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    STEM,
    axes,
    finished,
    literal,
    scatter,
)

_LINES = ((BLUE, "-"), (RED, "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, (0, (8, 2))))
_LARGEST_GRAM = 2000


def losses(*losses: Loss, ax: Any = None, legend: bool = True) -> Any:
    """Classification losses against yf, or regression losses against y − f. By default, the first kind."""
    losses = losses or (Hinge(), SquaredHinge(), Logistic())
    for loss in losses:
        check_type(
            loss,
            Loss,
            "This picture takes losses one by one, as in plot.losses(losses.Hinge(), losses.Logistic())",
        )
    if len({loss.task for loss in losses}) > 1:
        raise InputError(
            "Classification and regression losses have different horizontal axes. Plot them apart."
        )
    is_regression = losses[0].task == "regression"
    t = np.linspace(-2.5, 2.5, 501)
    y, f = (t, 0 * t) if is_regression else (np.ones_like(t), t)
    ax = axes(ax)
    if not is_regression:
        ax.plot([-2.5, 0, 0, 2.5], [1, 1, 0, 0], label="0–1 error", **STEM)
    for loss, (colour, dashes) in zip(losses, cycle(_LINES)):
        values = loss(y, f)
        if values.shape != t.shape:
            raise InputError("This custom loss returns one total. To plot it, return one value a row.")
        has_twin = sum(type(other) is type(loss) for other in losses) > 1 and not isinstance(loss, Custom)
        name = literal(repr(loss)) if has_twin else type(loss).__name__
        ax.plot(t, values, color=colour, linestyle=dashes, linewidth=2.2, label=name)
    return finished(
        ax,
        legend,
        xlim=(-2.5, 2.5),
        ylim=(-0.1, 4),
        xlabel="$y - f(x)$" if is_regression else "$y\\,f(x)$",
        ylabel="loss",
    )


def tube(solution: Any, *, ax: Any = None, legend: bool = True, X: Any = None, y: Any = None) -> Any:
    """A regression fit with its ε-tube and support vectors. With more features, y against f(x).

    It takes a solution, or with `X` and `y` an optimum, a `Model` or a fitted estimator.
    """
    if is_model(solution, X, y):
        scene, _ = of_fitted(solution, X, "regression")
        if y is None:
            raise InputError("This picture needs the targets too. Pass y=y.")
        y = as_targets(y, len(scene.X))
    else:
        problem = problem_of(solution, "regression")
        scene = Scene(
            problem.X, axis_names(problem.feature_names, 1), [], support_of(solution), solution.predict
        )
        y = problem.y
    if scene.X.shape[1:] == (1,):
        x = dense(scene.X)[:, 0]
        grid = np.linspace(x.min(), x.max(), 400)
        fit = scene.scores(grid[:, None])
        name = scene.names[0]
    else:
        x = scene.scores(scene.X)
        name = "$f(x)$"
        grid = fit = np.sort(x)
    ax = axes(ax, (6.4, 4.2))
    epsilon = getattr(solution, "epsilon", 0.0)
    is_sparse = epsilon or isinstance(solution, Optimum)  # or else every row is a support vector
    scatter(ax, [group(0, range(len(y)), "data"), *(scene.support if is_sparse else [])], np.c_[x, y])
    ax.plot(grid, fit, label="fit, f", **BOUNDARY)
    if epsilon:
        ax.fill_between(
            grid,
            fit - epsilon,
            fit + epsilon,
            label=f"tube, f ± {epsilon:.3g}",
            facecolor=(ORANGE, 0.22),
            edgecolor=GREY,
            linestyle="dashed",
        )
    return finished(ax, legend, xlabel=name, ylabel="$y$")


def gram(problem: Problem, *, ax: Any = None, legend: bool = True) -> Any:
    """The Gram matrix, sorted by class and then by likeness, or by target. The legend is the colour bar."""
    check_problem(problem, None)
    rows = len(problem.y)
    check_limit(rows, _LARGEST_GRAM, "plot.gram draws", "rows", "Pass a sample.")
    ax = axes(ax, (5.2, 4.2))
    matrix = Gram(problem.kernel, problem.X).matrix
    groups = [] if problem.classes is None else classes_of(problem)
    order = [row for each in groups for row in _alike_together(matrix, np.flatnonzero(each.rows))]
    order = order or list(np.argsort(problem.y, kind="stable"))
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="cividis")
    if len(groups) == 2:
        split = groups[0].rows.sum()
        names = [each.name for each in groups]
        middles = (split - 1) / 2, (split + rows - 1) / 2
        ax.axhline(split - 0.5, color="white")
        ax.axvline(split - 0.5, color="white")
        ax.set_xticks(middles, names)
        ax.set_yticks(middles, names, rotation=90, va="center")
    else:
        name = "rows, by likeness" if groups else "rows, by target"
        ax.set(xlabel=name, ylabel=name)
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
    check_type(selection, Selection, "This picture takes what svmqp.select returns")
    table = selection.table
    best = selection.best
    *names, last = sorted((name for name in table if name not in RESULTS), key=lambda name: name == "C")
    points = [*table.to_dict("records"), getattr(best, "parameters", None) or best._asdict()]
    down = [", ".join(_label(point[name], f"{name} = ") for name in names) for point in points]
    across = [point[last] if isinstance(point[last], Real) else _label(point[last]) for point in points]
    row_of, rows = pd.Series(down).factorize()
    column_of, columns = pd.Series(across).factorize(table[last].dtype.kind in "if", use_na_sentinel=False)
    *cells, (best_row, best_column) = zip(row_of, column_of, strict=True)
    scores = np.full((len(rows), len(columns)), np.nan)
    scores[tuple(np.transpose(cells))] = table["score"]
    ax = axes(ax, (3.4 + 0.55 * len(columns), 1.6 + 0.34 * len(rows)))
    # The worst fits would use up the colours, and the choice is among the good ones.
    image = ax.imshow(scores, cmap="cividis", aspect="auto", vmin=np.nanquantile(scores, 0.25))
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
    ax.set_xlabel("$C$" if last == "C" else literal(last))
    if legend:
        ax.figure.colorbar(image, ax=ax, label="cross-validated score", extend="min")
    return ax


def _label(value: Any, lead: str = "") -> str:
    if not isinstance(value, Kernel):
        return literal(lead + shown(value))
    return literal(re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3g}", repr(value)))
