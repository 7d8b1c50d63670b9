"""Affine side constraints as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp._arrays import Array, Matrix
from svmqp.errors import InputError


@dataclass(frozen=True)
class Part:
    """One of the user's constraints. `|a| <= b` has two runs of rows, and any other has one."""

    name: str
    shape: tuple[int, ...]
    runs: tuple[slice, ...]
    in_list: bool


@dataclass(frozen=True, eq=False)
class Affine:
    """on_w·w + on_scores·f + on_w0·w₀ + on_slack·ξ ≤ bound, or = where `equality`. Matrices are CSR.

    f covers the training rows and then the points of every `v.f(Z)`.
    """

    on_w: Matrix | None
    on_scores: Matrix
    on_w0: Array
    on_slack: Matrix | None
    bound: Array
    equality: Array
    parts: tuple[Part, ...]

    @property
    def on_shift(self) -> Array:
        """How each row moves when w₀ does, and every score with it. Sums that cancel are exactly 0."""
        shift = self.on_w0 + self.on_scores.sum(axis=1)
        return np.where(np.abs(shift) > 1e-13 * abs(self.on_scores).sum(axis=1), shift, 0.0)

    def excess(self, w: Array, scores: Array, w0: float, slack: Array) -> Array:
        """Left side minus right side."""
        values = self.on_scores @ scores + self.on_w0 * w0 - self.bound
        if self.on_w is not None:
            values = values + self.on_w @ w.astype(values.dtype)
        if self.on_slack is not None:
            values = values + self.on_slack @ slack
        return values

    def sizes(self, w_size: float, score_size: float) -> Array:
        """The size of each row's terms, against which a violation is measured."""
        sizes = np.abs(self.bound) + (np.abs(self.on_w0) + abs(self.on_scores).sum(axis=1)) * score_size
        for matrix, size in ((self.on_w, w_size), (self.on_slack, score_size)):
            if matrix is not None:
                sizes = sizes + abs(matrix).sum(axis=1) * size
        return np.where(sizes > 0, sizes, 1.0)

    def rows_of(self, name: str) -> Array:
        runs = [run for part in self.parts if part.name == name for run in part.runs]
        return np.concatenate([np.arange(run.start, run.stop) for run in runs])

    def flatten(self, multipliers: Mapping[str, Any], excess: Array) -> Array:
        """The inverse of `by_name`. The multiplier of `|a| <= b` goes to the side that is nearer."""
        nu = np.zeros(len(self.bound))
        names = list(dict.fromkeys(part.name for part in self.parts))
        if not isinstance(multipliers, Mapping) or set(multipliers) != set(names):
            raise InputError(
                f"multipliers must be a dict with one entry for each of the constraints {names}."
            )
        for name in names:
            parts = [part for part in self.parts if part.name == name]
            try:
                given = multipliers[name] if parts[0].in_list else [multipliers[name]]
                for part, value in zip(parts, given, strict=True):
                    values = np.asarray_chkfinite(value, float).reshape(part.shape).ravel(order="F")
                    nearer = np.argmax([excess[run] for run in part.runs], axis=0)
                    for side, run in enumerate(part.runs):
                        nu[run] = np.where(nearer == side, values, 0.0)
            except (TypeError, ValueError):
                shapes = [part.shape for part in parts]
                raise InputError(
                    f"multipliers[{name!r}] must be finite numbers in its constraints' shapes, {shapes}."
                ) from None
        return nu


def by_name(parts: tuple[Part, ...], nu: Array) -> dict[str, Any]:
    """Multipliers in the shape the user wrote: a number, an array, or a list of them."""
    named: dict[str, Any] = {}
    for part in parts:
        values = np.sum([nu[run] for run in part.runs], axis=0)
        is_shaped = values.size == np.prod(part.shape)  # a cone's multiplier has its own size
        value = values.reshape(part.shape, order="F") if is_shaped else values
        value = float(value) if value.ndim == 0 else value
        named[part.name] = [*named.get(part.name, []), value] if part.in_list else value
    return named
