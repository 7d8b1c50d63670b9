"""The form: minimise R(w) + cᵀu + Σₖ hₖ(tₖ − (S·Φw + A·w + B·u)ₖ). docs/architecture.md explains it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.rows import RowForm
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._linalg.arrays import EPS, Array, Matrix, Wide, lengths, or_one, scaled_columns
from svmqp._process import cached_property


class Regulariser(NamedTuple):
    """R(w) = Σ l1·|wⱼ| + ridge·wⱼ²/2. Each may have an entry for every wⱼ.

    Over a Gram matrix there is no l1, and the ridge of each function is 1 or 0.
    """

    ridge: Any = 1.0
    l1: Any = 0.0

    @property
    def is_radial(self) -> bool:
        """Whether it depends on ‖w‖ alone, as the representer theorem needs."""
        return not (np.count_nonzero(self.l1) or np.ndim(self.ridge))

    @property
    def is_ridge(self) -> bool:
        return self.is_radial and self.ridge == 1

    def value(self, space: Space, vector: Array, products: Array) -> Any:
        absolute = np.sum(self.l1 * np.abs(vector), dtype=products.dtype)
        return absolute + space.squared_norm(vector, products, self.ridge) / 2

    def at_length(self, length: Any) -> Any:
        """About what a w of this length costs."""
        return length * (np.min(self.l1) + np.min(self.ridge) * length / 2)


@dataclass(frozen=True, eq=False)
class Block:
    """Terms that were stated together."""

    name: str  # of their multipliers, in the dual program
    rows: slice
    shape: tuple[int, ...]
    residual: str = ""  # the certificate's name for their violation
    title: str = ""  # how an error names them, if they can contradict other constraints
    cure: str = ""  # what loosens them, where float64 cannot resolve the room that they leave
    size: float = 0.0  # what a violation is measured against; by default, the size of what each term reads
    formula: Any = None  # a function of (targets, readings), independent of `Terms`


@dataclass(frozen=True)
class Free:
    """A named part of u."""

    name: str
    columns: slice
    shape: tuple[int, ...] = ()
    is_intercept: bool = False


class Unknowns(NamedTuple):
    """A model. `norms` has ‖w‖ for each function."""

    products: Any
    w: Any
    u: Any
    norms: list[Any]


@dataclass(frozen=True, eq=False)
class PrimalPoint:
    """A model, with its products ⟨w, φ(x)⟩ at every point of the space and their round-off."""

    vector: Array
    u: Array
    products: Array
    error: Array

    @property
    def is_precise(self) -> bool:
        return self.products.dtype.type is Wide


class Norm(NamedTuple):
    """The term in this `row` must read at least ‖scales ∘ w‖, where otherwise it would have to read 0."""

    row: int
    scales: Array  # 0 outside one function's part of the vector, and over a Gram matrix the same within it


@dataclass(frozen=True)
class Part:
    """One of the user's constraints. It is one block, or two for `|a| <= b`."""

    name: str
    shape: tuple[int, ...]
    in_list: bool
    blocks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Candidate:
    """An unproved answer. Only β is needed: the rest follows from it where a solver does not say better."""

    beta: Array
    w: Array | None = None  # in the explicit features, or without them the coefficients of its expansion
    u: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Form:
    """The objective that a user sees is `weight` times that of the form, plus `constant`."""

    source: Any  # the problem or formulation, for errors, displays and the solution
    space: Space
    regulariser: Regulariser
    terms: Terms
    on_scores: Matrix | None  # S; None is the identity
    on_w: Matrix | None = None  # A; None is zero
    on_free: Matrix  # B, dense where it has few columns
    costs: Array  # c
    blocks: tuple[Block, ...]
    free: tuple[Free, ...]
    samples: int  # this many leading terms come from the data, and set the scale of the others
    origin: Array  # u is measured from here, so that a large mean costs no digits
    directions: Array  # rows along which u is worth optimising with w fixed
    constant: float = 0.0
    weight: float = 1.0
    norms: tuple[Norm, ...] = ()
    # Of a slack budget with no side constraints: the soft margin at C = 1. This form's terms are that one's
    # margins, ξ ≥ 0 and the limit, whose multiplier is the C with the same answer. Its u is w₀ and ξ.
    soft_margin: Form | None = None
    # Where the user wrote expressions: their constraints, and the way back to their variables. The
    # certificate checks the form against `lowering.evaluate`.
    parts: tuple[Part, ...] = ()
    lowering: Any = None

    @property
    def stated(self) -> Form:
        """The form with the user's own variables and constraints, before any were folded."""
        return self.lowering.stated if self.lowering else self

    @property
    def zero(self) -> Candidate:
        return Candidate(np.zeros(len(self.terms)))

    @cached_property
    def rows_by_name(self) -> dict[str, slice]:
        return {block.name: block.rows for block in self.blocks}

    @cached_property
    def score_matrix(self) -> Matrix:
        """S, also where it is the identity."""
        return sp.eye_array(len(self.terms), format="csr") if self.on_scores is None else self.on_scores

    @property
    def scores_read(self) -> Array:
        """How many scores each term reads."""
        return np.diff(self.score_matrix.indptr)

    def columns(self, name: str) -> slice:
        """Where this variable is in u. Empty if there is none."""
        return next((free.columns for free in self.free if free.name == name), slice(0))

    def readings(self, products: Array, vector: Array, u: Array | None = None) -> Array:
        """S·Φw + A·w + B·u, in the precision of the products."""
        values = products if self.on_scores is None else self.on_scores @ products
        if self.on_w is not None:
            values = values + self.on_w @ vector.astype(products.dtype)
        return values if u is None or not len(u) else values + self.on_free.dot(u)

    def reading_sizes(self, products: Array, vector: Array | None = None) -> Array:
        """|S|·products + |A|·vector, for sizes or errors."""
        sizes = products if self.on_scores is None else abs(self.on_scores) @ products
        return sizes if vector is None or self.on_w is None else sizes + abs(self.on_w) @ vector

    def length(self, model: PrimalPoint, scales: Any = 1.0) -> Any:
        """‖scales ∘ w‖, where the scales are the same over each function's points."""
        return np.sqrt(self.space.squared_norm(model.vector, model.products, scales**2))

    def coefficients(self, beta: Array) -> Array:
        """Sᵀβ: the coefficient of each point in w."""
        return beta if self.on_scores is None else self.on_scores.T @ beta

    def pull(self, beta: Array, *, precise: bool) -> tuple[Array, Array]:
        """ΦᵀSᵀβ + Aᵀβ as a model's vector, with its round-off. Under ridge this is w."""
        beta = beta.astype(Wide) if precise else beta
        values, error = self.space.combination(self.coefficients(beta), precise=precise)
        return values if self.on_w is None else values + self.on_w.T @ beta, error

    def term_matrix(self, coordinates: Matrix, columns: Array | None = None) -> Matrix:
        """S·Φ + A, or some of its columns, where the points have these coordinates."""
        S, A = self.on_scores, self.on_w
        if columns is not None:
            coordinates = coordinates[:, columns]
            A = None if A is None else A[:, columns]
        # Terms that read w alone, such as signs, would fill a dense matrix with zeros.
        if A is not None and 2 * np.count_nonzero(self.scores_read) < len(self.terms):
            coordinates = sp.csr_array(coordinates)
        matrix = coordinates if S is None else S @ coordinates
        return matrix if A is None else matrix + A

    def penalties_over(self, coordinates: Matrix) -> tuple[Regulariser, tuple[Norm, ...]]:
        """The regulariser and the norms, for weights on the features or on a factor of the Gram matrix."""
        space = self.space
        if coordinates is space.features or not (self.norms or np.ndim(self.regulariser.ridge)):
            return self.regulariser, self.norms
        # Each column of a factor belongs to the function of its pivot, which has one ridge and one scale.
        own = np.zeros(coordinates.shape[1], int)
        pivots = np.resize(space.gram.factor.pivots, len(own))
        for points, part in zip(space.point_groups, space.groups, strict=True):
            own[pivots >= points.start] = part.start
        ridge = np.broadcast_to(self.regulariser.ridge, space.dimension)[own]
        return Regulariser(ridge), tuple(Norm(row, scales[own]) for row, scales in self.norms)

    def unknowns(self, model: PrimalPoint) -> Unknowns:
        """A model in float64 and in the user's own terms."""
        vector, products = model.vector, model.products
        norms = [math.sqrt(self.space.squared_norm(vector[own], products[own])) for own in self.space.groups]
        return Unknowns(products.astype(float), vector, (self.origin + model.u).astype(float), norms)

    def moved_to(self, origin: Array) -> Form:
        """The same problem with u measured from `origin`, and every constant taken out of its terms."""
        terms = self.terms
        step = origin - self.origin
        target = terms.target - self.on_free.dot(step)
        is_linear = terms.lower == terms.upper
        taken = float(self.costs @ step + terms.upper[is_linear] @ target[is_linear])
        terms = replace(terms, target=np.where(is_linear & (terms.upper != 0), 0.0, target))
        return replace(self, terms=terms, origin=origin, constant=self.constant + self.weight * taken)

    @cached_property
    def has_costs(self) -> bool:
        """Whether the objective has a linear part, so that it can be negative and β = 0 is not feasible."""
        terms = self.terms
        is_linear: Any = self.costs.any() or (terms.lower > 0).any() or (terms.upper < 0).any()
        return is_linear or any(atom.can_be_negative for atom, *_ in terms.atoms)

    @cached_property
    def is_hard_margin(self) -> bool | np.bool:
        """Whether every term is a constraint that w = 0 fails and that a longer w only helps."""
        terms = self.terms
        return terms.is_constraint.all() and (terms.side * terms.target > 0).all() and not self.has_costs

    @property
    def is_radial(self) -> bool:
        """Whether the objective depends on each w only by its scores and its norm."""
        return self.on_w is None and (self.regulariser.is_radial or not self.space.explicit)

    @property
    def is_quadratic(self) -> bool:
        return not (self.terms.atoms or self.norms)

    @property
    def curved_part(self) -> str:
        """What keeps it from being a quadratic program, in the user's words."""
        terms = self.stated.terms
        for block in self.stated.blocks:
            if not terms.is_box[block.rows].all():
                if block.title:
                    return f"the constraint {block.title}"
                return "the logistic loss" if terms.logistic[block.rows].any() else "the objective"
        return "a norm that is not squared"

    @cached_property
    def unpenalised_rows(self) -> RowForm | None:
        """The row form that it would be under ridge."""
        return replace(self, regulariser=Regulariser()).rows

    @property
    def is_smooth_fit(self) -> bool:
        """Whether it is a loss with no corner for each row of explicit features, and one penalty for all."""
        rows = self.unpenalised_rows
        is_uniform = not any(map(np.ndim, self.regulariser))
        if rows is None or rows.total or not (is_uniform and self.space.explicit):
            return False
        return bool((rows.is_curved | (rows.limit == 0)).all())

    @property
    def is_in_span(self) -> bool:
        """Whether the optimum has w = ΦᵀSᵀβ, so that it is a kernel expansion that β determines."""
        return self.regulariser.is_ridge and self.on_w is None and not self.norms

    @cached_property
    def target_size(self) -> float:
        """The typical size of a score."""
        terms = self.terms.take(slice(self.samples))
        return np.abs(terms.target).max(where=terms.lower < terms.upper, initial=0.0) or 1.0

    @cached_property
    def gains(self) -> Array:
        """How strongly each term reads the scores, or 0 if it reads only free variables."""
        gains = np.ones(len(self.terms)) if self.on_scores is None else lengths(self.on_scores)
        if self.on_w is not None:
            gains += lengths(scaled_columns(self.on_w, 1 / or_one(self.space.feature_sizes)))
        for row, scales in self.norms:
            gains[row] = scales.max() / (self.space.lengths.mean() or 1.0)
        return gains

    @cached_property
    def rows(self) -> RowForm | None:
        """The same form for the methods that take only this case, if it is one."""
        terms = self.terms
        count = len(self.costs)
        if not self.is_in_span or self.on_scores is not None:
            return None
        widths = np.ravel(terms.epsilon)
        epsilon = float(widths.max())
        is_alike = epsilon - widths.min() <= 4 * EPS * (np.abs(terms.target).max() + epsilon)
        if terms.atoms:
            is_logistic = terms.logistic & (np.abs(terms.inner) == 1)
            is_alike &= (is_logistic | (terms.limit == 0)).all() and not terms.target.any()
        is_plain = (terms.lower <= 0).all() and (terms.upper >= 0).all()
        if not (is_alike and is_plain) or count > 1 or not (self.on_free == 1).all():
            return None
        return RowForm.of_terms(replace(terms, epsilon=epsilon), count == 1, float(self.costs.sum()))
