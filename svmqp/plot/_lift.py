"""The rows in the feature space of a quadratic kernel, where the boundary is flat."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp._display import monomials
from svmqp._linalg.arrays import Array
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.kernels import Polynomial
from svmqp.plot._boundary import drawn
from svmqp.plot._scene import of_solution
from svmqp.plot._style import PURPLE, ROUND_OFF, finished


def lift(solution: Solution, *, ax: Any = None, legend: bool = True, numbered: bool = False) -> Any:
    """The rows in the feature space of `Polynomial(2)`, and the line or plane f = 0.

    One feature is lifted to the parabola (x, x²). Two need 3-D axes. With coef0=0 they go to
    φ(x) = (x₁², √2x₁x₂, x₂²). Otherwise they are raised to the one mix of those three that f reads.
    """
    scene = of_solution(solution, (1, 2))
    kernel = solution.problem.kernel
    X = scene.X
    width = scene.X.shape[1]
    if not (isinstance(kernel, Polynomial) and kernel.degree == 2 and kernel.coef0 >= 0):
        raise InputError(
            "plot.lift draws the features of kernels.Polynomial(2) or Polynomial(2, coef0=0), and the "
            f"kernel is {kernel!r}. Solve the problem with one of those."
        )
    # f in plain monomials, lowest degree first. With coef0=0 the features lack the lower ones.
    terms = solution.w * monomials.factors(kernel, width)
    constant, *w = np.pad(terms, (3 * width - len(terms), 0))
    if width == 1:
        scene.X = np.hstack([X, X**2])
        scene.has_one_unit = False
        scene.names.append("$x^2$" if scene.names == ["$x$"] else f"({scene.names[0]})²")
    elif kernel.coef0:  # f is linear in x₁, x₂ and its own quadratic part
        is_used = np.abs(_products(*X.T) * w[2:]).max(axis=0) > ROUND_OFF * (scene.level or 1.0)
        size = max(squares := w[2:] * is_used, key=abs)
        mix = squares / size if size else [1, 0, 1]
        w = [*w[:2], size]
        scene.X = np.column_stack([X, _products(*X.T) @ mix])
        scene.names[2:] = [_formula(mix)]
    else:
        scene.X = kernel.features(X)
        w = [*solution.w]
        scene.names = [f"${each}$" for each in monomials.feature_formulas(kernel, 2)]
    scene.scores = lambda Z: Z @ w + constant + solution.w0
    ax = drawn(scene, ax, numbered)
    if width == 1:
        x = np.linspace(*ax.get_xlim())
        ax.plot(x, x**2, color=PURPLE, label="the lifted line")
    elif kernel.coef0:
        grid = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 121).T)
        ax.plot_wireframe(
            *grid,
            _products(*grid) @ mix,
            rstride=15,
            cstride=15,
            axlim_clip=True,
            color=PURPLE,
            linewidth=0.5,
            label="the lifted plane",
        )
    return finished(ax, legend)


def _products(first: Array, second: Array) -> Array:
    return np.stack([first**2, first * second, second**2], axis=-1)


def _formula(mix: Any) -> str:
    terms = [
        f"{share:+.2f}".replace("1.00", "") + monomial
        for share, monomial in zip(mix, ("x_1^2", "x_1 x_2", "x_2^2"), strict=True)
        if round(share, 2)
    ]
    return f"${''.join(terms).removeprefix('+')}$"
