"""One problem of a training set: what is asked, and what is kept of its answer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._solving.solution import Solution
from svmqp._training.nu import in_libsvm_scale
from svmqp._training.training import Task, Training


class Fit(NamedTuple):
    """What is kept of one solved problem. Rows are numbered in the whole training set."""

    model: Model
    rows: Array
    support: Array
    beta: Array  # on the support
    certificate: Certificate
    attempts: int
    caveat: Warning | None

    @classmethod
    def of(cls, rows: Array, solution: Solution, caveat: Warning | None) -> Fit:
        model, support = solution.model, solution.support
        beta = solution.beta[support]
        attempts = len(solution.route.attempts)
        if solution.problem._family is not None:
            model, beta = in_libsvm_scale(
                solution.problem, model, beta, solution._level, solution._scores[solution.free]
            )
        return cls(model, rows, rows[support], beta, solution.certificate, attempts, caveat)


class Job(NamedTuple):
    """A task, perhaps without some of its rows. `whole` is then its answer with them, to start from."""

    task: Task
    held_out: Any = None  # an array of rows
    whole: Fit | None = None

    def rows(self, training: Training) -> Array:
        """With those that are held out."""
        return training.rows_of(self.task) if self.whole is None else self.whole.rows

    def kept(self, rows: Array) -> Array:
        is_kept = np.ones(len(rows), bool)
        if self.held_out is not None:
            is_kept[np.searchsorted(rows, self.held_out)] = False
        return is_kept

    def start(self, rows: Array) -> Array:
        if (whole := self.whole) is None:
            return np.zeros(len(rows))
        return np.bincount(whole.support, whole.beta, whole.rows[-1] + 1)[rows] + 0.0  # floats, even if empty
