"""What every kernel offers, and the sums, products and multiples of kernels."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from svmqp._inputs import as_matrix, as_number, as_objects, check_type
from svmqp._linalg.arrays import Array, Matrix, dense, row_blocks
from svmqp._stored import Stored
from svmqp.errors import InputError

FEATURE_ENTRY_LIMIT = 250_000_000


class Kernel(Stored):
    """The base of all kernels. A new kernel needs `_block`; the other private members have safe defaults."""

    __array_ufunc__ = None  # so that np.float64(2) * kernel reaches __rmul__
    _is_precomputed = False
    # These four are properties in some kernels.
    _is_psd: Any = False  # whether every Gram matrix is PSD by construction. If not, it is checked
    _separates_all: Any = False  # whether the Gram matrix of any distinct rows is nonsingular
    _takes_objects: Any = False
    _latex: Any = "K(x, z)"

    def __call__(self, A: Any, B: Any = None) -> Array:
        """The matrix of K(a, b). B is A unless given. A parameter left open is set from B."""
        given = A if B is None else B
        A = self._rows(A, "A")
        B = A if B is None else self._rows(B, "B")
        if A.shape[1:] != B.shape[1:]:
            raise InputError(f"A has shape {A.shape} and B has shape {B.shape}. Give both the same columns.")
        return self._given(given, B)._fitted(B, np.ones(B.shape[0]))._checked_block(A, B)

    def features(self, X: Any) -> Matrix:
        """The rows φ(x) of the explicit feature map, so that K(x, z) = φ(x)·φ(z)."""
        return self._checked_features(self._rows(X, "X"))

    def __add__(self, other: Any) -> Kernel:
        check_type(other, Kernel, "Only a kernel can be added to a kernel")
        return Sum(self, other)

    def __radd__(self, other: object) -> Kernel:
        return self if other == 0 else self + other  # sum() starts from 0

    def __mul__(self, other: Any) -> Kernel:
        return Product(self, other) if isinstance(other, Kernel) else Scaled(self, other)

    __rmul__ = __mul__

    def _block(self, A: Matrix, B: Matrix) -> Array:
        """K on checked rows, as a new dense array."""
        raise NotImplementedError

    def _diagonal(self, X: Matrix) -> Array:
        blocks = row_blocks(X.shape[0], 1, 64)
        return np.concatenate([np.diagonal(self._block(X[rows], X[rows])) for rows in blocks])

    def _given(self, X: Any, rows: Matrix) -> Self:
        """This kernel for training data that the user gave as X, and that we hold as `rows`."""
        return self

    def _fitted(self, X: Matrix, weights: Array) -> Self:
        """This kernel with every open parameter set from the training data."""
        return self

    def _feature_count(self, width: int) -> int | None:
        """The length of φ(x), or None where no finite map is known."""
        return None

    def _dimension(self, X: Matrix) -> Any:
        """The same for rows like these, and infinite where no finite map is known."""
        return (X.ndim == 2 and self._feature_count(X.shape[1])) or math.inf

    def _enlarges(self, X: Matrix) -> bool:
        """Whether the features, which are dense, take more room than the rows."""
        return sp.issparse(X) or self._dimension(X) > X.shape[1]

    def _features(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    def _rows(self, X: Any, name: str, *, copy: bool = True, empty: bool = False) -> Matrix:
        return as_objects(X, name) if self._takes_objects else as_matrix(X, name, copy=copy, empty=empty)

    def _centres(self, X: Matrix, rows: Array) -> Matrix:
        """What `_block` takes as B to stand for these training rows."""
        return X[rows]

    def _checked_block(self, A: Matrix, B: Matrix) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._finite(self._block(A, B))

    def _checked_features(self, X: Matrix) -> Matrix:
        if (count := self._dimension(X)) == math.inf:
            raise InputError(
                f"{self!r} has no finite feature map, so there is no explicit φ(x) or w. "
                "Use kernel(A, B) for inner products and decision_function for scores."
            )
        if self._enlarges(X) and count * max(X.shape[0], 8) > FEATURE_ENTRY_LIMIT:
            raise InputError(
                f"The feature map of {self!r} has {count:,} entries for each of {X.shape[0]:,} rows, more "
                f"than the limit of {FEATURE_ENTRY_LIMIT:,} in all. Use kernel(A, B) or decision_function."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            features = self._features(X)
        return features if features is X else self._finite(features)

    def _finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0][0]
            raise InputError(
                f"The kernel {self!r} overflows, or is not a number, at row {row}. "
                "Scale the features down, or lower the kernel's degree or gamma."
            )
        return values


class _Combined(Kernel):
    """A dataclass whose fields are kernels, but for a factor."""

    _operation: Any  # on the parts' values
    _as_text: Any  # format strings of the fields
    _as_latex: Any

    def __post_init__(self) -> None:
        if any(part._is_precomputed for part in self._parts.values()):
            raise InputError("Precomputed() cannot be combined. Add or multiply the matrices themselves.")

    @property
    def _parts(self) -> dict[str, Kernel]:
        return {name: part for name, part in vars(self).items() if name != "factor"}

    def _given(self: Any, X: Any, rows: Matrix) -> Any:
        return replace(self, **{name: part._given(X, rows) for name, part in self._parts.items()})

    def _fitted(self: Any, X: Matrix, weights: Array) -> Any:
        return replace(self, **{name: part._fitted(X, weights) for name, part in self._parts.items()})

    def _block(self, A: Matrix, B: Matrix) -> Array:
        return self._operation(*(part._block(A, B) for part in self._parts.values()))

    def _diagonal(self, X: Matrix) -> Array:
        return self._operation(*(part._diagonal(X) for part in self._parts.values()))

    @property
    def _is_psd(self) -> bool:
        return all(part._is_psd for part in self._parts.values())

    @property
    def _separates_all(self) -> bool:
        return self._is_psd and any(part._separates_all for part in self._parts.values())

    @property
    def _takes_objects(self) -> bool:
        return all(part._takes_objects for part in self._parts.values())

    @property
    def _latex(self) -> str:
        return self._as_latex.format_map(vars(self))

    def __repr__(self) -> str:
        return self._as_text.format_map(vars(self))


@dataclass(frozen=True, repr=False)
class _Pair(_Combined):
    left: Kernel
    right: Kernel

    def _feature_count(self, width: int) -> int | None:
        left = self.left._feature_count(width)
        right = self.right._feature_count(width)
        return self._operation(left, right) if left and right else None


class Sum(_Pair, kind="kernels.Sum"):
    """K₁ + K₂"""

    _operation = operator.add
    _as_text = "({left} + {right})"
    _as_latex = r"\left[{left._latex} + {right._latex}\right]"

    def _features(self, X: Matrix) -> Matrix:
        return np.hstack([dense(self.left._features(X)), dense(self.right._features(X))])


class Product(_Pair, kind="kernels.Product"):
    """K₁ · K₂"""

    _operation = operator.mul
    _as_text = "{left} * {right}"
    _as_latex = r"{left._latex} \cdot {right._latex}"

    def _features(self, X: Matrix) -> Matrix:
        products = np.einsum("ni,nj->nij", dense(self.left._features(X)), dense(self.right._features(X)))
        return products.reshape(X.shape[0], self._dimension(X))


@dataclass(frozen=True, repr=False)
class Scaled(_Combined, kind="kernels.Scaled"):
    """c · K, for c > 0"""

    kernel: Kernel
    factor: float

    _as_text = "{factor:g} * {kernel}"
    _as_latex = r"{factor:.4g} \cdot {kernel._latex}"

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["factor"] = as_number(self.factor, "A kernel's factor", above=0)

    def _operation(self, values: Array) -> Array:
        return self.factor * values

    def _feature_count(self, width: int) -> int | None:
        return self.kernel._feature_count(width)

    def _features(self, X: Matrix) -> Matrix:
        return math.sqrt(self.factor) * dense(self.kernel._features(X))
