"""One feature: the rows on a line, and f above it."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.plot._plane import draw_levels, draw_regions
from svmqp.plot._scene import Scene
from svmqp.plot._style import BOUNDARY, FEW_ROWS, GIVEN, INK, MARGIN, RED, STEM, axes

_TALLEST = 6  # margins: beyond that f is cut off, or the margins would merge with the axis


def draw(ax: Any, scene: Scene) -> Any:
    has_curve = scene.scores and not scene.has_many_classes
    ax = axes(ax, (6.4, 4.4 if has_curve else 2.2))
    x = scene.X[:, 0]
    scene.frame(ax, [0.62 * np.ptp(x) or 1.0])
    ax.set_ylim(-1, 1)
    ax.axhline(0, **STEM)
    scene.draw_rows(ax, np.column_stack([x, 0 * x]))

    def scores_at(Z: Any) -> Any:
        return scene.scores(Z[:, :1])

    if has_curve:
        _draw_curve(ax, scene)
        draw_levels(ax, scores_at, [], BOUNDARY | {"linewidth": 1, "linestyle": ":"})
        return ax
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    if scene.scores:
        draw_regions(ax, scores_at)
    return ax


def _draw_curve(ax: Any, scene: Scene) -> None:
    x = scene.X[:, 0]
    level = scene.level
    (left, right) = ax.get_xlim()
    grid = np.linspace([left], [right], 1201)
    curve = scene.scores(grid)
    ax.plot(grid, curve, label="f(x)", **BOUNDARY)
    if level:
        ax.hlines(scene.margins, left, right, label=scene.level_label, **MARGIN)
    if len(x) <= FEW_ROWS:  # a stem from each row to f, and its slack from there to its own margin
        heights = scene.scores(scene.X)
        ax.vlines(x, 0, heights, **STEM)
        ax.scatter(x, heights, s=10, color=INK)
        if len(rows := scene.rows_with_slack):
            ax.vlines(x[rows], heights[rows], scene.solution.problem.y[rows] * level, RED, label="slack, ξ")
    if scene.given:
        ax.plot(grid, scene.given(grid), label="given answer", **GIVEN)
    reach = _TALLEST * level or np.inf
    low, high = np.clip([curve.min(initial=-1.5 * level), curve.max(initial=1.5 * level)], -reach, reach)
    pad = 0.1 * (high - low) or 1.0
    ax.set(ylim=(low - pad, high + pad), ylabel="$f(x)$")
