"""How problems, programs, solutions and certificates show themselves."""

from __future__ import annotations

from typing import Any

from svmqp._display import answers, problems


class ProblemDisplay:
    def __repr__(self) -> str:
        return problems.page(self).text()

    def _repr_latex_(self) -> str:
        return problems.page(self).latex()


class ProgramDisplay:
    def __repr__(self: Any) -> str:
        return problems.page(self.problem, self.form, self._form).text()

    def _repr_latex_(self: Any) -> str:
        return problems.page(self.problem, self.form, self._form).latex()


class SolutionDisplay:
    def __repr__(self) -> str:
        return answers.solution_table(self).text()

    def _repr_html_(self) -> str:
        return answers.solution_table(self).html()

    def kkt_table(self) -> Any:
        """A DataFrame with a row for each sample: α, μ, ξ, yf, its role, and both complementary products.

        For regression it has β and f in place of α and yf.
        """
        return answers.kkt_table(self)


class OptimumDisplay:
    def __repr__(self) -> str:
        return answers.optimum_table(self).text()

    def _repr_html_(self) -> str:
        return answers.optimum_table(self).html()


class CertificateDisplay:
    def __repr__(self) -> str:
        return answers.certificate_table(self).text()

    def _repr_html_(self) -> str:
        return answers.certificate_table(self).html()
