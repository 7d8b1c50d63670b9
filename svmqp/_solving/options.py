"""The options of one solve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from svmqp._form.form import Candidate
from svmqp._inputs import as_flag, as_number
from svmqp._watch import Watch
from svmqp.errors import InputError, _cure

if TYPE_CHECKING:
    from svmqp._programs.primal import Statement


@dataclass(frozen=True, eq=False)
class Options:
    watch: Watch
    tol: float = 1e-9
    polish: bool = True
    cache_mb: float | None = None
    start: Candidate | None = None  # with a feasible β
    solver: str | None = None
    program: str | None = None  # "primal", "dual" or "representer"
    statement: Statement | None = None  # of that program, where the user holds it
    # For many small fits: "native" where they repay the engines' start-up, and "newton" where they would not.
    first: str | None = None
    # The rows of each problem that a batch may take, where the form stands for several.
    sizes: Sequence[int] | None = None
    solver_options: Mapping[str, Any] = field(default_factory=dict)


def checked_options(
    tol: float = 1e-9,
    polish: bool = True,
    time_limit: float | None = None,
    cache_mb: float | None = None,
    progress: bool | None = False,
    **rest: Any,
) -> Options:
    if (tol := as_number(tol, _cure("tol"), above=0)) >= 1:
        raise InputError(_cure("tol") + f" is a relative gap and must be below 1, but it is {tol:g}.")
    watch = Watch(
        None if time_limit is None else as_number(time_limit, "time_limit", above=0),
        None if progress is None else as_flag(progress, "progress"),
    )
    cache_mb = None if cache_mb is None else as_number(cache_mb, _cure("cache_mb"), above=0)
    return Options(watch, tol, as_flag(polish, "polish"), cache_mb, **rest)


def checked_solver_options(given: Any, solver: str | None) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f"solver_options must be a dict by the options' names, but it is {given!r}.")
    if given and solver in (None, "native", "newton"):
        raise InputError("solver_options belong to one CVXPY solver. Name it too, as in solver='osqp'.")
    return dict(given)
