"""What svmqp shares with the program around it: warning filters, signals, forks and memory."""

from __future__ import annotations

import math
import operator
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from svmqp.errors import InputError

Value = TypeVar("Value")

_WAKE_SECONDS = 0.1  # not every signal ends a wait
_ALWAYS_FITS = 1 << 26  # bytes: too few to be worth asking the system


class _Thread(threading.local):
    is_ours: Callable[[type], bool] = frozenset().__contains__


class _ByThread(type):
    # No Python code runs in this check, so no thread can be paused in the filters while they change.
    __subclasscheck__ = property(operator.attrgetter("thread.is_ours"))


class _OurWarning(Warning, metaclass=_ByThread):
    """In a filter, this matches any warning of a thread that is inside `own_warnings`."""

    thread = _Thread()


@contextmanager
def own_warnings(action: Literal["ignore", "error"], pattern: Any = None) -> Iterator[None]:
    """Filter this thread's warnings alone, where `warnings.catch_warnings` would filter every thread's."""
    thread = _OurWarning.thread
    filters = warnings.filters
    entry = (action, pattern, _OurWarning, None, 0)
    assert isinstance(filters, list)
    before, thread.is_ours = thread.is_ours, bool
    filters.insert(0, entry)
    try:
        yield
    finally:
        thread.is_ours = before
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(entry)


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether a handler raised it, as an alarm does. Only a handler is given the frame that it interrupts."""
    return any(
        argument is frame.f_back
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_back is not None
        for value in list(frame.f_locals.values())
        for argument in (value if type(value) is tuple else (value,))
    )


@contextmanager
def failure_ignored() -> Iterator[None]:
    """For work that has a fallback. What a signal handler raises meanwhile still gets through."""
    try:
        yield
    except Exception as error:
        if is_from_signal_handler(error):
            raise


def on_own_thread(work: Callable[[threading.Event], Value]) -> Value:
    """`work(stop)`, while this thread is free to run signal handlers. If one raises, `stop` is set.

    A handler that ran inside a solver's callback would have its exception swallowed.
    """
    stop = threading.Event()
    answer = Future[Value]()

    def run() -> None:
        try:
            answer.set_result(work(stop))
        except BaseException as error:
            answer.set_exception(error)

    thread = threading.Thread(target=run, name="svmqp")
    try:
        thread.start()
        while not answer.done():
            wait([answer], _WAKE_SECONDS)
    finally:
        stop.set()
        if thread.is_alive():
            thread.join()
    return answer.result()


def after_fork(function: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


class ProcessLock:
    """A reentrant lock for a module. A forked child gets a free one, as the holder's thread is not copied."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        after_fork(self._free)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _free(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


class cached_property(Generic[Value]):
    """As in Python 3.12. In 3.11 all instances share one lock, which a forked child may inherit as held."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._function.__name__, self._function(instance))


def check_fits(size: float, subject: str, cure: str) -> None:
    """Refuse work of `size` bytes before it is allocated."""
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise InputError(
            f"{subject} would need about {size / 1e9:,.1f} GB of memory, and the limit here is "
            f"{limit / 1e9:,.1f} GB. {cure}"
        )


def memory_limit() -> float:
    """The least of the machine's memory and the limits on this process and its container."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for container in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if os.access(container, os.R_OK) and (text := container.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)
