"""Two features in the plane: the points, the boundary, its margins and the slack."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.kernels import Linear
from svmqp.plot import _style
from svmqp.plot._style import BLUE, DASHED, GREY, INK, ORANGE, RED

_RESOLUTION = 220
_FEW_ROWS = 40
_FRAME = np.array([4.0, 3.0])


def points(problem: Problem, *, ax: Any = None, legend: bool = True) -> Any:
    """The labelled rows of a problem with two features."""
    X = planar(_style.checked_problem(problem, "points"), "points")
    ax = _style.axes(ax)
    draw_points(ax, problem, X)
    if legend:
        _style.legend(ax)
    return ax


def boundary(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """f = 0, the margins f = ±1 or ±ρ, and the support vectors by role.

    With the linear kernel a line joins each row with slack to its own margin; its length is ξ/‖w‖.
    Those lines are left out when the axes have different scales, which would distort them.
    """
    problem = _style.checked_solution(solution, "boundary")
    X = planar(problem, "boundary")
    ax = _style.axes(ax)
    draw_points(ax, problem, X)
    if problem.loss._row is not None:  # under other losses every row is in the support
        _style.mark_support(ax, solution, X)
    _draw_levels(ax, solution)
    if isinstance(problem.kernel, Linear) and problem.loss._row is not None and ax.get_aspect() == 1:
        _draw_slack(ax, solution, X)
    if legend:
        _style.legend(ax)
    return ax


def planar(problem: Problem, picture: str) -> Array:
    if problem.kernel._is_precomputed or problem.X.shape[1:] != (2,):
        raise InputError(
            f"plot.{picture} needs rows of two numeric features, and X has the shape {problem.X.shape}. "
            "Train on two columns, or use plot.margins, which takes any data."
        )
    return dense(problem.X)


def draw_points(ax: Any, problem: Problem, X: Array) -> None:
    """The scales are equal, so that right angles look right, unless one feature would be squeezed flat."""
    _style.scatter_classes(ax, problem, X)
    spans, centre = np.ptp(X, axis=0), (X.min(axis=0) + X.max(axis=0)) / 2
    if spans.max() <= 8 * spans.min() or not spans.min():
        spans = _FRAME * ((spans / _FRAME).max() or 1.0)
        ax.set_aspect("equal")
    low, high = centre - 0.57 * spans, centre + 0.57 * spans
    ax.set(xlim=(low[0], high[0]), xlabel=_style.column_name(problem, 0))
    ax.set(ylim=(low[1], high[1]), ylabel=_style.column_name(problem, 1))


def _draw_levels(ax: Any, solution: Solution) -> None:
    grid = np.meshgrid(*(np.linspace(low, high, _RESOLUTION) for low, high in (ax.get_xlim(), ax.get_ylim())))
    scores = solution.decision_function(np.column_stack([axis.ravel() for axis in grid])).reshape(
        grid[0].shape
    )
    if np.ptp(scores) <= 1e-9 * (
        solution._level or min(np.abs(scores).max(), 1.0)
    ):  # contours of a constant would trace its round-off
        scores = np.full_like(scores, scores.mean())
    level = solution._level
    reach = np.abs(scores).max() + level + 1
    shades = [to_rgba(BLUE, 0.2), to_rgba(BLUE, 0.07), to_rgba(ORANGE, 0.07), to_rgba(ORANGE, 0.2)]
    margins = [-level, level] if level > 0 else []  # one class has only a boundary
    bands = sorted([-reach, 0, reach, *margins])
    ax.contourf(*grid, scores, levels=bands, colors=shades if margins else shades[::3], zorder=0)
    for levels, colour, width, dashes, name in (
        ([0], INK, 1.8, "solid", "boundary, f = 0"),
        (margins, GREY, 1.1, DASHED, f"margins, f = ±{_style.level_name(solution)}"),
    ):
        if crossed := [each for each in levels if scores.min() < each < scores.max()]:
            ax.contour(*grid, scores, levels=crossed, colors=colour, linewidths=width, linestyles=[dashes])
            ax.plot([], [], color=colour, linewidth=width, linestyle=dashes, label=name)


def _draw_slack(ax: Any, solution: Solution, X: Array) -> None:
    rows = np.flatnonzero((solution.slack > 0) & (solution.problem._weights > 0))
    w, level = solution.w, solution._level or abs(solution.w0)
    if len(rows) and 0 < level < 10 * np.ptp(X, axis=0).max() * np.linalg.norm(w):
        reach = (solution.problem.y * solution.slack)[rows, None] * w / (w @ w)
        segments = list(np.stack([X[rows], X[rows] + reach], axis=1))
        width = 1.0 if len(rows) <= _FEW_ROWS else 0.4  # many lines would hide the boundary
        lines = LineCollection(segments, colors=RED, linewidths=width, label="slack, ξ/‖w‖", zorder=3)
        ax.add_collection(lines, autolim=False)
