"""Run the gallery's page, and put each model's picture and derived dual under its code."""

import re
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

import svmqp as sq

COLOURS, MARKERS = ("#0072b2", "#e69f00", "#009e73"), "o^s"


def powers(Z):
    return np.hstack([Z, Z**2, Z**3])


def minimax_threshold(page):
    plus, minus = page.optimum.value(page.plus), page.optimum.value(page.minus)
    return plus.mean() - plus.std() / (plus.std() + minus.std())


# The score at the points Z, for the entries in which it is not f(Z). `page` has the entry's variables.
SCORES = {
    "One-class": lambda page, Z: page.f(Z) - page.rho,
    "SVDD": lambda page, Z: 2 * page.f(Z) + page.t - (page.kernel.features(Z) ** 2).sum(axis=1),
    "1-norm kernel SVM": lambda page, Z: page.f(page.rbf(Z, page.X)),
    "Group lasso": lambda page, Z: page.f(powers(Z)),
    "Multiple kernel learning": lambda page, Z: sum(part(Z) for part in page.parts),
    "Minimax probability machine": lambda page, Z: page.f(Z) - minimax_threshold(page),
    "Support matrix machine": lambda page, Z: page.f(powers(Z)),
}
UNLABELLED = ("One-class", "SVDD")


def illustrated(text, folder):
    """The page's new text. The pictures go into `folder`, which is beside the page."""
    folder.mkdir()
    names, sections = {}, []
    for number, section in enumerate(re.split(r"^(?=##+ )", text, flags=re.M)):
        code = "".join(re.findall(r"^```python\n(.*?)^```", section, re.M | re.S))
        exec(code, names)
        if section.startswith("### "):
            title, page = section.splitlines()[0].removeprefix("### "), SimpleNamespace(**names)
            picture(title, page, is_graded="grade" in code).savefig(folder / f"{number}.png", dpi=130)
            dual = sq.dual(page.optimum.formulation).latex.removeprefix(r"\[").removesuffix(r"\]")
            section += f"![{title}: the rows and the fitted model]({folder.name}/{number}.png)\n\n"
            section += f"Its dual, as `sq.dual` derives it:\n\n$${dual}$$\n\n"
        sections.append(section)
    return "".join(sections)


def picture(title, page, is_graded):
    X = page.X
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - 0.7, X.max(axis=0) + 0.7, 90).T)
    Z = np.column_stack([axis.ravel() for axis in grid])
    scores = page.optimum.value(SCORES[title](page, Z) if title in SCORES else page.f(Z))
    figure = Figure((4.6, 3.3), layout="constrained")
    ax = figure.add_subplot(xticks=[], yticks=[], aspect="equal")
    if scores.ndim == 2:  # a class holds the region in which it leads all the others
        for k, colour in enumerate(COLOURS):
            lead = (scores[:, k] - np.delete(scores, k, axis=1).max(axis=1)).reshape(grid[0].shape)
            ax.contourf(*grid, lead, [0, np.inf], colors=[colour], alpha=0.15)
            ax.contour(*grid, lead, [0], colors="black", linewidths=1)
    elif title == "Ranking":  # only the order of the scores matters
        ax.clabel(ax.contour(*grid, scores.reshape(grid[0].shape), colors="grey", linewidths=1), fontsize=8)
    else:
        cuts = page.optimum.value(page.b) if title == "Ordinal" else [0]
        scores = scores.reshape(grid[0].shape)
        shades = ("white", COLOURS[0]) if title in UNLABELLED else COLOURS
        ax.contourf(*grid, scores, [-np.inf, *cuts, np.inf], colors=shades, alpha=0.15)
        ax.contour(*grid, scores, cuts, colors="black", linewidths=1.4, linestyles="solid")
    classes = page.grade if is_graded else (page.y > 0) & (title not in UNLABELLED)
    for k, (colour, marker) in enumerate(zip(COLOURS, MARKERS, strict=True)):
        ax.scatter(*X[classes == k].T, s=24, color=colour, marker=marker, edgecolors="black", linewidths=0.4)
    return figure
