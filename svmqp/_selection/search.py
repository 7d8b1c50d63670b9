"""The search over kernels and C."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmqp._analysis.multiclass import train
from svmqp._analysis.training import Scheme, Training
from svmqp._analysis.workers import run_tasks
from svmqp._display.table import Table
from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._selection import candidates
from svmqp._solving.options import checked_options
from svmqp._solving.outcome import warn
from svmqp.errors import InputError, SolveError, SvmqpWarning, _cure
from svmqp.kernels import Kernel, Linear
from svmqp.losses import Hinge, Loss

if TYPE_CHECKING:
    from svmqp._selection.folds import Score

_HINGE = Hinge()


class Best(NamedTuple):
    kernel: Kernel
    C: float
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """`table` is a DataFrame with a row for each kernel and C: the mean `score` over the folds, its `std`,
    the worst `gap`, and the `error` of a fit that failed. `model` is `best` refitted on all rows, and
    `certificates` holds one certificate for each of its problems."""

    table: Any
    best: Best
    model: Model
    certificates: list[Certificate]

    def _summary(self) -> Table:
        """Each kernel at its best C."""
        rows = []
        for kernel, part in self.table.groupby(self.table["kernel"].map(repr), sort=False):
            top = part.sort_values("score", ascending=False, kind="stable").iloc[0]
            if kernel == repr(self.best.kernel):
                top = part[part["C"] == self.best.C].iloc[0]
            numbers = f"{top['C']:g}", f"{top['score']:.4f}", f"{top['std']:.4f}"
            rows.append((kernel, top["error"]) if top["error"] else (kernel, *numbers))
        failed = int((self.table["error"] != "").sum())
        notes = [f"Best: {self.best.kernel!r} at C = {self.best.C:g}, with a score of {self.best.score:.4f}."]
        notes += [f"{failed} of {len(self.table)} candidates failed; the table says why."] * (failed > 0)
        return Table(("kernel", "best C", "score", "std"), rows, notes, text_columns=1)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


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
) -> Selection:
    """Choose a kernel and C by cross-validation, and refit the winner with a full certificate.

    By default it tries the linear kernel and RBF kernels around the data's scale. The loss decides between
    classification and regression. `cv` is a number of seeded, stratified folds or any scikit-learn splitter
    (which gets `groups`), and `scoring` any scikit-learn scorer; the default is accuracy or R².
    """
    return search(X, y, loss, kernels, C, cv, scoring, groups, n_jobs, progress, "ovo")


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
) -> Selection:
    """`select`, with the scheme for many classes that both the folds and the winner use."""
    import pandas as pd

    from svmqp._selection.folds import scores_along_C, split

    options = checked_options(1e-9, True, None, None, progress)
    given = None if kernels is None else candidates.given_kernels(kernels)
    costs = None if C is None else candidates.given_costs(C)
    # A kernel that may be refused must not take the others with it, so Linear reads the data where it can.
    is_plain = given is None or any(not (kernel._takes_objects or kernel._is_precomputed) for kernel in given)
    training = Training.of(X, y, loss=loss, kernel=given[0] if given and not is_plain else Linear())
    folds, scorer = split(training, cv, groups), _scorer(scoring, training)
    if message := candidates.scale_warning(training.template):
        warn(SvmqpWarning(message))

    grid: dict[Kernel, list[float]] = {}
    refused = []
    for kernel in given or candidates.default_kernels(training.template):
        try:
            kernel = training.fitted(kernel)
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
    best = _best(rows, refused, grid)
    options = replace(checked_options(1e-9, True, None, None, progress), prefers_native=True)
    trained = train(training.with_choice(best.kernel, best.C), multi_class, options, n_jobs)
    table = pd.DataFrame(rows + refused, columns=["kernel", "C", "score", "std", "gap", "error"])
    return Selection(table, best, trained.model, [piece.certificate for piece in trained.pieces])


def _scorer(scoring: Any, training: Training) -> Any:
    from sklearn.metrics import get_scorer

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


def _summarised(scores: tuple[Score, ...]) -> tuple[float, float, float, str]:
    values, gaps, errors = zip(*scores, strict=True)
    return float(np.mean(values)), float(np.std(values)), float(np.max(gaps)), next(filter(None, errors), "")


def _best(
    rows: list[tuple[Any, ...]], refused: list[tuple[Any, ...]], grid: dict[Kernel, list[float]]
) -> Best:
    """The highest score. Among equals a point inside the grid wins, and then the earliest kernel and C."""
    scored = [Best(*row[:3]) for row in rows if not row[-1]]
    if not scored:
        raise SolveError(f"Every candidate failed. The first: {(rows + refused)[0][-1]}")
    best = max(scored, key=lambda at: (round(at.score, 12), -len(candidates.edges(at.kernel, at.C, grid))))
    if found := candidates.edges(best.kernel, best.C, grid):
        warn(
            SvmqpWarning(
                f"The best point is on the grid's edge: {' and '.join(found)}. "
                + _cure("wider grid", "Extend the grid that way.")
            )
        )
    return best
