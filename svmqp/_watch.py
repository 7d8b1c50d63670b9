"""The clock and the progress bar of one piece of long work."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from svmqp._process import own_warnings

QUIET_SECONDS = 2.0

_pauses: list[list[float]] = []  # the start and the end of each, in any thread
_open: list[Watch] = []


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For compilation, which happens once and counts against no time limit."""
    _pauses.append(pause := [time.perf_counter(), math.inf])
    try:
        yield
    finally:
        pause[1] = time.perf_counter()


@cache
def load_off_the_clock(module: str) -> ModuleType:
    with off_the_clock():
        return import_module(module)


def announce(text: str) -> None:
    """On the bar of the work that is going on, from code that knows nothing of it."""
    for watch in _open[:1]:
        watch.announce(text)


class Watch:
    """`progress` is True for a bar, False for none, and None for one on long work that someone can see."""

    def __init__(self, time_limit: float | None = None, progress: bool | None = False) -> None:
        self._started = time.perf_counter()
        self._limit = math.inf if time_limit is None else time_limit
        self._wanted = _is_watched() if progress is None else progress
        self._delay = QUIET_SECONDS if progress is None else 0.0
        self._bar: Any = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        if self._limit == math.inf:
            return math.inf
        now = time.perf_counter()
        counted = 0.0
        resumed = self._started
        for start, end in sorted(pause for pause in _pauses if pause[0] >= self._started):
            counted += max(min(start, now) - resumed, 0.0)
            resumed = max(resumed, min(end, now))
        return self._limit - counted - (now - resumed)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def stop(self) -> None:
        self._limit = 0.0

    def report(self, gap: float, tol: float) -> None:
        """Show the current gap. The bar counts the digits won on the way to `tol`."""
        if self._wanted:
            share = math.log(min(max(gap, tol), 1.0)) / math.log(tol) if math.isfinite(gap) else 0.0
            self.show(share, f"gap {gap:.1e}")

    def announce(self, text: str) -> None:
        """Say why work is about to be long and silent, without the usual wait."""
        self._delay = 0.0
        self.show(0.0, text)
        if self._bar is not None:
            self._bar.refresh()

    def show(self, share: float, text: str) -> None:
        if not self._wanted or self.seconds < self._delay:
            return
        if self._bar is None:
            with own_warnings("ignore"):  # without ipywidgets tqdm warns, then draws in text
                from tqdm.auto import tqdm

            self._bar = tqdm(total=100, leave=False, bar_format="svmqp {bar} {desc} [{elapsed}]")
        self._bar.set_description_str(text, refresh=self._bar.n == 0)
        self._bar.update(max(0.0, 100 * share - self._bar.n))

    def __enter__(self) -> Watch:
        if self._wanted:
            _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self in _open:
            _open.remove(self)
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
