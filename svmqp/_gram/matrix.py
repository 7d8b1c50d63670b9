"""The Gram matrix of a set of points: its blocks, its products and its factor."""

from __future__ import annotations

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import svmqp` quick
import scipy.sparse as sp

from svmqp._gram.expansion import expand
from svmqp._gram.tiled import as_tiled, is_in_use
from svmqp._linalg.arrays import EPS, Array, Matrix, dense, row_blocks, scaled_rows
from svmqp._linalg.factor import Factor, pivoted_cholesky
from svmqp._linalg.repeats import representatives
from svmqp._process import cached_property
from svmqp.kernels._base import Kernel

DEFAULT_CACHE_MB = 2000.0
WORTH_COMPILING = 3000  # rows, up to which numpy is done long before the compiler would be
FEW_POINTS = 8  # a term that reads more gets a column of its own
_CACHED_ENTRIES = 1 << 17  # a larger matrix is several times slower to transpose
_BEYOND_THE_CACHE = 2000  # rows. A smaller product is not worth waking the threads of scipy's own BLAS


class Gram:
    """K on every pair of `points`. Nothing of size n × n is made until `matrix` is read."""

    def __init__(self, kernel: Kernel, points: Matrix, matrix: Array | None = None) -> None:
        self.kernel = kernel
        self.points = points
        self.size: int = points.shape[0]
        if matrix is not None or kernel._is_precomputed:
            self.__dict__["matrix"] = dense(points) if matrix is None else matrix

    @property
    def is_stored(self) -> bool:
        return "matrix" in self.__dict__

    @cached_property
    def diagonal(self) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.kernel._finite(self.kernel._diagonal(self.points))

    @cached_property
    def matrix(self) -> Array:
        """The whole matrix, exactly symmetric."""
        block = self.kernel._checked_block(self.points, self.points)
        block *= 0.5
        return block + block.T

    @cached_property
    def psd_matrix(self) -> Array:
        """`matrix`, without the negative eigenvalues that a user's single-precision kernel leaves."""
        if self.kernel._is_psd:
            return self.matrix
        values, vectors = np.linalg.eigh(self.matrix)
        if values[0] >= -self.size * EPS * values[-1]:
            return self.matrix
        root = vectors * np.sqrt(np.maximum(values, 0.0))
        return root @ root.T

    @cached_property
    def factor(self) -> Factor:
        factor = pivoted_cholesky(self.psd_matrix)
        if self.source is None:
            return factor
        # Round-off must not set equal points apart, or a huge w could give them different scores.
        row_of = np.arange(self.size)
        row_of[self.source[factor.pivots]] = factor.pivots
        rows = row_of[self.source]
        rows[factor.pivots] = factor.pivots
        return Factor(factor.L[rows], factor.pivots)

    @cached_property
    def source(self) -> Array | None:
        """For each point, the one that stands for all its copies. None where no point is repeated."""
        if self.points.ndim != 2 or self.kernel._is_precomputed:
            return None
        source = representatives(self.points)
        return None if (source == np.arange(self.size)).all() else source

    def span(self, *, exact: bool) -> Matrix:
        """Columns that span the scores of all functions, or without `exact` perhaps more.

        Under RBF distinct points can have any scores, which a factor in float64 would hide.
        """
        if exact and not self.kernel._separates_all:
            return self.factor.columns
        points = sp.eye_array(self.size, format="csr")
        return points if self.source is None else points[self.source]

    def unresolved(self) -> Matrix:
        """Columns for the directions that the kernel has and `factor` may lack, each as long as its φ(x)."""
        if not self.kernel._separates_all:
            return sp.csr_array((self.size, 0))
        return scaled_rows(self.span(exact=True), np.sqrt(self.diagonal))

    def offset(self, coefficients: Array) -> float:
        """What the user's own kernel adds to every entry of `times(coefficients)`."""
        return 0.0

    def block(self, rows: Array | slice, columns: Array) -> Array:
        if self.is_stored:
            return self.matrix[(rows, columns) if isinstance(rows, slice) else np.ix_(rows, columns)]
        return self.kernel._checked_block(self.points[rows], self.points[columns])

    def times(self, coefficients: Array) -> Array:
        """G @ coefficients, from the columns whose coefficient is not zero."""
        used = np.flatnonzero(coefficients)
        if self.is_stored and (2 * len(used) > self.size or self.size < 500):
            if self.size < _BEYOND_THE_CACHE:
                return self.matrix @ coefficients
            return scipy.linalg.blas.dsymv(1.0, self.matrix.T, coefficients)  # reads half of the memory
        if self.is_stored:  # a sparse product reads those rows without copying them
            return (sp.csr_array((coefficients[used], used, [0, len(used)]), (1, self.size)) @ self.matrix)[0]
        if self.source is None:
            return expand(self.kernel, self.points, self.points[used], coefficients[used])
        # Equal points have equal kernel values, so each is needed only once.
        merged, is_first = np.bincount(self.source, coefficients), self.source == np.arange(self.size)
        used = np.flatnonzero(merged)
        return expand(self.kernel, self.points[is_first], self.points[used], merged[used])[
            is_first.cumsum()[self.source] - 1
        ]

    def images(self, rows: Matrix) -> Array:
        """G·rowsᵀ for sparse rows, in one pass over the columns of G that they read."""
        if rows.shape[0] == 1:
            return self.times(dense(rows)[0])[:, None]
        used = np.unique(rows.indices)
        coefficients = dense(rows[:, used])
        if self.is_stored:
            return (coefficients @ (self.matrix if len(used) == self.size else self.matrix[used])).T
        return expand(self.kernel, self.points, self.points[used], np.ascontiguousarray(coefficients.T))

    def between(self, rows: Matrix) -> Array:
        """rows·G·rowsᵀ for sparse rows. Those that read many points need no block of G of their own."""
        is_long = np.diff(rows.indptr) > FEW_POINTS
        short = scaled_rows(rows, ~is_long)
        used = np.unique(short.indices)
        short = short[:, used]
        square = self.block(used, used) if self.is_stored else Gram(self.kernel, self.points[used]).computed()
        products = np.empty((len(is_long),) * 2)
        for part in row_blocks(len(is_long), len(used), _CACHED_ENTRIES):
            products[:, part] = short @ (short[part] @ square).T
        products[:, is_long] = images = rows @ self.images(rows[is_long])
        products[is_long] = images.T
        return products

    def store(self, room: float) -> None:
        """Keep the whole matrix if it takes at most so many bytes."""
        if 8 * self.size**2 <= room:
            self.__dict__["matrix"] = self.computed()

    def computed(self, *, compiled: bool = False) -> Array:
        """The whole matrix, by compiled code where that is asked for, loaded already, or worth the wait."""
        if self.is_stored:
            return self.matrix
        is_worth = compiled or self.size > WORTH_COMPILING or is_in_use()
        tiled = as_tiled(self.kernel, self.points, self.points) if is_worth else None
        if tiled is None or (tiles := tiled.compiled()) is None:
            return self.matrix
        tiles.square(np.arange(self.size), matrix := np.empty((self.size, self.size)))
        return matrix


class CentredGram(Gram):
    """For a matrix that is PSD only where Σβ = 0. Centred it is PSD, and there only the intercept differs."""

    def __init__(self, given: Gram) -> None:
        super().__init__(given.kernel, given.points, centred(given.matrix))
        self._means = given.matrix.mean(axis=0)
        self.__dict__["diagonal"] = self.matrix.diagonal().copy()

    def offset(self, coefficients: Array) -> float:
        return float(self._means @ coefficients)


def centred(matrix: Array) -> Array:
    """The Gram matrix of φ(x) less its mean."""
    means = matrix.mean(axis=0)
    means -= means.mean() / 2
    return matrix - (means[:, None] + means)
