"""Run tasks through joblib, so that its backend, a Dask cluster too, decides where."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from numbers import Integral
from typing import Any, TypeVar

from svmqp._compiled.threads import run_all
from svmqp._process import ProcessLock, after_fork, on_own_thread
from svmqp._watch import Watch
from svmqp.errors import InputError, _cure

Value = TypeVar("Value")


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
    with _BLAS.at_most(max(1, cpu_count() // workers)) if workers > 1 else nullcontext():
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


class _BlasLimit:
    """The process has one limit. Of the calls that overlap, the first lowers it and the last restores it.

    It is set from a passing thread, as some libraries keep a limit for each thread, and threadpoolctl lets
    no other thread set one while the last that did is alive.
    """

    def __init__(self) -> None:
        self._lock = ProcessLock()
        self._users: set[object] = set()
        self._lowered: list[tuple[Any, int, int]] = []  # a library, its limit before, and ours
        after_fork(self._release)

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        user = object()
        try:
            with self._lock:
                self._users.add(user)
                if len(self._users) == 1:
                    on_own_thread(lambda _: self._lower(threads))
            yield
        finally:
            with self._lock:
                self._users.discard(user)
                if not self._users:
                    self._release()

    def _release(self) -> None:
        self._users.clear()
        if self._lowered:
            on_own_thread(self._restore)

    def _lower(self, threads: int) -> None:
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if (library.num_threads or 0) > threads:
                self._lowered.append((library, library.num_threads, threads))
                library.set_num_threads(threads)

    def _restore(self, _: threading.Event) -> None:
        while self._lowered:
            library, before, ours = self._lowered.pop()
            if library.num_threads == ours:  # or else the program has set its own since
                library.set_num_threads(before)


_BLAS = _BlasLimit()
