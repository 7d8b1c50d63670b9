"""The search over kernels and C."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from svmqp._inputs import check_choice
from svmqp._solving.options import checked_options
from svmqp._solving.outcome import warn
from svmqp._training import candidates
from svmqp._training.multiclass import train
from svmqp._training.selection import RESULTS, Best, BestPoint, Selection
from svmqp._training.training import Scheme, Training
from svmqp._training.workers import run_tasks
from svmqp.errors import InputError, SolveError, _cure
from svmqp.kernels import Kernel, Linear
from svmqp.losses import Hinge, Loss
from svmqp.penalties import Penalty, Ridge

_HINGE, _RIDGE = Hinge(), Ridge()


def select(
    X: Any,
    y: Any,
    *,
    loss: Loss = _HINGE,
    kernels: Any = None,
    C: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    penalty: Penalty = _RIDGE,
    constraints: dict[str, Any] | None = None,
    sample_weight: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
    multi_class: Scheme = "ovo",
    estimator: Any = None,
    grid: Mapping[str, Any] | None = None,
) -> Selection:
    """Choose a kernel and C by cross-validation, and refit the winner with a full certificate.

    By default it tries the linear kernel and RBF kernels around the data's scale. The loss decides between
    classification and regression. `cv` is a number of seeded, stratified folds or any scikit-learn splitter
    (which gets `groups`), and `scoring` any scikit-learn scorer; the default is accuracy or R².
    `penalty`, `constraints` (a dict by name, as for `subject_to`) and the weights change every problem, and
    `sample_weight` also weights the scores. `multi_class` is "ovo" or "ovr".

    With a `FormulationClassifier` or `FormulationRegressor` as `estimator`, it searches the `grid` of its
    keywords, such as {"C": [1, 4], "tau": [0, 0.5]}, and its `state` alone says what is solved.
    """
    search = Search(cv, scoring, n_jobs, progress, groups)
    if estimator is None and grid is None:
        check_choice(multi_class, "multi_class", ("ovo", "ovr"))
        return search.over_kernels(
            X,
            y,
            kernels,
            C,
            multi_class,
            sample_weight=sample_weight,
            class_weight=class_weight,
            loss=loss,
            penalty=penalty,
            constraints=constraints,
        )
    is_stated = any(each is not None for each in (kernels, C, constraints, sample_weight, class_weight))
    if is_stated or (loss, penalty, multi_class) != (_HINGE, _RIDGE, "ovo"):
        raise InputError(
            "An estimator states the whole problem. Beside it and its grid, pass only cv, scoring, groups, "
            "n_jobs and progress."
        )
    return search.over_grid(X, y, estimator, grid)


class Search(NamedTuple):
    """How candidates are compared."""

    cv: Any
    scoring: Any
    n_jobs: int | None
    progress: bool | None
    groups: Any = None

    def over_kernels(
        self,
        X: Any,
        y: Any,
        kernels: Any,
        C: Any,
        multi_class: Scheme,
        features_from: Any = None,
        **statement: Any,
    ) -> Selection:
        """The command's features may be learnt anew in each fold."""
        from svmqp._training.folds import AlongC, split

        given = None if kernels is None else candidates.given_kernels(kernels)
        costs = None if C is None else candidates.given_costs(C)
        # A kernel that may be refused must not take the others with it, so Linear reads the data if it can.
        is_special = given and all(kernel._takes_objects or kernel._is_precomputed for kernel in given)
        training = Training.of(X, y, kernel=given[0] if given and is_special else Linear(), **statement)
        training.features_from = features_from
        folds = split(training, self.cv, self.groups)
        if message := candidates.scale_warning(training.template):
            warn(message)
        grid: dict[Kernel, list[float]] = {}
        refused = []
        for kernel in given or candidates.default_kernels(training.template):
            try:
                kernel = training.fitted(kernel._given(X, training.template.X))
                grid[kernel] = costs or candidates.default_costs(training.template, kernel)
            except InputError as error:
                refused += [(kernel, value, np.nan, np.nan, np.nan, str(error)) for value in costs or [1.0]]
        rows = self._results(training, folds, [AlongC(*each, multi_class) for each in grid.items()]) + refused
        best = Best(*_best(rows, lambda row: candidates.edges(row[0], row[1], grid))[:3])
        options = checked_options(progress=self.progress, first="native")
        model, fits = train(training.with_choice(best.kernel, best.C), multi_class, options, self.n_jobs)
        return Selection(_table(rows, ["kernel", "C"]), best, model, [fit.certificate for fit in fits])

    def over_grid(self, X: Any, y: Any, estimator: Any, grid: Any) -> Selection:
        from svmqp._training.folds import split
        from svmqp._training.grid import AlongGrid, checked_grid, winding

        if not hasattr(estimator, "_recipe"):
            raise InputError(
                f"estimator must be a FormulationClassifier or FormulationRegressor, not {estimator!r}. For "
                "the built-in problems, pass kernels and C in place of a grid."
            )
        lists = checked_grid(grid)
        places = winding(list(map(len, lists.values())))
        points = [tuple(map(getitem, lists.values(), place)) for place in places]
        line = AlongGrid(
            points, [estimator._recipe(**dict(zip(lists, point, strict=True))) for point in points]
        )
        training = line.recipes[0].training(X, y)
        rows = self._results(training, split(training, self.cv, self.groups, is_built_in=False), [line])
        rows = [row for _, row in sorted(zip(places, rows, strict=True))]
        row = _best(rows, lambda row: candidates.at_ends(zip(lists, row, lists.values(), strict=False)))
        best = BestPoint(dict(zip(lists, row, strict=False)), row[len(lists)])
        model, optima = estimator._recipe(**best.parameters).fit(training)
        model = replace(model, feature_names=training.template.feature_names)
        return Selection(_table(rows, lists), best, model, [each.certificate for each in optima])

    def _results(self, training: Training, folds: list[Any], lines: list[Any]) -> list[tuple[Any, ...]]:
        """Each point of each line, followed by its `RESULTS`."""
        from svmqp._training.folds import scores_along, summarised

        scorer = _scorer(self.scoring, training, min(len(fold[1]) if fold else 1 for fold in folds))
        tasks = [(training, line, fold, scorer) for line in lines for fold in folds]
        with checked_options(progress=self.progress).watch as watch:
            results = iter(run_tasks(scores_along, tasks, self.n_jobs, watch))
        rows = []
        for line in lines:
            for point, *scores in zip(line.points, *islice(results, len(folds)), strict=True):
                score, gap, error, variance = summarised(scores)
                rows.append((*point, score, variance**0.5, gap, error))
        return rows


def _table(rows: list[tuple[Any, ...]], names: Iterable[str]) -> Any:
    import pandas as pd

    return pd.DataFrame(rows, columns=[*names, *RESULTS])


def _scorer(scoring: Any, training: Training, fewest_rows: int) -> Any:
    from sklearn.metrics import get_scorer

    if training.classes is None and scoring in (None, "r2") and fewest_rows < 2:
        y, weights = training.labels, training.sample_weights
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return partial(_explained, variance or 1.0)
    try:
        scorer = get_scorer(scoring or ("r2" if training.classes is None else "accuracy"))
    except ValueError:
        scorer = None
    if not callable(scorer):
        raise InputError(
            _cure("scoring")
            + f" must be a name from sklearn.metrics.get_scorer_names(), or a scorer, not {scoring!r}."
        )
    return scorer


def _explained(variance: float, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """R² against the variance of all the targets, since a single row has none."""
    return 1 - np.average((y - estimator.predict(X)) ** 2, weights=sample_weight) / variance


def _best(rows: list[tuple[Any, ...]], edges: Callable[[Any], list[str]]) -> tuple[Any, ...]:
    """The row with the highest score. Among equals a point inside the grid wins, and then the earliest."""
    scored = [row for row in rows if not row[-1]]
    if not scored:
        raise SolveError("Every candidate failed. The first: " + rows[0][-1])
    best = max(scored, key=lambda row: (round(row[-len(RESULTS)], 12), -len(edges(row))))
    if found := edges(best):
        cure = _cure("wider grid", "Extend the grid that way.")
        warn(f"The best point is on the grid's edge: {' and '.join(found)}. {cure}")
    return best
