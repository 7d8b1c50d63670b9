"""What `select` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from svmqp._display.table import ShownAsTable, Table
from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._stored import Stored, register
from svmqp.kernels import Kernel


class Best(NamedTuple):
    kernel: Kernel
    C: float
    score: float


register(Best, "Best")


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Stored, ShownAsTable, kind="Selection"):
    """`table` is a DataFrame with a row for each kernel and C: the mean `score` over the folds, its `std`,
    the worst `gap`, and the `error` of a fit that failed. `model` is `best` refitted on all rows, and
    `certificates` holds one certificate for each of its problems."""

    table: Any
    best: Best
    model: Model
    certificates: list[Certificate]

    @property
    def _table(self) -> Table:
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
        if failed > 0:
            notes.append(f"{failed} of {len(self.table)} candidates failed; the table says why.")
        return Table(("kernel", "best C", "score", "std"), rows, notes, text_columns=1)
