"""A function in a kernel's space, as an unknown beside ordinary CVXPY variables."""

from __future__ import annotations

import math
from contextvars import ContextVar
from itertools import count
from typing import Any

import numpy as np

from svmqp._gram.validity import checked_gram_matrix
from svmqp._inputs import as_count, as_flag, check_columns, column_names
from svmqp._linalg.arrays import Matrix, frozen
from svmqp._problem import check_vocabulary
from svmqp._programs.identity import Key, key_of
from svmqp._stored import Stored
from svmqp.errors import InputError
from svmqp.kernels import Kernel, Linear

_LINEAR = Linear()
_numbers = count()
# Set while a pair of classes is stated, so that every pair gets the same defaults for its kernel.
ALL_ROWS: ContextVar[Any] = ContextVar("ALL_ROWS", default=None)


class Function(Stored, kind="Function"):
    """f(x) = ⟨w, φ(x)⟩ + w₀, for the kernel's feature map φ. Use it in `minimize`.

    `f(X)` is a CVXPY expression with one score a row, or `outputs` columns. It may be called on any points,
    any number of times. The kernel's defaults come from the first rows that it sees.
    """

    def __init__(
        self, kernel: Kernel = _LINEAR, *, intercept: bool = True, outputs: int | None = None, name: str = "f"
    ) -> None:
        from svmqp._programs.placeholders import InterceptOf, NormOf

        check_vocabulary(kernel=kernel)
        if not isinstance(name, str) or not name:
            raise InputError(f"name must be some text, such as 'g', but it is {name!r}.")
        self._kernel = kernel
        self._name = name
        self._number = next(_numbers)
        self._has_intercept = as_flag(intercept, "intercept")
        self._shape = () if outputs is None else (as_count(outputs, "outputs"),)
        self._norm = NormOf.of(self, (), f"{name}.norm")
        self._w0 = InterceptOf.of(self, self._shape, f"{name}.w0")
        self._w: Any = None
        self._first: Any = None  # the scores of the first rows
        self._feature_names: tuple[str, ...] | None = None

    def __call__(self, X: Any) -> Any:
        from svmqp._programs.placeholders import ScoresOf

        rows = self._checked(X)
        if self._first is not None and _are_equal(rows, self._first.rows):
            return self._first
        scores = ScoresOf.of(self, (rows.shape[0], *self._shape), f"{self._name}(X)")
        scores.rows = frozen(rows)
        if self._first is None:
            seen = ALL_ROWS.get() if np.shape(ALL_ROWS.get())[1:] == rows.shape[1:] != () else rows
            self._kernel = self._kernel._given(X, rows)._fitted(seen, np.ones(seen.shape[0]))
            self._first = scores
            if not self._kernel._is_precomputed:
                self._feature_names = column_names(X)
        return scores

    @property
    def kernel(self) -> Kernel:
        """The kernel, with its defaults filled in once the function has seen rows."""
        return self._kernel

    @property
    def norm(self) -> Any:
        """‖w‖, for any kernel. With several outputs, the norm of all their weights together."""
        import cvxpy as cp

        return cp.abs(self._norm)

    @property
    def squared_norm(self) -> Any:
        """‖w‖², which keeps a program quadratic."""
        import cvxpy as cp

        return cp.square(self._norm)

    @property
    def w0(self) -> Any:
        """The intercept, one for each output. It is 0 for a function without one."""
        import cvxpy as cp

        return self._w0 if self._has_intercept else cp.Constant(np.zeros(self._shape))

    @property
    def w(self) -> Any:
        """The weights, with a column for each output. They need a kernel with a finite feature map."""
        from svmqp._programs.placeholders import WeightsOf

        if self._w is None:
            if self._first is None:
                raise InputError(
                    f"{self._name}.w has no size until it has seen rows. Call {self._name}(X) first."
                )
            if (width := self._kernel._dimension(self._first.rows)) == math.inf:
                raise InputError(
                    f"There is no {self._name}.w, because {self._kernel!r} has no finite feature map. Use "
                    f"{self._name}.norm and scores, or the linear kernel on explicit features."
                )
            self._w = WeightsOf.of(self, (width, *self._shape), f"{self._name}.w")
        return self._w

    def __repr__(self) -> str:
        outputs = f", outputs={self._outputs}" if self._shape else ""
        intercept = "" if self._has_intercept else ", intercept=False"
        return f"Function({self._kernel!r}{intercept}{outputs}, name={self._name!r})"

    @property
    def _key(self) -> Key:
        return key_of(self._norm)

    @property
    def _placeholders(self) -> list[Any]:
        return [each for each in (self._norm, self._w0, self._w, self._first) if each is not None]

    @property
    def _outputs(self) -> int:
        return math.prod(self._shape)

    def _checked(self, X: Any) -> Matrix:
        if type(X).__module__.startswith("cvxpy"):
            raise InputError(f"{self._name} takes rows of numbers, not a CVXPY expression. Pass an array.")
        check_columns(X, self._feature_names)
        rows = self._kernel._rows(X, "X")
        if self._first is None:
            return checked_gram_matrix(rows) if self._kernel._is_precomputed else rows
        if rows.shape[1:] != (first := self._first.rows).shape[1:]:
            raise InputError(
                f"{self._name} was first called on rows of the shape {first.shape}, and now on {rows.shape}. "
                "Give every call the same columns, or use a second Function."
            )
        return rows


def _are_equal(A: Matrix, B: Matrix) -> bool:
    return type(A) is type(B) and A.shape == B.shape and A.ndim == 2 and not (A != B).sum()
