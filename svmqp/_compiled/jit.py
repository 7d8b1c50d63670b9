"""The decorator behind all compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered so that they vectorise. Full `fastmath` would also assume that no bound is infinite.
REORDER = {"reassoc", "contract", "nsz"}


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` without the GIL, cached on disk wherever a folder is writable.

    numba's cache notices edits only to a function's own file. After editing a function that another file
    calls, delete the `*.nbi` files in `__pycache__`.
    """
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no writable folder, so compile once in each process
            return numba.njit(**options)(function)

    return decorate


# For numeric loops, which work in arrays that the caller owns. Such a function cannot allocate, and in
# return it keeps no reference counts, which threads that share an array would fight over.
loop = jit(fastmath=REORDER, _nrt=False)

# For the parts of such loops. They compile faster because Python cannot call them: it would crash.
inner = numba.njit(
    fastmath=REORDER, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
