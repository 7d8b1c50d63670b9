"""A newcomer's small fits do not wait for the compiler. The polish solves them, in numpy alone."""

from __future__ import annotations

from collections.abc import Sequence

from svmqp._gram.tiled import is_in_use
from svmqp._process import is_from_signal_handler
from svmqp._solving.dispatch import NATIVE_KERNEL_ROWS
from svmqp._watch import load_off_the_clock

# Problems that take the polish about a second, after which compiling pays; and what one fit may add to them.
_PATIENCE, _MOST_AT_ONCE = 150, 1000
_spared = 0


def spares_the_compiler(sizes: Sequence[int]) -> bool:
    """For problems of so many rows. Each call that says yes uses up some patience."""
    global _spared
    is_small = max(sizes, default=0) <= NATIVE_KERNEL_ROWS and len(sizes) <= _MOST_AT_ONCE
    if _spared >= _PATIENCE or not is_small or is_in_use() or _is_on_disk():
        return False
    _spared += len(sizes)
    return True


def _is_on_disk() -> bool:
    try:
        load_off_the_clock("svmqp._methods.kernel.small")
    except Exception as error:  # numba is broken, or switched off
        if is_from_signal_handler(error):
            raise
        return False
    from svmqp._methods.kernel.small import is_compiled

    return is_compiled()
