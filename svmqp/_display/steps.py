"""One step of a derivation: a title, a few words, and formulas."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from svmqp._display import latex
from svmqp._display.printer import LatexProgram
from svmqp._display.problems import in_columns
from svmqp._stored import register


class DerivationStep(NamedTuple):
    title: str
    prose: str  # with $…$ around its symbols
    body: LatexProgram | list[str]
    working: Sequence[str] = ()  # formulas that lead up to the body

    def typeset(self) -> str:
        return latex.aligned(self._lines(typeset=True))

    def plain(self) -> str:
        # A tilde stands for each space in a formula, so that no line breaks inside one.
        prose = re.sub(r"\$(.*?)\$", lambda match: latex.plain(match[1]).replace(" ", "~"), self.prose)
        paragraph = textwrap.fill(f"{self.title}. {prose}", 100).replace("~", " ")
        return f"{paragraph}\n{in_columns(self._lines(typeset=False))}"

    def _lines(self, *, typeset: bool) -> list[tuple[str, str]]:
        body = self.body
        lines = _at_arrows([*self.working, *([] if isinstance(body, LatexProgram) else body)])
        if not typeset:
            lines = [(latex.plain(lead), latex.plain(rest)) for lead, rest in lines]
        return lines + (body.lines(typeset=typeset) if isinstance(body, LatexProgram) else [])


register(DerivationStep, "Step")


def _at_arrows(formulas: list[str]) -> list[tuple[str, str]]:
    """Split so that the arrows of implications line up."""
    parts = (formula.rpartition(r" \quad\Rightarrow") for formula in formulas)
    return [(lead, rf"\Rightarrow{rest}" if arrow else rest) for lead, arrow, rest in parts]
