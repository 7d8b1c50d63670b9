"""What `select` returns."""

from __future__ import annotations

from dataclasses import dataclass
from textwrap import shorten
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


class BestPoint(NamedTuple):
    """Of a grid of a formulation's keywords."""

    parameters: dict[str, Any]
    score: float


register(Best, "Best")
register(BestPoint, "BestPoint")

RESULTS = ("score", "std", "gap", "error")  # the last columns of a table
_SHOWN_POINTS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Stored, ShownAsTable, kind="Selection"):
    """`table` is a DataFrame with a row for each kernel and C, or point of a grid: the mean `score` over the
    folds, its `std`, the worst `gap`, and the `error` of a fit that failed. `model` is `best` refitted on
    all rows, and `certificates` holds one certificate for each of its problems."""

    table: Any
    best: Best | BestPoint
    model: Model
    certificates: list[Certificate]

    @property
    def _table(self) -> Table:
        """Each kernel at its best C, or the best points of a grid."""
        table, best = self.table, self.best
        ranked = table.sort_values("score", ascending=False, kind="stable")
        if isinstance(best, Best):
            headers = ["kernel", "best C"]
            winner = f"{best.kernel!r} at C = {best.C:g}"
            ranked = ranked[(ranked["kernel"] != best.kernel) | (ranked["C"] == best.C)]
            ranked = ranked[~ranked["kernel"].map(repr).duplicated()].sort_index()
        else:
            headers, ranked = list(table)[: -len(RESULTS)], ranked[:_SHOWN_POINTS]
            winner = ", ".join(f"{name} = {shown(value)}" for name, value in best.parameters.items())
        rows = [
            (*map(shown, point), *([error] if error else [f"{score:.4f}", f"{std:.4f}"]))
            for *point, score, std, _, error in ranked.itertuples(index=False)
        ]
        notes = [f"Best: {winner}, with a score of {best.score:.4f}."]
        if failed := (table["error"] != "").sum():
            notes.append(f"{failed} of {len(table)} candidates failed; the table says why.")
        return Table((*headers, "score", "std"), rows, notes, text_columns=1)


def shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else shorten(repr(value), 200)
