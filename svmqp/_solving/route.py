"""The record of how a solution was found."""

from __future__ import annotations

from dataclasses import dataclass

from svmqp._stored import Stored


@dataclass(frozen=True)
class Attempt(Stored, kind="Attempt"):
    """One try: the solver's own status, and the gap that the certificate found (∞ with no answer)."""

    form: str
    solver: str
    status: str
    gap: float
    seconds: float


@dataclass(frozen=True)
class Route(Stored, kind="Route"):
    """The form and solver that gave the answer, why they were chosen, every attempt, and the total time."""

    form: str
    solver: str
    reason: str
    attempts: tuple[Attempt, ...]
    seconds: float
