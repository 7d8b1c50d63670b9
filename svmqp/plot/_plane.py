"""Two features in the plane: the points, the boundary, its margins and the slack."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from scipy.ndimage import gaussian_filter

from svmqp._linalg.arrays import Array
from svmqp.kernels import Linear
from svmqp.plot._scene import Scene
from svmqp.plot._style import (
    BLUE,
    BOUNDARY,
    COLOURS,
    FEW_ROWS,
    GIVEN,
    INK,
    MARGIN,
    ORANGE,
    RED,
    ROUND_OFF,
    axes,
)

_RESOLUTION = 220
_FRAME = np.array([4.0, 3.0])


def draw(ax: Any, scene: Scene) -> Any:
    """The scales are equal, so that right angles look right, unless one feature would be squeezed flat."""
    ax = axes(ax)
    scene.draw_rows(ax, scene.X)
    spans = np.ptp(scene.X, axis=0)
    if is_to_scale := (scene.has_one_unit and spans.max() <= 8 * spans.min()) or not spans.min():
        spans = _FRAME * ((spans / _FRAME).max() or 1.0)
        ax.set_aspect("equal")
    scene.frame(ax, 0.6 * spans)
    if scene.has_many_classes:
        draw_regions(ax, scene.scores)
    elif scene.scores:
        grid = draw_levels(ax, scene.scores, scene.margins, BOUNDARY)
        draw_contours(ax, grid, scene.margins, scene.level_label, MARGIN)
    if is_to_scale and len(scene.rows_with_slack) and isinstance(scene.solution.problem.kernel, Linear):
        _draw_slack(ax, scene)
    if scene.given:
        grid = on_grid(ax, scene.given)
        if not draw_contours(ax, grid, [0], "given answer", GIVEN):
            ax.plot([], label="given answer: out of view", **GIVEN)
        draw_contours(ax, grid, scene.margins, "its margins", GIVEN | {"linewidth": 1.1, "linestyle": ":"})
    return ax


def on_grid(ax: Any, function: Any, resolution: int = _RESOLUTION) -> list[Array]:
    """Both coordinates and the function's values, over the axes' limits."""
    x, y = np.meshgrid(*(np.linspace(low, high, resolution) for low, high in (ax.get_xlim(), ax.get_ylim())))
    return [x, y, function(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)]


def draw_levels(ax: Any, function: Any, margins: list[float], look: dict[str, Any]) -> list[Array]:
    """f = 0 and its two sides, which are paler within the margins. Returns the grid."""
    *_, scores = grid = on_grid(ax, function)
    if np.ptp(scores) <= ROUND_OFF * max(margins, default=min(np.abs(scores).max(), 1.0)):
        scores[:] = scores.mean()  # the contours of a constant f would trace its round-off
    shades = [(BLUE, 0.2), (BLUE, 0.07), (ORANGE, 0.07), (ORANGE, 0.2)]
    bands = sorted([-np.inf, 0, np.inf, *margins])
    ax.contourf(*grid, bands, colors=shades if margins else shades[::3], zorder=0)
    draw_contours(ax, grid, [0], "boundary, f = 0", look)
    return grid


def draw_contours(ax: Any, grid: list[Array], levels: Any, name: str, look: dict[str, Any]) -> bool:
    """Returns whether any is in view."""
    if crossed := [each for each in levels if grid[2].min() < each < grid[2].max()]:
        ax.contour(*grid, crossed, **{f"{key}s": value for key, value in look.items()})
        ax.plot([], label=name, **look)
    return bool(crossed)


def draw_regions(ax: Any, winner: Any) -> None:
    x, y, winners = on_grid(ax, winner, 2 * _RESOLUTION)
    for position in np.unique(winners):  # a vote has no smooth level, and the blur takes the grid's steps out
        region = gaussian_filter(1.0 * (winners == position), 1.5)
        ax.contourf(x, y, region, [0.5, 2], colors=COLOURS[position], alpha=0.16, zorder=0)
        if region.min() < 0.5 < region.max():
            ax.contour(x, y, region, [0.5], colors=INK)


def _draw_slack(ax: Any, scene: Scene) -> None:
    """A line from each row with slack to its own margin."""
    X = scene.X
    rows = scene.rows_with_slack
    solution = scene.solution
    w = scene.solution.w
    if 0 < (scene.level or abs(solution.w0)) < 10 * np.ptp(X, axis=0).max() * np.linalg.norm(w):
        ends = X + np.outer(solution.problem.y * solution.slack, w / (w @ w))
        width = 1.0 if len(rows) <= FEW_ROWS else 0.4  # many lines would hide the boundary
        segments: Any = np.stack([X, ends], axis=1)[rows]
        ax.add_collection(LineCollection(segments, colors=RED, linewidths=width, label="slack, ξ/‖w‖"))
