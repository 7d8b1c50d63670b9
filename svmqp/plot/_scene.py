"""What a picture shows, whether it came as a problem, a solution, or a fitted model with its data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patheffects import withStroke
from matplotlib.transforms import offset_copy

from svmqp._inputs import as_flag, as_labels, as_matrix, check_limit, check_type, column_names
from svmqp._linalg.arrays import Array, dense
from svmqp._model import Model, class_scores
from svmqp._problem import Problem
from svmqp._solving.optimum import Optimum
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.plot._style import COLOURS, MARKERS, ROUND_OFF, Marks, literal, scatter

_MOST_NUMBERED = 200


@dataclass
class Scene:
    X: Array
    names: list[str]  # of the axes
    groups: list[Marks]
    support: list[Marks] = field(default_factory=list)
    scores: Any = None  # the function f, or with several classes the position of the winner
    given: Any = None  # the f of another answer
    level: float = 0.0  # of the margins, if there are any
    level_label: str = "margins, f = ±1"
    solution: Any = None
    numbered: bool = False
    has_one_unit: bool = True  # on both axes of a plane

    @property
    def has_many_classes(self) -> bool:
        return len(self.groups) > 2

    @property
    def margins(self) -> list[float]:
        return [-self.level, self.level] if self.level > 0 else []

    @property
    def rows_with_slack(self) -> Any:
        if not self.solution or self.solution.problem.loss._row is None:
            return []
        return np.flatnonzero((self.solution.slack > 0) & (self.solution.problem._weights > 0))

    def frame(self, ax: Any, reach: Any) -> Array:
        """Label each axis, and let it `reach` so far from the middle of the rows. Returns that middle."""
        centre = (self.X.min(axis=0) + self.X.max(axis=0)) / 2
        for name, axis, middle, half in zip(self.names, "xyz", centre, reach, strict=False):
            ax.set(**{f"{axis}label": name, f"{axis}lim": (middle - half, middle + half)})
        return centre

    def draw_rows(self, ax: Any, coordinates: Array) -> None:
        scatter(ax, self.groups + self.support, coordinates)
        if not as_flag(self.numbered, "numbered"):
            return
        check_limit(
            len(coordinates), _MOST_NUMBERED, "A legible picture has", "numbered rows", "Leave numbered out."
        )
        for place in np.unique(coordinates, axis=0):  # rows in one place share a label
            ax.text(
                *place,
                ", ".join(map(str, np.flatnonzero((coordinates == place).all(axis=1)))),
                transform=offset_copy(ax.transData, ax.figure, 7, 7, "points"),
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
                zorder=7,
            )


def check_problem(problem: Problem, task: str | None = "classification") -> None:
    check_type(problem, Problem, "This picture takes a problem, such as soft_margin(X, y)")
    _check_task(problem.loss.task, task)


def problem_of(solution: Solution, task: str = "classification") -> Problem:
    check_type(solution, Solution, "This picture takes a solution, from solve(problem)")
    check_problem(solution.problem, task)
    return solution.problem


def check_width(rows: Any, kernel: Any, widths: Sequence[int]) -> None:
    if (
        getattr(kernel, "_is_precomputed", kernel == "precomputed")
        or rows.ndim != 2
        or rows.shape[1] not in widths
    ):
        raise InputError(
            f"This picture needs rows of {' or '.join(map(str, widths))} numeric features and no precomputed "
            f"kernel, and X has the shape {rows.shape}. Train on two columns, or use plot.margins, which "
            "takes any data."
        )


def _check_task(found: str, wanted: str | None) -> None:
    if wanted not in (None, found):
        other = "tube" if found == "regression" else "boundary or plot.margins"
        raise InputError(f"This picture is for {wanted}, and it was given {found}. Use plot.{other}.")


def is_model(source: Any, X: Any, y: Any) -> bool:
    """Whether it needs X and y beside it."""
    if not isinstance(source, Solution):
        return isinstance(source, Optimum) or hasattr(source, "predict")
    if X is not None or y is not None:
        raise InputError("A solution is drawn with its own rows. For others pass solution.model, X and y.")
    return False


def of_problem(problem: Problem, widths: Sequence[int] = (1, 2, 3)) -> Scene:
    check_problem(problem)
    check_width(problem.X, problem.kernel, widths)
    return Scene(dense(problem.X), axis_names(problem.feature_names, problem.X.shape[1]), classes_of(problem))


def of_solution(solution: Solution, widths: Sequence[int] = (1, 2, 3)) -> Scene:
    scene = of_problem(problem := problem_of(solution), widths)
    scene.solution = solution
    scene.support = support_of(solution)
    scene.scores = solution.decision_function
    scene.level = solution._level
    if problem._kind == "one_class":
        scene.groups = _sides(solution.slack > 0)
    elif problem._kind == "nu_margin":
        scene.level_label = "margins, f = ±ρ"
    elif problem.loss._row is None:
        scene.level_label = "f = ±1"
    return scene


def of_fitted(source: Any, X: Any, task: str | None, y: Any = None) -> tuple[Scene, Any]:
    """The rows and the predictions of an optimum, a Model, an estimator or a pipeline; and what predicts."""
    if X is None:
        raise InputError("A model does not keep its rows. Pass them as X, and their labels as y.")
    model = source
    if isinstance(source, Optimum):
        model = source.model(source.formulation._main, None if y is None else as_labels(y, np.size(y))[0])
    model.predict(X)  # the model makes its own checks: that it is fitted, and of the columns
    is_regression = _classes(model) is None and not hasattr(model, "offset_")
    _check_task("regression" if is_regression else "classification", task)
    rows = dense(as_matrix(X))
    names = axis_names(column_names(X) or getattr(model, "feature_names", None), rows.shape[1])
    support = Marks(_support_among(rows, source), "support vector")
    return Scene(rows, names, [], [support], partial(_call, model, model.predict)), model


def of_classifier(source: Any, X: Any, y: Any) -> Scene:
    if y is None and isinstance(source, Optimum):
        raise InputError("An optimum does not know its labels. Pass y=y.")
    scene, model = of_fitted(source, X, "classification", y)
    own = getattr(model, "model_", model)
    classes = _classes(model)
    predict = scene.scores
    check_width(scene.X, getattr(own, "kernel", None), (1, 2, 3))
    if not hasattr(model, "decision_function"):
        raise InputError("This picture draws a model's decision_function, and this model has none.")
    scores = partial(class_scores, model) if isinstance(model, Model) else model.decision_function
    scene.scores = partial(_call, model, scores)
    family = getattr(own, "_family", None)
    if classes is None or family == "one_class":
        values = scene.scores(scene.X)
        scene.groups = _sides(values < -ROUND_OFF * np.abs(values).max())
        return scene
    if y is None:
        raise InputError("This picture needs the labels too. Pass y=y.")
    (labels, codes) = as_labels(y, len(scene.X))
    known = classes.tolist()
    if strangers := [label for label in labels.tolist() if label not in known]:
        raise InputError(f"y holds the label {strangers[0]!r}, and the model's classes are {known}.")
    scene.groups = _groups(known, labels[codes])
    if scene.has_many_classes:
        scene.scores = lambda Z: (predict(Z)[:, None] == classes).argmax(axis=1)
    # A Model does not keep the ρ of nu_margin, and the logistic loss has no margin.
    elif not ((model is own and family == "nu_margin") or getattr(own, "_is_logistic", False)):
        scene.level = 1.0
    return scene


def _classes(model: Any) -> Any:
    return model.classes if isinstance(model, Model) else getattr(model, "classes_", None)


def _call(model: Any, method: Any, rows: Array) -> Array:
    """An estimator that was fitted on a table expects one."""
    names = getattr(model, "feature_names_in_", None)
    return method(rows if names is None else pd.DataFrame(rows, columns=names))


def _support_among(rows: Array, model: Any) -> Any:
    """An optimum's or an estimator's support vectors, if these are the rows that it was fitted on."""
    if isinstance(model, Optimum) and np.array_equal(dense(model.formulation._main._first.rows), rows):
        return model.support[model.support < len(rows)]
    found = getattr(model, "support_", None)
    if found is None or found.max(initial=0) >= len(rows):
        return []
    return found if np.array_equal(rows[found], dense(model.support_vectors_)) else []


def support_of(solution: Solution) -> list[Marks]:
    """A box about each support vector that may have slack, and a ring about the others."""
    row = solution.problem.loss._row
    boxes = partial(Marks, marker="s", size=2.7)
    if row is None:  # every row is in the support, or its role is unknown
        return []
    if row.curvature:  # β grows with the slack, so no support vector is on its margin
        return [boxes(solution.support, "SV with slack")]
    free = "support vector" if solution.problem._kind == "hard" else "free SV"
    return [Marks(solution.free, free), boxes(solution.bounded, "bounded SV")]


def classes_of(problem: Any) -> list[Marks]:
    if problem._kind == "one_class":
        return [group(1, problem.y > 0, "data")]
    return _groups(problem.classes.tolist(), problem.classes[1 * (problem.y > 0)])


def group(position: int, rows: Any, name: str) -> Marks:
    """With the shape and colour of the class at this position."""
    return Marks(rows, name, MARKERS[position], 1, COLOURS[position])


def _groups(labels: list[Any], y: Array) -> list[Marks]:
    check_limit(len(labels), len(COLOURS), "A picture tells", "classes apart", "Draw fewer.")
    groups = []
    for position, label in enumerate(labels):
        # matplotlib leaves a name that starts with an underscore out of the legend.
        name = literal(label if isinstance(label, str) and label[:1] != "_" else f"class {label}")
        if len(labels) == 2:
            sign = "y = +1" if position else "y = −1"
            name = sign if labels == [-1, 1] else f"{sign}: {name}"
        groups.append(group(position, np.array([each == label for each in y.tolist()]), name))
    return groups


def _sides(is_outside: Array) -> list[Marks]:
    return [group(1, ~is_outside, "inside"), group(0, is_outside, "outside")]


def axis_names(names: Sequence[str] | None, width: int) -> list[str]:
    return list(map(literal, names)) if names else ["$x_1$", "$x_2$", "$x_3$"] if width > 1 else ["$x$"]
