"""How problems, programs, solutions and certificates show themselves."""

from __future__ import annotations

from typing import Any


class ProblemDisplay:
    def __repr__(self: Any) -> str:
        return f"<Problem: {self._kind}, {len(self.y)} rows, {self.loss}, {self.penalty}, {self.kernel}>"


class ProgramDisplay:
    def __repr__(self: Any) -> str:
        return f"<Program: {self.form} of {self.problem!r}>"


class SolutionDisplay:
    def __repr__(self: Any) -> str:
        return f"<Solution: objective {self.objective:.10g}, gap {self.certificate.gap:.1e}>"


class CertificateDisplay:
    def __repr__(self: Any) -> str:
        return f"<Certificate: ok {self.ok}, gap {self.gap:.1e}, {self.residuals}>"
