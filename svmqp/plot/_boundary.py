"""The rows and the boundary, on a line, in the plane or in space."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp._analysis.answers import as_numbers, in_features
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp.errors import InputError
from svmqp.plot import _line, _plane, _scene, _space, _style
from svmqp.plot._scene import Scene

_VIEWS = {1: _line, 2: _plane, 3: _space}


def points(problem: Problem, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """The labelled rows of a problem with one to three features. `numbered` counts them from 0."""
    scene = _scene.of_problem(_style.checked_problem(problem, "points"), "points", tuple(_VIEWS))
    return drawn(scene, ax, legend, numbered)


def boundary(
    solution: Any,
    *,
    ax: Any = None,
    legend: bool = True,
    X: Any = None,
    y: Any = None,
    numbered: bool = False,
    w: Any = None,
    w0: Any = None,
) -> Any:
    """f = 0, the margins f = ±1 or ±ρ, and the support vectors by role, for one to three features.

    It takes a solution, or with `X` and `y` an optimum, a `Model` or a fitted estimator. Several classes get
    a region each. `w` and `w0` add another answer, such as a student's.
    Three features need a linear f, and 3-D axes.
    """
    if _scene.is_model(solution, X, y, "boundary"):
        scene = _scene.of_model(solution, X, y, "boundary", tuple(_VIEWS))
    else:
        scene = _scene.of_solution(solution, "boundary", tuple(_VIEWS))
    return drawn(scene, ax, legend, numbered, _other_answer(scene, w, w0))


def drawn(scene: Scene, ax: Any, legend: bool = True, numbered: bool = False, other: Any = None) -> Any:
    ax = _VIEWS[scene.X.shape[1]].draw(ax, scene, numbered, other)
    if legend:
        _style.legend(ax)
    return ax


def _other_answer(scene: Scene, w: Any, w0: Any) -> Callable[[Array], Array] | None:
    """Its f. Beside a solution whose kernel has features, w weighs those; otherwise the columns of X."""
    if w is None and w0 is None:
        return None
    problem = scene.solution and scene.solution.problem
    if w is None or (w0 is None and not (problem and not problem.intercept)):
        raise InputError("Another answer needs both w and w0. For a line through the origin, pass w0=0.")
    features: Callable[[Array], Any] = np.asarray
    if problem and problem.kernel._feature_count(scene.X.shape[1]):
        features = problem.kernel.features
    weights = as_numbers(in_features(w), "w", features(scene.X[:1]).shape[1], "features")
    intercept = as_numbers(0 if w0 is None else w0, "w0", 1, "intercept")
    return lambda Z: dense(features(Z)) @ weights + intercept
