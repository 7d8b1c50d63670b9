"""Three coordinates, and the plane f = 0 between the classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.plot import _style
from svmqp.plot._scene import Scene
from svmqp.plot._style import DASHED, GREEN, GREY, INK

_MOST_STEMS = 12  # more rows than this have no room for stems and margins
# Degrees between the line of sight and the plane. Without stems, each class must be seen on its own side.
_GLANCE_WITH_STEMS, _GLANCE = 11, 4

Plane = tuple[Array, float]


def draw(ax: Any, scene: Scene, numbered: bool, other: Any) -> Any:
    if scene.has_many_classes:
        raise InputError("Several classes are drawn for one or two features. Train on two columns.")
    plane, given = (f and _plane_of(f, scene.X) for f in (scene.scores, other))
    return draw_with_plane(ax, scene, scene.X, plane, numbered, given)


def _plane_of(function: Any, X: Array) -> Plane:
    centre, steps = X.mean(axis=0), np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1.0)
    probes = centre + steps * np.vstack([np.zeros(3), np.eye(3), -np.eye(3) / 3, [0.3, -0.5, 0.7]])
    scores = function(probes := np.vstack([probes, X]))
    w = (scores[1:4] - scores[0]) / steps
    if np.abs((probes - centre) @ w + scores[0] - scores).max() > 1e-6 * np.abs(scores).max():
        raise InputError(
            "With three features the boundary is drawn as a plane, and this one is curved. Use the linear "
            "kernel, train on two columns, or use plot.margins."
        )
    return w, float(scores[0] - centre @ w)


def draw_with_plane(
    ax: Any, scene: Scene, points: Array, plane: Plane | None, numbered: bool, given: Plane | None = None
) -> Any:
    """The rows at `points`, in a cube. The scales are equal unless a coordinate would be squeezed flat."""
    ax = _style.axes(ax, size=(5.8, 5.6), projection="3d")
    ax.computed_zorder = False
    spans, centre = np.ptp(points, axis=0), (points.min(axis=0) + points.max(axis=0)) / 2
    is_flat = spans <= _style.ROUND_OFF * spans.max()
    spans = np.where(is_flat | (spans.max() <= 1.5 * spans), spans.max() or 1.0, spans)
    low, high = centre - 0.58 * spans, centre + 0.58 * spans
    ax.set(xlabel=scene.names[0], ylabel=scene.names[1], zlabel=scene.names[2], proj_type="ortho")
    ax.set_box_aspect((1, 1, 1), zoom=0.95)
    ax.locator_params(nbins=4)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color((0.97, 0.97, 0.97, 1))
    ax.grid(False)
    scene.draw_rows(ax, points, numbered)
    if plane is not None and np.ptp(_box(low, high) @ plane[0]) > _style.ROUND_OFF * (scene.level or 1.0):
        w, w0 = plane
        _draw_plane(ax, cut(low, high, w, w0), "plane, f = 0", to_rgba(GREY, 0.3), INK, "solid")
        label, is_few = scene.level_label, len(points) <= _MOST_STEMS
        for level in [-scene.level, scene.level] if scene.level > 0 and is_few and (not given) else []:
            if _draw_plane(ax, cut(low, high, w, w0 - level), label, (0, 0, 0, 0), "#b0b0b0", DASHED):
                label = "_again"
        ax.view_init(*_view(w * spans, _GLANCE_WITH_STEMS if is_few else _GLANCE))
        if is_few:  # on paper, they tell how deep each row lies
            normal = w * spans**2
            feet = points - np.outer(points @ w + w0, normal / (normal @ w))
            ax.add_collection3d(Line3DCollection(np.stack([points, feet], 1), colors=GREY, linewidths=0.8))
            ax.scatter(*feet.T, s=6, color=GREY, depthshade=False, zorder=2)
    if given and not _draw_plane(
        ax, cut(low, high, *given), "given answer", to_rgba(GREEN, 0.15), GREEN, "-."
    ):
        ax.plot([], [], [], label="given answer: out of view", **_style.OTHER)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    return ax


def _draw_plane(ax: Any, corners: Array, label: str, face: Any, edge: str, dashes: Any) -> bool:
    if len(corners):
        look = {"facecolors": face, "edgecolors": edge, "linestyles": [dashes], "linewidths": 1}
        ax.add_collection3d(Poly3DCollection([corners], label=label, zorder=2, **look))
    return bool(len(corners))


def _view(normal: Array, wanted: float) -> tuple[float, float]:
    """The elevation and azimuth that glance along the plane, and keep the three axes apart."""
    elevation, azimuth = np.meshgrid(np.arange(6.0, 31), np.arange(-180.0, 180))
    up, around = np.radians(elevation), np.radians(azimuth)
    sight = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)
    glance = np.degrees(np.arcsin(np.clip(np.abs(sight @ normal) / np.linalg.norm(normal), 0, 1)))
    along_an_axis = np.maximum(np.abs(azimuth % 90 - 45) - 22, 0)
    habit = np.abs(elevation - 18) / 10 + np.abs(azimuth + 60) / 200
    best = np.argmin(9 * np.abs(glance / wanted - 1) + along_an_axis + habit)
    return float(elevation.flat[best]), float(azimuth.flat[best])


def _box(low: Array, high: Array) -> Array:
    return np.where(np.arange(8)[:, None] >> np.arange(3) & 1, high, low)


def cut(low: Array, high: Array, w: Array, w0: float) -> Array:
    """The polygon in which the plane meets the box, with its corners in order."""
    box = _box(low, high)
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
