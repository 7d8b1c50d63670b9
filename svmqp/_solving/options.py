"""The options of one solve, and what one step of it returns."""

from __future__ import annotations

from dataclasses import dataclass

from svmqp._inputs import as_flag, as_number
from svmqp._linalg.arrays import Array
from svmqp._optimality.verdict import Verdict
from svmqp._watch import Watch
from svmqp.errors import InputError, _cure


@dataclass(frozen=True, eq=False)
class Options:
    watch: Watch
    tol: float = 1e-9
    polish: bool = True
    cache_mb: float | None = None
    start: Array | None = None  # a feasible β, for the native engines
    prefers_native: bool = False  # for many small fits, which soon repay the engines' start-up
    objective_size: float = 0.0  # from an earlier attempt, to scale the next twin by


@dataclass(frozen=True, eq=False)
class Result:
    """The solver's own status, and the certified answer if it gave one."""

    status: str
    verdict: Verdict | None = None
    note: str = ""


def checked_options(
    tol: float, polish: bool, time_limit: float | None, cache_mb: float | None, progress: bool | None
) -> Options:
    if (tol := as_number(tol, _cure("tol"), above=0)) >= 1:
        raise InputError(_cure("tol") + f" is a relative gap and must be below 1, but it is {tol:g}.")
    watch = Watch(
        None if time_limit is None else as_number(time_limit, "time_limit", above=0),
        None if progress is None else as_flag(progress, "progress"),
    )
    cache_mb = None if cache_mb is None else as_number(cache_mb, _cure("cache_mb"), above=0)
    return Options(watch, tol, as_flag(polish, "polish"), cache_mb)
