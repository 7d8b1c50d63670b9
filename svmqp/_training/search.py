"""The search over kernels and C."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp._solving.options import checked_options
from svmqp._solving.outcome import warn
from svmqp._training import candidates
from svmqp._training.multiclass import train
from svmqp._training.selection import RESULTS, Best, BestPoint, Selection
from svmqp._training.training import Scheme, Training
from svmqp._training.workers import run_tasks
from svmqp.errors import InputError, SolveError, SvmqpWarning, _cure
from svmqp.kernels import Kernel, Linear
from svmqp.losses import Hinge, Loss
from svmqp.penalties import Penalty, Ridge

if TYPE_CHECKING:
    from svmqp._training.folds import Score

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
    if estimator is not None or grid is not None:
        others = kernels, C, constraints, sample_weight, class_weight
        if any(each is not None for each in others) or (loss, penalty, multi_class) != (
            _HINGE,
            _RIDGE,
            "ovo",
        ):
            raise InputError(
                "An estimator states the whole problem. Beside it and its grid, pass only cv, scoring, "
                "groups, n_jobs and progress."
            )
        return _search_grid(X, y, estimator, grid, cv, scoring, groups, n_jobs, progress)
    if multi_class not in ("ovo", "ovr"):
        raise InputError(f'multi_class must be "ovo" or "ovr", but it is {multi_class!r}.')
    statement: dict[str, Any] = {"penalty": penalty, "constraints": constraints}
    statement |= {"sample_weight": sample_weight, "class_weight": class_weight}
    return search(X, y, loss, kernels, C, cv, scoring, groups, n_jobs, progress, multi_class, **statement)


def search(
    X: Any,
    y: Any,
    loss: Loss,
    kernels: Any,
    C: Any,
    cv: Any,
    scoring: Any,
    groups: Any,
    n_jobs: int | None,
    progress: bool | None,
    multi_class: Scheme,
    features_from: Any = None,
    **statement: Any,
) -> Selection:
    """`select`, for the command too, whose features may be learnt anew in each fold."""
    import pandas as pd

    from svmqp._training.folds import scores_along_C, split

    options = checked_options(1e-9, True, None, None, progress)
    given = None if kernels is None else candidates.given_kernels(kernels)
    costs = None if C is None else candidates.given_costs(C)
    # A kernel that may be refused must not take the others with it, so Linear reads the data where it can.
    is_plain = given is None or any(not (kernel._takes_objects or kernel._is_precomputed) for kernel in given)
    training = Training.of(
        X, y, loss=loss, kernel=given[0] if given and not is_plain else Linear(), **statement
    )
    training.features_from = features_from
    folds = split(training, cv, groups)
    scorer = _scorer(scoring, training, min(1 if fold is None else len(fold[1]) for fold in folds))
    if message := candidates.scale_warning(training.template):
        warn(SvmqpWarning(message))

    grid: dict[Kernel, list[float]] = {}
    refused = []
    for kernel in given or candidates.default_kernels(training.template):
        try:
            kernel = training.fitted(kernel._given(X, training.template.X))
            grid[kernel] = costs or candidates.default_costs(training.template, kernel)
        except InputError as error:
            refused += [(kernel, value, np.nan, np.nan, np.nan, str(error)) for value in costs or [1.0]]
    tasks = [
        (training, kernel, values, fold, scorer, multi_class)
        for kernel, values in grid.items()
        for fold in folds
    ]
    with options.watch:
        results = iter(run_tasks(scores_along_C, tasks, n_jobs, options.watch))
    rows = []
    for kernel, values in grid.items():
        by_cost = zip(*(next(results) for _ in folds), strict=True)
        rows += [(kernel, value, *_summarised(scores)) for value, scores in zip(values, by_cost, strict=True)]
    best = Best(*_best(rows + refused, lambda row: candidates.edges(row[0], row[1], grid))[:3])
    options = replace(checked_options(1e-9, True, None, None, progress), first="native")
    trained = train(training.with_choice(best.kernel, best.C), multi_class, options, n_jobs)
    plain = [(*row[:-1], str(row[-1])) for row in rows + refused]
    table = pd.DataFrame(plain, columns=["kernel", "C", *RESULTS])
    return Selection(table, best, trained.model, [fit.certificate for fit in trained.fits])


def _search_grid(
    X: Any,
    y: Any,
    estimator: Any,
    grid: Any,
    cv: Any,
    scoring: Any,
    groups: Any,
    n_jobs: int | None,
    progress: bool | None,
) -> Selection:
    import pandas as pd

    from svmqp._training.folds import split
    from svmqp._training.grid import checked_grid, scores_along, winding

    if not hasattr(estimator, "_recipe"):
        raise InputError(
            f"estimator must be a FormulationClassifier or FormulationRegressor, not {estimator!r}. For "
            "the built-in problems, pass kernels and C in place of a grid."
        )
    lists, watch = checked_grid(grid), checked_options(1e-9, True, None, None, progress).watch
    places = winding([len(values) for values in lists.values()])
    points = [{name: lists[name][k] for name, k in zip(lists, place, strict=True)} for place in places]
    recipes = [estimator._recipe(**point) for point in points]
    training = recipes[0].training(X, y)
    folds: Any = split(training, cv, groups)
    if folds[0] is None:
        every = np.arange(len(training.labels))
        folds = [(np.delete(every, row), every[[row]]) for row in every]
    scorer = _scorer(scoring, training, min(len(fold[1]) for fold in folds))
    with watch:
        results = run_tasks(
            scores_along, [(training, recipes, fold, scorer) for fold in folds], n_jobs, watch
        )
    by_place = sorted(zip(places, points, zip(*results, strict=True), strict=True))
    rows = [(*point.values(), *_summarised(scores)) for _, point, scores in by_place]
    row = _best(rows, lambda row: candidates.at_ends(zip(lists, row, lists.values(), strict=False)))
    best = BestPoint(dict(zip(lists, row, strict=False)), row[len(lists)])
    model, optima = estimator._recipe(**best.parameters).fit(training)
    model = replace(model, feature_names=training.template.feature_names)
    return Selection(
        pd.DataFrame(rows, columns=[*lists, *RESULTS]), best, model, [each.certificate for each in optima]
    )


def _scorer(scoring: Any, training: Training, fewest_rows: int) -> Any:
    from sklearn.metrics import get_scorer

    if training.classes is None and scoring in (None, "r2") and fewest_rows < 2:
        y, weights = training.labels, training.sample_weights
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return partial(_explained, float(variance) or 1.0)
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
    return float(1 - np.average((y - estimator.predict(X)) ** 2, weights=sample_weight) / variance)


def _summarised(scores: tuple[Score, ...]) -> tuple[float, float, float, str]:
    values, gaps, errors, variances = zip(*scores, strict=True)
    spread = np.sqrt(np.var(values) + np.mean(variances))
    return float(np.mean(values)), float(spread), float(np.max(gaps)), next(filter(None, errors), "")


def _best(rows: list[tuple[Any, ...]], edges: Callable[[Any], list[str]]) -> tuple[Any, ...]:
    """The row with the highest score. Among equals a point inside the grid wins, and then the earliest."""
    scored = [row for row in rows if not row[-1]]
    if not scored:
        raise SolveError("Every candidate failed. The first: " + rows[0][-1])
    best = max(scored, key=lambda row: (round(row[-len(RESULTS)], 12), -len(edges(row))))
    if found := edges(best):
        warn(
            SvmqpWarning(
                f"The best point is on the grid's edge: {' and '.join(found)}. "
                + _cure("wider grid", "Extend the grid that way.")
            )
        )
    return best
