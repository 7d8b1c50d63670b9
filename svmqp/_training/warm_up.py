"""First small fits do not wait for the compiler. They are solved in numpy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from svmqp._gram.tiled import is_in_use
from svmqp._process import failure_ignored
from svmqp._solving.plan import KERNEL_ROWS
from svmqp._training.gram_store import WORTH_COMPILING
from svmqp._watch import load_off_the_clock

_MOST_ROWS_IN_NUMPY = 10_000  # of all problems together, which take a second or two
_rows_in_numpy = 0


def spares_the_compiler(rows: int, sizes: Sequence[int]) -> bool:
    """Count the rows solved in numpy, and compile once they pass the limit. `sizes` are the problems'."""
    global _rows_in_numpy
    is_small = rows <= WORTH_COMPILING and max(sizes, default=0) <= KERNEL_ROWS
    is_within_limit = _rows_in_numpy < _MOST_ROWS_IN_NUMPY and sum(sizes) <= 2 * _MOST_ROWS_IN_NUMPY
    if not (is_small and is_within_limit) or is_in_use() or _is_on_disk():
        return False
    _rows_in_numpy += sum(sizes)
    return True


def _is_on_disk() -> bool:
    # Only numba can say for sure, and it takes most of a second to load.
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[1] / "_methods" / "kernel")
    if not any(folder.glob("*/svmqp._methods.kernel.small.*.nbc")):
        return False
    return (small := small_engine()) is not None and small.is_compiled()


def small_engine() -> ModuleType | None:
    """The compiled engine's module. None where numba is broken, or switched off."""
    with failure_ignored():
        return load_off_the_clock("svmqp._methods.kernel.small")
    return None
