"""The limit on programs over a dense Gram matrix, checked before anything is allocated."""

from __future__ import annotations

import math
import os
from pathlib import Path

from svmqp.errors import InputError

LARGEST_GRAM_PROGRAM = 10_000
_BYTES_AN_ENTRY = 160  # compiling a dense quadratic form takes up to 20 times the matrix


def check_gram_fits(rows: int) -> None:
    limit = int(min(LARGEST_GRAM_PROGRAM, math.sqrt(_memory() / _BYTES_AN_ENTRY)))
    if rows > limit:
        raise InputError(
            f"A CVXPY program over the {rows:,} × {rows:,} Gram matrix needs about "
            f"{_BYTES_AN_ENTRY * rows**2 / 1e9:,.1f} GB of memory, and the limit here is {limit:,} rows. "
            "Call solve(problem) with no form or solver: for ridge without side constraints it needs no Gram "
            "matrix. Otherwise use fewer rows, or explicit features with the primal."
        )


def _memory() -> float:
    """The least of the machine's memory and the limits on this process and its container."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        limits += [resource.getrlimit(resource.RLIMIT_AS)[0]]
    container = Path("/sys/fs/cgroup/memory.max")
    if os.access(container, os.R_OK) and (text := container.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0)
