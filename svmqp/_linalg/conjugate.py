"""Conjugate gradients, for the systems that are too large to factor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp._watch import Watch

_MOST_STEPS = 1000  # any iterate is a descent direction, so Newton's method can go on from there


def dot(a: Array, b: Array) -> float:
    """aᵀb without BLAS, whose threads would go on spinning on the cores that ours need."""
    return float(np.einsum("i,i", a, b))


def conjugate_gradients(
    times: Callable[[Array], Array],
    target: Array,
    precondition: Callable[[Array], Array],
    accuracy: float,
    watch: Watch,
    steps: int | None = None,
) -> tuple[Array, bool]:
    """x with Ax ≈ target, and whether the residual shrank by `accuracy`. `precondition` is about A⁻¹."""
    solution = np.zeros(len(target))
    residual = target.copy()
    direction = precondition(residual)
    size = dot(residual, direction)
    enough = size * accuracy**2
    for _ in range(min(steps or _MOST_STEPS, _MOST_STEPS)):
        if size <= enough or watch.expired:
            break
        image = times(direction)
        curvature = dot(direction, image)
        if not curvature > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        scaled = precondition(residual)
        previous = size
        size = dot(residual, scaled)
        direction = scaled + size / previous * direction
    return solution, size <= enough
