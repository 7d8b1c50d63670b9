"""The decorators behind all compiled code."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numba
import numpy as np

from svmqp._compiled import internals
from svmqp._compiled.store import Store
from svmqp._watch import off_the_clock

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set, and svmqp's loops cannot run without being compiled.")

internals.wait_for_compiler_at_fork()

ZERO = np.int64(0)  # a literal argument would have the function that takes it compiled again

# Sums may be reordered so that they vectorise. Full `fastmath` would also assume that no bound is infinite.
_REORDER = {"reassoc", "contract", "nsz"}
_OPTIONS = {"fastmath": _REORDER, "error_model": "numpy", **internals.BARE, **internals.lean_compiler()}


@contextmanager
def _compiling() -> Iterator[None]:
    """The collector would spend a tenth of the time on the compiler's many objects."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with off_the_clock():
            yield
    finally:
        if was_collecting:
            gc.enable()


def loop(function: Callable[..., Any]) -> Any:
    """For numeric loops, which work in arrays that the caller owns. They release the GIL, and are cached.

    Such a function cannot allocate, and in return it keeps no reference counts, which threads that share an
    array would fight over. Take a matrix's rows by index: iterating hides from the compiler that they are
    contiguous, and a loop along one then does not vectorise.
    """
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    internals.use_store(dispatcher, partial(Store, function))
    dispatcher.compile = _compiling()(dispatcher.compile)
    return internals.with_twin(dispatcher, inner(function))


# For the parts of such loops. They compile faster because Python cannot call them: it would crash.
inner = numba.njit(**_OPTIONS, **internals.NO_PYTHON_ENTRY)
