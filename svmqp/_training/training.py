"""Data with any number of classes, and the two-class or regression problems that it splits into."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from svmqp import _inputs
from svmqp._form.form import Form
from svmqp._gram.validity import check_kernel
from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._process import check_fits
from svmqp._programs.setup import prepare
from svmqp._solving.options import Options
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solved
from svmqp._training.gram_store import GramStore, bytes_of
from svmqp.errors import InputError, SvmqpError, _message_of
from svmqp.kernels import Kernel
from svmqp.losses import Custom, Loss

Scheme = Literal["single", "ovo", "ovr"]
_BYTES_A_PROBLEM = 3000  # the objects that hold its answer, without their arrays


class Task(NamedTuple):
    """One problem: `positive` against `negative`, or against the rest if None. Regression reads neither."""

    positive: int
    negative: int | None


class Fit(NamedTuple):
    rows: Array
    solution: Solution
    caveat: Warning | None


@dataclass(eq=False)
class Training:
    """Checked data, shared by all its problems. It is the one large argument that goes to a worker."""

    template: Problem  # all rows, with everything but the labels of a problem
    classes: Array | None
    codes: Array | None
    store: GramStore = field(default_factory=GramStore)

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
        **statement: Any,
    ) -> Training:
        """Like `Problem`, for any number of classes. C = ∞ is a hard margin."""
        is_hard = isinstance(C, float) and math.isinf(C) and C > 0
        if is_hard and (
            getattr(loss, "task", "") != "classification" or loss._row is None or loss._row.curvature
        ):
            raise InputError("C = inf is a hard margin, which only the hinge loss has. Use a finite C.")
        statement |= {"loss": loss, "C": 1.0 if is_hard else C, "sample_weight": sample_weight}
        if getattr(loss, "task", "") != "classification":
            return cls(Problem(X, y, class_weight=class_weight, **statement), None, None)
        classes, codes = _inputs.as_labels(y, np.shape(y)[0] if np.ndim(y) else 0)
        weights = _inputs.as_weights(sample_weight, len(codes)) if len(codes) else np.ones(0)
        weights = weights * _inputs.class_factors(class_weight, classes, codes, weights)[codes]
        present = _inputs.weighted_classes(classes, codes, weights)
        template = Problem(X, codes == present[0], **statement)
        template = template._replace(_weights=1.0 * (weights > 0) if is_hard else weights)
        return cls(template._replace(C=math.inf) if is_hard else template, *_only(present, classes, codes))

    def __sizeof__(self) -> int:
        """Dask sends an argument to a worker once, and not with every task, only if it looks large."""
        return 2000 + bytes_of(self.template.X)

    @property
    def labels(self) -> Array:
        return self.template.y if self.classes is None else self.classes[self.codes]

    def fitted(self, kernel: Kernel) -> Kernel:
        """Another kernel for the same rows, with its open parameters set and its matrix checked."""
        kernel = kernel._fitted(self.template.X, self.template._weights)
        check_kernel(kernel, self.template.X)
        return kernel

    def with_choice(self, kernel: Kernel, C: float) -> Training:
        return replace(self, template=self.template._replace(kernel=kernel, C=C))

    def scheme(self, multi_class: Scheme) -> Scheme:
        return "single" if self.classes is None or len(self.classes) == 2 else multi_class

    def tasks(self, scheme: Scheme) -> list[Task]:
        if self.classes is None or scheme == "single":
            return [Task(1, 0)]
        count = len(self.classes)
        problems = count if scheme == "ovr" else math.comb(count, 2)
        check_fits(
            _BYTES_A_PROBLEM * problems + 8 * count * len(self.template.y),
            f"The {problems:,} problems of {count:,} classes",
            "If the labels are measurements, use a regression loss. Otherwise merge some classes.",
        )
        every = range(count)
        return (
            [Task(code, None) for code in every]
            if scheme == "ovr"
            else [Task(*pair) for pair in combinations(every, 2)]
        )

    def among(self, rows: Array) -> Training:
        """The training part of a fold: the other rows lose their weight, and so may whole classes."""
        weights = self.template._weights * np.bincount(rows, minlength=len(self.template.y))
        training = replace(self, template=self.template._replace(_weights=weights))
        if self.classes is None or self.codes is None:
            return training
        present = _inputs.weighted_classes(self.classes, np.maximum(self.codes, 0), weights)
        return Training(training.template, *_only(present, self.classes, self.codes), self.store)

    def form(self, task: Task, explicit: bool, *, share_gram: bool = False) -> tuple[Array, Form]:
        """The task's rows, and the form of its problem."""
        template = self.template
        # A user's constraint or loss may count on there being a score for every row.
        keeps_all = (template._constraints or isinstance(template.loss, Custom)) and template._kind != "hard"
        wanted = np.ones(len(template.y), bool) if keeps_all else template._weights > 0
        y, classes = template.y, None
        if self.classes is not None and self.codes is not None:
            if task.negative is not None and len(self.classes) > 2:
                wanted &= (self.codes == task.positive) | (self.codes == task.negative)
            y = np.where(self.codes == task.positive, 1.0, -1.0)
            classes = (
                np.array(["the rest", self.classes[task.positive]], object)
                if task.negative is None
                else self.classes[[task.negative, task.positive]]
            )
        rows, X = np.flatnonzero(wanted), template.X
        if len(rows) < len(y):
            X = X.take(rows, 0).take(rows, 1) if template.kernel._is_precomputed else X[rows]
        problem = template._replace(X=X, y=y[rows], classes=classes, _weights=template._weights[rows])
        matrix = self.store.block(template.kernel, template.X, rows) if share_gram and not explicit else None
        return rows, prepare(problem, explicit=explicit, matrix=matrix)

    def describe(self, task: Task, rows: Array) -> str:
        """What to put before an error, where the problem is not the one that the user sees."""
        if len(rows) == len(self.template.y) and self.scheme("ovo") == "single":
            return ""
        which = "the rows of positive weight"
        if self.classes is not None and len(self.classes) > 2:
            names = self.classes.tolist()
            other = "the rest" if task.negative is None else repr(names[task.negative])
            which = f"{names[task.positive]!r} against {other}"
        return f"For {which} (rows are counted among those): "


def _only(present: Array, classes: Array, codes: Array) -> tuple[Array, Array]:
    """A class of no weight is as good as absent. Its rows get a code that no problem asks for."""
    return classes[present], np.where(np.isin(codes, present), np.searchsorted(present, codes), -1)


def fit(training: Training, task: Task, rows: Array, form: Form, options: Options) -> Fit:
    """Solve one task. A warning is returned and not issued, since a worker's would be lost."""
    try:
        return Fit(rows, *solved(form, options))
    except SvmqpError as error:
        error.args = (training.describe(task, rows) + _message_of(error),)
        raise
