"""An answer key: a solution in fractions, proved optimal."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, zip_longest

import numpy as np

from svmqp._analysis.answers import Coefficients
from svmqp._analysis.exact_kkt import NotProved, RationalOptimum, RationalProblem
from svmqp._analysis.optimal_set import OptimalSet
from svmqp._analysis.rational import as_fractions, common_denominator, is_semidefinite
from svmqp._display import latex, monomials
from svmqp._inputs import check_limit, check_type
from svmqp._linalg.arrays import Array, dense
from svmqp._problem import Problem
from svmqp._programs.setup import form_of
from svmqp._solving.options import checked_options
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solved
from svmqp._stored import Stored
from svmqp.errors import InputError, SolveError
from svmqp.kernels import Linear, Polynomial

MAX_ROWS = 200
MAX_FREE = 30
MAX_FEATURES = 500
MAX_PRECOMPUTED_ROWS = 40
_LARGEST_DENOMINATOR = 10**9  # of a precomputed matrix as a whole: beyond it, entries are rounded irrationals
_AGREEMENT = 1e-6
_WORTH_OF_EVENNESS = 6  # rows that are alike get equal α, unless denominators grow by more than this factor
_SHOWN = 12
_SMALLER = "Use fewer rows or features, or rely on solution.certificate."


@dataclass(frozen=True, repr=False)
class Exact(Stored, kind="Exact"):
    """Fractions that meet every KKT condition exactly. `unique` is False if another α or w₀ does too.

    A polynomial kernel's features hold square roots, so there `w` is the coefficient of each plain monomial
    in f − w₀, in the order of `kernel.features`; `monomials` names them.
    A precomputed kernel's `w` is empty.
    """

    alpha: tuple[Fraction, ...]
    w: tuple[Fraction, ...]
    w0: Fraction
    w0_interval: tuple[Fraction, Fraction]
    objective: Fraction
    _alpha_is_unique: bool
    _monomials: tuple[tuple[int, ...], ...]

    @property
    def unique(self) -> bool:
        return self._alpha_is_unique and self.w0_interval[0] == self.w0_interval[1]

    @property
    def monomials(self) -> tuple[str, ...]:
        """What each entry of `w` multiplies."""
        return tuple(latex.plain(formula).replace(" ", "") for formula in self._formulas())

    def _formulas(self) -> list[str]:
        width = 1 + max(chain(*self._monomials), default=0)
        return [monomials.formula(monomial, width) for monomial in self._monomials]

    def __repr__(self) -> str:
        return latex.in_columns(self._lines()).replace("½", "1/2")

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {latex.scientific(latex.aligned(self._lines()))}$"

    def _lines(self) -> list[tuple[str, str]]:
        low, high = self.w0_interval
        lines = self._alpha_lines()
        w = _vector(map(_number, self.w))
        if any(len(monomial) != 1 for monomial in self._monomials):
            lines += [
                ("w", rf"{w}\text{{ on }}{_vector(self._formulas())}"),
                ("f(x) - w_0", self._polynomial()),
            ]
        elif self.w:
            lines.append(("w", w))
        lines += [
            ("w_0", _number(self.w0)),
            (r"\text{objective}", _number(self.objective)),
            ("", r"\text{The KKT conditions hold exactly.}"),
        ]
        if low < high:
            lines.append(("", rf"w_0\text{{ is not unique: }}{_number(low)} \le w_0 \le {_number(high)}"))
        if not self._alpha_is_unique:
            lines.append(("", r"\alpha\text{ is not unique: the rows on the margin are dependent.}"))
        return lines

    def _alpha_lines(self) -> list[tuple[str, str]]:
        """A long α is mostly zeros and bounds, so it is listed by value."""
        if len(self.alpha) <= _SHOWN:
            return [(r"\alpha", _vector(map(_number, self.alpha)))]
        lines = []
        for value in sorted(set(self.alpha) - {0}, reverse=True):
            rows = [str(row) for row, each in enumerate(self.alpha) if each == value]
            for start in range(0, len(rows), _SHOWN):
                part = rows[start : start + _SHOWN]
                lines.append(
                    rf"{_number(value)}\text{{ in {'rows' if part[1:] else 'row'} }}" + r",\, ".join(part)
                )
        zeros = r"0\text{ in the other rows. }" if 0 in self.alpha else ""
        return list(zip_longest([r"\alpha"], [*lines, zeros + r"\text{Rows count from 0.}"], fillvalue=""))

    def _polynomial(self) -> str:
        terms = []
        for formula, value in zip(self._formulas(), self.w, strict=True):
            if value:
                factors = [each for each in (_number(abs(value)), formula) if each != "1"] or ["1"]
                terms.append(" ".join(["-" if value < 0 else "+", *factors]))
        text = " ".join(latex.shortened(terms, _SHOWN, r"+ \dots"))
        return "{-}" + text[2:] if text.startswith("-") else text[2:] or "0"


def _number(value: Fraction) -> str:
    if value < 0:  # in braces, TeX does not space the sign as a subtraction
        return f"{{-{_number(-value)}}}"
    if max(value.numerator, value.denominator) >= 10**12:
        return rf"{float(value):.8g}\dots"
    return str(value) if value.denominator == 1 else rf"\tfrac{{{value.numerator}}}{{{value.denominator}}}"


def _vector(entries: Iterable[str]) -> str:
    return "(" + r",\, ".join(latex.shortened([*entries], _SHOWN)) + ")"


def exact(solution: Solution) -> Exact:
    """α, w, w₀ and the objective as fractions, for a hinge problem whose kernel values are rational.

    The data is read as written, 0.1 as 1/10. A solution that is not the optimum raises SolveError.
    """
    _check(solution)
    problem = solution.problem
    # Solved again, so that the key is the same whoever computed the solution.
    rational = RationalProblem(problem)
    optimal = OptimalSet(solved(form_of(problem), checked_options())[0])
    is_unique = bool(optimal.is_point())
    try:
        optimum = (
            _proved(rational, optimal, optimal.solution.alpha) if is_unique else _simplest(rational, optimal)
        )
        _check_agreement(solution, optimum, optimal.nearest_alpha(solution.alpha))
    except NotProved as fault:
        raise SolveError(
            f"This solution is not the exact optimum: {fault}. Pass a polished one, from solve(problem).",
            solution=solution,
        ) from None
    alpha, (low, high), objective, _ = optimum
    w = rational.coefficients(alpha)
    key = Exact(
        tuple(alpha), tuple(w.values()), (low + high) / 2, (low, high), objective, is_unique, tuple(w)
    )
    if not isinstance(problem.kernel, Polynomial):
        return key
    named = Coefficients(key.w)
    named.names = key.monomials
    named.factors = monomials.factors(problem.kernel, problem.X.shape[1])
    return replace(key, w=named)


def _simplest(rational: RationalProblem, optimal: OptimalSet) -> RationalOptimum:
    """Of many optimal α, an evenly spread one, unless one on few rows has much smaller denominators."""
    corner = _proved(rational, optimal, optimal.corner())
    with suppress(NotProved, InputError):
        even = _proved(rational, optimal, optimal.solution.alpha)
        if common_denominator(even.alpha) <= _WORTH_OF_EVENNESS * common_denominator(corner.alpha):
            return even
    return corner


def _proved(rational: RationalProblem, optimal: OptimalSet, alpha: Array) -> RationalOptimum:
    """Take the roles of this α: first with each entry that is near a bound put there, then as they are."""

    def attempt(nearness: float) -> RationalOptimum:
        in_support = alpha > nearness * alpha.max()
        at_limit = in_support & (alpha >= optimal.limits(alpha) * (1 - nearness))
        free = np.flatnonzero(in_support & ~at_limit)
        check_limit(len(free), MAX_FREE, "exact takes", "free support vectors", _SMALLER)
        return rational.optimum(free, at_limit)

    for nearness in (1e-10, _AGREEMENT):
        with suppress(NotProved):
            return attempt(nearness)
    return attempt(0.0)


def _check_agreement(solution: Solution, optimum: RationalOptimum, alpha: Array) -> None:
    """The right roles with wrong numbers are still a wrong solution. `alpha` is the nearest optimal one."""
    w0 = np.clip(solution.w0, *np.array(optimum.w0_interval, float))
    predicted = solution.decision_function(solution.problem.X) - solution.w0
    for name, given, proved, least_size in (
        ("α", solution.alpha, alpha, 0),
        ("w₀", solution.w0, w0, 1),
        ("f(x)", predicted, optimum.products.astype(float), 1),
        ("objective", solution.objective, float(optimum.objective), 0),
    ):
        if not (error := np.abs(given - proved).max()) <= _AGREEMENT * max(least_size, np.abs(proved).max()):
            raise NotProved(f"its {name} is off by {error:.1e}")


def _check(solution: Solution) -> None:
    check_type(solution, Solution, "exact takes a solution, as in exact(solve(problem))")
    problem = solution.problem
    if not problem._is_textbook:
        raise InputError(
            "exact takes hard_margin, soft_margin and slack_budget, with no side constraints. For other "
            "problems rely on solution.certificate."
        )
    if problem.budget and solution.C == 0:
        raise InputError("The budget does not bind, so w = 0 and α = 0. Choose a smaller budget.")
    if problem.kernel._is_precomputed:
        _check_matrix(problem)
    else:
        _check_kernel(problem)


def _check_matrix(problem: Problem) -> None:
    check_limit(len(problem.y), MAX_PRECOMPUTED_ROWS, "exact takes a precomputed matrix of", "rows", _SMALLER)
    matrix = as_fractions(dense(problem.X))
    if common_denominator(matrix) > _LARGEST_DENOMINATOR:
        raise InputError(
            "exact needs rational kernel values, and this matrix holds long decimals. Give it whole numbers, "
            "simple fractions or short decimals, or rely on solution.certificate."
        )
    if not is_semidefinite(matrix):  # without that, the KKT conditions prove nothing
        raise InputError(
            "Read exactly, this matrix is not positive semidefinite, as happens when entries are rounded. "
            "Give the exact values, or rely on solution.certificate."
        )


def _check_kernel(problem: Problem) -> None:
    if not (isinstance(problem.kernel, Linear | Polynomial) and problem.kernel._is_psd):
        raise InputError(
            f"exact needs rational kernel values, and cannot take {problem.kernel!r}. Use Linear(), "
            "Polynomial(p) with coef0 ≥ 0, or Precomputed() with a matrix of fractions."
        )
    check_limit(len(problem.y), MAX_ROWS, "exact takes", "rows", _SMALLER)
    check_limit(problem.kernel._dimension(problem.X), MAX_FEATURES, "exact takes", "features", _SMALLER)
