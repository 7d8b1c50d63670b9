"""Two features in the plane: the points, the boundary, its margins and the slack."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, to_rgba
from scipy.ndimage import gaussian_filter

from svmqp._linalg.arrays import Array
from svmqp._solving.solution import Solution
from svmqp.kernels import Linear
from svmqp.plot import _style
from svmqp.plot._scene import Scene
from svmqp.plot._style import BLUE, DASHED, FEW_ROWS, GREY, INK, ORANGE, OTHER, RED

_RESOLUTION = 220
_FRAME = np.array([4.0, 3.0])


def draw(ax: Any, scene: Scene, numbered: bool, other: Any) -> Any:
    ax = _style.axes(ax)
    scene.draw_rows(ax, scene.X, numbered)
    _frame(ax, scene)
    if scene.has_many_classes:
        _draw_regions(ax, scene)
    elif scene.scores is not None:
        draw_levels(ax, scene, scene.scores)
    solution = scene.solution
    if solution is not None and isinstance(solution.problem.kernel, Linear) and ax.get_aspect() == 1:
        _draw_slack(ax, solution, scene.X)  # on unequal scales the lines would be distorted
    if other is not None:
        grid, scores = _on_grid(ax, other, _RESOLUTION)
        if not _draw_contours(ax, grid, scores, [0], "given answer", OTHER):
            ax.plot([], [], label="given answer: out of view", **OTHER)
        margins = [-scene.level, scene.level] if scene.level > 0 else []
        _draw_contours(ax, grid, scores, margins, "its margins", OTHER | {"linewidth": 1.1, "linestyle": ":"})
    return ax


def _frame(ax: Any, scene: Scene) -> None:
    """The scales are equal, so that right angles look right, unless one feature would be squeezed flat."""
    X = scene.X
    spans, centre = np.ptp(X, axis=0), (X.min(axis=0) + X.max(axis=0)) / 2
    if spans.max() <= 8 * spans.min() or not spans.min():
        spans = _FRAME * ((spans / _FRAME).max() or 1.0)
        ax.set_aspect("equal")
    reach = (0.62 if len(X) <= FEW_ROWS else 0.57) * spans
    low, high = centre - reach, centre + reach
    ax.set(xlim=(low[0], high[0]), xlabel=scene.names[0], ylim=(low[1], high[1]), ylabel=scene.names[1])


def _on_grid(ax: Any, function: Any, resolution: int) -> tuple[Any, Array]:
    grid = np.meshgrid(*(np.linspace(low, high, resolution) for low, high in (ax.get_xlim(), ax.get_ylim())))
    return grid, function(np.column_stack([axis.ravel() for axis in grid])).reshape(grid[0].shape)


def draw_levels(ax: Any, scene: Scene, function: Any) -> None:
    """The two sides of f = 0 and the margins, over the axes' limits."""
    (grid, scores), level = _on_grid(ax, function, _RESOLUTION), scene.level
    scores = _style.without_noise(scores, level)
    reach = np.abs(scores).max() + level + 1
    shades = [to_rgba(BLUE, 0.2), to_rgba(BLUE, 0.07), to_rgba(ORANGE, 0.07), to_rgba(ORANGE, 0.2)]
    margins = [-level, level] if level > 0 else []  # one class has only a boundary
    bands = sorted([-reach, 0, reach, *margins])
    ax.contourf(*grid, scores, levels=bands, colors=shades if margins else shades[::3], zorder=0)
    solid = {"color": INK, "linewidth": 1.8, "linestyle": "solid"}
    _draw_contours(ax, grid, scores, [0], "boundary, f = 0", solid)
    dashed = {"color": GREY, "linewidth": 1.1, "linestyle": DASHED}
    _draw_contours(ax, grid, scores, margins, scene.level_label, dashed)


def _draw_contours(ax: Any, grid: Any, scores: Array, levels: Any, name: str, look: dict[str, Any]) -> bool:
    """Returns whether any is in view."""
    if crossed := [each for each in levels if scores.min() < each < scores.max()]:
        ax.contour(*grid, scores, levels=crossed, **{f"{key}s": [value] for key, value in look.items()})
        ax.plot([], [], label=name, **look)
    return bool(crossed)


def _draw_regions(ax: Any, scene: Scene) -> None:
    grid, winners = _on_grid(ax, scene.scores, 2 * _RESOLUTION)
    shades = ListedColormap([to_rgba(group.style.colour, 0.16) for group in scene.groups])
    look = {"origin": "lower", "aspect": ax.get_aspect(), "interpolation": "nearest", "zorder": 0}
    ax.imshow(
        winners, shades, vmin=-0.5, vmax=shades.N - 0.5, extent=(*ax.get_xlim(), *ax.get_ylim()), **look
    )
    if len(shown := np.unique(winners)) > 1:
        for position in shown:  # a vote has no smooth level, and the blur takes the grid's steps out
            region = gaussian_filter(1.0 * (winners == position), 1.5, mode="nearest")
            if region.min() < 0.5 < region.max():
                ax.contour(*grid, region, levels=[0.5], colors=INK, linewidths=1.2)
        ax.plot([], [], color=INK, linewidth=1.2, label="boundary")


def _draw_slack(ax: Any, solution: Solution, X: Array) -> None:
    """A line from each row with slack to its own margin."""
    rows = _style.rows_with_slack(solution)
    w, level = solution.w, solution._level or abs(solution.w0)
    if len(rows) and 0 < level < 10 * np.ptp(X, axis=0).max() * np.linalg.norm(w):
        reach = (solution.problem.y * solution.slack)[rows, None] * w / (w @ w)
        segments = list(np.stack([X[rows], X[rows] + reach], axis=1))
        width = 1.0 if len(rows) <= FEW_ROWS else 0.4  # many lines would hide the boundary
        lines = LineCollection(segments, colors=RED, linewidths=width, label="slack, ξ/‖w‖", zorder=3)
        ax.add_collection(lines, autolim=False)
