"""What it costs to state a soft margin with `minimize`, and to lower it to the form.

python -m benchmarks.lowering [--rows 100000] [--repeats 7]
"""

from __future__ import annotations

import argparse
import time
import tracemalloc
from collections.abc import Callable

import cvxpy as cp
import numpy as np

import svmqp as sq
from svmqp._form.form import Form
from svmqp._linalg.arrays import Array
from svmqp._programs.setup import form_of

COLUMNS = 20
Spelling = Callable[[sq.Function, Array, Array], sq.Formulation]


def with_slack(f: sq.Function, X: Array, y: Array) -> sq.Formulation:
    xi = cp.Variable(len(y), name="xi")
    return sq.minimize(f.squared_norm / 2 + cp.sum(xi), margin=cp.multiply(y, f(X)) >= 1 - xi, slack=xi >= 0)


def with_pos(f: sq.Function, X: Array, y: Array) -> sq.Formulation:
    return sq.minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))


def lowered(spelling: Spelling, X: Array, y: Array) -> Form:
    return form_of(spelling(sq.Function(sq.kernels.RBF()), X, y))


def microseconds(spelling: Spelling, X: Array, y: Array) -> Array:
    """For each row, by the clock and by the processor."""
    started = np.array([time.perf_counter(), time.process_time()])
    lowered(spelling, X, y)
    return ([time.perf_counter(), time.process_time()] - started) * 1e6 / len(y)


def peak_bytes(spelling: Spelling, X: Array, y: Array) -> int:
    """Far below the size of G, which shows that G is never formed."""
    tracemalloc.start()
    form = lowered(spelling, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert form.rows is not None and len(form.terms) == len(y), "it did not become the plain soft margin"
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((options.rows, COLUMNS)), rng.choice([-1.0, 1.0], options.rows)
    print(f"{len(y):,} rows of {COLUMNS} columns, RBF. G would take {8 * len(y) ** 2 / 1e6:,.0f} MB.\n")
    print("| Spelling | µs a row | of processor time | peak MB |")
    print("|---|---|---|---|")
    for name, spelling in {"a slack variable": with_slack, "`cp.pos`": with_pos}.items():
        peak = peak_bytes(spelling, X, y)  # also the warm-up
        wall, processor = np.median([microseconds(spelling, X, y) for _ in range(options.repeats)], axis=0)
        print(f"| {name} | {wall:.1f} | {processor:.1f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
