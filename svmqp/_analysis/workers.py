"""Run tasks through joblib, so that its backend, a Dask cluster too, decides where."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any, TypeVar

from svmqp._watch import Watch
from svmqp.errors import InputError

Value = TypeVar("Value")


def run_tasks(
    function: Callable[..., Value], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None, watch: Watch
) -> list[Value]:
    """`function(*task)` for each task, in order. Threads are preferred: the engines release the GIL."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, −1 for one a core, or None, not {n_jobs!r}.")
    if len(tasks) == 1:
        return [function(*tasks[0])]
    from joblib import Parallel, cpu_count, delayed

    parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    workers = min(parallel._effective_n_jobs(), len(tasks))
    results = []
    # Process backends limit their own workers' threads. Threads share this process's limit.
    with _thread_limit(max(1, cpu_count() // workers)) if workers > 1 else nullcontext():
        for result in parallel(delayed(function)(*task) for task in tasks):
            results.append(result)
            watch.show(len(results) / len(tasks), f"{len(results)} of {len(tasks)}")
    return results


def _thread_limit(most: int) -> Any:
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    return blas.limit(limits=min([most, *(library["num_threads"] for library in blas.info())]))
