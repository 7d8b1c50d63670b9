"""The multipliers α and the margins yf, for data of any dimension."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from svmqp._analysis.path import Path
from svmqp._display.latex import plain
from svmqp._display.printer import Printer
from svmqp._display.statements import Stated
from svmqp._inputs import check_type
from svmqp._solving.solution import Solution
from svmqp.errors import InputError
from svmqp.losses import Hinge
from svmqp.plot._boundary import drawn
from svmqp.plot._scene import classes_of, of_solution, problem_of
from svmqp.plot._style import BOUNDARY, INK, MARGIN, STEM, axes, finished, scatter

_MARGIN = "$y\\,f(x)$"
_ALPHA = "$\\alpha$"


def primal_dual(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """The boundary beside α of each row, each titled with its objective. `ax` is a pair of axes."""
    scene = of_solution(solution, (1, 2))
    problem = solution.problem
    if ax is None:
        ax = plt.subplots(1, 2, figsize=(10.4, 4.7), layout="constrained")[1]
    if np.shape(ax) != (2,):
        raise InputError("plot.primal_dual draws two panels. Pass a pair of axes, from plt.subplots(1, 2).")
    left = finished(drawn(scene, ax[0]), legend)
    right = axes(ax[1])
    ranks = np.lexsort((-solution.alpha, (problem.y * solution._scores).round(6))).argsort()
    right.vlines(ranks, 0, solution.alpha, **STEM)
    scatter(right, [each._replace(size=0.5) for each in classes_of(problem)], np.c_[ranks, solution.alpha])
    if limit := _common_limit(solution):
        cost = Stated(problem).C
        name = f"{plain(Printer()(cost)) if cost.is_coefficient else 'C'} = " if limit == solution.C else ""
        right.axhline(limit, label=f"α = {name}{limit:.4g}", **MARGIN)
    right.locator_params("x", integer=True)
    title_with_objectives(left, right, solution)
    finished(
        right,
        legend,
        xlabel=f"rows, from the lowest {_MARGIN} to the highest",
        ylabel=_ALPHA,
        box_aspect=0.75,
    )
    return ax


def title_with_objectives(left: Any, right: Any, solution: Solution) -> None:
    left.set_title(f"Primal objective {solution.certificate.primal:.8g}")
    right.set_title(f"Dual objective {solution.certificate.dual:.8g}")


def complementarity(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """α against yf. Under the hinge loss, the KKT conditions put every row on one step."""
    problem = problem_of(solution)
    ax = axes(ax)
    margins = problem.y * solution._scores
    limit = _common_limit(solution)
    scatter(ax, classes_of(problem), np.c_[margins, solution.alpha])
    if problem.loss == Hinge() and (limit is not None or problem._kind == "hard"):
        top = 1.1 * solution.alpha.max() if limit is None else limit
        level = solution._level
        unit = _unit(solution)
        left = level if limit is None else min(margins.min(), level - unit / 2) - unit / 5
        step = [left, level, level, max(margins.max(), level + unit / 2) + unit / 5], [top, top, 0, 0]
        ax.plot(*step, color="#c8c8c8", linewidth=5, label="allowed by KKT")
    return finished(ax, legend, xlabel=_MARGIN, ylabel=_ALPHA)


def margins(solution: Solution, *, ax: Any = None, legend: bool = True) -> Any:
    """A histogram of yf on the training rows. Left of 0 is an error, and left of the margin costs slack."""
    problem = problem_of(solution)
    ax = axes(ax, (6.4, 4.0))
    values = problem.y * solution._scores
    level = solution._level
    unit = _unit(solution)
    values = np.where(np.abs(values - level) <= 1e-9 * unit, level, values)
    # 0 and the margin are edges, so that no bar mixes rows on different sides of them.
    width = unit * 2.0 ** np.round(np.log2(max(np.ptp(values) / unit, 1.0) / 40))
    edges = width * np.arange(np.floor(values.min() / width), np.floor(values.max() / width) + 2)
    masks, names, _, _, colours = zip(*classes_of(problem), strict=True)
    ax.hist(
        [values[rows] for rows in masks],
        edges,
        stacked=True,
        color=colours,
        edgecolor="white",
        hatch=[None, "////"],
        label=names,
    )
    ax.axvline(0, label=f"boundary: {(values < 0).sum()} on the wrong side", **BOUNDARY)
    if level > 0:
        ax.axvline(level, label=f"margin: {(values < level).sum()} with slack", **MARGIN)
    return finished(ax, legend, widest=2, xlabel=_MARGIN, ylabel="rows")


def path(path: Path, *, ax: Any = None, legend: bool = True) -> Any:
    """α/C of each row along a regularization path: 1 while it is bounded, and 0 outside the support."""
    check_type(path, Path, "This picture takes what regularization_path returns")
    ax = axes(ax, (7.2, 4.2))
    knots = path._knots
    # A straight piece of α is curved on these axes, so it needs points between the knots.
    C = np.union1d(knots, np.geomspace(knots[0], knots[-1], 400))
    shares = np.transpose([np.interp(C, knots, alphas) / C for alphas in path._alphas.T])
    for group, dashes in zip(classes_of(path._problem), ("-", "--"), strict=True):
        ax.semilogx(C, shares[:, group.rows], dashes, color=group.colour, linewidth=1.1)[0].set_label(
            group.name
        )
    rug = np.full_like(path.breakpoints, 0.02)
    ax.plot(path.breakpoints, rug, "|", color=INK, transform=ax.get_xaxis_transform(), label="breakpoint")
    top = path._problem._weights.max()
    return finished(
        ax, legend, xlim=C[[0, -1]], ylim=(-0.08 * top, 1.04 * top), xlabel="$C$", ylabel="$\\alpha / C$"
    )


def _unit(solution: Solution) -> float:
    """The scale of yf: its value on the margin, or where that is 0, its spread."""
    return solution._level or np.ptp(solution._scores) or 1.0


def _common_limit(solution: Solution) -> float | None:
    """The upper bound on α, where all rows share one."""
    least = solution._limits.min()
    return least if least == solution._limits.max() < np.inf else None
