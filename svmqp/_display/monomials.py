"""The names of a polynomial kernel's features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from svmqp._display import latex
from svmqp._linalg.arrays import Array
from svmqp.kernels import Polynomial

Monomial = tuple[int, ...]  # the columns that are multiplied; none for the constant


def monomials(kernel: Polynomial, width: int) -> list[Monomial]:
    """In the order of `kernel.features`."""
    products = combinations_with_replacement(range(-(kernel.coef0 != 0), width), kernel.degree)
    return [tuple(column for column in factors if column >= 0) for factors in products]


def factors(kernel: Any, width: int) -> Array:
    """What multiplies each plain monomial in φ(x), such as the √2 of √2 x₁x₂."""
    return kernel.features(np.ones((1, width)))[0]


def formula(monomial: Monomial, width: int, names: Sequence[str] | None = None) -> str:
    """In LaTeX."""

    def variable(column: int) -> str:
        return latex.text(names[column]) if names else f"x_{{{column + 1}}}" if width > 1 else "x"

    powers = [variable(j) + (f"^{{{power}}}" if power > 1 else "") for j, power in Counter(monomial).items()]
    return (r" \cdot " if names else " ").join(powers) or "1"


def feature_formulas(kernel: Any, width: int, names: Sequence[str] | None = None) -> list[str]:
    """Each entry of φ(x), in LaTeX."""
    formulas = []
    for monomial, factor in zip(monomials(kernel, width), factors(kernel, width), strict=True):
        size, square = f"{factor:.6g}", f"{factor**2:.6g}"
        size = size if len(size) <= len(square) + 1 else rf"\sqrt{{{square}}}"
        name = formula(monomial, width, names)
        formulas.append(name if size == "1" else rf"{size}\, {name}" if monomial else size)
    return formulas
