"""The playground's Python half: it holds the state, and solves again whenever that changes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from svmqp import datasets, kernels
from svmqp._inputs import as_count, as_flag, as_matrix, as_number, check_choice, check_limit
from svmqp._linalg.arrays import dense
from svmqp._problem import Problem, hard_margin, soft_margin
from svmqp._programs.setup import form_of
from svmqp._solving.options import Options
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solved
from svmqp._solving.start import candidate_from
from svmqp._watch import Watch
from svmqp.errors import InputError, NotSeparableError, SvmqpError, _advice
from svmqp.plot import boundary
from svmqp.plot._style import data_url, page_axes
from svmqp.widgets import _scene

try:
    import anywidget
    import traitlets
    from IPython.display import display
except ImportError as error:
    raise ImportError("The playground needs anywidget. Run `pip install 'svmqp[notebooks]'`.") from error

MAX_POINTS = 300
_MOST_SECONDS = 2.0  # for one update
_KERNELS = ("linear", "polynomial", "rbf")
_OPTIONS = ("C", "hard", "kernel", "degree", "gamma")
_STILL = """<div class="svmqp-still"><img src="{}" width="480" alt="The playground's first model">
<p>This is a still picture. To move the points, run this cell in JupyterLab.</p></div>"""
_TOO_HARD = "No model: the optimum is too hard to compute here. "
_TOO_THIN = "No model: RBF separates distinct points, but this margin is too thin to compute. "


def _synced(kind: Any = traitlets.Any) -> Any:
    """An attribute that the page shares."""
    return kind().tag(sync=True)


class Playground(anywidget.AnyWidget):
    """Points to add, drag, remove and relabel, with the SVM solved live.

    `points` is a list of [x₁, x₂, ±1]. It and the options can be read and assigned from Python. `solution`
    is the current one, or None while there is no certified one.
    """

    _esm = Path(__file__).with_name("playground.js")
    _css = Path(__file__).with_name("playground.css")

    points = _synced()
    C = _synced()
    hard = _synced()
    kernel = _synced()
    degree = _synced()
    gamma = _synced()
    _frame: Any = _synced(traitlets.List)  # the left, bottom and side of the square on view
    _drawn = _synced(traitlets.Dict)
    # The page numbers its edits. While the last has no answer, what it holds in `_drawn` is stale.
    _asked = _synced(traitlets.Int)
    _answered = _synced(traitlets.Int)
    _solution: Solution | None = None

    def __init__(
        self,
        X: Any = None,
        y: Any = None,
        *,
        C: float = 1.0,
        hard: bool = False,
        kernel: str = "linear",
        degree: int = 2,
        gamma: float = 1.0,
    ) -> None:
        if (X is None) != (y is None):
            raise InputError("Give the playground both X and y, or neither.")
        problem = soft_margin(*(datasets.blobs(20, noise=0.7) if X is None else (X, y)))
        if problem.X.shape[1] != 2:
            raise InputError(
                f"The playground draws two features, and X has {problem.X.shape[1]}. Pick two columns."
            )
        points = self._checked_points({"value": np.column_stack([dense(problem.X), problem.y])})
        super().__init__(points=points, C=C, hard=hard, kernel=kernel, degree=degree, gamma=gamma)
        self._update()
        self.observe(self._update, ["points", *_OPTIONS])

    @property
    def solution(self) -> Solution | None:
        return self._solution

    def __repr__(self) -> str:
        return f"<Playground of {len(self.points)} points: run this cell in JupyterLab to play>"

    def _ipython_display_(self) -> None:
        """A reopened notebook has lost its widgets, so a picture follows. A live playground hides it."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)
        if self._solution:
            picture = data_url(boundary(self._solution, ax=page_axes()))
            display({"text/html": _STILL.format(picture)}, raw=True)

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """ipywidgets calls this with each edit made on the page."""
        with self.hold_sync():
            super().set_state(sync_data)
            self._answered = self._asked

    @traitlets.validate("points")
    def _checked_points(self, proposal: Any) -> list[list[float]]:
        if isinstance(proposal["value"], list) and not proposal["value"]:
            return []
        points = dense(as_matrix(proposal["value"], "points"))
        if points.shape[1] != 3 or (np.abs(points[:, 2]) != 1).any():
            raise InputError("Each of the points must be [x₁, x₂, label], with a label of −1 or +1.")
        check_limit(len(points), MAX_POINTS, "The playground takes", "points", "Pass a sample.")
        return [[first, second, int(label)] for first, second, label in points.tolist()]

    @traitlets.validate(*_OPTIONS)
    def _checked_option(self, proposal: Any) -> Any:
        name = proposal["trait"].name
        value = proposal["value"]
        if name == "kernel":
            check_choice(value, name, _KERNELS)
            return value
        if name == "hard":
            return as_flag(value, name)
        return as_count(value, name) if name == "degree" else as_number(value, name, above=0)

    def _problem(self) -> Problem:
        choices = kernels.Linear(), kernels.Polynomial(self.degree), kernels.RBF(self.gamma)
        kernel = choices[_KERNELS.index(self.kernel)]
        (X, y) = np.hsplit(np.array(self.points), [2])
        return hard_margin(X, y, kernel=kernel) if self.hard else soft_margin(X, y, C=self.C, kernel=kernel)

    def _update(self, change: Any = None) -> None:
        previous = self._solution
        self._solution = None
        is_assigned = (
            change and change["name"] == "points" and self._answered == self._asked
        )  # not by the page
        with self.hold_sync():
            self._frame = _frame_around(self.points, self._frame, may_zoom_in=is_assigned)
            self._drawn = self._solved(previous)

    def _solved(self, previous: Solution | None) -> dict[str, Any]:
        """The scene. Whatever goes wrong becomes its message, because a page has nowhere to raise."""
        if len({label for *_, label in self.points}) < 2:
            return {"message": "Add a point of each class."}
        try:
            problem = self._problem()
            solution = _solve_again(problem, previous)
            if solution.certificate.ok:
                scene = _scene.solved(solution, self._frame)
                self._solution = solution
                return scene
        except NotSeparableError as error:
            return _scene.not_separable(problem, error.witness, self._frame)
        except SvmqpError:
            pass  # its advice is about arguments that the playground does not have
        return {"message": (_TOO_THIN if self.hard and self.kernel == "rbf" else _TOO_HARD) + self._advice()}

    def _advice(self) -> str:
        cures = ["choose the soft margin" if self.hard else "lower C"]
        if self.kernel == "rbf":
            cures.append("raise gamma")
        elif self.kernel == "polynomial" and self.degree > 1:
            cures.append("lower the degree")
        if self.kernel != "rbf" and not 0.01 < np.abs(np.array(self.points)[:, :2]).max() < 100:
            cures.append("assign standardised points")
        return _advice(*cures)


def _solve_again(problem: Problem, previous: Solution | None) -> Solution:
    """A drag or a slide changes few roles, so the last answer is a good start. It issues no warning."""
    form = form_of(problem)
    start = candidate_from(previous, form) if previous and len(previous.beta) == len(problem.y) else form.zero
    return solved(form, Options(Watch(_MOST_SECONDS), start=start))[0]


def _frame_around(points: list[list[float]], frame: list[float], may_zoom_in: bool) -> list[float]:
    """The view stays still while it holds every point, unless it may zoom in and they fill little of it."""
    if not points:
        return frame
    X = np.array(points)[:, :2]
    spread = float(np.ptp(X, axis=0).max())
    holds_all = frame and (np.abs(X - np.add(frame[:2], frame[2] / 2)) <= 0.501 * frame[2]).all()
    if holds_all and not (may_zoom_in and 0 < spread < frame[2] / 3):
        return frame
    side = 1.3 * spread or max(2.0, float(np.abs(X).max()))
    return [*((X.min(axis=0) + X.max(axis=0) - side) / 2).tolist(), side]
