"""The rows and the boundary, on a line, in the plane or in space."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp._analysis.answers import as_numbers, in_features
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp.errors import InputError
from svmqp.plot import _line, _plane, _space
from svmqp.plot._scene import Scene, is_model, of_classifier, of_problem, of_solution
from svmqp.plot._style import finished


def points(problem: Problem, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """The labelled rows of a problem with one to three features. `numbered` counts them from 0."""
    return finished(drawn(of_problem(problem), ax, numbered), legend)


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
    scene = of_classifier(solution, X, y) if is_model(solution, X, y) else of_solution(solution)
    if w is not None or w0 is not None:
        scene.given = _other_answer(scene, w, w0)
    return finished(drawn(scene, ax, numbered), legend)


def drawn(scene: Scene, ax: Any, numbered: bool = False) -> Any:
    scene.numbered = numbered
    return (_line, _plane, _space)[scene.X.shape[1] - 1].draw(ax, scene)


def _other_answer(scene: Scene, w: Any, w0: Any) -> Callable[[Array], Array]:
    """Its f. Beside a solution whose kernel has features, w weighs those; otherwise the columns of X."""
    problem = scene.solution and scene.solution.problem
    if w is None or (w0 is None and (not problem or problem.intercept)):
        raise InputError("Another answer needs both w and w0. For a line through the origin, pass w0=0.")
    features: Callable[[Array], Any] = np.asarray
    if problem and problem.kernel._feature_count(scene.X.shape[1]):
        features = problem.kernel.features
    weights = as_numbers(in_features(w), "w", features(scene.X[:1]).shape[1], "features")
    intercept = as_numbers(0 if w0 is None else w0, "w0", 1, "intercept")
    return lambda Z: dense(features(Z)) @ weights + intercept
