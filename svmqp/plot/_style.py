"""What all pictures share: colours, marks, axes, legends and checks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._solving.solution import Solution
from svmqp.errors import InputError

INK, GREY = "#1a1a1a", "#767676"
# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
DASHED = (0, (5, 3))


class ClassStyle(NamedTuple):
    sign: int
    colour: str
    edge: str
    marker: str


CLASSES = (ClassStyle(-1, BLUE, "#003a5c", "o"), ClassStyle(1, ORANGE, "#6b4a00", "^"))


def axes(ax: Any, *, size: tuple[float, float] = (6.2, 4.9), projection: str | None = None) -> Any:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one matplotlib Axes, but it is {type(ax).__name__}. Pick one, as in axes[0]."
        )
    if projection is None:
        ax.spines[["top", "right"]].set_visible(False)
    elif ax.name != projection:
        raise InputError(f'This picture needs axes made by figure.add_subplot(projection="{projection}").')
    return ax


def legend(ax: Any, *, widest: int = 4) -> None:
    """Under the axes, where it hides no point: in one row of up to `widest` entries, or else in two."""
    count = len(ax.get_legend_handles_labels()[1])
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=count if count <= widest else (count + 1) // 2,
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        labelspacing=0.7,
        handletextpad=0.5,
    )


def literal(label: object) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return str(label).replace("$", r"\$")


def classes(problem: Problem) -> Iterator[tuple[ClassStyle, Array, str]]:
    """Each class's style, the mask of its rows, and its name in a legend."""
    assert problem.classes is not None
    labels = problem.classes.tolist()
    if problem._kind == "one_class":
        yield CLASSES[1], problem.y > 0, "data"
        return
    for style, label in zip(CLASSES, labels, strict=True):
        name = f"y = {'−1' if style.sign < 0 else '+1'}"
        if labels != [-1, 1]:
            name += f": {literal(label)}" if isinstance(label, str) else f": class {literal(label)}"
        yield style, problem.y == style.sign, name


def scatter_classes(ax: Any, problem: Problem, coordinates: Array, **options: Any) -> None:
    options = {"s": 32 * _mark_scale(ax), "linewidths": 0.6, "zorder": 4} | options
    for style, rows, name in classes(problem):
        ax.scatter(
            *coordinates[rows].T,
            marker=style.marker,
            color=style.colour,
            edgecolors=style.edge,
            label=name,
            **options,
        )


def mark_support(ax: Any, solution: Solution, coordinates: Array) -> None:
    """A ring about each free support vector, and a square about each bounded one."""
    is_boxed = solution.problem._kind != "hard"
    for rows, name, marker, size, width, colour in (
        (solution.free, "free SV" if is_boxed else "support vector", "o", 150, 1.4, INK),
        (solution.bounded, "bounded SV", "s", 95, 0.8, "#555555"),
    ):
        if len(rows):
            outline = {
                "facecolors": "none",
                "edgecolors": colour,
                "linewidths": width * _mark_scale(ax) ** 0.5,
            }
            ax.scatter(
                *coordinates[rows].T, marker=marker, s=size * _mark_scale(ax), label=name, zorder=5, **outline
            )


def level_name(solution: Solution) -> str:
    """How the value of yf on the margin is written."""
    return "ρ" if solution.problem._kind == "nu_margin" else f"{solution._level:g}"


def _mark_scale(ax: Any) -> float:
    """Marks shrink in a small panel, or they would hide the boundary."""
    return min(1.0, ax.bbox.width / ax.figure.dpi / 4.5)


def column_name(problem: Problem, column: int) -> str:
    if problem.feature_names:
        return literal(problem.feature_names[column])
    return f"$x_{column + 1}$" if problem.X.shape[1] > 1 else "$x$"


def checked_solution(solution: object, picture: str, *, task: str = "classification") -> Problem:
    if not isinstance(solution, Solution):
        raise InputError(
            f"plot.{picture} takes a solution, from solve(problem), but got {type(solution).__name__}."
        )
    return checked_problem(solution.problem, picture, task=task)


def checked_problem(problem: object, picture: str, *, task: str | None = "classification") -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(
            f"plot.{picture} takes a problem, such as soft_margin(X, y), but got {type(problem).__name__}."
        )
    if task not in (None, problem.loss.task):
        other = "tube" if problem.classes is None else "boundary or plot.margins"
        raise InputError(
            f"plot.{picture} is for {task}, and this problem is {problem.loss.task}. Use plot.{other}."
        )
    return problem
