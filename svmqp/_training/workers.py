"""Run tasks through joblib, so that its backend, a Dask cluster too, decides where."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from numbers import Integral
from typing import Any, TypeVar

from svmqp._compiled.threads import run_all
from svmqp._process import ProcessLock, after_fork, on_own_thread
from svmqp._watch import Watch
from svmqp.errors import InputError, _cure

Value = TypeVar("Value")

# The process has one limit on BLAS. Of the calls that overlap, the first lowers it and the last restores it.
_BLAS_LOCK = ProcessLock()
_blas_users: set[object] = set()
_blas_limit = ExitStack()


def worker_count(n_jobs: int | None, tasks: int) -> int:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            _cure("n_jobs") + f" must be a number of workers, −1 for one a core, or None, not {n_jobs!r}."
        )
    if tasks <= 1:
        return 1
    from joblib import effective_n_jobs, parallel_config

    with parallel_config(prefer="threads"):
        return min(effective_n_jobs(n_jobs), tasks)


def run_tasks(
    function: Callable[..., Value],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    watch: Watch,
    their_watch: Watch | None = None,
) -> list[Value]:
    """`function(*task)` for each task, in order. Threads are preferred: the engines release the GIL.

    Tasks that can be stopped through `their_watch` use all the cores, even where no workers were asked for.
    """
    workers = worker_count(n_jobs, len(tasks))
    if len(tasks) <= 1:
        return [function(*task) for task in tasks]
    if workers == 1 and their_watch:
        return _on_our_threads(function, tasks, watch, their_watch)
    from joblib import Parallel, cpu_count, delayed

    try:
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    except ValueError:  # this backend hands over its results only at the end
        parallel = Parallel(n_jobs, prefer="threads")
    results = []
    # Process backends limit their own workers' threads. Threads share this process's limit.
    with _blas_at_most(max(1, cpu_count() // workers)) if workers > 1 else nullcontext():
        for result in parallel(delayed(function)(*task) for task in tasks):
            results.append(result)
            watch.show(len(results) / len(tasks), f"{len(results)} of {len(tasks)}")
    return results


def _on_our_threads(
    function: Callable[..., Value], tasks: Sequence[tuple[Any, ...]], watch: Watch, their_watch: Watch
) -> list[Value]:
    results: list[Any] = [None] * len(tasks)
    caller = threading.current_thread()

    def run(k: int) -> None:
        results[k] = function(*tasks[k])
        if threading.current_thread() is caller:
            watch.show(k / len(tasks), f"{k} of {len(tasks)}")

    run_all(run, range(len(tasks)), their_watch.stop)
    return results


@contextmanager
def _blas_at_most(threads: int) -> Iterator[None]:
    """The limit is set from a passing thread.

    Some libraries keep a limit for each thread, and threadpoolctl lets no other thread set one while the last
    that did is alive.
    """
    user = object()
    try:
        with _BLAS_LOCK:
            _blas_users.add(user)
            if _blas_users == {user}:
                on_own_thread(lambda _: _lower_blas(threads))
        yield
    finally:
        with _BLAS_LOCK:
            if _blas_users == {user}:
                _restore_blas()
            _blas_users.discard(user)


def _lower_blas(threads: int) -> None:
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if (library.num_threads or 0) > threads:
            _blas_limit.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(threads)


def _restore_blas() -> None:
    if _blas_users:
        _blas_users.clear()
        on_own_thread(lambda _: _blas_limit.close())


after_fork(_restore_blas)
