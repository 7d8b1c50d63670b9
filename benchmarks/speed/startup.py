"""The time to import svmqp, to compile its engines, and to load them once they are cached."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

_IMPORT = "import time; t = time.perf_counter(); import svmqp; print(time.perf_counter() - t)"
_FIRST_SOLVE = """
import time
import svmqp as sq
from benchmarks.speed.workloads import clusters

problem = sq.soft_margin(*clusters(5000, 10), C=100, kernel=sq.kernels.{kernel}())
seconds = []
for _ in range(2):
    started = time.perf_counter()
    sq.solve(problem, progress=False)
    seconds.append(time.perf_counter() - started)
print(seconds[0] - seconds[1])
"""


def startup_seconds() -> dict[str, float]:
    seconds = {"`import svmqp`": sorted(_run(_IMPORT) for _ in range(3))[1]}
    for kernel in ("RBF", "Linear"):
        with tempfile.TemporaryDirectory() as cache:
            for stage in ("first compilation", "extra once cached"):
                seconds[f"{kernel}: {stage}"] = _run(
                    _FIRST_SOLVE.format(kernel=kernel), NUMBA_CACHE_DIR=cache
                )
    return seconds


def _run(script: str, **environment: str) -> float:
    command = [sys.executable, "-c", script]
    return float(subprocess.check_output(command, env=os.environ | environment, text=True))
