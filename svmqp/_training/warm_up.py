"""A newcomer's small fits do not wait for the compiler. They are solved in numpy alone."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from svmqp._gram.tiled import is_in_use
from svmqp._process import is_from_signal_handler
from svmqp._solving.dispatch import NATIVE_KERNEL_ROWS
from svmqp._training.gram_store import WORTH_COMPILING
from svmqp._watch import load_off_the_clock

_PATIENCE = 10_000  # rows of problems, which take a second or two. After that, compiling pays
_spared = 0


def spares_the_compiler(rows: int, sizes: Sequence[int]) -> bool:
    """For data of so many rows, and problems of these sizes. Each yes uses up some patience."""
    global _spared
    is_small = rows <= WORTH_COMPILING and max(sizes, default=0) <= NATIVE_KERNEL_ROWS
    if _spared >= _PATIENCE or not is_small or sum(sizes) > 2 * _PATIENCE or is_in_use() or _is_on_disk():
        return False
    _spared += sum(sizes)
    return True


def _is_on_disk() -> bool:
    # Only numba can say for sure, and it takes most of a second to load.
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[1] / "_methods" / "kernel")
    if not any(folder.glob("*/svmqp._methods.kernel.small.*.nbc")):
        return False
    return (small := small_engine()) is not None and small.is_compiled()


def small_engine() -> ModuleType | None:
    """The compiled engine's module. None where numba is broken, or switched off."""
    try:
        load_off_the_clock("svmqp._methods.kernel.small")
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        return None
    from svmqp._methods.kernel import small

    return small
