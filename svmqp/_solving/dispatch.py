"""The dispatch rule: a pure function from a few facts to the routes worth trying, in order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from svmqp.errors import InputError

SOLVERS = ("osqp", "ecos", "clarabel", "native")
# The engines are faster at any size, but must be compiled once. Below these sizes a general solver takes
# a fraction of a second: see docs/engines.md.
NATIVE_KERNEL_ROWS = 500
NATIVE_LINEAR_ROWS = 2000
NATIVE_LINEAR_WORK = 5_000_000  # rows · features²
REDUCED_ROWS = 5000
FALLBACK_ROWS = 2000
NATIVE_L1_ENTRIES = 100_000  # rows · features
CLARABEL_ENTRIES = 20_000  # in the matrix of a program; from here on ECOS is the slower
SLOW_ENTRIES = 1_000_000


@dataclass(frozen=True)
class Facts:
    rows: int
    features: int | None  # None where the kernel is used without explicit features
    forms: tuple[str, ...]
    cones: str = ""  # the part of the problem that is not quadratic
    logistic: bool = False
    l1: bool = False
    not_native: str = ""  # the part of the problem that the native engines cannot take
    reducible: bool = False
    prefers_native: bool = False
    has_ecos: bool = True
    has_start: bool = False
    installed: tuple[str, ...] = ()  # CVXPY's solvers, where one of them was asked for


class Step(NamedTuple):
    form: str
    solver: str
    reason: str
    reduced: bool = False

    def noted(self, note: str) -> Step:
        return self._replace(reason=f"{self.reason}; {note}") if note else self


def dispatch(facts: Facts, form: str | None = None, solver: str | None = None) -> list[Step]:
    """A given form or solver is in every step. A later step runs only if the certificate fails."""
    _check(facts, form, solver)
    is_wide = facts.features is None or facts.rows * facts.features**2 > NATIVE_LINEAR_WORK
    is_large = facts.rows > (NATIVE_KERNEL_ROWS if is_wide else NATIVE_LINEAR_ROWS)
    is_large |= facts.l1 and _entries(facts) > NATIVE_L1_ENTRIES
    steps = []
    is_open = form is None and solver is None and not facts.not_native
    if solver == "native" or (is_open and (is_large or facts.prefers_native)):
        reason = (
            f"{facts.rows:,} rows are too many for a general solver"
            if is_open and is_large
            else "it was asked for"
        )
        steps.append(Step("dual" if facts.features is None else "primal", "native", reason))
        if solver or facts.rows > FALLBACK_ROWS:
            return steps
    elif facts.has_start and solver is None and facts.rows <= FALLBACK_ROWS:
        steps.append(Step(form or "dual", "polish", "the start may be near enough for the polish alone"))
    if form is None and facts.reducible and facts.rows > REDUCED_ROWS:
        name = solver or _solvers(replace(facts, rows=0), "primal")[0][0]  # the merged rows are few
        steps.append(Step("primal", name, "rows far from the margin can be merged", reduced=True))
    for each, why in [(form, "")] if form else _forms(facts, solver):
        for name, because in [(solver, "it was asked for")] if solver else _solvers(facts, each):
            steps.append(Step(each, name, f"{why}; {because}" if why else because))
    return steps


def why_slow(facts: Facts, step: Step, *, is_asked: bool) -> str:
    """What to tell a user before a step that may take minutes, or nothing."""
    if step.solver in ("native", "polish") or step.reduced or _entries(facts) < SLOW_ENTRIES:
        return ""
    cause = f"the native engines cannot take {facts.not_native}" if facts.not_native else ""
    cause = cause or ("it was asked for" if is_asked else "the native engine gave no certified answer")
    return f"{step.solver} may take minutes on {facts.rows:,} rows; it runs because {cause}"


def _forms(facts: Facts, solver: str | None) -> list[tuple[str, str]]:
    if "dual" not in facts.forms:
        return [("primal", "the problem has no dual program")]
    if facts.l1:
        return [("primal", "only the primal holds the zeros of w"), ("dual", "the primal was not certified")]
    if facts.features is not None and facts.features < facts.rows:
        fallback = [("dual", "the primal was not certified")] if facts.rows <= FALLBACK_ROWS else []
        return [("primal", "there are more rows than features"), *fallback]
    if facts.logistic:
        return [("primal", "the logistic dual is harder to solve"), ("dual", "the primal was not certified")]
    return [
        ("dual", "the dual has no more unknowns than the primal"),
        ("primal", "the dual was not certified"),
    ]


def _solvers(facts: Facts, form: str) -> list[tuple[str, str]]:
    fallback = ("clarabel", "Clarabel is the fallback")
    if form == "dual" and not (facts.l1 or facts.logistic):
        return [("osqp", "OSQP suits a box-constrained quadratic program"), fallback]
    if facts.logistic or _entries(facts) > CLARABEL_ENTRIES:
        merit = "most reliable on exponential cones" if facts.logistic else "faster on a large program"
        first = ("clarabel", f"Clarabel is the {merit}")
        return [first, ("ecos", "ECOS is the fallback")] if facts.has_ecos else [first]
    if not facts.has_ecos:
        return [("clarabel", "Clarabel stands in for ECOS, which is not installed")]
    need = (
        f"{facts.cones} needs cones" if facts.cones else "general constraints suit an interior-point method"
    )
    return [("ecos", need), fallback]


def _entries(facts: Facts) -> int:
    return facts.rows * (facts.rows if facts.features is None else facts.features)


def _check(facts: Facts, form: str | None, solver: str | None) -> None:
    if solver is not None and solver not in (names := tuple(dict.fromkeys(SOLVERS + facts.installed))):
        raise InputError(f"Unknown solver {solver!r}. Choose one of {', '.join(names)}, or leave it out.")
    if solver == "ecos" and not facts.has_ecos:
        raise InputError("ECOS is not installed. Run `pip install ecos`, or use solver='clarabel'.")
    if solver == "osqp" and facts.cones:
        raise InputError(
            f"OSQP solves only quadratic programs, and {facts.cones} needs cones. Use solver='ecos' or "
            "solver='clarabel', or leave the solver out."
        )
    if solver == "native" and form is not None:
        raise InputError("The native engines solve problems, not CVXPY programs. Pass program.problem.")
    if solver == "native" and facts.not_native:
        raise InputError(
            f"The native engines cannot take {facts.not_native}. Use solver='ecos' or solver='clarabel', or "
            "leave the solver out."
        )
