"""Independent tasks on all the cores that we may use.

Compiled functions release the GIL, so plain threads do. Unlike numba's own parallel loops, they are safe to
use from several Python threads at once and after a fork. Where the cut could change a result, callers make it
without regard to the number of threads.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from svmqp._linalg.arrays import row_blocks
from svmqp._process import after_fork

Task = TypeVar("Task")

TASK_WORK = 1 << 21  # multiply-adds: enough to be worth waking a thread, and far too few to delay Ctrl-C


def thread_count() -> int:
    """The least of the CPU affinity, OMP_NUM_THREADS, NUMBA_NUM_THREADS and the current limit on BLAS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        value = os.environ.get(name, "").partition(",")[0].strip()
        if value.isdecimal():
            limits.append(int(value))
    limits += [library.num_threads for library in _blas_libraries()]
    return min(limit for limit in limits if limit)


def run_all(
    function: Callable[[Task], object], tasks: Iterable[Task], stop: Callable[[], object] = object
) -> None:
    """Call `function` on every task. The calling thread works too, so Ctrl-C waits for one task at most.

    `stop` is called if its own task raises, to cut the others short.
    """
    waiting = list(tasks)
    in_turn = iter(waiting)  # shared by the threads, and ended by clearing the list

    def work() -> None:
        for task in in_turn:
            function(task)

    def help_out(busy: Any) -> None:
        with busy:
            try:
                work()
            except BaseException as error:
                errors.append(error)

    errors: list[BaseException] = []
    others = min(len(waiting), thread_count()) - 1 if len(waiting) > 1 else 0
    # Locks and not futures, since a submission that raised may run all the same.
    locks = [threading.Lock() for _ in range(others)]
    try:
        with suppress(RuntimeError):  # the interpreter is exiting, or may start no more threads
            for lock in locks:
                _pool().submit(help_out, lock)
        work()
    except BaseException:
        stop()
        raise
    finally:
        waiting.clear()
        for lock in locks:
            with lock:
                pass
    if errors:
        raise errors[0]


def spans(count: int, work_each: float, multiple: int = 1, most: int = 1 << 30) -> list[slice]:
    """Cut `range(count)` into at most `most` tasks, each a whole number of `multiple` items long."""
    step = max(int(TASK_WORK / max(work_each, 1)), -(-count // most), 1)
    return list(row_blocks(count, 1, -(-step // multiple) * multiple))


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor  # which raises once the interpreter is exiting

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="svmqp")


after_fork(_pool.cache_clear)  # a child inherits the pool but not its threads
