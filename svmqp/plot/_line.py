"""One feature: the rows on a line, and f above it."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba

from svmqp._linalg.arrays import Array
from svmqp.plot import _style
from svmqp.plot._scene import Scene
from svmqp.plot._style import CLASSES, DASHED, FEW_ROWS, GREY, INK, OTHER, RED

_RESOLUTION = 1201
_TALLEST = 6  # margins: beyond that f is cut off, or the margins would merge with the axis


def draw(ax: Any, scene: Scene, numbered: bool, other: Any) -> Any:
    has_curve = scene.scores is not None and not scene.has_many_classes
    ax = _style.axes(ax, size=(6.4, 4.4 if has_curve else 2.2))
    x = scene.X[:, 0]
    grid = span(x)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    scene.draw_rows(ax, np.column_stack([x, 0 * x]), numbered)
    ax.set(xlim=(grid[0], grid[-1]), xlabel=scene.names[0])
    if scene.scores is not None:
        scores = _style.without_noise(scene.scores(grid[:, None]), scene.level)
        _shade(ax, grid, scores if scene.has_many_classes else scores > 0)
    if not has_curve:
        ax.set(ylim=(-1, 1), yticks=[])
        ax.spines["left"].set_visible(False)
        return ax
    ax.plot(grid, scores, color=INK, linewidth=1.8, label="f(x)", zorder=3)
    crossing = np.flatnonzero((scores[:-1] > 0) != (scores[1:] > 0))
    roots = grid[crossing] - scores[crossing] * (grid[1] - grid[0]) / np.diff(scores)[crossing]
    if len(roots):
        look = {"color": INK, "linewidth": 1, "linestyle": "dotted", "label": "boundary, f = 0"}
        ax.vlines(roots, 0, 1, transform=ax.get_xaxis_transform(), **look)
    if level := scene.level:
        look = {"color": GREY, "linewidth": 1.1, "linestyle": DASHED, "label": scene.level_label}
        ax.hlines([-level, level], grid[0], grid[-1], **look)
    _draw_heights(ax, scene)
    if other is not None:
        ax.plot(grid, other(grid[:, None]), label="given answer", zorder=3, **OTHER)
    reach = _TALLEST * level or np.inf
    low, high = np.clip(
        [min(scores.min(), -1.5 * level, 0), max(scores.max(), 1.5 * level, 0)], -reach, reach
    )
    pad = 0.1 * (high - low) or 1.0
    ax.set(ylim=(low - pad, high + pad), ylabel="$f(x)$")
    return ax


def span(x: Array) -> Array:
    """Points across the rows, and a little beyond."""
    pad = 0.12 * np.ptp(x) or 1.0
    return np.linspace(x.min() - pad, x.max() + pad, _RESOLUTION)


def _shade(ax: Any, grid: Array, winners: Array) -> None:
    starts = np.flatnonzero(np.append(True, winners[1:] != winners[:-1]))
    for start, end in zip(starts, [*starts[1:], -1], strict=True):
        colour = to_rgba(CLASSES[int(winners[start])].colour, 0.13)
        ax.axvspan(grid[start], grid[end], facecolor=colour, linewidth=0, zorder=0)


def _draw_heights(ax: Any, scene: Scene) -> None:
    """A stem from each row to f, and its slack from there to its own margin."""
    x, solution = scene.X[:, 0], scene.solution
    if len(x) > FEW_ROWS or scene.scores is None:
        return
    heights = scene.scores(scene.X)
    ax.vlines(x, 0, heights, color=GREY, linewidth=0.7, zorder=2)
    ax.scatter(x, heights, s=10, color=INK, zorder=3)
    if solution is not None and len(rows := _style.rows_with_slack(solution)):
        ends = solution.problem.y[rows] * scene.level
        ax.vlines(x[rows], heights[rows], ends, color=RED, linewidth=1.6, label="slack, ξ", zorder=2.5)
