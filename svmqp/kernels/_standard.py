"""The kernels that have a formula."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from svmqp._inputs import as_count, as_number
from svmqp._linalg.arrays import Array, Matrix, dense, squared_norms
from svmqp._linalg.distances import inner_products, manhattan_distances, squared_distances, weighted_variance
from svmqp.errors import InputError
from svmqp.kernels._base import Kernel

__all__ = ["RBF", "Laplacian", "Linear", "Polynomial", "Sigmoid"]


def _check_gamma(kernel: RBF | Laplacian | Sigmoid) -> None:
    if kernel.gamma is not None:
        object.__setattr__(kernel, "gamma", as_number(kernel.gamma, "gamma", above=0))


def _set(gamma: float | None) -> float:
    assert gamma is not None, "a kernel is fitted before it is evaluated"
    return gamma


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
        object.__setattr__(self, "degree", as_count(self.degree, "degree"))
        object.__setattr__(self, "gamma", as_number(self.gamma, "gamma", above=0))
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0"))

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
        orders = math.factorial(self.degree)
        counts = [orders / math.prod(map(math.factorial, Counter(m).values())) for m in monomials]
        features = np.tile(np.sqrt(counts), (len(columns), 1))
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
class RBF(Kernel, kind="kernels.RBF"):
    """K(x, z) = exp(−gamma · ‖x − z‖²), where gamma = 1 / width.

    With neither given, gamma = 1 / (columns · weighted variance of the training data).
    """

    gamma: float | None = None
    _: KW_ONLY
    width: InitVar[float | None] = None

    _is_psd = True
    _separates_all = True
    _is_by_width = False  # how it was stated, and so how it shows

    def __post_init__(self, width: float | None) -> None:
        if width is not None:
            if self.gamma is not None:
                raise InputError("RBF takes gamma or width, not both: gamma is 1 / width.")
            object.__setattr__(self, "gamma", 1 / as_number(width, "width", above=0))
            object.__setattr__(self, "_is_by_width", True)
        _check_gamma(self)

    def __repr__(self) -> str:
        # Of the widths that give this gamma, the one with the fewest digits is the one that was typed.
        width = self._is_by_width and 1 / _set(self.gamma)
        width = short if width and 1 / (short := float(f"{width:.15g}")) == self.gamma else width
        return f"{type(self).__qualname__}({f'width={width!r}' if width else f'gamma={self.gamma!r}'})"

    def _fitted(self, X: Matrix, weights: Array) -> Self:
        if self.gamma is not None:
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            spread = self._finite(np.array([X.shape[1] * weighted_variance(X, weights)]))[0]
        return type(self)(1 / spread if spread > 1e-300 else 1.0)

    def _block(self, A: Matrix, B: Matrix) -> Array:
        squared = squared_distances(A, B, 1 / _set(self.gamma))
        squared *= -_set(self.gamma)
        return np.exp(squared, out=squared)

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    @property
    def _latex(self) -> str:
        if self._is_by_width:
            return rf"\exp(-\lVert x - z \rVert^2 / {1 / _set(self.gamma):.4g})"
        return rf"\exp(-{_set(self.gamma):.4g}\, \lVert x - z \rVert^2)"


# The dataclass leaves the default of `width` on the class, where it would read as None on every kernel.
RBF.width = property(lambda self: self.gamma and 1 / self.gamma)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Laplacian(Kernel, kind="kernels.Laplacian"):
    """K(x, z) = exp(−gamma · ‖x − z‖₁). gamma is 1 / columns unless given."""

    gamma: float | None = None

    _is_psd = True
    _separates_all = True

    def __post_init__(self) -> None:
        _check_gamma(self)

    def _fitted(self, X: Matrix, weights: Array) -> Self:
        return replace(self, gamma=self.gamma or 1 / X.shape[1])

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return np.exp(-_set(self.gamma) * manhattan_distances(A, B))

    def _diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    @property
    def _latex(self) -> str:
        return rf"\exp(-{_set(self.gamma):.4g}\, \lVert x - z \rVert_1)"


@dataclass(frozen=True)
class Sigmoid(Kernel, kind="kernels.Sigmoid"):
    """K(x, z) = tanh(gamma · xᵀz + coef0). gamma is 1 / columns unless given.

    It is not a kernel in general, and trains only where its Gram matrix is positive semidefinite.
    """

    gamma: float | None = None
    _: KW_ONLY
    coef0: float = 0.0

    def __post_init__(self) -> None:
        _check_gamma(self)
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0"))

    def _fitted(self, X: Matrix, weights: Array) -> Self:
        return replace(self, gamma=self.gamma or 1 / X.shape[1])

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return np.tanh(_set(self.gamma) * inner_products(A, B) + self.coef0)

    @property
    def _latex(self) -> str:
        return rf"\tanh({_set(self.gamma):.4g}\, x^\top z {self.coef0:+.4g})"
