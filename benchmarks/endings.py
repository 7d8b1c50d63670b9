"""Problems that float64 can barely solve, or cannot: how each solve ends, and after how long.

python -m benchmarks.endings [--data FOLDER] [--only WORD ...]
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import svmqp as sq
from svmqp.kernels import RBF, Laplacian, Polynomial
from svmqp.losses import EpsilonInsensitive, Logistic, SquaredHinge

CAP = 120  # seconds, so that a solve that would not end is reported too


def overlapping(rows, columns=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, np.sign(X[:, 0] + random.normal(size=rows))


def generated():
    """Each case's name, the seconds that it should end within, and its problem."""
    for rows in (400, 1000, 3000, 20_000):
        yield f"hard margin, RBF, {rows:,} rows", 10, sq.hard_margin(*overlapping(rows), kernel=RBF())
    X, y = overlapping(1000)
    yield "hard margin, RBF, no intercept", 10, sq.hard_margin(X, y, kernel=RBF(), intercept=False)
    yield "hard margin, Laplacian", 10, sq.hard_margin(X, y, kernel=Laplacian(1e-6))
    yield "hard margin, RBF, 4 columns", 60, sq.hard_margin(*overlapping(2500, 4), kernel=RBF())
    yield "hard margin, linear, 20,000 rows", 10, sq.hard_margin(*overlapping(20_000, 50))
    yield "hard margin, quartic", 60, sq.hard_margin(*overlapping(5000, 10), kernel=Polynomial(4))
    yield "small budget, RBF", 60, sq.slack_budget(X, y, budget=10, kernel=RBF())
    for name, loss in ("hinge", None), ("squared hinge", SquaredHinge()), ("logistic", Logistic()):
        options = {"loss": loss} if loss else {}
        yield f"C = 1e14, RBF, {name}", 60, sq.Problem(X, y, C=1e14, kernel=RBF(), **options)
    yield (
        "C = 1e14, RBF, regression",
        60,
        sq.Problem(X, y, C=1e14, kernel=RBF(), loss=EpsilonInsensitive(0.1)),
    )
    X, y = load_iris(return_X_y=True)
    yield (
        "C = 1e10, gamma = 1e-5, iris",
        1,
        sq.soft_margin(scale(X[30:]), y[30:] == 1, C=1e10, kernel=RBF(1e-5)),
    )


def raw(folder):
    for name, positive in ("shuttle", "Rad.Flow"), ("spam", "spam"):
        X, labels = map(np.asarray, sq.io.read_data(folder / f"uci/{name}.csv.gz"))
        yield f"cubic, raw {name}", 60, sq.soft_margin(X, labels == positive, kernel=Polynomial(3))
        some = np.random.default_rng(0).permutation(len(X))[:1800]
        problem = sq.soft_margin(X[some], labels[some] == positive, kernel=Polynomial(3))
        yield f"cubic, 1,800 rows of raw {name}", 60, problem


def ending(problem):
    """How the solve ended, and its seconds."""
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            solution = sq.solve(problem, time_limit=CAP, progress=False)
            result = caught[-1].category.__name__ if caught else "certified"
        except (sq.SolveError, sq.InfeasibleError) as error:
            solution, result = getattr(error, "solution", None), type(error).__name__
    seconds = time.perf_counter() - started
    gap = f", gap {solution.certificate.gap:.0e}" if solution else ""
    return ("stopped at the cap" if seconds >= CAP else result) + gap, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds uci/")
    parser.add_argument("--only", nargs="+", default=[""], help="words from the names of the cases")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for kernel in (RBF(), Polynomial(2)):  # compiles
        sq.solve(sq.soft_margin(*overlapping(2500), kernel=kernel))
    print("| Problem | Ending | Median seconds | Target |\n|---|---|---|---|")
    for name, target, problem in [*generated(), *(raw(arguments.data) if arguments.data else ())]:
        if any(word in name for word in arguments.only):
            results, seconds = zip(*(ending(problem) for _ in range(arguments.repeats)), strict=True)
            print(f"| {name} | {results[0]} | {statistics.median(seconds):.1f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
