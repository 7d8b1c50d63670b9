"""Time a playground update and the whole path: python -m benchmarks.teaching [--data DIR]"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import svmqp as sq
from svmqp.widgets import Playground

SETTINGS = [
    *({"kernel": kernel, "C": C} for kernel in ("linear", "polynomial", "rbf") for C in (1, 1000)),
    *({"kernel": kernel, "hard": True} for kernel in ("linear", "polynomial", "rbf")),
]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def time_playground(drags: int = 40) -> None:
    """An update is all that Python does when a point or slider moves: solve, certificate and contours."""
    print("| Playground, 100 points | Outcome | Median, ms | Slowest, ms |\n|---|---|---|---|")
    for settings in SETTINGS:
        rng = np.random.default_rng(0)
        playground = Playground(*sq.datasets.moons(100, noise=0.2), degree=3, **settings)
        times = []
        for row in rng.integers(100, size=drags):
            points = np.array(playground.points)
            points[row, :2] += rng.normal(0, 0.03, 2)
            times.append(milliseconds(partial(setattr, playground, "points", points)))
        for name in ("C", "gamma"):  # a jump of each slider, and back
            for factor in (1.41, 1 / 1.41):
                times.append(
                    milliseconds(partial(setattr, playground, name, factor * getattr(playground, name)))
                )
        solution = playground.solution
        outcome = (
            f"gap {solution.certificate.gap:.0e}" if solution else playground._drawn["message"].split(":")[0]
        )
        name = f"{settings['kernel']}, " + ("hard" if "hard" in settings else f"C = {settings['C']}")
        print(f"| {name} | {outcome} | {np.median(times):.0f} | {max(times):.0f} |", flush=True)


def time_path(data: Path | None, repeats: int = 7) -> None:
    if data is None:
        name, (X, y) = "moons", sq.datasets.moons(200, noise=0.4)
    else:
        table = np.loadtxt(data / "esl" / "mixture_train.csv", delimiter=",", skiprows=1)
        name, X, y = "mixture", table[:, :2], table[:, 2]
    problem = partial(sq.soft_margin, X, y, kernel=sq.kernels.RBF(gamma=1))
    whole_path = partial(sq.regularization_path, problem(), C_min=0.01, C_max=10_000)
    count = len(whole_path().breakpoints)
    cost = min(milliseconds(whole_path) for _ in range(repeats))
    print(f"\nThe path on {name}, RBF, C from 0.01 to 10,000: {count} breakpoints in {cost:.0f} ms.\n")
    print("| C | solve(dual(problem)), ms | The path, in such solves |\n|---|---|---|")
    for C in (0.01, 1, 100, 10_000):
        one = min(milliseconds(lambda C=C: sq.solve(sq.dual(problem(C=C)))) for _ in range(repeats))
        print(f"| {C:,} | {one:.0f} | {cost / one:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with esl/mixture_train.csv; moons without it")
    options = parser.parse_args()
    time_playground()
    time_path(options.data)


if __name__ == "__main__":
    main()
