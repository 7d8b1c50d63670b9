"""The kernels that have a formula."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from svmqp._inputs import as_count, as_number
from svmqp._linalg.arrays import Array, Matrix, dense, squared_norms
from svmqp._linalg.distances import inner_products, manhattan_distances, squared_distances, weighted_variance
from svmqp.errors import InputError
from svmqp.kernels._base import Kernel

__all__ = ["RBF", "Laplacian", "Linear", "Polynomial", "Sigmoid"]


def orderings(factors: tuple[int, ...]) -> int:
    """In how many different orders these can be written: their multinomial coefficient."""
    return math.factorial(len(factors)) // math.prod(map(math.factorial, Counter(factors).values()))


class _Formula(Kernel):
    gamma: Any  # None until the kernel is fitted, if it was left open

    def __post_init__(self) -> None:
        if self.gamma is not None:
            vars(self)["gamma"] = as_number(self.gamma, "gamma", above=0)

    def _fitted(self: Any, X: Matrix, weights: Array) -> Any:
        return self if self.gamma else replace(self, gamma=1 / X.shape[1])


class _OfDistance(_Formula):
    _is_psd = _separates_all = True

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class Linear(Kernel, kind="kernels.Linear"):
    """K(x, z) = xᵀz"""

    _is_psd = True
    _latex = r"x^\top z"

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return inner_products(A, B)

    def _diagonal(self, X: Matrix) -> Array:
        return squared_norms(X)

    def _feature_count(self, width: int) -> int:
        return width

    def _enlarges(self, X: Matrix) -> bool:
        return False

    def _features(self, X: Matrix) -> Matrix:
        return X


@dataclass(frozen=True)
class Polynomial(Kernel, kind="kernels.Polynomial"):
    """K(x, z) = (gamma · xᵀz + coef0)^degree. Its features are the monomials, lowest degree first."""

    degree: int
    _: KW_ONLY
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            degree=as_count(self.degree, "degree"),
            gamma=as_number(self.gamma, "gamma", above=0),
            coef0=as_number(self.coef0, "coef0"),
        )

    def _of_products(self, products: Array) -> Array:
        base = self.gamma * products + self.coef0
        return base * base * base if self.degree == 3 else base**self.degree  # pow is slow but for squares

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return self._of_products(inner_products(A, B))

    def _diagonal(self, X: Matrix) -> Array:
        return self._of_products(squared_norms(X))

    def _feature_count(self, width: int) -> int | None:
        return math.comb(width - (self.coef0 == 0) + self.degree, self.degree) if self._is_psd else None

    def _features(self, X: Matrix) -> Matrix:
        # With the constant as one more column, K is a pure power, and the multinomial theorem gives φ.
        columns = math.sqrt(self.gamma) * dense(X)
        if self.coef0 > 0:
            columns = np.column_stack([np.full(len(columns), math.sqrt(self.coef0)), columns])
        monomials = list(combinations_with_replacement(range(columns.shape[1]), self.degree))
        features = np.tile(np.fromiter(map(orderings, monomials), float) ** 0.5, (len(columns), 1))
        for factor in np.transpose(monomials):
            features *= columns[:, factor]
        return features

    @property
    def _is_psd(self) -> bool:
        return self.coef0 >= 0

    @property
    def _latex(self) -> str:
        scale = "" if self.gamma == 1 else rf"{self.gamma:.4g}\, "
        offset = f"{self.coef0:.4g} + " if self.coef0 else ""
        return rf"({offset}{scale}x^\top z)^{{{self.degree}}}"


@dataclass(frozen=True)
class RBF(_OfDistance, kind="kernels.RBF"):
    """K(x, z) = exp(−gamma · ‖x − z‖²), where gamma = 1 / width.

    With neither given, gamma = 1 / (columns · weighted variance of the training data).
    """

    gamma: Any = None
    _: KW_ONLY
    width: InitVar[float | None] = None

    _is_by_width = False  # how it was stated, and so how it shows

    def __post_init__(self, width: float | None) -> None:
        if width is not None:
            if self.gamma is not None:
                raise InputError("RBF takes gamma or width, not both: gamma is 1 / width.")
            vars(self).update(gamma=1 / as_number(width, "width", above=0), _is_by_width=True)
        super().__post_init__()

    def __repr__(self) -> str:
        if not self._is_by_width:
            return f"{type(self).__qualname__}(gamma={self.gamma!r})"
        typed = float(f"{1 / self.gamma:.15g}")  # of the widths that give this gamma, the one with few digits
        return f"{type(self).__qualname__}(width={typed if 1 / typed == self.gamma else 1 / self.gamma!r})"

    def _fitted(self, X: Matrix, weights: Array) -> Self:
        if self.gamma is not None:
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            spread = self._finite(np.array([X.shape[1] * weighted_variance(X, weights)]))[0]
        return type(self)(1 / spread if spread > 1e-300 else 1.0)

    def _block(self, A: Matrix, B: Matrix) -> Array:
        squared = squared_distances(A, B, 1 / self.gamma)
        squared *= -self.gamma
        return np.exp(squared, out=squared)

    @property
    def _latex(self) -> str:
        if self._is_by_width:
            return rf"\exp(-\lVert x - z \rVert^2 / {1 / self.gamma:.4g})"
        return rf"\exp(-{self.gamma:.4g}\, \lVert x - z \rVert^2)"


# The dataclass leaves the default of `width` on the class, where it would read as None on every kernel.
RBF.width = property(lambda self: self.gamma and 1 / self.gamma)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Laplacian(_OfDistance, kind="kernels.Laplacian"):
    """K(x, z) = exp(−gamma · ‖x − z‖₁). gamma is 1 / columns unless given."""

    gamma: Any = None

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return np.exp(-self.gamma * manhattan_distances(A, B))

    @property
    def _latex(self) -> str:
        return rf"\exp(-{self.gamma:.4g}\, \lVert x - z \rVert_1)"


@dataclass(frozen=True)
class Sigmoid(_Formula, kind="kernels.Sigmoid"):
    """K(x, z) = tanh(gamma · xᵀz + coef0). gamma is 1 / columns unless given.

    It is not a kernel in general, and trains only where its Gram matrix is positive semidefinite.
    """

    gamma: Any = None
    _: KW_ONLY
    coef0: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["coef0"] = as_number(self.coef0, "coef0")

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return np.tanh(self.gamma * inner_products(A, B) + self.coef0)

    @property
    def _latex(self) -> str:
        return rf"\tanh({self.gamma:.4g}\, x^\top z {self.coef0:+.4g})"
