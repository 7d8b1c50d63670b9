"""The multipliers α and the margins yf, for data of any dimension."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from svmqp._analysis.path import Path
from svmqp._display.latex import plain
from svmqp._display.printer import Printer
from svmqp._display.statements import Stated
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.losses import Hinge
from svmqp.plot import _scene, _style
from svmqp.plot._boundary import boundary
from svmqp.plot._style import DASHED, GREY, INK

_MARGIN, _ALPHA = "$y\\,f(x)$", "$\\alpha$"


def primal_dual(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """The boundary beside α of each row, each titled with its objective. `ax` is a pair of axes."""
    problem = _style.checked_solution(solution, "primal_dual")
    _scene.of_problem(problem, "primal_dual", (1, 2))
    if ax is None:
        ax = plt.subplots(1, 2, figsize=(10.4, 4.7), layout="constrained")[1]
    if np.shape(ax) != (2,):
        raise InputError("plot.primal_dual draws two panels. Pass a pair of axes, from plt.subplots(1, 2).")
    left, right = boundary(solution, ax=ax[0], legend=legend), _style.axes(ax[1])
    order = np.lexsort((-solution.alpha, (problem.y * solution._scores).round(6)))
    stems = np.column_stack([np.argsort(order), solution.alpha])
    right.vlines(stems[:, 0], 0, stems[:, 1], color=GREY, linewidth=0.7)
    _style.scatter_groups(right, _style.classes(problem), stems, size=22)
    if limit := _common_limit(solution):
        name = (
            f"{plain(Printer()(cost)) if (cost := Stated(problem).C).is_coefficient else 'C'} = "
            if limit == solution.C
            else ""
        )
        right.axhline(limit, color=GREY, linestyle=DASHED, linewidth=1.1, label=f"α = {name}{limit:.4g}")
    right.set(xlabel=f"rows, from the lowest {_MARGIN} to the highest", ylabel=_ALPHA, box_aspect=3 / 4)
    right.locator_params("x", integer=True)
    left.set_title(f"Primal objective {solution.certificate.primal:.8g}")
    right.set_title(f"Dual objective {solution.certificate.dual:.8g}")
    if legend:
        _style.legend(right)
    return ax


def complementarity(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """α against yf. Under the hinge loss, the KKT conditions put every row on one step."""
    problem = _style.checked_solution(solution, "complementarity")
    ax = _style.axes(ax)
    margins, limit = problem.y * solution._scores, _common_limit(solution)
    _style.scatter_groups(ax, _style.classes(problem), np.column_stack([margins, solution.alpha]))
    if problem.loss == Hinge() and (limit is not None or problem._kind == "hard"):
        top = 1.1 * solution.alpha.max() if limit is None else limit
        level, unit = solution._level, _unit(solution)
        left = level if limit is None else min(margins.min(), level - unit / 2) - unit / 5
        step = [left, level, level, max(margins.max(), level + unit / 2) + unit / 5], [top, top, 0, 0]
        ax.plot(
            *step, color="#c8c8c8", linewidth=5, solid_joinstyle="round", label="allowed by KKT", zorder=1
        )
    ax.set(xlabel=_MARGIN, ylabel=_ALPHA)
    if legend:
        _style.legend(ax)
    return ax


def margins(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """A histogram of yf on the training rows. Left of 0 is an error, and left of the margin costs slack."""
    problem = _style.checked_solution(solution, "margins")
    ax = _style.axes(ax, size=(6.4, 4.0))
    values = problem.y * solution._scores
    level, unit = solution._level, _unit(solution)
    values = np.where(np.abs(values - level) <= 1e-9 * unit, level, values)
    # 0 and the margin are edges, so that no bar mixes rows on different sides of them.
    width = unit * 2.0 ** np.round(np.log2(max(np.ptp(values) / unit, 1.0) / 40))
    edges = width * np.arange(np.floor(values.min() / width), np.floor(values.max() / width) + 2)
    bottom = np.zeros(len(edges) - 1)
    for style, rows, name in _style.classes(problem):
        counts = np.histogram(values[rows], edges)[0]
        ax.bar(
            edges[:-1],
            counts,
            width,
            bottom,
            align="edge",
            color=style.colour,
            edgecolor="white",
            linewidth=0.5,
            hatch="////" if style.sign > 0 else None,
            label=name,
        )
        bottom = bottom + counts
    ax.axvline(0, color=INK, linewidth=1.8, label=f"boundary: {(values < 0).sum()} on the wrong side")
    if level > 0:
        label = f"margin: {(values < level).sum()} with slack"
        ax.axvline(level, color=GREY, linewidth=1.3, linestyle=DASHED, label=label)
    ax.set(xlabel=_MARGIN, ylabel="rows", ylim=(0, 1.05 * bottom.max()))
    if legend:
        _style.legend(ax, widest=2)
    return ax


def path(path: Path, *, ax: Any = None, legend: bool = True) -> Any:
    """α/C of each row along a regularization path: 1 while it is bounded, and 0 outside the support."""
    if not isinstance(path, Path):
        raise InputError(f"plot.path takes what regularization_path returns, but got {type(path).__name__}.")
    problem, knots = path._problem, path._knots
    ax = _style.axes(ax, size=(7.2, 4.2))
    # A straight piece of α is curved on these axes, so it needs points between the knots.
    C = np.union1d(knots, np.geomspace(knots[0], knots[-1], 400))
    for style, rows, name in _style.classes(problem):
        look = {
            "color": style.colour,
            "linewidth": 1.1,
            "linestyle": "solid" if style.sign < 0 else (0, (4, 1.2)),
        }
        shares = [np.interp(C, knots, path._alphas[:, row]) / C for row in np.flatnonzero(rows)]
        ax.plot(C, np.transpose(shares), **look)[0].set_label(name)
    rug = np.full(len(path.breakpoints), 0.02)
    ax.plot(
        path.breakpoints,
        rug,
        "|",
        color=INK,
        markersize=7,
        markeredgewidth=0.7,
        transform=ax.get_xaxis_transform(),
        label="breakpoint",
    )
    top = problem._weights.max()
    ax.set(
        xscale="log",
        xlim=(knots[0], knots[-1]),
        ylim=(-0.08 * top, 1.04 * top),
        xlabel="$C$",
        ylabel="$\\alpha / C$",
    )
    if legend:
        _style.legend(ax)
    return ax


def _unit(solution: Solution) -> float:
    """The scale of yf: its value on the margin, or where that is 0, its spread."""
    return solution._level or float(np.ptp(solution._scores)) or 1.0


def _common_limit(solution: Solution) -> float | None:
    """The upper bound on α, where all rows share one."""
    limits = solution._limits
    return float(limits[0]) if np.isfinite(limits[0]) and (limits == limits[0]).all() else None
