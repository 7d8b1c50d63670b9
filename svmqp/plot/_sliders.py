"""A page of sliders. Every position is solved and drawn here, and the page only chooses which to show."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from svmqp._inputs import check_limit, is_listing
from svmqp._process import own_warnings
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp._watch import Watch
from svmqp.errors import InputError, SvmqpError
from svmqp.io._files import naming, replacing_text
from svmqp.plot._boundary import boundary, drawn
from svmqp.plot._charts import tube
from svmqp.plot._scene import check_width, of_fitted
from svmqp.plot._style import GREY, Marks, data_url, finished, page_axes

MAX_POSITIONS = 1000  # a page of about 30 MB


def sliders(state: Any, path: str | Path, **values: Iterable[Any]) -> Path:
    """Write one HTML file with a slider for each keyword's list of values, and return its path.

    The page shows the picture, α and both objectives of `state(**chosen)`, which gives a problem or a
    formulation. It needs no Python, server or network. `state` may also be a formulation, and the keywords
    the names of its parameters. A formulation does not know its labels, so to see them give the pair
    `(formulation, y)` in its place. A position with no certified solution shows why.
    """
    lists = {name: _listed(name, each) for name, each in values.items()}
    count = math.prod(map(len, lists.values()))
    if not lists:
        raise InputError("plot.sliders needs values to slide over, such as C=[0.1, 1, 10].")
    cure = "Give fewer values, or fewer sliders."
    check_limit(count, MAX_POSITIONS, "A page holds", "positions of all its sliders together", cure)
    positions: list[dict[str, Any]] = []
    with Watch(progress=None) as watch:
        for chosen in product(*lists.values()):
            watch.show(len(positions) / count, f"position {len(positions) + 1} of {count}")
            positions.append(_position(state, dict(zip(lists, chosen, strict=True))))
    if all(each.get("is_refused") for each in positions):  # then the call is at fault, and no one value
        raise InputError(positions[0]["message"])
    labels = [(name, list(map(_label, each))) for name, each in lists.items()]
    # Without "<", no text of the user's can end the script element that holds it.
    data = json.dumps({"sliders": labels, "positions": positions}).replace("<", r"\u003c")
    with naming(path) as path, replacing_text(path) as page:
        page.write(Path(__file__).with_name("sliders.html").read_text("utf-8").replace("{{data}}", data))
    return path


def _listed(name: str, values: Any) -> list[Any]:
    if not (is_listing(values) and (listed := list(values))):
        raise InputError(f"The slider {name} needs a list of one or more values, as in {name}=[0.1, 1, 10].")
    return listed


def _label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _position(state: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    try:
        stated, parameters = (state(**chosen), None) if callable(state) else (state, chosen)
        stated, y = stated if isinstance(stated, tuple) else (stated, None)
        with own_warnings("ignore"):  # the page says where the certificate fails
            answer = solve(stated, parameters=parameters, progress=False)
    except SvmqpError as error:
        return {"message": str(error), "is_refused": isinstance(error, InputError)}
    proof = answer.certificate
    if not proof.ok:
        return {"message": f"The best answer found is not certified. Its relative gap is {proof.gap:.1e}."}
    ax = page_axes()
    alpha = _draw(answer, y, ax)
    return {
        "picture": data_url(ax),
        "alpha": alpha,
        "is_alpha": isinstance(answer, Solution) and answer.problem.classes is not None,
        "primal": proof.primal,
        "dual": proof.dual,
        "gap": proof.gap,
    }


def _draw(answer: Any, y: Any, ax: Any) -> list[float]:
    """Returns the size of each row's coefficient, which for a classifier is α."""
    if isinstance(answer, Solution):
        (tube if answer.problem.classes is None else boundary)(answer, ax=ax)
        return np.abs(answer.beta).tolist()
    f = answer.formulation._main
    X = f._first.rows
    if y is not None:
        (tube if len(np.unique(y)) > max(f._outputs, 2) else boundary)(answer, ax=ax, X=X, y=y)
    elif f._outputs > 1:
        raise InputError("A picture of several outputs needs the labels. Give the pair (formulation, y).")
    else:
        scene, model = of_fitted(answer, X, None)
        check_width(scene.X, model.kernel, (1, 2))
        scene.groups = [Marks(range(len(scene.X)), "rows", size=1, colour=GREY)]
        finished(drawn(scene, ax), legend=True)
    with suppress(InputError):  # under an L1 penalty, say, w is no sum over the rows
        sizes = np.abs(answer.coefficients(f)[1]).reshape(-1, f._outputs).max(axis=1)
        return np.bincount(answer.support, sizes, X.shape[0]).tolist()
    return []
