"""What all pictures share: colours, marks, axes and legends."""

from __future__ import annotations

from base64 import b64encode
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from svmqp._inputs import check_type
from svmqp._linalg.arrays import Array
from svmqp.errors import InputError

INK = "#1a1a1a"
GREY = "#767676"
# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
COLOURS = BLUE, ORANGE, GREEN, PURPLE, "#56b4e9", RED, "#f0e442", "#444444", "#882255", "#999933"
MARKERS = "o^sDvPX*<>"

# The lines that mean the same in every picture.
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.8, "linestyle": "solid"}
MARGIN: dict[str, Any] = {"color": GREY, "linewidth": 1.1, "linestyle": "dashed"}
GIVEN: dict[str, Any] = {"color": GREEN, "linewidth": 2.0, "linestyle": "dashdot"}  # an answer beside ours
STEM: dict[str, Any] = {"color": GREY, "linewidth": 0.8}

FEW_ROWS = 40  # up to here each row has room for lines of its own
ROUND_OFF = 1e-9


class Marks(NamedTuple):
    """Rows that share a mark and an entry in the legend. By default the mark is a ring about each."""

    rows: Any  # a mask, or positions
    name: str
    marker: str = "o"
    size: float = 4.2
    colour: str = "none"


def scatter(ax: Any, marks: list[Marks], coordinates: Array) -> None:
    # Marks shrink in a small panel, or they would hide the boundary.
    area = (52 if len(coordinates) <= FEW_ROWS else 32) * min(1.0, ax.bbox.width / ax.figure.dpi / 4.5)
    in_space = {"depthshade": False} if ax.name == "3d" else {}
    for rows, name, marker, size, colour in marks:
        if len(rows):
            ax.scatter(
                *coordinates[rows].T,
                s=area * size,
                marker=marker,
                facecolors=colour,
                edgecolors=INK,
                linewidths=0.7,
                label=name,
                zorder=4,
                **in_space,
            )


def axes(ax: Any, size: tuple[float, float] = (6.2, 4.9), projection: str | None = None) -> Any:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    check_type(ax, Axes, "This picture takes one matplotlib Axes as ax, such as axes[0]")
    if (ax.name == "3d") != bool(projection):
        raise InputError(f"This picture needs axes made by figure.add_subplot({projection=}).")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def page_axes() -> Any:
    """For a picture in HTML. Their place is fixed, so they stay still from one picture to the next."""
    return Figure((5.4, 4.8)).add_axes((0.13, 0.24, 0.85, 0.74))


def data_url(ax: Any) -> str:
    ax.figure.savefig(picture := BytesIO(), format="webp", dpi=150)
    return f"data:image/webp;base64,{b64encode(picture.getvalue()).decode()}"


def finished(ax: Any, legend: bool, widest: int = 4, **settings: Any) -> Any:
    """The axes with their last `settings` and their legend.

    The legend goes under the axes, where it hides no point, with up to `widest` entries in a row.
    """
    ax.set(**settings)
    if legend:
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
    return ax


def literal(label: object) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return str(label).replace("$", r"\$")
