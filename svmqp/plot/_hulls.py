"""Why a margin exists or does not: the convex hulls."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from svmqp._linalg.arrays import Array
from svmqp._problem import Problem, hard_margin
from svmqp._solving.solve import solve
from svmqp.errors import InputError, NotSeparableError
from svmqp.kernels import Linear
from svmqp.plot._boundary import drawn
from svmqp.plot._plane import draw_contours, on_grid
from svmqp.plot._scene import of_problem, support_of
from svmqp.plot._style import BOUNDARY, INK, RED, Marks, finished, scatter


def hulls(problem: Problem, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """Each class's convex hull, with their closest points, or with the witness: a point in both."""
    scene = of_problem(problem, [2])
    if problem._kind == "one_class":
        raise InputError("plot.hulls compares two classes, and this problem has one. Use plot.points.")
    if not (isinstance(problem.kernel, Linear) and problem.intercept):
        raise InputError(
            "Hulls in the plane decide separability only for the linear kernel with an intercept. Pass "
            "hard_margin(X, y)."
        )
    ax = drawn(scene, ax, numbered)
    X = scene.X
    y = problem.y
    for group in scene.groups:
        ax.fill(*_outline(X[group.rows]).T, facecolor=(group.colour, 0.18), edgecolor=group.colour)
    try:
        solution = solve(hard_margin(X, y))
    except NotSeparableError as error:
        shared = error.witness.weights[y > 0] @ X[y > 0]
        rows = error.witness.rows
        for row in X[rows]:
            ax.plot(*np.transpose([row, shared]), color=INK, linewidth=0.9, linestyle=":")
        scatter(ax, [Marks(rows, "rows of the witness", "D", 3)], X)
        scatter(ax, [Marks([0], "a point in both hulls", "*", colour=RED)], shared[None])
    else:  # scaled to sum to 1 in each class, α gives the closest points, and the boundary bisects them
        ends = np.array([np.average(X, 0, solution.alpha * group.rows) for group in scene.groups])
        ax.plot(*ends.T, "X-", color=RED, markeredgecolor=INK, label="closest points", zorder=6)
        draw_contours(ax, on_grid(ax, solution.decision_function), [0], "boundary", BOUNDARY)
        scatter(ax, support_of(solution), X)
    return finished(ax, legend)


def _outline(X: Array) -> Array:
    try:
        return X[ConvexHull(X).vertices]
    except QhullError:  # a point or a segment
        return X[np.lexsort(X.T)[[0, -1]]]
