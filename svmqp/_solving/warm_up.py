"""First small fits do not wait for the compiler. They are solved in numpy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from svmqp._gram.matrix import WORTH_COMPILING
from svmqp._gram.tiled import is_in_use
from svmqp._process import failure_ignored
from svmqp._watch import load_off_the_clock

_MOST_ROWS_IN_NUMPY = 10_000  # of all problems together, which take some seconds
_rows_in_numpy = 0


def spares_the_compiler(rows: int, sizes: Sequence[int], loop: str = "kernel.small") -> bool:
    """Count the rows solved in numpy, and compile once they pass the limit.

    `sizes` are the problems', and `loop` is the module of compiled code that they would need.
    """
    global _rows_in_numpy
    is_within_limit = _rows_in_numpy < _MOST_ROWS_IN_NUMPY and sum(sizes) <= 5 * _MOST_ROWS_IN_NUMPY
    if rows > WORTH_COMPILING or not is_within_limit or is_in_use() or _is_on_disk(loop):
        return False
    _rows_in_numpy += sum(sizes)
    return True


def _is_on_disk(loop: str) -> bool:
    # Only numba can say for sure, and it takes most of a second to load.
    folder = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[1] / "_methods" / loop.split(".")[0]
    if not any(Path(folder).glob(f"*/svmqp._methods.{loop}.*.nbc")):
        return False
    return loop != "kernel.small" or ((small := small_engine()) is not None and small.is_compiled())


def small_engine() -> ModuleType | None:
    """The compiled engine's module. None where numba is broken, or switched off."""
    with failure_ignored():
        return load_off_the_clock("svmqp._methods.kernel.small")
    return None
