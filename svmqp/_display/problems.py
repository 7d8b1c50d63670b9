"""A problem or program on the page: its statement, its numbers, and the user's own names."""

from __future__ import annotations

from typing import Any

from svmqp._display import latex
from svmqp._display.statements import FORMS, Notation
from svmqp.kernels import Kernel
from svmqp.losses import Hinge
from svmqp.penalties import Ridge

_KINDS = {"hard": "Hard margin", "soft": "Soft margin", "budget": "Slack budget"}


def title(problem: Any) -> str:
    if isinstance(problem.loss, Hinge) and isinstance(problem.penalty, Ridge):
        return _KINDS[problem._kind]
    return f"{type(problem.loss).__name__} loss with {type(problem.penalty).__name__} penalty"


def as_latex(problem: Any, form: str | None = None) -> str:
    lines = FORMS[form or "primal"](problem).lines(typeset=True)
    lines += [("", latex.scientific(formula)) for formula in _numbers(problem)]
    lines += [(latex.text(lead), latex.text(words)) for lead, words in _words(problem)]
    return f"$\\displaystyle {latex.aligned([('', latex.text(_heading(problem, form))), *lines])}$"


def as_text(problem: Any, form: str | None = None) -> str:
    lines = FORMS[form or "primal"](problem).lines(typeset=False)
    lines += [("", latex.plain(formula)) for formula in _numbers(problem)]
    return f"{_heading(problem, form)}\n{in_columns(lines + _words(problem))}"


def in_columns(lines: list[tuple[str, str]]) -> str:
    width = max(len(lead) for lead, _ in lines)
    return "\n".join(f"  {lead.rjust(width)}  {rest}" for lead, rest in lines)


def _heading(problem: Any, form: str | None) -> str:
    return f"{title(problem)}, {form} form" if form else title(problem)


def _numbers(problem: Any) -> list[str]:
    notation, kernel = Notation(problem), problem.kernel
    values = []
    if problem._kind == "soft":
        weight = r" \cdot \mathrm{weight}_i" if notation.is_weighted else ""
        values.append(f"{notation.cost} = {problem.C:.6g}{weight}")
    for symbol, value in (
        ("B", problem.budget),
        (r"\varepsilon", getattr(problem.loss, "epsilon", None)),
        ("r", getattr(problem.penalty, "l1_ratio", None)),
    ):
        if value is not None:
            values.append(f"{symbol} = {value:.6g}")
    values.append(rf"i = 1, \dots, {len(problem.y)}")
    has_formula = not notation.is_linear and kernel._latex != Kernel()._latex
    return [f"K(x, z) = {kernel._latex}"] * has_formula + [r",\quad ".join(values)]


def _words(problem: Any) -> list[tuple[str, str]]:
    """Lines that hold the user's text, and so never pass for LaTeX."""
    lines = []
    if problem._constraints:
        lines.append(("also subject to", ", ".join(name for name, _ in problem._constraints)))
    if problem.kernel._latex == Kernel()._latex:
        lines.append(("kernel", repr(problem.kernel)))
    if problem.classes is not None and problem.classes.tolist() != [-1, 1]:
        lines.append(("labels", "{} is −1, {} is +1".format(*problem.classes.tolist())))
    if names := problem.feature_names:
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        lines.append(("features", ", ".join(names[:4]) + more))
    return lines
