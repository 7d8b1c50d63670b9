"""How problems, programs, solutions and certificates show themselves."""

from __future__ import annotations

from typing import Any

from svmqp._display import answers, latex, problems
from svmqp._display.table import ShownAsTable


class ProblemDisplay:
    @property
    def latex(self) -> str:
        """Source to paste into a document that loads amsmath and amssymb."""
        return f"\\[\n{self._typeset()}\n\\]"

    def __repr__(self) -> str:
        heading, lines = self._page()
        return f"{heading}\n{latex.in_columns(lines)}"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self._typeset()}$"

    def _typeset(self) -> str:
        heading, lines = self._page()
        return latex.aligned([("", latex.text(heading)), *lines])

    def _page(self) -> tuple[str, list[tuple[str, str]]]:
        return problems.page(self)


class ProgramDisplay(ProblemDisplay):
    def _page(self: Any) -> tuple[str, list[tuple[str, str]]]:
        return problems.page(
            self.problem, self.form, None if problems.is_formulation(self.problem) else self._form
        )


class SolutionDisplay(ShownAsTable):
    _table = property(answers.solution_table)

    def kkt_table(self) -> Any:
        """A DataFrame with a row for each sample: α, μ, ξ, yf, its role, and both complementary products.

        For regression it has β and f in place of α and yf.
        """
        return answers.kkt_table(self)


class OptimumDisplay(ShownAsTable):
    _table = property(answers.optimum_table)


class CertificateDisplay(ShownAsTable):
    _table = property(answers.certificate_table)
