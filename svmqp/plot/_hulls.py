"""Why a margin exists or does not: the convex hulls."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from scipy.spatial import ConvexHull, QhullError

from svmqp._linalg.arrays import Array
from svmqp._problem import Problem, hard_margin
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp.errors import InputError, NotSeparableError
from svmqp.kernels import Linear
from svmqp.plot import _plane, _scene, _style
from svmqp.plot._style import INK, RED


def hulls(problem: Problem, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """Each class's convex hull, with their closest points, or with the witness: a point in both."""
    scene = _scene.of_problem(_style.checked_problem(problem, "hulls"), "hulls", (2,))
    if problem._kind == "one_class":
        raise InputError("plot.hulls compares two classes, and this problem has one. Use plot.points.")
    if not (isinstance(problem.kernel, Linear) and problem.intercept):
        raise InputError(
            "Hulls in the plane decide separability only for the linear kernel with an intercept. Pass "
            "hard_margin(X, y)."
        )
    ax, X = _plane.draw(ax, scene, numbered, None), scene.X
    for style, rows, _ in _style.classes(problem):
        ax.fill(
            *_outline(X[rows]).T, facecolor=to_rgba(style.colour, 0.18), edgecolor=style.colour, linewidth=1.2
        )
    try:
        solution = solve(hard_margin(X, problem.y))
    except NotSeparableError as error:
        _draw_witness(ax, X, problem.y, error.witness)
    else:
        _draw_closest_points(ax, X, solution)
    if legend:
        _style.legend(ax)
    return ax


def _outline(X: Array) -> Array:
    try:
        return X[ConvexHull(X).vertices]
    except QhullError:  # a point or a segment
        return X[np.lexsort(X.T)[[0, -1]]]


def _draw_witness(ax: Any, X: Array, y: Array, witness: Any) -> None:
    shared, rows = witness.weights[y > 0] @ X[y > 0], X[witness.rows]
    for row in rows:
        ax.plot(*np.transpose([row, shared]), color=INK, linewidth=0.9, linestyle=":")
    ax.scatter(
        *rows.T, marker="D", s=120, facecolors="none", edgecolors=INK, label="rows of the witness", zorder=5
    )
    ax.scatter(
        *shared,
        marker="*",
        s=190,
        color=RED,
        edgecolors=INK,
        linewidths=0.7,
        label="a point in both hulls",
        zorder=6,
    )


def _draw_closest_points(ax: Any, X: Array, solution: Solution) -> None:
    """Scaled to sum to 1 in each class, α gives the closest points. The boundary bisects them."""
    y, alpha = solution.problem.y, solution.alpha
    ends = np.array([np.average(X[y == sign], axis=0, weights=alpha[y == sign]) for sign in (-1, 1)])
    middle, along = ends.mean(axis=0), np.array([-solution.w[1], solution.w[0]]) * solution.margin
    ax.plot(
        *ends.T,
        color=RED,
        linewidth=2,
        marker="X",
        markersize=8,
        markeredgecolor=INK,
        markeredgewidth=0.6,
        label="closest points",
        zorder=6,
    )
    ax.axline(middle, middle + along * np.ptp(X), color=INK, linewidth=1.8, label="boundary")
    _style.mark_support(ax, _style.support_of(solution), X)
