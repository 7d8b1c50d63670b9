"""Time reading a generated LIBSVM file, beside scikit-learn's reader: python -m benchmarks.reading"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file

from svmqp.io import read_data

# How values are spelt: as in one-hot data, as svm-scale writes them, and with every digit.
STYLES = {"ones": "1", "6 digits": "{:.6g}", "17 digits": "{:.17g}"}
READERS = {"svmqp": read_data, "scikit-learn": load_svmlight_file}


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


def fastest_times(path: Path, repeats: int) -> dict[str, float]:
    seconds = dict.fromkeys(READERS, np.inf)
    for _ in range(repeats):
        results = []
        for name, reader in READERS.items():
            start = time.perf_counter()
            results.append(reader(str(path)))
            seconds[name] = min(seconds[name], time.perf_counter() - start)
        (X, y), (their_X, their_y) = results
        if X.shape != their_X.shape or (their_X != X).nnz or not np.array_equal(y, their_y):
            raise SystemExit("The readers disagree.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Values | MB | svmqp, s | scikit-learn, s | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generated"
        for style, spelling in STYLES.items():
            generate(path, options.megabytes, spelling)
            ours, theirs = fastest_times(path, options.repeats).values()
            size = path.stat().st_size / 1e6
            print(f"| {style} | {size:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
