"""What all pictures share: colours, marks, axes, legends and checks."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import offset_copy

from svmqp._linalg.arrays import Array
from svmqp._problem import Problem
from svmqp._solving.solution import Solution
from svmqp.errors import InputError

INK, GREY = "#1a1a1a", "#767676"
# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
DASHED = (0, (5, 3))
OTHER: dict[str, Any] = {"color": GREEN, "linewidth": 2.0, "linestyle": "dashdot"}  # an answer beside ours
FEW_ROWS = 40  # up to here each row has room for lines of its own
ROUND_OFF = 1e-9


class ClassStyle(NamedTuple):
    sign: int
    colour: str
    edge: str
    marker: str


CLASSES = (
    ClassStyle(-1, BLUE, "#003a5c", "o"),
    ClassStyle(1, ORANGE, "#6b4a00", "^"),
    *(
        ClassStyle(0, colour, INK, marker)
        for colour, marker in zip(
            (GREEN, PURPLE, "#56b4e9", RED, "#f0e442", "#444444", "#882255", "#999933"),
            "sDvPX*<>",
            strict=True,
        )
    ),
)
UNLABELLED = ClassStyle(0, GREY, INK, "o")


class ClassRows(NamedTuple):
    style: ClassStyle
    rows: Array  # a mask
    name: str


class Support(NamedTuple):
    rows: Array
    name: str
    has_slack: bool = False


def axes(ax: Any, *, size: tuple[float, float] = (6.2, 4.9), projection: str | None = None) -> Any:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one matplotlib Axes, but it is {type(ax).__name__}. Pick one, as in axes[0]."
        )
    if projection is None and ax.name == "3d":
        raise InputError("This picture is flat, and ax is 3-D. Pass axes made with no projection.")
    if projection is None:
        ax.spines[["top", "right"]].set_visible(False)
    elif ax.name != projection:
        raise InputError(f'This picture needs axes made by figure.add_subplot(projection="{projection}").')
    return ax


def page_axes() -> Any:
    """For a picture in HTML. Their place is fixed, so they stay still from one picture to the next."""
    return Figure((5.4, 4.8)).add_axes((0.13, 0.24, 0.85, 0.74))


def data_url(ax: Any) -> str:
    ax.figure.savefig(picture := BytesIO(), format="webp", dpi=150)
    return f"data:image/webp;base64,{b64encode(picture.getvalue()).decode()}"


def legend(ax: Any, *, widest: int = 4) -> None:
    """Under the axes, where it hides no point: in one row of up to `widest` entries, or else in more."""
    count = len(ax.get_legend_handles_labels()[1])
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=1.5 if ax.name == "3d" else 4.2,
        ncols=count if count <= widest else min((count + 1) // 2, widest),
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        labelspacing=0.7,
        handletextpad=0.5,
    )


def literal(label: object) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return str(label).replace("$", r"\$")


def classes(problem: Problem) -> list[ClassRows]:
    assert problem.classes is not None
    if problem._kind == "one_class":
        return [ClassRows(CLASSES[1], problem.y > 0, "data")]
    return groups_of(problem.classes.tolist(), (problem.y > 0).astype(int))


def groups_of(labels: list[Any], positions: Array) -> list[ClassRows]:
    """Each class's style, its rows, and its name in a legend."""
    if len(labels) > len(CLASSES):
        raise InputError(
            f"A picture tells at most {len(CLASSES)} classes apart, and there are {len(labels)}."
        )
    # matplotlib leaves a name that starts with an underscore out of the legend.
    names = [
        literal(label) if isinstance(label, str) and label[:1] != "_" else f"class {literal(label)}"
        for label in labels
    ]
    if len(labels) == 2:
        signs = ["y = −1", "y = +1"]
        names = signs if labels == [-1, 1] else [f"{a}: {b}" for a, b in zip(signs, names, strict=True)]
    return [ClassRows(CLASSES[i], positions == i, name) for i, name in enumerate(names)]


def scatter_groups(ax: Any, groups: list[ClassRows], coordinates: Array, size: float | None = None) -> None:
    size = size or (52 if len(coordinates) <= FEW_ROWS else 32) * _mark_scale(ax)
    for style, rows, name in groups:
        look = {"marker": style.marker, "color": style.colour, "edgecolors": style.edge, "linewidths": 0.6}
        _scatter(ax, coordinates[rows], s=size, label=name, zorder=4, **look)


def support_of(solution: Solution) -> list[Support]:
    """The roles that the loss has."""
    row = solution.problem.loss._row
    if row is None:  # every row is in the support, or its role is unknown
        return []
    if row.curvature:  # β grows with the slack, so no support vector is on its margin
        return [Support(solution.support, "SV with slack", has_slack=True)]
    free = "support vector" if solution.problem._kind == "hard" else "free SV"
    return [Support(solution.free, free), Support(solution.bounded, "bounded SV", has_slack=True)]


def mark_support(ax: Any, support: list[Support], coordinates: Array) -> None:
    """A square about each support vector that may have slack, and a ring about the others."""
    scale = _mark_scale(ax)
    growth = 1.4 if len(coordinates) <= FEW_ROWS else 1.0
    for rows, name, has_slack in support:
        marker, size, width, colour = ("s", 95, 0.8, "#555555") if has_slack else ("o", 150, 1.4, INK)
        if not has_slack and len(rows) > FEW_ROWS / 2:  # many bold rings would hide their rows
            size, width = 100, 0.7
        if len(rows):
            look = {"marker": marker, "facecolors": "none", "edgecolors": colour, "s": size * scale * growth}
            _scatter(ax, coordinates[rows], linewidths=width * scale**0.5, label=name, zorder=5, **look)


def number_rows(ax: Any, coordinates: Array) -> None:
    """Rows in one place share a label."""
    places, owners = np.unique(coordinates, axis=0, return_inverse=True)
    look = {
        "transform": offset_copy(ax.transData, ax.figure, 7, 7, "points"),
        "path_effects": [withStroke(linewidth=2.5, foreground="white")],
    }
    for owner, place in enumerate(places):
        ax.text(*place, ", ".join(map(str, np.flatnonzero(owners == owner))), color=INK, zorder=7, **look)


def rows_with_slack(solution: Solution) -> Array:
    problem = solution.problem
    return np.flatnonzero((solution.slack > 0) & (problem._weights > 0) & (problem.loss._row is not None))


def without_noise(scores: Array, level: float) -> Array:
    """Contours of a constant f would trace its round-off."""
    if np.ptp(scores) <= ROUND_OFF * (level or min(np.abs(scores).max(), 1.0)):
        return np.full(scores.shape, scores.mean())
    return scores


def _scatter(ax: Any, coordinates: Array, **look: Any) -> None:
    ax.scatter(*coordinates.T, **look, **({"depthshade": False} if ax.name == "3d" else {}))


def _mark_scale(ax: Any) -> float:
    """Marks shrink in a small panel, or they would hide the boundary."""
    return min(1.0, ax.bbox.width / ax.figure.dpi / 4.5)


def axis_names(names: Sequence[str] | None, width: int) -> list[str]:
    """Of the first three columns."""
    if names:
        return [literal(name) for name in names[:3]]
    return ["$x_1$", "$x_2$", "$x_3$"][:width] if width > 1 else ["$x$"]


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
