"""Copies of a sample act as one sample of their total weight. Apart, they only make the dual singular."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp._form.rows import RowForm
from svmqp._linalg.arrays import Array
from svmqp._linalg.repeats import representatives
from svmqp._process import cached_property

_LEAST_ROWS, _LEAST_SHARE = 2000, 0.03  # below which merging is not repaid


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows with the same point, target and weight. Row i is copy number `rank[i]` of `kept[group[i]]`."""

    form: RowForm
    kept: Array
    group: Array
    rank: Array
    counts: Array

    @classmethod
    def of(cls, form: RowForm, alike: Array | None) -> Copies | None:
        """`alike` has, for each row, one that reads the same. None where there are too few copies."""
        if len(form) < _LEAST_ROWS or alike is None:
            return None
        limit = np.nan_to_num(form.upper - form.lower, posinf=-1.0)
        source = representatives(
            np.column_stack(
                np.broadcast_arrays(alike, form.target, limit, form.side, form.kappa, form.epsilon)
            )
        )
        kept, group, counts = np.unique(source, return_inverse=True, return_counts=True)
        if len(kept) > (1 - _LEAST_SHARE) * len(form):
            return None
        rank = np.argsort(np.argsort(group, kind="stable")) - (counts.cumsum() - counts)[group]
        return cls(form, kept, group, rank, counts)

    @cached_property
    def merged_form(self) -> RowForm:
        return self.form.take(self.kept).weighted(self.counts)

    def merge(self, beta: Array) -> Array:
        """The total β of each group."""
        return self.merged_form.nearest(np.bincount(self.group, beta))

    def split(self, total: Array) -> Array:
        """Equal shares where the loss is curved. Otherwise copies fill up in turn, so that few are needed."""
        form, total, counts = self.form, total[self.group], self.counts[self.group]
        limit = np.where(total > 0, form.upper, -form.lower)
        taken = self.rank * np.where(self.rank > 0, limit, 0.0)
        size = np.where(np.abs(total) >= counts * limit, limit, np.clip(np.abs(total) - taken, 0, limit))
        return np.where(form.kappa > 0, total / counts, np.sign(total) * size) + 0.0
