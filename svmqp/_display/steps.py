"""One step of a derivation: a title, a few words, and formulas."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from svmqp._display import latex
from svmqp._display.printer import LatexProgram
from svmqp._stored import register


class DerivationStep(NamedTuple):
    title: str
    prose: str  # with $…$ around its symbols
    body: LatexProgram | list[str]
    working: Sequence[str] = ()  # formulas that lead up to the body

    def typeset(self) -> str:
        return latex.aligned(self._lines())

    def plain(self) -> str:
        # A tilde stands for each space in a formula, so that no line breaks inside one.
        prose = re.sub(r"\$(.*?)\$", lambda match: latex.plain(match[1]).replace(" ", "~"), self.prose)
        paragraph = textwrap.fill(f"{self.title}. {prose}", 100).replace("~", " ")
        return f"{paragraph}\n{latex.in_columns(self._lines())}"

    def _lines(self) -> list[tuple[str, str]]:
        body = self.body.lines() if isinstance(self.body, LatexProgram) else map(_at_arrow, self.body)
        return [*map(_at_arrow, self.working), *body]


register(DerivationStep, "Step")


def _at_arrow(formula: str) -> tuple[str, str]:
    """Split so that the arrows of implications line up."""
    lead, _, rest = formula.rpartition(r" \quad\Rightarrow")
    return lead, rf"\Rightarrow{rest}" if lead else rest
