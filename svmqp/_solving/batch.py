"""The batch: a method for row forms that are laid end to end, so that they share their fixed costs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Candidate, Form
from svmqp._gram.sharing import whole_matrix_pays
from svmqp._gram.tiled import as_tiled, is_tiled
from svmqp._linalg.arrays import Array
from svmqp._methods.plain_smo import PlainEngine
from svmqp._methods.polish import finished
from svmqp._process import failure_ignored
from svmqp._solving.methods import Method, Outcome
from svmqp._solving.options import Options
from svmqp._watch import load_off_the_clock
from svmqp.kernels import Polynomial

# Rows of a problem up to which one compiled call is the quicker: as one of several, as the only one, whose
# kernel could have all the cores, and where the linear engine competes.
_BATCH_ROWS, _LONE_ROWS, _EXPLICIT_ROWS = 5000, 1500, 500
_PRODUCT = Polynomial(1, coef0=0)  # the linear kernel, as compiled code knows it


@dataclass(frozen=True)
class Batch(Method):
    """For problems of these `sizes`, whose rows are among the form's. As "newton" it keeps to numpy.

    It polishes nothing. The next method goes on from whatever it leaves uncertified.
    """

    sizes: Sequence[int]
    cache_mb: float | None

    def refusal(self, form: Form) -> str:
        rows = form.rows
        if rows is None or rows.atoms or rows.total or rows.is_constraint.any():
            return "it is not a sum of losses from the table, with ridge"
        return "" if self.most_rows(form) else "none of its problems is small enough"

    def run(self, form: Form, options: Options) -> Outcome:
        size = len(form.terms)
        with failure_ignored():  # the next method says what is wrong
            engine = self.engine(form, options, form.space.gram.computed)
            start = (options.start or form.zero).beta
            beta, offsets, ws = engine.solve(
                form.rows, np.arange(size), np.array([0, size]), start, options.tol
            )
            candidate = Candidate(beta, ws[0] if ws else None, offsets[0, : len(form.costs)])
            return Outcome("solved", finished(form, candidate, options.tol), "the batch took it")
        return Outcome("failed")

    def most_rows(self, form: Form) -> int:
        """Of the largest problem that it takes."""
        space, most = form.space, _BATCH_ROWS if len(self.sizes) > 1 else _LONE_ROWS
        if self.solver == "newton" and not len(form.costs):
            return 0
        if self.is_linear(form):
            most = space.gram.size
        elif space.explicit:
            most = _EXPLICIT_ROWS if isinstance(space.features, np.ndarray) else 0
        elif not (is_tiled(space.gram.kernel) or self._reads_matrix(form)):
            return 0
        return max((each for each in self.sizes if each <= most), default=0)

    def is_linear(self, form: Form) -> bool:
        """Whether the linear engine solves them. With an intercept its β would need a repair."""
        space = form.space
        if len(form.costs) or not space.explicit:
            return False
        return sp.issparse(space.features) or space.gram.size > min(space.dimension, _EXPLICIT_ROWS)

    def engine(self, form: Form, options: Options, whole: Callable[..., Array], terms_a_row: int = 1) -> Any:
        """`whole` gives the Gram matrix. It raises where the compiled code cannot run."""
        space, gram = form.space, form.space.gram
        if self.solver == "newton":
            return PlainEngine(whole())
        if self.is_linear(form):
            return load_off_the_clock("svmqp._methods.linear.engine").LinearEngine(
                space.features, options.watch
            )
        small = load_off_the_clock("svmqp._methods.kernel.small")
        kernel, points = (gram.kernel, gram.points) if is_tiled(gram.kernel) else (_PRODUCT, space.features)
        if self._reads_matrix(form):
            source: Any = whole(compiled=True)
        else:
            source = as_tiled(kernel, points, points).compiled()  # type: ignore[union-attr]
        return small.SmallEngine(source, terms_a_row * self.most_rows(form), self.cache_mb)

    def _reads_matrix(self, form: Form) -> bool:
        gram = form.space.gram
        return self.solver == "newton" or whole_matrix_pays(gram, self.sizes, self.cache_mb)
