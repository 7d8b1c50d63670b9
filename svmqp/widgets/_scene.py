"""What the playground's page draws, as plain values.

Positions are shares of the frame's side, since SVG has too few digits for data on every scale.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from contourpy import contour_generator

from svmqp._display.answers import ROLES, roles
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._solving.solution import Solution
from svmqp.kernels import Linear

_RESOLUTION = 90
_BANDS = "negative", "negative-band", "positive-band", "positive"


def solved(solution: Solution, frame: list[float]) -> dict[str, Any]:
    certificate = solution.certificate
    is_hard = solution.problem._kind == "hard"
    free = len(solution.free)
    bounded = len(solution.bounded)
    facts = {
        "primal": f"{certificate.primal:.9g}",
        "dual": f"{certificate.dual:.9g}",
        "gap": f"{certificate.gap:.0e}",
        "margin": f"{solution.margin:.4g}",
        "support": str(free) if is_hard else f"{free} free, {bounded} bounded",
        "errors": str((solution.problem.y * solution._scores <= 0).sum()),
    }
    return {
        "paths": _contours(solution, frame),
        "alpha": solution.alpha.tolist(),
        "roles": roles(solution).tolist(),
        "facts": facts,
        "key": ["boundary", "margin", *(["support"] if is_hard else ["free", "bounded"])],
    }


def not_separable(problem: Problem, witness: Any, frame: list[float]) -> dict[str, Any]:
    is_linear = isinstance(problem.kernel, Linear)
    where = "" if is_linear else ", in this kernel's features"
    scene = {
        "roles": np.where(witness.weights > 0, "witness", ROLES[0]).tolist(),
        "key": ["witness"],
        "message": "Not separable: a weighted mean of the marked ● equals a weighted mean of the marked "
        f"▲{where}. Move a marked point, or choose the soft margin.",
    }
    if not is_linear:  # the hulls meet in feature space, off the page
        return scene
    positions = (problem.X - frame[:2]) / frame[2]
    positive = problem.y > 0
    shared = witness.weights[positive] @ positions[positive]
    spokes = [np.array([positions[row], shared]) for row in witness.rows]
    return scene | {
        "shared": shared.tolist(),
        "paths": {"spokes": _svg(spokes)},
        "key": ["witness", "shared"],
    }


def _contours(solution: Solution, frame: list[float]) -> dict[str, str]:
    shares = np.linspace(0, 1, _RESOLUTION)
    grid = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2)
    # Rounded, because the contours of a constant f would trace its round-off.
    scores = solution.decision_function(frame[:2] + frame[2] * grid).round(9).reshape(_RESOLUTION, -1)
    generator: Any = contour_generator(shares, shares, scores)
    paths = {"boundary": _svg(generator.lines(0)), "margin": _svg(generator.lines(-1) + generator.lines(1))}
    for name, band in zip(_BANDS, pairwise([-np.inf, -1, 0, 1, np.inf]), strict=True):
        outlines = zip(*generator.filled(*band), strict=True)
        paths[name] = _svg([ring for points, starts in outlines for ring in np.split(points, starts[1:-1])])
    return paths


def _svg(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{value:.7g}" for value in line.ravel().tolist()) for line in lines)
