"""A user's function that states a formulation, trained on any labels."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Matrix, dense, squared_norms
from svmqp._model import Expansion, Model, Weights
from svmqp._programs.formulation import Formulation
from svmqp._programs.function import ALL_ROWS
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._programs.setup import form_of
from svmqp._solving.optimum import Optimum
from svmqp._solving.options import Options
from svmqp._solving.outcome import warn
from svmqp._solving.solve import solved
from svmqp._solving.start import candidate_from
from svmqp._training.multiclass import joined_weights, side_by_side, with_columns_of
from svmqp._training.training import Task, Training
from svmqp._watch import Watch
from svmqp.errors import InputError
from svmqp.losses import Absolute, Hinge


@dataclass(frozen=True, eq=False)
class Recipe:
    """`state(X, y, **keywords)` gives a formulation. `multi_class` is None for regression."""

    state: Callable[..., Any]
    multi_class: Any
    keywords: dict[str, Any]

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.state).bind("X", "y", **self.keywords)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"state cannot be called with X, y and the keywords {list(self.keywords)}: {error}. Write it "
                "as in def state(X, y, C=1.0), with a default for each keyword that you set."
            ) from None

    def training(self, X: Any, y: Any) -> Training:
        """The loss only says how to read y."""
        return Training.of(X, y, loss=Absolute() if self.multi_class is None else Hinge())

    def fit(self, training: Training) -> tuple[Model, list[Optimum]]:
        model, optima, caveat = self.solve(training, Options(Watch(), first="native"))
        if caveat:
            warn(caveat)
        return model, optima

    def solve(
        self,
        training: Training,
        options: Options,
        starts: Sequence[Optimum] = (),
        known: dict[Any, Any] | None = None,
    ) -> tuple[Model, list[Optimum], Warning | None]:
        """The model, and each problem's optimum. A search passes the `starts` and forms of other keywords."""
        from svmqp._programs.reuse import reused_form

        is_joint = self.multi_class == "joint"
        scheme = "ovr" if is_joint else training.scheme(self.multi_class)
        outputs = len(training.classes) if is_joint else 1
        optima, models, first_caveat = [], [], None
        for k, task in enumerate(tasks := [Task(0, None)] if is_joint else training.tasks(scheme)):
            rows = training.rows_of(task)
            y = training.codes[rows] if is_joint else training.targets(task, rows)[0]
            with training.naming(task, rows) if len(tasks) > 1 else nullcontext():
                formulation = copy_context().run(self._stated, training, rows, y, outputs)
                form = form_of(formulation) if known is None else reused_form(formulation, known)
                start = None
                with suppress(InputError):  # a keyword may change the points
                    start = candidate_from(starts[k], form) if starts else None
                optimum, caveat = solved(form, replace(options, start=start))
            optima.append(optimum)
            models.append(replace(optimum.model(form.source._main), kernel=formulation._main.kernel))
            first_caveat = first_caveat or caveat
        return (
            replace(_joined(models, optima), classes=training.classes, _scheme=scheme),
            optima,
            first_caveat,
        )

    def _stated(self, training: Training, rows: Any, y: Any, outputs: int) -> Formulation:
        X = training.template.X
        ALL_ROWS.set(X if training.in_fold is None else X[training.in_fold])
        with CVXPY_LOCK:
            formulation = self.state(X[rows], y, **self.keywords)
        if not isinstance(formulation, Formulation):
            raise InputError(
                f"state returned {type(formulation).__name__}. Return the formulation that svmqp.minimize "
                "gives, unsolved."
            )
        f = formulation._main
        if f._outputs != outputs:
            raise InputError(
                f"{f._name} has {f._outputs} outputs, and must have {outputs} to predict. Only under "
                'multi_class="joint" does it have one for each class, as in Function(outputs=y.max() + 1).'
            )
        calls = [
            leaf.rows for leaf in formulation._leaves.values() if hasattr(leaf, "rows") and leaf.function is f
        ]
        if not any(_starts_among(points, X) for points in calls):
            raise InputError(
                f"{f._name} is never called on rows of X, so it cannot predict from them. Transform the "
                "features in a pipeline, not in state, and write f(A - B) as f(A) - f(B)."
            )
        return formulation


def _starts_among(points: Matrix, X: Matrix) -> bool | np.bool:
    """Whether the first point other than 0, which no scaling moves, is a row of X by its products."""
    if points.shape[1:] != X.shape[1:]:
        return False
    first = points[[np.argmax(squared_norms(points) > 0)]]
    squares = dense(first @ first.T).item()
    products = [dense(X @ first.T).ravel(), squared_norms(X)]
    return np.isclose(products, squares, atol=0).all(axis=0).any()


def _joined(models: list[Model], optima: list[Optimum]) -> Model:
    """One model, with a column for each problem."""
    if len(models) == 1:
        return models[0]
    if any(model.kernel != models[0].kernel for model in models):
        raise InputError(
            "state gives its problems different kernels, and a model has one. Make the kernel, or its "
            "parameters, keywords of state."
        )
    terms: Any = [model._terms for model in models]
    if all(isinstance(part, Weights) for part in terms):
        terms = joined_weights(terms)
    else:
        pairs = [each.coefficients(each.formulation._main) for each in optima]
        terms = side_by_side([Expansion(points, a.reshape(-1, 1)) for points, a in pairs])
    return with_columns_of(models, _terms=terms)
