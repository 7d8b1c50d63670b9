"""A problem, formulation or program on the page: its statement, and the user's own words."""

from __future__ import annotations

from typing import Any

from svmqp._display import latex
from svmqp._display.duality import Duality
from svmqp._display.reading import written
from svmqp._display.statements import KINDS, Stated
from svmqp._display.symbols import Primal
from svmqp._display.table import first_few
from svmqp.kernels import Kernel
from svmqp.losses import Hinge
from svmqp.penalties import Ridge


def is_formulation(source: Any) -> bool:
    return hasattr(source, "_functions")


def title(source: Any) -> str:
    if is_formulation(source):
        return "Formulation"
    if source._kind != "soft" or (type(source.loss) is Hinge and isinstance(source.penalty, Ridge)):
        return KINDS[source._kind].title
    return f"{type(source.loss).__name__} loss with {type(source.penalty).__name__} penalty"


def in_symbols(source: Any, form: Any = None) -> Primal:
    """A problem's own functions are called only when it is lowered, so it takes its form to show them."""
    if is_formulation(source):
        return written(source)
    return Stated(source, form and form.lowering and form.lowering.trace)


def page(source: Any, name: str | None = None, form: Any = None) -> tuple[str, list[tuple[str, str]]]:
    """The heading and the lines of a problem or formulation, or of its program of this name and this form."""
    primal = in_symbols(source, form)
    statement = Duality(primal).dual() if name == "dual" else primal.statement(in_span=name == "representer")
    kernels = [each.kernel for each in getattr(source, "_functions", [source])]
    words = [("kernel", repr(kernel)) for kernel in kernels if kernel._latex == Kernel._latex]
    if not is_formulation(source):
        if source._constraints and not name:
            words.append(("also subject to", ", ".join(name for name, _ in source._constraints)))
        if source.classes is not None and source.classes.tolist() != [-1, 1]:
            words.append(("labels", "{} is −1, {} is +1".format(*source.classes.tolist())))
        if source.feature_names:
            words.append(("features", first_few(source.feature_names, 4)))
    lines = statement.lines() + [(latex.text(lead), latex.text(rest)) for lead, rest in words]
    return f"{title(source)}, {name} form" if name else title(source), lines
