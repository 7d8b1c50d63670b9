"""What a picture shows, whether it came as a problem, a solution, or a fitted model with its data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from svmqp import _inputs
from svmqp._linalg.arrays import Array, dense
from svmqp._model import Model, class_scores
from svmqp._problem import Problem
from svmqp._solving.optimum import Optimum
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.plot import _style
from svmqp.plot._style import CLASSES, ClassRows, Support

_MOST_NUMBERED = 200


@dataclass(frozen=True, eq=False)
class Scene:
    X: Array
    names: list[str]  # of the axes
    groups: list[ClassRows]
    scores: Callable[[Array], Array] | None = None  # f, or with several classes the position of the winner
    level: float = 0.0  # of the margins, if there are any
    level_label: str = "margins, f = ±1"
    support: list[Support] = field(default_factory=list)
    solution: Solution | None = None
    has_many_classes: bool = False

    def draw_rows(self, ax: Any, coordinates: Array, numbered: bool) -> None:
        if _inputs.as_flag(numbered, "numbered"):
            if len(coordinates) > _MOST_NUMBERED:
                raise InputError(
                    f"At most {_MOST_NUMBERED} rows can be numbered legibly, and there are "
                    f"{len(coordinates):,}. Leave numbered out."
                )
            _style.number_rows(ax, coordinates)
        _style.scatter_groups(ax, self.groups, coordinates)
        _style.mark_support(ax, self.support, coordinates)


def of_problem(problem: Problem, picture: str, widths: tuple[int, ...]) -> Scene:
    _check_width(problem.X.shape, picture, widths, problem.kernel._is_precomputed)
    names = _style.axis_names(problem.feature_names, problem.X.shape[1])
    return Scene(dense(problem.X), names, _style.classes(problem))


def of_solution(solution: Solution, picture: str, widths: tuple[int, ...]) -> Scene:
    problem = _style.checked_solution(solution, picture)
    scene = of_problem(problem, picture, widths)
    level = "ρ" if problem._kind == "nu_margin" else "1"
    return replace(
        scene,
        groups=_sides(solution.slack > 0) if problem._kind == "one_class" else scene.groups,
        scores=solution.decision_function,
        level=solution._level,
        level_label=("margins, " if problem.loss._row is not None else "") + f"f = ±{level}",
        support=_style.support_of(solution),
        solution=solution,
    )


def of_model(model: Any, X: Any, y: Any, picture: str, widths: tuple[int, ...]) -> Scene:
    """Of a Model, an Optimum, or a fitted estimator or pipeline."""
    source = model
    if isinstance(source, Optimum):
        if y is None:
            raise InputError(f"An optimum does not know its labels. Use plot.{picture}(optimum, X=X, y=y).")
        model = source.model(source.formulation._main, _inputs.as_labels(y, np.size(y))[0])
    rows, names, framed = _data(model, X, picture, widths)
    own = getattr(model, "model_", model)
    classes = model.classes if isinstance(model, Model) else getattr(model, "classes_", None)
    if not hasattr(model, "decision_function") or (isinstance(own, Model) and own.classes is None):
        raise InputError(f"plot.{picture} is for classification, and this model is not. Use plot.tube.")
    family = own._family if isinstance(own, Model) else None
    scores_of = (
        partial(class_scores, model) if model is own and isinstance(own, Model) else model.decision_function
    )
    scene = Scene(rows, names, [], lambda Z: scores_of(framed(Z)), support=support(source, rows))
    if classes is None or family == "one_class":
        scores = model.decision_function(X)
        return replace(scene, groups=_sides(scores < -_style.ROUND_OFF * np.abs(scores).max()))
    if y is None:
        raise InputError(f"plot.{picture} needs the labels too. Pass y=y.")
    labels, codes = _inputs.as_labels(y, len(rows))
    known = np.asarray(classes).tolist()
    if strangers := [label for label in labels.tolist() if label not in known]:
        raise InputError(f"y holds the label {strangers[0]!r}, and the model's classes are {known}.")
    positions = np.array([known.index(label) for label in labels.tolist()])[codes]
    scene = replace(scene, groups=_style.groups_of(known, positions))
    if len(known) > 2:

        def winners(Z: Array) -> Array:
            return (model.predict(framed(Z))[:, None] == np.asarray(classes)).argmax(axis=1)

        return replace(scene, scores=winners, has_many_classes=True)
    # A Model does not keep the ρ of nu_margin, and the logistic loss has no margin.
    has_no_margin = (model is own and family == "nu_margin") or getattr(own, "_is_logistic", False)
    return replace(scene, level=0.0 if has_no_margin else 1.0)


def of_unlabelled(optimum: Optimum) -> Scene:
    """The rows that its function first saw, all drawn alike."""
    f = optimum.formulation._main
    if f._outputs > 1:
        raise InputError("A picture of several outputs needs the labels. Give the pair (formulation, y).")
    model = optimum.model(f)
    rows, names, _ = _data(model, f._first.rows, "sliders", (1, 2))
    group = ClassRows(_style.UNLABELLED, np.ones(len(rows), bool), "rows")
    return Scene(rows, names, [group], model.decision_function, support=support(optimum, rows))


def of_regressor(model: Any, X: Any, y: Any) -> tuple[Scene, Array]:
    """Also the targets."""
    source, model = model, model.model(model.formulation._main) if isinstance(model, Optimum) else model
    rows, names, framed = _data(model, X, "tube", None)
    if getattr(model, "classes", None) is not None or hasattr(model, "classes_") or hasattr(model, "offset_"):
        raise InputError("plot.tube is for regression, and this model is not. Use plot.boundary.")
    if y is None:
        raise InputError("plot.tube needs the targets too. Pass y=y.")
    scene = Scene(rows, names, [], lambda Z: model.predict(framed(Z)), support=support(source, rows))
    return scene, _inputs.as_targets(y, len(rows))


def support(model: Any, rows: Array) -> list[Support]:
    """An optimum's or an estimator's support vectors, if these are the rows that it was fitted on."""
    if isinstance(model, Optimum):
        is_own = np.array_equal(dense(model.formulation._main._first.rows), rows)
        return [Support(model.support[model.support < len(rows)], "support vector")] if is_own else []
    found = getattr(model, "support_", None)
    if found is None or found.max(initial=0) >= len(rows):
        return []
    return (
        [Support(found, "support vector")]
        if np.array_equal(rows[found], dense(model.support_vectors_))
        else []
    )


def is_model(source: Any, X: Any, y: Any, picture: str) -> bool:
    if isinstance(source, Solution) and (X is not None or y is not None):
        raise InputError(
            f"A solution is drawn with its own rows. For others use plot.{picture}(solution.model, X=X, y=y)."
        )
    return not isinstance(source, Solution) and (isinstance(source, Optimum) or hasattr(source, "predict"))


def _data(
    model: Any, X: Any, picture: str, widths: tuple[int, ...] | None
) -> tuple[Array, list[str], Callable[[Array], Any]]:
    """The rows, the axes' names, and how to hand the model other points."""
    if X is None:
        raise InputError(f"A model does not keep its rows. Pass them, as in plot.{picture}(model, X=X, y=y).")
    model.predict(X)  # the model makes its own checks: that it is fitted, and of the columns
    rows, names = _inputs.as_matrix(X), _inputs.column_names(X)
    kernel = getattr(getattr(model, "model_", model), "kernel", None)
    if widths:
        _check_width(rows.shape, picture, widths, getattr(kernel, "_is_precomputed", kernel == "precomputed"))

    def framed(Z: Array) -> Any:
        if not hasattr(model, "feature_names_in_"):
            return Z
        import pandas as pd

        return pd.DataFrame(Z, columns=model.feature_names_in_)

    names = names or getattr(model, "feature_names", None)
    return dense(rows), _style.axis_names(names, rows.shape[1]), framed


def _sides(is_outside: Array) -> list[ClassRows]:
    return [ClassRows(CLASSES[1], ~is_outside, "inside"), ClassRows(CLASSES[0], is_outside, "outside")]


def _check_width(shape: tuple[int, ...], picture: str, widths: tuple[int, ...], is_precomputed: bool) -> None:
    if is_precomputed or len(shape) != 2 or shape[1] not in widths:
        count = {(2,): "two", (1, 2): "one or two"}.get(widths, "one to three")
        found = "is a precomputed kernel" if is_precomputed else f"has the shape {shape}"
        raise InputError(
            f"plot.{picture} needs rows of {count} numeric features, and X {found}. Train on two columns, or "
            "use plot.margins, which takes any data."
        )
