"""Keep a compiled solver from printing, and from swallowing Ctrl-C."""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any


class _OthersOnly:
    """A stream that drops what the thread that made it writes, and passes on the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def silenced() -> redirect_stdout[Any]:
    return redirect_stdout(_OthersOnly(sys.stdout))


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C into a flag that a solver's callback can poll, and deliver it afterwards."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield lambda: False
        return
    frames: list[Any] = []
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield lambda: bool(frames)
    finally:
        signal.signal(signal.SIGINT, previous)
        if frames:
            previous(signal.SIGINT, frames[0])


def ecos_saw_interrupt() -> bool:
    """Near the optimum ECOS reports Ctrl-C as an ordinary exit, so read its own flag if it is exported."""
    library = getattr(sys.modules.get("_ecos"), "__file__", None)
    flag = getattr(ctypes.CDLL(library), "check_ctrlc", None) if library else None
    return flag is not None and bool(flag())
