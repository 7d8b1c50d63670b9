"""The rows in the feature space of a quadratic kernel, where the boundary is flat."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp._display import monomials
from svmqp._linalg.arrays import Array
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.kernels import Polynomial
from svmqp.plot import _line, _plane, _scene, _space, _style
from svmqp.plot._scene import Scene
from svmqp.plot._style import PURPLE


def lift(solution: Solution, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """The rows in the feature space of `Polynomial(2)`, and the line or plane f = 0.

    One feature is lifted to the parabola (x, x²). Two need 3-D axes. With coef0=0 they go to
    φ(x) = (x₁², √2x₁x₂, x₂²). Otherwise they are raised to the one mix of those three that f reads.
    """
    scene = _scene.of_solution(solution, "lift", (1, 2))
    kernel, width = solution.problem.kernel, scene.X.shape[1]
    if not (isinstance(kernel, Polynomial) and kernel.degree == 2 and kernel.coef0 >= 0):
        raise InputError(
            "plot.lift draws the features of kernels.Polynomial(2) or Polynomial(2, coef0=0), and the "
            f"kernel is {kernel!r}. Solve the problem with one of those."
        )
    terms = dict(
        zip(monomials.monomials(kernel, width), solution.w * monomials.factors(kernel, width), strict=True)
    )
    constant, slopes = solution.w0 + terms.get((), 0.0), [terms.get((j,), 0.0) for j in range(width)]
    if width == 1:
        ax = _to_parabola(ax, scene, np.array([*slopes, terms[0, 0]]), constant, numbered)
    elif kernel.coef0:
        squares = np.array([terms[0, 0], terms[0, 1], terms[1, 1]])
        ax = _to_surface(ax, scene, slopes, squares, constant, numbered)
    else:
        scene = replace(scene, names=[f"${each}$" for each in monomials.feature_formulas(kernel, 2)])
        ax = _space.draw_with_plane(ax, scene, kernel.features(scene.X), (solution.w, constant), numbered)
    if legend:
        _style.legend(ax)
    return ax


def _to_parabola(ax: Any, scene: Scene, w: Array, w0: float, numbered: bool) -> Any:
    ax, x = _style.axes(ax), scene.X[:, 0]
    grid = _line.span(x)
    scene.draw_rows(ax, np.column_stack([x, x**2]), numbered)
    ax.plot(grid, grid**2, color=PURPLE, linewidth=1.4, label="the lifted line", zorder=3)
    low, high = (grid**2).min(), (grid**2).max()
    ax.set(xlim=(grid[0], grid[-1]), ylim=(low - 0.1 * (high - low), high), xlabel=scene.names[0])
    ax.set_ylabel("$x^2$" if scene.names[0] == "$x$" else f"({scene.names[0]})²")
    _plane.draw_levels(ax, scene, lambda Z: Z @ w + w0)
    return ax


def _to_surface(ax: Any, scene: Scene, slopes: list[float], squares: Array, w0: float, numbered: bool) -> Any:
    """f is linear in x₁, x₂ and its own quadratic part, so these three show all that decides a class."""
    X = scene.X
    reach = np.abs(_products(*X.T)).max(axis=0)
    squares = np.where(np.abs(squares) * reach > _style.ROUND_OFF * (scene.level or 1.0), squares, 0.0)
    size = squares[np.abs(squares).argmax()]
    mix = squares / size if size else np.array([1.0, 0.0, 1.0])
    scene = replace(scene, names=[*scene.names, _formula(mix)])
    points = np.column_stack([X, _products(*X.T) @ mix])
    ax = _space.draw_with_plane(ax, scene, points, (np.array([*slopes, size]), w0), numbered)
    low, high = ax.get_zlim()
    coarse, fine = (np.linspace(X.min(axis=0), X.max(axis=0), count).T for count in (9, 120))
    look = {"color": PURPLE, "linewidth": 0.6, "alpha": 0.7, "zorder": 1, "label": "the lifted plane"}
    wires = [np.broadcast_arrays(first, fine[1]) for first in coarse[0]]
    for first, second in wires + [np.broadcast_arrays(fine[0], second) for second in coarse[1]]:
        heights = _products(first, second) @ mix
        ax.plot(first, second, np.where((low <= heights) & (heights <= high), heights, np.nan), **look)
        look.pop("label", None)
    return ax


def _products(first: Array, second: Array) -> Array:
    return np.column_stack([first**2, first * second, second**2])


def _formula(mix: Array) -> str:
    terms = [
        f"{share:+.2f}".replace("1.00", "") + monomials.formula(monomial, 2)
        for share, monomial in zip(mix, ((0, 0), (0, 1), (1, 1)), strict=True)
        if round(share, 2)
    ]
    return f"${''.join(terms).removeprefix('+')}$"
