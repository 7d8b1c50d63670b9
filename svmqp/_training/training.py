"""Data with any number of classes, and the two-class or regression problems that it splits into."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from svmqp import _inputs
from svmqp._gram.validity import check_kernel
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem, check_penalty, largest_nu, with_nu
from svmqp._process import cached_property, check_fits
from svmqp._training.gram_store import GramStore
from svmqp.errors import InputError, SvmqpError
from svmqp.kernels import Kernel
from svmqp.losses import Custom, Loss

Scheme = Literal["single", "ovo", "ovr"]
_BYTES_A_PROBLEM = 3000  # the objects that hold its answer, without their arrays


class Task(NamedTuple):
    """One problem: `positive` against `negative`, or against the rest if None. Regression reads neither."""

    positive: int
    negative: int | None


@dataclass(eq=False)
class Training:
    """Checked data, shared by all its problems. It is the one large argument that goes to a worker."""

    template: Problem  # all rows, with everything but the labels of a problem
    classes: Any  # an array, as are the codes. Both are None for regression
    codes: Any
    labels: Array  # as given, also for a class of no weight
    sample_weights: Array  # without the class weights
    store: GramStore = field(default_factory=GramStore)
    in_fold: Array | None = None  # which rows a fold trains on
    positive_factors: Array | None = None  # class weights that count only in the class's own problem
    features_from: Callable[[Array], Any] | None = None  # all rows' features, as learnt from some rows

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        *,
        loss: Loss,
        C: float = 1.0,
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        constraints: Any = None,
        family: str | None = None,
        nu: float | None = None,
        **statement: Any,
    ) -> Training:
        """Like `Problem`, for any number of classes. C = ∞ allows no slack.

        `family` names a builder that takes `nu`. Give "one_class" targets of 1 and a regression loss.
        """
        is_hard = isinstance(C, Real) and math.inf == C
        if is_hard and (family or getattr(loss, "_row", None) is None or loss._row.curvature):  # type: ignore[union-attr]
            raise InputError(
                "C = inf allows no slack, which suits only the hinge loss and the ε-insensitive loss. "
                "Use a finite C."
            )
        statement |= {"loss": loss, "C": 1.0 if is_hard else C, "sample_weight": sample_weight}
        if getattr(loss, "task", "") != "classification":
            template = Problem(X, y, class_weight=class_weight, **statement)
            training = cls(template, None, None, template.y, template._weights)
            weights = template._weights
        else:
            classes, codes = _inputs.as_labels(y, np.shape(y)[0] if np.ndim(y) else 0)
            given = _inputs.as_weights(sample_weight, len(codes)) if len(codes) else np.ones(0)
            weights = given * _inputs.class_factors(class_weight, classes, codes, given)[codes]
            present = _inputs.weighted_classes(classes, codes, weights)
            template = Problem(X, codes == present[0], **statement)
            training = cls(template, classes, codes, classes[codes], given)
            training._keep_only(present)
        template = template._replace(_weights=weights)
        if is_hard:
            template = template._replace(_weights=np.sign(weights), C=math.inf)
        if constraints is not None:
            if not isinstance(constraints, dict):
                raise InputError('constraints must be a dict by name, as in {"signs": lambda v: v.w >= 0}.')
            template = template.subject_to(**constraints)
        training.template = template
        if family is not None:
            training._take_nu(family, nu)
        return training

    def _take_nu(self, family: str, nu: float | None) -> None:
        if self.codes is None:
            self.template = with_nu(self.template, family, nu)
            return
        # The smallest class against the largest allows the least ν, so no other pair needs a check.
        self.template = self.template._replace(_family=family, nu=nu)
        by_size = np.argsort(np.bincount(np.maximum(self.codes, 0), self.template._weights))
        self.problem(Task(*sorted(by_size[[0, -1]].tolist())))

    def __sizeof__(self) -> int:
        """Dask sends an argument to a worker once, and not with every task, only if it looks large."""
        return 2000 + 8 * self.template.X.size

    def fitted(self, kernel: Kernel) -> Kernel:
        """Another kernel for the same rows, with its open parameters set and its matrix checked."""
        kernel = kernel._fitted(self.template.X, self.template._weights)
        check_penalty(self.template.penalty, kernel, self.template.X)
        check_kernel(kernel, self.template.X, may_centre=self.template._is_centred)
        return kernel

    def with_choice(self, kernel: Kernel, C: float) -> Training:
        return replace(self, template=self.template._replace(kernel=kernel, C=C))

    def scheme(self, multi_class: Scheme) -> Scheme:
        return multi_class if self._has_many_classes else "single"

    @property
    def _has_many_classes(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    def tasks(self, scheme: Scheme) -> list[Task]:
        if self.scheme(scheme) == "single":
            return [Task(1, 0)]
        count = len(self.classes)
        problems = count if scheme == "ovr" else math.comb(count, 2)
        check_fits(
            _BYTES_A_PROBLEM * problems + 8 * count * len(self.template.y),
            f"The {problems:,} problems of {count:,} classes",
            "If the labels are measurements, use a regression loss. Otherwise merge some classes.",
        )
        if scheme == "ovr":
            return [Task(code, None) for code in range(count)]
        return [Task(*pair) for pair in combinations(range(count), 2)]

    def learnt_from(self, rows: Array) -> Training:
        """With features that know nothing of the rows outside this fold."""
        if self.features_from is None:
            return self
        template = self.template._replace(X=self.features_from(rows), feature_names=None)
        return replace(self, template=template, store=GramStore(), features_from=None)

    def among(self, rows: Array) -> Training:
        """The training part of a fold: the other rows lose their weight, and so may whole classes."""
        training = self._counted(np.bincount(rows, minlength=len(self.labels)))
        if self.classes is not None:
            weights = training.template._weights
            training._keep_only(_inputs.weighted_classes(self.classes, np.maximum(self.codes, 0), weights))
        return training

    def without(self, rows: Array | None) -> Training:
        """Like `among` for all other rows, but every class keeps its code."""
        return self if rows is None else self._counted(np.bincount(rows, minlength=len(self.labels)) == 0)

    def _counted(self, counts: Array) -> Training:
        template = self.template._replace(_weights=self.template._weights * counts)
        return replace(self, template=template, in_fold=counts > 0)

    def _keep_only(self, present: Array) -> None:
        """A class of no weight is as good as absent. Its rows get a code that no problem asks for."""
        if len(present) < len(self.classes):
            self.classes = self.classes[present]
            self.codes = np.where(np.isin(self.codes, present), np.searchsorted(present, self.codes), -1)

    def targets(self, task: Task, rows: Array) -> tuple[Array, Array]:
        """y and the weights of these rows, in the task's problem."""
        weights = self.template._weights[rows]
        if self.codes is None:
            return self.template.y[rows], weights
        is_positive = self.codes[rows] == task.positive
        if self.positive_factors is not None:
            weights = weights * np.where(is_positive, self.positive_factors[task.positive], 1.0)
        return 2.0 * is_positive - 1, weights

    def rows_of(self, task: Task) -> Array:
        if self._has_many_classes and task.negative is not None:
            return np.sort(np.append(self._class_rows[task.positive], self._class_rows[task.negative]))
        return self._rows

    @cached_property
    def _rows(self) -> Array:
        template = self.template
        # A user's constraint or loss may count on there being a score for every row.
        keeps_all = (template._constraints or isinstance(template.loss, Custom)) and template._kind != "hard"
        wanted = (template._weights > 0) | keeps_all
        # Not the rest of the rows, or a constraint could read the labels that are held out.
        return np.flatnonzero(wanted if self.in_fold is None else wanted & self.in_fold)

    @cached_property
    def _class_rows(self) -> list[Array]:
        codes = self.codes[self._rows]
        return [self._rows[codes == code] for code in range(len(self.classes))]

    def problem(self, task: Task) -> tuple[Array, Problem]:
        """The task's rows, and its problem."""
        template = self.template
        rows = self.rows_of(task)
        X = template.X
        classes = template.classes
        y, weights = self.targets(task, rows)
        if self.classes is not None:
            classes = (
                np.array(["the rest", self.classes[task.positive]], object)
                if task.negative is None
                else self.classes[[task.negative, task.positive]]
            )
        if len(rows) < len(template.y):
            X = X.take(rows, 0).take(rows, 1) if template.kernel._is_precomputed else X[rows]
        problem = template._replace(X=X, y=y, classes=classes, _weights=weights)
        if template._family is None:
            return rows, problem
        nu: Any = template.nu
        if self.in_fold is not None and template._family == "nu_margin":
            nu = min(nu, largest_nu(problem))  # a fold's classes may be a little less even
        with self.naming(task, rows):
            return rows, with_nu(problem, template._family, nu)

    @contextmanager
    def naming(self, task: Task, rows: Array) -> Iterator[None]:
        """Say in an error which problem it concerns, where that is not the one that the user sees."""
        try:
            yield
        except SvmqpError as error:
            which = "the rows of positive weight"
            if self._has_many_classes:
                names = self.classes.tolist()
                other = "the rest" if task.negative is None else repr(names[task.negative])
                which = f"{names[task.positive]!r} against {other}"
            if self._has_many_classes or len(rows) < len(self.labels):
                error.args = (f"For {which} (rows are counted among those): {error}",)
            raise
