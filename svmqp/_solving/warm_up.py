"""First small fits do not wait for the compiler. They are solved in numpy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from svmqp._gram.matrix import WORTH_COMPILING
from svmqp._gram.tiled import is_in_use

_MOST_ROWS_IN_NUMPY = 10_000  # of all problems together, which take some seconds
_rows_in_numpy = 0


def spares_the_compiler(rows: int, sizes: Sequence[int], loop: str) -> bool:
    """Count the rows solved in numpy, and compile once they pass the limit.

    `sizes` are the problems', and `loop` is the module of compiled code that they would need.
    """
    global _rows_in_numpy
    is_within_limit = _rows_in_numpy < _MOST_ROWS_IN_NUMPY and 0 < sum(sizes) <= 5 * _MOST_ROWS_IN_NUMPY
    if rows > WORTH_COMPILING or not is_within_limit or is_in_use() or _is_on_disk(loop):
        return False
    _rows_in_numpy += sum(sizes)
    return True


@cache
def _is_on_disk(loop: str) -> bool:
    """Whether it was compiled since the package was installed. Only numba knows for sure, but is slow."""
    source = Path(__file__).parents[1] / "_methods" / loop.split(".")[0]
    files = Path(os.environ.get("NUMBA_CACHE_DIR") or source).glob(f"*/svmqp._methods.{loop}.*.nbc")
    return any(each.stat().st_mtime > (source / "engine.py").stat().st_mtime for each in files)
