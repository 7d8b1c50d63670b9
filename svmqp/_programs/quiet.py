"""Keep OSQP from printing, and OSQP and ECOS from keeping a Ctrl-C that is meant for the program."""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from svmqp._process import after_fork

_RESTARTS = 3  # a stream of signals must not keep a solve from ending
_FLAGS = {"ecos": ("_ecos", "check_ctrlc"), "osqp": ("osqp.ext_builtin", "osqp_is_interrupted")}
_running: list[object] = []


class _OthersOnly:
    """A stream that drops what one thread writes, and passes on the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.muted: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def silenced() -> Iterator[None]:
    stream = sys.stdout
    proxy = _OthersOnly(stream)
    if stream is not None:
        sys.stdout = proxy
    try:
        yield
    finally:
        proxy.muted = None
        if sys.stdout is proxy:  # or else another thread has redirected it since
            sys.stdout = stream


def passing_on_interrupts(solve: Callable[[], Any], was_interrupted: Callable[[Any], object]) -> Any:
    """Run a solver that takes SIGINT for itself, and send the program each one that it took.

    If that raises nothing here, as under a handler of the program's or on another thread, solve again.
    """
    for _ in range(1 + _RESTARTS):
        _running.append(solve)
        try:
            result = solve()
        finally:
            _running.remove(solve)
        if not was_interrupted(result):
            return result
        main: Any = threading.main_thread()
        if threading.current_thread() is main or not hasattr(signal, "pthread_kill"):
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(main.ident, signal.SIGINT)  # which also wakes it from a wait
    raise InterruptedError("interrupted again and again")


def interrupt_flag(solver: str) -> int | None:
    """A solver does not report a Ctrl-C that comes near its end, so read its private flag if it is there."""
    module, function = _FLAGS[solver]
    try:
        return ctypes.CDLL(sys.modules[module].__file__)[function]()
    except (KeyError, AttributeError, OSError):
        return None


def _restore_handler() -> None:
    """A child that is forked during a solve inherits the solver's handler, and nobody to take it down."""
    if _running and (handler := signal.getsignal(signal.SIGINT)) is not None:
        signal.signal(signal.SIGINT, handler)
    _running.clear()


after_fork(_restore_handler)
