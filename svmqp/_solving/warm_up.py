"""First small fits do not wait for the compiler. They are solved in numpy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from svmqp._gram.matrix import WORTH_COMPILING
from svmqp._gram.tiled import is_in_use
from svmqp._process import failure_ignored
from svmqp._watch import load_off_the_clock

_MOST_ROWS_IN_NUMPY = 10_000  # of all problems together, which take some seconds
_rows_in_numpy = 0
_on_disk: set[str] = set()


def spares_the_compiler(rows: int, sizes: Sequence[int], loop: str = "kernel.small") -> bool:
    """Count the rows solved in numpy, and compile once they pass the limit.

    `sizes` are the problems', and `loop` is the module of compiled code that they would need.
    """
    global _rows_in_numpy
    is_within_limit = _rows_in_numpy < _MOST_ROWS_IN_NUMPY and 0 < sum(sizes) <= 5 * _MOST_ROWS_IN_NUMPY
    if rows > WORTH_COMPILING or not is_within_limit or is_in_use() or loop in _on_disk:
        return False
    if _is_on_disk(loop):
        _on_disk.add(loop)
        return False
    _rows_in_numpy += sum(sizes)
    return True


def _is_on_disk(loop: str) -> bool:
    # Only numba can say for sure, and it takes most of a second to load.
    folder = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[1] / "_methods" / loop.split(".")[0]
    if any(Path(folder).glob(f"*/svmqp._methods.{loop}.*.nbc")):
        with failure_ignored():  # numba may be broken, or switched off
            return loop != "kernel.small" or load_off_the_clock(f"svmqp._methods.{loop}").is_compiled()
    return False
