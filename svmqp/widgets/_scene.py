"""What the playground's page draws, as plain values in the data's own coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np
from contourpy import contour_generator

from svmqp._display.answers import ROLES, roles
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._solving.solution import Solution
from svmqp.kernels import Linear

_RESOLUTION = 90
_BANDS = {
    "negative": (-np.inf, -1),
    "negative-band": (-1, 0),
    "positive-band": (0, 1),
    "positive": (1, np.inf),
}
_LINES = {"boundary": (0,), "margin": (-1, 1)}


def solved(solution: Solution, frame: list[float]) -> dict[str, Any]:
    certificate = solution.certificate
    facts = {
        "primal": f"{certificate.primal:.9g}",
        "dual": f"{certificate.dual:.9g}",
        "gap": f"{certificate.gap:.0e}",
        "margin": f"{solution.margin:.4g}",
        "support": f"{len(solution.free)} free, {len(solution.bounded)} bounded",
        "errors": str((solution.problem.y * solution._scores <= 0).sum()),
    }
    return {
        "paths": _contours(solution, frame),
        "alpha": solution.alpha.tolist(),
        "roles": np.take(ROLES, roles(solution)).tolist(),
        "facts": facts,
    }


def not_separable(problem: Problem, witness: Any) -> dict[str, Any]:
    rows, y = witness.rows, problem.y
    scene = {"roles": np.where(witness.weights > 0, "witness", ROLES[0]).tolist()}
    if isinstance(
        problem.kernel, Linear
    ):  # under another kernel the hulls meet in feature space, off the page
        shared = witness.weights[y > 0] @ problem.X[y > 0]
        spokes = [np.array([problem.X[row], shared]) for row in rows]
        return scene | {"shared": shared.tolist(), "paths": {"spokes": _svg(spokes)}}
    return scene


def _contours(solution: Solution, frame: list[float]) -> dict[str, str]:
    left, bottom, side = frame
    x, y = np.meshgrid(
        np.linspace(left, left + side, _RESOLUTION), np.linspace(bottom, bottom + side, _RESOLUTION)
    )
    scores = solution.decision_function(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    # Rounded, because the contours of a constant f would trace its round-off.
    generator: Any = contour_generator(x, y, scores.round(9), line_type="Separate", fill_type="OuterOffset")
    paths = {
        name: _svg([line for level in levels for line in generator.lines(level)])
        for name, levels in _LINES.items()
    }
    for name, band in _BANDS.items():
        outlines = zip(*generator.filled(*band), strict=True)
        paths[name] = _svg([ring for points, starts in outlines for ring in np.split(points, starts[1:-1])])
    return paths


def _svg(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{value:.7g}" for value in line.ravel().tolist()) for line in lines)
