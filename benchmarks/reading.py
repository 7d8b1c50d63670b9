"""Time reading generated files, beside scikit-learn and pandas: python -m benchmarks.reading"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from svmqp.io import read_data

# How values are spelt: as in one-hot data, as svm-scale writes them, and with every digit.
STYLES = {"ones": "1", "6 digits": "{:.6g}", "17 digits": "{:.17g}"}
READERS = {"svmqp": read_data, "scikit-learn": load_svmlight_file}
# Linux only: `getrusage` would start from the peak of the parent.
MEASURE = """
import re, sys, time
from pandas import read_csv
from svmqp.io import read_data
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
before, start = peak(), time.perf_counter()
{}(sys.argv[1])
print(time.perf_counter() - start, peak() - before)
"""


def generate(path: Path, megabytes: float, spelling: str) -> None:
    """Rows of 50 non-zeros among 20,000 features. A block of 5,000 is repeated to reach the size."""
    rng = np.random.default_rng(0)
    lines = []
    for _ in range(5_000):
        indices = np.sort(rng.choice(20_000, 50, replace=False)) + 1
        pairs = (f"{i}:{spelling.format(x)}" for i, x in zip(indices, rng.normal(size=50), strict=True))
        lines.append(f"{rng.choice([-1, 1])} {' '.join(pairs)}\n")
    block = "".join(lines).encode()
    path.write_bytes(block * max(1, round(megabytes * 1e6 / len(block))))


def median_times(path: Path, repeats: int) -> list[float]:
    seconds: dict[str, list[float]] = {name: [] for name in READERS}
    for _ in range(repeats):
        results = []
        for name, reader in READERS.items():
            start = time.perf_counter()
            results.append(reader(str(path)))
            seconds[name].append(time.perf_counter() - start)
        (X, y), (their_X, their_y) = results
        if X.shape != their_X.shape or (their_X != X).nnz or not np.array_equal(y, their_y):
            raise SystemExit("The readers disagree.")
    return [float(np.median(times)) for times in seconds.values()]


def generate_table(path: Path, rows: int, spelling: str) -> None:
    """20 features and a label of text, under a header. A block of 5,000 rows is repeated."""
    rng = np.random.default_rng(0)
    lines = [
        ",".join([*map(spelling.format, row), "yes" if row[0] > 0 else "no"]) + "\n"
        for row in rng.normal(size=(5_000, 20))
    ]
    path.write_text("".join(f"x{j}," for j in range(20)) + "label\n" + "".join(lines) * (rows // 5_000))


def in_a_fresh_process(reader: str, path: Path) -> list[float]:
    """The seconds, and the megabytes by which the peak of resident memory rose."""
    output = subprocess.run(
        [sys.executable, "-c", MEASURE.format(reader), path], capture_output=True, check=True
    )
    return [float(word) for word in output.stdout.split()]


def tables(folder: Path, rows: int, repeats: int) -> None:
    print(
        "| Values | MB | svmqp, s | pandas, s | Ratio | svmqp, MB | pandas, MB | Ratio |"
        + "\n"
        + "|---" * 8
        + "|"
    )
    path = folder / "generated.csv"
    for style in ("6 digits", "17 digits"):
        generate_table(path, rows, STYLES[style])
        (X, y), table = read_data(path), pd.read_csv(path)
        if y.tolist() != table.pop("label").tolist() or not np.allclose(X, table, rtol=1e-12, atol=0):
            raise SystemExit("The readers disagree.")
        runs = [
            [in_a_fresh_process(reader, path) for reader in ("read_data", "read_csv")] for _ in range(repeats)
        ]
        (ours, our_peak), (theirs, their_peak) = np.median(runs, axis=0)
        print(
            f"| {style} | {path.stat().st_size / 1e6:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} "
            f"| {our_peak:.0f} | {their_peak:.0f} | {our_peak / their_peak:.2f} |",
            flush=True,
        )


def libsvm_text(folder: Path, megabytes: float, repeats: int) -> None:
    print("| Values | MB | svmqp, s | scikit-learn, s | Ratio |\n|---|---|---|---|---|")
    path = folder / "generated"
    for style, spelling in STYLES.items():
        generate(path, megabytes, spelling)
        ours, theirs = median_times(path, repeats)
        size = path.stat().st_size / 1e6
        print(f"| {style} | {size:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--only", choices=["tables", "libsvm"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "libsvm":
            tables(Path(folder), options.rows, options.repeats)
        if options.only != "tables":
            libsvm_text(Path(folder), options.megabytes, options.repeats)


if __name__ == "__main__":
    main()
