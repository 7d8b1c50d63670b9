"""The functions of a formulation, as one space: their points, their intercepts and their ridge."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp._form.space import Space, features_are_affordable, features_pay_off
from svmqp._form.stacked import Summand, stacked_space
from svmqp._gram.matrix import Gram
from svmqp._gram.validity import check_kernel
from svmqp._linalg.arrays import SINGLE_EPS, Array, Matrix, dense, runs, squared_norms, stack_rows
from svmqp._linalg.repeats import representatives
from svmqp._model import Expansion, Weights
from svmqp._programs.expressions import vector
from svmqp._programs.function import Function
from svmqp._programs.identity import Key, by_id
from svmqp._programs.layout import Layout
from svmqp._programs.memory import check_outputs_fit, check_weights_fit
from svmqp._programs.parse import Parser
from svmqp._programs.placeholders import Placeholder, ScoresOf
from svmqp.errors import InputError

_CONE_WEIGHTS = 300  # the most for a cone over w, which adds a row to the form for each
_WORTH_MERGING = 0.75  # of the rows of all calls. Merging fewer would only mix up the terms of a plain loss


@dataclass(eq=False)
class Use:
    """How a formulation uses one function. `ridge` is λ in λ‖w‖²/2."""

    function: Function
    points: Matrix
    calls: list[tuple[Any, Array]]  # each placeholder, and where its rows are among the points
    ridge: float
    reads_w: bool
    has_norm: bool = False  # other than in the ridge
    scale: float = 1.0  # of its features, so that the form's ridge is the same for all

    @property
    def needs_weights(self) -> bool:
        return self.reads_w or not (self.ridge or self.has_norm)

    def has_features(self, *, wanted: bool) -> bool:
        is_wanted = (wanted or self.needs_weights) and features_are_affordable(
            self.function.kernel, self.points
        )
        return self.reads_w or is_wanted or features_pay_off(self.function.kernel, self.points, 1.0)


class Functions:
    """Beside a kernel function, one whose weights matter is `written_out` as ordinary variables.

    A problem brings the `space` of its one function.
    """

    def __init__(self, uses: list[Use], *, wants_features: bool = False, space: Space | None = None) -> None:
        featured = [
            use for use in uses if (space.explicit if space else use.has_features(wanted=wants_features))
        ]
        explicit = featured == uses
        for use in uses:
            if explicit and use.function._outputs > 1:
                check_outputs_fit(use.function, use.points)
        self.written_out = {
            use.function: _variables_for(use.function)
            for use in featured
            if use.needs_weights and not explicit
        }
        self.uses = uses = [use for use in uses if use.function not in self.written_out]
        largest = max(use.ridge for use in uses)
        for use in uses:
            if use.ridge and not use.reads_w:
                use.scale = (largest / use.ridge) ** 0.5
                use.ridge = largest
        summands = [
            Summand(Gram(use.function.kernel, use.points), use.function._outputs, use.scale) for use in uses
        ]
        self.space = space or stacked_space(
            summands, explicit=explicit, keep_columns=any(use.reads_w for use in uses)
        )
        self.ridge: Any = largest
        if any(use.ridge != largest for use in uses):
            self.ridge = np.repeat(
                [use.ridge for use in uses], [each.stop - each.start for each in self.space.groups]
            )

    def spelled_out(self) -> dict[int, Any]:
        """By Python's id, a cone over w for each unsquared norm of a few features.

        Each weight then has a multiplier of its own, so a huge column costs the others no digits.
        """
        is_narrow = self.space.explicit and self.space.dimension <= _CONE_WEIGHTS
        return {
            id(use.function._norm): cp.norm(vector(use.function.w))
            for use in self.uses
            if use.has_norm and is_narrow
        }

    def write_out(self, variables: Iterable[Any]) -> dict[int, Any]:
        """By Python's id, what takes the place of each placeholder of such a function."""
        twins: dict[int, Any] = {}
        for function, (w, w0) in self.written_out.items():
            twins |= {id(function._w): w, id(function._w0): w0, id(function._norm): cp.norm(vector(w))}
            for scores in _calls(function, variables):
                products = function.kernel._checked_features(scores.rows) @ w
                twins[id(scores)] = products + w0 if function._has_intercept else products
        return twins

    def layout(self, parser: Parser) -> Layout:
        space = self.space
        layout = Layout(space.gram.size, space.dimension if any(use.reads_w for use in self.uses) else 0)
        for use, points, columns in zip(self.uses, space.point_groups, space.groups, strict=True):
            function = use.function
            own = np.arange(layout.points)[points].reshape(function._outputs, -1)
            layout.places |= {scores: own[:, at].ravel() for scores, at in use.calls}
            if use.reads_w:
                layout.places[function.w] = np.arange(layout.points, layout.model_size)[columns]
            if function._has_intercept:
                name = parser.name("w0" if len(self.uses) == 1 else f"{function._name}_w0")
                layout.intercepts[own.T] = layout.add(name, function._w0)
        for variable in parser.variables.values():
            if not isinstance(variable, Placeholder):
                layout.add(parser.name(variable.name()), variable)
        return layout

    def values(self, norms: list[float], *, any_w: bool) -> dict[int, Any]:
        """Each ‖w‖ in the user's units, and with `any_w` some w of that length."""
        values: dict[int, Any] = {}
        for use, norm in zip(self.uses, norms, strict=True):
            values[use.function._norm.id] = length = use.scale * norm
            if any_w and (w := use.function._w) is not None:
                values[w.id] = np.broadcast_to(length / w.size**0.5, w.shape)
        return values

    def scales(self, norm_id: int) -> Array:
        """For each entry of a model's vector, its factor in this norm."""
        scales = np.zeros(self.space.dimension)
        for use, group in zip(self.uses, self.space.groups, strict=True):
            if use.function._norm.id == norm_id:
                scales[group] = use.scale
        return scales

    def predictor(self, function: Function, vector: Array, values: Mapping[int, Any]) -> tuple[Any, Array]:
        """The terms and the intercepts of a `Model`."""
        outputs = function._outputs
        if function in self.written_out:
            w, w0 = self.written_out[function]
            terms: Any = Weights(values[w.id].reshape(-1, outputs))
        else:
            k = [use.function for use in self.uses].index(function)
            use = self.uses[k]
            own = vector[self.space.groups[k]].reshape(outputs, -1).T
            terms = (
                Weights(use.scale * own, self.space.columns)
                if self.space.explicit
                else _expansion(use, own)[0]
            )
            w0 = function._w0
        return terms, np.zeros(outputs) + values.get(w0.id, 0.0)

    def supports(self, coefficients: Array) -> dict[Key, tuple[Expansion, Array]]:
        """For each function, its points with a non-zero coefficient, and which rows of its calls they are."""
        return {
            use.function._key: _expansion(use, coefficients[at].reshape(use.function._outputs, -1).T)
            for use, at in zip(self.uses, self.space.point_groups, strict=True)
        }


def _expansion(use: Use, coefficients: Array) -> tuple[Expansion, Array]:
    is_used: Any = coefficients.any(axis=1)
    centres = use.function.kernel._centres(use.points, np.flatnonzero(is_used))
    rows = np.flatnonzero(is_used[np.concatenate([at for _, at in use.calls])])
    return Expansion(centres, use.scale**2 * coefficients[is_used]), rows


def _calls(function: Function, variables: Iterable[Any]) -> list[Any]:
    calls = by_id(each for each in variables if isinstance(each, ScoresOf) and each.function is function)
    return calls or [function._first]


def use_of(function: Function, parser: Parser) -> Use:
    calls = _calls(function, parser.variables.values())
    if function.kernel._is_precomputed:
        points = function._first.rows
        places = [_among(function, each.rows) for each in calls]
    else:
        points = stack_rows(*(each.rows for each in calls)) if len(calls) > 1 else calls[0].rows
        place = np.arange(points.shape[0])
        if len(calls) > 1 and points.ndim == 2:
            kept, merged = np.unique(representatives(points), return_inverse=True)
            if len(kept) <= _WORTH_MERGING * len(place):
                points = points[kept]
                place = merged
        places = [place[rows] for rows in runs(each.shape[0] for each in calls)]
    check_kernel(function.kernel, points)
    if reads_w := function._w is not None and function._w.id in parser.variables:
        check_weights_fit(function.kernel, points, function.w.size)
    ridge = 2 * parser.squared_norms.get(function._norm.id, 0.0)
    return Use(
        function,
        points,
        list(zip(calls, places, strict=True)),
        ridge,
        reads_w,
        function._norm.id in parser.norms,
    )


def _among(function: Function, rows: Matrix) -> Array:
    """Which rows of a precomputed Gram matrix these are."""
    G = function._first.rows
    if rows is G:
        return np.arange(len(G))
    rows = dense(rows)
    distances = squared_norms(G) - 2 * rows @ G.T
    nearest = distances.argmin(axis=1)
    if np.abs(rows - G[nearest]).max() > 64 * SINGLE_EPS * np.abs(G).max():  # as much as symmetrising moved
        raise InputError(
            f"{function._name} has a precomputed kernel, so it can be fitted only at rows of the matrix that "
            "it saw first. Add the other points to that matrix, and index the scores."
        )
    return nearest


def _variables_for(function: Function) -> tuple[Any, Any]:
    w = cp.Variable(function.w.shape, name=f"{function._name}_w")
    return w, cp.Variable(function._shape, name=f"{function._name}_w0")
