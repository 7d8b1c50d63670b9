"""A first fit in a new process with nothing compiled, beside `import sklearn.svm`.

python -m benchmarks.first_fit --data FOLDER
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.formulations import sample

LOAD = "import numpy as np, svmqp as sq; X, y, three = np.load('rows.npz').values(); "
FITS = {
    "`SVC`": "from svmqp.estimators import SVC; SVC().fit(X, y)",
    "`SVC`, three classes": "from svmqp.estimators import SVC; SVC().fit(X, three)",
    "`NuSVC`": "from svmqp.estimators import NuSVC; NuSVC(nu=0.3).fit(X, y)",
    "`LinearSVC`": "from svmqp.estimators import LinearSVC; LinearSVC().fit(X, y)",
    "`solve`": "sq.solve(sq.soft_margin(X, y, kernel=sq.kernels.RBF()))",
    "`minimize`": "import cvxpy as cp; f = sq.Function(sq.kernels.RBF()); "
    "sq.solve(sq.minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X))))))",
}


def seconds(folder, *arguments):
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )
            runs.append(time.perf_counter() - started)
    return statistics.median(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=3000)
    arguments = parser.parse_args()
    data = sample(arguments.data, "spam", arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), data.X, data.y, data.own.argmax(axis=1))
        np.savetxt(Path(folder, "rows.csv"), np.column_stack([data.X, data.y]), "%.6g", ",")
        runs = {name: ("-c", LOAD + code) for name, code in FITS.items()}
        runs["`svmqp train`"] = "-m", "svmqp", "train", "rows.csv"
        base = seconds(folder, "-c", "import sklearn.svm")
        for name, command in runs.items():
            own = seconds(folder, *command)
            print(f"| {name} | {own:.1f} s | {own / base:.1f} times the import |", flush=True)


if __name__ == "__main__":
    main()
