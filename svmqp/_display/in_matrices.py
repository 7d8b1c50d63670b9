"""The dual of any quadratic form, derived in matrices. The user's words stand only in formulas, as text."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from svmqp._display import latex
from svmqp._display.algebra import MatrixTerm, as_factor, dot, joined, negated, total
from svmqp._display.duality import Duality
from svmqp._display.problems import numbers, with_slacks
from svmqp._display.reading import Group, Unknown
from svmqp._display.steps import DerivationStep

_L, _THEN = r"\mathcal{L}", r" \quad\Rightarrow\quad "


def in_matrices(form: Any) -> list[DerivationStep]:
    duality = with_slacks(form)
    primal = duality.primal()
    values = [latex.scientific(each.partition(r",\quad i = ")[0]) for each in numbers(form.source)]
    primal = replace(primal, definitions=primal.definitions + [v for v in values if not v.startswith("i = ")])
    prose = "Each variable is a number or a vector, and comparisons hold entry by entry."
    ending = "Maximise what is left, under the conditions that stationarity put on the multipliers."
    if duality.implied:
        ending += (
            " The multiplier of a bound on one variable drops out, and turns its equation into an inequality."
        )
    return [
        DerivationStep(
            "Primal", f"With a variable for each slack, every constraint is affine. {prose}", primal
        ),
        _lagrangian(duality),
        DerivationStep(
            "Stationarity",
            f"The dual function is the minimum of ${_L}$ over the primal variables. It is convex in them, so "
            "set each gradient to zero.",
            [_stationary(duality, unknown) for unknown in duality.unknowns],
        ),
        _substitution(duality),
        DerivationStep("Dual", ending, duality.dual()),
        *_slackness(duality),
    ]


def _times(x: str, size: int | None, factor: list[MatrixTerm]) -> MatrixTerm:
    inside = as_factor(factor)
    return dot(MatrixTerm(inside.sign, right=x), inside.right) if size != 1 else inside._replace(scalar=x)


def _lagrangian(duality: Duality) -> DerivationStep:
    lines = [f"{_L} = {total(duality.objective())}"]
    for group in duality.groups:
        if residual := duality.residual(group):
            product = _times(group.symbol, len(group.terms), residual)
            sign = rf"{group.symbol} \text{{ of any sign}}" if group.is_signed else rf"{group.symbol} \ge 0"
            lines.append(
                rf"\quad {'-' if product.sign < 0 else '+'} {product.unsigned},\quad {sign}{_name(group)}"
            )
    return DerivationStep(
        "Lagrangian", "Give each constraint a multiplier, and add their product to the objective.", lines
    )


def _name(group: Group) -> str:
    return rf" \quad ({latex.text(group.name)})" if group.is_given else ""


def _stationary(duality: Duality, unknown: Unknown) -> str:
    x = unknown.symbol
    derivative = rf"\partial {_L} / \partial {x}" if unknown.size == 1 else rf"\nabla_{{{x}}} {_L}"
    if unknown.is_flat:
        left, _, right = duality.balance(unknown)
        return f"{derivative} = 0{_THEN}{total(left)} = {total(right)}"
    pull = total(duality.pull(unknown))
    if unknown.l1:
        slopes = rf"\partial \lVert {x} \rVert_1"
        slopes = slopes if unknown.l1 == 1 else rf"(1 - r) {x} + r\, {slopes}"
        return rf"0 \in \partial_{{{x}}} {_L}{_THEN}{pull} \in {slopes}"
    _, scalar, _, vector, _ = duality.curvature(unknown, 1.0)
    scaled = joined(scalar, vector and rf"{vector} \circ", x)
    return f"{derivative} = 0{_THEN}{scaled} = {pull}"


def _substitution(duality: Duality) -> DerivationStep:
    lines = []
    for unknown, least in duality.least.items():
        pull = negated(duality.pull(unknown))
        part = duality.penalty(unknown) + ([_times(unknown.symbol, unknown.size, pull)] if pull else [])
        conditions = "".join(rf",\quad {each}" for each in least.definitions + least.constraints)
        lines.append(f"{total(part)} = {total(least.value)}{conditions}")
    prose = (
        f"Collect the terms of ${_L}$ that hold each variable, and put in its condition. Where they are "
        "linear in it they vanish. The terms that hold no variable stay."
    )
    return DerivationStep("Substituting back", prose, [*lines, f"{_L} = {total(duality.gain())}"])


def _slackness(duality: Duality) -> list[DerivationStep]:
    lines = []
    for group in duality.groups:
        if not group.is_signed and (residual := duality.residual(group)):
            times = r"\circ" if len(group.terms) > 1 else ""
            lines.append(f"{joined(group.symbol, times, as_factor(residual).right)} = 0{_name(group)}")
    prose = "The constraints are affine, so at the optimum the primal and dual values are equal. "
    if lines:
        prose += "Then, entry by entry, a multiplier is zero or its constraint holds with equality."
    else:
        prose += "There is no inequality, so nothing more is needed."
    return [
        DerivationStep("Complementary slackness", prose, lines or [rf"{_L} = {total(duality.objective())}"])
    ]
