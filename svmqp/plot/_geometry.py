"""Why a margin exists or does not: the convex hulls, and the lift that pulls them apart."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.spatial import ConvexHull, QhullError

from svmqp._linalg.arrays import Array
from svmqp._problem import Problem, hard_margin
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp.errors import InputError, NotSeparableError
from svmqp.kernels import Linear, Polynomial
from svmqp.plot import _style
from svmqp.plot._plane import draw_points, planar
from svmqp.plot._style import GREY, INK, RED


def hulls(problem: Problem, *, ax: Any = None, legend: bool = True) -> Any:
    """Each class's convex hull, with their closest points, or with the witness: a point in both."""
    X = planar(_style.checked_problem(problem, "hulls"), "hulls")
    if problem._kind == "one_class":
        raise InputError("plot.hulls compares two classes, and this problem has one. Use plot.points.")
    if not (isinstance(problem.kernel, Linear) and problem.intercept):
        raise InputError(
            "Hulls in the plane decide separability only for the linear kernel with an intercept. Pass "
            "hard_margin(X, y)."
        )
    ax = _style.axes(ax)
    draw_points(ax, problem, X)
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
    _style.mark_support(ax, solution, X)


def lift(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """The rows at φ(x) = (x₁², √2x₁x₂, x₂²), and the plane f = 0, for `Polynomial(2, coef0=0)`."""
    problem = _style.checked_solution(solution, "lift")
    X = planar(problem, "lift")
    if problem.kernel != Polynomial(2, coef0=0):
        raise InputError(
            f"plot.lift draws the three features of kernels.Polynomial(2, coef0=0), and the kernel is "
            f"{problem.kernel!r}. Solve the problem with that kernel."
        )
    ax = _style.axes(ax, size=(5.6, 5.0), projection="3d")
    lifted, w = problem.kernel.features(X), solution.w
    ax.computed_zorder = False
    _style.scatter_classes(ax, problem, lifted, depthshade=False, s=24)
    pad = 0.05 * (np.ptp(lifted) or 1.0)
    low, high = lifted.min(axis=0) - pad, lifted.max(axis=0) + pad
    if len(corners := _cut(low, high, w, solution.w0)):
        plane = Poly3DCollection(
            [corners], facecolors=to_rgba(GREY, 0.3), edgecolors=INK, label="plane, f = 0"
        )
        ax.add_collection3d(plane)
        # Look almost along the plane, so that each class is seen on its own side.
        elevation = np.radians(18)
        tilt = np.clip(-w[2] * np.tan(elevation) / (np.hypot(w[0], w[1]) or 1.0), -1, 1)
        ax.view_init(elev=18, azim=np.degrees(np.arctan2(w[1], w[0]) - np.arccos(tilt)) + 10)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.set(xlabel="$x_1^2$", ylabel=r"$\sqrt{2}\,x_1 x_2$", zlabel="$x_2^2$")
    ax.set_box_aspect(high - low, zoom=1.0)
    ax.locator_params(nbins=4)
    if legend:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=3, frameon=False, fontsize="small")
    return ax


def _cut(low: Array, high: Array, w: Array, w0: float) -> Array:
    """The polygon in which the plane meets the box, with its corners in order."""
    box = np.where(np.arange(8)[:, None] >> np.arange(3) & 1, high, low)
    scores = box @ w + w0
    edges = [(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit]
    crossing = [(i, j) for i, j in edges if (scores[i] > 0) != (scores[j] > 0)]
    corners = np.array(
        [(box[i] * scores[j] - box[j] * scores[i]) / (scores[j] - scores[i]) for i, j in crossing]
    )
    if not len(corners):
        return corners
    spokes = corners - corners.mean(axis=0)
    return corners[np.argsort(np.arctan2(spokes @ np.cross(w, spokes[0]), spokes @ spokes[0]))]
