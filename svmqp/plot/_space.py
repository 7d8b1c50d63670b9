"""Three coordinates, and the plane f = 0 between the classes."""

from __future__ import annotations

from itertools import combinations, product
from typing import Any

import numpy as np
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.plot._scene import Scene
from svmqp.plot._style import BOUNDARY, GIVEN, GREEN, GREY, MARGIN, ROUND_OFF, STEM, axes

_MOST_STEMS = 12  # more rows than this have no room for stems and margins
# Sines of the angle between the line of sight and the plane. Without stems, each class must be seen on its
# own side.
_GLANCE_WITH_STEMS = 0.19
_GLANCE = 0.07
_CUBE = np.array(list(product([-1.0, 1.0], repeat=3)))


def draw(ax: Any, scene: Scene) -> Any:
    """The rows in a cube. The scales are equal unless a coordinate would be squeezed flat."""
    if scene.has_many_classes:
        raise InputError("Several classes are drawn for one or two features. Train on two columns.")
    ax = axes(ax, (5.8, 5.6), "3d")
    X = scene.X
    ax.computed_zorder = False
    spans = np.ptp(X, axis=0)
    is_flat = spans <= ROUND_OFF * spans.max()
    reach = 0.58 * np.where(is_flat | (spans.max() <= 1.5 * spans), spans.max() or 1.0, spans)
    centre = scene.frame(ax, reach)
    ax.set_proj_type("ortho")
    ax.set_box_aspect((1, 1, 1), zoom=0.95)
    ax.locator_params(nbins=4)
    ax.grid(False)
    scene.draw_rows(ax, X)

    # The planes are found in the cube's own coordinates, which run from −1 to 1.
    inside = (X - centre) / reach

    def plane_of(function: Any) -> tuple[Array, float]:
        probes = np.vstack([_CUBE, _CUBE * [0.3, 0.5, 0.7], inside])
        scores = function(centre + reach * probes)
        w = scores[:8] @ _CUBE / 8
        w0 = scores[:8].mean()
        if np.abs(probes @ w + w0 - scores).max() > 1e-6 * np.abs(scores).max():
            raise InputError(
                "With three features the boundary is drawn as a plane, and this one is curved. Use the "
                "linear kernel, train on two columns, or use plot.margins."
            )
        return w, w0

    w, w0 = plane_of(scene.scores) if scene.scores else (np.zeros(3), 0.0)
    if np.abs(w).sum() > ROUND_OFF * (scene.level or 1.0):
        _draw_planes(ax, [centre + reach * cut(w, w0)], "plane, f = 0", (GREY, 0.3), BOUNDARY)
        is_few = len(X) <= _MOST_STEMS
        ax.view_init(*_view(w / np.linalg.norm(w), _GLANCE_WITH_STEMS if is_few else _GLANCE))
        if is_few and not scene.given:
            margins = [centre + reach * cut(w, w0 - level) for level in scene.margins]
            _draw_planes(ax, margins, scene.level_label, (GREY, 0), MARGIN)
        if is_few:  # on paper, stems tell how deep each row lies
            feet = X - reach * np.outer(inside @ w + w0, w / (w @ w))
            ax.add_collection3d(Line3DCollection(np.stack([X, feet], 1), **STEM))
            ax.scatter(*feet.T, s=6, color=GREY)
    if scene.given:
        corners = centre + reach * cut(*plane_of(scene.given))
        _draw_planes(ax, [corners], "given answer", (GREEN, 0.15), GIVEN)
        if not len(corners):
            ax.plot([], [], label="given answer: out of view", **GIVEN)
    return ax


def _draw_planes(ax: Any, polygons: list[Array], label: str, face: Any, look: dict[str, Any]) -> None:
    if in_view := list(filter(len, polygons)):
        planes = Poly3DCollection(in_view, label=label, **look | {"linewidth": 1})
        planes.set_facecolor(face)
        ax.add_collection3d(planes)


def _view(normal: Array, glance: float) -> tuple[float, float]:
    """The elevation and azimuth that glance along the plane, and keep the three axes apart."""
    elevation, azimuth = np.mgrid[6:31, -180:180].reshape(2, -1)
    up, around = np.radians([elevation, azimuth])
    sines = normal @ [np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]
    along_an_axis = np.maximum(np.abs(azimuth % 90 - 45) - 22, 0)
    habit = np.abs(elevation - 18) / 10 + np.abs(azimuth + 60) / 200
    best = np.argmin(9 * np.abs(np.abs(sines) / glance - 1) + along_an_axis + habit)
    return elevation[best], azimuth[best]


def cut(w: Array, w0: float) -> Array:
    """The polygon in which the plane meets the edges of the cube, with its corners in order."""
    corners = [
        a + (b - a) * at_a / (at_a - at_b)
        for (a, at_a), (b, at_b) in combinations(zip(_CUBE, _CUBE @ w + w0, strict=True), 2)
        if sum(a != b) == 1 and (at_a > 0) != (at_b > 0)
    ]
    if not corners:
        return np.empty((0, 3))
    spokes = corners - np.mean(corners, axis=0)
    return np.array(corners)[np.arctan2(spokes @ np.cross(w, spokes[0]), spokes @ spokes[0]).argsort()]
