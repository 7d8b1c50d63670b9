"""From the primal to the dual, or to the representer form, one step at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from svmqp._display.duality import Duality
from svmqp._display.in_matrices import in_matrices
from svmqp._display.in_sums import in_sums
from svmqp._display.problems import in_symbols, is_formulation
from svmqp._display.statements import Stated
from svmqp._display.steps import DerivationStep
from svmqp._display.symbols import Primal
from svmqp._programs.formulation import with_parameters
from svmqp._programs.program import Program
from svmqp._programs.setup import form_of
from svmqp._stored import Stored


@dataclass(frozen=True, repr=False)
class Derivation(Stored, kind="Derivation"):
    """Typeset in a notebook, and text in a terminal."""

    _steps: tuple[DerivationStep, ...]

    @property
    def latex(self) -> str:
        """Source to paste into a document that loads amsmath and amssymb."""
        return "\n\n".join(
            f"\\paragraph{{{step.title}.}} {step.prose}\n\\[\n{step.typeset()}\n\\]" for step in self._steps
        )

    def __repr__(self) -> str:
        return "\n\n".join(step.plain() for step in self._steps)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(
            f"**{step.title}.** {step.prose}\n\n$$\n{step.typeset()}\n$$" for step in self._steps
        )


def derivation(problem: Any, *, parameters: Mapping[Any, Any] | None = None) -> Derivation:
    """The steps from any problem, formulation or program to its dual.

    For a representer program, they are the steps to that.
    """
    source = with_parameters(problem.problem if isinstance(problem, Program) else problem, parameters)
    primal = in_symbols(source, None if is_formulation(source) else form_of(source))
    if isinstance(problem, Program) and problem.form == "representer":
        steps = _to_representer(primal)
    elif isinstance(primal, Stated) and primal.problem._is_textbook:
        steps = in_sums(primal)
    else:
        steps = in_matrices(Duality(primal))
    return Derivation(tuple(step._replace(title=f"{i}. {step.title}") for i, step in enumerate(steps, 1)))


def _to_representer(primal: Primal) -> list[DerivationStep]:
    notation = next(iter(primal.functions.values()))
    kernel = notation.kernel("x_i", "x_j")
    rest = r"{w_\perp}"
    span = rf"\sum_j \beta_j {notation.feature('x_j')}"
    return [
        DerivationStep(
            "Primal",
            "The data meets $w$ only in the scores $f(x_i)$, at the points where $f$ is read.",
            primal.statement(),
        ),
        DerivationStep(
            "Orthogonal split",
            "Any $w$ is a part in the span of the data, plus a part orthogonal to every point.",
            [rf"w = {span} + {rest},\quad {notation.product(rest, 'x_i')} = 0"],
        ),
        DerivationStep(
            "Scores",
            "The orthogonal part changes no score.",
            [rf"{notation.product('w', 'x_i')} = \sum_j \beta_j\, {kernel} = (G \beta)_i"],
        ),
        DerivationStep(
            "Norm",
            "By Pythagoras it only adds to the norm. The penalty increases with the norm, so some solution "
            rf"has ${rest} = 0$, and then $\lVert w \rVert^2 = \beta^\top G \beta$.",
            [rf"\lVert w \rVert^2 = \beta^\top G \beta + \lVert {rest} \rVert^2"],
        ),
        DerivationStep(
            "Representer form",
            "One unknown for each point remains, whatever the dimension of $w$.",
            primal.statement(in_span=True),
        ),
    ]
